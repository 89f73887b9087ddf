"""Picks the kernels and the grids for a map.

A map with a transposed operand goes through shared memory, in tiles. Any other goes along lines. It
may take three launches, like a vectorised loop: an unaligned head of each line, an aligned body in
which a thread takes several elements at once, and a tail.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...core.layouts import Axis, Nest, volume
from ...core.shapes import Shape
from ...formulas.formula import record
from ...formulas.graph import Graph
from .. import Map, words
from . import kernels
from .elements import VECTOR_BYTES
from .grid import FIRST_OPERAND_SLOT, POSITION_SLOT, SIMULATED, TARGET_SLOT, WordLayout, axis_row
from .kernels import THREADS, ThreadWork
from .launches import Launchable
from .transposer import TILE, transpose_kernel

_MOST_BLOCKS = 2 if SIMULATED else 2**31 - 1
_LEAST_BLOCKS = 4096  # several waves on any card; a thread loops only if there is more work
# A thread's set-up is amortised over its iterations. With draws that set-up is long, since it makes
# Philox's round keys.
_ITERATIONS, _ITERATIONS_WITH_DRAWS = 4, 32
_LEAST_TILED_SIDE = 8
_ROUNDS_PAIRS_FROM = 8, 0  # the capability that can round two floats to 16 bits at once


class Launch(NamedTuple):
    """A kernel with its grid, and its arguments after `words`."""

    kernel: Launchable
    blocks: int
    fixed_words: Shape


class Transposed(NamedTuple):
    """An operand whose smallest stride is along another axis of the nest than the target's."""

    operand: int
    read_axis: int


