"""After `monkey.patch_all()`, threads are greenlets, which a kernel never yields to."""

import pytest

from .support import processes

PATCH = "from gevent import monkey; monkey.patch_all()"
STARTS = {
    "before the import": f"""
        for name in [name for name in sys.modules if name.startswith("oceannb")]:
            del sys.modules[name]
        {PATCH}
        import oceannb as onb""",
    "after the import": PATCH,
    "after use": f"onb.Filler.normal().fill_async(onb.empty(10**6)).result(); {PATCH}",
}


@pytest.mark.parametrize("start", STARTS)
def test_draws_sleeps_fills_forks_and_the_exit(start, tmp_path):
    source = f"""
        {STARTS[start]}
        import gevent, os, time
        from concurrent import futures
        def work(value):
            for size in (50_000, 5_000_000):
                assert 0.9 < onb.random.default_rng(1).normal(size=size).std() < 1.1
                time.sleep(0.01)
            filler, tensor, called = onb.Filler(value), onb.zeros(5_000_000), gevent.event.Event()
            assert filler.fill_async(tensor).result() is tensor
            assert futures.wait([filler.fill_async(tensor)]).done
            filler.fill_async(tensor).add_done_callback(lambda _: called.set())
            called.wait()
            return int(tensor.numpy().min())
        print(work(1), *[job.get() for job in [gevent.spawn(work, k) for k in (2, 3)]], flush=True)
        if (child := os.fork()) == 0:
            os._exit(work(4))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        onb.Filler(7).fill_async(np.memmap(sys.argv[1], "int32", "w+", shape=5_000_000))
    """
    process = processes.start(source, tmp_path / "out", NUMBA_NUM_THREADS=2)
    assert processes.finish(process, timeout=120).split() == ["1", "2", "3", "4"]
    assert (tmp_path / "out").read_bytes()[-4] == 7
