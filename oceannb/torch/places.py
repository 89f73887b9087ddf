"""Deferred models that were pickled in format 1 look for `Place` under this module's name."""

from ..core.places import Place

__all__ = ["Place"]
