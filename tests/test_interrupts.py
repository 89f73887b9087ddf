"""Ctrl-C and signal handlers, at any moment."""

import pytest

from .support import processes

WORK = """
        import os, random, signal, time, zlib
        filler, tensor = onb.Filler.normal(seed=1), onb.zeros(150_000)
        expected = zlib.crc32(filler.new(150_000).numpy())
        filler.fill_async(tensor).result()
        def in_a_child(check):
            if (child := os.fork()) == 0:
                os._exit(0 if check() else 1)
            return os.waitpid(child, 0)[1] == 0
        def is_right():
            return zlib.crc32(filler.fill_async(tensor).result(60).numpy()) == expected
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_ctrl_c_at_random_moments(layer):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        armed, futures = False, []
        def interrupt(*_):
            if armed:
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = lambda _: None
        random.seed(1)
        for _ in range(3000):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 5e-4))
                futures.append(filler.fill_async(tensor))
                futures[-1].done(), tensor[0].item(), futures[-1].result()
                filler.fill(tensor), onb.randn(3)
                armed = False
            except KeyboardInterrupt:
                armed = False
            except RuntimeError as error:  # Python's own Condition.wait
                armed = False
                assert "un-acquired" in str(error)
        assert all(future.result(60) is tensor for future in futures)
        with ThreadPoolExecutor(1) as other:
            assert other.submit(in_a_child, is_right).result(60)
            other.submit(onb.randn, 3).result(60)
        print(is_right())
    """
    assert processes.run(WORK + source, NUMBA_THREADING_LAYER=layer) == "True"


def test_ctrl_c_in_a_forks_wait():
    source = """
        large, parents = onb.zeros(1 << 24), onb.Filler.uniform(seed=1).new(1)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for value in range(1, 9):
            onb.manual_seed(1)
            for _ in range(20):
                filler.fill_async(large)
            onb.Filler(value).fill_async(large)
            signal.setitimer(signal.ITIMER_REAL, 0.005)
            assert in_a_child(lambda: large.numpy().min() == value and onb.rand(1) != parents)
        print(is_right())
    """
    assert processes.run(WORK + source) == "True"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
@pytest.mark.parametrize("action", ["in_a_child(is_right)", "tensor.numpy().std() > 0.99"])
def test_a_signal_handler_during_fills(action, layer):
    source = f"""
        results, other = [], onb.zeros(300_000)
        def handle(*_):
            results.append({action})
            if len(results) < 60:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 2e-3))
        signal.signal(signal.SIGALRM, handle)
        signal.setitimer(signal.ITIMER_REAL, 1e-3)
        while len(results) < 60:
            filler.fill_async(tensor), onb.Filler.normal().fill(other), tensor[0].item()
        print(all(results))
    """
    assert processes.run(WORK + source, NUMBA_THREADING_LAYER=layer) == "True"


def test_ctrl_c_stops_a_very_slow_function():
    source = """
        import math, os, signal, threading, time
        def slow(index):
            x = float(index)
            for _ in range(300_000):
                x = math.sin(x)
            return 2 + x
        filler, target = onb.Filler.from_function(slow), np.zeros(3000, np.uint8)
        for _ in range(2):
            onb.ones(10**7)  # Python ignores a Ctrl-C that comes while LLVM compiles a helper
        def interrupt():
            while not target[0]:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            filler.fill(target)
        except KeyboardInterrupt:
            print(np.count_nonzero(target) < 300, onb.ones(10**7).numpy().min())
    """
    assert processes.run(source, NUMBA_NUM_THREADS=2) == "True 1.0"