class CudaPlan(NamedTuple):
    """A map's plan, apart from its launches, which also depend on how its addresses are aligned."""

    graph: Graph
    nest: Nest
    word_layout: WordLayout
    transposed: Transposed | None
    rounds_pairs: bool  # whether the card's own rounding to 16 bits suits this graph

    def __str__(self) -> str:
        sizes = " x ".join(str(axis.size) for axis in reversed(self.nest.axes))
        if self.transposed:
            return f"{sizes} in tiles, operand {self.transposed.operand + 1} through shared memory"
        lines = "columns" if self._line_axis else "rows"
        return f"{sizes} in {lines}, {self._width} to a thread where they are aligned"

    @property
    def _line_axis(self) -> int:
        """The axis along which a thread's elements lie.

        This is the innermost one, unless the graph draws. Then it is any along which the positions
        are consecutive, since such elements share their Philox counters.
        """
        strides = [axis.strides[POSITION_SLOT] for axis in self.nest.axes]
        return strides.index(1) if self.graph.draws and 1 in strides else 0

    @property
    def _width(self) -> int:
        """The elements that a thread takes at once in the body: a vector's or a counter's worth."""
        largest = max(storage.size for storage in (self.graph.target, *self.graph.operands))
        per_vector = VECTOR_BYTES // largest if self._line_axis == 0 else 1
        return max(per_vector, self.graph.per_counter)

    def launches(self, misalignments: Shape) -> Iterator[Launch]:
        """Yield the launches for calls whose slots start at `misalignments`, modulo `ALIGNMENT`."""
        if self.transposed:
            yield from self._tile_launches(*self.transposed)
            return
        # Only the alignment of these places is meaningful.
        starts = _advance(misalignments, 1, self.nest.offsets)
        line = self.nest.axes[self._line_axis]
        head, body = self._head_and_body(starts)
        per_counter = self.graph.per_counter
        can_share_draws = 1 < per_counter < line.size and line.strides[POSITION_SLOT] == 1
        if not body and can_share_draws:
            yield self._line_launch(starts, misalignments, line.size, per_counter, is_ragged=True)
            return
        for start, stop, width in (
            (0, head, 1),
            (head, head + body, self._width),
            (head + body, line.size, 1),
        ):
            if start < stop:
                first = _advance(starts, start, line.strides)
                yield self._line_launch(first, misalignments, stop - start, width)

    def _head_and_body(self, starts: Shape) -> tuple[int, int]:
        """Return the lengths of each line's head and body, or 0 and 0 if the lines have no body.

        The *body* is the aligned part of a line, where a thread takes `_width` elements at once.
        The *head* before it, and the tail after it, are done an element at a time.
        """
        head = self._aligning_head(starts)
        if head is None:
            return 0, 0
        rest = max(self.nest.axes[self._line_axis].size - head, 0)
        body = rest - rest % self._width
        return (head, body) if body else (0, 0)

    def _aligning_head(self, starts: Shape) -> int | None:
        """Return how many elements to skip so that all lines are aligned, or None if none would do.

        The first choice aligns the target's vectors, and any counters with them. The second aligns
        only the counters, since sharing the draws gains more than wide stores would.
        """
        strides = self.nest.axes[self._line_axis].strides
        size = self.graph.target.size
        store_bytes = min(self._width * size, VECTOR_BYTES)
        to_vector = (-starts[TARGET_SLOT] % store_bytes) // size
        at_vector = _advance(starts, to_vector, strides)
        suits_target = self._suits_vectors(at_vector, TARGET_SLOT, size)
        if not self.graph.draws:
            return to_vector if suits_target else None
        if suits_target and self._starts_counters(at_vector):
            return to_vector

        to_counter = -starts[POSITION_SLOT] % self.graph.per_counter
        at_counter = _advance(starts, to_counter, strides)
        return to_counter if self._starts_counters(at_counter) else None

    def _suits_vectors(self, starts: Shape, slot: int, size: int) -> bool:
        """Return whether a slot, whose elements have `size` bytes, can be accessed in vectors."""
        return self._is_aligned(starts, slot, size, min(self._width * size, VECTOR_BYTES))

    def _starts_counters(self, starts: Shape) -> bool:
        """Return whether every line has consecutive positions, from the start of a counter."""
        return self._is_aligned(starts, POSITION_SLOT, 1, self.graph.per_counter)

    def _is_aligned(self, starts: Shape, slot: int, stride: int, alignment: int) -> bool:
        """Return whether all of a slot's lines have this stride, and start at this alignment."""
        other_strides = [axis.strides[slot] for axis in self.nest.axes]
        line_stride = other_strides.pop(self._line_axis)
        return line_stride == stride and all(
            number % alignment == 0 for number in (starts[slot], *other_strides)
        )

    def _line_launch(
        self, starts: Shape, misalignments: Shape, length: int, width: int, is_ragged: bool = False
    ) -> Launch:
        """Return the launch for `length` elements of each line from `starts`, `width` at a time."""
        graph = self.graph
        axes = list(self.nest.axes)
        strides = axes[self._line_axis].strides
        # A ragged line may both start and end within a counter.
        padded_length = length + 2 * (width - 1) if is_ragged else length
        axes[self._line_axis] = Axis(padded_length // width, tuple(width * x for x in strides))

        may_use_vectors = width > 1 and not is_ragged
        stores_vectors = may_use_vectors and self._suits_vectors(
            starts, TARGET_SLOT, graph.target.size
        )
        loads_vectors = tuple(
            may_use_vectors
            and operand not in graph.anchors
            and self._suits_vectors(starts, FIRST_OPERAND_SLOT + operand, storage.size)
            for operand, storage in enumerate(graph.operands)
        )
        work = ThreadWork(
            width,
            stores_vectors,
            loads_vectors,
            rounds_pairs=self.rounds_pairs and stores_vectors,
            ragged_axis=self._line_axis if is_ragged else None,
        )
        kernel = kernels.map_kernel(graph, self.word_layout, len(axes), work)

        count = volume(axes)
        iterations = _ITERATIONS_WITH_DRAWS if graph.draws else _ITERATIONS
        blocks = _block_count(-(-count // THREADS), iterations)
        offsets = _advance(starts, -1, misalignments)
        return Launch(kernel, blocks, (count, *offsets, *_axis_rows(axes), *strides, length))

    def _tile_launches(self, operand: int, read_axis: int) -> Iterator[Launch]:
        """Yield the launches for the full tiles, and then for the two edges.

        The target runs down a tile, and the operand across it. All other axes are a batch.
        """
        axes = self.nest.axes
        down, across = axes[0], axes[read_axis]
        batch = axes[1:read_axis] + axes[read_axis + 1 :]
        rows, columns = down.size // TILE * TILE, across.size // TILE * TILE
        for top, left, bottom, right in (
            (0, 0, rows, columns),
            (0, columns, rows, across.size),
            (rows, 0, down.size, across.size),
        ):
            if top == bottom or left == right:
                continue
            height, width = bottom - top, right - left
            grid = _in_tiles(width, across.strides), _in_tiles(height, down.strides), *batch
            is_full = height % TILE == 0 and width % TILE == 0
            kernel = transpose_kernel(self.graph, self.word_layout, len(grid), operand, is_full)
            offsets = _advance(_advance(self.nest.offsets, top, down.strides), left, across.strides)
            sides = height, *down.strides, width, *across.strides
            count = volume(grid)
            blocks = _block_count(count, iterations=1)
            yield Launch(kernel, blocks, (count, *offsets, *_axis_rows(grid), *sides))


def plan(job: Map, capability: tuple[int, int]) -> CudaPlan:
    """Plan a map for a card of this compute capability."""
    graph = record(job.formula, job.arguments, job.dtype, False)
    functions = [node.detail for node in graph.nodes if node.operation == "call"]
    may_raise = not SIMULATED and any(function.may_raise for function in functions)
    word_count = words.ARGUMENTS + len(job.arguments)
    if may_raise:
        word_count += 1
    word_layout = WordLayout(word_count, tuple(job.slot_words), may_raise)
    rounds_to_16_bits = graph.unrounded is not None and job.dtype.itemsize == 2
    rounds_pairs = rounds_to_16_bits and capability >= _ROUNDS_PAIRS_FROM
    nest = job.nest(graph)
    return CudaPlan(graph, nest, word_layout, _find_transposed(graph, nest.axes), rounds_pairs)


def _find_transposed(graph: Graph, axes: tuple[Axis, ...]) -> Transposed | None:
    """Return the first operand that is worth passing through shared memory, if there is one."""
    for operand, storage in enumerate(graph.operands):
        strides = [abs(axis.strides[FIRST_OPERAND_SLOT + operand]) for axis in axes]
        if strides[0] == 0:  # it is broadcast along the target's rows
            continue
        read_axis = strides.index(min(stride for stride in strides if stride))
        can_stage = storage.parts == 1 and operand not in graph.anchors
        is_large = min(axes[0].size, axes[read_axis].size) >= _LEAST_TILED_SIDE
        if read_axis != 0 and can_stage and is_large:
            return Transposed(operand, read_axis)
    return None


def _block_count(without_iterating: int, iterations: int) -> int:
    """Return the number of blocks at which each thread loops about `iterations` times.

    Threads loop less often if that would leave too few blocks to fill the card.
    `without_iterating` is the number of blocks at which each thread would run just once.
    """
    wanted = max(-(-without_iterating // iterations), _LEAST_BLOCKS)
    return min(wanted, without_iterating, _MOST_BLOCKS)


def _in_tiles(size: int, strides: Shape) -> Axis:
    """Return the axis that steps through `size` elements a tile at a time."""
    return Axis(-(-size // TILE), tuple(TILE * stride for stride in strides))


def _advance(starts: Shape, steps: int, strides: Shape) -> Shape:
    """Move each slot's place by `steps` times its stride."""
    return tuple(start + steps * stride for start, stride in zip(starts, strides, strict=True))


def _axis_rows(axes: Iterable[Axis]) -> Shape:
    """Return a kernel's argument `axes`."""
    return tuple(word for size, strides in axes for word in axis_row(size, strides))
