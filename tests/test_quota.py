"""More threads allowed, or more CPUs seen, than there are cores to run them."""

import pytest

from oceannb.core.threads import quota

from .support import processes

V1 = "30 25 0:26 {root} {top}/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
V2 = "31 25 0:27 {root} {top}/unified rw - cgroup2 cgroup2 rw\n"


def v1(folder, microseconds):
    folder = f"cpu,cpuacct/{folder}"
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": 100000}


def v2(folder, microseconds):
    return {f"unified/{folder}/cpu.max": f"{microseconds} 100000"}


def make_process(top, groups, root, files):
    mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + (V1 + V2).format(root=root, top=top)
    for name, text in (files | {"cgroup": groups, "mountinfo": mounts}).items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{text}".strip() + "\n")
    return top


@pytest.mark.parametrize(
    "groups, root, files, cores",
    [
        ("0::/", "/", v2("", 200000), 2),
        ("0::/", "/", v2("", 10000), 1),
        ("0::/", "/", v2("", "max"), None),
        ("0::/a/b/c", "/", v2("a", 250000) | v2("a/b", 800000) | v2("a/b/c", "max"), 3),
        ("0::/a", "/", v2("a", 400000) | v2("other", 100000), 4),
        ("3:cpuset:/x\n2:cpu,cpuacct:/a/b\n0::/", "/", v1("a", 200000) | v1("a/b", -1), 2),
        ("2:cpu,cpuacct:/", "/", v1("", -1), None),
        ("2:cpu,cpuacct:/docker/id", "/docker/id", v1("", 300000), 3),
        ("2:cpu,cpuacct:/docker/id/a", "/docker/id", v1("", 300000) | v1("a", 100000), 1),
    ],
)
def test_quotas(groups, root, files, cores, tmp_path):
    assert quota(make_process(tmp_path, groups, root, files)) == cores


def test_a_system_without_control_groups(tmp_path):
    assert quota(tmp_path) is None


@pytest.mark.parametrize(
    "setting, threads",
    [("", "2 2"), ("onb.set_num_threads(5)", "5 5"), ("os.environ[NAME] = '64'", "64 64")],
)
def test_the_default_count_keeps_to_a_quota(setting, threads, tmp_path):
    source = f"""
        import functools, os, pathlib
        from oceannb.core import threads
        threads.quota = functools.partial(threads.quota, pathlib.Path(sys.argv[1]))
        os.sched_getaffinity = lambda _: range(64)
        os.environ.pop(NAME := "NUMBA_NUM_THREADS", None)
        {setting}
        from oceannb.backends.cpu.schedule import threads_allowed
        print(onb.get_num_threads(), threads_allowed(100))
    """
    assert processes.run(source, make_process(tmp_path, "0::/", "/", v2("", 200000))) == threads


def test_helpers_without_a_core_sleep_at_once():
    source = """
        import time
        from oceannb.backends.cpu import pool
        pool.cores, pool._WATCHED_TURNS = lambda: 2, 2**62
        onb.randn(300_000), onb.randn(300_000)
        sleepers = pool._state[pool.word_of(pool.PoolState, "sleepers") :]
        while not sleepers[2:4].all():
            time.sleep(0.01)
        print(sleepers[1])
    """
    assert processes.finish(processes.start(source, NUMBA_NUM_THREADS=4), timeout=120) == "0"
