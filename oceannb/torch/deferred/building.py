"""`deferred_init`: runs a build under the recorder, and leaves its records on the modules."""

import collections
import contextlib
import gc
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ..patch import patch_torch
from ..places import place_of
from . import hooks
from .history import Record, Ref, Source
from .recording import MemoryGuard, Recorder, flat_view

RECORDS = "_oceannb_records"
"""A module's attribute, with a record for each local name. Sharding replaces the tensors, and
wrappers change the full names."""
RECORD = "_oceannb_record"
"""A tensor's own, which goes first, with its count of writes. It follows a later tie."""

SHARED: weakref.WeakKeyDictionary[Any, Record] = weakref.WeakKeyDictionary()
"""Each `meta` storage that several tensors view, with the record of all of it."""

_MOST_SALVAGED_BYTES = 1 << 28


def built(build: Callable[[], Any]) -> Any:
    recorder, is_elsewhere = Recorder(), torch.get_default_device().type != "cpu"
    on_the_cpu = torch.device("cpu") if is_elsewhere else contextlib.nullcontext()
    try:
        with (
            hooks.without_dispatch_modes(),
            patch_torch(),
            on_the_cpu,
            MemoryGuard(recorder),
            recorder,
        ):
            model = build()
        if not isinstance(model, torch.nn.Module):
            raise TypeError(f"build must return a torch.nn.Module, not {type(model).__name__}")
        with hooks.unobserved():
            _move_to_meta(model, recorder)
    except BaseException:
        # The traceback holds the half-built model, for which there may be no room.
        _give_values(recorder, _MOST_SALVAGED_BYTES)
        raise
    if recorder.deferred:
        gc.collect()  # some may be garbage
    _give_values(recorder, float("inf"))
    return model


def _give_values(recorder: Recorder, budget: float) -> None:
    """To the deferred storages that are still alive, from the smallest."""
    with hooks.unobserved():
        for storage in sorted(recorder.deferred, key=lambda storage: storage.nbytes()):
            whole, budget = flat_view(storage, torch.uint8), budget - storage.nbytes()
            if budget == float("inf") or (budget >= 0 and hooks.is_untouched(whole)):
                recorder.make_real(whole)


def _move_to_meta(model: Any, recorder: Recorder) -> None:
    owners = [(x, *item) for x in model.modules() for item in hooks.own_tensors(x).items()]
    owners = [owner for owner in owners if recorder.has_made(owner[2])]
    by_storage: dict[Any, dict[int, Any]] = collections.defaultdict(dict)
    for _, _, tensor in owners:
        by_storage[tensor.untyped_storage()][id(tensor)] = tensor
    outlines: dict[int, Any] = {}
    for storage, tensors in by_storage.items():
        outlines |= _outlines(storage, list(tensors.values()), recorder)
    for module, name, tensor in owners:
        outline = outlines[id(tensor)]
        vars(module)[RECORDS] = {**vars(module).get(RECORDS, {}), name: vars(outline)[RECORD][0]}
        if outline is not tensor:
            hooks.replace_buffer(module, name, outline)


def _outlines(storage: Any, tensors: list[Any], recorder: Recorder) -> dict[int, Any]:
    """What takes the place of each tensor of a storage, by its `id`."""
    if not all(map(recorder.is_plain_view, tensors)):
        recorder.make_real(tensors[0])

    def source_of(tensor: Any) -> Source:
        version = recorder.version_of(tensor)
        return Ref(version, place_of(tensor)) if version else tensor.detach()

    shared, outlines = torch.UntypedStorage(storage.nbytes(), device="meta"), {}
    if len(tensors) > 1:
        whole = flat_view(storage, tensors[0].dtype)
        SHARED[shared] = Record(tuple(whole.shape), source_of(whole))
    for tensor in tensors:
        record, (shape, strides, offset) = (
            Record(tuple(tensor.shape), source_of(tensor)),
            place_of(tensor),
        )
        outline = flat_view(shared, tensor.dtype).set_(shared, offset, shape, strides)
        if isinstance(tensor, torch.nn.Parameter):
            hooks.become(tensor, outline)
            outline = tensor
        else:  # a buffer may also be held elsewhere, as in a cache, and there it keeps its values
            vars(outline.requires_grad_(tensor.requires_grad)).update(vars(tensor))
        vars(outline)[RECORD] = record, hooks.writes_to(outline)
        outlines[id(tensor)] = outline
    return outlines
