"""Makes the kernel of a step from its description, by running that description's emitter."""

from collections.abc import Callable
from typing import Any

from ...machine import traced
from ..step_kinds import Heavy, Join, Light, Memmove, Split, Squares, StepKernel
from .compiler import all_traced
from .heavy import HeavyEmitter
from .light import LightEmitter, MemmoveEmitter
from .transposers import JoinEmitter, SplitEmitter, SquaresEmitter

# An emitter is a subclass of its description, and adds the method `emit`.
_EMITTERS: dict[type, Any] = {
    Light: LightEmitter,
    Heavy: HeavyEmitter,
    Memmove: MemmoveEmitter,
    Squares: SquaresEmitter,
    Split: SplitEmitter,
    Join: JoinEmitter,
}


def step(description: StepKernel) -> Callable[..., None]:
    """Return the function that Numba compiles into a step's kernel."""
    emitter = _EMITTERS[type(description)](*description)
    body = traced()(emitter.emit)

    @all_traced
    def do_rows(table: int, starts: int, words: int, length: int, rows: int) -> None:
        """Do `rows` rows of `length` elements.

        The first three arguments are the addresses of int64s: the step's table, which
        `step_tables.py` lays out; the start of each of the step's slots; and the call's words.
        """
        body(table, starts, words, length, rows)

    return do_rows
