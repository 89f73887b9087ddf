"""Recipes: kinds of fill with checked arguments."""

import struct
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

from ..core import dtypes
from ..core.arguments import Number
from ..core.dtypes import DType
from ..core.rounding import exact_scalar
from ..core.shapes import Block, Shape
from ..core.view import CPU, Array, Device
from ..formulas import patterns
from ..formulas.formula import ARRAY_TYPES, Formula, Program, array_in
from .calls import NO_KEY, cut_and_check, run, with_copies


class Recipe:
    """A kind of fill with checked arguments, apart from any seed."""

    kind: str
    args: Mapping[str, Any]
    random = False
    default_dtype = dtypes.float32
    is_complex = False  # whether it gives a complex target imaginary parts
    identity: Hashable = None  # whatever else than the arguments' values decides the bits
    _last: tuple[Any, Any] = None, None

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        """Refuse what does not suit, and give the program."""
        raise NotImplementedError

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
        """The last one is kept, since it may have taken long arithmetic, or a copy to a card."""
        shape, device = (block.global_shape, None) if block else (target.shape, target.device)
        made_for, program = self._last
        if made_for != (dtype, shape, device):
            program = self.bind(dtype, shape)
            if not block and program.check:  # once, and while its arrays are on the host
                cut_and_check(program, shape, None)
                program = replace(program, check=None)
            if device and device != CPU:
                arrays = {k: x for k, x in enumerate(program.arguments) if type(x) in ARRAY_TYPES}
                far = [k for k, x in arrays.items() if array_in(x).device != device]
                program = replace(
                    program, arguments=with_copies(program.arguments, far, Device(device))
                )
            self._last = (dtype, shape, device), program
        return program


def fill(recipe: Recipe, target: Array, block: Block | None = None, key: Any = NO_KEY) -> None:
    run(recipe.program(target.dtype, target, block), target, block, key)


class Custom(Recipe):
    """Takes its `bind` as a function."""

    def __init__(
        self,
        kind: str,
        args: Mapping[str, Any],
        bind: Callable[[DType, Shape], Program],
        random: bool = False,
        default_dtype: DType = dtypes.float32,
        identity: Hashable = None,
    ) -> None:
        self.kind, self.args, self.random, self.identity = kind, args, random, identity
        self.default_dtype, self.is_complex = default_dtype, default_dtype.kind == "c"
        self._bind = bind

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        return self._bind(dtype, global_shape)


class Constant(Recipe):
    kind = "constant"

    def __init__(self, value: Number) -> None:
        self._value = value
        if type(value) is complex:
            self.default_dtype, self.is_complex = dtypes.complex64, True

    @property
    def args(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"value": self._value}

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        bits = exact_scalar(self._value, dtypes.native(dtype)).reshape(1)
        words = bits.view(dtypes.UNSIGNED[dtypes.real_part(dtypes.native(dtype)).itemsize])
        return Program(
            Formula(patterns.constant, (dtype,)),
            tuple([word.to_bytes(8, "little") for word in words.tolist()]),
        )

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
        """Return the program, without `bind` for a real value and a common dtype.

        Most constants are used once, so the memo would not help them, and `struct` rounds a number
        into its word ten times sooner than NumPy. It refuses all that `bind` would refuse.
        """
        value: Any = self._value
        if dtype in _PACKERS and type(value) is not complex and _LEAST < value < _MOST:
            formula, pack = _PACKERS[dtype]
            try:
                return Program(formula, (pack(value),))
            except (struct.error, OverflowError):
                pass  # `bind` raises the proper error, or else accepts a whole float as an integer
        return super().program(dtype, target, block)


# `struct` takes an integer to a float through float64, which is exact only within 2**53.
_LEAST, _MOST = -9e15, 9e15


def _packer(dtype: DType, code: str) -> tuple[Formula, Callable[[Any], bytes]]:
    """Return a constant's formula, and a function that packs a value into its 8-byte word."""
    padding = 8 - dtype.itemsize
    return Formula(patterns.constant, (dtype,)), struct.Struct(f"<{code}{padding}x").pack


_PACKERS = {
    dtype: _packer(dtype, code)
    for dtype, code in zip(
        (*dtypes.INTEGERS, dtypes.float16, dtypes.float32, dtypes.float64),
        "bhiqBHIQefd",
        strict=True,
    )
}
