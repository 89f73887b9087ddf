"""Runs long calls on Numba's own threads, if the program has imported Numba and they are TBB's."""

import contextlib
import ctypes
import functools
import sys
import threading

from ...core import forks
from .loading import Kernel, load


def driver_here() -> Kernel | None:
    """Return the kernel that runs work on TBB's threads, or None if this thread may not use it."""
    # TBB cannot be shut down for a fork while another thread that has used it lives.
    on_main = threading.get_ident() == threading.main_thread().ident
    may_use = on_main and forks.CHILD not in forks.history and "numba" in sys.modules
    return _driver_on_tbb() if may_use else None


@functools.cache
def _driver_on_tbb() -> Kernel | None:
    with forks.compile_lock:
        return driver() if start_tbb() else None


def driver() -> Kernel:
    """Load the driver. It calls into Numba's threading layer, so each Numba release has its own."""
    import numba

    from .. import numba_internals

    numba_internals.publish_runtime()
    return load("driver.drive", numba=numba.__version__)


def start_tbb() -> bool:
    """Start Numba's threads if they will be TBB's, and return whether they are.

    Numba's other pools do not survive a fork, so they are never started here.
    """
    import importlib.metadata
    import multiprocessing

    import numba

    from .. import numba_internals

    with contextlib.suppress(ValueError):  # none has started yet
        return numba.threading_layer() == "tbb"
    # pip puts TBB where the loader does not look, and with --target, not where it records.
    for package in importlib.metadata.distributions(name="tbb"):
        for folder in ("../..", "lib"):
            with contextlib.suppress(OSError):
                ctypes.CDLL(str(package.locate_file(f"{folder}/libtbb.so.12")))
    if not numba_internals.would_start_tbb():
        return False
    start_method = multiprocessing.get_start_method(allow_none=True)
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)  # undo Numba's choice of one
    return True
