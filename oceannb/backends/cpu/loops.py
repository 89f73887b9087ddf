"""The loops of one step over a tile."""

from collections.abc import Sequence

from .walks import Loop, Slot, Tile


def order_of(slot: Slot) -> tuple[int, ...]:
    """The axes along which a slot moves, from the smallest stride."""
    moving = [axis for axis, stride in enumerate(slot.strides) if stride]
    return tuple(sorted(moving, key=lambda axis: abs(slot.strides[axis])))


def loops_over(tile: Tile, slots: Sequence[Slot], lead: Slot, axes: Sequence[int]) -> list[Loop]:
    """Along these axes, in the direction in which `lead` rises, merged where all slots allow."""
    loops: list[Loop] = []
    for axis in axes:
        sign = -1 if lead.strides[axis] < 0 else 1
        strides = tuple([sign * slot.strides[axis] for slot in slots])
        factor, cut = (1, axis) if tile[axis].tiles > 1 else (tile[axis].size, None)
        last = loops[-1] if loops and loops[-1].cut is None else None
        if last and strides == tuple([stride * last.factor for stride in last.strides]):
            loops[-1] = Loop(last.factor * factor, cut, last.strides)
        else:
            loops.append(Loop(factor, cut, strides))
    return loops


def facing(tile: Tile, slots: Sequence[Slot], lead: Slot) -> tuple[list[Slot], frozenset[int]]:
    """Move the slots to the end of each axis along which `lead` falls.

    Only the walker knows where a cut axis ends, so those are returned for it.
    """
    falling = [axis for axis, stride in enumerate(lead.strides) if stride < 0]
    if not falling:
        return list(slots), frozenset()
    whole = [axis for axis in falling if tile[axis].tiles == 1]
    moves = [sum((tile[k].size - 1) * slot.strides[k] for k in whole) for slot in slots]
    moved = [s._replace(offset=s.offset + move) for s, move in zip(slots, moves, strict=True)]
    return moved, frozenset(falling).difference(whole)
