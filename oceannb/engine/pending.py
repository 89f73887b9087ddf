"""Asynchronous fills: they run in the order called, and work on the same memory waits for them."""

import collections
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from ..core.overlap import spans_meet
from ..core.view import Lender, View


class _Task(NamedTuple):
    view: View
    work: Callable[[], Any]
    future: Future[Any]


# A task stays here until it has run.
_tasks: collections.deque[_Task] = collections.deque()
running = threading.RLock()


@functools.cache
def executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "oceannb")


def submit(view: View, work: Callable[[], Any]) -> Future[Any]:
    task = _Task(view, work, Future())
    worker = executor()
    _tasks.append(task)
    worker.submit(_run_through, task)
    return task.future


def when_finished(wait: Callable[[], None], result: Any) -> Future[Any]:
    """A future for work that a device has already been given, so it cannot be cancelled."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            wait()
        except Exception as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    executor().submit(finish)
    return future


def _run_through(last: _Task) -> None:
    """Run the queue up to a task. Waiters help, so a callback that reads cannot deadlock."""
    while True:
        with running:
            if last.future.running() or (last.future.done() and not _is_queued(last)):
                return
            task = _tasks[0]
            result = failure = None
            try:
                if started := task.future.set_running_or_notify_cancel():
                    result = task.work()
            except BaseException as error:
                failure = error
            _tasks.popleft()
        # Callbacks run outside the lock.
        if failure is not None:
            task.future.set_exception(failure)
            if not isinstance(failure, Exception):
                raise failure
        elif started:
            task.future.set_result(result)


def _is_queued(task: _Task) -> bool:
    return task.future.cancelled() and any(other is task for other in _tasks.copy())


def wait_for(view: View) -> None:
    if _tasks:
        for task in reversed(_tasks.copy()):
            if spans_meet(task.view, view):
                return _run_through(task)


def wait_for_all() -> None:
    for task in _tasks.copy():
        _run_through(task)


def begin_write(view: View) -> None:
    """Call once all checks have passed, just before the first byte is written."""
    if _tasks:
        wait_for(view)
    if isinstance(view.owner, Lender):
        view.owner.note_write()


def forget_parent() -> None:
    """In a forked child: the worker thread is gone, and the fills belong to the parent."""
    executor.cache_clear()
    _tasks.clear()
