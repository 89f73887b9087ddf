"""The table's constraints as formulas, for compiled code, which cannot raise."""

import functools
import math
import operator
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType, float64
from ..core.rounding import float_format, integer_limits
from ..formulas.casts import Element, cast
from ..formulas.formula import Sample
from ..formulas.values import Arithmetic, Value, floor, where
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
    holder = row.precision_for(dtype) if parameter.fits is Fits.PRECISION else dtype
    largest = float_format(holder)[2]
    if parameter.fits is Fits.INVERSE:
        return 1 / largest, parameter.most
    least, most = parameter.least, parameter.most
    return max(least, -largest), most if most == math.inf else min(most, largest)


def guarded(sample: Sample, row: Distribution, dtype: DType, *given: Value) -> Element:
    """The distribution, for any parameters. Bad ones give NaN, or the farthest integer."""
    every_case = [True] * len(row.cases(*[1] * len(given))) if row.cases else []
    is_exact = row.allows and not dtypes.is_float(dtype)
    values = given if is_exact else [x.to(row.precision_for(dtype)) for x in given]
    [value], _ = cast(row.formula(dtype, *every_case)(sample, *values), dtype)
    return Element(
        [where(allowed(value.machine, row, dtype, *given), value, _implausible(dtype))], dtype
    )


def _implausible(dtype: DType) -> Any:
    if dtype.kind == "f":
        return float("nan")
    least, most = integer_limits(dtype)
    return most if dtype.kind == "u" else least
