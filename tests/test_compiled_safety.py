"""The generator's compiled methods leak nothing, and survive what a process may do to them."""

import gc
import sys
import threading
import tracemalloc

import numpy as np
import pytest

from oceannb.random import default_rng
from oceannb.random.methods import INSTALLED

from .support import processes
from .support.sweeps import sweep

DEADLINE = 120  # seconds, which leaves time to compile a kernel

_NUMBER, _ARRAY, _LIST, _SIZE = 1e-3 * 500, np.array([0.25, 0.75]), [0.5, 0.5], (3, 2)
_OBJECTS, _COUNTS = np.array([_NUMBER, _SIZE], object), np.array([700, 800], "i4")
CALLS = {
    "normal": [(_NUMBER,), (_ARRAY, _LIST, _SIZE), (_COUNTS, np.array(2))],
    "integers": [(10**9,), (_COUNTS, 999, None, "int16"), (9, 999, None, np.int32)],
    "choice": [(_OBJECTS,), (_LIST, _SIZE, True, _ARRAY), (999, 2, False), (2, None, True, _LIST)],
    "shuffle": [(_LIST,), (_OBJECTS,), (_COUNTS,)],
    "permutation": [(_OBJECTS,), (_LIST,), (9,)],
    "permuted": [(_OBJECTS,), (_LIST, 0)],
    "standard_normal": [(None, None, np.empty(2))],
    "dirichlet": [(_LIST, _SIZE)],
    "multinomial": [(_COUNTS, _LIST), (999, _ARRAY, _SIZE)],
    "multivariate_hypergeometric": [(_COUNTS, 999)],
}


def assert_leaks_nothing(call, rounds, watched):
    def counts():
        gc.collect()
        return [sys.getrefcount(x) for x in watched]

    for _ in range(100):
        call()
    before = counts()
    tracemalloc.start()
    for _ in range(rounds):
        call()
    gc.collect()
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # The rest of the process shares some of them, such as None.
    assert np.abs(np.subtract(counts(), before)).max() < rounds / 10 and kept < 16 * rounds


@pytest.mark.parametrize("rounds", sweep([20_000, 10**6], 20_000))
@pytest.mark.parametrize("name", sweep(CALLS, "normal", "shuffle"))
def test_no_reference_and_no_memory_leaks(name, rounds):
    INSTALLED[name].compile()
    rng = default_rng(1)
    method, given = getattr(rng, name), [x for call in CALLS[name] for x in call]
    dtypes = map(np.dtype, ("f8", "i8", "i4", "i2", object))
    watched = [*given, *dtypes, _NUMBER, _SIZE, None, 0, rng, rng.bit_generator.lock]
    each = rounds // len(CALLS[name])
    assert_leaks_nothing(lambda: [method(*call) for call in CALLS[name]], each, watched)


def test_nor_does_a_call_that_is_declined():
    INSTALLED["normal"].compile()
    rng, negative = default_rng(1), [1.0, -1.0]

    def refused():
        try:
            rng.normal(_LIST, negative, _SIZE)
        except ValueError:
            return
        raise AssertionError

    assert_leaks_nothing(refused, 3000, [_LIST, negative, _SIZE, rng])


def test_threads_share_out_the_same_draws():
    INSTALLED["normal"].compile()
    rng, firsts = default_rng(1), []

    def work(size):
        firsts.extend([rng.normal(size=size)[0] for _ in range(300)])

    interval, sizes = sys.getswitchinterval(), (1, 50, 30_000, 30_000)
    threads = [threading.Thread(target=work, args=(size,), daemon=True) for size in sizes]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(DEADLINE)
    finally:
        sys.setswitchinterval(interval)
    assert not any(thread.is_alive() for thread in threads)
    alone = default_rng(1)
    assert sorted(firsts) == sorted(alone.normal() for _ in range(1200))


BUSY = """
        import os, signal, threading
        from oceannb.random.methods import INSTALLED
        INSTALLED["normal"].compile()
        rng = onb.random.default_rng(1)
        def busy(rng):
            while True:
                rng.normal(), rng.normal(size=50_000)
"""


def run_with_busy(source):
    """Run a script that may use `busy`. The deadline ends that loop, and any wait in the script."""
    return processes.finish(processes.start(BUSY + source), DEADLINE)


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_forks_beside_a_thread_that_draws():
    source = """
        expected = onb.random.default_rng(1).normal(size=50_000)
        threading.Thread(target=busy, args=rng.spawn(1), daemon=True).start()
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(int((rng.normal(size=50_000) != expected).any()))
            print(os.waitpid(child, 0)[1])
    """
    assert run_with_busy(source).split() == ["0"] * 20


@pytest.mark.skipif(sys.platform == "win32", reason="needs interval timers")
def test_ctrl_c_leaves_the_generator_usable():
    source = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        rng.normal(), rng.normal(size=50_000)
        for turn in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + turn * 1e-6)
                busy(rng)
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=rng.normal, daemon=True)  # a held lock would stop it
        other.start(), other.join(20)
        rng.bit_generator.state = np.random.PCG64(1).state
        print(other.is_alive(), rng.normal() == onb.random.default_rng(1).normal())
    """
    assert run_with_busy(source) == "False True"


def test_calls_while_the_interpreter_exits():
    source = """
        import atexit
        class Last:
            def __del__(self, normal=rng.normal, write=os.write):
                write(1, b"%d" % normal(size=50).size)
        rng.normal(), rng.normal(size=50_000)
        sys.last = Last()  # it outlives every other module
        atexit.register(lambda: print(type(rng.normal()).__name__, flush=True))
        threading.Thread(target=busy, args=rng.spawn(1), daemon=True).start()
    """
    assert run_with_busy(source).split() == ["float", "50"]


def test_a_call_waits_for_the_bit_generators_lock():
    INSTALLED["normal"].compile()
    rng, values = default_rng(1), []
    expected = default_rng(1).normal()
    thread = threading.Thread(target=lambda: values.append(rng.normal()), daemon=True)
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.1)
        assert values == []
    thread.join(DEADLINE)
    assert values == [expected] and rng.normal() != expected
