"""The kernel of a step, made from its description."""

from collections.abc import Callable
from typing import Any

from ...machine import traced
from ..step_kinds import Heavy, Join, Light, Memmove, Split, Squares, StepKernel
from .compiler import all_traced
from .heavy import HeavyEmitter
from .light import LightEmitter, MemmoveEmitter
from .transposers import JoinEmitter, SplitEmitter, SquaresEmitter

_EMITTERS: dict[type, Any] = {
    Light: LightEmitter,
    Heavy: HeavyEmitter,
    Memmove: MemmoveEmitter,
    Squares: SquaresEmitter,
    Split: SplitEmitter,
    Join: JoinEmitter,
}


def step(description: StepKernel) -> Callable[..., None]:
    body = traced()(_EMITTERS[type(description)](*description).emit)

    @all_traced
    def do_rows(table: int, starts: int, words: int, length: int, rows: int) -> None:
        """Do `rows` rows of `length` elements.

        `table` holds what the plan tells this kernel, `starts` the address in each of the step's
        slots, and `words` the values of the call.
        """
        body(table, starts, words, length, rows)

    return do_rows
