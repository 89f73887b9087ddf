"""Long runs of every kind of call, with parameters that never repeat."""

import pytest

from .support import processes

CALLS = """
    import os, random, re, signal, threading, time, zlib
    F = onb.Filler
    def noise(k, *shape):
        return F.uniform(1, 2, seed=k).new(shape, "f4").numpy()
    def repeated_copy(k, n):
        dst, src = np.empty((n, k % 50 + 2), "f4"), noise(k, k % 50 + 2, n).T
        return [onb.copy(dst, src) for _ in range(3)][-1]
    def repeated_frames(k, n):
        size = k % 20 + 2
        samples, window, out = noise(k, n + size - 1), noise(k, size), np.empty((n, size), "f4")
        return [onb.frame(samples, size, 1, window=window, out=out) for _ in range(3)][-1]
    jobs = [
        lambda k, n: F.gamma(1 + k / 7, seed=k).new(n),
        lambda k, n: F.poisson(noise(k, n) * k, seed=k).new(n),
        lambda k, n: F.binomial(k + 1, 0.3, seed=k).new(n),
        lambda k, n: F.normal(k, seed=k).add_to(noise(k, n), k / 3),
        lambda k, n: onb.copy(np.empty(n, "f2"), noise(k, n), rounding="stochastic", seed=k),
        lambda k, n: onb.random.default_rng(k).permutation(n),
        lambda k, n: onb.random.default_rng(k).choice(9, n, p=(p := noise(k, 9) + 0.0) / p.sum()),
        lambda k, n: onb.pad(noise(k, n), k % 30, "reflect"),
        lambda k, n: onb.take(noise(k, n), [k % n, 0]),
        lambda k, n: onb.concatenate([noise(k, n), noise(k, k % 99)]),
        lambda k, n: onb.overlap_add(onb.frame(noise(k, n + 40), 32, k % 9 + 8, window="hann"), 8),
        repeated_copy,
        repeated_frames,
    ]
    def checksum(k, n):
        return zlib.crc32(np.ascontiguousarray(jobs[k % len(jobs)](k, n)))
"""


@pytest.mark.slow
def test_memory_is_flat():
    source = """
    def mebibytes_after(calls):
        for k in calls:
            checksum(k, 50 + k % 1999)
        return int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
    before = mebibytes_after(range(30_000))
    print(mebibytes_after(range(30_000, 130_000)) - before)
    """
    assert float(processes.run(CALLS + source)) < 5


@pytest.mark.exhaustive
def test_threads_forks_and_interrupts_at_once():
    source = """
    cases = [(k, n) for k in range(len(jobs)) for n in (70, 90_000)]
    expected, wrong, running = {case: checksum(*case) for case in cases}, [], True
    def check():
        case = random.choice(cases)
        wrong.extend([case] * (checksum(*case) != expected[case]))
    def keep_checking():
        while running:
            check()
    threading.excepthook = wrong.append
    sys.unraisablehook = lambda _: None
    threads = [threading.Thread(target=keep_checking) for _ in range(4)]
    for thread in threads:
        thread.start()
    def interrupt(*_):
        if armed:
            raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, interrupt)
    for turn in range(1000):
        try:
            armed = True
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 3e-3))
            check()
            armed = False
        except KeyboardInterrupt:
            armed = False
        if turn % 25 == 0:
            if (child := os.fork()) == 0:
                check(), check()
                os._exit(len(wrong))
            assert os.waitpid(child, 0)[1] == 0
    running = False
    for thread in threads:
        thread.join()
    print(wrong)
    """
    assert processes.run(CALLS + source, NUMBA_NUM_THREADS=4) == "[]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "F.gamma(0.5, seed=1).fill(out)",
        "F.binomial(1000, 0.3, seed=1).fill(out)",
        "F.permutation(seed=1).fill(out.view('i4'))",
        "F.normal(seed=1).add_to(out)",
        "onb.random.default_rng(1).beta(2, 5, out=out)",
        "onb.copy(out.view('f2')[:n], src, scale=3, rounding='stochastic', seed=1)",
        "onb.pad(src[:-6], 3, 'reflect', out=out)",
        "onb.concatenate(np.split(src, 8), out=out)",
        "onb.take(src.reshape(1024, -1), np.arange(1024)[::-1], 0, out=out.reshape(1024, -1))",
        "onb.frame(src[: n // 2 - 32], 64, 32, window=8.0, center=True, out=out.reshape(-1, 64))",
        "onb.overlap_add(src.reshape(-1, 64), 32, window='hann', out=out[: n // 2 + 32])",
    ],
)
def test_a_call_on_640_mebibytes_needs_no_memory_that_grows(call):
    source = """
    import re
    F = onb.Filler
    def mebibytes(field):
        return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
    for n in (16 << 20, 160 << 20):
        src, out = np.full(n, 2, "f4"), np.full(n, -9, "f4")
        open("/proc/self/clear_refs", "w").write("5")
        before = mebibytes("VmRSS")
        written = eval(sys.argv[1])
    print(mebibytes("VmHWM") - before, np.count_nonzero(np.asarray(written) == -9) / n)
    """
    extra, untouched = map(float, processes.run(source, call).split())
    assert extra < 16 and untouched < 1e-6
