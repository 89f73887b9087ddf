"""Joining arrays along an old axis or a new one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.entry import entry
from ..core.shapes import Shape, as_axis
from ..core.view import View
from ..engine import pending
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap
from .runs import Run, clear_of, copy_run, runs_of


@entry
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `concatenate`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> concatenate([[1, 2], [3]], dtype="float32")
    tensor([1., 2., 3.])
    """
    runs = _read_all(arrays)
    if axis is None:
        runs, axis = runs_of(wrap(view).flatten() for run in runs for view in run.views()), 0
    first = runs[0].first.shape
    if not first:
        raise ValueError("0-d arrays cannot be concatenated; stack them")
    axis = as_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for shape in (run.first.shape for run in runs):
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise ValueError(f"shapes {first} and {shape} differ in more than axis {axis}")
    total = sum(len(run.members) * run.first.shape[axis] for run in runs)
    result = _output((*before, total, *after), runs, dtype, out)
    target, start = result._view, 0
    for run in _ready(runs, target):
        count, step = len(run.members), run.first.shape[axis] * target.strides[axis]
        copy_run(target.restrided((count, *run.first.shape), (step, *target.strides), start), run)
        start += count * step
    return result


@entry
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `stack`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> stack([[1, 2], [3, 4]], axis=1)
    tensor([[1, 3],
            [2, 4]])
    """
    runs = _read_all(arrays)
    first = runs[0].first.shape
    axis = as_axis(axis, len(first) + 1)
    for shape in (run.first.shape for run in runs):
        if shape != first:
            raise ValueError(f"cannot stack arrays of shapes {first} and {shape}")
    total = sum(len(run.members) for run in runs)
    result = _output((*first[:axis], total, *first[axis:]), runs, dtype, out)
    target, start = result._view, 0
    step, strides = target.strides[axis], (*target.strides[:axis], *target.strides[axis + 1 :])
    for run in _ready(runs, target):
        copy_run(target.restrided((len(run.members), *first), (step, *strides), start), run)
        start += len(run.members) * step
    return result


def _read_all(arrays: Any) -> list[Run]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, str | dict):
        raise TypeError(f"arrays must be a sequence, not {type(arrays).__name__}")
    runs = runs_of(arrays)
    if not runs:
        raise ValueError("there must be at least one array to join")
    return runs


def _output(shape: Shape, runs: Sequence[Run], dtype: Any, out: Any) -> Tensor:
    stored = list(dict.fromkeys(dtypes.native(run.first.dtype) for run in runs))
    if dtype is not None or out is not None:
        common = next((x for x in stored if x.kind == "c"), stored[0])  # the one that may not cast
    else:
        try:
            common = np.result_type(*stored)
        except TypeError:
            names = " and ".join(map(str, stored))
            raise TypeError(f"{names} have no common dtype; pass dtype=") from None
    return output_for(shape, common, runs[0].first, dtype, out)


def _ready(runs: Sequence[Run], target: View) -> list[Run]:
    apart = [part for run in runs for part in clear_of(run, target)]
    pending.begin_write(target)
    return apart
