"""Samplers: the kernels by which a compiled method draws from one distribution, in one dtype.

A distribution's parameters are among the call's words. A *mask* says which are arrays: if bit k is
set, parameter k's word is the address of a dense array of 8-byte items, and otherwise its value.

A sampler's *predicate* is a kernel that looks at the parameters and gives *flags*. The lowest,
`NEEDS_PYTHON`, says that some value is unusual or wrong, so the Python method must get the call.
The others are the distribution's cases, such as whether any of a gamma's shapes is under 1.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends.cpu.loading import load
from ..backends.cpu.structs import Words, pointer_to, table_of
from ..backends.words import ARGUMENTS
from ..core.builtins import keep_for_ever
from ..core.dtypes import DType, float64, int64, uint64
from ..core.entry import entry
from ..core.rounding import integer_limits
from ..distributions.draws import formula_of
from ..distributions.guarded import allowed
from ..distributions.table import Distribution
from ..engine.calls import prepare
from ..formulas import gamma, indices, uniforms
from ..formulas.formula import Formula, Operand, Program, Sample, record
from ..formulas.graph import Graph, GraphRecorder
from ..formulas.values import Value

COMPILED = f"{__package__}.compiled"
"""The package with the sources of the methods' kernels."""

MOST_PARAMETERS = 3
FLAGS = ARGUMENTS + MOST_PARAMETERS
"""The word that follows the parameters, where the predicate leaves the flags."""
NEEDS_PYTHON = 1
MOST_IN_A_LOOP = 32
"""For more elements than this, a sampler runs a plan. With fewer, most of its batch would idle."""

# Each set of cases has these forms: a plan for each mask, and loops for one element and a few.
ONE, FEW = 2**MOST_PARAMETERS, 2**MOST_PARAMETERS + 1
FORMS = FEW + 1
# A sampler's kernels are numbered: the predicate, and then the forms of each set of cases in turn.
PREDICATE, FIRST_FORM = 0, 1
_MOST_CASES, _LANES = 5, 8


class SamplerTable(NamedTuple):
    """A sampler, as compiled code sees it."""

    kernels: Words  # each loop's address, or each plan's `ShortWalks`. It is 0 until it is loaded.
    load_kernel: Any  # a Python function of the kernel's number
    dtype: Any
    parameter_dtype: Any
    parameter_count: int


class Sampler:
    """Loads a distribution's kernels as calls need them. `pointer` points to its `SamplerTable`.

    `formula(*cases)` returns a formula whose scalars have `types`. `predicate(machine, *scalars)`
    is trace-time code that returns the flags, one `Value` for each.
    """

    def __init__(
        self,
        formula: Callable[..., Formula],
        types: tuple[type, ...],
        dtype: DType,
        predicate: Callable[..., Sequence[Value]] | None = None,
        takes_arrays: bool = True,
    ) -> None:
        self._formula, self._types, self._dtype = formula, types, dtype
        self._predicate, self._takes_arrays = predicate, takes_arrays
        self._kernels = np.zeros(FIRST_FORM + (FORMS << _MOST_CASES), np.int64)
        parameter_dtype = np.dtype(types[0] if types else np.float64)
        row = SamplerTable(
            pointer_to(self._kernels), self._load_kernel, dtype, parameter_dtype, len(types)
        )
        table = table_of(row)
        self.pointer = pointer_to(table)
        self._kept: list[Any] = [row, table]  # all that compiled code knows by address
        keep_for_ever(self)

    @functools.cached_property
    def _predicate_graph(self) -> Graph:
        recorder = GraphRecorder(False)
        scalars = [recorder.add("scalar", np.dtype(x), detail=k) for k, x in enumerate(self._types)]
        flags = self._predicate(recorder, *scalars) if self._predicate else scalars[:1]
        return recorder.finish(flags, ())

    @entry
    def _load_kernel(self, number: int) -> None:
        if number == PREDICATE:
            self._kernels[number] = _address_of("predicate_loop", self._predicate_graph, _LANES)
            return
        case_bits, form = divmod(number - FIRST_FORM, FORMS)
        case_count = len(self._predicate_graph.body.results) - 1 if self._predicate else 0
        formula = self._formula(*[bool((case_bits >> k) & 1) for k in range(case_count)])
        if form in (ONE, FEW):
            graph = record(formula, self._types, self._dtype, False)
            lanes = 1 if form == ONE else _LANES
            self._kernels[number] = _address_of("drawing_loop", graph, lanes, self._takes_arrays)
        else:
            self._kernels[number] = self._plan_for(formula, mask=form)

    def _plan_for(self, formula: Formula, mask: int) -> int:
        """Plan a flat call, which serves any length, and return the address of its `ShortWalks`."""
        arguments = [
            Operand(np.empty(4096, kind), np.dtype(kind)) if (mask >> k) & 1 else kind(1)
            for k, kind in enumerate(self._types)
        ]
        plan = prepare(Program(formula, tuple(arguments)), np.empty(4096, self._dtype))[0]
        self._kept.append(plan)
        return pointer_to(plan.short)


