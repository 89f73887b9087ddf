"""Formulas that combine a filler's value with the element that is already there.

Their arguments are those of the filler's formula, then alpha and the element.
"""

from typing import Any

from ..core.dtypes import DType
from .casts import Element, cast, components, from_components, with_default_nans
from .formula import Formula
from .sample import Sample
from .values import Value, fma


def add(sample: Sample, filler: Formula, working: DType, *arguments: Any) -> Value | Element:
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
