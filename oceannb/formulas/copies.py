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
    """Cast an element to a float or complex dtype, and scale it by a weight of that precision."""
    [factor] = components(weight)
    parts = components(cast(element, dtype))
    return from_components(with_default_nans([part * factor for part in parts]))


def computed(
    sample: Sample,
    dtype: DType,
    rounding: str | None,
    saturate: bool,
    element: Element,
    *affine: Value,
) -> Value | Element:
    """Apply the options of `copy` to an element: scale and shift, then saturation, then rounding.

    `dtype` is the target's. `affine` is a scale and a shift, or is empty.
    """
    parts = components(element)
    real_dtype = dtypes.real_part(dtype)
    if affine:
        scale, shift = affine
        real, *imaginary = (part.to(scale.dtype) for part in parts)
        parts = with_default_nans([fma(real, scale, shift), *(x * scale for x in imaginary)])
    if saturate:
        parts = [saturated(part, real_dtype) for part in parts]
    is_float = parts[0].dtype.kind == "f"
    if rounding == "stochastic" and (is_float or dtypes.is_float(real_dtype)):
        draws = sample.draws(dtypes.uint16, len(parts))
        parts = [stochastic(x, draw, real_dtype) for x, draw in zip(parts, draws, strict=True)]
    elif rounding == "nearest" and is_float and dtype in dtypes.INTEGERS:
        parts = [round_even(parts[0])]
    elif not affine and not saturate:
        return element
    return from_components(parts)


def add(sample: Sample, filler: Formula, working: DType, *arguments: Any) -> Value | Element:
    """Return the target's element plus alpha times the filler's value.

    The arguments are those of the filler's formula, then alpha, then the target's element.
    """
    *filler_arguments, alpha, element = arguments
    value = components(cast(filler(sample, *filler_arguments), working))
    parts = components(element)
    # A real value adds 0 to an imaginary part.
    sums = [fma(alpha, value[k] if k < len(value) else 0, part) for k, part in enumerate(parts)]
    return from_components(with_default_nans(sums))


def multiply(sample: Sample, filler: Formula, working: DType, *arguments: Any) -> Value | Element:
    """Multiply the target's element by alpha and the filler's value, from `add`'s arguments."""
    *filler_arguments, alpha, element = arguments
    value = components(cast(filler(sample, *filler_arguments), working))
    factor = [part * alpha for part in value]
    if len(factor) == 1:
        products = [part * factor[0] for part in components(element)]
    else:
        (a, b), (c, d) = components(element), factor
        products = [fma(a, c, -(b * d)), fma(a, d, b * c)]
    return from_components(with_default_nans(products))


def taken(sample: Sample, source: Fetch, index: Value, count: Value, stride: Value) -> Element:
    """Read item `index` of an axis that has `count` items, `stride` bytes apart.

    A negative index counts from the end. Indices have been checked, but another thread may have
    changed one since, so the read is still kept within the axis.
    """
    from_start = where(index < 0, index + count.view(index.dtype), index).view(uint64)
    in_bounds = minimum(from_start, (count - 1).view(uint64))
    return source(in_bounds.view(int64) * stride)


def taken_clipped(
    sample: Sample, source: Fetch, index: Value, count: Value, stride: Value
) -> Element:
    """Read item `index` of an axis, or the item at the nearer end if it is out of range."""
    return taken(sample, source, maximum(index, 0), count, stride)


def taken_wrapped(
    sample: Sample, source: Fetch, index: Value, count: Value, stride: Value
) -> Element:
    """Read item `index % count` of an axis."""
    # A negative index i is measured from the end, where it lies at the distance -1 - i, or ~i.
    distance = where(index < 0, index ^ -1, index).view(uint64)
    count = count.view(uint64)
    remainder = patch(distance >= count, lambda: distance - distance // count * count, distance)
    wrapped = where(index < 0, count - 1 - remainder, remainder)
    return source(wrapped.view(int64) * stride)


def taken_or_zero(
    sample: Sample, source: Fetch, index: Value, count: Value, stride: Value
) -> Element:
    """Read item `index` of an axis, or return 0 if the index is negative."""
    parts, dtype = taken(sample, source, index, count, stride)
    return Element([where(index < 0, 0, part) for part in parts], dtype)


def overlapped(
    sample: Sample,
    working: DType,
    part_count: int,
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
    """Compute one sample of `overlap_add`: the sum over the frames that cover it, oldest first.

    The signal is seen as rows of one hop each, so frame r starts in row r. The position counts the
    rows from `first_row`. Up to `depth` frames cover a sample.

    `frames` is anchored where a frame that started in this row would hold the sample, and `window`
    at the matching weight. For each row further back, they lie `step` and `window_step` bytes on.

    `part_count` is 2 for complex frames, and otherwise 1. With `normalize`, the sum is divided by
    that of the squared window, or becomes 0 where that is under `least_energy`.
    """
    row = sample.position + first_row
    iterations = minimum(depth, frame_count)
    oldest = minimum(row, depth - 1)  # in rows back from this one
    terms = oldest + 1 - maximum(row + 1 - frame_count, 0)

    def summed(term: Callable[[Value], Value]) -> Value:
        """Sum `term(back)` over the frames, each of which starts `back` rows before this one."""

        def add_term(k: Value, total: Value) -> Value:
            # All lanes take every iteration. One that is done reads its last frame, and ignores it.
            has_term = k < terms
            back = oldest - minimum(terms - 1, k)
            return where(has_term, total + term(back), total)

        return repeat(iterations, add_term, iterations.machine.constant(0, working))

    def weighted(value: Value, back: Value) -> Value:
        return value if window is None else value * weight(back)

    def weight(back: Value) -> Value:
        if window is None or window_step is None:
            return back.machine.constant(1, working)
        return components(window(back * window_step))[0]

    def summed_part(number: int) -> Value:
        def term(back: Value) -> Value:
            part = components(frames(back * step))[number]
            return weighted(part.to(working), back)

        return summed(term)

    parts = [summed_part(k) for k in range(part_count)]
    if normalize:
        energy = summed(lambda back: weighted(weight(back), back))
        parts = [where(energy < least_energy, 0, x / energy) for x in parts]
    return from_components(with_default_nans(parts) if working.kind == "f" else parts)
