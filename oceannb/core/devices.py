"""Device names."""

import re
from typing import Any


class Device(str):
    """`"cpu"` or `"cuda:N"`. It is a string, so torch accepts it too."""

    __slots__ = ()

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def ordinal(self) -> int:
        """The N of `"cuda:N"`."""
        return int(self.partition(":")[2])


CPU = Device("cpu")


def cuda_device(ordinal: int) -> Device:
    return Device(f"cuda:{ordinal}")


def parse_device(spec: Any) -> Device | None:
    """The device that `spec` names, or None for a bare `"cuda"`: the current card."""
    if not isinstance(spec, str) and type(spec).__name__ != "device":
        raise TypeError(f"device must be a string or a torch.device, not {spec!r}")
    name = str(spec)
    if name in ("cpu", "cpu:0"):
        return CPU
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if match is None:
        raise ValueError(f"unknown device {name!r}; use 'cpu', 'cuda' or 'cuda:N'")
    return None if match[1] is None else cuda_device(int(match[1]))
