"""Runs a formula for a compiled method, on up to three arguments that the call's words hold.

Bit k of a *mask* says that argument k is the address of a dense array of 8-byte items. Bit 0 of the
*flags* says that the Python method must judge the arguments, and the other bits are their cases.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backends.cpu.loading import load
from ..core.dtypes import DType, float64, int64, uint64
from ..core.entry import entry
from ..core.rounding import integer_limits
from ..distributions.draws import formula_of
from ..distributions.guarded import allowed
from ..distributions.table import Distribution
from ..engine.calls import prepare
from ..formulas import varying
from ..formulas.formula import Formula, Operand, Program, Sample, record
from ..formulas.graph import Graph, GraphRecorder
from ..formulas.values import Value

COMPILED = f"{__package__}.compiled"
"""The package with the sources of the methods' kernels."""

# The words of a sampler's table. Each set of cases has a plan for each mask, and then two loops:
# for one element, and for so few that most of a plan's batch would be idle.
LEARN, DTYPE, ARGUMENT_DTYPE, ARGUMENT_COUNT, JUDGE, VARIANTS = range(6)
ONE, FEW, FORMS = 8, 9, 10
_MOST_CASES, MOST_IN_A_LOOP, _LANES = 5, 32, 8


class Sampler:
    """`formula(*cases)` takes scalars of `types`. `judge(machine, *arguments)` gives the flags.

    Its kernels are loaded as calls need them.
    """

    def __init__(
        self,
        formula: Callable[..., Formula],
        types: tuple[type, ...],
        dtype: DType,
        judge: Callable[..., Sequence[Value]] | None = None,
        takes_arrays: bool = True,
    ) -> None:
        self._formula, self._types, self._judge = formula, types, judge
        self._takes_arrays = takes_arrays
        learn, argument_dtype = self._learn, np.dtype(types[0] if types else np.float64)
        self._kept: list[Any] = [learn, dtype, argument_dtype]
        self._dtype, self.table = dtype, np.zeros(VARIANTS + (FORMS << _MOST_CASES), np.int64)
        self.table[:JUDGE] = *map(id, self._kept), len(types)

    @functools.cached_property
    def _flags(self) -> Graph:
        recorder = GraphRecorder(False)
        given = [recorder.add("scalar", np.dtype(x), detail=k) for k, x in enumerate(self._types)]
        return recorder.finish(self._judge(recorder, *given) if self._judge else given[:1], ())

    @entry
    def _learn(self, word: int) -> None:
        """Fill in a word of the table."""
        cases, form = divmod(word - VARIANTS, FORMS)
        if word == JUDGE:
            return self._load(word, "judge_all", self._flags, _LANES)
        count = len(self._flags.body.results) - 1 if self._judge else 0
        formula = self._formula(*[bool(cases >> k & 1) for k in range(count)])
        if form >= ONE:
            graph = record(formula, self._types, self._dtype, False)
            lanes = 1 if form == ONE else _LANES
            return self._load(word, "by_position", graph, lanes, self._takes_arrays)
        arguments = [
            Operand(np.empty(4096, kind), np.dtype(kind)) if form >> k & 1 else kind(1)
            for k, kind in enumerate(self._types)
        ]
        plan = prepare(Program(formula, tuple(arguments)), np.empty(4096, self._dtype))[0]
        self._kept.append(plan)
        self.table[word] = plan.short.ctypes.data

    def _load(self, word: int, source: str, *options: Any) -> None:
        self.table[word] = load(f"samplers.{source}", *options, package=COMPILED).address


def _with_rounded_parameters(sample: Sample, formula: Formula, *parameters: Value) -> Any:
    return formula(sample, *[x.to(formula.precision or float64) for x in parameters])


@functools.cache
def of_distribution(row: Distribution, dtype: DType) -> Sampler:
    def formula(*cases: bool) -> Formula:
        return Formula(_with_rounded_parameters, (formula_of(row, dtype, cases),))

    def judge(machine: Any, *values: Value) -> list[Value]:
        is_odd = allowed(machine, row, dtype, *values) ^ 1
        for parameter, x in zip(row.parameters, values, strict=True):
            if parameter.least == 0:
                is_odd |= x.view(int64) < 0  # -0.0
            if parameter.is_whole:
                is_odd |= x >= 2**53  # it may have been rounded
        return [is_odd, *(row.cases(*values) if row.cases else ())]

    return Sampler(formula, (np.float64,) * len(row.parameters), dtype, judge)


@functools.cache
def of_integers(dtype: DType, endpoint: bool) -> Sampler:
    least, most = integer_limits(dtype)
    function = varying.integers_through if endpoint else varying.uniform_integers

    def judge(machine: Any, low: Value, high: Value) -> list[Value]:
        is_empty, last = (low > high, high) if endpoint else (low >= high, high - 1)
        is_odd = is_empty | (low < least) | (last > min(most, 2**63 - 1))
        return [is_odd, (high - low).view(uint64) >= 2**32 - 1]

    return Sampler(lambda *cases: Formula(function, cases), (np.int64,) * 2, dtype, judge)


def _draw(sample: Sample) -> Value:
    return sample.draw(uint64)


DRAWS = Sampler(lambda: Formula(_draw), (), uint64)
