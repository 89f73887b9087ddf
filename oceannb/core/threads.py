"""How many CPU threads oceannb may use.

The environment, the affinity and the quota are cached, since calls consult them and they are slow
to read.
"""

import contextlib
import contextvars
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .arguments import as_count

# The files that together hold a quota and its period, by file system: cgroups version 1, then 2.
_QUOTA_FILES = {"cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cgroup2": ("cpu.max",)}

_limit: int | None = None
_serial = contextvars.ContextVar("serial", default=False)


def set_num_threads(n: int) -> None:
    """Let oceannb use at most `n` threads. Numba's and torch's settings are left alone.

    `NUMBA_NUM_THREADS` caps the number that really run.
    """
    global _limit
    _limit = as_count(n, "the number of threads", least=1)


def get_num_threads() -> int:
    """Return the most threads that oceannb may use.

    By default it is `NUMBA_NUM_THREADS`, or else the CPU affinity, within a container's quota.
    """
    return _limit or _default_limit()


@functools.cache
def _default_limit() -> int:
    return numba_max_threads() if "NUMBA_NUM_THREADS" in os.environ else cores()


@functools.cache
def numba_max_threads() -> int:
    """Return the most threads that Numba would allow, without importing Numba."""
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return int(setting) if setting.isdecimal() and int(setting) else _affinity()


@functools.cache
def cores() -> int:
    """Return how many threads can really run at once, given the affinity and any quota."""
    return min(_affinity(), quota() or sys.maxsize)


def _affinity() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def quota(process: Path = Path("/proc/self")) -> int | None:
    """Return the cores that Linux's control groups allow a process, rounded up.

    `process` is its folder in `/proc`. Return None if there is no limit.
    """
    quotas = []
    with contextlib.suppress(OSError, ValueError):  # not Linux
        for folder, names in _cgroup_folders(process):
            with contextlib.suppress(OSError, ValueError):  # no such files, or a quota of "max"
                words = [word for name in names for word in (folder / name).read_text().split()]
                allowed, period = map(int, words)
                if allowed > 0:
                    quotas.append(math.ceil(allowed / period))
    return min(quotas, default=None)


def _cgroup_folders(process: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Yield the folder and quota files of each of a process's CPU cgroups, and of its ancestors."""
    group_by_type = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            group_by_type["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        fields = line.split(" ")
        root, mount, file_system = fields[3], fields[4], fields[-3]
        if file_system in group_by_type:
            # A container's mount may show only the part of the tree from `root` down.
            path_in_tree = group_by_type[file_system]
            group = path_in_tree.relative_to(root) if path_in_tree.is_relative_to(root) else Path()
            for folder in (group, *group.parents):
                yield mount / folder, _QUOTA_FILES[file_system]


def limit_for_this_thread() -> int:
    """Return the most threads that a call from this thread may use, ignoring Numba's limit."""
    if _serial.get():
        return 1
    return _limit or _default_limit()


@contextlib.contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's work on this thread, for callers that share out the cores themselves."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)
