"""Joining arrays along an old axis or a new one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import on_cpu
from ..core import dtypes
from ..core.entry import entry
from ..core.layouts import dense_strides
from ..core.overlap import check_aligned, share_bytes
from ..core.shapes import Shape, as_axis
from ..core.view import CPU, Array, View, view_of
from ..engine import pending
from ..engine.calls import converted, copy_members, copy_view
from ..engine.sources import read_source
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap

_NEW_AXIS = -1
_FEWEST_TOGETHER = 8


@entry
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `concatenate`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> concatenate([[1, 2], [3]], dtype="float32")
    tensor([1., 2., 3.])
    """
    members = _read_all(arrays)
    if axis is None:
        members, axis = tuple([wrap(view_of(x)).flatten()._view for x in members]), 0
    first = members[0].shape
    if not first:
        raise ValueError("0-d arrays cannot be concatenated; stack them")
    axis = as_axis(axis, len(first))
    groups, before, after = _groups_of(members, axis), first[:axis], first[axis + 1 :]
    for shape in [group.first.shape for group in groups]:
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise ValueError(f"shapes {first} and {shape} differ in more than axis {axis}")
    result = _output((*before, int(groups[-1].places[-1, 1]), *after), groups, dtype, out)
    _join(result._view, groups, axis, axis, is_new=out is None)
    return result


@entry
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """NumPy's `stack`. With `dtype` or `out`, each array is cast as in `copy`.

    >>> stack([[1, 2], [3, 4]], axis=1)
    tensor([[1, 3],
            [2, 4]])
    """
    members = _read_all(arrays)
    first, groups = members[0].shape, _groups_of(members, _NEW_AXIS)
    axis = as_axis(axis, len(first) + 1)
    for shape in [group.first.shape for group in groups]:
        if shape != first:
            raise ValueError(f"cannot stack arrays of shapes {first} and {shape}")
    result = _output((*first[:axis], len(members), *first[axis:]), groups, dtype, out)
    _join(result._view, groups, axis, _NEW_AXIS, is_new=out is None)
    return result


def _read_all(arrays: Any) -> tuple[Array, ...]:
    """Their pending fills have ended."""
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, str | dict):
        raise TypeError(f"arrays must be a sequence, not {type(arrays).__name__}")
    members = tuple(arrays)
    if not members:
        raise ValueError("there must be at least one array to join")
    if set(map(type, members)) == {np.ndarray} and not pending.spans:
        return members
    views = tuple([read_source(member)[0] for member in members])
    for view in views:
        check_aligned(view)
        pending.begin_read(view)
    return views


class _Group(NamedTuple):
    """Neighbours that one plan can copy."""

    first: View
    members: tuple[Array, ...]
    places: np.ndarray  # a row for each: its address, and where it starts. A last row has the end.


def _groups_of(members: tuple[Array, ...], member_axis: int) -> list[_Group]:
    survey, groups, start = on_cpu("members").surveyor(), [], 0
    places = np.zeros((len(members) + 1, 2), np.int64)
    while start < len(members):
        first, stop = view_of(members[start]), survey(members, start, member_axis, places)
        groups.append(_Group(first, members[start:stop], places[start : stop + 1]))
        start = stop
    return groups


def _output(shape: Shape, groups: Sequence[_Group], dtype: Any, out: Any) -> Tensor:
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


def _join(target: View, groups: list[_Group], axis: int, member_axis: int, is_new: bool) -> None:
    if not is_new and any(_may_overlap(group, target, axis) for group in groups):
        views = [view_of(member) for group in groups for member in group.members]
        apart = [converted(view) if share_bytes(target, view) else view for view in views]
        groups = _groups_of(tuple(apart), member_axis)
    pending.begin_write(target)
    step, strides = target.strides[axis], target.strides
    if member_axis == _NEW_AXIS:
        strides = (*strides[:axis], *strides[axis + 1 :])
    part = target.already_announced().restrided
    is_dense = target.strides == dense_strides(target.shape, target.dtype.itemsize)
    for group in groups if target.size else ():
        if not _copy_together(part(group.first.shape, strides), group, step, member_axis, is_dense):
            for member, start in zip(group.members, group.places[:-1, 1].tolist(), strict=True):
                copy_view(part(member.shape, strides, start * step), member)


def _may_overlap(group: _Group, target: View, axis: int) -> bool:
    (low, high), (start, end), first = target.span(), group.first.span(), group.first
    addresses, reach = group.places[:-1, 0], end - first.address
    if _is_ragged(group):
        thickness = target.size // target.shape[axis] * first.dtype.itemsize
        reach = np.diff(group.places[:, 1]) * thickness  # type: ignore[assignment]
    return bool(((addresses + (start - first.address) < high) & (addresses + reach > low)).any())


def _is_ragged(group: _Group) -> bool:
    starts = group.places[:, 1]
    return bool((starts[1:] - starts[:-1] != starts[1] - starts[0]).any())


def _copy_together(part: View, group: _Group, step: int, member_axis: int, is_dense: bool) -> bool:
    """`part` is where the first member would go, if it began the result. Says whether it did."""
    source, count, rows, pitch, inner = group.first.already_announced(), len(group.members), 1, 0, 0
    if count < _FEWEST_TOGETHER or not source.device is part.device is CPU:
        return False
    shape = source.shape
    if _is_ragged(group):  # each of a member's rows is a flat copy
        rows, inner = math.prod(shape[:member_axis]), math.prod(shape[member_axis + 1 :])
        pitch = part.strides[member_axis - 1] if member_axis else 0
        if not is_dense:
            return False
        mean = int(group.places[-1, 1] - group.places[0, 1]) * inner // count + 1
        part, source = (x.restrided((mean,), (x.dtype.itemsize,)) for x in (part, source))
    elif not source.size:
        return True
    else:
        inner = source.size // (1 if member_axis == _NEW_AXIS else shape[member_axis])
    return copy_members(part, source, group.places, rows, inner, step, pitch)
