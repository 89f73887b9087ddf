"""Recipes for Xavier's and Kaiming's initialisers, as torch defines them."""

import math
from collections.abc import Callable
from typing import Any

from ..core.dtypes import DType, require_float
from ..core.scalars import as_finite, as_non_negative
from ..core.shapes import Shape
from ..engine.recipes import Recipe, remembered
from .distributions import normal
from .uniform import uniform

_LINEAR = ("linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)))
_GAINS = dict.fromkeys(_LINEAR, 1.0) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}
_MODES = ("fan_in", "fan_out")


def _scaled_by_fans(kind: str, args: dict[str, Any], std_of: Callable[[int, int], float]) -> Recipe:
    def bind(dtype: DType, shape: Shape) -> Any:
        require_float(dtype, kind)
        if len(shape) < 2:
            raise ValueError(f"{kind} needs 2 or more dimensions for its fans, not shape {shape}")
        field = math.prod(shape[2:])
        std = std_of(max(shape[1] * field, 1), max(shape[0] * field, 1))
        bound = math.sqrt(3) * std
        plain = uniform(-bound, bound) if kind.endswith("uniform") and std else normal(0, std)
        return plain.bind(dtype, shape)

    return Recipe(kind, args, bind, random=True)


@remembered
def xavier(kind: str, gain: Any) -> Recipe:
    gain = as_non_negative(gain, "gain")
    return _scaled_by_fans(kind, {"gain": gain}, lambda *fans: gain * math.sqrt(2 / sum(fans)))


@remembered
def kaiming(kind: str, a: Any, mode: Any, nonlinearity: Any) -> Recipe:
    a = as_finite(a, "a")
    if str(mode).lower() not in _MODES:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    gains = _GAINS | {"leaky_relu": math.sqrt(2 / (1 + a * a))}
    if nonlinearity not in gains:
        raise ValueError(f"unknown nonlinearity {nonlinearity!r}; use one of {', '.join(gains)}")
    gain, which = gains[nonlinearity], _MODES.index(mode.lower())
    args = {"a": a, "mode": mode, "nonlinearity": nonlinearity}
    return _scaled_by_fans(kind, args, lambda *fans: gain / math.sqrt(fans[which]))
