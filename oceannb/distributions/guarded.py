"""The table's constraints as formulas, for compiled code, which cannot raise."""

import functools
import itertools
import math
import operator
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType, float64
from ..core.rounding import float_format, integer_limits
from ..formulas.formula import Variant, record
from ..formulas.graph import Graph
from ..formulas.values import Arithmetic, Value, floor
from .draws import formula_of
from .parameters import Fits, Parameter
from .table import Distribution


def allowed(machine: Arithmetic, row: Distribution, dtype: DType, *given: Value) -> Value:
    """Whether a filler would take these parameters, of any real dtypes, for this dtype."""
    if row.allows:
        return row.allows(dtype, *given)
    numbers = [x.to(float64) for x in given]
    tests = [machine.constant(1, dtypes.bool_)]
    for parameter, x in zip(row.parameters, numbers, strict=True):
        least, most = _bounds(row, parameter, dtype)
        tests += [x >= least, x <= most, *([floor(x) == x] if parameter.is_whole else [])]
    tests += [relation.holds(*numbers) for relation in row.relations]
    return functools.reduce(operator.and_, tests)


def _bounds(row: Distribution, parameter: Parameter, dtype: DType) -> tuple[float, float]:
    largest = float_format(row.dtype_that_must_hold(parameter, dtype))[2]
    if parameter.fits is Fits.INVERSE:
        return 1 / largest, parameter.most
    least, most = parameter.least, parameter.most
    return max(least, -largest), most if most == math.inf else min(most, largest)


def variants(machine: Arithmetic, row: Distribution, dtype: DType, *given: Any) -> list[Variant]:
    """At most one applies, and none if a parameter is bad."""
    if row.variants:
        return row.variants(dtype, *given)
    is_exact = row.allows and not dtypes.is_float(dtype)
    values = given if is_exact else [x.to(row.precision_for(dtype)) for x in given]
    flags = row.cases(*[x.to(float64) for x in given]) if row.cases else ()
    is_allowed, types = allowed(machine, row, dtype, *given), tuple(x.dtype.type for x in values)
    found: dict[Graph, Variant] = {}
    for cases in itertools.product((False, True), repeat=len(flags)):
        matches = [flag == int(case) for flag, case in zip(flags, cases, strict=True)]
        applies = functools.reduce(operator.and_, matches, is_allowed)
        formula = formula_of(row, dtype, cases)
        graph = record(formula, types, dtype, False)
        applies = applies | found[graph].applies if graph in found else applies
        found[graph] = Variant(applies, formula, lambda: values)
    return list(found.values())


def error_value(dtype: DType) -> Any:
    """What stands for a value whose parameters are bad."""
    if dtype.kind == "f":
        return float("nan")
    least, most = integer_limits(dtype)
    return most if dtype.kind == "u" else least
