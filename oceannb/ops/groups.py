"""Groups of arrays that lie alike. One map copies each, as a call costs more than a small copy."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..core.devices import CPU
from ..core.dtypes import int64
from ..core.indexing import index_view
from ..core.overlap import check_aligned, share_bytes
from ..core.view import View, addresses_of, view_of_ndarray
from ..engine import maps, pending
from ..engine.copies import converted, copy_unordered
from ..engine.sources import read_source
from ..formulas import gathers
from ..formulas.formula import Formula, Operand, Program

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
    maps.prepare(Program(Formula(gathers.fetched), arguments), target)(target, 0, 0)
