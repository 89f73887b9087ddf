"""The objects that each compiled method is given, since stored code can hold no address."""

import functools
import struct
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np

from ..backends.cpu.structs import Reals, pointer_to, table_of, word_of
from ..core import dtypes
from ..core.builtins import NUMPY_API, held_offset, keep_for_ever, offset_of
from ..core.dtypes import DType, float32, float64, int64
from ..distributions.table import DISTRIBUTIONS, Distribution, Gives
from ..engine import pending
from ..formulas.formula import Formula
from ..formulas.uniforms import standard_uniform
from . import samplers
from .bound_arguments import MOST_ARGUMENTS, ChoiceArguments, ElementwiseArguments, ShuffleArguments
from .recipes import ROWS
from .samplers import SamplerTable

# The least subnormal, 1, and a number too small to change 1. Sums of these show whether the CPU is
# flushing subnormals, or rounding in one direction.
_PROBES = keep_for_ever(np.array([struct.unpack("=d", struct.pack("=Q", 1))[0], 1.0, 2.0**-60]))
_BITS = np.random.SFC64(0)
_LOCK = _BITS.lock
_STARRED = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


class DtypeSamplers(NamedTuple):
    """How an elementwise method draws one dtype."""

    usual: SamplerTable
    with_endpoint: SamplerTable
    gives_numpy_scalar: bool  # for a single value, in place of Python's int or float


class MethodConstants(NamedTuple):
    """What a method's kernel needs. The fields with defaults are the same for all methods."""

    python_method: Any
    generator_type: Any  # or `tuple`, for a kernel that is given a key
    bitgen_offset: int  # of the `bitgen_t` among the generator's C fields
    lock_offset: int
    is_legacy: bool  # `RandomState` takes fewer kinds of argument
    takes_sizes: bool  # whether the arguments are the result's sizes, as in `rand(2, 3)`
    parameter_names: Any  # a tuple
    parameter_fields: Any  # an array: each parameter's index among the bound arguments
    defaults: Any  # a tuple: the bound arguments of a call that gives none
    samplers_by_dtype: Any  # of an elementwise method: each spelling's table of `DtypeSamplers`

    draws_sampler: SamplerTable = samplers.DRAWS.pointer
    order_sampler: SamplerTable = samplers.ORDER.pointer
    categories_sampler: SamplerTable = samplers.CATEGORIES.pointer
    log_gamma_sampler: SamplerTable = samplers.LOG_GAMMAS.pointer
    dirichlet_weights_sampler: SamplerTable = samplers.DIRICHLET_WEIGHTS.pointer
    integers_sampler: SamplerTable = samplers.of_integers(int64, False).pointer
    binomial_sampler: SamplerTable = samplers.of_distribution(
        DISTRIBUTIONS["binomial"], int64
    ).pointer
    hypergeometric_sampler: SamplerTable = samplers.of_distribution(
        DISTRIBUTIONS["hypergeometric"], int64
    ).pointer

    pending: Any = pending.spans
    probes: Reals = pointer_to(_PROBES)
    lock_type: Any = type(_LOCK)
    lock_held_offset: int = held_offset(_LOCK)
    acquire: Any = "acquire"
    release: Any = "release"
    marginals: Any = "marginals"
    count_method: Any = "count"
    runtime_error: Any = RuntimeError
    resized_message: Any = "the list changed its size while it was shuffled"

    numpy_api: Any = NUMPY_API
    asarray: Any = np.asarray
    take: Any = np.ndarray.take
    copy: Any = np.ndarray.copy
    float64_dtype: Any = float64
    int64_dtype: Any = int64
    ndarray_type: Any = np.ndarray
    float64_type: Any = np.float64
    int64_type: Any = np.int64
    float_type: Any = float
    int_type: Any = int
    tuple_type: Any = tuple
    list_type: Any = list
    exception_type: Any = Exception
    zero: Any = 0
    none: Any = None
    true: Any = True
    false: Any = False
    ellipsis: Any = ...


