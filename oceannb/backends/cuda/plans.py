"""Picks the kernels and grids for a map."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ...core.axes import Axis, Nest, volume
from ...core.shapes import Shape
from ...formulas.formula import record
from ...formulas.graph import Graph
from .. import Map
from . import driver, kernels
from .elements import VECTOR_BYTES
from .kernels import TILE

# numba-cuda warns of fewer blocks than the first. The second is many waves on any card.
_LEAST_BLOCKS, _MOST_BLOCKS = (1, 2) if driver.SIMULATED else (128, 1 << 16)
_LEAST_TILED_SIDE = 8


class Launch(NamedTuple):
    kernel: Any
    blocks: int
    threads: Any
    arguments: tuple[Any, ...]


class Plan(NamedTuple):
    """Which launches it takes depends on how a call's addresses are aligned."""

    graph: Graph
    nest: Nest
    transposed: tuple[int, int] | None  # an operand, and the axis that it is read along

    def __str__(self) -> str:
        sizes = " x ".join(str(axis.size) for axis in reversed(self.nest.axes))
        if self.transposed:
            return f"{sizes} in tiles, operand {self.transposed[0] + 1} through shared memory"
        return f"{sizes} in rows, {self._width} to a thread where they are aligned"

    @property
    def _width(self) -> int:
        largest = max(storage.size for storage in (self.graph.target, *self.graph.operands))
        return max(VECTOR_BYTES // largest, self.graph.per_counter)

    def launches(self, starts: Shape, words: Shape) -> Iterator[Launch]:
        starts = _moved(starts, 1, self.nest.offsets)
        if self.transposed:
            yield self._in_tiles(starts, words, *self.transposed)
            return
        inner, *outer = self.nest.axes
        for column, length, width in self._pieces(starts):
            first, axes = (
                _moved(starts, column, inner.strides),
                [inner._replace(size=length // width), *outer],
            )
            vectors = tuple(
                width > 1
                and k not in self.graph.anchors
                and self._is_aligned(first, 2 + k, storage.size)
                for k, storage in enumerate(self.graph.operands)
            )
            kernel = kernels.map_kernel(self.graph, len(words), len(axes), width, vectors)
            count, threads = volume(axes), kernels.THREADS
            yield Launch(
                kernel, _blocks(-(-count // threads)), threads, (first, words, count, _flat(axes))
            )

    def _pieces(self, starts: Shape) -> list[tuple[int, int, int]]:
        """Split the rows into an aligned body and the columns beside it: (start, length, width)."""
        inner, size, width = self.nest.axes[0], self.graph.target.size, self._width
        head = -starts[0] % min(width * size, VECTOR_BYTES) // size
        first = _moved(starts, head, inner.strides)
        aligned = self._is_aligned(first, 0, size)
        if self.graph.draws:
            aligned = aligned and self._is_aligned(first, 1, 1, self.graph.per_counter)
        body = max(inner.size - head, 0) // width * width if aligned else 0
        head = head if body else 0
        pieces = (0, head, 1), (head, body, width), (head + body, inner.size - head - body, 1)
        return [piece for piece in pieces if piece[1]]

    def _is_aligned(self, starts: Shape, slot: int, size: int, unit: int | None = None) -> bool:
        """Whether a slot's rows are contiguous, and start at multiples of a vector or `unit`."""
        inner, *outer = (axis.strides[slot] for axis in self.nest.axes)
        unit = unit or min(self._width * size, VECTOR_BYTES)
        return inner == size and not any(number % unit for number in (starts[slot], *outer))

    def _in_tiles(self, starts: Shape, words: Shape, operand: int, read: int) -> Launch:
        axes = self.nest.axes
        sides, batch = (axes[0], axes[read]), axes[1:read] + axes[read + 1 :]
        tiles = [Axis(-(-n // TILE), tuple(TILE * x for x in strides)) for n, strides in sides]
        grid = (*tiles[::-1], *batch)
        kernel = kernels.transpose_kernel(self.graph, len(words), len(grid), operand)
        arguments = starts, words, volume(grid), _flat(grid), _flat(sides)
        return Launch(kernel, _blocks(volume(grid)), kernels.TILE_THREADS, arguments)


def plan(job: Map) -> Plan:
    graph = record(job.formula, job.arguments, job.dtype, False)
    nest = job.nest(graph)
    return Plan(graph, nest, next(_transposed_operands(graph, nest.axes), None))


def _transposed_operands(graph: Graph, axes: tuple[Axis, ...]) -> Iterator[tuple[int, int]]:
    for operand, storage in enumerate(graph.operands):
        strides = [abs(axis.strides[2 + operand]) for axis in axes]
        read = strides.index(min(filter(None, strides), default=0))
        sides = axes[0].size, axes[read].size
        can_stage = storage.parts == 1 and operand not in graph.anchors
        if read and strides[0] and can_stage and min(sides) >= _LEAST_TILED_SIDE:
            yield operand, read


def _moved(starts: Shape, steps: int, strides: Shape) -> Shape:
    return tuple(start + steps * stride for start, stride in zip(starts, strides, strict=True))


def _blocks(wanted: int) -> int:
    return min(max(wanted, _LEAST_BLOCKS), _MOST_BLOCKS)


def _flat(axes: Iterable[Axis]) -> Shape:
    return tuple(word for size, strides in axes for word in (size, *strides))