def _address_of(source: str, *options: Any) -> int:
    return load(f"sampler_loops.{source}", *options, package=COMPILED).address


def _with_rounded_parameters(sample: Sample, formula: Formula, *parameters: Value) -> Any:
    return formula(sample, *[x.to(formula.precision or float64) for x in parameters])


@functools.cache
def of_distribution(row: Distribution, dtype: DType) -> Sampler:
    """Return the sampler of a row of the table of distributions. Its parameters are float64s."""

    def formula(*cases: bool) -> Formula:
        return Formula(_with_rounded_parameters, (formula_of(row, dtype, cases),))

    def predicate(machine: Any, *values: Value) -> list[Value]:
        needs_python = allowed(machine, row, dtype, *values) ^ 1
        for parameter, x in zip(row.parameters, values, strict=True):
            if parameter.least == 0:
                needs_python |= x.view(int64) < 0  # this catches -0.0
            if parameter.is_whole:
                needs_python |= x >= 2**53  # so large an integer may have been rounded
        return [needs_python, *(row.cases(*values) if row.cases else ())]

    return Sampler(formula, (np.float64,) * len(row.parameters), dtype, predicate)


@functools.cache
def of_integers(dtype: DType, endpoint: bool) -> Sampler:
    """Return the sampler of uniform integers. Its one case is a range too wide for 32-bit draws."""
    least, most = integer_limits(dtype)
    function = uniforms.integers_through if endpoint else uniforms.uniform_integers

    def predicate(machine: Any, low: Value, high: Value) -> list[Value]:
        is_empty, last = (low > high, high) if endpoint else (low >= high, high - 1)
        needs_python = is_empty | (low < least) | (last > min(most, 2**63 - 1))
        return [needs_python, (high - low).view(uint64) >= 2**32 - 1]

    return Sampler(lambda *cases: Formula(function, cases), (np.int64,) * 2, dtype, predicate)


def _draw(sample: Sample) -> Value:
    return sample.draw(uint64)


def _check_gamma_shape(machine: Any, shape: Value, unit: Value) -> list[Value]:
    is_usual = (shape >= 0) & (shape <= 1e300)
    return [is_usual ^ 1, shape < 1]


DRAWS = Sampler(lambda: Formula(_draw), (), uint64)
ORDER = Sampler(
    lambda: Formula(indices.permutation),
    (np.int64, np.uint32, np.uint32),
    int64,
    takes_arrays=False,
)
CATEGORIES = Sampler(lambda: Formula(indices.categorical), (np.int64, np.uint64), int64)
LOG_GAMMAS = Sampler(
    lambda any_small: Formula(gamma.scaled_log_gamma, (any_small,)),
    (np.float64,) * 2,
    float64,
    _check_gamma_shape,
)
DIRICHLET_WEIGHTS = Sampler(lambda: Formula(gamma.dirichlet_weight), (np.float64,) * 3, float64)
