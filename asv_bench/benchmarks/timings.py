"""asv's timings of oceannb alone, by size, dtype and thread count, and its peak memory."""

import os
from functools import partial

import numpy as np

from .contests import window_parameters
from .method import SMALL, Call, feature, scaled

SIZES = [1 << 12] if SMALL else [1 << 12, 1 << 24]
_CORES = os.cpu_count() or 1
THREADS = [_CORES] if SMALL else sorted({1, _CORES})


class _Timed:
    """A benchmark of the call that `prepare` returns. The last parameter is the thread count.

    `setup` makes the call once, so that compiling its kernels is not timed.
    """

    rounds = 2
    repeat = (5, 10, 1.0)
    warmup_time = 0.05

    def prepare(self, *parameters: object) -> Call:
        raise NotImplementedError

    def setup(self, *parameters: object) -> None:
        feature("set_num_threads")(parameters[-1])
        self.call = self.prepare(*parameters[:-1])
        self.call()

    def time_call(self, *parameters: object) -> None:
        self.call()


class Fill(_Timed):
    params = [
        ["normal", "uniform", "truncated_normal", "zero"],
        ["float32", "float64", "bfloat16"],
        SIZES,
        THREADS,
    ]
    param_names = ["kind", "dtype", "size", "threads"]

    def prepare(self, kind, dtype, size):
        feature("manual_seed")(1)
        return partial(feature(f"Filler.{kind}")().fill, np.ones(size, feature(dtype)))


class Copy(_Timed):
    params = [["contiguous", "transposed"], ["uint8", "float32", "float64"], SIZES, THREADS]
    param_names = ["source", "dtype", "size", "threads"]

    def prepare(self, source, dtype, size):
        dst, src = np.ones((2, int(size**0.5), int(size**0.5)), dtype)
        return partial(feature("copy"), dst, src.T if source == "transposed" else src)


class Reshape(_Timed):
    params = [["view", "copy"], SIZES, THREADS]
    param_names = ["result", "size", "threads"]

    def prepare(self, result, size):
        tensor = feature("ones")(size // 1024, 16, 64)
        return partial((tensor if result == "view" else tensor.transpose(1, 2)).reshape, -1)


class Cast(_Timed):
    params = [["float32 bfloat16", "float16 float32", "float64 int32"], SIZES, THREADS]
    param_names = ["pair", "size", "threads"]

    def prepare(self, pair, size):
        src, dst = (np.ones(size, feature(name)) for name in pair.split())
        return partial(feature("copy"), dst, src)


class Window(_Timed):
    params = [
        ["hann", "kaiser", "exponential", "chebwin", "dpss"],
        ["float32", "float64"],
        [1024] if SMALL else [1024, 1 << 18],
        [_CORES],
    ]
    param_names = ["name", "dtype", "length", "threads"]

    def prepare(self, name, dtype, length):
        return partial(
            feature(f"windows.{name}"), length, **window_parameters(name, length), dtype=dtype
        )


class PeakMemory:
    def setup_cache(self):
        """Store the kernels from a process of its own, or the peak would be the compiler's."""
        self.setup()
        self.peakmem_fill()
        self.peakmem_transpose()

    def setup(self):
        self.arrays = np.ones((2, 64, scaled(1 << 18)), np.float32)
        self.copy, self.filler = feature("copy"), feature("Filler.normal")(seed=1)

    def peakmem_fill(self):
        self.filler.fill(self.arrays)

    def peakmem_transpose(self):
        self.copy(self.arrays[0], self.arrays[1].reshape(-1, 64).T)
