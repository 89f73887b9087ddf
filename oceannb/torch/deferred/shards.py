"""The overrides for `DTensor`s whose shards are deferred."""

from typing import Any

import torch

from ...interop import dtensors, gathered
from .. import patch, plain, sharded
from .history import sources_in
from .leases import override
from .methods import ON_META, device_property
from .tensors import is_deferred, local_part


def _handle_dtensors(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run an operation on `DTensor`s with deferred shards as the patch would.

    Return None for other `DTensor`s, which passes the call on.
    """
    tensors = sources_in([args, kwargs])
    if not any(map(_has_a_deferred_shard, tensors)):
        return None
    target = tensors[0]
    is_draw = operation.__name__ in plain.RECIPES and len(tensors) == 1
    if not is_draw or gathered.origin_of(target) or not target.numel():
        return sharded.handle(operation, *args, **kwargs)
    # The draw is recorded for the whole tensor, and only the shard's part of it is ever computed.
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
    def _device_property(original: Any) -> Any:
        return device_property(original.__name__)

    @override(patch.dtensor_handlers, "first")
    def _first_handler(original: Any) -> Any:
        patch.dtensor_handlers.install()
        return _handle_dtensors
