"""Makes a map's plan: the order of its axes, its tile, and whether it streams.

A slot's *run* is a series of elements that it passes through without a jump. A good tile stays in a
cache, and is made of long runs for every slot that uses it. `steps.py` chooses the tile's steps.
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
from .walks import ENDLESS, CpuPlan, Cut, Slot, Step, Tile, Walk, moving_axes

# A target of this many bytes would only push itself out of the caches, so it is streamed. That
# happens sooner if a source has wider items, and later if there is nothing large to read.
STREAMING_BYTES = 24 << 20
_STREAMING_BYTES_IF_NARROWING = STREAMING_BYTES // 2
_STREAMING_BYTES_IF_FILLING = STREAMING_BYTES * 3 // 2

SIZE_CLASSES = (
    LONG_ROW_BYTES,
    2 * LONG_ROW_BYTES,
    _STREAMING_BYTES_IF_NARROWING,
    STREAMING_BYTES,
    _STREAMING_BYTES_IF_FILLING,
)
"""The sizes in bytes at which a flat map may change kernels. Each kernel is right at any size."""

_MOST_LIGHT_WORK = 60  # in the units of `Graph.work`
_LEAST_NEIGHBOURS = 12  # shorter runs of positions waste most of a batch
_MOST_REPEATS_OF_LARGE = 8  # an operand that is repeated more often is read from a cache
_FILL_SHARE = 0.6  # of a copy's time, the part that goes to writing

# Ctrl-C is seen only between tiles, and a user's function may be very slow, so its tiles are tiny.
_WANTED_USER_TILES = 4096
_MOST_USER_TILE_ELEMENTS = 16

_LEAST_BYTES = 8 * 1024  # of a tile, so that the walker's own work is negligible
_MOST_BYTES = 128 * 1024  # of a tile with a buffer, which then fits in any L2 cache
_LEAST_TILES = 8
_WANTED_RUN_BYTES = 2048
_WANTED_STREAMED_BYTES = 8192  # the ends of a streamed run are stored plainly, which is slow


class _SlotOrder(NamedTuple):
    """The order in which a slot's elements are best visited."""

    axes: tuple[int, ...]  # those along which it moves, the innermost first
    size: int  # of an item, in bytes


def plan(job: Map) -> CpuPlan:
    graph = record(job.formula, job.arguments, job.dtype, levels.host().converts_float16)
    nest = job.nest(graph)
    slot_words = job.slot_words
    if job.mirror:
        dense_row = Axis(job.shape[-1], (graph.target.size, 1))
        if nest.axes == (dense_row,):
            return _plan_mirrored(graph, dense_row.size, job.mirror, slot_words)
    if job.shift is not None and job.shift < 0:
        # The source lies below the target, so walking upward would overwrite what is still unread.
        nest = _reversed(nest)
    if graph.is_copy:
        graph, nest = _as_raw_copy(graph, nest)
    return CpuPlan((_plan_walk(graph, nest, slot_words, job.shift, is_flat=job.is_flat),))


