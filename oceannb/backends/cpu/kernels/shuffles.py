"""Rearranging the lanes of vectors."""

from collections.abc import Sequence

from ....formulas.values import Value
from ...machine import Machine
from ..step_kinds import GROUP_BYTES


def interleave(machine: Machine, vectors: Sequence[Value]) -> Value:
    """The first lane of each vector, then the second of each, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    if count == 1 or lanes == 1:
        return machine.pack(vectors)
    order = [vector * lanes + lane for lane in range(lanes) for vector in range(count)]
    return machine.shuffle(concatenate(machine, vectors), order)


def concatenate(machine: Machine, vectors: Sequence[Value]) -> Value:
    """One long vector. It is padded to hold a power of two of them."""
    if len(vectors) == 1:
        return vectors[0]
    pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
    return concatenate(machine, [machine.shuffle(a, range(2 * a.lanes), b) for a, b in pairs])


def zip_groups(machine: Machine, a: Value, b: Value) -> list[Value]:
    """Interleave the low halves of each group of two vectors, and then the high halves."""
    side = GROUP_BYTES // a.dtype.itemsize
    starts = [group + k for group in range(0, a.lanes, side) for k in range(side // 2)]
    low = [lane + which for lane in starts for which in (0, a.lanes)]
    return [machine.shuffle(a, [lane + half for lane in low], b) for half in (0, side // 2)]
