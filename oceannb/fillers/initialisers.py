"""Recipes for Xavier's, Kaiming's and orthogonal initialisers, as torch defines them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import as_count, as_finite, as_non_negative
from ..core.dtypes import DType, require_float
from ..core.rounding import check_fits
from ..core.shapes import Shape
from ..distributions.draws import draw_of
from ..engine.recipes import Custom, Recipe, fill
from ..formulas.formula import COPY, Program

_CONVOLUTIONS = [f"conv{suffix}{rank}d" for suffix in ("", "_transpose") for rank in (1, 2, 3)]
_GAINS = dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1.0)
_GAINS |= {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
FANS = ("fan_in", "fan_out")

Fan = Callable[[str], int]
"""A function that returns a fan, given its name."""


def _scaled_by_fans(
    kind: str, args: dict[str, Any], fans: tuple[Any, Any], std_of: Callable[[Fan], float]
) -> Recipe:
    """Return a uniform or normal recipe, whose standard deviation `std_of` works out from the fans.

    `fans` is the user's `fan_in` and `fan_out`. One that is None comes from the global shape.
    """
    fixed_fans = {
        name: None if fan is None else as_count(fan, name, 1)
        for name, fan in zip(FANS, fans, strict=True)
    }

    def bind(dtype: DType, shape: Shape) -> Any:
        require_float(dtype, kind)
        std = std_of(lambda name: fixed_fans[name] or _fan(name, shape, kind))
        bound = math.sqrt(3) * std
        is_uniform = kind.endswith("uniform") and std != 0  # an empty range would be refused
        draw = draw_of("uniform", -bound, bound) if is_uniform else draw_of("normal", 0, std)
        return draw.bind(dtype, shape)

    return Custom(kind, args | fixed_fans, bind, random=True)


def _fan(name: str, shape: Shape, kind: str) -> int:
    if len(shape) < 2:
        raise ValueError(
            f"{kind} needs 2 or more dimensions for its fans, not shape {shape}; or give {name}="
        )
    channels = shape[1] if name == "fan_in" else shape[0]
    return max(channels * math.prod(shape[2:]), 1)


def xavier(kind: str, gain: Any, fan_in: Any, fan_out: Any) -> Recipe:
    gain = as_non_negative(gain, "gain")

    def std_of(fan: Fan) -> float:
        return gain * math.sqrt(2 / (fan("fan_in") + fan("fan_out")))

    return _scaled_by_fans(kind, {"gain": gain}, (fan_in, fan_out), std_of)


def kaiming(kind: str, a: Any, mode: Any, nonlinearity: Any, fan_in: Any, fan_out: Any) -> Recipe:
    a = as_finite(a, "a")
    if str(mode).lower() not in FANS:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    gains = _GAINS | {"leaky_relu": math.sqrt(2 / (1 + a * a))}
    if nonlinearity not in gains:
        raise ValueError(f"unknown nonlinearity {nonlinearity!r}; use one of {', '.join(gains)}")

    def std_of(fan: Fan) -> float:
        return gains[nonlinearity] / math.sqrt(fan(mode.lower()))

    args = {"a": a, "mode": mode, "nonlinearity": nonlinearity}
    return _scaled_by_fans(kind, args, (fan_in, fan_out), std_of)


def orthogonal(gain: Any) -> Recipe:
    gain = as_finite(gain, "gain")

    def bind(dtype: DType, shape: Shape) -> Program:
        require_float(dtype, "orthogonal")
        check_fits(gain, dtype, "gain")
        if len(shape) < 2:
            raise ValueError(f"orthogonal needs 2 or more dimensions, not shape {shape}")
        placeholder = np.zeros(())  # `run` puts the matrix in its place, once it has the key
        return Program(COPY, (placeholder,), whole=functools.partial(matrix, shape))

    @np.errstate(under="ignore")
    def matrix(shape: Shape, seed: int, stream: int) -> np.ndarray:
        rows, columns = shape[0], math.prod(shape[1:])
        normals = np.empty((rows, columns))
        fill(draw_of("normal", 0, 1), normals, None, (seed, stream))
        q, r = np.linalg.qr(normals.T if rows < columns else normals)
        q *= np.where(r.diagonal() < 0, -1.0, 1.0) * gain  # LAPACK's own signs are biased
        return (q.T if rows < columns else q).reshape(shape)

    return Custom("orthogonal", {"gain": gain}, bind, random=True)
