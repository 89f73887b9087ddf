"""Launches and transfers, in order with the other work on the arrays that they touch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver
from cuda.core import Stream

from ....core.view import CPU, View
from ..launches import Loaded
from .contexts import LEGACY, active, checked, refuse_capture

_UNTIMED = int(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING)


def _record_event(stream: int) -> Any:
    event = checked(driver.cuEventCreate(_UNTIMED))
    checked(driver.cuEventRecord(event, stream))
    return event


def order(first: int, then: int) -> None:
    """Make later work on one stream wait for the work so far on another. The host goes on."""
    event = _record_event(first)
    try:
        checked(driver.cuStreamWaitEvent(then, event, 0))
    finally:
        driver.cuEventDestroy(event)


@functools.lru_cache(maxsize=256)
def _stream_object(device: str, stream: int) -> Any:
    return Stream.from_handle(stream)


def launch(
    kernels: Sequence[Loaded], words: Sequence[int], target: View, sources: Sequence[View]
) -> None:
    """On the target's stream, after the work so far on the sources' and before their next."""
    own = target.stream or LEGACY
    others = set()
    for source in sources:
        if (other := source.stream or LEGACY) != own:
            others.add(other)
    with active(target.device):
        if own == LEGACY or others:
            for stream in (own, *others):
                refuse_capture(stream, "work on oceannb's own memory, or on another stream's")
        for other in others:
            order(other, own)
        for start, fixed_words in kernels:
            start(_stream_object(target.device, own), *words, *fixed_words)
        for other in others:
            order(own, other)


def move_bytes(dst: View, src: View) -> None:
    """Copy packed views between the host and a card, on the card's stream, and wait."""
    remote = src if dst.device is CPU else dst
    copy = driver.cuMemcpyDtoHAsync if remote is src else driver.cuMemcpyHtoDAsync
    stream = remote.stream or LEGACY
    with active(remote.device):
        refuse_capture(stream, "a transfer to or from the host")
        checked(copy(dst.address, src.address, dst.nbytes, stream))
        checked(driver.cuStreamSynchronize(stream))


def waiter(view: View) -> Callable[[], None]:
    """A function, for any thread to call once, that waits for the work so far on a view."""
    stream = view.stream or LEGACY
    with active(view.device):
        event = _record_event(stream)

    def wait() -> None:
        with active(view.device):
            try:
                checked(driver.cuEventSynchronize(event))
            finally:
                driver.cuEventDestroy(event)

    return wait
