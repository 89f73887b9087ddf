"""The Python methods that choose from arrays and sequences, and shuffle them.

`generator` is a `Generator` or a `RandomState`. The other parameters are those of NumPy's methods.
"""

import copy
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.entry import entry
from ..core.overlap import check_target
from ..core.shapes import Shape, as_block, as_shape
from ..core.view import CPU
from ..distributions.indices import PERMUTATION, check_count
from ..engine.arrays import find_view
from ..engine.calls import converted, copy_view
from ..engine.keys import numpys_key
from ..engine.recipes import fill
from ..engine.sources import as_ndarray
from .drawing import draw
from .methods import function_for, kernel_of


def _random_order(generator: Any, count: int, first: int | None = None) -> np.ndarray:
    """Return a random permutation of `range(count)`, or only its `first` elements."""
    indices = np.empty(count if first is None else first, np.int64)
    fill(PERMUTATION, indices, as_block(indices.shape, count, 0), generator)
    return indices


def permutation(generator: Any, x: Any, axis: Any) -> Any:
    if isinstance(x, int | np.integer):
        return _random_order(generator, max(int(x), 0))
    array = as_ndarray(x)
    axis = normalize_axis_index(axis, array.ndim)
    return array.take(_random_order(generator, array.shape[axis]), axis)


def shuffle(generator: Any, x: Any, axis: Any) -> None:
    """Shuffle NumPy's array, another library's array, or any mutable sequence, in place."""
    count = len(x)
    view = None if isinstance(x, np.ndarray | Sequence) else find_view(x)
    if isinstance(x, np.ndarray):
        if not as_ndarray(x).flags.writeable:
            raise ValueError("the array is read-only")
        axis = normalize_axis_index(axis, x.ndim)
        order = _random_order(generator, x.shape[axis])
        x[...] = x.take(order, axis)  # `take` moves a masked array's mask with its values
    elif view is not None:
        check_target(view)
        values = converted(view, device=CPU).as_ndarray()
        copy_view(view, permutation(generator, values, axis))
    elif not hasattr(x, "__setitem__"):
        raise TypeError(f"a {type(x).__name__} cannot be changed; use permutation()")
    elif hasattr(x, "__array__") and not isinstance(x, Sequence):  # such as a pandas column
        if not hasattr(x, "dtype"):
            raise TypeError(f"a {type(x).__name__} has no one dtype; index it by a permutation()")
        x[:] = permutation(generator, x, axis)
    elif operator.index(axis) != 0:
        raise NotImplementedError("only arrays can be shuffled along another axis than 0")
    else:
        items = list(x) if type(x) is list else [_detached_item(x, k) for k in range(count)]
        for place, k in enumerate(_random_order(generator, count).tolist()):
            x[place] = items[k]


def _detached_item(sequence: Any, index: int) -> Any:
    """Return an item that writing to the sequence cannot change.

    An item that is made anew at each access may be a view of the sequence, so it is copied.
    """
    item = sequence[index]
    return item if item is sequence[index] else copy.deepcopy(item)


@entry
def permuted(generator: Any, x: Any, axis: Any, out: Any) -> np.ndarray:
    array = as_ndarray(x)
    axis = None if axis is None else normalize_axis_index(axis, array.ndim)
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if not as_ndarray(out).flags.writeable:
            raise ValueError("out is read-only")
        if out.shape != array.shape:
            raise ValueError(f"out must have the same shape as x, {array.shape}, not {out.shape}")
        if not np.can_cast(array.dtype, out.dtype):
            raise TypeError(f"Cannot cast {array.dtype} to out's {out.dtype} by the rule 'safe'")
    kernel = kernel_of("permuted")
    dense = array.copy()
    kernel(numpys_key(generator), dense, axis, dense)
    if out is None and array.flags.c_contiguous:
        return dense
    out = np.empty_like(array) if out is None else out
    np.copyto(out, dense)
    return out


