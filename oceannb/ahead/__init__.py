"""Compiles kernels ahead of time: into the package as it is built, or later into the cache.

A kernel is compiled by making a call that needs it. `calls` divides those calls into jobs, which
run in a process for each core.
"""

import gc
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from tqdm import tqdm

from ..backends import levels
from ..backends.cpu import loading
from ..backends.levels import Level
from ..core.threads import get_num_threads, set_num_threads
from .calls import Job

_MOST_WORKERS = 16  # each imports Numba, and may import torch


def compile_ahead(jobs: Sequence[Job], for_levels: Sequence[Level] = ()) -> None:
    """Run the jobs in worker processes, which store the kernels that they need in the cache.

    The kernels are compiled for each of `for_levels`, or by default for this CPU's level.
    """
    workers = min(get_num_threads(), _MOST_WORKERS)
    context = multiprocessing.get_context("spawn")
    stored_levels = tuple(for_levels or [levels.host()])
    with ProcessPoolExecutor(
        workers, context, initializer=_set_up_worker, initargs=(stored_levels,)
    ) as executor:
        futures = [executor.submit(job) for job in jobs]
        try:
            for future in tqdm(as_completed(futures), "compiling", len(futures), unit="job"):
                future.result()
        finally:
            executor.shutdown(cancel_futures=True)


def _set_up_worker(for_levels: tuple[Level, ...]) -> None:
    loading.stored_levels = for_levels
    set_num_threads(1)
    gc.set_threshold(100_000)  # Numba makes many objects, and few of them are garbage
