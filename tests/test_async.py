import cProfile
import gc
import pstats
import threading
import weakref
from concurrent.futures import CancelledError

import numpy as np
import pytest

import oceannb as onb
from oceannb.engine.tasks import Task

from .support import processes
from .support.arrays import assert_same_bits
from .support.processes import DEADLINE

F = onb.Filler


@pytest.fixture
def stalled(monkeypatch):
    """Holds every fill back until the event is set, or someone waits for one."""
    gate, wait = threading.Event(), Task.wait
    monkeypatch.setattr(Task, "wait", lambda task: (gate.set(), wait(task)))
    Task(lambda: gate.wait(60)).start()
    yield gate
    gate.set()


def test_the_future_gives_the_target(device):
    target = onb.empty(50, 7, device=device)
    assert F.normal(seed=1).fill_async(target).result(60) is target
    assert_same_bits(target, F.normal(seed=1).new((50, 7)))


def test_operations_take_effect_in_order(stalled):
    tensor = onb.zeros(4)
    futures = [F(1).fill_async(tensor), F(2).fill_async(tensor[1:]), F(9).fill_async(onb.zeros(1))]
    assert not any(future.done() for future in futures)
    tensor[2:] = 3
    F(4).fill_async(tensor[3])
    assert tensor.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "read",
    [
        lambda t: t.numpy(),
        lambda t: t.clone().numpy(),
        lambda t: t.to_torch(),
        lambda t: t + 0,
        lambda t: t.flat,
        lambda t: onb.copy(np.empty(2), t),
        lambda t: onb.frame(t, 2, 1, window=[1, 1])[0],
        lambda t: F.copy_of(t).new(2),
        lambda t: [5, 5] if "5." in repr(t) else [],
    ],
)
def test_reading_waits(read, stalled):
    tensor = onb.zeros(2)
    F(5).fill_async(tensor)
    assert [float(x) for x in read(tensor)] == [5, 5]


def test_the_target_lives_until_it_is_filled(stalled):
    target = np.empty(9)
    alive, future = weakref.ref(target), F(3).fill_async(target)
    del target
    gc.collect()
    assert alive() is not None
    stalled.set()
    assert (future.result(60) == 3).all()


def test_a_cancelled_fill_writes_nothing(stalled):
    tensor = onb.zeros(2)
    assert F(1).fill_async(tensor).cancel()
    F(2).fill_async(tensor[1])
    assert tensor.tolist() == [0, 2]


def test_a_wait_may_time_out_or_be_cancelled(stalled):
    future = F(1).fill_async(onb.zeros(2))
    for seconds in (0, 0.01):
        with pytest.raises(TimeoutError):
            future.result(seconds)
    assert future.cancel() and future.cancelled() and future.done()
    with pytest.raises(CancelledError):
        future.result(DEADLINE)


def test_a_callback_may_read_the_tensor(stalled):
    tensor, seen, finished = onb.zeros(1), [], threading.Event()
    F(1).fill_async(tensor).add_done_callback(
        lambda _: (seen.append(tensor.item()), finished.set())
    )
    F(2).fill_async(tensor)
    stalled.set()
    assert finished.wait(60) and seen == [2]


@pytest.mark.exhaustive
def test_a_first_fill_may_outlast_the_main_thread(tmp_path):
    source = 'onb.Filler(7).fill_async(np.memmap(sys.argv[1], "int32", "w+", shape=5_000_000))'
    processes.run(source, tmp_path / "out", NUMBA_CACHE_DIR=tmp_path)
    assert (np.fromfile(tmp_path / "out", "int32") == 7).all()


def test_forks_and_exit_let_fills_finish(tmp_path):
    source = """
        import os
        tensor = onb.zeros(5_000_000)
        onb.Filler(1).fill_async(tensor)
        if os.fork() == 0:
            before = tensor.numpy().min()
            after = onb.Filler(2).fill_async(tensor).result(60)[0]
            os._exit(0 if before == 1 and after == 2 else 1)
        print(os.wait()[1])
        onb.Filler(7).fill_async(np.memmap(sys.argv[1], "int32", "w+", shape=5_000_000))
    """
    assert processes.run(source, tmp_path / "out") == "0"
    assert (np.fromfile(tmp_path / "out", "int32") == 7).all()


def test_a_long_queue_does_not_slow_other_calls(stalled):
    rows = onb.zeros(2000, 4)

    def calls_to_fill_and_read(row):
        profile = cProfile.Profile()
        profile.runcall(lambda: (F(1).fill_async(rows[row]), onb.ones(2).numpy()))
        return pstats.Stats(profile).total_calls

    calls = [calls_to_fill_and_read(row) for row in range(2000)]
    assert calls[-1] <= 2 * calls[9] and rows.numpy().min() == 1
