"""The settings of torch that change an operation's bits, and so are recorded with it."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

_LEAST_NORMAL = sys.float_info.min


class Settings(NamedTuple):
    default_dtype: Any
    threads: int
    matmul_precision: str
    uses_onednn: bool
    flushes_subnormals: bool


def current() -> Settings:
    onednn = torch.backends.mkldnn
    return Settings(
        torch.get_default_dtype(),
        torch.get_num_threads(),
        onednn.matmul.fp32_precision,
        onednn.enabled,
        _LEAST_NORMAL / 2 == 0,  # torch has no getter for flushing
    )


@contextlib.contextmanager
def restored(settings: Settings | None) -> Iterator[None]:
    """Apply recorded settings for a while. Only what differs is set, and then set back."""
    present = current()
    recorded = settings or present
    try:
        _change(present, recorded)
        yield
    finally:
        _change(recorded, present)


def _change(old: Settings, new: Settings) -> None:
    if new.default_dtype != old.default_dtype:
        torch.set_default_dtype(new.default_dtype)
    if new.threads != old.threads:
        torch.set_num_threads(new.threads)
    if new.matmul_precision != old.matmul_precision:
        torch.backends.mkldnn.matmul.fp32_precision = new.matmul_precision
    if new.uses_onednn != old.uses_onednn:
        torch.backends.mkldnn.enabled = new.uses_onednn
    if new.flushes_subnormals != old.flushes_subnormals:
        torch.set_flush_denormal(new.flushes_subnormals)
