"""`Recipe`, the base of every kind of fill, and its two simplest subclasses."""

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

    kind: str  # the name of its constructor in `Filler`
    args: Mapping[str, Any]  # that constructor's arguments
    random = False  # whether it draws, and so needs a key
    default_dtype = dtypes.float32
    is_complex = False  # whether it gives a complex target imaginary parts
    identity: Hashable = None  # anything besides the arguments' values that decides the bits
    _last: tuple[Any, Any] = None, None  # what the last program was made for, and that program

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        """Return the program for a dtype and a global shape, or raise if they do not suit."""
        raise NotImplementedError

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
        """Return the program for a target, from `bind`.

        The last one is kept, since it may have taken long arithmetic, or a copy to a card.
        """
        shape, device = (block.global_shape, None) if block else (target.shape, target.device)
        made_for, program = self._last
        if made_for != (dtype, shape, device):
            program = self.bind(dtype, shape)
            if not block and program.check:
                # The check runs just once, and while the arrays are still on the host.
                cut_and_check(program, shape, None)
                program = replace(program, check=None)
            if device and device != CPU:
                program = _moved_to(Device(device), program)
            self._last = (dtype, shape, device), program
        return program


def _moved_to(device: Device, program: Program) -> Program:
    """Return the program, with a copy on the device for each of its arrays that is elsewhere."""
    elsewhere = [
        number
        for number, argument in enumerate(program.arguments)
        if type(argument) in ARRAY_TYPES and array_in(argument).device != device
    ]
    return replace(program, arguments=with_copies(program.arguments, elsewhere, device))


def fill(recipe: Recipe, target: Array, block: Block | None = None, key: Any = NO_KEY) -> None:
    run(recipe.program(target.dtype, target, block), target, block, key)


class Custom(Recipe):
    """A recipe that is given its `bind` as a function, and so needs no class of its own."""

    def __init__(
        self,
        kind: str,
        args: Mapping[str, Any],
        bind: Callable[[DType, Shape], Program],
        random: bool = False,
        default_dtype: DType = dtypes.float32,
        identity: Hashable = None,
    ) -> None:
        self.kind = kind
        self.args = args
        self.random = random
        self.identity = identity
        self.default_dtype = default_dtype
        self.is_complex = default_dtype.kind == "c"
        self._bind = bind

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        return self._bind(dtype, global_shape)


class Constant(Recipe):
    """The recipe of one value for all elements."""

    kind = "constant"

    def __init__(self, value: Number) -> None:
        self._value = value
        if type(value) is complex:
            self.default_dtype = dtypes.complex64
            self.is_complex = True

    @property
    def args(self) -> Mapping[str, Any]:  # type: ignore[override]
        return {"value": self._value}

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        native = dtypes.native(dtype)
        element = exact_scalar(self._value, native).reshape(1)
        # The formula takes the element's bits: one word, or two for a complex number.
        words = element.view(dtypes.UNSIGNED[dtypes.real_part(native).itemsize])
        return Program(
            Formula(patterns.constant, (dtype,)),
            tuple([word.to_bytes(8, "little") for word in words.tolist()]),
        )

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
        """Return the program, without `bind` for a real value and a common dtype.

        Keeping the last program does not help a constant that is used once, as in `full`. So this
        rounds the value with `struct`, which is ten times quicker than NumPy. Whatever `struct`
        refuses is left to `bind`.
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
