"""Keeps the errors of asynchronous fills that no caller has seen, with the memory they spoiled.

A record must not outlive that memory, since its address will be used again.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core.overlap import share_bytes
from ..core.view import View
from ..interop.torch_views import TorchLender, is_tensor


class _Failure(NamedTuple):
    error: BaseException
    memory: View  # it has no owner, so that it keeps nothing alive
    is_alive: Callable[[], bool]


# Keyed by the error's id. The thread of fills takes no lock, so each change is one built-in call.
_failures: dict[int, _Failure] = {}


def record(error: BaseException, view: View) -> None:
    memory = View(view.address, view.shape, view.strides, view.dtype, None)
    _failures[id(error)] = _Failure(error, memory, _liveness_test(view.owner))


def forget(error: BaseException) -> None:
    _failures.pop(id(error), None)


def any_left() -> bool:
    """Drop the records whose memory has gone, and return whether any remain."""
    for failure in list(_failures.values()):
        if not failure.is_alive():
            forget(failure.error)
    return bool(_failures)


def raise_for(view: View) -> None:
    """Raise the oldest error of any memory that the view touches, and forget that error."""
    for key, (error, memory, is_alive) in _failures.copy().items():
        if not (is_alive() and share_bytes(memory, view)):
            continue
        if _failures.pop(key, None) is not None:  # unless another thread has just raised it
            error.add_note("An earlier fill_async raised this, and left the array half written.")
            try:
                raise error
            finally:
                del error  # its traceback holds this frame, and so the view


def _liveness_test(owner: Any) -> Callable[[], bool]:
    """Return a function that says whether an owner's memory is still allocated.

    An array or tensor may go before the memory that it views, so it is followed to its base.
    """
    if isinstance(owner, TorchLender) or is_tensor(owner):
        storage = owner.untyped_storage() if is_tensor(owner) else owner.storage
        return functools.partial(_starts_at, weakref.ref(storage), storage.data_ptr())
    if isinstance(owner, np.ndarray):
        if owner.base is None:
            array = weakref.ref(owner)
            return lambda: array() is not None
        exported = getattr(owner.base, "view", None)  # a `View`, if `as_ndarray` made the array
        return _liveness_test(exported.owner if isinstance(exported, View) else owner.base)
    # A buffer or a DLPack capsule does not tell when its memory goes, so the test keeps it alive.
    return lambda: owner is not None


def _starts_at(reference: Callable[[], Any], start: int) -> bool:
    """Return whether a torch storage still has its memory, which it loses if it is resized."""
    storage = reference()
    return storage is not None and storage.data_ptr() == start
