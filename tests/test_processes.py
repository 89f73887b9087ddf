"""What differs most between systems: new processes, files, and the floating-point mode."""

import textwrap
import zlib

import oceannb as onb

from .support import processes


def test_spawned_workers_fill_their_shards_and_share_a_cold_cache(tmp_path):
    source = """
        import multiprocessing, zlib, numpy as np, oceannb as onb
        def shard(filler, top):
            return filler.new((100, 999), "float16", global_shape=(300, 999), offset=(top, 0))
        if __name__ == "__main__":
            filler = onb.Filler.normal(seed=1)
            with multiprocessing.get_context("spawn").Pool(2) as pool:
                parts = pool.starmap(shard, [(filler, top) for top in (0, 100, 200)])
            print(zlib.crc32(np.concatenate([part.numpy() for part in parts])))
    """
    (tmp_path / "workers.py").write_text(textwrap.dedent(source))
    launch = "import subprocess; sys.exit(subprocess.call([sys.executable, sys.argv[1]]))"
    printed = processes.run(launch, tmp_path / "workers.py", NUMBA_CACHE_DIR=tmp_path / "cache")
    assert int(printed) == zlib.crc32(onb.Filler.normal(seed=1).new((300, 999), "float16").numpy())
    assert {file.suffix for file in (tmp_path / "cache").glob("*/*")} == {".kernel"}


def test_an_asynchronous_fill_ends_before_the_process_does(tmp_path):
    source = 'onb.Filler(7).fill_async(np.memmap(sys.argv[1], "int32", "w+", shape=5_000_000))'
    processes.run(source, tmp_path / "out")
    assert (tmp_path / "out").read_bytes()[-4] == 7


def test_a_functions_exception_passes_from_a_helper_thread():
    source = """
        def last_fails(index):
            if index == 99_999:
                raise KeyError("the last")
            return index
        try:
            onb.Filler.from_function(last_fails).new(100_000)
        except KeyError as error:
            print(error)
    """
    assert processes.run(source, NUMBA_NUM_THREADS=4) == "'the last'"


def test_the_callers_rounding_mode_is_neither_used_nor_changed():
    source = """
        import ctypes, platform
        c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        upward = {"AMD64": 0x200, "x86_64": 0x800}.get(platform.machine(), 1 << 22)
        def values():
            return onb.Filler.normal(seed=1).new(999).numpy().tobytes()
        usual, one = values(), 1.0
        c.fesetround(upward)
        print(values() == usual, one + 2.0**-60 > one)
    """
    assert processes.run(source) == "True True"
