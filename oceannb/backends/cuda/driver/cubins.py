"""Compiles kernels for a card, keeps them on disk, and loads them."""

import functools
import re
from collections.abc import Callable
from typing import Any

from cuda import core
from cuda.bindings import driver, nvjitlink, nvrtc
from numba import cuda, types
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.error import NvvmSupportError

from ....core import forks
from ....core.view import Device
from ...kernel_files import KernelFile, name_for
from .. import internals, versions
from ..launches import Launchable
from .contexts import active, card, checked

Capability = tuple[int, int]


def what_is_missing() -> str | None:
    """Return why NVIDIA's compilers cannot be used, or None if they can.

    Each library is loaded in the same way as compiling would load it.
    """
    for name, load in (("nvvm", nvvm.NVVM), ("nvrtc", nvrtc.nvrtcVersion)):
        try:
            load()
        except (NvvmSupportError, OSError, RuntimeError):
            return f"NVIDIA's library {name} is missing"
    writer, reader = internals.nvvm_release(), _linker_release()
    if reader and reader < writer:
        return "nvJitLink {}.{} cannot read what the newer NVVM {}.{} writes".format(
            *reader, *writer
        )
    return None


def _linker_release() -> tuple[int, int] | None:
    """Return nvJitLink's release, or None if it is missing, in which case the driver links."""
    try:
        return nvjitlink.version()
    except RuntimeError:
        return None


def compiler_versions() -> str:
    release = _linker_release()
    linker = "nvJitLink {}.{}".format(*release) if release else "no nvJitLink"
    return "NVVM {}.{}, {}".format(*internals.nvvm_release(), linker)


@functools.cache
def nearest_architecture(capability: Capability) -> Capability:
    """Return the newest architecture that a card can run and NVVM can compile for.

    The candidates come from NVRTC, whose list may go beyond NVVM's. Trying one takes a compilation,
    so the answer is cached.
    """
    _, numbers = nvrtc.nvrtcGetSupportedArchs()
    listed = sorted((divmod(number, 10) for number in numbers), reverse=True)
    for architecture in listed:
        if architecture <= capability and internals.nvvm_compiles_for(architecture):
            return architecture
    raise RuntimeError(
        "a card of capability {}.{} is too old for {}".format(*capability, compiler_versions())
    )


def compile_cubin(kernel: Launchable, capability: Capability) -> bytes:
    """Compile a kernel, and return its entry point's name, a line feed, and the cubin."""
    signature = types.void(*(types.UniTuple(types.int64, size) for size in kernel.groups))
    nearest = nearest_architecture(capability)
    # A cubin runs on the later cards of its generation, which the linker may not know yet.
    linked_for = nearest if nearest[0] == capability[0] else capability
    options = core.ProgramOptions(arch="sm_{}{}".format(*linked_for))
    try:
        internals.load_compiler()
        ptx, _ = cuda.compile(
            kernel.dispatcher.py_func, signature, device=False, abi="numba", cc=nearest
        )
        cubin = core.Program(ptx, "ptx", options).compile("cubin").code
    except Exception as error:
        is_users_error = kernel.identity is None and isinstance(error, TypeError)
        if is_users_error:
            raise
        tools = f"{versions()}, {compiler_versions()}"
        raise RuntimeError(f"a CUDA kernel did not compile with {tools}: {error}") from error
    [name] = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return f"{name}\n".encode() + bytes(cubin)


@functools.cache
def _load_kernel(kernel: Launchable, capability: Capability) -> Any:
    """Load a kernel from its file, or else compile it.

    The result belongs to no context, so it serves all cards of that capability.
    """
    if kernel.identity is None:
        stored = compile_cubin(kernel, capability)
    else:
        function = kernel.dispatcher.py_func
        function.__qualname__ = name_for(function.__name__, kernel.identity)
        tools = versions(), compiler_versions(), nvrtc.nvrtcVersion()
        file = KernelFile(function.__qualname__, name_for("sm_{}{}".format(*capability), tools))
        with file.claimed() as found:
            stored = found or compile_cubin(kernel, capability)
            if not found:
                file.write(stored)
    name, _, cubin = stored.partition(b"\n")
    return core.ObjectCode.from_cubin(cubin).get_kernel(name.decode())


@functools.cache
def capability(device: Device) -> Capability:
    """Return a card's compute capability. It is cached, since every new plan asks."""
    attributes, handle = driver.CUdevice_attribute, card(device)
    major = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    minor = attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    return (
        checked(driver.cuDeviceGetAttribute(major, handle)),
        checked(driver.cuDeviceGetAttribute(minor, handle)),
    )


def load(device: Device, kernel: Launchable, blocks: int) -> Callable[..., None]:
    """Load a kernel, and return a function `start(stream, *words)` that launches it on a grid."""
    # numba-cuda replaces the current context as it compiles a user's function. Pushing ours first
    # protects the caller's.
    with forks.compile_lock, active(device):
        loaded = _load_kernel(kernel, capability(device))
    grid = core.LaunchConfig(grid=blocks, block=kernel.threads)
    return lambda stream, *words: core.launch(stream, grid, loaded, *words)
