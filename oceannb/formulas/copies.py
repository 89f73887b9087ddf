"""Formulas that read arrays: they compute on elements, update them, or work out where to read."""

from collections.abc import Callable
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType, int64, uint64
from .casts import Element, cast, components, from_components, with_default_nans
from .formula import Fetch, Formula, Sample
from .rounding import saturated, stochastic
from .values import Value, fma, maximum, minimum, patch, repeat, round_even, where


def windowed(sample: Sample, dtype: DType, element: Element, weight: Element) -> Value | Element:
    """An element as a float or complex dtype, times a real weight of that precision."""
    [factor], parts = components(weight), components(cast(element, dtype))
    return from_components(with_default_nans([part * factor for part in parts]))


def computed(
    sample: Sample,
    dtype: DType,
    rounding: str | None,
    saturate: bool,
    element: Element,
    *affine: Value,
) -> Value | Element:
    """`copy`, with all its options. `affine` is a scale and a shift, or nothing."""
    parts, real = components(element), dtypes.real_part(dtype)
    if affine:
        scale, shift = affine
        first, *imaginary = (part.to(scale.dtype) for part in parts)
        parts = with_default_nans([fma(first, scale, shift), *(x * scale for x in imaginary)])
    if saturate:
        parts = [saturated(part, real) for part in parts]
    is_float = parts[0].dtype.kind == "f"
    if rounding == "stochastic" and (is_float or dtypes.is_float(real)):
        draws = sample.draws(dtypes.uint16, len(parts))
        parts = [stochastic(*pair, real) for pair in zip(parts, draws, strict=True)]
    elif rounding == "nearest" and is_float and dtype in dtypes.INTEGERS:
        parts = [round_even(parts[0])]
    elif not affine and not saturate:
        return element
    return from_components(parts)


def add(sample: Sample, filler: Formula, working: DType, *arguments: Any) -> Value | Element:
    """The arguments are those of the filler's formula, then alpha and the target's element."""
    *given, alpha, element = arguments
    value, own = components(cast(filler(sample, *given), working)), components(element)
    sums = [fma(alpha, value[k] if k < len(value) else 0, part) for k, part in enumerate(own)]
    return from_components(with_default_nans(sums))


def multiply(sample: Sample, filler: Formula, working: DType, *arguments: Any) -> Value | Element:
    *given, alpha, element = arguments
    factor = [v * alpha for v in components(cast(filler(sample, *given), working))]
    if len(factor) == 1:
        products = [part * factor[0] for part in components(element)]
    else:
        (a, b), (c, d) = components(element), factor
        products = [fma(a, c, -(b * d)), fma(a, d, b * c)]
    return from_components(with_default_nans(products))


def taken(sample: Sample, source: Fetch, index: Value, count: Value, stride: Value) -> Element:
    """Indices have been checked. The limit is for one that another thread has changed since."""
    forward = where(index < 0, index + count.view(index.dtype), index).view(uint64)
    return source(minimum(forward, (count - 1).view(uint64)).view(int64) * stride)


def taken_clipped(sample: Sample, source: Fetch, index: Value, *axis: Value) -> Element:
    return taken(sample, source, maximum(index, 0), *axis)


def taken_wrapped(
    sample: Sample, source: Fetch, index: Value, count: Value, stride: Value
) -> Element:
    """-1 - i is as far from the end as i is from the start."""
    size, count = where(index < 0, index ^ -1, index).view(uint64), count.view(uint64)
    rest = patch(size >= count, lambda: size - size // count * count, size)
    return source(where(index < 0, count - 1 - rest, rest).view(int64) * stride)


def taken_or_zero(sample: Sample, source: Fetch, index: Value, *axis: Value) -> Element:
    """A negative index gives 0."""
    parts, dtype = taken(sample, source, index, *axis)
    return Element([where(index < 0, 0, part) for part in parts], dtype)


def overlapped(
    sample: Sample,
    working: DType,
    count: int,
    normalize: bool,
    frames: Fetch,
    step: Value,
    first_row: Value,
    depth: Value,
    frame_count: Value,
    least_energy: Value,
    window: Fetch | None = None,
    window_step: Value | None = None,
) -> Value | Element:
    """The sum of what up to `depth` frames hold for one sample, from the oldest.

    The signal is in rows of one hop, and the position counts them from `first_row`. The anchors are
    where a frame that started in this row would have the sample, and its weight. Each row back is a
    step from there. `count` is 2 for complex frames, and otherwise 1. A sample whose summed squared
    window is under `least_energy` is normalised to 0.
    """
    row, turns = sample.position + first_row, minimum(depth, frame_count)
    oldest = minimum(row, depth - 1)
    terms = oldest + 1 - maximum(row + 1 - frame_count, 0)

    def summed(term: Callable[[Value], Value]) -> Value:
        def add(turn: Value, total: Value) -> Value:
            return where(turn < terms, total + term(oldest - minimum(terms - 1, turn)), total)

        return repeat(turns, add, turns.machine.constant(0, working))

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
