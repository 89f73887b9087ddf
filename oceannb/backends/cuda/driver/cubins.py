"""Compiles kernels for a card, keeps them on disk, and loads them."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numba_cuda
from cuda import core
from cuda.bindings import driver, nvrtc
from numba import cuda, types
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.error import NvvmSupportError

from ....core import forks
from ....core.view import Device
from ...kernel_files import KernelFile, name_for
from ..launches import Launchable
from .contexts import active, card, checked

Capability = tuple[int, int]


def missing_library() -> str | None:
    """Each is loaded in the way that compiling would load it."""
    for name, load in (("nvvm", nvvm.NVVM), ("nvrtc", nvrtc.nvrtcVersion)):
        try:
            load()
        except (NvvmSupportError, OSError, RuntimeError):
            return name
    return None


def compile_cubin(kernel: Launchable, capability: Capability) -> bytes:
    """The entry point's name, a line feed, and the cubin."""
    signature = types.void(*(types.UniTuple(types.int64, size) for size in kernel.groups))
    ptx, _ = cuda.compile(
        kernel.dispatcher.py_func, signature, device=False, abi="numba", cc=capability
    )
    [name] = re.findall(r"\.entry\s+([\w$]+)", ptx)
    options = core.ProgramOptions(arch="sm_{}{}".format(*capability))
    return f"{name}\n".encode() + bytes(core.Program(ptx, "ptx", options).compile("cubin").code)


@functools.cache
def _loaded(kernel: Launchable, capability: Capability) -> Any:
    """It belongs to no context, so it serves all cards of that capability."""
    if kernel.identity is None:
        stored = compile_cubin(kernel, capability)
    else:
        function = kernel.dispatcher.py_func
        function.__qualname__ = name_for(function.__name__, kernel.identity)
        tools = repr((capability, numba_cuda.__version__, nvrtc.nvrtcVersion()))
        file = KernelFile(function.__qualname__, tools)
        with file.claimed() as found:
            stored = found or compile_cubin(kernel, capability)
            if not found:
                file.write(stored)
    name, _, cubin = stored.partition(b"\n")
    return core.ObjectCode.from_cubin(cubin).get_kernel(name.decode())


@functools.cache
def _capability(device: Device) -> Capability:
    names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
    attributes = (getattr(driver.CUdevice_attribute, name) for name in names)
    major, minor = (checked(driver.cuDeviceGetAttribute(x, card(device))) for x in attributes)
    return major, minor


def load(device: Device, kernel: Launchable, blocks: int) -> Callable[..., None]:
    # To compile a user's function, numba-cuda replaces the current context. So that must be ours.
    with forks.compiling, active(device):
        loaded = _loaded(kernel, _capability(device))
    grid = core.LaunchConfig(grid=blocks, block=kernel.threads)
    return lambda stream, *words: core.launch(stream, grid, loaded, *words)
