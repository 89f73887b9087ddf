"""The table's checks and its choice of a formula, done inside compiled code, which cannot raise.

`Draw` does the same in Python. The functions that take a `machine` run at trace time.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType, float64
from ..core.rounding import float_format, integer_limits
from ..formulas.formula import Variant, record
from ..formulas.graph import Graph
from ..formulas.values import Arithmetic, Value, floor
from .draws import formula_of
from .table import Distribution


def allowed(machine: Arithmetic, row: Distribution, dtype: DType, *parameters: Value) -> Value:
    """Whether a filler of `dtype` would accept these parameters, which may have any real dtypes."""
    if row.allows:
        return row.allows(dtype, *parameters)
    numbers = [x.to(float64) for x in parameters]
    tests = [machine.constant(1, dtypes.bool_)]
    for parameter, x in zip(row.parameters, numbers, strict=True):
        largest = float_format(row.dtype_that_must_hold(parameter, dtype))[2]
        least, most = parameter.range_that_fits(largest)
        tests += [x >= least, x <= most]
        if parameter.is_whole:
            tests.append(floor(x) == x)
    tests += [relation.holds(*numbers) for relation in row.relations]
    return functools.reduce(operator.and_, tests)


def variants(
    machine: Arithmetic, row: Distribution, dtype: DType, *parameters: Any
) -> list[Variant]:
    """Return each formula that the parameters might need, with the condition for using it.

    At most one of them applies, and none does if a parameter is bad.
    """
    if row.variants:
        return row.variants(dtype, *parameters)
    arguments: Sequence[Value]
    if row.allows and not dtypes.is_float(dtype):
        arguments = parameters  # the bounds of a range of integers, which float64 could round
    else:
        arguments = [x.to(row.precision_for(dtype)) for x in parameters]
    types = tuple(x.dtype.type for x in arguments)
    flags = row.cases(*[x.to(float64) for x in parameters]) if row.cases else ()
    is_allowed = allowed(machine, row, dtype, *parameters)
    # Several sets of cases may record the same graph, and then share a variant.
    by_graph: dict[Graph, Variant] = {}
    for cases in itertools.product((False, True), repeat=len(flags)):
        matches = [flag == int(case) for flag, case in zip(flags, cases, strict=True)]
        applies = functools.reduce(operator.and_, matches, is_allowed)
        formula = formula_of(row, dtype, cases)
        graph = record(formula, types, dtype, False)
        if graph in by_graph:
            applies |= by_graph[graph].applies
        by_graph[graph] = Variant(applies, formula, lambda: arguments)
    return list(by_graph.values())


def error_value(dtype: DType) -> Any:
    """Return what stands for an element whose parameters are bad: NaN, or an extreme integer."""
    if dtype.kind == "f":
        return float("nan")
    least, most = integer_limits(dtype)
    return most if dtype.kind == "u" else least
