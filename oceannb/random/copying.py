"""What a copy or a pickle of a generator keeps beside its bit generator.

NumPy's classes keep nothing else, so a subclass would lose its attributes.
"""

from typing import Any


def attributes_of(generator: Any) -> Any:
    """In the form of `object.__getstate__`: a dictionary, or a pair of that and the slots."""
    state: Any = object.__getstate__(generator)
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    slots.pop("_source", None)  # the constructor makes it again
    return (attributes, slots) if slots else attributes


def restore_attributes(generator: Any, state: Any) -> None:
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(generator).update(attributes or {})
    for name, value in slots.items():
        setattr(generator, name, value)
