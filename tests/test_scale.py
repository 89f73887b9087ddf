"""Large arrays, files, and long runs of mixed calls."""

import os

import numpy as np
import pytest

import oceannb as onb

from .support import processes
from .support.arrays import assert_same_bits

F = onb.Filler

MEMORY = """
    import re
    def mebibytes(field):
        return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
"""


def test_a_memmap_is_filled_in_place(tmp_path):
    F.normal(seed=1).fill(
        np.memmap(tmp_path / "x", "f4", "w+", offset=6, shape=(300, 1000))
    ).flush()
    assert_same_bits(np.fromfile(tmp_path / "x", "f4", offset=6), F.normal(seed=1).new(300_000))
    with pytest.raises(ValueError, match="read-only"):
        F.zero().fill(np.memmap(tmp_path / "x", mode="r"))


@pytest.mark.slow
def test_a_file_of_more_than_two_to_the_32_elements(tmp_path):
    side, filler = 65_600, F.uniform(0, 256, seed=1)
    big = filler.fill(np.memmap(tmp_path / "big", "u1", "w+", shape=(side, side)))
    for row in (0, 2**31 // side, 2**32 // side, side - 1):
        expected = filler.new((1, side), "u1", global_shape=big.shape, offset=(row, 0))
        assert_same_bits(big[row : row + 1], expected)
    turned = onb.copy(np.empty_like(big, subok=False), big.T)
    assert_same_bits(turned[::997, ::13], big.T[::997, ::13])
    assert_same_bits(filler.fill(turned.T)[::997, ::13], big[::997, ::13])
    os.remove(tmp_path / "big")


def test_fills_and_copies_need_no_memory_that_grows():
    source = """
    def work(a, b):
        onb.Filler.normal(seed=1).fill(a.T)
        onb.Filler.window("hann").fill(a.reshape(-1))
        onb.copy(b, a.T)
        onb.copy(a[:, :2000], a[:, 2000:])
    work(np.ones((4000, 4000), "f4"), np.ones((4000, 4000), "f2"))
    pair = np.ones((40_000, 4000), "f4"), np.ones((4000, 40_000), "f2")
    open("/proc/self/clear_refs", "w").write("5")
    before = mebibytes("VmRSS")
    work(*pair)
    print(mebibytes("VmHWM") - before)
    """
    assert float(processes.run(MEMORY + source)) < 16


@pytest.mark.exhaustive
def test_memory_is_flat_over_many_different_calls():
    source = """
    def calls(first, count):
        for k in range(first, first + count):
            tensor = onb.Filler.normal(k, seed=k).new((k % 61 + 17, k % 59 + 17))
            tensor.T.contiguous().fill(k)
            onb.Filler.zero().fill_async(onb.windows.gaussian(k % 999 + 2, k + 1.0)).result()
    calls(0, 5000)
    before = mebibytes("VmRSS")
    calls(5000, 20_000)
    print(mebibytes("VmRSS") - before)
    """
    assert float(processes.run(MEMORY + source)) < 5


@pytest.mark.exhaustive
def test_mixed_calls_from_threads_with_forks_between():
    source = """
        import os, zlib
        from concurrent.futures import ThreadPoolExecutor
        F = onb.Filler
        jobs = [
            lambda n: F.normal(seed=n).new((n, 33)),
            lambda n: F.uniform(seed=n).fill_async(onb.empty(33, n).T).result(),
            lambda n: onb.arange(n * 40).reshape(n, 40).T.half(),
            lambda n: onb.frame(onb.linspace(0, 1, 50 * n), 40, 9, window=onb.hann_window(40)),
        ]
        def checksum(k):
            return zlib.crc32(jobs[k % 4]((1, 70, 9000)[k % 3]).numpy().tobytes())
        with ThreadPoolExecutor(6) as pool:
            results = [pool.submit(checksum, k) for k in range(3000)]
            for k in range(0, 3000, 150):
                expected = results[k + 11].result()
                if (child := os.fork()) == 0:
                    os._exit(checksum(k + 11) != expected)
                assert os.waitpid(child, 0)[1] == 0
        print(len({(k % 12, result.result()) for k, result in enumerate(results)}))
    """
    assert processes.run(source) == "12"
