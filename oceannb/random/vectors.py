"""Distributions whose value is a row. Their arguments are checked here, and a kernel draws them."""

import math
import operator
import warnings
from typing import Any

import numpy as np

from ..core.dtypes import float64, int64
from ..core.entry import entry
from ..core.shapes import Shape, as_shape
from ..distributions.indices import MOST_CATEGORIES
from ..distributions.parameters import Parameter, checked
from ..distributions.table import DISTRIBUTIONS
from ..engine.keys import numpys_key
from ..engine.sources import as_ndarray
from .methods import function_for, work_of
from .recipes import without_fractions

_MOST_ITEMS = {"marginals": 10**9 - 1, "count": 10**15}


def _shape_of(size: Any) -> Shape:
    return () if size is None else as_shape(size, "size")


@entry
def dirichlet(generator: Any, alpha: Any, size: Any) -> np.ndarray:
    shapes, shape = as_ndarray(alpha).astype(float64), _shape_of(size)
    if shapes.ndim != 1:
        raise ValueError(f"alpha must be one-dimensional, but has shape {shapes.shape}")
    if not np.isfinite(shapes).all():  # then no part is random
        parts = np.random.Generator(np.random.PCG64(0)).dirichlet(shapes + (shapes > 0), shape)
        numpys_key(generator)
        return parts
    checked(shapes, DISTRIBUTIONS["gamma"].parameters[0]._replace(name="alpha"))
    work, key = work_of("dirichlet"), numpys_key(generator)
    return work(key, shapes, shape) if shapes.any() else np.zeros((*shape, shapes.size))


@entry
def multinomial(generator: Any, n: Any, pvals: Any, size: Any) -> np.ndarray:
    trials, probabilities = as_ndarray(without_fractions(n, "n")), _as_probabilities(pvals)
    checked(trials, DISTRIBUTIONS["binomial"].parameters[0])
    shape = np.broadcast_shapes(trials.shape, probabilities.shape[:-1])
    if size is not None:
        given, shape = shape, as_shape(size, "size")
        if np.broadcast_shapes(given, shape) != shape:
            raise ValueError(f"n and pvals, of shape {given}, do not broadcast to size {shape}")
    width = probabilities.shape[-1]
    if trials.size != 1:
        trials = np.broadcast_to(trials, shape)
    if probabilities.size != width:
        probabilities = np.broadcast_to(probabilities, (*shape, width))
    work, rows = (
        work_of("multinomial"),
        (trials.astype(int64).ravel(), probabilities.reshape(-1, width)),
    )
    return work(numpys_key(generator), *rows, math.prod(shape)).reshape(*shape, width)


def _as_probabilities(pvals: Any) -> np.ndarray:
    """As in NumPy, the last will be whatever the others leave."""
    probabilities = as_ndarray(pvals).astype(float64, order="C", copy=False)
    if not probabilities.ndim or not probabilities.shape[-1]:
        raise ValueError("pvals must have at least one dimension, and something in the last")
    checked(probabilities, Parameter("pvals", least=0, most=1))
    others = probabilities.reshape(-1, probabilities.shape[-1])[:, :-1]
    if any(math.fsum(row) > 1 + 1e-12 for row in others[others.sum(axis=1) > 1 + 5e-13]):
        raise ValueError(
            "sum(pvals[:-1]) > 1.0, once the pvals array is cast to 64-bit floating point"
        )
    return probabilities


@entry
def multivariate_hypergeometric(
    generator: Any, colors: Any, nsample: Any, size: Any, method: Any
) -> np.ndarray:
    if not isinstance(method, str) or method not in _MOST_ITEMS:
        raise ValueError(f'method must be "count" or "marginals", not {method!r}')
    if not hasattr(nsample, "__index__"):
        raise ValueError(f"nsample must be an integer, not {nsample!r}")
    items, drawn, shape = as_ndarray(colors), operator.index(nsample), _shape_of(size)
    if items.size > MOST_CATEGORIES:
        raise ValueError(f"{items.size} colors are too many: the limit is 2**31")
    if items.ndim != 1 or (items.size and (items.dtype.kind not in "iu" or items.min() < 0)):
        raise ValueError("colors must be a one-dimensional sequence of integers, none negative")
    total = items.sum(dtype=float64)
    if total > _MOST_ITEMS[method]:
        raise ValueError(f"with method={method!r}, sum(colors) is at most {_MOST_ITEMS[method]}")
    if not 0 <= drawn <= int(total):
        raise ValueError(f"nsample must be from 0 to sum(colors), {total:.0f}, not {drawn}")
    work, key = work_of("multivariate_hypergeometric"), numpys_key(generator)
    return (
        work(key, items.astype(int64), drawn, shape) if items.size else np.zeros((*shape, 0), int64)
    )


@entry
def multivariate_normal(
    generator: Any, mean: Any, cov: Any, size: Any, check_valid: Any, tol: Any, method: Any
) -> np.ndarray:
    centre, covariance = as_ndarray(mean), as_ndarray(cov)
    if method not in ("svd", "eigh", "cholesky"):
        raise ValueError(f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
    if "c" in (centre.dtype.kind, covariance.dtype.kind):
        raise TypeError("mean and cov must not be complex")
    if centre.ndim != 1 or covariance.shape != centre.shape * 2:
        shapes = f"{centre.shape} and {covariance.shape}"
        raise ValueError(f"mean and cov must have the shapes (n,) and (n, n), not {shapes}")
    if method != "cholesky" and check_valid not in ("warn", "raise", "ignore"):
        raise ValueError(f"check_valid must be 'warn', 'raise' or 'ignore', not {check_valid!r}")
    shape = *_shape_of(size), centre.size
    factor, is_valid = _factor(covariance.astype(float64, copy=False), method, tol)
    complaint = "covariance is not symmetric positive-semidefinite."
    if not is_valid and check_valid == "raise":
        raise ValueError(complaint)
    if not is_valid and check_valid == "warn":
        warnings.warn(complaint, RuntimeWarning, stacklevel=4)
    rows = math.prod(shape[:-1])
    normals = function_for(generator, "standard_normal")(generator, (rows, centre.size))
    return (centre + normals @ factor.T).reshape(shape)


def _factor(covariance: np.ndarray, method: str, tol: Any) -> tuple[np.ndarray, bool]:
    """A matrix whose product with its transpose is the covariance, and whether that held."""
    if method == "cholesky":
        return np.linalg.cholesky(covariance), True
    if method == "eigh":
        spreads, axes = np.linalg.eigh(covariance)
        return axes * np.sqrt(abs(spreads)), not (spreads < -tol).any()
    axes, spreads, rows = np.linalg.svd(covariance)
    error = abs(np.dot(rows.T * spreads, rows) - covariance)
    return axes * np.sqrt(spreads), bool((error <= tol + tol * abs(covariance)).all())
