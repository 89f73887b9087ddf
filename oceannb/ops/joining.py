"""`concatenate` and `stack`, which join arrays along an old axis or a new one.

A *member* is one of the arrays that are joined. `axis` is the joined axis in the result, and
`member_axis` is the same axis in the members, or `_NEW_AXIS`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends import cpu_module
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

_NEW_AXIS = -1  # the `member_axis` of a stack, whose members lack the joined axis
_FEWEST_TOGETHER = 8  # a smaller group is copied member by member
_ADDRESS, _START = 0, 1  # the columns of a group's `places`


@entry
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """Join arrays along an existing axis, as NumPy's `concatenate` does.

    With `dtype` or `out`, each array is cast as in `copy`.

    Examples:
        >>> concatenate([[1, 2], [3]], dtype="float32")
        tensor([1., 2., 3.])
    """
    members = _read_all(arrays)
    if axis is None:
        members = tuple([wrap(view_of(x)).flatten()._view for x in members])
        axis = 0
    first = members[0].shape
    if not first:
        raise ValueError("0-d arrays cannot be concatenated; stack them")
    axis = as_axis(axis, len(first))
    groups = _groups_of(members, axis)
    before, after = first[:axis], first[axis + 1 :]
    for group in groups:
        shape = group.first.shape
        if (len(shape), shape[:axis], shape[axis + 1 :]) != (len(first), before, after):
            raise ValueError(f"shapes {first} and {shape} differ in more than axis {axis}")
    length = int(groups[-1].places[-1, _START])
    result = _output((*before, length, *after), groups, dtype, out)
    _join(result._view, groups, axis, axis, is_new=out is None)
    return result


@entry
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None, out: Any = None) -> Tensor:
    """Join arrays along a new axis, as NumPy's `stack` does.

    With `dtype` or `out`, each array is cast as in `copy`.

    Examples:
        >>> stack([[1, 2], [3, 4]], axis=1)
        tensor([[1, 3],
                [2, 4]])
    """
    members = _read_all(arrays)
    first = members[0].shape
    groups = _groups_of(members, _NEW_AXIS)
    axis = as_axis(axis, len(first) + 1)
    for group in groups:
        shape = group.first.shape
        if shape != first:
            raise ValueError(f"cannot stack arrays of shapes {first} and {shape}")
    result = _output((*first[:axis], len(members), *first[axis:]), groups, dtype, out)
    _join(result._view, groups, axis, _NEW_AXIS, is_new=out is None)
    return result


def _read_all(arrays: Any) -> tuple[Array, ...]:
    """Return the members ready to be read: their pending fills have ended, and lenders agreed."""
    if not hasattr(arrays, "__getitem__") or isinstance(arrays, str | dict):
        raise TypeError(f"arrays must be a sequence, not {type(arrays).__name__}")
    members = tuple(arrays)
    if not members:
        raise ValueError("there must be at least one array to join")
    if set(map(type, members)) == {np.ndarray} and not pending.spans:
        return members  # NumPy's arrays have no lender, and compiled code reads them as they are
    views = tuple([read_source(member)[0] for member in members])
    for view in views:
        check_aligned(view)
        pending.begin_read(view)
    return views


class _Group(NamedTuple):
    """Neighbouring members that one plan can copy.

    They have one dtype and device. Either they have one geometry, or the group is *ragged*: they
    are dense, and differ only in their length along the joined axis.
    """

    first: View
    members: tuple[Array, ...]
    # A row for each member has its address, and its start along the joined axis. One more row has
    # the group's end in place of a start.
    places: np.ndarray


def _groups_of(members: tuple[Array, ...], member_axis: int) -> list[_Group]:
    survey = cpu_module("members").surveyor()
    places = np.zeros((len(members) + 1, 2), np.int64)
    groups = []
    start = 0
    while start < len(members):
        first = view_of(members[start])
        stop = survey(members, start, member_axis, places)  # this fills in the group's places
        groups.append(_Group(first, members[start:stop], places[start : stop + 1]))
        start = stop
    return groups


def _output(shape: Shape, groups: Sequence[_Group], dtype: Any, out: Any) -> Tensor:
    stored = list(dict.fromkeys(dtypes.native(group.first.dtype) for group in groups))
    if dtype is not None or out is not None:
        # This serves only to check the cast, which only a complex dtype can fail.
        common = next((x for x in stored if x.kind == "c"), stored[0])
    else:
        try:
            common = np.result_type(*stored)
        except TypeError:
            names = " and ".join(map(str, stored))
            raise TypeError(f"{names} have no common dtype; pass dtype=") from None
    return output_for(shape, common, groups[0].first, dtype, out)


def _join(target: View, groups: list[_Group], axis: int, member_axis: int, is_new: bool) -> None:
    """Copy the members into the target. `is_new` says that it cannot overlap any of them."""
    if not is_new and any(_may_overlap(group, target, axis) for group in groups):
        views = [view_of(member) for group in groups for member in group.members]
        apart = [converted(view) if share_bytes(target, view) else view for view in views]
        groups = _groups_of(tuple(apart), member_axis)
    pending.begin_write(target)
    if not target.size:
        return
    step = target.strides[axis]
    strides = target.strides  # of the part that one member fills
    if member_axis == _NEW_AXIS:
        strides = (*strides[:axis], *strides[axis + 1 :])
    is_dense = target.strides == dense_strides(target.shape, target.dtype.itemsize)
    target = target.already_announced()
    for group in groups:
        part = target.restrided(group.first.shape, strides)
        if _copy_together(part, group, step, member_axis, is_dense):
            continue
        starts = group.places[:-1, _START].tolist()
        for member, start in zip(group.members, starts, strict=True):
            copy_view(target.restrided(member.shape, strides, start * step), member)


def _may_overlap(group: _Group, target: View, axis: int) -> bool:
    """Return whether any member's range of addresses meets the target's."""
    first = group.first
    target_low, target_high = target.span()
    first_low, first_high = first.span()
    addresses = group.places[:-1, _ADDRESS]
    lows = addresses + (first_low - first.address)
    if _is_ragged(group):
        bytes_per_index = target.size // target.shape[axis] * first.dtype.itemsize
        highs = addresses + np.diff(group.places[:, _START]) * bytes_per_index
    else:
        highs = addresses + (first_high - first.address)
    return bool(((lows < target_high) & (highs > target_low)).any())


def _is_ragged(group: _Group) -> bool:
    starts = group.places[:, _START]
    lengths = starts[1:] - starts[:-1]
    return bool((lengths != lengths[0]).any())


def _copy_together(part: View, group: _Group, step: int, member_axis: int, is_dense: bool) -> bool:
    """Copy a whole group in compiled code if that is worth it, and return whether it was copied.

    `part` is where the group's first member would go, if it began the result. `step` is the
    result's stride along the joined axis, and `is_dense` says whether it is dense and row-major.
    """
    source = group.first.already_announced()
    count = len(group.members)
    if count < _FEWEST_TOGETHER or source.device is not CPU or part.device is not CPU:
        return False
    shape = source.shape
    if not _is_ragged(group):
        if not source.size:
            return True
        inner = source.size if member_axis == _NEW_AXIS else source.size // shape[member_axis]
        return copy_members(part, source, group.places, rows=1, inner=inner, step=step, pitch=0)
    if not is_dense:
        return False
    # For each index of the axes before the joined one, a member has a row, which is a flat copy.
    # A row of the mean length stands for them all in the plan.
    rows = math.prod(shape[:member_axis])
    inner = math.prod(shape[member_axis + 1 :])
    pitch = part.strides[member_axis - 1] if member_axis else 0
    group_length = int(group.places[-1, _START] - group.places[0, _START])
    mean_row = (group_length * inner // count + 1,)
    part = part.restrided(mean_row, (part.dtype.itemsize,))
    source = source.restrided(mean_row, (source.dtype.itemsize,))
    return copy_members(part, source, group.places, rows, inner, step, pitch)
