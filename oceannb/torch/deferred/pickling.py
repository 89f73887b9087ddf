"""Pickles of deferred tensors, which hold their histories and not their values."""

import importlib
import weakref
from typing import Any

import torch

from ...core.places import Place, place_of
from . import hooks
from .history import Version, ancestry
from .storages import Contents, contents_of, in_memory, is_replayable, new_storage
from .tensors import as_deferred, deferred_class

by_value: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""The entries of `state_dict`s, by `id`. A saved one is a checkpoint, which must hold values."""


def reduce_tensor(tensor: Any) -> Any:
    """`torch.save` keeps a storage shared, and `pickle` copies it for each tensor. To do as they
    do, each of ours is stood for by a real one: its memory, or else a single byte."""
    with hooks.unobserved():
        contents = contents_of(tensor)
        if not is_replayable(tensor):
            in_memory(tensor)
        if contents.version and contents.pickle_token is None:
            contents.pickle_token = torch.zeros(
                1, dtype=torch.uint8, device="cpu"
            ).untyped_storage()
        real = contents.pickle_token if contents.version else contents.memory
        stand_in = hooks.flat_view(real)
        # The earliest come first, so that pickle never has to follow a long chain.
        versions = ancestry(contents.version, lambda _: True) if contents.version else ()
        history = sorted(versions, key=lambda version: version.depth)
        storage = history, stand_in, contents.nbytes, contents.name, contents.build_mark
        view = tensor.dtype, place_of(tensor), tensor.is_conj(), tensor.is_neg()
    arguments = storage, view, tensor.plain_class, tensor.requires_grad
    return rebuild_tensor, arguments, vars(tensor) or None, None, None, set_attributes


def set_attributes(tensor: Any, attributes: dict[str, Any]) -> None:
    vars(tensor).update(attributes)


def rebuild_tensor(
    storage: tuple[list[Version], Any, int, str, int],
    view: tuple[Any, Place, bool, bool],
    plain_class: type,
    requires_grad: bool,
) -> Any:
    importlib.import_module(f"{__package__}.overrides")  # this process may have deferred nothing
    history, stand_in, nbytes, name, build_mark = storage
    with hooks.unobserved():
        real = stand_in.untyped_storage()
        if not hasattr(real, "deferred") or (shared := real.deferred()) is None:
            contents = Contents(nbytes, history[-1]) if history else Contents(nbytes, None, real)
            contents.name, contents.build_mark = name, build_mark
            shared = new_storage(contents, is_on_meta=True)
            real.deferred = weakref.ref(shared)
        return as_deferred(hooks.view_on(shared, *view), deferred_class(plain_class), requires_grad)
