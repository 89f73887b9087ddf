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
    patch = Patch(_turn_off)
    _turn_on(patch)
    return patch


class _ThreadState(threading.local):
    """Overrides the open patches while a thread recomputes a checkpoint.

    The recomputation must draw as its forward pass did, whatever has opened or closed since.
    """

    was_patched = False  # whether the forward pass ran under a patch
    ignored: frozenset[object] = frozenset()  # the patches open when the recomputation began


_this_thread = _ThreadState()
_patches: set[object] = set()  # those that are open
_users: set[object] = set()  # what needs the hooks: open patches, and running recomputations
_installed = contextlib.ExitStack()  # closing it removes the hooks


def _is_on() -> bool:
    """Whether this thread's operations are replaced.

    They are if a patch is open that the thread does not ignore, or it is repeating a patched pass.
    """
    return not _patches <= _this_thread.ignored or _this_thread.was_patched


def _replacements() -> dict[str, dispatch.Replacement]:
    fills = {
        name: quick.with_shortcut(name, general) for name, general in plain.REPLACEMENTS.items()
    }
    return fills | sampling.BY_ELEMENT | sampling.BY_ROW


_kernels = dispatch.Kernels(_replacements, _is_on)
dtensor_handlers = dispatch.DTensorHandlers(sharded.handle, sharded.REPLACEMENTS, _is_on)


def _turn_on(patch: object) -> None:
    _acquire(patch)
    _patches.add(patch)


def _turn_off(patch: object) -> None:
    _patches.discard(patch)
    _release(patch)


def _acquire(user: object) -> None:
    """Add a user of the hooks in torch, and install them if it is the first."""
    # The imports come first, so that none is made with the lock held.
    dispatch.require("torch.utils.checkpoint")
    has_dtensors = dispatch.require("torch").distributed.is_available()
    if has_dtensors:  # imported at once, since a later import would go unpatched
        dispatch.require("torch.distributed.tensor")
    with forks.state_lock, contextlib.ExitStack() as stack:
        if not _users:
            stack.enter_context(_kernels.replacing())
            stack.enter_context(dispatch.recomputations_wrapped(_on_save, _on_use))
            if has_dtensors:
                dtensor_handlers.install()
                stack.enter_context(dispatch.dtensor_factories_replaced(_is_on))
            _installed.enter_context(stack.pop_all())
        _users.add(user)


def _release(user: object) -> None:
    """Drop a user of the hooks, and remove them if it was the last."""
    with forks.state_lock:
        _users.discard(user)
        if not _users:
            _installed.close()


class _Recomputation:
    """Runs a checkpoint's function as its forward pass ran, patched or not, whatever is open."""

    def __init__(self, function: Callable[..., Any], was_patched: bool) -> None:
        self._function, self._was_patched = function, was_patched

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        user = object()
        outer = _this_thread.was_patched, _this_thread.ignored
        try:
            _acquire(user)
            _this_thread.was_patched, _this_thread.ignored = self._was_patched, frozenset(_patches)
            return self._function(*args, **kwargs)
        finally:
            _this_thread.was_patched, _this_thread.ignored = outer
            _release(user)


def as_if_patched(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it runs under a patch, which holds for the calling thread alone."""
    return _Recomputation(function, was_patched=True)


def _on_save(function: Callable[..., Any]) -> _Recomputation:
    return _Recomputation(function, _is_on())


def _on_use(function: Callable[..., Any]) -> _Recomputation:
    if isinstance(function, _Recomputation):
        return function
    # `_on_save` never saw it, so it was saved while no patch was open.
    return _Recomputation(function, was_patched=False)
