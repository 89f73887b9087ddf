"""Recipes that are no more than a pattern: nothing, zeros, a copy, and structured matrices."""

from typing import Any, NoReturn

import numpy as np

from ..core import dtypes
from ..core.arguments import as_count, as_flag, as_integer
from ..core.dtypes import DType, float64, working_dtype
from ..core.rounding import check_fits
from ..core.shapes import MAX_ELEMENTS, Shape, broadcasts_to
from ..core.view import CPU
from ..engine.calls import converted, copied
from ..engine.recipes import Constant, Custom, Recipe
from ..engine.sources import read_source
from ..formulas import patterns
from ..formulas.formula import COPY, Formula, Program, Table
from ..tensors.tensor import wrap


def _refuse(dtype: DType, shape: Shape) -> NoReturn:
    raise ValueError("an empty Filler() has no values to fill with")


EMPTY = Custom("empty", {}, _refuse)
ZERO = Custom("zero", {}, Constant(0).bind)


def copy_of(source: Any) -> Recipe:
    view = read_source(source)[0]
    snapshot = copied(view, view.device)
    snapshot.writable = False
    args = {"source": wrap(snapshot)}
    return Custom(
        "copy_of",
        args,
        lambda dtype, shape: Program(COPY, (snapshot,)),
        default_dtype=snapshot.dtype,
    )


def eye(k: Any) -> Recipe:
    k = as_integer(k, "k")

    def bind(dtype: DType, shape: Shape) -> Program:
        if len(shape) < 2:
            raise ValueError(f"eye needs 2 or more dimensions, not shape {shape}")
        diagonal = k if abs(k) < MAX_ELEMENTS else MAX_ELEMENTS  # no matrix reaches that far
        column_minus_row = (0,) * (len(shape) - 2) + (-1, 1)
        return Program(Formula(patterns.diagonal), (diagonal,), position_strides=column_minus_row)

    return Custom("eye", {"k": k}, bind)


def local_convolution(field: Any, width: Any, height: Any, scaled: Any, random: Any) -> Recipe:
    field = as_count(field, "receptive_field", 1)
    random = as_flag(random, "random")
    width, height = as_count(width, "width", 1), as_count(height, "height", 1)
    if field > min(width, height):
        raise ValueError(f"receptive_field {field} does not fit a {width} by {height} input")
    source = converted(read_source(scaled, float64)[0], float64, device=CPU)
    source.writable = False
    weights = source.as_ndarray()
    if not np.isfinite(weights).all():
        raise ValueError("scaled must be finite")
    features = source.shape[0] if len(source.shape) == 3 else 1
    _check_scaled(source.shape, (features, field, field))
    out_width, out_height = width - field + 1, height - field + 1

    def bind(dtype: DType, shape: Shape) -> Program:
        precision = working_dtype(dtype, "local_convolution") if random else None
        outputs = out_width * out_height
        if len(shape) != 2 or shape[0] != width * height or shape[1] % outputs:
            raise ValueError(
                f"this local convolution needs shape ({width * height}, a multiple of {outputs}), "
                f"not {shape}"
            )
        filters = (shape[1] // outputs, field, field)
        _check_scaled(source.shape, filters)
        for end in (weights.min(initial=0), weights.max(initial=0)):
            check_fits(float(end), dtypes.real_part(dtype), "scaled")
        table = np.broadcast_to(weights, (features, field, field)).copy()
        rows_per_filter = field if features > 1 else 0  # with 0, all filters read the same rows
        sizes = rows_per_filter, field, width, out_width, out_height, shape[1]
        formula = Formula(patterns.local_convolution, (precision,))
        return Program(formula, (Table(table), *sizes))

    args: dict[str, Any] = {"receptive_field": field, "width": width, "height": height}
    args |= {"scaled": wrap(source) if source.shape else weights.item(), "random": random}
    return Custom("local_convolution", args, bind, random)


def _check_scaled(shape: Shape, filters: Shape) -> None:
    if not broadcasts_to(shape, filters):
        raise ValueError(f"scaled has shape {shape}, which does not broadcast to {filters}")
