"""What a subclass cannot see from its own methods. These hold while any deferred tensor lives."""

import functools
from typing import Any

import torch
from torch import nn

from .. import dtensors, gathered, patch, plain, sharded
from . import hooks, leases, pickling
from .callers import ForOthersThanTorch
from .history import sources_in
from .leases import override
from .materializing import fill_in, named_tensors
from .methods import ON_META, whereabouts
from .recording import has_storage
from .storages import in_memory
from .tensors import (
    DeferredTensor,
    deferred_class,
    is_deferred,
    is_late,
    local_part,
    on_own_memory,
    thread,
    wrapped,
)


def _as_parameter(kind: Any, data: Any, requires_grad: bool) -> Any:
    """torch would give it the data's class, and not `kind`. None for data that is not ours."""
    kind = getattr(kind, "plain", kind) if issubclass(kind, DeferredTensor) else kind
    with hooks.without_function_modes():
        if is_deferred(data):
            view = hooks.view_like(data, hooks.storage_of(data))
        elif thread.build and type(data) is torch.Tensor and thread.build.has_made(data):
            view = on_own_memory(data, is_on_meta=False)
        else:
            return None
    return wrapped(view, deferred_class(kind), requires_grad)


@override(nn.Parameter, "__new__")
def _new_parameter(original: Any) -> Any:
    def new(cls: Any, data: Any = None, requires_grad: bool = True) -> Any:
        made = _as_parameter(cls, data, requires_grad)
        return original(cls, data, requires_grad) if made is None else made

    return staticmethod(new)


@override(torch.Tensor, hooks.MAKE_SUBCLASS)
def _make_subclass(original: Any) -> Any:
    def make(cls: Any, data: Any, require_grad: bool = False, **options: Any) -> Any:
        if is_deferred(data) and issubclass(cls, nn.Parameter):
            return _as_parameter(cls, data, require_grad)
        data = in_memory(data) if is_deferred(data) else data
        return original(cls, data, require_grad, **options)

    return ForOthersThanTorch(make, original)


@override(torch.Tensor, "data")
def _data(original: Any) -> Any:
    """A plain tensor would take a deferred one's storage, and crash on its missing memory."""

    def set_data(tensor: Any, values: Any) -> None:
        if is_deferred(values):
            values = in_memory(values)
            if thread.build:  # as for a lazy module's parameter, which is the build's own
                thread.build.accept(values)
        original.__set__(tensor, values)

    return property(original.__get__, set_data)


@override(nn.Module, hooks.SAVE_TO_STATE_DICT)
def _save_to_state_dict(original: Any) -> Any:
    @functools.wraps(original)
    def save(module: Any, destination: Any, prefix: str, keep_vars: bool) -> None:
        original(module, destination, prefix, keep_vars)
        for name in () if keep_vars else hooks.own_tensors(module):
            if is_late(entry := destination.get(prefix + name)):
                pickling.by_value[id(local_part(entry))] = local_part(entry)

    return save


def _has_late_tensors(module: Any, recurse: bool = True) -> bool:
    return any(is_late(tensor) for *_, tensor in named_tensors(module, recurse))


@override(nn.Module, "to")
def _to(original: Any) -> Any:
    @functools.wraps(original)
    def to(module: Any, *args: Any, **kwargs: Any) -> Any:
        device, dtype, memory_format = hooks.parse_to(*args, **kwargs)
        is_like_deferred = any(map(is_late, sources_in([args, kwargs])))
        if device is None or not _has_late_tensors(module):
            return original(module, *args, **kwargs)
        # The cast comes first, so that only its result takes memory.
        formats = {} if memory_format is None else {"memory_format": memory_format}
        original(module, dtype=dtype, **formats)
        if is_like_deferred:
            return module
        if device.type != "meta":
            fill_in(module, device)
        return original(module, *args, **kwargs)

    return to


@override(nn.Module, "cpu", "cuda")
def _move(original: Any) -> Any:
    @functools.wraps(original)
    def move(module: Any, *args: Any, **kwargs: Any) -> Any:
        if _has_late_tensors(module):
            named = next(iter([*args, *kwargs.values()]), None)
            fill_in(module, original.__name__ if named is None else named)
        return original(module, *args, **kwargs)

    return move


@override(nn.Module, "to_empty")
def _to_empty(original: Any) -> Any:
    @functools.wraps(original)
    def to_empty(module: Any, *, device: Any, recurse: bool = True) -> Any:
        tensors = [local_part(tensor) for *_, tensor in named_tensors(module, recurse)]
        if not any(is_deferred(x) or hasattr(x, _KEEPS_VALUES) for x in _with_storages(tensors)):
            return original(module, device=device, recurse=recurse)
        if device is None or torch.device(device).type == "meta" or thread.build:
            return module
        lease = leases.take()
        fill_in(module, device, recurse=recurse)
        for *_, tensor in named_tensors(module, recurse):
            if not recurse:  # a tied tensor will be met again, in its other module
                setattr(local_part(tensor).untyped_storage(), _KEEPS_VALUES, lease)
        return hooks.apply_to_tensors(module, lambda x: x.to(device), recurse)

    return to_empty


_KEEPS_VALUES = "oceannb_lease"


def _with_storages(tensors: list[Any]) -> list[Any]:
    return [x if is_deferred(x) or not has_storage(x) else x.untyped_storage() for x in tensors]


@override(nn.init, "sparse_")
def _sparse(original: Any) -> Any:
    """Its permutations are drawn into new plain tensors, which no deferred one sees."""

    @functools.wraps(original)
    def sparse_(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        function = patch.as_if_patched(original) if is_late(tensor) else original
        return function(tensor, *args, **kwargs)

    return sparse_


def _handle_dtensors(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`DTensor`s with deferred shards are treated as under the patch. Others are passed on."""
    tensors = sources_in([args, kwargs])
    if not any(map(_has_a_deferred_shard, tensors)):
        return None
    target = tensors[0]
    is_draw = operation.__name__ in plain.RECIPES and len(tensors) == 1
    if not is_draw or gathered.origin_of(target) or not target.numel():
        return sharded.handle(operation, *args, **kwargs)
    with sharded.overwriting(target) as (local, block):
        whole = operation(local.new_empty(target.shape), *args[1:], **kwargs)
        local.copy_(sharded.cut(whole, local, block))
    return target


def _has_a_deferred_shard(tensor: Any) -> bool:
    if not dtensors.is_dtensor(tensor):
        return False
    origin = gathered.origin_of(tensor)
    return is_deferred(local_part(origin.base if origin else tensor))


if torch.distributed.is_available():
    from torch.distributed.tensor import DTensor

    @override(DTensor, *ON_META)
    def _whereabouts(original: Any) -> Any:
        return whereabouts(original.__name__)

    @override(patch.dtensor_handlers, "first")
    def _first_handler(original: Any) -> Any:
        patch.dtensor_handlers.install()
        return _handle_dtensors
