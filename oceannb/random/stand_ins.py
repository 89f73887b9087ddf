"""What `Generator` and `RandomState` share: their `repr`, and how they are copied and pickled.

A copy or a pickle of either keeps a subclass's attributes, which NumPy's classes would drop.
"""

from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=Any)


def stand_in(ours: Class) -> Class:
    """Add `__repr__` and `_with_bit_generator` to a subclass of one of NumPy's generators.

    This is a decorator and not a mixin, so that NumPy's class stays the only base.
    """
    numpys = ours.__bases__[0]

    def __repr__(self: Any) -> str:
        return f"{super(ours, self).__repr__()}, of oceannb"  # type: ignore[arg-type]

    def _with_bit_generator(cls: Any, bit_generator: np.random.BitGenerator) -> Any:
        """Make an instance without calling a subclass's constructor, as copying any object does.

        Stored pickles call this method by name.
        """
        generator = cls.__new__(cls)
        numpys.__init__(generator, bit_generator)
        return generator

    ours.__repr__ = __repr__
    ours._with_bit_generator = classmethod(_with_bit_generator)
    return ours


def restore_attributes(generator: Any, state: Any) -> None:
    """Set a generator's attributes from a result of `object.__getstate__`.

    That is None, a dictionary of attributes, or a pair of those and a dictionary of slots.
    """
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(generator).update(attributes)
    for name, value in slots.items():
        setattr(generator, name, value)
