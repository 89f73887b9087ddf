"""Pickles of deferred tensors, which hold their histories and not their values.

Pickles must open in every later release, so the names in them are fixed: `rebuild_tensor`,
`set_attributes` and `PickledStorage` here, and `Version`, `RecordedCall`, `Ref`, `Settings` and
`Place`, with their fields. `tests/stored/deferred_0_3.pickle` holds them all.
"""

import importlib
import weakref
from typing import Any, NamedTuple

import torch

from ...core.places import Place, place_of
from . import hooks
from .history import Version, ancestry
from .storages import Contents, contents_of, in_memory, is_replayable, new_storage
from .tensors import as_deferred, deferred_class

by_value: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""The tensors that are pickled with their values, by `id`. They are the entries of `state_dict`s,
since a saved `state_dict` is a checkpoint."""


class PickledStorage(NamedTuple):
    """A storage's `Contents`, as a pickle holds them.

    `torch.save` keeps a storage shared among its tensors, and `pickle` copies it for each. To do
    as they do, a deferred storage has a real one as its stand-in: its memory, or else one byte.
    """

    history: list[Version]  # the earliest first, so that pickle never recurses down a long chain
    version: Version | None
    stand_in: Any  # a tensor of bytes
    nbytes: int
    name: str
    build_mark: int


def reduce_tensor(tensor: Any) -> Any:
    """Return the result of a deferred tensor's `__reduce_ex__`."""
    with hooks.unobserved():
        if not is_replayable(tensor):
            in_memory(tensor)
        storage = _pickled_storage(contents_of(tensor))
        view = tensor.dtype, place_of(tensor), tensor.is_conj(), tensor.is_neg()
    arguments = storage, *view, tensor.plain_class, tensor.requires_grad
    attributes = vars(tensor) or None
    return rebuild_tensor, arguments, attributes, None, None, set_attributes


def _pickled_storage(contents: Contents) -> PickledStorage:
    if version := contents.version:
        if contents.pickle_token is None:
            one_byte = torch.zeros(1, dtype=torch.uint8, device="cpu")
            contents.pickle_token = one_byte.untyped_storage()
        history = sorted(ancestry(version, lambda _: True), key=lambda x: x.depth)
        stand_in = hooks.flat_view(contents.pickle_token)
    else:
        history = []
        stand_in = hooks.flat_view(contents.memory)
    return PickledStorage(
        history, version, stand_in, contents.nbytes, contents.name, contents.build_mark
    )


def set_attributes(tensor: Any, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)


def rebuild_tensor(
    pickled: PickledStorage,
    dtype: Any,
    place: Place,
    is_conj: bool,
    is_neg: bool,
    plain_class: type,
    requires_grad: bool,
) -> Any:
    # This process may have deferred nothing yet, and so may not have registered the overrides.
    importlib.import_module(f"{__package__}.overrides")
    with hooks.unobserved():
        view = hooks.view_on(_rebuild_storage(pickled), dtype, place, is_conj, is_neg)
        return as_deferred(view, deferred_class(plain_class), requires_grad)


def _rebuild_storage(pickled: PickledStorage) -> Any:
    """Return the deferred storage for a stand-in. Tensors that share the one share the other."""
    real = pickled.stand_in.untyped_storage()
    storage = real.deferred() if hasattr(real, "deferred") else None
    if storage is None:
        contents = Contents(pickled.nbytes, pickled.version, None if pickled.version else real)
        contents.name = pickled.name
        contents.build_mark = pickled.build_mark
        storage = new_storage(contents, is_on_meta=True)
        real.deferred = weakref.ref(storage)
    return storage
