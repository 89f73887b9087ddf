"""Compiles CUDA kernels for sm_90 with no driver, as oceannb does, and inspects them."""

import re
import types
from typing import Any, NamedTuple
from unittest import mock

import numba.cuda.compiler
import numba.cuda.dispatcher

from asv_bench.benchmarks.instructions import inspect_cubin
from oceannb.backends.cuda.driver import cubins

CAPABILITY = (9, 0)
_compile_cubin = cubins.compile_cubin


class Built(NamedTuple):
    library: Any  # numba-cuda's, which has the LLVM IR
    stored: bytes


def pretend_hopper(monkeypatch):
    """A user's function is compiled for the current card."""
    card = types.SimpleNamespace(compute_capability=CAPABILITY)
    monkeypatch.setattr(numba.cuda.dispatcher, "get_current_device", lambda: card)


def build(kernel, capability=CAPABILITY):
    libraries, compile_it = [], numba.cuda.compiler._compile_pyfunc_with_fixup

    def noting(*arguments, **options):
        libraries.append(compile_it(*arguments, **options))
        return libraries[-1]

    with mock.patch.object(numba.cuda.compiler, "_compile_pyfunc_with_fixup", noting):
        stored = _compile_cubin(kernel, capability)
    return Built(libraries[-1][0], stored)


def faults(built, store_bits=None, own_arithmetic=True):
    """What is wrong with a kernel. `store_bits` is the width that every store must have."""
    found, library, cubin = [], built.library, built.stored.partition(b"\n")[2]
    if own_arithmetic and any(re.search(r"= fmul ", text) for text in library.llvm_strs):
        found.append("an unpinned product")
    if re.search(r"\.ftz|\.approx|div\.full", library.get_asm_str(CAPABILITY)):
        found.append("an approximate instruction")
    if not re.search(
        r"STACK:0 .*LOCAL:0 ", inspect_cubin("cuobjdump", cubin, "--dump-resource-usage")
    ):
        found.append("a spill")
    if store_bits:
        stores = re.findall(r"STG\.E(?:\.[US]?(\d+))?", inspect_cubin("nvdisasm", cubin))
        if {int(bits or 32) for bits in stores} != {store_bits}:
            found.append("a narrow store")
    return found
