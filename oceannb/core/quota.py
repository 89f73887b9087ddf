"""The CPU time that Linux's control groups allow this process, as in a container."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

# Together they hold a quota and its period, by the type of file system: version 1, then 2.
_FILES = {"cgroup": ("cpu.cfs_quota_us", "cpu.cfs_period_us"), "cgroup2": ("cpu.max",)}


def cores(process: Path = Path("/proc/self")) -> int | None:
    """The least quota of its groups and those above them, rounded up. None if there is none."""
    quotas = []
    with contextlib.suppress(OSError, ValueError):  # not Linux
        for folder, names in _groups(process):
            with contextlib.suppress(OSError, ValueError):  # no such files, or a quota of "max"
                words = [word for name in names for word in (folder / name).read_text().split()]
                quota, period = map(int, words)
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)


def _groups(process: Path) -> Iterator[tuple[Path, tuple[str, ...]]]:
    own = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        fields = line.split(" ")
        root, mount, kind = fields[3], fields[4], fields[-3]
        if kind in own:
            # A container's mount may show only the part of the tree from `root` down.
            group = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            for folder in (group, *group.parents):
                yield mount / folder, _FILES[kind]
