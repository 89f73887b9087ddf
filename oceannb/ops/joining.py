"""Joining arrays along an old axis or a new one."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.dtypes import int64
from ..core.entry import entry
from ..core.indexing import index_view
from ..core.overlap import check_aligned, share_bytes
from ..core.shapes import Shape, as_axis
from ..core.view import CPU, View, addresses_of, view_of_ndarray
from ..engine import maps, pending
from ..engine.copies import converted, copy_unordered
from ..engine.sources import read_source
from ..formulas import copies
from ..formulas.formula import Formula, Operand, Program
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap

_GEOMETRY = {
    np.ndarray: operator.attrgetter("shape", "strides", "dtype"),
    View: operator.attrgetter("shape", "strides", "dtype", "device"),
}
_CACHED_BYTES = 32 << 10


class Group(NamedTuple):
    first: View
    members: list[Any]  # views, or NumPy arrays, for which making a view would take too long
    distances: np.ndarray  # of each member from the first

    def views(self) -> Iterator[View]:
        return (x if type(x) is View else view_of_ndarray(x) for x in self.members)


def groups_of(arrays: Iterable[Any]) -> list[Group]:
    """Their pending fills have ended."""
    members = [x if type(x) in _GEOMETRY else read_source(x)[0] for x in arrays]
    return [
        _group(list(alike))
        for kind, of_a_kind in itertools.groupby(members, type)
        for _, alike in itertools.groupby(of_a_kind, _GEOMETRY[kind])
    ]


def _group(members: list[Any]) -> Group:
    are_views = type(members[0]) is View
    first = members[0] if are_views else view_of_ndarray(members[0])
    addresses = [view.address for view in members] if are_views else addresses_of(members)
    group = Group(first, members, np.fromiter(addresses, np.int64, len(members)) - first.address)
    if are_views or pending.has_fills():
        for view in group.views():
            check_aligned(view)
            pending.begin_read(view)
    return group


def clear_of(group: Group, target: View) -> list[Group]:
    """With a copy in place of each member that shares bytes with the target."""
    (low, high), (start, end) = target.span(), group.first.span()
    if not ((group.distances < high - start) & (group.distances > low - end)).any():
        return [group]
    return groups_of([converted(x) if share_bytes(target, x) else x for x in group.views()])


def copy_group(target: View, group: Group) -> None:
    """Member k goes to `target[k]`."""
    first, steps = group.first, [abs(stride) for stride in group.first.strides if stride]
    needs_tiles = first.nbytes > _CACHED_BYTES and steps != sorted(steps, reverse=True)
    if len(group.members) == 1 or needs_tiles or not first.device is target.device is CPU:
        for number, source in enumerate(group.views()):
            copy_unordered(index_view(target, number), source)
        return
    arguments = (
        Operand(first.restrided(target.shape, (0, *first.strides)), is_anchor=True),
        Operand(
            index_view(view_of_ndarray(group.distances), (..., *[None] * len(first.shape))), int64
        ),
    )
    maps.prepare(Program(Formula(copies.fetched), arguments), target)(target, 0, 0)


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
