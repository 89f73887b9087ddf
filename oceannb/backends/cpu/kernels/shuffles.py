"""Emits shuffles, which rearrange the lanes of vectors.

A *group* is an aligned `GROUP_BYTES` of a vector. Shuffles within groups are the cheapest.
"""

from collections.abc import Sequence

from ....formulas.values import Value
from ...machine import Machine
from ..step_kinds import GROUP_BYTES


def interleave(machine: Machine, vectors: Sequence[Value]) -> Value:
    """Return one vector with the first lane of each, then the second of each, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    if count == 1 or lanes == 1:
        return machine.pack(vectors)
    order = [vector * lanes + lane for lane in range(lanes) for vector in range(count)]
    return machine.shuffle(concatenate(machine, vectors), order)


def concatenate(machine: Machine, vectors: Sequence[Value]) -> Value:
    """Return the vectors end to end as one, padded as if their number were a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    # A shuffle joins two vectors of the same length, so an odd one out is paired with itself.
    pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
    return concatenate(machine, [machine.shuffle(a, range(2 * a.lanes), b) for a, b in pairs])


def zip_groups(machine: Machine, a: Value, b: Value) -> list[Value]:
    """Interleave two vectors within each group, as x86's unpack instructions do.

    With four lanes to a group, the two results are `a0 b0 a1 b1` and `a2 b2 a3 b3`.
    """
    group_lanes = GROUP_BYTES // a.dtype.itemsize
    half = group_lanes // 2
    low_lanes = [group + k for group in range(0, a.lanes, group_lanes) for k in range(half)]
    low_order = [index for lane in low_lanes for index in (lane, a.lanes + lane)]
    high_order = [index + half for index in low_order]
    return [machine.shuffle(a, low_order, b), machine.shuffle(a, high_order, b)]
