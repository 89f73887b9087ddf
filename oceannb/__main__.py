"""`python -m oceannb`, which reports on this machine or compiles kernels into the cache."""

import argparse
import importlib.metadata
import importlib.util
import timeit
from collections.abc import Callable

import numpy as np

import oceannb as onb

from .ahead import calls, compile_ahead
from .backends import cuda, kernel_files, levels, stamp


def report() -> None:
    """Print the versions and the devices, check a shard, and time a fill beside NumPy."""
    numba = importlib.metadata.version("numba")
    built_in = stamp.package() / kernel_files.BUILT_IN / kernel_files.VERSION
    count = len(list(built_in.iterdir())) if built_in.is_dir() else 0
    print(f"oceannb {onb.__version__}, Numba {numba}, NumPy {np.__version__}")
    print(f"CPU: {levels.host().name}, {onb.get_num_threads()} threads")
    print(f"Kernels that came with the package: {count}")
    devices = cuda.what_is_missing() or f"{onb.cuda.device_count()} device(s)"
    print(f"CUDA: {devices}")

    filler = onb.Filler.normal(0, 0.02, seed=1, stream="mlp.weight")
    whole = filler.fill(np.empty((768, 3072), np.float32))
    part = filler.new((768, 768), global_shape=whole.shape, offset=(0, 1536))
    is_equal = (part == whole[:, 1536:2304]).all()
    print(f"A shard equals its part of the whole, bit for bit: {is_equal}")

    array = np.ones(1 << 24, np.float32)
    generator = np.random.Generator(np.random.SFC64(1))
    ours = _best_time(lambda: filler.fill(array))
    theirs = _best_time(lambda: generator.standard_normal(dtype=np.float32, out=array))
    print(
        f"2^24 normal float32 values: {ours * 1e3:.1f} ms; "
        f"NumPy {theirs * 1e3:.1f} ms ({theirs / ours:.1f}x)"
    )


def _best_time(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=7))


def compile_groups(groups: list[str]) -> None:
    """Compile these groups of kernels into the cache, or all that can be if none is named."""
    has_torch = importlib.util.find_spec("torch") is not None
    if unknown := set(groups) - set(calls.GROUPS):
        raise SystemExit(f"there is no group {min(unknown)!r}, only {', '.join(calls.GROUPS)}")
    if "torch" in groups and not has_torch:
        raise SystemExit("the group 'torch' needs torch, which is not installed")
    folder = kernel_files.cache().writable
    if not folder:
        raise SystemExit("no folder for kernels can be written; set NUMBA_CACHE_DIR to one")
    if not groups:
        groups = [group for group in calls.GROUPS if has_torch or group != "torch"]
    compile_ahead(calls.jobs_of(groups))
    kernels = list(folder.glob(f"*{kernel_files.SUFFIX}"))
    print(f"{len(kernels)} kernels are in {folder}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m oceannb", description="Report on this machine.")
    commands = parser.add_subparsers(dest="command")
    command = commands.add_parser("compile", help="compile kernels now, into the cache")
    choices = ", ".join(calls.GROUPS)
    command.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {choices}; by default all")
    options = parser.parse_args()
    if options.command:
        compile_groups(options.groups)
    else:
        report()


if __name__ == "__main__":
    main()
