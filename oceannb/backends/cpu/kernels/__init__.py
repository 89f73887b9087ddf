"""The kernels of a step. This is trace-time code: running it emits LLVM instructions."""

import functools

from ...machine import traced
from .compiler import Kernel, compile_kernel
from .heavy import Heavy
from .light import Light, Memmove
from .transposers import Join, Split, Squares

StepKernel = Light | Heavy | Memmove | Squares | Split | Join
"""A description of a kernel, which is also its key in the cache."""


@functools.lru_cache(maxsize=None, typed=True)
def compiled(kernel: StepKernel) -> Kernel:
    body = traced()(kernel.emit)

    def step(table: int, starts: int, words: int, length: int, rows: int) -> None:
        body(table, starts, words, length, rows)

    # The checksum on the cached code covers only this package's sources.
    is_ours = not isinstance(kernel, Light | Heavy) or "call" not in kernel.graph.operations
    return compile_kernel(step, kernel, keep=is_ours, caller="kernels")
