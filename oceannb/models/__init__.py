"""Initialising all the parameters of a model by rules."""

from .initialization import initialize

__all__ = ["initialize"]
