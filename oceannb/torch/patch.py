"""`patch_torch`: torch's random operations, run by oceannb."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from ..core import forks
from ..core.patches import Patch
from . import dispatch, plain, quick, sampling, sharded


def patch_torch() -> Patch:
    """Run torch's random operations on oceannb, in every thread, with torch's meanings.

    That lasts until the `with` block ends, or the result's `close()` is called. Patches nest.
    Each operation takes its seed and stream from its `generator=`, or else from its device's
    default generator. A `DTensor` gets its shard of the values that one process would draw.
    """
    patch = Patch(turn_off)
    turn_on(patch)
    return patch


class _Thread(threading.local):
    """Set while a checkpoint is recomputed, which must draw as its forward pass did."""

    was_patched = False
    ignored: frozenset[object] = frozenset()


_thread = _Thread()
_patches: set[object] = set()
_users: set[object] = set()  # the patches, and the recomputations
_installed = contextlib.ExitStack()


def _is_on() -> bool:
    return not _patches <= _thread.ignored or _thread.was_patched


def _replacements() -> dict[str, dispatch.Replacement]:
    fills = {
        name: quick.with_shortcut(name, general) for name, general in plain.REPLACEMENTS.items()
    }
    return fills | sampling.BY_ELEMENT | sampling.BY_ROW


_kernels = dispatch.Kernels(_replacements, _is_on)
dtensor_handlers = dispatch.DTensorHandlers(sharded.handle, sharded.REPLACEMENTS, _is_on)


def turn_on(patch: object) -> None:
    _acquire(patch)
    _patches.add(patch)


def turn_off(patch: object) -> None:
    _patches.discard(patch)
    _release(patch)


def _acquire(user: object) -> None:
    dispatch.require("torch.utils.checkpoint")  # no import is made with the lock held
    has_dtensors = dispatch.require("torch").distributed.is_available()
    if has_dtensors:  # imported now, since a later import would go unpatched
        dispatch.require("torch.distributed.tensor")
    with forks.state, contextlib.ExitStack() as stack:
        if not _users:
            stack.enter_context(_kernels.replacing())
            stack.enter_context(dispatch.recomputations_wrapped(_saved, _as_saved))
            if has_dtensors:
                dtensor_handlers.install()
                stack.enter_context(dispatch.dtensor_factories_replaced(_is_on))
            _installed.enter_context(stack.pop_all())
        _users.add(user)


def _release(user: object) -> None:
    with forks.state:
        _users.discard(user)
        if not _users:
            _installed.close()


class _Recomputation:
    """A checkpoint's function, patched if its forward pass was, whatever is open when it runs."""

    def __init__(self, function: Callable[..., Any], was_patched: bool) -> None:
        self._function, self._was_patched = function, was_patched

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        user, outer = object(), (_thread.was_patched, _thread.ignored)
        try:
            _acquire(user)
            _thread.was_patched, _thread.ignored = self._was_patched, frozenset(_patches)
            return self._function(*args, **kwargs)
        finally:
            _thread.was_patched, _thread.ignored = outer
            _release(user)


def as_if_patched(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, run under a patch that holds for its own thread alone."""
    return _Recomputation(function, True)


def _saved(function: Callable[..., Any]) -> _Recomputation:
    return _Recomputation(function, _is_on())


def _as_saved(function: Callable[..., Any]) -> _Recomputation:
    """A bare function was saved while no patch was open."""
    return function if isinstance(function, _Recomputation) else _Recomputation(function, False)
