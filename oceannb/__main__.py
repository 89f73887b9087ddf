"""`python -m oceannb`: what this machine offers, and the main job timed beside NumPy."""

import argparse
import timeit

import numba
import numpy as np

import oceannb as onb

from .ahead import compile_ahead
from .backends import cuda
from .backends.cpu.tbb import start_tbb
from .backends.machine import cpu_features

_NOTABLE_FEATURES = ("sse4.2", "avx2", "fma", "f16c", "avx512f", "neon")


def report() -> None:
    pool = "Numba's TBB layer and oceannb's own pool" if start_tbb() else "oceannb's own pool"
    features = [name for name in _NOTABLE_FEATURES if f"+{name}" in cpu_features()]
    print(f"oceannb {onb.__version__}, Numba {numba.__version__}, NumPy {np.__version__}")
    print(f"CPU features: {' '.join(features) or 'none of note'}")
    print(f"Threads: {onb.get_num_threads()}, on {pool}")
    print(f"CUDA: {cuda.what_is_missing() or f'{onb.cuda.device_count()} device(s)'}")

    filler = onb.Filler.normal(0, 0.02, seed=1, stream="mlp.weight")
    whole = filler.fill(np.empty((768, 3072), np.float32))
    part = filler.new((768, 768), global_shape=whole.shape, offset=(0, 1536))
    print(
        f"A shard equals its part of the whole, bit for bit: {(part == whole[:, 1536:2304]).all()}"
    )

    array, generator = np.ones(1 << 24, np.float32), np.random.Generator(np.random.SFC64(1))
    ours = min(timeit.repeat(lambda: filler.fill(array), number=1, repeat=7))
    theirs = min(
        timeit.repeat(
            lambda: generator.standard_normal(dtype=np.float32, out=array), number=1, repeat=7
        )
    )
    print(
        f"2^24 normal float32 values: {ours * 1e3:.1f} ms; "
        f"NumPy {theirs * 1e3:.1f} ms ({theirs / ours:.1f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m oceannb", description="Report on this machine.")
    commands = parser.add_subparsers(dest="command")
    commands.add_parser("compile", help="compile the usual kernels now, into the cache")
    if parser.parse_args().command:
        folder = compile_ahead()
        print(f"{len(list(folder.glob('*.nbc')))} kernels are in {folder}")
    else:
        report()


if __name__ == "__main__":
    main()
