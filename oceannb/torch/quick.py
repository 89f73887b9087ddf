"""A short way to the commonest draws: ordinary numbers into a dense tensor on the CPU.

It gives the bits of `plain.in_place`, which takes all else and gives every error.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..core.dtypes import DType, as_dtype, float64
from ..core.entry import is_default_mode
from ..core.view import View
from ..distributions import uniform
from ..distributions.draws import formula_of
from ..distributions.table import DISTRIBUTIONS
from ..engine.calls import run
from ..formulas import uniforms
from ..formulas.formula import Formula, Program
from ..interop.torch_internals import FLATTENED, torchs_key
from .dispatch import Replacement

Programs = Callable[..., Program | None]
"""Takes an operation's numbers, and gives None unless they are ordinary."""

_FLOATS = "float32", "float64", "bfloat16", "float16"
_LARGE = 3e4  # every one of those dtypes holds twice this


def _normal(dtype: DType) -> Programs:
    formula = formula_of(DISTRIBUTIONS["normal"], dtype, ())

    def program(mean: float = 0.0, std: float = 1.0) -> Program | None:
        is_ordinary = -_LARGE < mean < _LARGE and 0.0 <= std < _LARGE
        return Program(formula, (mean, std)) if is_ordinary else None

    return program


def _uniform(dtype: DType) -> Programs:
    # It works out its own bounds, which would take Python longer than the whole call.
    formula = Formula(uniforms.uniform_floats, (dtype,), float64)

    def program(low: float = 0.0, high: float = 1.0) -> Program | None:
        holds_values = high - low > abs(low) / 64 + 1e-6  # even of the coarsest dtype
        is_ordinary = holds_values and low > -_LARGE and high < _LARGE
        return Program(formula, (low, high)) if is_ordinary else None

    return program


def _exponential(dtype: DType) -> Programs:
    formula = formula_of(DISTRIBUTIONS["exponential"], dtype, ())
    return lambda rate=1.0: Program(formula, (rate,)) if 1 / _LARGE < rate < _LARGE else None


def _bernoulli(dtype: DType) -> Programs:
    return lambda p=0.5: uniform.bernoulli_program(dtype, p) if 0 <= p <= 1 else None


def _random(dtype: DType) -> Programs:
    formula = Formula(uniforms.small_integer)

    def program(low: int, high: int | None) -> Program | None:
        if high is None or not -(2**31) < low < high < 2**31:
            return None
        return Program(formula, (low, high - low))

    return program


PROGRAMS: dict[str, tuple[Callable[[DType], Programs], tuple[str, ...]]] = {
    "normal_.default": (_normal, _FLOATS),
    "uniform_.default": (_uniform, _FLOATS),
    "exponential_.default": (_exponential, _FLOATS),
    "bernoulli_.float": (_bernoulli, (*_FLOATS, "bool")),
    "random_.from": (_random, ("int64", "int32")),
}


def with_shortcut(name: str, general: Replacement) -> Replacement:
    if name not in PROGRAMS:
        return general
    torch, (programs_for, names) = sys.modules["torch"], PROGRAMS[name]
    usual, strided = {getattr(torch, x) for x in names}, torch.strided

    @functools.cache
    def known(dtype: Any) -> tuple[DType, Programs] | None:
        """Not ahead of time: bfloat16 needs ml_dtypes, which is slow to import."""
        return (as_dtype(dtype), programs_for(as_dtype(dtype))) if dtype in usual else None

    def replacement(operation: Any, tensor: Any, *numbers: Any, generator: Any = None) -> Any:
        found = known(tensor.dtype)
        if (
            found
            and tensor.is_cpu
            and tensor.layout is strided
            and not (tensor.is_nested or tensor.is_neg() or hasattr(tensor, FLATTENED))
            and tensor.is_contiguous()
            and is_default_mode()
            and (program := found[1](*numbers))
        ):
            dtype, count = found[0], tensor.numel()
            size = dtype.itemsize
            if (
                count
                and (tensor.storage_offset() + count) * size <= tensor.untyped_storage().nbytes()
            ):
                view = View(tensor.data_ptr(), (count,), (size,), dtype, tensor)
                run(program, view, None, torchs_key(generator))
                return tensor
        return general(operation, tensor, *numbers, generator=generator)

    return replacement
