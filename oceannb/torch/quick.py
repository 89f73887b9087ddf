"""A shortcut for the commonest in-place draws: ordinary numbers into a dense tensor on the CPU.

Numbers are *ordinary* if the table of distributions allows them, and they are so moderate that
neither torch nor any dtype could refuse them. The shortcut writes the same bits as
`plain.in_place`, which takes every other call and raises every error.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core.dtypes import DType, as_dtype
from ..core.entry import is_default_mode
from ..core.view import View
from ..distributions.draws import formula_of
from ..distributions.table import DISTRIBUTIONS, Distribution
from ..engine.calls import run
from ..formulas.formula import Formula, Program
from ..formulas.uniforms import BELOW_THRESHOLD, bernoulli_threshold, small_integer
from ..interop.torch_internals import FLATTENED, torchs_key
from .dispatch import Replacement

ProgramMaker = Callable[..., Program | None]
"""Takes an operation's numbers, with torch's defaults. Returns None unless they are ordinary."""

_FLOATS = "float32", "float64", "bfloat16", "float16"
_LARGE = 3e4  # every one of those dtypes holds twice this


def _ordinary_ranges(row: Distribution) -> list[tuple[float, float]]:
    """Return the least and greatest ordinary value of each of a distribution's parameters."""
    ranges = [parameter.range_that_fits(_LARGE) for parameter in row.parameters]
    # Python compares two floats faster than a float and an int.
    return [(float(least), float(min(most, _LARGE))) for least, most in ranges]


def _normal(dtype: DType) -> ProgramMaker:
    row = DISTRIBUTIONS["normal"]
    formula = formula_of(row, dtype, ())
    (least_mean, most_mean), (least_std, most_std) = _ordinary_ranges(row)

    def program(mean: float = 0.0, std: float = 1.0) -> Program | None:
        is_ordinary = least_mean <= mean <= most_mean and least_std <= std <= most_std
        return Program(formula, (mean, std)) if is_ordinary else None

    return program


def _uniform(dtype: DType) -> ProgramMaker:
    row = DISTRIBUTIONS["uniform"]
    # This formula works out its own constants, which would take Python longer than the whole call.
    formula = formula_of(row, dtype, ())
    (least_low, _), (_, most_high) = _ordinary_ranges(row)

    def program(low: float = 0.0, high: float = 1.0) -> Program | None:
        holds_values = high - low > abs(low) / 64 + 1e-6  # even of the coarsest dtype
        is_ordinary = holds_values and low >= least_low and high <= most_high
        return Program(formula, (low, high)) if is_ordinary else None

    return program


def _exponential(dtype: DType) -> ProgramMaker:
    row = DISTRIBUTIONS["exponential"]
    formula = formula_of(row, dtype, ())
    [(least, most)] = _ordinary_ranges(row)

    def program(rate: float = 1.0) -> Program | None:
        return Program(formula, (rate,)) if least <= rate <= most else None

    return program


def _bernoulli(dtype: DType) -> ProgramMaker:
    [(least, most)] = _ordinary_ranges(DISTRIBUTIONS["bernoulli"])

    def program(p: float = 0.5) -> Program | None:
        return Program(BELOW_THRESHOLD, (bernoulli_threshold(p),)) if least <= p <= most else None

    return program


def _random(dtype: DType) -> ProgramMaker:
    formula = Formula(small_integer)

    def program(low: int, high: int | None) -> Program | None:
        # Such bounds fit int32, and their span is small enough for the formula.
        if high is None or not -(2**31) < low < high < 2**31:
            return None
        return Program(formula, (low, high - low))

    return program


class Shortcut(NamedTuple):
    maker_for: Callable[[DType], ProgramMaker]
    dtype_names: tuple[str, ...]  # of the tensors that it serves


PROGRAMS = {
    "normal_.default": Shortcut(_normal, _FLOATS),
    "uniform_.default": Shortcut(_uniform, _FLOATS),
    "exponential_.default": Shortcut(_exponential, _FLOATS),
    "bernoulli_.float": Shortcut(_bernoulli, (*_FLOATS, "bool")),
    "random_.from": Shortcut(_random, ("int64", "int32")),
}


def with_shortcut(name: str, general: Replacement) -> Replacement:
    """Return a replacement that tries the named operation's shortcut, if any, before `general`."""
    if name not in PROGRAMS:
        return general
    torch = sys.modules["torch"]
    shortcut = PROGRAMS[name]
    served = {getattr(torch, dtype_name) for dtype_name in shortcut.dtype_names}
    strided = torch.strided

    @functools.cache  # filled on demand, since bfloat16 needs ml_dtypes, which is slow to import
    def dtype_and_maker(torch_dtype: Any) -> tuple[DType, ProgramMaker] | None:
        if torch_dtype not in served:
            return None
        dtype = as_dtype(torch_dtype)
        return dtype, shortcut.maker_for(dtype)

    def replacement(operation: Any, tensor: Any, *numbers: Any, generator: Any = None) -> Any:
        found = dtype_and_maker(tensor.dtype)
        if (
            found
            and tensor.is_cpu
            and tensor.layout is strided
            and not (tensor.is_nested or tensor.is_neg() or hasattr(tensor, FLATTENED))
            and tensor.is_contiguous()
            and is_default_mode()
        ):
            dtype, make_program = found
            program = make_program(*numbers)
            if program and (count := tensor.numel()):
                itemsize = dtype.itemsize
                # A storage can have been shrunk, or freed, under its tensor.
                end = (tensor.storage_offset() + count) * itemsize
                if end <= tensor.untyped_storage().nbytes():
                    view = View(tensor.data_ptr(), (count,), (itemsize,), dtype, tensor)
                    run(program, view, None, torchs_key(generator))
                    return tensor
        return general(operation, tensor, *numbers, generator=generator)

    return replacement
