"""Runs work in the background, in the order given, behind a standard `Future`.

The thread that runs it takes no lock that a caller can hold, so a signal handler may wait for it
whatever it has interrupted. A second thread completes the futures and runs their callbacks.
"""

import atexit
import contextlib
import math
import threading
import time
from _queue import SimpleQueue  # gevent replaces the one in `queue`
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from ..core import forks, native
from ..core.view import View
from . import failures

_LONGEST_WAIT = 0.05  # seconds


class _Worker:
    """A thread that makes the calls it is given, in order. It starts when first needed.

    An executor's locks can be left held by Ctrl-C, or be met again by a signal handler. Here each
    step is one built-in call, and is harmless if repeated.
    """

    def __init__(self) -> None:
        self._state: dict[str, Any] = {}
        forks.on_fork(after_in_child=self._state.clear)

    @property
    def has_started(self) -> bool:
        return bool(self._state)

    def submit(self, call: Callable[[], Any]) -> None:
        calls = self._state.get("calls") or self._state.setdefault("calls", SimpleQueue())
        if "started" not in self._state:
            native.start_thread(_serve, (calls, self._state))
            self._state["started"] = True
        calls.put(call)


def _serve(calls: Any, state: dict[str, Any]) -> None:
    token = object()
    # A race or an interrupt may have started two threads. The one that gets here second ends.
    while state.setdefault("server", token) is token:
        calls.get()()


_runner = _Worker()  # does the work
_notifier = _Worker()  # completes the futures, and so runs their callbacks


class _Latch:
    """A `threading.Event` that Ctrl-C in one waiter cannot jam for the others, or for `open`."""

    def __init__(self) -> None:
        self.is_open = False
        self._lock = native.Lock()
        self._lock.acquire()

    def open(self, *_: object) -> None:
        self.is_open = True
        self._lock.release()

    def wait(self, seconds: float = math.inf) -> None:
        """Wait until the latch opens, or for a short while. Call this in a loop on `is_open`.

        The wait is short because an interrupted waiter may have kept the lock.
        """
        if self._lock.acquire(timeout=min(seconds, _LONGEST_WAIT)):
            self._lock.release()


class Task(Future[Any]):
    """A future for one piece of background work. `written` is the view that the work writes to.

    Polling and waiting keep off the future's own lock until the notifier has finished with it.
    Ctrl-C can leave that lock held, and the notifier would then never reach any later future.
    """

    def __init__(
        self, work: Callable[[], Any], written: View | None = None, cancellable: bool = True
    ) -> None:
        super().__init__()
        self._work: Callable[[], Any] | None = work
        self._written = written
        self._outcome: tuple[Any, BaseException | None] = None, None  # a result, or an error
        self._for_greenlets = native.threads_are_greenlets()
        # The runner and `cancel` race to set "runs", by an atomic `setdefault`. The first one wins.
        self._decision = {} if cancellable else {"runs": True}
        self._ran, self._completed = _Latch(), _Latch()
        self.add_done_callback(self._completed.open)

    @property
    def is_over(self) -> bool:
        """Whether the runner has done or skipped the work. The future may not be complete yet."""
        return self._ran.is_open

    def start(self) -> None:
        """Queue the work. A second call is harmless."""
        if not _notifier.has_started:
            # It must start early, since no thread can start once the interpreter is exiting.
            _notifier.submit(lambda: None)
        _runner.submit(self._run)

    def for_caller(self) -> Self:
        """Return this future, for the user to wait on. Under gevent it is finished first.

        A greenlet that waits for a real thread is taken to be deadlocked, and gets `LoopExit`.
        """
        if self._for_greenlets:
            self.wait()
            self._complete()
        return self

    def wait(self) -> None:
        """Wait until the work is over. Its callbacks are not awaited, nor is its error raised."""
        while not self.is_over:
            self.start()  # in case an interrupt or a fork lost the first call
            self._ran.wait()

    def cancel(self) -> bool:
        return not self._decision.setdefault("runs", False) and super().cancel()

    def cancelled(self) -> bool:
        return not self._decision.get("runs", True)

    def running(self) -> bool:
        return self._decision.get("runs", False) and not self.is_over

    def done(self) -> bool:
        return self.is_over or self.cancelled()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self._completed.is_open:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError
            self._completed.wait(left)
        failure = super().exception()
        if failure is not None:
            failures.forget(failure)
        return failure

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def _run(self) -> None:
        """Do the work, unless it was cancelled. This runs in the runner's thread."""
        work, self._work = self._work, None
        if work is None:  # `start` has queued it more than once
            return
        try:
            if self._decision.setdefault("runs", True):
                self._outcome = work(), None
        except BaseException as error:
            self._outcome = None, error.with_traceback(None)  # its frames hold the memory
            if self._written is not None:
                failures.record(error, self._written)
        work = self._written = None  # the memory is let go before anyone is told
        self._ran.open()
        if not self._for_greenlets:
            _notifier.submit(self._complete)

    def _complete(self) -> None:
        """Pass the outcome to the `Future`, which runs its callbacks."""
        result, failure = self._outcome
        if not self._decision["runs"]:
            super().cancel()
            self.set_running_or_notify_cancel()
        elif failure is None:
            self.set_result(result)
        else:
            self.set_exception(failure)


def _wait_for_work() -> None:
    if _runner.has_started:
        Task(lambda: None).wait()


def _wait_for_callbacks() -> None:
    if _runner.has_started:
        last = Task(lambda: None)
        last.start()
        last.for_caller().result()


forks.waits.append(_wait_for_work)
atexit.register(_wait_for_callbacks)
# multiprocessing's children run only this kind of hook. It is refused once the exit has begun.
with contextlib.suppress(RuntimeError):
    threading._register_atexit(_wait_for_callbacks)  # type: ignore[attr-defined]
