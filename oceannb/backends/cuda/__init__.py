"""The CUDA back end. Importing this package imports nothing of CUDA's.

numba-cuda compiles the kernels. `driver` does all the rest, or else `simulator`.
"""

import functools
import importlib
import importlib.util
from typing import Any

from ...core import forks

_INSTALL = "install oceannb with the extra cuda12 or cuda13, whichever your driver supports"


@functools.cache
def is_simulated() -> bool:
    with forks.compiling:
        return bool(importlib.import_module("numba").config.ENABLE_CUDASIM)


@functools.cache
def what_is_missing() -> str | None:
    """Why CUDA cannot be used, or None if it can."""
    if is_simulated():
        return None
    if importlib.util.find_spec("numba_cuda") is None:
        return f"the numba-cuda package is missing; {_INSTALL}"
    with forks.compiling:
        try:
            driver = importlib.import_module(f"{__name__}.driver")
        except (ImportError, AttributeError) as error:
            return f"numba-cuda cannot be imported with {versions()} ({error}); {_INSTALL}"
        if missing := driver.contexts.what_is_missing():
            return missing
        missing = driver.cubins.what_is_missing()
    return missing and f"{missing}; {_INSTALL}"


def versions() -> str:
    """Of the packages that must agree."""
    from importlib import metadata  # slow to import

    names = "numba-cuda", "numba", "numpy", "cuda-core", "cuda-bindings"
    installed = [(name, x) for name in names for x in metadata.distributions(name=name)]
    return ", ".join(f"{name} {package.version}" for name, package in installed)


@functools.cache
def runtime() -> Any:
    """The module that allocates, transfers, orders and launches."""
    if missing := what_is_missing():
        raise RuntimeError(f"CUDA is not available: {missing}")
    with forks.compiling:
        return importlib.import_module(f"{__name__}.{'simulator' if is_simulated() else 'driver'}")
