"""Work that runs in the background, in the order given, behind a standard `Future`.

The thread that runs it takes no lock that a caller can hold, so a signal handler may wait for it
whatever it has interrupted. A second thread completes the futures and runs their callbacks.
"""

import atexit
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from ..core import forks
from ..core.threads import Background

_runner, _notifier = Background(), Background()


class _Condition(threading.Condition):
    """Entered and left in C, so Ctrl-C cannot leave it held."""

    __enter__ = property(lambda self: self._lock.__enter__)
    __exit__ = property(lambda self: self._lock.__exit__)


class Task(Future[Any]):
    def __init__(self, work: Callable[[], Any], cancellable: bool = True) -> None:
        super().__init__()
        self._condition = _Condition()
        self._work: Callable[[], Any] | None = work
        # Whoever sets this first decides whether the work runs.
        self._fate = {} if cancellable else {"runs": True}
        self._latch = threading.Lock()
        self._latch.acquire()
        self.is_over = False

    def start(self) -> None:
        """Harmless if repeated."""
        if not _notifier.has_started:  # no thread can start once the interpreter is exiting
            _notifier.ask(lambda: None)
        _runner.ask(self._run)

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

    def _run(self) -> None:
        work, self._work = self._work, None
        if work is None:
            return
        result = failure = None
        try:
            if self._fate.setdefault("runs", True):
                result = work()
        except BaseException as error:
            failure = error
        del work  # lets go of the memory before anyone is told
        self.is_over = True
        self._latch.release()
        _notifier.ask(lambda: self._complete(result, failure))

    def _complete(self, result: Any, failure: BaseException | None) -> None:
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
        last.result()


forks.waits.append(_wait_for_work)
atexit.register(_wait_for_callbacks)
# multiprocessing's children run only this kind of hook. It is refused once the exit has begun.
with contextlib.suppress(RuntimeError):
    threading._register_atexit(_wait_for_callbacks)  # type: ignore[attr-defined]
