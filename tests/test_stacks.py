"""Threads with small stacks: the user's, and ours after `threading.stack_size`."""

import pytest

from .support import processes

DRAWS = """
        import threading, zlib
        from concurrent.futures import ThreadPoolExecutor
        def draws():
            rng, sums = onb.random.default_rng(1), []
            for n in (5, 256, 257, 100_000):
                a = np.linspace(0.1, 40, n)
                sums += map(zlib.crc32, [rng.beta(a, a[::-1]), rng.poisson(a)])
            return sums
        def in_a_thread(kibibytes, work):
            threading.stack_size(kibibytes * 1024)
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(work).result()
"""


@pytest.mark.exhaustive
def test_array_parameters_in_a_small_thread():
    """The first run fills the cache, if need be: LLVM's code generator does not fit in 64 KiB."""
    source = "        print(in_a_thread(int(sys.argv[1]), draws))"
    roomy, small = (processes.run(DRAWS + source, size, NUMBA_NUM_THREADS=4) for size in (128, 64))
    assert small == roomy


@pytest.mark.exhaustive
def test_the_whole_catalogue_in_a_small_thread():
    source = """
        from tests.support.catalogue import checksums
        print(checksums() == in_a_thread(64, checksums))
    """
    assert processes.run(DRAWS + source) == "True"


def test_our_own_threads_have_room_and_the_setting_stays():
    source = """
        threading.stack_size(32 * 1024)
        shared = draws()
        onb.Filler.beta(2, 5).fill_async(np.empty(10**6)).result()
        onb.set_num_threads(1)
        print(shared == draws(), threading.stack_size())
    """
    assert processes.run(DRAWS + source, NUMBA_NUM_THREADS=4) == "True 32768"
