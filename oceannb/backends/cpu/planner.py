"""From a map to its plan.

It chooses a tile: a box of the nest that stays in a cache, and is long runs for all who use it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...core.layouts import Axis, Nest, volume
from ...core.shapes import Shape
from ...formulas.formula import record
from ...formulas.graph import Graph
from .. import Map, levels, words
from .costs import estimate_nanoseconds
from .row_steps import LONG_ROW_BYTES, copy_graph
from .step_kinds import Squares
from .steps import StepBuilder
from .transposing import is_gathered
from .walks import ENDLESS, CpuPlan, Cut, Slot, Tile, Walk, moving_axes

# From this many bytes, a target would only push itself out of the caches. That is less beside a
# wider source, and more with nothing large to read.
STREAMING_BYTES = 24 << 20
_STREAMING_BYTES_IF_NARROWING, _STREAMING_BYTES_IF_FILLING = (
    STREAMING_BYTES // 2,
    STREAMING_BYTES * 3 // 2,
)
SIZE_CLASSES = (
    LONG_ROW_BYTES,
    2 * LONG_ROW_BYTES,
    _STREAMING_BYTES_IF_NARROWING,
    STREAMING_BYTES,
    _STREAMING_BYTES_IF_FILLING,
)
"""The bytes at which a flat map may get another kernel. Any of them is right at any length."""
_MOST_LIGHT_WORK = 60
_LEAST_NEIGHBOURS = 12  # shorter runs of positions waste most of a batch


def plan(job: Map) -> CpuPlan:
    graph = record(job.formula, job.arguments, job.dtype, levels.host().converts_float16)
    nest, bases = job.nest(graph), job.slot_words
    if job.mirror and nest.axes == (Axis(job.shape[-1], (graph.target.size, 1)),):
        return _mirrored(graph, nest.axes[0].size, job.mirror, bases)
    if job.shift is not None and job.shift < 0:
        nest = _reversed(nest)
    if graph.is_copy:
        graph, nest = _in_wider_items(graph, nest)
    return CpuPlan((_walk(graph, nest, bases, job.shift, is_flat=job.is_flat),))


def _mirrored(graph: Graph, length: int, mirror: int, bases: list[int]) -> CpuPlan:
    """Compute half of a symmetric row, and copy each tile to its image, which a centre is itself.

    A periodic window's first element has no image.
    """
    size, first = graph.target.size, mirror + 1 - length

    def part(start: int, stop: int, image: Slot | None = None) -> Walk:
        nest = Nest((Axis(stop - start, (size, 1)),), (start * size, start))
        return _walk(graph, nest, bases, None, image)

    image = Slot("image", words.TARGET, (mirror - first) * size, (-size,), size)
    halves = part(first, mirror // 2 + 1, image)
    return CpuPlan((part(0, first), halves) if first else (halves,))


def _reversed(nest: Nest) -> Nest:
    ends = [
        offset + sum((axis.size - 1) * axis.strides[k] for axis in nest.axes)
        for k, offset in enumerate(nest.offsets)
    ]
    axes = [Axis(size, tuple(-stride for stride in strides)) for size, strides in nest.axes]
    return Nest(tuple(axes), tuple(ends))


def _in_wider_items(graph: Graph, nest: Nest) -> tuple[Graph, Nest]:
    """A short row that both sides keep together, such as a pixel, is copied as one item."""
    (length, strides), size = nest.axes[0], graph.target.size
    if len(nest.axes) > 1 and strides == (size, 0, size) and length * size in (2, 4, 8, 16):
        return copy_graph(length * size), Nest(nest.axes[1:], nest.offsets)
    return copy_graph(size), nest


def _walk(
    graph: Graph,
    nest: Nest,
    bases: Sequence[int],
    shift: int | None,
    image: Slot | None = None,
    is_flat: bool = False,
) -> Walk:
    sizes, count = tuple(axis.size for axis in nest.axes), volume(nest.axes)
    names = ["target", "position", *(f"operand {k + 1}" for k in range(len(graph.operands)))]
    widths = [graph.target.size, 1, *(operand.size for operand in graph.operands)]
    strides = zip(*(axis.strides for axis in nest.axes), strict=True)
    target, position, *operands = map(Slot, names, bases, nest.offsets, strides, widths)
    is_foreign = "call" in graph.operations
    is_heavy = not is_foreign and (bool(graph.draws) or graph.work > _MOST_LIGHT_WORK)
    is_heavy = is_heavy and graph.uses_position and not graph.anchors

    order = _heavy_order(sizes, position) if is_heavy else moving_axes(target)
    large = [operand for operand in operands if _shapes_tiles(operand, sizes)]
    orders = [Order(order, target.size), *(Order(moving_axes(x), x.size) for x in (target, *large))]
    # Ctrl-C is seen only between tiles, and a user's function may be very slow.
    elements = min(count // 4096 + 1, 16) if is_foreign else None
    is_staged = is_heavy or not all(x.size == 8 and is_gathered(x, count, 0) for x in large)
    is_narrowed = any(operand.size > target.size for operand in large)
    least_streamed = (
        _STREAMING_BYTES_IF_NARROWING
        if is_narrowed
        else STREAMING_BYTES
        if large
        else _STREAMING_BYTES_IF_FILLING
    )
    outgrows_caches = count * target.size >= least_streamed
    streaming = outgrows_caches and shift is None and not is_foreign
    tile = choose_tile(sizes, orders, elements, is_staged, streaming)
    if is_flat:  # the kernel is chosen for this length, but must take its length from the walker
        tile = (Cut(2 * count, count, 2),)

    steps = StepBuilder(tile, streaming and image is None)
    is_memmove = graph.is_copy and len(sizes) == 1 and abs(target.strides[0]) == target.size
    if shift and not (is_memmove and count * target.size >= LONG_ROW_BYTES):
        operands[0] = steps.staged(operands[0], target, order)
    if is_heavy:
        steps.heavy(graph, target, position, operands, order)
    else:
        steps.light(graph, target, position, operands)
    if image:
        steps.copy(image, target)

    cuts = [axis for axis in order if tile[axis].tiles > 1]
    joins = steps.can_join and _is_slab(tile, order)
    if isinstance(steps.steps[0].kernel, Squares):  # reads wait for memory, so keep them in line
        cuts.sort(key=lambda axis: axis != steps.steps[0].loops[1].cut)
    bytes_per_element = max(widths) * (1 if large else 0.6)  # reading is the rest
    tiles = count if is_flat else math.prod(cut.tiles for cut in tile)
    cost = (
        None
        if is_foreign
        else estimate_nanoseconds(graph, sizes, bytes_per_element, steps.steps) / tiles
    )
    tile = (ENDLESS,) if is_flat else tile
    return Walk(tile, cuts, steps.steps, joins, steps.buffers.bytes, cost, bool(shift))


def _shapes_tiles(operand: Slot, sizes: Sequence[int]) -> bool:
    """Whether its order matters: what is much repeated is read from a cache."""
    own = moving_axes(operand)
    is_transposed = 0 in own[1:]
    return is_transposed or 8 * math.prod(sizes[axis] for axis in own) >= math.prod(sizes)


def _heavy_order(sizes: Sequence[int], position: Slot) -> tuple[int, ...]:
    """By position if that gives long runs of neighbours, and otherwise the longest axis first."""
    moving, run = moving_axes(position), 1
    for axis in moving:
        run *= sizes[axis] if abs(position.strides[axis]) == run else 1
    first = moving if run >= _LEAST_NEIGHBOURS else (sizes.index(max(sizes)),)
    return *first, *(axis for axis in range(len(sizes)) if axis not in first)


def _is_slab(tile: Tile, order: Sequence[int]) -> bool:
    """Whether a tile is one element thick along all axes after the first that is cut."""
    cut = [k for k, axis in enumerate(order) if tile[axis].tiles > 1]
    return bool(cut) and all(tile[axis].most == 1 for axis in order[cut[0] + 1 :])


_LEAST_BYTES = 8 * 1024  # makes the walker's own work negligible
_MOST_BYTES = 128 * 1024  # of a buffer, which then fits in any L2 cache
_LEAST_TILES = 8
_WANTED_RUN_BYTES = 2048
_WANTED_STREAMED_BYTES = 8192  # the ends of a streamed run are stored plainly, which is slow


class Order(NamedTuple):
    """The axes along which a slot moves, from the smallest stride, and the bytes in its items."""

    axes: tuple[int, ...]
    size: int


def choose_tile(
    sizes: Shape, orders: Sequence[Order], elements: int | None, is_staged: bool, streaming: bool
) -> Tile:
    """The first order has all the axes. `elements` is the volume, where no cache sets it."""
    size = max(order.size for order in orders)
    extents = [1] * len(sizes)
    if elements or all(order.axes == orders[0].axes for order in orders):
        room = elements or _LEAST_BYTES // size
        for axis in orders[0].axes:
            extents[axis] = min(sizes[axis], 1 << max(room.bit_length() - 1, 0))
            room = room // sizes[axis] if extents[axis] == sizes[axis] else 0
        return tuple(map(_cut, sizes, extents))
    # Without a buffer a tile may be larger, while there are still some for each thread.
    share = min(max(math.prod(sizes) * size // _LEAST_TILES, _MOST_BYTES), 4 * _MOST_BYTES)
    most = _MOST_BYTES if is_staged else share
    wanted = _WANTED_STREAMED_BYTES if streaming else _WANTED_RUN_BYTES
    while runs := [run for order in orders if (run := _run(order, sizes, extents))]:
        run_bytes, axis = min(runs)
        held = math.prod(extents) * size
        if held >= most * 3 // 4 or (held >= _LEAST_BYTES and run_bytes >= wanted):
            break
        extents[axis] = min(2 * extents[axis], sizes[axis])
    return tuple(map(_cut, sizes, extents))


def _run(order: Order, sizes: Shape, extents: list[int]) -> tuple[int, int] | None:
    """The bytes that a slot covers before it must jump, and the axis that would add to them."""
    length = order.size
    for axis in order.axes:
        length *= extents[axis]
        if extents[axis] < sizes[axis]:
            return length, axis
    return None


def _cut(size: int, extent: int) -> Cut:
    """A sliver at the end joins the tile before it."""
    tiles = (size + extent // 2) // extent
    return Cut(size, extent if tiles > 1 else size, tiles)
