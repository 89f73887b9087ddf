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
    """Make later work on `then` wait for the work so far on `first`, without blocking the host."""
    event = _record_event(first)
    try:
        checked(driver.cuStreamWaitEvent(then, event, 0))
    finally:
        driver.cuEventDestroy(event)


@functools.lru_cache(maxsize=256)
def _stream_object(device: str, stream: int) -> Any:
    """Wrap a handle for `cuda.core`. Each launch needs one, so they are cached, card by card."""
    return Stream.from_handle(stream)


def launch(
    kernels: Sequence[Loaded], words: Sequence[int], target: View, sources: Sequence[View]
) -> None:
    """Launch kernels on the target's stream.

    They run after the work so far on the sources' streams, and before any later work on those.
    """
    target_stream = target.stream or LEGACY
    others = set()
    for source in sources:
        source_stream = source.stream or LEGACY
        if source_stream != target_stream:
            others.add(source_stream)
    with active(target.device):
        if target_stream == LEGACY or others:
            for stream in (target_stream, *others):
                refuse_capture(stream, "work on oceannb's own memory, or on another stream's")
        for other in others:
            order(other, target_stream)
        for start, fixed_words in kernels:
            start(_stream_object(target.device, target_stream), *words, *fixed_words)
        for other in others:
            order(target_stream, other)


def move_bytes(dst: View, src: View) -> None:
    """Copy a dense view between the host and a card, on the card view's stream, and wait."""
    on_card = src if dst.device is CPU else dst
    copy = driver.cuMemcpyDtoHAsync if on_card is src else driver.cuMemcpyHtoDAsync
    stream = on_card.stream or LEGACY
    with active(on_card.device):
        refuse_capture(stream, "a transfer to or from the host")
        checked(copy(dst.address, src.address, dst.nbytes, stream))
        checked(driver.cuStreamSynchronize(stream))


def waiter(view: View) -> Callable[[], None]:
    """Return a function that waits for the work so far on a view. Any thread may call it, once."""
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
