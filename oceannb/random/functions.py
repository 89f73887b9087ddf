"""The functions of `np.random`. They use NumPy's own global state, and draw oceannb's values."""

from types import MethodType

from numpy.random import mtrand

from .legacy import RandomState

GLOBAL_STATE = mtrand._rand

# The name of each function that draws, and that of the method of `RandomState` that it calls.
_METHODS = {name: name for name in mtrand.__all__ if name in vars(RandomState)}
_METHODS |= {"ranf": "random_sample", "sample": "random_sample"}

DRAWING_FUNCTIONS = {
    name: MethodType(getattr(RandomState, method), GLOBAL_STATE)
    for name, method in _METHODS.items()
}
"""The functions that draw, by name. Each is our method, bound to NumPy's global instance."""

globals().update(DRAWING_FUNCTIONS)

# The state is NumPy's, so NumPy's own functions read and set it.
seed = mtrand.seed
get_state = mtrand.get_state
set_state = mtrand.set_state
get_bit_generator = mtrand.get_bit_generator
set_bit_generator = mtrand.set_bit_generator
