"""Reproduces `rand` and `randn` of torch's CPU generator, with NumPy's MT19937."""

import math
from typing import Any

import numpy as np

from ..core.dtypes import DType, float32, float64
from ..core.rounding import float_format

_GROUP = 16  # torch turns uniforms into normals this many at a time
_CHUNK = 1 << 17  # elements, which bounds the temporary arrays


class Twister:
    def __init__(self, seed: int) -> None:
        self._bits = np.random.MT19937()
        # The legacy class seeds as the reference implementation does, and so as torch does.
        self._bits.state = np.random.RandomState(seed % 2**32).get_state(legacy=False)  # type: ignore[assignment]
        self._spare: float | None = None  # the unused second normal of a pair

    def save(self) -> dict[str, Any]:
        state = self._bits.state["state"]
        return {"key": state["key"].tolist(), "position": state["pos"], "spare": self._spare}

    def restore(self, saved: dict[str, Any]) -> None:
        state: Any = {"key": np.array(saved["key"], np.uint32), "pos": saved["position"]}
        self._bits.state = {"bit_generator": "MT19937", "state": state}
        self._spare = saved["spare"]

    def _uniforms(self, count: int, dtype: DType) -> np.ndarray:
        """Return values that are uniform in [0, 1), on the grid of `dtype`."""
        digits = float_format(dtype)[0] + 1
        words = self._bits.random_raw(count * (2 if dtype == float64 else 1))
        if dtype == float64:
            words = words[::2] << np.uint64(32) | words[1::2]
        uniforms = (words & np.uint64(2**digits - 1)) * 2.0**-digits
        return uniforms.astype(float64 if dtype == float64 else float32)

    @np.errstate(under="ignore")
    def rand(self, out: np.ndarray) -> None:
        for start in range(0, out.size, _CHUNK):
            piece = out[start : start + _CHUNK]
            piece[:] = self._uniforms(piece.size, float64 if out.dtype == float64 else float32)
            piece[piece == 1] = 0  # a narrow dtype may have rounded up to 1

    @np.errstate(under="ignore")
    def randn(self, out: np.ndarray) -> None:
        if out.size < _GROUP:
            out[:] = [self._one_normal() for _ in range(out.size)]
            return
        working = float64 if out.dtype == float64 else float32
        whole = out[: out.size - out.size % _GROUP]
        for start in range(0, whole.size, _CHUNK):
            piece = whole[start : start + _CHUNK]
            piece[:] = self._normals(piece.size, working)
        if whole.size < out.size:
            # torch ends with one more full group, which overlaps the one before it.
            if out.dtype == working:  # it has drawn uniforms for the remainder, and discards them
                self._uniforms(out.size - whole.size, working)
            out[-_GROUP:] = self._normals(_GROUP, working)

    def _normals(self, count: int, dtype: DType) -> np.ndarray:
        """Return normals by Box–Muller, which pairs the two halves of each group."""
        uniforms = self._uniforms(count, dtype).reshape(-1, 2, _GROUP // 2)
        radius = np.sqrt(-2 * np.log(1 - uniforms[:, 0]))
        angle = 2 * np.pi * uniforms[:, 1]
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()

    def _one_normal(self) -> float:
        """Return one normal, as torch draws them for a tensor of less than a group."""
        value, self._spare = self._spare, None
        if value is not None:
            return value
        turn, uniform = self._uniforms(2, float64).tolist()
        radius = math.sqrt(-2 * math.log1p(-uniform))
        self._spare = radius * math.sin(2 * math.pi * turn)
        return radius * math.cos(2 * math.pi * turn)