_OPTION_FIELDS = {
    name: word_of(ElementwiseArguments, name)
    for name in ("size", "dtype", "out", "endpoint", "method")
}
# The arguments that a kernel reads, though `RandomState`'s method has no such parameter.
_LEGACY_DEFAULTS: dict[str, dict[int, Any]] = {
    "choice": {word_of(ChoiceArguments, "axis"): 0},
    "permutation": {word_of(ShuffleArguments, "axis"): 0},
    "shuffle": {word_of(ShuffleArguments, "axis"): 0},
    "tomaxint": {0: 0, 1: 2**63 - 1, _OPTION_FIELDS["dtype"]: int},  # the bounds, and the dtype
}


def constants_for(
    name: str, drawn_as: str, is_elementwise: bool, python_method: Any, owner: type
) -> MethodConstants:
    """Gather the constants of the method `name` of NumPy's class `owner`.

    `drawn_as` is the method of `Generator` that draws in the same way.
    """
    parameters = list(signature(python_method).parameters.values())[1:]
    # A required parameter's default is the class `Parameter.empty`, which every kernel declines.
    named = {p.name: p.default for p in parameters if p.kind not in _STARRED}
    is_legacy = owner is not tuple and not issubclass(owner, np.random.Generator)

    fields = list(range(len(named)))
    defaults: dict[int, Any] = {}
    samplers_by_dtype = None
    if is_elementwise:
        fields = [_OPTION_FIELDS.get(parameter, k) for k, parameter in enumerate(named)]
        defaults[_OPTION_FIELDS["endpoint"]] = False
        if drawn_as == "integers":
            samplers_by_dtype = _integer_samplers(takes_none=name != "randint")
        else:
            row = _UNIT if drawn_as == "random" else ROWS[drawn_as]
            samplers_by_dtype = _distribution_samplers(row, takes_dtype="dtype" in named)
            defaults |= {k: parameter.default for k, parameter in enumerate(row.parameters)}
    if is_legacy:
        defaults |= _LEGACY_DEFAULTS.get(name, {})
    defaults |= dict(zip(fields, named.values(), strict=True))

    bitgen_offset, lock_offset = _offsets_in(owner)
    return MethodConstants(
        python_method,
        owner,
        bitgen_offset,
        lock_offset,
        is_legacy,
        takes_sizes=any(p.kind is p.VAR_POSITIONAL for p in parameters),
        parameter_names=tuple(named),
        parameter_fields=np.array(fields),
        defaults=tuple(map(defaults.get, range(MOST_ARGUMENTS))),
        samplers_by_dtype=samplers_by_dtype,
    )


@functools.cache
def _offsets_in(owner: type) -> tuple[int, int]:
    """Find the `bitgen_t` and the lock, which both of NumPy's classes keep among their C fields."""
    if owner is tuple:
        return 0, 0
    generator = owner(_BITS)
    return offset_of(_BITS.ctypes.state_address, generator), offset_of(id(_LOCK), generator)


_UNIT = Distribution("uniform", (), lambda dtype: Formula(standard_uniform, (dtype,)))


def _spellings(dtype: DType) -> tuple[Any, ...]:
    return dtype, dtype.type, dtype.name


def _integer_samplers(takes_none: bool) -> dict[Any, np.ndarray]:
    def table_for(dtype: DType, gives_numpy_scalar: bool) -> np.ndarray:
        usual, with_endpoint = (samplers.of_integers(dtype, x).pointer for x in (False, True))
        return table_of(DtypeSamplers(usual, with_endpoint, gives_numpy_scalar))

    tables: dict[Any, np.ndarray] = {int: table_for(int64, gives_numpy_scalar=False)}
    for dtype in (*dtypes.INTEGERS, dtypes.bool_):
        tables |= dict.fromkeys(_spellings(dtype), table_for(dtype, gives_numpy_scalar=True))
    if takes_none:
        tables[None] = tables[int64]
    return tables


def _distribution_samplers(row: Distribution, takes_dtype: bool) -> dict[Any, np.ndarray]:
    usual_dtype = int64 if row.gives is Gives.COUNTS else float64
    tables: dict[Any, np.ndarray] = {}
    for dtype in (usual_dtype, float32) if takes_dtype else (usual_dtype,):
        sampler = samplers.of_distribution(row, dtype).pointer
        tables |= dict.fromkeys(_spellings(dtype), table_of(DtypeSamplers(sampler, sampler, False)))
    tables[None] = tables[usual_dtype]
    return tables
