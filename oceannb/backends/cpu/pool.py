"""The threads that kernels run on, and good manners toward the rest of the process."""

import contextlib
import ctypes
import functools
import importlib.metadata
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from ...core import locks
from ...core.view import address_of
from .compiler import Kernel, compile_kernel
from .memory import invoke

Arguments = tuple[int, int, int]


def run_on_threads(worker: Kernel, shared: np.ndarray, arguments: Arguments, threads: int) -> None:
    """Call `worker(shared, *arguments, 0, 0)` on this thread, and on up to `threads` in all."""
    # After a fork, Numba's pool is broken on some layers. TBB also cannot be shut down for a fork
    # while another thread that has used it lives.
    numbas = threading.current_thread() is threading.main_thread() and not locks.forks
    driver = _driver() if numbas and threads > 1 else None
    # A second caller finds the cores busy anyway.
    if threads == 1 or not locks.pool.acquire(blocking=False):
        return worker.call(address_of(shared), *arguments, 0, 0)
    try:
        if driver:
            driver.call(address_of(shared), *arguments, worker.address, threads)
        else:
            _run_beside_helpers(worker, shared, arguments, threads - 1)
    finally:
        locks.pool.release()


@functools.cache
def _driver() -> Kernel:
    def drive(shared: int, dst: int, a: int, b: int, worker: int, threads: int) -> None:
        for _ in numba.prange(threads):
            invoke(worker, shared, dst, a, b, 0, 0)

    with locks.compiling:
        start_numbas_pool()
        return compile_kernel(drive, parallel=True)


def start_numbas_pool() -> None:
    """Start Numba's threads, and undo the side effects of that."""
    # pip puts TBB where the loader does not look.
    for package in importlib.metadata.distributions(name="tbb"):
        for file in package.files or ():
            if file.name == "libtbb.so.12":
                ctypes.CDLL(str(file.locate()))
    start_method = multiprocessing.get_start_method(allow_none=True)
    torch = sys.modules.get("torch")
    torch_threads = torch and torch.get_num_threads()
    numba.get_num_threads()
    multiprocessing.set_start_method(start_method, force=True)
    if torch and torch.get_num_threads() != torch_threads:
        torch.set_num_threads(torch_threads)


@functools.cache
def _helpers(forks: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, "oceannb-helper")


def _run_beside_helpers(
    worker: Kernel, shared: np.ndarray, arguments: Arguments, count: int
) -> None:
    # Taking a gate waits for a helper that is at work, and shuts out one that has not begun.
    gates = [threading.Lock() for _ in range(count)]

    def help_out(gate: threading.Lock) -> None:
        if gate.acquire(blocking=False):
            worker.call(address_of(shared), *arguments, 0, 0)
            gate.release()

    try:
        with contextlib.suppress(RuntimeError):  # the interpreter is exiting, so work alone
            for gate in gates:
                _helpers(locks.forks).submit(help_out, gate)
        worker.call(address_of(shared), *arguments, 0, 0)
    finally:
        for gate in gates:
            gate.acquire()
