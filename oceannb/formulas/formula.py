"""What a formula is, and how one is bound to parameters and evaluated."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.dtypes import UNSIGNED, DType, bool_, int64, uint64
from ..core.shapes import Shape
from .casts import encode
from .philox import Key, halves, philox
from .values import Value, where


class Sample(NamedTuple):
    """What a formula knows of its element: the int64 position, and its random draws."""

    position: Value
    draws: Sequence[Value]


class Formula(NamedTuple):
    """`function(sample, *options, *parameters)`, and the random bits that it takes.

    One call takes `draws` numbers of `draw_bits` each from the stream, and gives `outputs`
    neighbouring elements: a `Value`, or a pair. Options are fixed when the kernel is compiled.
    """

    function: Callable[..., Any]
    options: tuple[Any, ...] = ()
    draws: int = 0
    draw_bits: int = 32
    outputs: int = 1
    constant: bool = False  # ignores its position, and gives the stored parts of an element
    foreign: bool = False  # a user's: Numba compiles it for one element, and LLVM vectorises that

    @property
    def per_block(self) -> int:
        """Elements made from one Philox block."""
        return 128 // (self.draws * self.draw_bits) * self.outputs if self.draws else 1

    def __call__(self, sample: Sample, parameters: Sequence[Value]) -> tuple[Value, ...]:
        result = self.function(sample, *self.options, *parameters)
        return result if self.outputs > 1 else (result,)

    def stored(self, value: Any, dtype: DType) -> Sequence[Value]:
        """The parts to store for one of this formula's results."""
        return value if self.constant else encode(value, dtype)


class Program(NamedTuple):
    """A formula with its parameters, for one dtype and one global shape.

    A parameter is a NumPy scalar, or a float64 table that the formula gets the address of.
    """

    formula: Formula
    parameters: tuple[Any, ...]
    position_strides: Shape | None = None  # None is row-major over the global shape
    mirror: int | None = None  # positions i and mirror - i are known to be equal

    @property
    def parameter_dtypes(self) -> tuple[DType, ...]:
        return tuple([int64 if isinstance(p, np.ndarray) else p.dtype for p in self.parameters])


def from_word(word: Value, dtype: DType) -> Value:
    """A parameter, from the low bits of the int64 that carries it into a kernel."""
    return word != 0 if dtype == bool_ else word.to(UNSIGNED[dtype.itemsize]).view(dtype)


def block_draws(formula: Formula, block: Value, key: Key) -> list[Value]:
    """All draws of one block, in the order of the stream."""
    words = philox(*halves(block), key)
    if formula.draw_bits == 32:
        return list(words)
    return [low.to(uint64) | (high.to(uint64) << 32) for low, high in (words[:2], words[2:])]


def evaluate_at(formula: Formula, position: Value, key: Key, parameters: Sequence[Value]) -> Value:
    """The element at any position. It pays for a whole block, of which it uses a part."""
    draws = []
    if formula.draws:
        available = block_draws(formula, position // formula.per_block, key)
        group = position // formula.outputs
        draws = [_choose(group, available[k :: formula.draws]) for k in range(formula.draws)]
    return _choose(position, formula(Sample(position, draws), parameters))


def _choose(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index % len(choices)]`, for a length that is a power of two."""
    if len(choices) == 1:
        return choices[0]
    half = len(choices) // 2
    return where(index & half == 0, _choose(index, choices[:half]), _choose(index, choices[half:]))


def evaluate_block(
    formula: Formula, first: Value, key: Key, parameters: Sequence[Value]
) -> list[Value]:
    """The `per_block` elements from position `first`, a multiple of that number."""
    available = block_draws(formula, first // formula.per_block, key) if formula.draws else []
    values: list[Value] = []
    for group in range(formula.per_block // formula.outputs):
        draws = available[group * formula.draws : (group + 1) * formula.draws]
        values += formula(Sample(first + len(values), draws), parameters)
    return values
