"""Deferred storages. The record is kept on the storage, so all views of it see each write.

A deferred storage is one of torch's, with no memory and with three attributes of ours: its
`contents`, whether it `is_on_meta`, and a `lease`. Several storages may carry the same contents,
as when a buffer is on `meta` in its model and on the CPU in a cache.
"""

import threading
import weakref
from typing import Any

import torch

from ...core.entry import entry
from ...core.places import Place, place_of
from . import hooks, leases
from .history import Ref, Source, Version, verify
from .replay import CPU, FinishedRegions, Replay, compute, with_recorded_layout

# Once reads have replayed this many calls, a storage's values cost less to keep than to compute.
_MOST_REPLAYED_CALLS = 64

lock = threading.RLock()
"""The lock that is held while any contents change."""


class Contents:
    """What a deferred storage holds: a `version` to compute, or else `memory` with the values."""

    def __init__(self, nbytes: int, version: Version | None, memory: Any = None) -> None:
        self.nbytes = nbytes
        self.version = version
        self.memory = memory  # a real storage
        self.name = ""  # for errors: the parameter or buffer that this is, or comes from
        self.build_mark = 0  # the history's mark when the build ended, or 0 for none
        self.cost = 0  # the bytes that the history keeps, roughly
        self.is_exposed = False  # whether the memory's address has been given out
        self.pickle_token: Any = None  # a real storage, which stands for this one in pickles
        self.storages: weakref.WeakSet[Any] = weakref.WeakSet()  # those that carry these contents
        # The deferred tensors on those storages, by `id`. Parameters are left out, as torch refuses
        # to swap a tensor that has a weak reference.
        self.views: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._replayed_calls = 0

    def copy(self) -> "Contents":
        """Return independent contents with the same values. A version is shared, not copied."""
        with lock, hooks.unobserved():
            if self.version:
                self.version.is_read = True
            memory = None if self.version else self.memory.clone()
            copy = Contents(self.nbytes, self.version, memory)
        copy.name = self.name
        copy.build_mark = self.build_mark
        return copy

    @entry
    def give_memory(self, device: Any = CPU, finished: FinishedRegions | None = None) -> Any:
        """Return the memory, after computing it if there is none. The history ends there.

        `finished` comes from `materialize`, which has verified all its histories beforehand.
        """
        with lock, hooks.unobserved():
            if version := self.version:
                if finished is None:
                    verify(version, set())
                count = self.nbytes // version.dtype.itemsize
                whole = version.place if version.place.size == count else Place((count,), (1,), 0)
                values = compute(Ref(version, whole), whole.strides, device, finished)
                self.memory = values.untyped_storage()
                self.version = None
            return self.memory

    def may_drop_memory(self) -> bool:
        """Return whether only deferred tensors reach the memory, so a version may replace it."""
        memory = self.memory
        is_private = memory.device == CPU and memory.resizable() and not self.is_exposed
        return is_private and not hooks.tensors_on(memory)

    @entry
    def read(self, tensor: Any) -> Any:
        """Return a plain tensor with the values of a view of these contents.

        Where it can, it computes a temporary for that view alone, and the storage stays deferred.
        """
        with lock, hooks.unobserved():
            if not tensor.numel():
                return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype)
            if self.version and is_replayable(tensor):
                verify(self.version, set())
                ref = Ref(self.version, place_of(tensor))
                replay = Replay(ref, CPU)
                self._replayed_calls += replay.call_count
                if self._replayed_calls <= _MOST_REPLAYED_CALLS:
                    return with_recorded_layout(replay.run(), ref)
        return hooks.view_like(tensor, self.give_memory())


def new_storage(contents: Contents, is_on_meta: bool) -> Any:
    """Return a storage with no memory, which carries `contents`."""
    storage = hooks.storage_without_memory(contents.nbytes)
    storage.contents = contents
    storage.is_on_meta = is_on_meta
    storage.lease = leases.take()
    contents.storages.add(storage)
    return storage


def contents_of(tensor: Any) -> Contents:
    return hooks.storage_of(tensor).contents


def is_on_meta(tensor: Any) -> bool:
    """Return whether a deferred tensor is part of a finished build, or was computed from one."""
    return hooks.storage_of(tensor).is_on_meta


def label_of(tensor: Any) -> str:
    """Return what an error calls a deferred tensor."""
    return contents_of(tensor).name or f"a deferred tensor of shape {tuple(tensor.shape)}"


def is_replayable(tensor: Any) -> bool:
    """Return whether a tensor views its storage's elements as they are.

    A view as another dtype does not, nor does one that torch negates or conjugates lazily.
    """
    version = contents_of(tensor).version
    is_flagged = tensor.is_conj() or tensor.is_neg()
    return not is_flagged and (version is None or version.dtype == tensor.dtype)


def in_memory(tensor: Any) -> Any:
    """Give a deferred tensor's storage memory if it has none, and return a plain view of that."""
    return hooks.view_like(tensor, contents_of(tensor).give_memory())


def source_of(tensor: Any) -> Source:
    """Return a `Ref` to a deferred tensor's present version, or else a view of its memory."""
    version = contents_of(tensor).version
    return Ref(version, place_of(tensor)) if version else in_memory(tensor)


def spoil(tensor: Any, fault: str) -> None:
    """Make each use of a tensor's values raise `fault`, until all of its storage is overwritten.

    If something else can reach its memory, uses cannot be caught, so this raises at once.
    """
    contents = contents_of(tensor)
    with lock:
        if not contents.version and not contents.may_drop_memory():
            raise ValueError(fault)
        contents.version = Version(place_of(tensor), tensor.dtype, fault=fault)
        contents.memory = None
