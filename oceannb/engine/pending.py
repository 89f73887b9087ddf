"""What comes before any use of memory: its asynchronous fills end, and its lender agrees.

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
    """Addresses with fills pending, and the last of those fills."""

    low: int
    high: int
    task: Callable[[], Task | None]  # weak, since a finished task holds its target


spans: list[_Span] = []
"""Disjoint, and sorted. While there are none, only a lender needs `begin_read`."""
_FAILURE_MARKER = _Span(0, 0, lambda: None)  # stays while a failure does, so one test finds either
_newest: list[Callable[[], Task | None]] = []
_LOW, _HIGH = operator.attrgetter("low"), operator.attrgetter("high")


def _overlapping(low: int, high: int) -> slice:
    newest = _newest and _newest[0]()
    if not newest or newest.is_over:
        spans[:] = [_FAILURE_MARKER] if failures.any_left() else []
    first = bisect.bisect_right(spans, low, key=_HIGH)
    return slice(first, bisect.bisect_left(spans, high, first, key=_LOW))


def submit(work: Callable[[], Any], view: View) -> Task:
    """Start to write to a view, after all that was submitted before."""
    task, (low, high) = Task(work, view), view.span()
    with forks.state:
        overlapping = _overlapping(low, high)
        for span in spans[overlapping]:
            low, high = min(low, span.low), max(high, span.high)
        # Started first: an interrupt must not hide earlier fills behind one that never runs.
        task.start()
        _newest[:] = [weakref.ref(task)]
        spans[overlapping] = [_Span(low, high, _newest[0])]
    return task.for_caller()


def when_finished(wait: Callable[[], None], result: Any) -> Task:
    """A future for work that a device has already been given, so it cannot be cancelled."""

    def work() -> Any:
        wait()
        return result

    task = Task(work, cancellable=False)
    task.start()
    return task.for_caller()


def _wait(view: View) -> None:
    with forks.state:
        tasks = [span.task() for span in spans[_overlapping(*view.span())]]
    for task in filter(None, tasks):
        task.wait()
    failures.raise_for(view)


def begin_read(view: View) -> None:
    if spans:
        _wait(view)
    if isinstance(view.owner, Lender):
        view.owner.check_read()


def begin_write(view: View, overwrites: bool = True) -> None:
    """Call once all checks have passed, just before the first byte is written."""
    if spans:
        _wait(view)
    if isinstance(view.owner, Lender):
        view.owner.note_write(view if overwrites else None)
