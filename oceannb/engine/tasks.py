"""Work that runs in the background, in the order given, behind a standard `Future`.

The thread that runs it takes no lock that a caller can hold, so a signal handler may wait for it
whatever it has interrupted. A second thread completes the futures and runs their callbacks.
"""

import atexit
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

from ..core import forks, native
from ..core.background import Background
from ..core.view import View
from . import failures

_runner, _notifier = Background(), Background()


class _Condition(threading.Condition):
    """For a `Future`, all of whose methods run `with self._condition`.

    The standard one takes and frees its lock in Python methods, and Ctrl-C can raise inside those
    with the lock held. The notifier would then wait on that future for ever, and so would every
    later one, and the exit. With the lock's own methods, which are C, `with` leaves no such gap.
    A class of our own is no way out: `concurrent.futures.wait` uses this attribute too.
    """

    __enter__ = property(lambda self: self._lock.__enter__)
    __exit__ = property(lambda self: self._lock.__exit__)


class Task(Future[Any]):
    def __init__(
        self, work: Callable[[], Any], written: View | None = None, cancellable: bool = True
    ) -> None:
        super().__init__()
        self._condition = _Condition()
        self._work: Callable[[], Any] | None = work
        self._written = written
        self._outcome: tuple[Any, BaseException | None] = None, None
        self._for_greenlets = native.threads_are_greenlets()
        # Whoever sets this first decides whether the work runs.
        self._fate = {} if cancellable else {"runs": True}
        self._latch = native.Lock()
        self._latch.acquire()
        self.is_over = False

    def start(self) -> None:
        """Harmless if repeated."""
        if not _notifier.has_started:  # no thread can start once the interpreter is exiting
            _notifier.ask(lambda: None)
        _runner.ask(self._run)

    def handed_over(self) -> Self:
        """For a caller to wait on. Under gevent it is finished first.

        A greenlet that waits for a real thread is taken to be deadlocked, and gets `LoopExit`.
        """
        if self._for_greenlets:
            self.wait()
            self._complete()
        return self

    def wait(self) -> None:
        while not self.is_over:
            self.start()  # in case an interrupt or a fork lost the first call
            if self._latch.acquire(timeout=0.05):
                self._latch.release()

    def cancel(self) -> bool:
        return not self._fate.setdefault("runs", False) and super().cancel()

    def running(self) -> bool:
        return self._fate.get("runs", False) and not self.is_over

    def done(self) -> bool:
        return self.is_over or super().done()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        failure = super().exception(timeout)
        if failure is not None:
            failures.forget(failure)
        return failure

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result()

    def _run(self) -> None:
        work, self._work = self._work, None
        if work is None:
            return
        try:
            if self._fate.setdefault("runs", True):
                self._outcome = work(), None
        except BaseException as error:
            self._outcome = None, error.with_traceback(None)  # whose frames hold the memory
            if self._written is not None:
                failures.record(error, self._written)
        work = self._written = None  # lets go of the memory before anyone is told
        self.is_over = True
        self._latch.release()
        if not self._for_greenlets:
            _notifier.ask(self._complete)

    def _complete(self) -> None:
        result, failure = self._outcome
        if not self._fate["runs"]:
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
        last.handed_over().result()


forks.waits.append(_wait_for_work)
atexit.register(_wait_for_callbacks)
# multiprocessing's children run only this kind of hook. It is refused once the exit has begun.
with contextlib.suppress(RuntimeError):
    threading._register_atexit(_wait_for_callbacks)  # type: ignore[attr-defined]
