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
from .groups import Group, clear_of, copy_group, groups_of


@entry
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `concatenate`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> concatenate([[1, 2], [3]], dtype="float32")
    tensor([1., 2., 3.])
    """
    groups = _read_all(arrays)
    if axis is None:
        groups, axis = (
            groups_of(wrap(view).flatten() for group in groups for view in group.views()),
            0,
        )
    first = groups[0].first.shape
    if not first:
        raise ValueError("0-d arrays cannot be concatenated; stack them")
    axis = as_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for shape in (group.first.shape for group in groups):
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise ValueError(f"shapes {first} and {shape} differ in more than axis {axis}")
    total = sum(len(group.members) * group.first.shape[axis] for group in groups)
    result = _output((*before, total, *after), groups, dtype, out)
    target, start = result._view, 0
    for group in _ready(groups, target):
        count, step = len(group.members), group.first.shape[axis] * target.strides[axis]
        copy_group(
            target.restrided((count, *group.first.shape), (step, *target.strides), start), group
        )
        start += count * step
    return result


@entry
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `stack`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> stack([[1, 2], [3, 4]], axis=1)
    tensor([[1, 3],
            [2, 4]])
    """
    groups = _read_all(arrays)
    first = groups[0].first.shape
    axis = as_axis(axis, len(first) + 1)
    for shape in (group.first.shape for group in groups):
        if shape != first:
            raise ValueError(f"cannot stack arrays of shapes {first} and {shape}")
    total = sum(len(group.members) for group in groups)
    result = _output((*first[:axis], total, *first[axis:]), groups, dtype, out)
    target, start = result._view, 0
    step, strides = target.strides[axis], (*target.strides[:axis], *target.strides[axis + 1 :])
    for group in _ready(groups, target):
        copy_group(target.restrided((len(group.members), *first), (step, *strides), start), group)
        start += len(group.members) * step
    return result


def _read_all(arrays: Any) -> list[Group]:
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, str | dict):
        raise TypeError(f"arrays must be a sequence, not {type(arrays).__name__}")
    groups = groups_of(arrays)
    if not groups:
        raise ValueError("there must be at least one array to join")
    return groups


def _output(shape: Shape, groups: Sequence[Group], dtype: Any, out: Any) -> Tensor:
    stored = list(dict.fromkeys(dtypes.native(group.first.dtype) for group in groups))
    if dtype is not None or out is not None:
        common = next((x for x in stored if x.kind == "c"), stored[0])  # the one that may not cast
    else:
        try:
            common = np.result_type(*stored)
        except TypeError:
            names = " and ".join(map(str, stored))
            raise TypeError(f"{names} have no common dtype; pass dtype=") from None
    return output_for(shape, common, groups[0].first, dtype, out)


def _ready(groups: Sequence[Group], target: View) -> list[Group]:
    apart = [part for group in groups for part in clear_of(group, target)]
    pending.begin_write(target)
    return apart
