"""The objects that each compiled method is given, since stored code can hold no address."""

import functools
import struct
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.builtins import NUMPY_API, held_offset, offset_of
from ..core.dtypes import DType, float32, float64, int64
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine import pending
from ..formulas import gamma, indices
from ..formulas.distributions import unit
from ..formulas.formula import Formula, Sample
from ..formulas.values import Value
from . import samplers
from .recipes import ROWS
from .samplers import DRAWS, Sampler

SLOTS = 8
"""A method's arguments are put in this many."""

# Were denormals flushed, or rounding directed, sums of these would show it.
_PROBES = np.array([struct.unpack("=d", struct.pack("=Q", 1))[0], 1.0, 2.0**-60])
_BITS = np.random.SFC64(0)
_LOCK = _BITS.lock
_STARRED = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


class MethodConstants(NamedTuple):
    """The objects that a method's kernel uses. The first few are the method's own."""

    plain: Any  # the Python method
    generator_type: Any
    names: tuple[str, ...]  # of its parameters
    slots: np.ndarray  # the slot that each goes to
    defaults: tuple[Any, ...]  # of the slots
    own: tuple[Any, ...]  # what its family needs, from a function below
    bitgen_offset: Any  # of the generator's own `bitgen_t`
    lock_offset: Any
    is_legacy: Any  # 1 for `RandomState`, which takes fewer kinds of argument
    takes_sizes: Any  # 1 if the arguments are the result's sizes, as in `rand`
    pending: list[Any] = pending.spans
    acquire: Any = "acquire"
    release: Any = "release"
    lock_type: Any = type(_LOCK)
    held_offset: Any = np.int64(held_offset(_LOCK))
    probes: Any = _PROBES
    numpy_api: Any = NUMPY_API
    ndarray: Any = np.ndarray
    asarray: Any = np.asarray
    take: Any = np.ndarray.take
    copy: Any = np.ndarray.copy
    real_dtype: Any = float64
    whole_dtype: Any = int64
    real: Any = float
    numpy_real: Any = np.float64
    integer: Any = int
    numpy_integer: Any = np.int64
    tuple_type: Any = tuple
    list_type: Any = list
    zero: Any = 0
    none: Any = None
    true: Any = True
    false: Any = False
    everything: Any = ...
    exception: Any = Exception


# The first three slots hold the distribution's parameters.
SIZE_SLOT, DTYPE_SLOT, OUT_SLOT, ENDPOINT_SLOT, _IGNORED = range(3, 8)
_SLOTS = {
    "size": SIZE_SLOT,
    "dtype": DTYPE_SLOT,
    "out": OUT_SLOT,
    "endpoint": ENDPOINT_SLOT,
    "method": _IGNORED,
}
# The slots that a kernel reads, and `RandomState`'s method has no parameter for: `axis`, or bounds.
_LEGACY_VALUES: dict[str, dict[int, Any]] = {
    "choice": {4: 0},
    "permutation": {1: 0},
    "shuffle": {1: 0},
    "tomaxint": {0: 0, 1: 2**63 - 1, DTYPE_SLOT: int},
}


def known_for(
    name: str, like: str, plain: Any, owner: type, signature: Signature
) -> MethodConstants:
    """For a method that is drawn as the generator's method `like`, by NumPy's class `owner`."""
    parameters = list(signature.parameters.values())[1:]
    # That of a required parameter is a class, which every kernel declines.
    defaults = {p.name: p.default for p in parameters if p.kind not in _STARRED}
    is_legacy = owner is not tuple and not issubclass(owner, np.random.Generator)
    values: dict[int, Any] = {}
    if like in _FAMILIES:
        slots, own = list(range(len(defaults))), _FAMILIES[like]()
    else:
        slots, values, own = _for_elements(like, defaults)
    if name == "randint":
        del own[0][None]  # which NumPy refuses
    values |= _LEGACY_VALUES.get(name, {}) if is_legacy else {}
    values |= dict(zip(slots, defaults.values(), strict=True))
    in_slots = tuple(map(values.get, range(SLOTS)))
    takes_sizes = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    bitgen, lock, legacy, sizes = map(np.int64, (*_offsets_in(owner), is_legacy, takes_sizes))
    names = tuple(defaults)
    return MethodConstants(
        plain, owner, names, np.array(slots), in_slots, own, bitgen, lock, legacy, sizes
    )


