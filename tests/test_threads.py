"""The same bits on 16 threads, with proof that several of them ran."""

import json

import pytest

from .support import processes
from .support.sweeps import sweep

RUNS = [("default", 19), ("default", 1), ("workqueue", 1)]  # a layer, and every how-manyth filler
MANY = """
        import json, re
        from oceannb.backends.cpu import planner, pool, schedule
        asked, allowed = [], schedule.threads_allowed
        schedule.threads_allowed = lambda wanted: asked.append(allowed(wanted)) or asked[-1]
"""


@pytest.mark.parametrize("case", sweep(RUNS, RUNS[0]), ids=str)
def test_every_filler_on_sixteen_threads(case):
    layer, every = case
    source = """
        from tests.support.catalogue import CASES, SHAPE, checksum
        schedule._WORTH_SHARING = schedule._WORTH_A_THREAD = 1e-3
        schedule._LEAST_CHUNK = 10
        planner._LEAST_BYTES = 64
        report = {}
        for name, filler in list(CASES.items())[:: int(sys.argv[1])]:
            shape = SHAPE if re.search("convolution|integer ar|varying n", name) else (6000, 48)
            sums = set()
            for threads in (1, 16, 16):
                onb.set_num_threads(threads)
                asked.clear()
                sums.add(checksum(filler.new(shape)))
            report[name] = len(sums), max(asked, default=1)
        print(json.dumps(report))
    """
    report = json.loads(
        processes.run(MANY + source, every, NUMBA_NUM_THREADS=16, NUMBA_THREADING_LAYER=layer)
    )
    assert {name: found for name, found in report.items() if found != [1, 16]} == {}


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_several_threads_really_run(layer):
    source = """
        import ctypes, math
        symbol = "PyThread_get_thread_ident", ctypes.pythonapi
        this_thread = ctypes.CFUNCTYPE(ctypes.c_ulong)(symbol)
        def whose(index):
            x = float(index)
            for _ in range(200):
                x = math.sin(x)
            return this_thread() + (x > 1)
        print(len(set(onb.Filler.from_function(whose).new(100_000, "int64").tolist())))
    """
    assert int(processes.run(source, NUMBA_NUM_THREADS=16, NUMBA_THREADING_LAYER=layer)) > 1


@pytest.mark.exhaustive
def test_copies_and_updates_on_sixteen_threads():
    source = """
        values = np.random.default_rng(1).normal(size=(130, 170, 190))
        for order in [(0, 1, 2), (2, 1, 0), (1, 0, 2)]:
            src = values.transpose(order)
            assert (onb.copy(np.empty(src.shape), src, scale=2) == src * 2).all()
            assert (onb.Filler(1).add_to(src.copy("K")) == src + 1).all()
        print(min(asked))
    """
    assert processes.run(MANY + source, NUMBA_NUM_THREADS=16) == "16"


def test_threads_are_in_proportion_to_the_work():
    source = """
        onb.randn(66_000), onb.randn(10**7)
        print(*asked)
    """
    assert processes.run(MANY + source, NUMBA_NUM_THREADS=128).split()[:2] == ["2", "128"]


def test_numbas_limit_holds_for_short_calls_and_long_ones():
    source = """
        import numba
        numba.set_num_threads(3)
        onb.randn(500_000), onb.randn(10**7)
        print(*set(asked), numba.get_num_threads())
    """
    assert processes.run(MANY + source, NUMBA_NUM_THREADS=16) == "3 3"


def test_callers_that_meet_at_the_helpers_each_get_their_own_work_done():
    source = """
        import time
        from concurrent.futures import ThreadPoolExecutor
        def counts(k):
            array = np.zeros(150_000 + 1000 * k, "f4")
            for _ in range(300):
                onb.Filler(k).add_to(array)
            return bool((array == 300 * k).all())
        with ThreadPoolExecutor(5) as callers:
            print(all(callers.map(counts, range(1, 21))), min(asked) > 1)
        sleepers = pool._state[pool.word_of(pool.PoolState, "sleepers") :]
        while not sleepers[1 : max(asked)].all():  # the helpers go to sleep
            time.sleep(0.01)
    """
    assert processes.run(MANY + source, NUMBA_NUM_THREADS=4) == "True True"
