"""Runs of arrays that lie alike. One map copies a run, as a call costs more than a small copy."""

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
from ..engine.copy import converted, copy_unordered
from ..formulas import gathers
from ..formulas.formula import Formula, Operand, Program
from ..tensors.data import read_source

_GEOMETRY = {
    np.ndarray: operator.attrgetter("shape", "strides", "dtype"),
    View: operator.attrgetter("shape", "strides", "dtype", "device"),
}
_CACHED_BYTES = 32 << 10


class Run(NamedTuple):
    first: View
    members: list[Any]  # views, or NumPy arrays, for which making a view would take too long
    distances: np.ndarray  # of each member from the first

    def views(self) -> Iterator[View]:
        return (x if type(x) is View else view_of_ndarray(x) for x in self.members)


def runs_of(arrays: Iterable[Any]) -> list[Run]:
    """Their pending fills have ended."""
    members = [x if type(x) in _GEOMETRY else read_source(x)[0] for x in arrays]
    return [
        _run(list(alike))
        for kind, of_a_kind in itertools.groupby(members, type)
        for _, alike in itertools.groupby(of_a_kind, _GEOMETRY[kind])
    ]


def _run(members: list[Any]) -> Run:
    are_views = type(members[0]) is View
    first = members[0] if are_views else view_of_ndarray(members[0])
    addresses = [view.address for view in members] if are_views else addresses_of(members)
    run = Run(first, members, np.fromiter(addresses, np.int64, len(members)) - first.address)
    if are_views or pending.has_fills():
        for view in run.views():
            check_aligned(view)
            pending.begin_read(view)
    return run


def clear_of(run: Run, target: View) -> list[Run]:
    """With a copy in place of each member that shares bytes with the target."""
    (low, high), (start, end) = target.span(), run.first.span()
    if not ((run.distances < high - start) & (run.distances > low - end)).any():
        return [run]
    return runs_of([converted(x) if share_bytes(target, x) else x for x in run.views()])


def copy_run(target: View, run: Run) -> None:
    """Member k goes to `target[k]`."""
    first, steps = run.first, [abs(stride) for stride in run.first.strides if stride]
    needs_tiles = first.nbytes > _CACHED_BYTES and steps != sorted(steps, reverse=True)
    if len(run.members) == 1 or needs_tiles or not first.device is target.device is CPU:
        for number, source in enumerate(run.views()):
            copy_unordered(index_view(target, number), source)
        return
    arguments = (
        Operand(first.restrided(target.shape, (0, *first.strides)), is_anchor=True),
        Operand(view_of_ndarray(run.distances.reshape(-1, *[1] * len(first.shape))), int64),
    )
    maps.prepare(Program(Formula(gathers.fetched), arguments), target)(target, 0, 0)
