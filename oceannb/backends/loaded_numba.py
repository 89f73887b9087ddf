"""What the package asks of Numba, if the program has loaded it. Importing it would be slow."""

import sys


def thread_limit() -> int | None:
    """Return Numba's limit on threads, or None if Numba has not started its threads.

    `numba.get_num_threads` would start them.
    """
    parallel = sys.modules.get("numba.np.ufunc.parallel")
    if parallel and getattr(parallel, "_is_initialized", False):
        return parallel._get_num_threads()
    return None
