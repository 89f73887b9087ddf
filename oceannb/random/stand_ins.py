"""A copy or a pickle of a generator keeps a subclass's attributes, which NumPy's would drop."""

from typing import Any


def restore_attributes(generator: Any, state: Any) -> None:
    """`state` is from `object.__getstate__`: a dictionary, or a pair of that and the slots."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(generator).update(attributes)
    for name, value in slots.items():
        setattr(generator, name, value)