@entry
def choice(generator: Any, a: Any, size: Any, replace: Any, p: Any, axis: Any) -> Any:
    shape = () if size is None else as_shape(size, "size")
    items = as_ndarray(a)
    count = items.shape[axis] if items.ndim else _as_population(items, a)
    if count <= 0 and 0 not in shape:
        raise ValueError("a must be positive, or not empty, unless no samples are taken")
    weights = None if p is None else _as_probabilities(p, count)
    indices = _chosen_indices(generator, count, shape, replace, weights)
    if not items.ndim:
        return indices.item() if size is None else indices
    if size is not None and not shape and items.ndim == 1:
        # `size=()` asks for an array of no axes, where `take` would return a scalar.
        return items[indices.reshape(1)].reshape(())
    return items.take(indices, axis)


def _as_population(items: np.ndarray, a: Any) -> int:
    """Return the integer in `items`, which is the argument `a` as an array of no axes."""
    try:
        return operator.index(items.item())
    except TypeError:
        raise ValueError(f"a must be a sequence or an integer, not {type(a).__name__}") from None


def _as_probabilities(p: Any, count: int) -> np.ndarray:
    """Check that `p` is a distribution over `count` items, and return it as float64."""
    array = as_ndarray(p)
    check_count(array.size)
    probabilities = array.astype(np.float64, copy=False)
    # As in NumPy, the sum of narrower floats may be further from 1.
    dtype = getattr(p, "dtype", None)
    is_narrow = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8
    tolerance = math.sqrt(np.finfo(dtype if is_narrow else np.float64).eps)
    if probabilities.ndim != 1:
        raise ValueError("p must be 1-dimensional")
    if probabilities.size != count:
        raise ValueError(f"a and p must have same size, but have {count} and {probabilities.size}")
    least, total = probabilities.min(initial=0), probabilities.sum()
    if math.isnan(least):
        raise ValueError("Probabilities contain NaN")
    if least < 0:
        raise ValueError("Probabilities are not non-negative")
    if abs(total - 1) > tolerance:
        raise ValueError(f"Probabilities do not sum to 1, but to {total}")
    return probabilities


def _chosen_indices(
    generator: Any, count: int, shape: Shape, replace: Any, weights: np.ndarray | None
) -> np.ndarray:
    """Return an array of this shape, of indices that are drawn from `range(count)`."""
    wanted = math.prod(shape)
    if not wanted:
        return np.empty(shape, np.int64)
    if replace and weights is None:
        return draw(generator, "integers", shape, {}, 0, count, False)
    if replace:
        kernel = kernel_of("choice")
        return kernel(numpys_key(generator), count, wanted, True, weights).reshape(shape)
    if wanted > count:
        raise ValueError("Cannot take a larger sample than population when replace is False")
    if weights is None:
        return _random_order(generator, count, wanted).reshape(shape)
    return _weighted_without_replacement(generator, weights, wanted).reshape(shape)


def _weighted_without_replacement(generator: Any, weights: np.ndarray, wanted: int) -> np.ndarray:
    """Return `wanted` distinct indices, drawn by their weights.

    Each item gets an exponential waiting time, whose rate is its weight. The items with the
    shortest times are chosen, in the order of their times.
    """
    candidates = weights.nonzero()[0]
    if candidates.size < wanted:
        raise ValueError("Fewer non-zero entries in p than size")
    times = function_for(generator, "standard_exponential")(generator, candidates.size)
    times /= weights[candidates] * 2.0**100  # so that even a subnormal weight's time is finite
    if wanted == 1:
        return candidates[times.argmin(keepdims=True)]
    cutoff = np.partition(times, wanted - 1)[wanted - 1]
    earliest = (times <= cutoff).nonzero()[0]
    # A stable sort breaks ties by index, whichever way NumPy sorts on this CPU.
    by_time = times[earliest].argsort(kind="stable")
    return candidates[earliest[by_time[:wanted]]]
