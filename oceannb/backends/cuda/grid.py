"""What the CUDA kernels share: their arguments, and how a thread finds its place in them.

The slots are the target, the position, and then the operands. A slot's *place* is an address, or
for the position its value. Every argument of a kernel is a tuple of int64s:

- `words` holds the values of one call: the key, the scalars, and where each slot starts.
- `count` holds the number of iterations. Each kernel is a grid-stride loop over them, so any grid
  covers any size.
- `offsets` holds, for each slot, how far from that start this launch begins.
- `axes` has a row for each of `rank` loops, from the innermost: its size, the multiplier and the
  shift that divide by that size, and each slot's stride.

Each kernel has one more argument of its own. All but `words` are fixed by the plan.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
from numba import types

from ...core.arguments import as_signed
from ...formulas.graph import Graph
from ...formulas.philox import Key
from ...formulas.replay import read_scalars
from ...formulas.values import Value
from ..machine import Machine, traced
from ..words import ARGUMENTS, SEED, STREAM
from . import is_simulated

SIMULATED = is_simulated()

Words = tuple[int, ...]
Values = tuple[Value, ...]

TARGET_SLOT, POSITION_SLOT, FIRST_OPERAND_SLOT = range(3)
AXIS_HEADER = 3  # the words in a row of `axes` that come before the strides


class WordLayout(NamedTuple):
    """The layout of a kernel's argument `words`."""

    word_count: int
    slot_words: Words  # for each slot, the index of the word that says where it starts
    may_raise: bool  # if so, the last word is the address for the code of a user's exception


def on_device(returns: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a trace-time function callable from a CUDA kernel, as `traced` does.

    The simulator runs its kernels as Python, so there the function is compiled for the host, for
    these types of arguments.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        function = traced(returns)(body)
        if not SIMULATED:
            return function
        # Compile now: in a simulated thread, it would fight the launcher for the GIL.
        compiled = numba.njit(lambda values: function(*values)).compile((types.Tuple(arguments),))
        return lambda *values: compiled(values)

    return decorate


def tuple_type(count: int) -> Any:
    return types.UniTuple(types.int64, count)


def axis_row(size: int, strides: Sequence[int]) -> Words:
    """Return one row of `axes`.

    Its multiplier and shift are Granlund and Montgomery's, and are exact for dividends under 2⁶³.
    """
    shift = (size - 1).bit_length()
    multiplier = (1 << (63 + shift)) // size + 1
    return size, as_signed(multiplier), shift, *strides


def divide(machine: Machine, index: Value, multiplier: Value, shift: Value) -> Value:
    """Divide by an axis's size, by multiplying. A GPU has no instruction that divides integers."""
    return machine.high_product(index + index, multiplier) >> shift


def locate(
    machine: Machine,
    word_layout: WordLayout,
    index: Value,
    words: Values,
    offsets: Values,
    axes: Values,
) -> tuple[list[Value], list[Value]]:
    """Unravel an iteration's index, and return each slot's place and each axis's coordinate."""
    places = [words[k] + offset for k, offset in zip(word_layout.slot_words, offsets, strict=True)]
    coordinates = []
    row_length = AXIS_HEADER + len(places)
    for at in range(0, len(axes), row_length):
        size, multiplier, shift, *strides = axes[at : at + row_length]
        is_outermost = at + row_length == len(axes)
        quotient = index * 0 if is_outermost else divide(machine, index, multiplier, shift)
        coordinate = index - quotient * size
        coordinates.append(coordinate)
        places = advance(places, coordinate, strides)
        index = quotient
    return places, coordinates


def advance(places: Sequence[Value], steps: Value | int, strides: Sequence[Value]) -> list[Value]:
    """Move each slot's place by `steps` times its stride."""
    return [place + stride * steps for place, stride in zip(places, strides, strict=True)]


def unpack_call(
    machine: Machine, graph: Graph, word_layout: WordLayout, words: Values
) -> tuple[Key, dict[int, Value]]:
    """Return a call's key and scalars, and tell the machine where to report a user's exception."""
    machine.failure = words[-1] if word_layout.may_raise else None
    key = Key(words[SEED], words[STREAM])
    return key, read_scalars(graph, lambda k: words[ARGUMENTS + k])
