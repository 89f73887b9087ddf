"""Compiles CUDA kernels for sm_90 with no driver, by the path a launch takes, and inspects them."""

import importlib.metadata
import re
import subprocess
import tempfile
import types

import numba.cuda.codegen
import numba.cuda.dispatcher
from numba.cuda.typing.typeof import typeof

CAPABILITY = (9, 0)


def pretend_hopper(monkeypatch):
    card = types.SimpleNamespace(compute_capability=CAPABILITY)
    monkeypatch.setattr(numba.cuda.dispatcher, "get_current_device", lambda: card)
    monkeypatch.setattr(numba.cuda.dispatcher._Kernel, "bind", lambda kernel: None)
    library = numba.cuda.codegen.CUDACodeLibrary
    monkeypatch.setattr(library, "_ensure_cc", lambda self, wanted: wanted or CAPABILITY)


def build(kernel, arguments):
    return kernel.compile(tuple(map(typeof, arguments))).library


def _tool(name, cubin, *flags):
    files = importlib.metadata.files(f"nvidia-cuda-{name}")
    program = next(file for file in files if file.name == name).locate()
    with tempfile.NamedTemporaryFile(suffix=".cubin") as stored:
        stored.write(cubin)
        stored.flush()
        return subprocess.check_output([program, *flags, stored.name], text=True)


def faults(library, store_bits=None, own_arithmetic=True):
    """What is wrong with a kernel. `store_bits` is the width that every store must have."""
    found = []
    cubin = bytes(library.get_cubin().code)
    if own_arithmetic and any(re.search(r"= fmul ", text) for text in library.llvm_strs):
        found.append("an unpinned product")
    if re.search(r"\.ftz|\.approx|div\.full", library.get_asm_str()):
        found.append("an approximate instruction")
    if not re.search(r"STACK:0 .*LOCAL:0 ", _tool("cuobjdump", cubin, "--dump-resource-usage")):
        found.append("a spill")
    if store_bits:
        stores = re.findall(r"STG\.E(?:\.[US]?(\d+))?", _tool("nvdisasm", cubin))
        if {int(bits or 32) for bits in stores} != {store_bits}:
            found.append("a narrow store")
    return found
