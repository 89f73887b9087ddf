"""`deferred_init`: runs a build under the recorder, and puts its model's tensors on `meta`."""

import contextlib
import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ..patch import patch_torch
from . import hooks, leases, overrides  # noqa: F401 (importing `overrides` registers them)
from .functions import FunctionMode
from .history import mark_of
from .materializing import give_memory, named_tensors
from .recording import Build
from .replay import CPU
from .storages import Contents, contents_of, is_on_meta, new_storage
from .tensors import (
    DeferredTensor,
    as_deferred,
    deferred_class,
    is_deferred,
    local_part,
    this_thread,
)


def build_deferred(build: Callable[[], Any]) -> Any:
    recorder = Build()
    outer_build = this_thread.build
    lease = leases.take()
    is_elsewhere = torch.get_default_device().type != "cpu"
    on_the_cpu = CPU if is_elsewhere else contextlib.nullcontext()
    try:
        this_thread.build = recorder
        with hooks.without_dispatch_modes(), patch_torch(), on_the_cpu, FunctionMode(), recorder:
            model = build()
    finally:
        this_thread.build = outer_build
        del lease  # a traceback would keep it
    if not isinstance(model, nn.Module):
        raise TypeError(f"build must return a torch.nn.Module, not {type(model).__name__}")
    with hooks.unobserved():
        _put_on_meta(model, recorder)
        _give_memory_to_the_rest(recorder)
    return model


def _put_on_meta(model: Any, recorder: Build) -> None:
    """Name and mark the model's parameters and buffers, and put them on `meta`.

    The plain tensors that the build made become deferred ones that hold their memory. Plain
    tensors from before the build are left alone.
    """
    contents_by_memory: dict[Any, Contents] = {}
    new_buffers: dict[int, Any] = {}  # by the `id` of the old one, so that ties hold
    # Parameters come first, as each takes all the views of its storage to meta with it.
    found = sorted(named_tensors(model), key=lambda x: not isinstance(x[-1], nn.Parameter))
    for full_name, owner, name, tensor in found:
        local = local_part(tensor)
        is_sharded = local is not tensor
        if is_deferred(local):
            contents = contents_of(local)
        elif recorder.has_made(tensor):
            memory = tensor.untyped_storage()
            contents = Contents(memory.nbytes(), None, memory)
            contents = contents_by_memory.setdefault(memory, contents)
        else:
            continue
        if not contents.name:
            if not is_sharded:  # a shard's history differs from rank to rank
                contents.build_mark = _mark(contents)
            contents.name = full_name

        if isinstance(tensor, nn.Parameter) or is_sharded:
            _put_parameter_on_meta(local, contents)
            hooks.set_own_tensor(owner, name, tensor)  # TorchScript's C++ holds its own reference
        elif type(tensor) is torch.Tensor or (is_deferred(tensor) and not is_on_meta(tensor)):
            # A buffer may also be held elsewhere, as in a cache, and there it stays on the CPU.
            if id(tensor) not in new_buffers:
                buffer = _view_on_meta(tensor, contents, DeferredTensor)
                vars(buffer).update(vars(tensor))
                new_buffers[id(tensor)] = buffer
            hooks.set_own_tensor(owner, name, new_buffers[id(tensor)])


def _put_parameter_on_meta(parameter: Any, contents: Contents) -> None:
    """Put a parameter and its gradient on `meta`. It stays the same object."""
    gradient = parameter.grad if parameter.is_leaf else None
    if not is_deferred(parameter):  # it was a lazy module's, or was given a small tensor's data
        cls = deferred_class(type(parameter))
        hooks.become(parameter, _view_on_meta(parameter, contents, cls), cls)
        parameter.grad = gradient
    for tensor in filter(is_deferred, (parameter, gradient)):
        hooks.storage_of(tensor).is_on_meta = True


def _view_on_meta(tensor: Any, contents: Contents, cls: type) -> Any:
    """Return a deferred tensor like this one, on a new `meta` storage that carries `contents`."""
    view = hooks.view_like(tensor, new_storage(contents, is_on_meta=True))
    return as_deferred(view, cls, tensor.requires_grad)


def _mark(contents: Contents) -> int:
    if contents.version:
        return contents.version.mark
    return mark_of(hooks.flat_view(contents.memory))


def _give_memory_to_the_rest(recorder: Build) -> None:
    """Compute the tensors that outlive the build, and share no storage with a parameter."""

    def rest() -> list[Any]:
        alive = map(hooks.keep_alive, recorder.tensors.values())
        return [x for x in alive if is_deferred(x) and not is_on_meta(x)]

    if any(contents_of(x).version for x in rest()):
        gc.collect()  # some may be garbage, which need not be computed
    for tensor in rest():
        if is_deferred(tensor):  # it may have got memory with another view of its storage
            give_memory(tensor, CPU)
