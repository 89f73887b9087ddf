"""Has the stand-in driver run each kernel's own IR on the host, and reads its counts."""

import contextlib
import ctypes
import functools

from oceannb.backends.cuda.driver import cubins as products
from oceannb.backends.kernel_files import KernelFile

from ..support import cubins
from ..support.emulation import HostKernel

library = ctypes.CDLL("libcuda.so.1")


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_long)
        for name in ("launches", "loads", "uploaded", "downloaded", "waits", "faults")
    ]


counts = Counts.in_dll(library, "counts")
_compiled = {}


def _compile(kernel, capability):
    built = cubins.build(kernel, capability)
    _compiled[built.stored.partition(b"\n")[0]] = built.library, sum(kernel.groups)
    return built.stored


@functools.cache
def _on_host(name):
    return HostKernel(_compiled[name][0])


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p)
def _count_words(name):
    return _compiled[name][1]


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, *map(ctypes.POINTER, (ctypes.c_uint, ctypes.c_long)))
def _run_kernel(name, sizes, words):
    # The kernels loop over the grid, so a few blocks do the same work, and sooner.
    _on_host(name).run(min(sizes[0], 3), sizes[3:5], words[: _compiled[name][1]])


class _NoFile(KernelFile):
    """A stored cubin would come without its IR."""

    def claimed(self):
        return contextlib.nullcontext()

    def write(self, code):
        pass


def pytest_configure():
    products.compile_cubin = _compile
    products.KernelFile = _NoFile
    for name, hook in (("count_words", _count_words), ("run_kernel", _run_kernel)):
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(hook, ctypes.c_void_p).value