def _plan_mirrored(graph: Graph, length: int, mirror: int, slot_words: list[int]) -> CpuPlan:
    """Plan a window in which element `i` equals element `mirror - i`.

    Only the first half is computed, and each tile is then copied to its mirror image. A centre
    element is copied onto itself. A periodic window's first element has no image, so it gets a
    walk of its own.
    """
    size = graph.target.size
    first_mirrored = mirror + 1 - length  # 1 if the window is periodic, and otherwise 0

    def walk_between(start: int, stop: int, image: Slot | None = None) -> Walk:
        nest = Nest((Axis(stop - start, (size, 1)),), offsets=(start * size, start))
        return _plan_walk(graph, nest, slot_words, shift=None, image=image)

    image = Slot("image", words.TARGET, (mirror - first_mirrored) * size, (-size,), size)
    both_halves = walk_between(first_mirrored, mirror // 2 + 1, image)
    if first_mirrored:
        return CpuPlan((walk_between(0, first_mirrored), both_halves))
    return CpuPlan((both_halves,))


def _reversed(nest: Nest) -> Nest:
    """Return the nest that visits the same elements from the last to the first."""
    ends = [
        offset + sum((axis.size - 1) * axis.strides[slot] for axis in nest.axes)
        for slot, offset in enumerate(nest.offsets)
    ]
    axes = [Axis(size, tuple(-stride for stride in strides)) for size, strides in nest.axes]
    return Nest(tuple(axes), tuple(ends))


def _as_raw_copy(graph: Graph, nest: Nest) -> tuple[Graph, Nest]:
    """Restate a copy as one of raw items, so that all dtypes of a size share their kernels.

    A short row that is contiguous on both sides, such as a pixel, becomes a single item.
    """
    size = graph.target.size
    row = nest.axes[0]
    row_bytes = row.size * size
    is_contiguous = row.strides == (size, 0, size)  # of the target, the position and the source
    if len(nest.axes) > 1 and is_contiguous and row_bytes in (2, 4, 8, 16):
        return copy_graph(row_bytes), Nest(nest.axes[1:], nest.offsets)
    return copy_graph(size), nest


def _plan_walk(
    graph: Graph,
    nest: Nest,
    slot_words: Sequence[int],
    shift: int | None,
    image: Slot | None = None,
    is_flat: bool = False,
) -> Walk:
    """Choose the tile and the steps for one nest.

    `slot_words`, `shift` and `is_flat` are as in `Map`. If there is an `image`, each finished tile
    is copied to it.
    """
    sizes = tuple([axis.size for axis in nest.axes])
    count = volume(nest.axes)
    target, position, *operands = _slots_of(graph, nest, slot_words)
    calls_user = "call" in graph.operations
    is_heavy = not calls_user and _is_heavy(graph)

    order = _heavy_order(sizes, position) if is_heavy else moving_axes(target)
    large_operands = [operand for operand in operands if _shapes_tiles(operand, sizes)]
    outgrows_caches = count * target.size >= _least_streamed_bytes(target, large_operands)
    streaming = outgrows_caches and shift is None and not calls_user

    if is_flat:
        # The kernel is chosen for this length, but must take its length from the walker. It does
        # so along a cut axis, and so the steps are planned as if there were a second tile.
        tile: Tile = (Cut(2 * count, count, 2),)
    elif calls_user:
        elements = min(count // _WANTED_USER_TILES + 1, _MOST_USER_TILE_ELEMENTS)
        tile = _tile_in_order(sizes, order, elements)
    else:
        orders = [_SlotOrder(order, target.size)]
        orders += [_SlotOrder(moving_axes(slot), slot.size) for slot in (target, *large_operands)]
        is_staged = is_heavy or not _are_read_one_by_one(large_operands, count)
        tile = _choose_tile(sizes, orders, is_staged, streaming)

    builder = StepBuilder(tile, streaming and image is None)
    if shift and not _suits_memmove(graph, target, sizes):
        # The source overlaps the target. Only memmove copes with that without a buffer.
        operands[0] = builder.stage(operands[0], target, order)
    if is_heavy:
        builder.add_heavy(graph, target, position, operands, order)
    else:
        builder.add_light(graph, target, position, operands)
    if image:
        builder.add_copy(image, target)

    tile_cost = None
    if not calls_user:
        widest = max([slot.size for slot in (target, *operands)])
        bytes_per_element = widest if large_operands else widest * _FILL_SHARE
        tiles = count if is_flat else math.prod(cut.tiles for cut in tile)
        tile_cost = estimate_nanoseconds(graph, sizes, bytes_per_element, builder.steps) / tiles
    return Walk(
        tile=(ENDLESS,) if is_flat else tile,
        cut_order=_cut_order(tile, order, builder.steps[0]),
        steps=builder.steps,
        joins_tiles=builder.can_join and _is_slab(tile, order),
        buffer_bytes=builder.buffers.bytes,
        tile_cost=tile_cost,
        in_order=bool(shift),
    )


def _slots_of(graph: Graph, nest: Nest, slot_words: Sequence[int]) -> list[Slot]:
    """Return the slots of the target, the position and each operand."""
    names = ["target", "position", *[f"operand {k + 1}" for k in range(len(graph.operands))]]
    item_sizes = [graph.target.size, 1, *[operand.size for operand in graph.operands]]
    strides = zip(*[axis.strides for axis in nest.axes], strict=True)
    return list(map(Slot, names, slot_words, nest.offsets, strides, item_sizes))


def _is_heavy(graph: Graph) -> bool:
    """Whether a graph gets the `Heavy` kernel, which follows the positions and reads no anchor."""
    is_costly = bool(graph.draws) or graph.work > _MOST_LIGHT_WORK
    return is_costly and graph.uses_position and not graph.anchors


def _are_read_one_by_one(operands: Sequence[Slot], count: int) -> bool:
    """Whether these operands all have 8-byte items, which a map of `count` reads with no buffer."""
    return all(slot.size == 8 and is_gathered(slot, count, 0) for slot in operands)


def _suits_memmove(graph: Graph, target: Slot, sizes: Shape) -> bool:
    """Whether a map is a plain copy of one long, contiguous run."""
    is_one_run = len(sizes) == 1 and abs(target.strides[0]) == target.size
    return graph.is_copy and is_one_run and sizes[0] * target.size >= LONG_ROW_BYTES


def _heavy_order(sizes: Sequence[int], position: Slot) -> tuple[int, ...]:
    """Order the axes for a heavy graph, the innermost first.

    They follow the positions if that makes long runs of neighbours. Otherwise the longest axis
    comes first, since it fills the most batches.
    """
    by_position = moving_axes(position)
    neighbours = 1
    for axis in by_position:
        if abs(position.strides[axis]) == neighbours:
            neighbours *= sizes[axis]
    inner = by_position if neighbours >= _LEAST_NEIGHBOURS else (sizes.index(max(sizes)),)
    return *inner, *(axis for axis in range(len(sizes)) if axis not in inner)


def _shapes_tiles(operand: Slot, sizes: Sequence[int]) -> bool:
    """Whether the tile should suit an operand's layout: it is transposed, or seldom repeated."""
    axes = moving_axes(operand)
    is_transposed = 0 in axes[1:]
    if is_transposed:
        return True
    distinct = math.prod(sizes[axis] for axis in axes)
    return distinct * _MOST_REPEATS_OF_LARGE >= math.prod(sizes)


def _least_streamed_bytes(target: Slot, large_operands: Sequence[Slot]) -> int:
    if not large_operands:
        return _STREAMING_BYTES_IF_FILLING
    if any(operand.size > target.size for operand in large_operands):
        return _STREAMING_BYTES_IF_NARROWING
    return STREAMING_BYTES


def _cut_order(tile: Tile, order: Sequence[int], first_step: Step) -> list[int]:
    """Return the axes that are cut, from the one that should change fastest between tiles."""
    axes = [axis for axis in order if tile[axis].tiles > 1]
    if isinstance(first_step.kernel, Squares):
        # It is the reads that wait for memory, so the next tile goes on along the source's rows.
        along_source = first_step.loops[1].cut
        axes.sort(key=lambda axis: axis != along_source)
    return axes


def _is_slab(tile: Tile, order: Sequence[int]) -> bool:
    """Whether an axis is cut, and a tile is one element thick along all after the first cut one."""
    for depth, axis in enumerate(order):
        if tile[axis].tiles > 1:
            return all(tile[outer].most == 1 for outer in order[depth + 1 :])
    return False


def _choose_tile(
    sizes: Shape, orders: Sequence[_SlotOrder], is_staged: bool, streaming: bool
) -> Tile:
    """Return a tile that suits several slots. The first of their orders has all the axes.

    Where the orders differ, the tile starts as one element. It is doubled along the axis that
    lengthens the shortest run, until all runs are long or it is as large as a cache allows.
    """
    widest = max(order.size for order in orders)
    if all(order.axes == orders[0].axes for order in orders):
        return _tile_in_order(sizes, orders[0].axes, _LEAST_BYTES // widest)

    most_bytes = _MOST_BYTES
    if not is_staged:
        # Without a buffer a tile may be larger, so long as there are still some for each thread.
        share = math.prod(sizes) * widest // _LEAST_TILES
        most_bytes = min(max(share, _MOST_BYTES), 4 * _MOST_BYTES)
    wanted_run_bytes = _WANTED_STREAMED_BYTES if streaming else _WANTED_RUN_BYTES

    extents = [1] * len(sizes)
    while True:
        runs = [_growable_run(order, sizes, extents) for order in orders]
        shortest = min(filter(None, runs), default=None)
        if shortest is None:
            break
        run_bytes, axis = shortest
        tile_bytes = math.prod(extents) * widest
        is_full = tile_bytes >= most_bytes * 3 // 4
        is_enough = tile_bytes >= _LEAST_BYTES and run_bytes >= wanted_run_bytes
        if is_full or is_enough:
            break
        extents[axis] = min(2 * extents[axis], sizes[axis])
    return tuple(map(_cut, sizes, extents))


def _tile_in_order(sizes: Shape, order: Sequence[int], elements: int) -> Tile:
    """Return a tile of about `elements`. It takes whole axes in `order` until one must be cut."""
    extents = [1] * len(sizes)
    room = elements
    for axis in order:
        power_of_two = 1 << (room.bit_length() - 1) if room else 1  # rounded down
        extents[axis] = min(sizes[axis], power_of_two)
        room = room // sizes[axis] if extents[axis] == sizes[axis] else 0
    return tuple(map(_cut, sizes, extents))


def _growable_run(order: _SlotOrder, sizes: Shape, extents: list[int]) -> tuple[int, int] | None:
    """Return the bytes of a slot's run in a tile, and the axis whose growth would lengthen it.

    Return None if the tile covers the whole slot.
    """
    run_bytes = order.size
    for axis in order.axes:
        run_bytes *= extents[axis]
        if extents[axis] < sizes[axis]:
            return run_bytes, axis
    return None


def _cut(size: int, extent: int) -> Cut:
    """Divide an axis into tiles. A remainder of under half a tile joins the tile before it."""
    tiles = (size + extent // 2) // extent
    return Cut(size, extent if tiles > 1 else size, tiles)
