"""The draws of neighbouring positions, with no random word wasted."""

from collections.abc import Sequence
from typing import Any, cast

from ....core.dtypes import UNSIGNED, uint32, uint64
from ....formulas.graph import Draws
from ....formulas.philox import Key, philox, swap_middle_lanes
from ....formulas.replay import Inputs
from ....formulas.values import Value
from ...machine import Machine
from .shuffles import end_to_end, zip_groups


class Neighbours(Inputs):
    """For a batch from `first`, where a Philox counter starts.

    Its counters have the same high half as the one at `epoch`, which LLVM can hoist from a loop.
    """

    def __init__(self, first: Value, epoch: Value, lanes: int, *inputs: Any) -> None:
        self._machine, self._first, self._epoch = cast(Machine, first.machine), first, epoch
        super().__init__(first + self._machine.ramp(lanes), *inputs)

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        lanes, per_counter = self.position.lanes, draws.per_counter
        low, high = self._first // per_counter, self._epoch // (per_counter << 32)
        words = _words(self._machine, low, high, key, lanes // per_counter)
        numbers = words.view(UNSIGNED[draws.bits // 8])
        turns = _pair_order(lanes // 2, draws.bits) if draws.shared == 2 else range(lanes)
        return [
            self._machine.shuffle(numbers, [turn * draws.count + k for turn in turns])
            for k in range(draws.count)
        ]

    def pair(self, even: Value, odd: Value) -> Value:
        pairs = even.lanes
        order = _pair_order(pairs, 8 * even.dtype.itemsize)
        lanes = [order.index(pair) + k * pairs for pair in range(pairs) for k in (0, 1)]
        return self._machine.shuffle(even, lanes, odd)


def _pair_order(pairs: int, bits: int) -> list[int]:
    """Which pair each lane holds: the order that is the cheapest to shuffle to, and back from."""
    run = 64 // bits
    starts = range(0, pairs // 2, run)
    return [half + start + k for start in starts for half in (0, pairs // 2) for k in range(run)]


def _words(machine: Machine, low: Value, high: Value, key: Key, counters: int) -> Value:
    """The words of consecutive counters, in order, dealt so that no shuffle leaves its group."""
    groups = counters // 4
    dealt = machine.shuffle(
        machine.ramp(counters, uint32), [k % 4 * groups + k // 4 for k in range(counters)]
    )
    w0, w1, w2, w3 = philox(low.to(uint32) + dealt, high.to(uint32), key)
    fronts = [pair.view(uint64) for pair in zip_groups(machine, w0, w1)]
    # This undoes the last step of `philox`, so LLVM drops both.
    backs = [pair.view(uint64) for pair in zip_groups(machine, *map(swap_middle_lanes, (w2, w3)))]
    lanes = 2 * groups
    return end_to_end(
        machine,
        [
            machine.shuffle(
                fronts[i], [g + k for g in range(0, lanes, 2) for k in (j, lanes + i)], backs[j]
            )
            for i in (0, 1)
            for j in (0, 1)
        ],
    )
