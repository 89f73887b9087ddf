"""The CPU's side of the `Backend` protocol."""

from .copies import prepare_copy
from .fills import prepare_fill

__all__ = ["prepare_copy", "prepare_fill"]
