"""Elastic plans, which take their sizes and strides from each call.

Planning takes as long as copying a megabyte, so a program whose shapes keep changing would do
little else. But a plan of one step, with no buffer, is right for every nest whose slots move in
the same ways and whose sizes lie between the same powers of two. `kernels/nests.py` names that
class of nests, writes a call's nest after its arguments, and walks it.
"""

from typing import Annotated, NamedTuple

import numpy as np

from ...core.layouts import Nest, volume
from ...core.view import address_of
from ...formulas.formula import record
from .. import Map, levels, words
from .loading import load
from .schedule import Schedule
from .step_kinds import Heavy, Light, Memmove, kernel_for
from .step_tables import hint_words
from .structs import Inline, Rows, Words, pointer_to, size_of
from .walks import Step, Walk

MOST_AXES, MOST_SLOTS = 4, 6

_NEEDS_NO_TILES = 40_000  # nanoseconds. Such a call stays in a cache, and needs few threads.
_FEWEST_SHARED_ROWS = 32


class ElasticAxis:
    size: int
    strides: Annotated[Words, Inline(MOST_SLOTS)]


class ElasticNest:
    """A call's nest. Two follow its arguments: one for formulas that ignore positions, and one for
    those that use them."""

    offsets: Annotated[Words, Inline(MOST_SLOTS)]
    axes: Annotated[Rows[ElasticAxis], Inline(MOST_AXES)]  # the spare ones have size 1


class ElasticWalk(NamedTuple):
    """What `walk_nest` needs beside a call's words."""

    kernel: int
    nest_word: int  # which of the call's words the nest starts at
    slot_count: int
    slot_words: Words  # which of them each slot starts at
    hints: Words  # the step's `MemoryHints`
    length_factor: int  # the item size if the kernel counts bytes, or else 1
    along: int  # the nest's axis for each of the four loops, from the innermost
    across: int
    middle: int
    outer: int


def schedule_for_class(job: Map, walk: Walk) -> Schedule | None:
    """Make a walk elastic, or return None unless it is one step that does as well without tiles."""
    step, *other_steps = walk.steps
    is_simple = isinstance(step.kernel, Light | Heavy | Memmove) and not other_steps
    if not is_simple or walk.tile_cost is None:
        return None
    graph = record(job.formula, job.arguments, job.dtype, levels.host().converts_float16)
    nest = job.nest(graph)
    order = _order_of_loops(step, nest, job.dtype.itemsize) if len(nest.axes) <= MOST_AXES else None
    if order is None:
        return None
    elements, cost = volume(nest.axes), walk.tile_cost * walk.tiles
    rows = elements // nest.axes[order[0]].size
    is_shared_well = len(nest.axes) == 1 or rows >= _FEWEST_SHARED_ROWS
    if cost > _NEEDS_NO_TILES and not (walk.joins_tiles and is_shared_well):
        return None
    counts_bytes = step.loops[0].strides != nest.axes[order[0]].strides
    nest_words = size_of(ElasticNest) // words.WORD
    slot_words = np.array(job.slot_words, np.int64)
    hints = np.array([step.table[k] for k in hint_words(len(step.slots))], np.int64)
    row = ElasticWalk(
        kernel_for(step.kernel).address,
        words.ARGUMENTS + len(job.arguments) + (nest_words if graph.uses_position else 0),
        len(step.slots),
        pointer_to(slot_words),
        pointer_to(hints),
        job.dtype.itemsize if counts_bytes else 1,
        *order,
    )
    table = np.array(row, np.int64)
    owner = table, slot_words, hints
    return Schedule(load("nests.walk_nest"), address_of(table), 0, cost / elements, False, owner)


def _order_of_loops(step: Step, nest: Nest, itemsize: int) -> list[int] | None:
    """Return the axis of each of the `MOST_AXES` loops, or None if the step reshapes the nest."""
    has_same_starts = tuple(slot.offset for slot in step.slots) == nest.offsets
    if step.backward or not has_same_starts or step.slots[0].size != itemsize:
        return None
    along, *others = step.loops
    if isinstance(step.kernel, Light) and step.kernel.end_lanes and along.cut is not None:
        return None  # its vectors suit a tile's rows, and not the nest's
    strides = [axis.strides for axis in nest.axes]
    in_bytes = along.strides == (1, 0, 1) and strides[0] == (itemsize, 0, itemsize)
    looped = [strides[0] if in_bytes else along.strides]
    looped += [loop.strides for loop in others if any(loop.strides)]
    if not set(looped) <= set(strides):
        return None
    order = [strides.index(loop) for loop in looped]
    return order + [axis for axis in range(MOST_AXES) if axis not in order]
