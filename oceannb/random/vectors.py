"""The Python methods of the distributions whose value is a row.

Each checks its arguments here, and then has a kernel draw. `generator` is a `Generator` or a
`RandomState`, and the other parameters are those of NumPy's methods.
"""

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
from .methods import function_for, kernel_of
from .recipes import without_fractions

# The greatest `sum(colors)` for each `method` of `multivariate_hypergeometric`.
_MOST_ITEMS = {"marginals": 10**9 - 1, "count": 10**15}
_SUM_TOLERANCE = 1e-12  # how far `sum(pvals[:-1])` may exceed 1, as in NumPy


def _shape_of(size: Any) -> Shape:
    return () if size is None else as_shape(size, "size")


@entry
def dirichlet(generator: Any, alpha: Any, size: Any) -> np.ndarray:
    alphas = as_ndarray(alpha).astype(float64)
    shape = _shape_of(size)
    if alphas.ndim != 1:
        raise ValueError(f"alpha must be one-dimensional, but has shape {alphas.shape}")
    if not np.isfinite(alphas).all():
        # Then no value is random, so NumPy computes them. It would underflow on a small alpha.
        larger = alphas + np.where(alphas > 0, 1, 0)
        rows = np.random.Generator(np.random.PCG64(0)).dirichlet(larger, shape)
        numpys_key(generator)  # the state advances as it does for a finite alpha
        return rows
    checked(alphas, DISTRIBUTIONS["gamma"].parameters[0]._replace(name="alpha"))
    kernel = kernel_of("dirichlet")
    key = numpys_key(generator)
    return kernel(key, alphas, shape) if alphas.any() else np.zeros((*shape, alphas.size))


@entry
def multinomial(generator: Any, n: Any, pvals: Any, size: Any) -> np.ndarray:
    trials = as_ndarray(without_fractions(n, "n"))
    probabilities = _as_probabilities(pvals)
    checked(trials, DISTRIBUTIONS["binomial"].parameters[0])
    broadcast = np.broadcast_shapes(trials.shape, probabilities.shape[:-1])
    shape = broadcast if size is None else as_shape(size, "size")
    if size is not None and np.broadcast_shapes(broadcast, shape) != shape:
        raise ValueError(f"n and pvals, of shape {broadcast}, do not broadcast to size {shape}")
    # The kernel takes `n` and `pvals` either once for all rows, or once for each.
    width = probabilities.shape[-1]
    if trials.size != 1:
        trials = np.broadcast_to(trials, shape)
    if probabilities.size != width:
        probabilities = np.broadcast_to(probabilities, (*shape, width))
    kernel = kernel_of("multinomial")
    trials = trials.astype(int64).ravel()
    probabilities = probabilities.reshape(-1, width)
    rows = kernel(numpys_key(generator), trials, probabilities, math.prod(shape))
    return rows.reshape(*shape, width)


def _as_probabilities(pvals: Any) -> np.ndarray:
    """Check `pvals`, and return it as dense float64.

    A row need not sum to 1. As in NumPy, its last category gets whatever the others leave.
    """
    probabilities = as_ndarray(pvals).astype(float64, order="C", copy=False)
    if not probabilities.ndim or not probabilities.shape[-1]:
        raise ValueError("pvals must have at least one dimension, and something in the last")
    checked(probabilities, Parameter("pvals", least=0, most=1))
    leading = probabilities.reshape(-1, probabilities.shape[-1])[:, :-1]
    # The exact sum is slow, so it is taken only of the rows whose rounded sum comes near the limit.
    suspects = leading[leading.sum(axis=1) > 1 + _SUM_TOLERANCE / 2]
    if any(math.fsum(row) > 1 + _SUM_TOLERANCE for row in suspects):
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
    items = as_ndarray(colors)
    drawn = operator.index(nsample)
    shape = _shape_of(size)
    if items.size > MOST_CATEGORIES:
        raise ValueError(f"{items.size} colors are too many: the limit is 2**31")
    if items.ndim != 1 or (items.size and (items.dtype.kind not in "iu" or items.min() < 0)):
        raise ValueError("colors must be a one-dimensional sequence of integers, none negative")
    total = items.sum(dtype=float64)
    if total > _MOST_ITEMS[method]:
        raise ValueError(f"with method={method!r}, sum(colors) is at most {_MOST_ITEMS[method]}")
    if not 0 <= drawn <= int(total):
        raise ValueError(f"nsample must be from 0 to sum(colors), {total:.0f}, not {drawn}")
    kernel = kernel_of("multivariate_hypergeometric")
    key = numpys_key(generator)
    if not items.size:
        return np.zeros((*shape, 0), int64)
    return kernel(key, items.astype(int64), drawn, shape)


@entry
def multivariate_normal(
    generator: Any, mean: Any, cov: Any, size: Any, check_valid: Any, tol: Any, method: Any
) -> np.ndarray:
    centre, covariance = as_ndarray(mean), as_ndarray(cov)
    if method not in ("svd", "eigh", "cholesky"):
        raise ValueError(f"method must be 'svd', 'eigh' or 'cholesky', not {method!r}")
    if "c" in (centre.dtype.kind, covariance.dtype.kind):
        raise TypeError("mean and cov must not be complex")
    if centre.ndim != 1 or covariance.shape != (centre.size, centre.size):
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
    """Return a matrix `A` for which `A @ A.T` is the covariance, and whether that is so.

    It is so if the covariance is positive semidefinite, to within `tol`.
    """
    if method == "cholesky":
        return np.linalg.cholesky(covariance), True
    if method == "eigh":
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        is_valid = not (eigenvalues < -tol).any()
        return eigenvectors * np.sqrt(abs(eigenvalues)), is_valid
    u, singular_values, vh = np.linalg.svd(covariance)
    error = abs(np.dot(vh.T * singular_values, vh) - covariance)
    is_valid = bool((error <= tol + tol * abs(covariance)).all())
    return u * np.sqrt(singular_values), is_valid
