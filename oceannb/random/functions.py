"""The functions of `np.random`, on NumPy's own global state, with oceannb's values."""

from types import MethodType

from numpy.random import mtrand

from .legacy import RandomState

GLOBAL_STATE = mtrand._rand

_METHODS = {name: name for name in mtrand.__all__ if name in vars(RandomState)}
_METHODS |= {"ranf": "random_sample", "sample": "random_sample"}
DRAWING_FUNCTIONS = {
    name: MethodType(getattr(RandomState, own), GLOBAL_STATE) for name, own in _METHODS.items()
}
"""Those that draw."""

globals().update(DRAWING_FUNCTIONS)
# The state is NumPy's, so its own functions keep it.
seed, get_state, set_state = mtrand.seed, mtrand.get_state, mtrand.set_state
get_bit_generator, set_bit_generator = mtrand.get_bit_generator, mtrand.set_bit_generator
