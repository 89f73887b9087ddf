"""Distributions whose value is a row: Dirichlet and multinomial.

NumPy only adds, divides and compares here, in a fixed order, so the bits never vary.
"""

import math
from typing import Any

import numpy as np

from ..core.dtypes import float64
from ..core.entry import entry
from ..core.shapes import Block, as_shape
from ..distributions.parameters import Parameter, checked
from ..distributions.table import DISTRIBUTIONS
from ..engine.calls import run
from ..engine.keys import numpys_key
from ..engine.sources import as_ndarray
from ..fillers.filler import Filler
from ..formulas import gamma
from ..formulas.formula import Formula, Operand, Program

_AT_ONCE = 1 << 17  # elements, which bounds the temporaries


@entry
@np.errstate(under="ignore")
def dirichlet(generator: Any, alpha: Any, size: Any) -> np.ndarray:
    """Gammas over their sum. They are made as logarithms, which a tiny `alpha` cannot underflow."""
    shapes = as_ndarray(alpha).astype(float64)
    if shapes.ndim != 1:
        raise ValueError(f"alpha must be one-dimensional, but has shape {shapes.shape}")
    checked(shapes, DISTRIBUTIONS["gamma"].parameters[0]._replace(name="alpha"))
    result = np.zeros((*(() if size is None else as_shape(size, "size")), shapes.size))
    key, unit = numpys_key(generator), min(float(shapes.max(initial=0)), 1.0)
    if not unit:
        return result
    rows, step = result.reshape(-1, shapes.size), max(_AT_ONCE // shapes.size, 1)
    logarithms = Program(Formula(gamma.scaled_log_gamma), (Operand(shapes, float64), unit))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        run(logarithms, part, Block(rows.shape, (start, 0)), key)
        given = Operand(part, float64), Operand(part.max(axis=1, keepdims=True), float64), unit
        run(Program(Formula(gamma.dirichlet_weight), given), part)
        part /= np.cumsum(part, axis=1)[:, -1:]
    return result


@entry
@np.errstate(all="ignore")
def multinomial(generator: Any, n: Any, pvals: Any, size: Any) -> np.ndarray:
    """Halve the categories again and again, and share each count out by a binomial."""
    trials, chances = np.trunc(as_ndarray(n)), _as_chances(pvals)
    checked(trials, DISTRIBUTIONS["binomial"].parameters[0])
    shape = np.broadcast_shapes(trials.shape, chances.shape[:-1])
    if size is not None:
        given, shape = shape, as_shape(size, "size")
        if np.broadcast_shapes(given, shape) != shape:
            raise ValueError(f"n and pvals, of shape {given}, do not broadcast to size {shape}")
    levels = _sums_by_level(chances)
    seed, stream = numpys_key(generator)
    result = np.empty((*shape, chances.shape[-1]), np.int64)
    rows, step = result.reshape(-1, chances.shape[-1]), max(_AT_ONCE // chances.shape[-1], 1)
    for start in range(0, len(rows), step):
        which = np.unravel_index(np.arange(start, min(start + step, len(rows))), shape or (1,))
        counts = np.broadcast_to(trials, shape or (1,))[which].astype(np.int64)[:, None]
        for depth, sums in enumerate(levels):
            sums = np.broadcast_to(sums, (*shape, sums.shape[-1]))[which] if sums.ndim > 1 else sums
            first, second = sums[..., ::2], sums[..., 1::2]
            chance = np.nan_to_num(np.minimum(first, second) / (first + second))
            place = {"global_shape": (len(rows), counts.shape[1]), "offset": (start, 0)}
            filler = Filler.binomial(counts, chance, seed=seed, stream=(stream, depth))
            rarer = filler.fill(np.empty_like(counts), **place)
            left = np.where(first <= second, rarer, counts - rarer)
            counts = np.stack([left, counts - left], axis=-1).reshape(len(counts), -1)
        rows[start : start + step] = counts[:, : rows.shape[1]]
    return result


def _as_chances(pvals: Any) -> np.ndarray:
    """As in NumPy, the last is whatever the others leave."""
    chances = as_ndarray(pvals).astype(float64)
    if not chances.ndim or not chances.shape[-1]:
        raise ValueError("pvals must have at least one dimension, and something in the last")
    checked(chances, Parameter("pvals", least=0, most=1))
    sums = [
        math.fsum(row[:-1].data)
        for row in np.ascontiguousarray(chances).reshape(-1, chances.shape[-1])
    ]
    if max(sums, default=0) > 1 + 1e-12:
        raise ValueError(
            "sum(pvals[:-1]) > 1.0, once the pvals array is cast to 64-bit floating point"
        )
    chances[..., -1] = np.maximum(1 - np.reshape(sums, chances.shape[:-1]), 0)
    return chances


def _sums_by_level(chances: np.ndarray) -> list[np.ndarray]:
    """From the two halves down to the categories themselves, padded to a power of two."""
    count = chances.shape[-1]
    padding = [(0, 0)] * (chances.ndim - 1) + [(0, (1 << (count - 1).bit_length()) - count)]
    levels = [np.pad(chances, padding)]
    while levels[0].shape[-1] > 1:
        levels.insert(0, levels[0][..., ::2] + levels[0][..., 1::2])
    return levels[1:]
