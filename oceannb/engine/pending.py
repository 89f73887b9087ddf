"""Orders each use of memory after its asynchronous fills, and tells the memory's lender of it.

If one of those fills has failed, and its future has not said so, the error is raised here.
"""

import bisect
import operator
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core import forks
from ..core.view import Lender, View
from . import failures
from .tasks import Task


class _Span(NamedTuple):
    """A range of addresses with fills pending, and the last of those fills."""

    low: int
    high: int
    task: Callable[[], Task | None]  # weak, since a finished task holds its target


spans: list[_Span] = []
"""Disjoint, and sorted by address. While it is empty, a call without a lender may skip this module.

Compiled code holds this list, so it is only ever changed in place.
"""
# This stays in `spans` while any failure is on record, so that one test finds fills and failures.
_FAILURE_MARKER = _Span(0, 0, lambda: None)
_newest: list[Callable[[], Task | None]] = []  # a weak reference to the last task, if there is one
_LOW, _HIGH = operator.attrgetter("low"), operator.attrgetter("high")


def _overlapping(low: int, high: int) -> slice:
    """Return the slice of `spans` that overlaps a range of addresses. Hold `forks.state_lock`."""
    newest = _newest[0]() if _newest else None
    if newest is None or newest.is_over:  # tasks run in order, so all of them are over
        spans[:] = [_FAILURE_MARKER] if failures.any_left() else []
    first = bisect.bisect_right(spans, low, key=_HIGH)
    stop = bisect.bisect_left(spans, high, first, key=_LOW)
    return slice(first, stop)


def submit(work: Callable[[], Any], view: View) -> Task:
    """Queue work that writes to a view, after all that was submitted before."""
    task = Task(work, view)
    low, high = view.span()
    with forks.state_lock:
        overlapping = _overlapping(low, high)
        for span in spans[overlapping]:
            low, high = min(low, span.low), max(high, span.high)
        # The task starts first, or an interrupt could hide earlier fills behind one that never ran.
        task.start()
        _newest[:] = [weakref.ref(task)]
        spans[overlapping] = [_Span(low, high, _newest[0])]
    return task.for_caller()


def when_finished(wait: Callable[[], None], result: Any) -> Task:
    """Return a future that has `result` once `wait` returns.

    The work has already been done, or been given to a device, so it cannot be cancelled.
    """

    def work() -> Any:
        wait()
        return result

    task = Task(work, cancellable=False)
    task.start()
    return task.for_caller()


def _wait(view: View) -> None:
    with forks.state_lock:
        tasks = [span.task() for span in spans[_overlapping(*view.span())]]
    for task in filter(None, tasks):
        task.wait()
    failures.raise_for(view)


def begin_read(view: View) -> None:
    """Wait for the view's pending fills, and let its lender refuse the read."""
    if spans:
        _wait(view)
    if isinstance(view.owner, Lender):
        view.owner.check_read()


def begin_write(view: View, overwrites: bool = True) -> None:
    """Wait for the view's pending fills, and tell its lender of the write.

    Call this once all checks have passed, just before the first byte is written. `overwrites` is
    false if the new values depend on the old. Compiled code passes both arguments by position.
    """
    if spans:
        _wait(view)
    if isinstance(view.owner, Lender):
        view.owner.note_write(view if overwrites else None)