@functools.cache
def _offsets_in(owner: type) -> tuple[int, int]:
    """Of the `bitgen_t` and the lock, which both of NumPy's classes keep among their C fields."""
    if owner is tuple:
        return 0, 0
    generator = owner(_BITS)
    return offset_of(_BITS.ctypes.state_address, generator), offset_of(id(_LOCK), generator)


def _unit(sample: Sample, dtype: DType) -> Value:
    return unit(sample.draw(dtype))


_UNIT = Distribution("uniform", (), lambda dtype: Formula(_unit, (dtype,)))


def _for_elements(name: str, defaults: dict[str, Any]) -> tuple[list[int], dict[int, Any], Any]:
    """The slot of each parameter, the values of other slots, and what the kernel needs.

    That maps each way to spell a dtype to its sampler's table, the one for `endpoint=True`, and
    whether a single value is NumPy's scalar.
    """
    slots = [_SLOTS.get(parameter, k) for k, parameter in enumerate(defaults)]
    kinds: dict[Any, Any] = {}
    if name == "integers":
        for dtype in (*dtypes.INTEGERS, dtypes.bool_):
            tables = [samplers.of_integers(dtype, endpoint).table for endpoint in (False, True)]
            kinds |= dict.fromkeys((dtype, dtype.type, dtype.name), (*tables, True))
        kinds |= {None: kinds[int64], int: (*kinds[int64][:2], False)}
        return slots, {ENDPOINT_SLOT: False}, (kinds,)
    row = _UNIT if name == "random" else ROWS[name]
    usual = int64 if row.gives is Gives.COUNTS else float64
    for dtype in (usual, float32) if "dtype" in defaults else (usual,):
        table = samplers.of_distribution(row, dtype).table
        kinds |= dict.fromkeys((dtype, dtype.type, dtype.name), (table, table, False))
    others = {k: parameter.default for k, parameter in enumerate(row.parameters)}
    return slots, {**others, ENDPOINT_SLOT: False}, (kinds | {None: kinds[usual]},)


_ORDER = Sampler(
    lambda: Formula(indices.permutation),
    (np.int64, np.uint32, np.uint32),
    int64,
    takes_arrays=False,
)
_CATEGORIES = Sampler(lambda: Formula(indices.categorical), (np.int64, np.uint64), int64)
OF_ORDER, OF_DRAWS, OF_INTEGERS, OF_CATEGORIES, SHRUNK_ERROR, SHRUNK_MESSAGE = range(6)


def _for_orders() -> tuple[Any, ...]:
    tables = [x.table for x in (_ORDER, DRAWS, samplers.of_integers(int64, False), _CATEGORIES)]
    return *tables, RuntimeError, "the list changed its size while it was shuffled"


_LOGARITHMS = Sampler(
    lambda any_small: Formula(gamma.scaled_log_gamma, (any_small,)),
    (np.float64,) * 2,
    float64,
    lambda machine, shape, unit: [((shape >= 0) & (shape <= 1e300)) ^ 1, shape < 1],
)
_WEIGHTS = Sampler(lambda: Formula(gamma.dirichlet_weight), (np.float64,) * 3, float64)
OF_LOGARITHMS, OF_PARTS, OF_BINOMIALS, OF_URNS, FIRST_METHOD, SECOND_METHOD = range(6)


def _for_vectors() -> tuple[Any, ...]:
    rows = DISTRIBUTIONS["binomial"], DISTRIBUTIONS["hypergeometric"]
    splits = [samplers.of_distribution(row, int64).table for row in rows]
    return _LOGARITHMS.table, _WEIGHTS.table, *splits, "marginals", "count"


_FAMILIES = {
    **dict.fromkeys(("choice", "permutation", "shuffle", "permuted"), _for_orders),
    **dict.fromkeys(("dirichlet", "multinomial", "multivariate_hypergeometric"), _for_vectors),
}
