"""The CUDA back end. Importing this package imports nothing of CUDA's.

`planner` chooses a map's kernels from `kernels` and `transposer`, and numba-cuda compiles them. The
*runtime* allocates, transfers and launches. It is `driver`, or `simulator` in Numba's simulator.
The functions here that import late are cached, since an import takes a lock.
"""

import functools
import importlib
import importlib.util
from typing import Any

from ...core import forks

_INSTALL = "install oceannb with the extra cuda12 or cuda13, whichever your driver supports"


@functools.cache
def is_simulated() -> bool:
    with forks.compile_lock:
        return bool(importlib.import_module("numba").config.ENABLE_CUDASIM)


@functools.cache
def what_is_missing() -> str | None:
    """Return why CUDA cannot be used, or None if it can."""
    if is_simulated():
        return None
    if importlib.util.find_spec("numba_cuda") is None:
        return f"the numba-cuda package is missing; {_INSTALL}"
    with forks.compile_lock:
        try:
            driver = importlib.import_module(f"{__name__}.driver")
        except (ImportError, AttributeError) as error:
            return f"numba-cuda cannot be imported with {versions()} ({error}); {_INSTALL}"
        if missing := driver.contexts.what_is_missing():
            return missing
        missing = driver.cubins.what_is_missing()
    return missing and f"{missing}; {_INSTALL}"


def versions() -> str:
    """List the installed versions of the packages that must agree with each other."""
    from importlib import metadata  # slow to import

    names = "numba-cuda", "numba", "numpy", "cuda-core", "cuda-bindings"
    installed = [(name, x) for name in names for x in metadata.distributions(name=name)]
    return ", ".join(f"{name} {package.version}" for name, package in installed)


@functools.cache
def runtime() -> Any:
    """Return the module that allocates, transfers, orders and launches. Raise without CUDA."""
    if missing := what_is_missing():
        raise RuntimeError(f"CUDA is not available: {missing}")
    name = "simulator" if is_simulated() else "driver"
    with forks.compile_lock:
        return importlib.import_module(f"{__name__}.{name}")
