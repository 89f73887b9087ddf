"""Infinite and NaN parameters, which NumPy's generator takes and the distributions do not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.dtypes import float64
from ..core.indexing import block_of
from ..core.overlap import check_target
from ..core.shapes import Block
from ..core.view import Array, View, view_of
from ..distributions.parameters import REQUIRED, Parameter, own_values
from ..engine.calls import copy_view
from ..engine.recipes import fill
from ..engine.sources import read_source, snapshot_of
from ..tensors.tensor import wrap
from .recipes import ROWS, recipe_of

# For these, such an element depends on the sign of its draw. All others are the same every time.
_LOCATION_SCALE = ("normal", "laplace", "logistic", "gumbel", "lognormal")
# Small ones change no such element, but NumPy's samplers underflow or overflow on them.
_SHAPE_PARAMETERS = ("shape", "df", "dfnum")


def applies(method: str, parameters: Sequence[Any]) -> bool:
    if method == "integers" or any(parameter.is_whole for parameter in ROWS[method].parameters):
        return False
    return not all(np.isfinite(own_values(_snapshot(x))).all() for x in parameters)


def _snapshot(parameter: Any) -> View:
    return snapshot_of(wrap(read_source(parameter, float64)[0]))


@np.errstate(all="ignore")
def write(
    generator: Any, method: str, parameters: Sequence[Any], target: Array, block: Block | None
) -> None:
    """The other elements get what they would if all parameters were finite."""
    check_target(view_of(target))
    arrays = [block_of(_snapshot(x), target.shape, block).as_ndarray() for x in parameters]
    is_nonfinite = ~np.all([np.isfinite(x) for x in arrays], axis=0)
    pairs = list(zip(arrays, ROWS[method].parameters, strict=False))

    asked = [
        x[is_nonfinite] + (x[is_nonfinite] > 0) * (p.name in _SHAPE_PARAMETERS) for x, p in pairs
    ]
    numpys = getattr(np.random.Generator(np.random.PCG64(0)), method)(*asked)  # or its error
    values = np.empty(target.shape, target.dtype)
    usual = [np.where(is_nonfinite, _placeholder(p, k), x) for k, (x, p) in enumerate(pairs)]
    fill(recipe_of(method, *usual), values, block, generator)
    if method in _LOCATION_SCALE:
        (shift, scale), standard = asked, values[is_nonfinite].astype(float64)
        is_log = method == "lognormal"
        numpys = np.exp(shift + scale * np.log(standard)) if is_log else shift + scale * standard
    values[is_nonfinite] = numpys
    copy_view(target, values)


def _placeholder(parameter: Parameter, number: int) -> float:
    if parameter.default is not REQUIRED:
        return parameter.default
    return number + 2 if parameter.most > 1 else 0.5
