"""What the CUDA kernels share: their arguments, and how a thread finds its place in them.

All arguments are tuples of int64s; addresses are raw. `words` is the call's values. The slots are
the target, the position, then the operands. Each starts at one of the words, plus its entry in
`offsets`. `axes` has a row for each of `rank` loops, from the innermost: its size, the two numbers
that divide by it, and each slot's stride. Each kernel is a grid-stride loop over `count`, so any
grid covers any size.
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


class WordLayout(NamedTuple):
    """How many words it has, and from which of them each slot starts."""

    word_count: int
    slot_words: Words
    may_raise: bool  # if so, its last word is where a user's function says that it has


def on_device(returns: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """`traced`. The simulator's kernels are Python, so there the body is compiled for the host."""

    def decorate(body: Callable[..., Any]) -> Any:
        function = traced(returns)(body)
        if not SIMULATED:
            return function
        # Compile now: in a simulated thread, it would fight the launcher for the GIL.
        call = numba.njit(lambda given: function(*given)).compile((types.Tuple(arguments),))
        return lambda *given: call(given)

    return decorate


def tuple_type(count: int) -> Any:
    return types.UniTuple(types.int64, count)


def axis_row(size: int, strides: Sequence[int]) -> Words:
    """Granlund and Montgomery's division by a constant, for dividends under 2⁶³."""
    shift = (size - 1).bit_length()
    return size, as_signed((1 << (63 + shift)) // size + 1), shift, *strides


def divide(machine: Machine, index: Value, multiplier: Value, shift: Value) -> Value:
    """A GPU has no instruction that divides."""
    return machine.high_product(index + index, multiplier) >> shift


def locate(
    machine: Machine,
    word_layout: WordLayout,
    index: Value,
    words: Values,
    offsets: Values,
    axes: Values,
) -> tuple[list[Value], list[Value]]:
    """Each slot's place at an index, and its coordinates."""
    starts = [words[k] + offset for k, offset in zip(word_layout.slot_words, offsets, strict=True)]
    fields, coordinates = len(starts) + 3, []
    for at in range(0, len(axes), fields):
        size, multiplier, shift, *strides = axes[at : at + fields]
        outer = divide(machine, index, multiplier, shift) if at + fields < len(axes) else index * 0
        coordinates.append(index - outer * size)
        starts, index = advance(starts, coordinates[-1], strides), outer
    return starts, coordinates


def advance(starts: Sequence[Value], steps: Value | int, strides: Sequence[Value]) -> list[Value]:
    return [start + stride * steps for start, stride in zip(starts, strides, strict=True)]


def unpack_call(
    machine: Machine, graph: Graph, word_layout: WordLayout, words: Values
) -> tuple[Key, dict[int, Value]]:
    """Its key and its scalars."""
    machine.failure = words[-1] if word_layout.may_raise else None
    return Key(words[SEED], words[STREAM]), read_scalars(graph, lambda k: words[ARGUMENTS + k])
