"""Formulas that compute on an operand's elements as they copy them."""

from ..core import dtypes
from ..core.dtypes import DType
from .casts import Element, cast, components, from_components, with_default_nans
from .rounding import saturated, stochastic
from .sample import Sample
from .values import Value, fma, round_even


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
