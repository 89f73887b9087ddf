"""Draws with infinite or NaN parameters, which NumPy's generator takes and our fills refuse.

A *non-finite element* is one that has such a parameter. It gets the value that NumPy would draw.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dtypes import float64
from ..core.indexing import broadcast_to_block
from ..core.overlap import check_target
from ..core.shapes import Block
from ..core.view import Array, View, view_of
from ..distributions.parameters import REQUIRED, Parameter, unbroadcast_values
from ..engine.calls import copy_view
from ..engine.recipes import fill
from ..engine.sources import read_source, snapshot_of
from ..tensors.tensor import wrap
from .recipes import ROWS, recipe_of

# In these methods, a non-finite element depends on the sign of its draw. In all others it is the
# same every time.
_LOCATION_SCALE = ("normal", "laplace", "logistic", "gumbel", "lognormal")
_SHAPE_PARAMETERS = ("shape", "df", "dfnum")


def applies(method: str, parameters: Sequence[Any]) -> bool:
    """Return whether a parameter is not finite, in a method that has no integer parameter."""
    if method == "integers" or any(parameter.is_whole for parameter in ROWS[method].parameters):
        return False
    return not all(np.isfinite(unbroadcast_values(_snapshot(x))).all() for x in parameters)


def _snapshot(parameter: Any) -> View:
    return snapshot_of(wrap(read_source(parameter, float64)[0]))


@np.errstate(all="ignore")
def write(
    generator: Any, method: str, parameters: Sequence[Any], target: Array, block: Block | None
) -> None:
    """Fill the target. Its finite elements get what they would if all parameters were finite."""
    check_target(view_of(target))
    arrays = [
        broadcast_to_block(_snapshot(x), target.shape, block).as_ndarray() for x in parameters
    ]
    is_nonfinite = ~np.all([np.isfinite(x) for x in arrays], axis=0)
    # A method may take only the first of its distribution's parameters.
    pairs = list(zip(arrays, ROWS[method].parameters, strict=False))

    # NumPy either computes the non-finite elements, or raises its own error for them.
    for_numpy = [_safe_for_numpy(array[is_nonfinite], parameter) for array, parameter in pairs]
    numpys_method = getattr(np.random.Generator(np.random.PCG64(0)), method)
    replacements = numpys_method(*for_numpy)

    values = np.empty(target.shape, target.dtype)
    finite = [
        np.where(is_nonfinite, _placeholder(parameter, number), array)
        for number, (array, parameter) in enumerate(pairs)
    ]
    fill(recipe_of(method, *finite), values, block, generator)

    if method in _LOCATION_SCALE:
        # The placeholders are the defaults, so these elements hold standard draws.
        location, scale = for_numpy
        standard = values[is_nonfinite].astype(float64)
        if method == "lognormal":
            replacements = np.exp(location + scale * np.log(standard))
        else:
            replacements = location + scale * standard
    values[is_nonfinite] = replacements
    copy_view(target, values)


def _safe_for_numpy(values: np.ndarray, parameter: Parameter) -> np.ndarray:
    """Add 1 to the positive values of a shape parameter.

    NumPy's samplers underflow or overflow on a small shape, and a non-finite element does not
    depend on how small its shape is.
    """
    is_positive_shape = (values > 0) & (parameter.name in _SHAPE_PARAMETERS)
    return np.where(is_positive_shape, values + 1, values)


def _placeholder(parameter: Parameter, number: int) -> float:
    """Return a valid value for parameter `number`, to draw with in place of a non-finite one."""
    if parameter.default is not REQUIRED:
        return parameter.default
    if parameter.most <= 1:  # a probability
        return 0.5
    return number + 2  # above 1, as `zipf` needs, and rising, as `triangular` needs
