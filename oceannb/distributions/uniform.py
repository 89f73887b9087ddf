"""The programs of the uniform distribution, on floats and on integers, and of Bernoulli's."""

import functools
import math
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.arguments import Real
from ..core.dtypes import DType, float64, int64, uint64, working_dtype
from ..core.indexing import unbroadcast
from ..core.rounding import as_scalars, check_fits, float_format, floats_between, integer_limits
from ..core.view import view_of
from ..engine.calls import run
from ..formulas import uniforms as formulas
from ..formulas.formula import Formula, Operand, Program
from .parameters import (
    Given,
    Varying,
    all_pass_on_a_card,
    as_argument,
    check_all,
    check_all_fit,
    extremes_of,
    index_of,
    own_values,
)


def formula(dtype: DType, any_wide: bool = False) -> Formula:
    if dtypes.is_float(dtype):
        return Formula(formulas.uniform_floats, (dtype,))
    return Formula(formulas.uniform_integers, (any_wide,))


def program(dtype: DType, low: Given, high: Given) -> Program:
    if isinstance(low, Varying) or isinstance(high, Varying):
        return (_varying_floats if dtypes.is_float(dtype) else _varying_integers)(dtype, low, high)
    return (floats if dtypes.is_float(dtype) else _integers)(dtype, low, high)


def floats(dtype: DType, low: Real, high: Real) -> Program:
    working = working_dtype(dtype, "uniform")
    check_fits(low, dtype, "low")
    check_fits(high, dtype, "high")
    least, most = floats_between(low, high, dtype, closed=False)
    if low == 0 and high == 1:
        return Program(Formula(formulas.standard_uniform), as_scalars(working, most))
    halved = high - low > float_format(working)[2]
    start, span = (low / 2, high / 2 - low / 2) if halved else (low, high - low)
    arguments = as_scalars(working, start, span, least, most)
    return Program(Formula(formulas.uniform, (halved,)), arguments)


def _integers(dtype: DType, low: Real, high: Real) -> Program:
    first, stop = math.ceil(low), math.ceil(high)
    least, most = integer_limits(dtype)
    if first >= stop:
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value")
    if first < least or stop > most + 1:
        raise ValueError(f"the range from {low} to {high} is out of range for {dtype}")
    return _in_span(first, stop - first)


def _in_span(first: int, span: int) -> Program:
    if span < 2**32:
        return Program(Formula(formulas.small_integer), (first, span))
    if span < 2**64:
        return Program(Formula(formulas.large_integer), (first, span))
    return Program(Formula(formulas.any_integer), (first,))


def whole_numbers(dtype: DType, low: int, high: int) -> Program:
    """As `program` on integers, but a float dtype gets whole numbers too."""
    if not dtypes.is_float(dtype):
        return _integers(dtype, low, high)
    if max(-low, high - 1) > 2 ** (float_format(dtype)[0] + 1):
        raise ValueError(f"{dtype} cannot hold every integer from {low} to {high}")
    return _in_span(low, high - low)


def _varying_floats(dtype: DType, low: Given, high: Given) -> Program:
    check_all_fit(low, "low", dtype)
    check_all_fit(high, "high", dtype)
    bounds = as_argument(low, float64), as_argument(high, float64)
    check = functools.partial(_check_ranges, Formula(formulas.holds_no_float, (dtype,)), dtype)
    return Program(formula(dtype), bounds, check=check)


def _varying_integers(dtype: DType, low: Given, high: Given) -> Program:
    least, most = integer_limits(dtype)

    def check_bound(bound: Real, name: str) -> None:
        if not least <= math.ceil(bound) <= most + 1:
            raise ValueError(f"{name} {bound} is out of range for {dtype}")

    check_all(low, "low", check_bound)
    check_all(high, "high", check_bound)
    widest = max(extremes_of(high), default=0) - min(extremes_of(low), default=0)
    check = functools.partial(_check_ranges, Formula(formulas.holds_no_integer), dtype)
    return Program(
        formula(dtype, widest >= 2**32 - 1), (_exactly(low), _exactly(high)), check=check
    )


def _exactly(bound: Given) -> Any:
    """As an argument of 64 bits that has the same ceiling."""
    if isinstance(bound, Varying):
        return as_argument(bound, {"f": float64, "i": int64}.get(bound.view.dtype.kind, uint64))
    whole = math.ceil(bound)
    return (np.int64 if whole < 0 else np.uint64 if whole < 2**64 else np.float64)(whole)


def _check_ranges(holds_nothing: Formula, dtype: DType, *bounds: Any) -> None:
    bounds = tuple(
        x._replace(array=unbroadcast(view_of(x.array))) if type(x) is Operand else x for x in bounds
    )
    if all_pass_on_a_card(Formula(formulas.surely_holds, (holds_nothing,)), bounds):
        return
    low, high = (
        own_values(view_of(x.array)) if type(x) is Operand else np.asarray(x) for x in bounds
    )
    is_empty = np.empty(np.broadcast_shapes(low.shape, high.shape), bool)
    run(Program(holds_nothing, bounds), is_empty)
    if (is_empty := is_empty | (low > high)).any():
        index = index_of(is_empty.argmax(), is_empty.shape)
        low, high = (np.broadcast_to(bound, is_empty.shape)[*index] for bound in (low, high))
        raise ValueError(f"the range from {low} to {high} holds no {dtype} value at index {index}")


def bernoulli_program(dtype: DType, p: Given) -> Program | None:
    if isinstance(p, Varying):
        return None
    is_rare = min(p, 1 - p) < formulas.RARE
    threshold = np.uint64(round(p * 2**63)) if is_rare else np.uint32(round(p * 2**32))
    return Program(Formula(formulas.bernoulli), (threshold,))
