"""Formulas that work out where to read."""

from collections.abc import Callable

from ..core.dtypes import DType, uint64
from .casts import Element, components, from_components, with_default_nans
from .formula import Fetch
from .sample import Sample
from .values import Value, fold, minimum, where


def taken(sample: Sample, source: Fetch, index: Value, count: Value, stride: Value) -> Element:
    """Indices have been checked. The limit is for one that another thread has changed since."""
    forward = where(index < 0, index + count, index).view(uint64)
    return source(minimum(forward, (count - 1).view(uint64)).view(index.dtype) * stride)


def taken_or_zero(
    sample: Sample, source: Fetch, index: Value, count: Value, stride: Value
) -> Element:
    """A negative index gives 0."""
    parts, dtype = taken(sample, source, index, count, stride)
    return Element([where(index < 0, 0, part) for part in parts], dtype)


def fetched(sample: Sample, source: Fetch, distance: Value) -> Element:
    return source(distance)


def overlapped(
    sample: Sample,
    working: DType,
    count: int,
    normalize: bool,
    frames: Fetch,
    step: Value,
    turns: Value,
    oldest: Value,
    terms: Value,
    least_energy: Value,
    window: Fetch | None = None,
    window_step: Value | None = None,
) -> Value | Element:
    """The sum of what `terms` frames hold for one sample, from the one `oldest` hops back.

    The anchors are where a frame that started in this hop would have the sample, and its weight.
    Each hop back is a step from there. No sample has more terms than `turns`. `count` is 2 for
    complex frames, and otherwise 1. A sample whose summed squared window is under `least_energy`
    is normalised to 0.
    """

    def summed(term: Callable[[Value], Value]) -> Value:
        def add(turn: Value, total: Value) -> Value:
            return where(turn < terms, total + term(oldest - minimum(terms - 1, turn)), total)

        return fold(turns, add, turns.machine.constant(0, working))

    def weighted(value: Value, back: Value) -> Value:
        return value if window is None else value * weight(back)

    def weight(back: Value) -> Value:
        if window is None or window_step is None:
            return back.machine.constant(1, working)
        return components(window(back * window_step))[0]

    def part(number: int) -> Value:
        return summed(
            lambda back: weighted(components(frames(back * step))[number].to(working), back)
        )

    parts = [part(k) for k in range(count)]
    if normalize:
        energy = summed(lambda back: weighted(weight(back), back))
        parts = [where(energy < least_energy, 0, x / energy) for x in parts]
    return from_components(with_default_nans(parts) if working.kind == "f" else parts)
