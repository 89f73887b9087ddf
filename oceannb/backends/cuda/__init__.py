"""The CUDA back end, on numba-cuda. Importing this package imports nothing of CUDA's."""

import functools
import importlib
import importlib.util
from typing import Any

from ...core import forks

_INSTALL = "install oceannb with the extra cuda12 or cuda13, whichever your driver supports"


@functools.cache
def what_is_missing() -> str | None:
    """Why CUDA cannot be used, or None if it can."""
    with forks.compiling:
        import numba

        if not numba.config.ENABLE_CUDASIM and importlib.util.find_spec("numba_cuda") is None:
            return f"the numba-cuda package is missing; {_INSTALL}"
        try:
            from numba import cuda
        except ImportError as error:
            return f"the numba-cuda package cannot be imported ({error}); {_INSTALL}"
        if cuda.is_available() and len(cuda.gpus):
            return None
        reason = " ".join(str(cuda.cuda_error() or "").split())
    if not reason or "NO_DEVICE" in reason:
        return "no NVIDIA card was found; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    return f"the NVIDIA driver is missing or unusable; install it and check nvidia-smi ({reason})"


@functools.cache
def runtime() -> Any:
    """The module that talks to the driver."""
    if missing := what_is_missing():
        raise RuntimeError(f"CUDA is not available: {missing}")
    with forks.compiling:
        return importlib.import_module(f"{__name__}.driver")
