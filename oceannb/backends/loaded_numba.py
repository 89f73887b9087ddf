"""What is asked of Numba if the program has imported it. Importing it here would be slow."""

import sys


def thread_limit() -> int | None:
    """`numba.get_num_threads`, if Numba has started its threads. That would start them."""
    parallel = sys.modules.get("numba.np.ufunc.parallel")
    if parallel and getattr(parallel, "_is_initialized", False):
        return parallel._get_num_threads()
    return None
