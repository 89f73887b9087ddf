"""Formulas that compute on an operand's elements as they copy them."""

from .casts import Element, components, from_components
from .sample import Sample
from .values import Value


def windowed(sample: Sample, element: Element, weight: Element) -> Value | Element:
    """A float or complex element times a real weight of the same precision."""
    [factor] = components(weight)
    return from_components([part * factor for part in components(element)])
