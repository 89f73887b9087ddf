"""The formulas of `uniforms` that NumPy's generator uses for arrays of bounds."""

from .uniforms import integers_through, uniform_integers, uniform_or_equal

__all__ = ["integers_through", "uniform_integers", "uniform_or_equal"]
