"""The recipe for random orthogonal matrices."""

import math
from typing import Any

import numpy as np

from ..core.arguments import as_finite
from ..core.dtypes import DType, float64, require_float
from ..core.rounding import check_fits
from ..core.shapes import Shape
from ..core.view import View, view_of_ndarray
from ..distributions.recipes import normal
from ..engine.allocation import allocate
from ..engine.fill import prepare
from ..engine.recipes import Recipe, copy_program
from ..formulas.formula import Program


def orthogonal(gain: Any) -> Recipe:
    gain = as_finite(gain, "gain")

    def bind(dtype: DType, shape: Shape) -> Program:
        require_float(dtype, "orthogonal")
        check_fits(gain, dtype, "gain")
        if len(shape) < 2:
            raise ValueError(f"orthogonal needs 2 or more dimensions, not shape {shape}")
        return copy_program(view_of_ndarray(np.zeros(())), dtype)

    @np.errstate(under="ignore")
    def whole(shape: Shape, seed: int, stream: int) -> View:
        rows, columns = shape[0], math.prod(shape[1:])
        normals = allocate((rows, columns), float64)
        prepare(normal(0, 1), normals)(normals, seed, stream)
        q, r = np.linalg.qr(normals.as_ndarray().T if rows < columns else normals.as_ndarray())
        q *= np.where(r.diagonal() < 0, -1.0, 1.0) * gain  # LAPACK's own signs are biased
        return view_of_ndarray((q.T if rows < columns else q).reshape(shape))

    return Recipe("orthogonal", {"gain": gain}, bind, random=True, whole=whole)
