"""Picks the kernels and grids for a map."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...core.layouts import Axis, Nest, volume
from ...core.shapes import Shape
from ...formulas.formula import record
from ...formulas.graph import Graph
from .. import Map, words
from . import kernels
from .elements import VECTOR_BYTES
from .grid import SIMULATED, WordLayout, axis_row
from .kernels import THREADS, ThreadWork
from .launches import Launchable
from .transposer import TILE, transpose_kernel

_MOST_BLOCKS = 2 if SIMULATED else 2**31 - 1
_LEAST_BLOCKS = 4096  # several waves on any card, before a thread takes a second turn
# A thread's start is shared among its turns. With draws it is long: it makes Philox's round keys.
_ITERATIONS, _ITERATIONS_WITH_DRAWS = 4, 32
_LEAST_TILED_SIDE = 8


class Launch(NamedTuple):
    """One launch."""

    kernel: Launchable
    blocks: int
    fixed_words: Shape  # its arguments after the call's words


class CudaPlan(NamedTuple):
    """Which pieces it takes depends on how a call's addresses are aligned."""

    graph: Graph
    nest: Nest
    word_layout: WordLayout
    transposed: tuple[int, int] | None  # an operand, and the axis that it is read along
    rounds_pairs: bool  # whether the card can, for this graph

    def __str__(self) -> str:
        sizes = " x ".join(str(axis.size) for axis in reversed(self.nest.axes))
        if self.transposed:
            return f"{sizes} in tiles, operand {self.transposed[0] + 1} through shared memory"
        lines = "columns" if self._line_axis else "rows"
        return f"{sizes} in {lines}, {self._width} to a thread where they are aligned"

    @property
    def _line_axis(self) -> int:
        """The axis that a thread's elements lie along. Neighbouring positions share their draws."""
        strides = [axis.strides[1] for axis in self.nest.axes]
        return strides.index(1) if self.graph.draws and 1 in strides else 0

    @property
    def _width(self) -> int:
        largest = max(storage.size for storage in (self.graph.target, *self.graph.operands))
        return max(1 if self._line_axis else VECTOR_BYTES // largest, self.graph.per_counter)

    def launches(self, misalignments: Shape) -> Iterator[Launch]:
        """`misalignments` is where each slot starts, modulo `ALIGNMENT`."""
        if self.transposed:
            yield from self._tile_launches(*self.transposed)
            return
        starts, line = (
            _advance(misalignments, 1, self.nest.offsets),
            self.nest.axes[self._line_axis],
        )
        head, body = self._aligned_part(starts)
        unit = self.graph.per_counter
        if not body and 1 < unit < line.size and line.strides[1] == 1:
            yield self._line_launch(starts, misalignments, line.size, unit, is_ragged=True)
            return
        for start, stop, width in (
            (0, head, 1),
            (head, head + body, self._width),
            (head + body, line.size, 1),
        ):
            if start < stop:
                yield self._line_launch(
                    _advance(starts, start, line.strides), misalignments, stop - start, width
                )

    def _aligned_part(self, starts: Shape) -> tuple[int, int]:
        """The elements of a line before the part that threads can take several of, and in it."""
        line, size, width = self.nest.axes[self._line_axis], self.graph.target.size, self._width
        head = -starts[0] % min(width * size, VECTOR_BYTES) // size
        first = _advance(starts, head, line.strides)
        is_aligned = self._is_aligned(first, 0, size)
        if self.graph.draws:
            unit = self.graph.per_counter
            if not (is_aligned and self._is_aligned(first, 1, 1, unit)):
                head = -starts[1] % unit  # sharing the draws gains more than wide stores would
                is_aligned = self._is_aligned(_advance(starts, head, line.strides), 1, 1, unit)
        body = max(line.size - head, 0) // width * width if is_aligned else 0
        return head if body else 0, body

    def _is_aligned(self, starts: Shape, slot: int, size: int, unit: int | None = None) -> bool:
        """Whether a slot's lines are contiguous, and start at multiples of a vector or `unit`."""
        others = [axis.strides[slot] for axis in self.nest.axes]
        own, unit = others.pop(self._line_axis), unit or min(self._width * size, VECTOR_BYTES)
        return own == size and not any(number % unit for number in (starts[slot], *others))

    def _line_launch(
        self, starts: Shape, misalignments: Shape, length: int, width: int, is_ragged: bool = False
    ) -> Launch:
        graph, axes = self.graph, list(self.nest.axes)
        step = axes[self._line_axis].strides
        turns = (length + 2 * (width - 1) * is_ragged) // width  # it may start and end mid-counter
        axes[self._line_axis] = Axis(turns, tuple(width * stride for stride in step))
        sizes = {0: graph.target.size} | {2 + k: x.size for k, x in enumerate(graph.operands)}
        may_be_vectors = width > 1 and not is_ragged
        vectors = tuple(
            may_be_vectors
            and slot - 2 not in graph.anchors
            and self._is_aligned(starts, slot, size)
            for slot, size in sizes.items()
        )
        ragged_axis = self._line_axis if is_ragged else None
        work = ThreadWork(width, vectors, self.rounds_pairs and vectors[0], ragged_axis)
        count = volume(axes)
        fixed_words = count, *_advance(starts, -1, misalignments), *_axis_rows(axes), *step, length
        blocks = _block_count(
            -(-count // THREADS), _ITERATIONS_WITH_DRAWS if graph.draws else _ITERATIONS
        )
        return Launch(
            kernels.map_kernel(graph, self.word_layout, len(axes), work), blocks, fixed_words
        )

    def _tile_launches(self, operand: int, read: int) -> Iterator[Launch]:
        """The full tiles, and then the two edges."""
        axes = self.nest.axes
        (down, across), batch = (axes[0], axes[read]), axes[1:read] + axes[read + 1 :]
        rows, columns = down.size // TILE * TILE, across.size // TILE * TILE
        for top, left, bottom, right in (
            (0, 0, rows, columns),
            (0, columns, rows, across.size),
            (rows, 0, down.size, across.size),
        ):
            if top == bottom or left == right:
                continue
            sides = Axis(bottom - top, down.strides), Axis(right - left, across.strides)
            tiles = [Axis(-(-n // TILE), tuple(TILE * x for x in strides)) for n, strides in sides]
            grid, is_full = (*tiles[::-1], *batch), not any(side.size % TILE for side in sides)
            kernel = transpose_kernel(self.graph, self.word_layout, len(grid), operand, is_full)
            offsets = _advance(_advance(self.nest.offsets, top, down.strides), left, across.strides)
            flat_sides = [word for size, strides in sides for word in (size, *strides)]
            fixed_words = volume(grid), *offsets, *_axis_rows(grid), *flat_sides
            yield Launch(kernel, _block_count(volume(grid), 1), fixed_words)


def plan(job: Map, capability: tuple[int, int]) -> CudaPlan:
    graph = record(job.formula, job.arguments, job.dtype, False)
    functions = [node.detail for node in graph.nodes if node.operation == "call"]
    may_raise = not SIMULATED and any(function.may_raise for function in functions)
    word_layout = WordLayout(
        words.ARGUMENTS + len(job.arguments) + may_raise, tuple(job.slot_words), may_raise
    )
    rounds_pairs = capability >= (8, 0) and bool(graph.unrounded) and job.dtype.itemsize == 2
    nest = job.nest(graph)
    return CudaPlan(
        graph, nest, word_layout, next(_transposed_operands(graph, nest.axes), None), rounds_pairs
    )


def _block_count(at_one_turn: int, turns: int) -> int:
    return min(at_one_turn, max(-(-at_one_turn // turns), _LEAST_BLOCKS), _MOST_BLOCKS)


def _transposed_operands(graph: Graph, axes: tuple[Axis, ...]) -> Iterator[tuple[int, int]]:
    for operand, storage in enumerate(graph.operands):
        strides = [abs(axis.strides[2 + operand]) for axis in axes]
        read = strides.index(min(filter(None, strides), default=0))
        sides = axes[0].size, axes[read].size
        can_stage = storage.parts == 1 and operand not in graph.anchors
        if read and strides[0] and can_stage and min(sides) >= _LEAST_TILED_SIDE:
            yield operand, read


def _advance(starts: Shape, steps: int, strides: Shape) -> Shape:
    return tuple(start + steps * stride for start, stride in zip(starts, strides, strict=True))


def _axis_rows(axes: Iterable[Axis]) -> Shape:
    return tuple(word for size, strides in axes for word in axis_row(size, strides))
