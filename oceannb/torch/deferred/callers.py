"""Who is told that a deferred tensor is on `meta`. This is the one place that looks at callers.

Libraries take `meta` to mean that there are no values. They skip an initialisation, a load or a
scatter, or draw new weights over the old. A deferred tensor does have values, so they are told
that it is on the CPU. The user's own code is told `meta`, and so is sharding, which would otherwise
move the tensor to a device.

A few functions need something done for them first, and asking where a tensor is gives the only
chance to do it. Each has a *handler*, which takes the tensor and that function's local variables,
and returns whether to say `meta`.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from ...core.places import place_of
from . import hooks, ranks
from .history import Version
from .materializing import materialize_module
from .storages import Contents, contents_of, label_of, new_storage, spoil
from .tensors import appears_on_meta, as_deferred, is_deferred, local_part

# These are prefixes of a caller's module and qualified name. The second set overrules the first.
_TOLD_CPU = (
    "oceannb.",
    "torch.",
    "torchvision.",
    "transformers.",
    "peft.",
    "accelerate.",
    "timm.",
    "diffusers.",
    "safetensors.",
    "lightning.",
    "lightning_fabric.",
    "pytorch_lightning.",
)
_TOLD_META = (
    "torch.distributed.fsdp.",
    "torch.distributed.pipelining.",
    "torch.distributed.tensor._api.distribute_tensor",
    "torch.distributed.tensor._api._FromTorchTensor.",
    "transformers.modeling_utils.ModuleUtilsMixin.device",
)


def is_told_meta(tensor: Any, frame: FrameType | None) -> bool:
    """Return whether the code in `frame`, which asks where a tensor is, is told `meta`.

    A handler may run first, so the tensor may have memory by the time this returns.
    """
    if not appears_on_meta(tensor):
        return False
    if frame is None:
        return True
    caller = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    if not caller.startswith(_TOLD_CPU):
        return True
    if caller.startswith("oceannb."):
        return False
    for distance in range(_MOST_FRAMES):
        handler = _HANDLERS.get(frame.f_code.co_qualname)
        if handler and distance < handler.frames:
            return handler.answer(tensor, frame.f_locals)
        frame = frame.f_back
        if frame is None:
            break
    return caller.startswith(_TOLD_META)


class HiddenFromTorch:
    """A descriptor that replaces a static method for all callers but torch itself.

    torch's compiler knows the original by its identity.
    """

    def __init__(self, replacement: Callable[..., Any], original: Callable[..., Any]) -> None:
        self._replacement, self._original = replacement, original

    def __get__(self, instance: Any, owner: Any = None) -> Callable[..., Any]:
        is_torch = str(sys._getframe(1).f_globals.get("__name__")).startswith("torch.")
        return self._original if is_torch else self._replacement


def _on_load(tensor: Any, variables: dict[str, Any]) -> bool:
    """Spoil a tensor that `load_state_dict(assign=True)` is about to replace.

    If it is tied, it lives on under its other names, where it would have the wrong values.
    """
    is_replaced = variables["assign_to_params_buffers"] and tensor is variables["param"]
    if is_replaced and not is_deferred(local_part(variables["input_param"])):
        local = local_part(tensor)
        fault = (
            f"{label_of(local)} was replaced by load_state_dict(assign=True), which broke its tie; "
            "load without assign=True, or tie the weights again"
        )
        with hooks.unobserved():
            # It moves to a storage of its own first, since other views keep their values.
            blank = Contents(contents_of(local).nbytes, Version(place_of(local), local.dtype))
            local.data = as_deferred(hooks.view_like(local, new_storage(blank, is_on_meta=True)))
            spoil(local, fault)
    return False


def _on_scatter(output: Any, variables: dict[str, Any]) -> bool:
    """Take this rank's own part if all ranks have the same record of the whole.

    torch is then told `meta`, so it sends nothing.
    """
    mesh, axis, parts = variables["mesh"], variables["mesh_dim"], variables["scatter_list"]
    if not ranks.hold_the_same(parts, mesh, axis):
        return False
    output.detach().copy_(parts[mesh.get_local_rank(axis)].detach())
    return True


def _on_broadcast(tensor: Any, variables: dict[str, Any]) -> bool:
    """Say `meta`, so that torch sends nothing, if all ranks have the same record."""
    return ranks.hold_the_same([tensor], variables["mesh"], variables["mesh_dim"])


def _on_ddp(tensor: Any, variables: dict[str, Any]) -> bool:
    """Materialise the module, since DDP's C++ keeps the tensors that it is given."""
    materialize_module(variables["module"], None)
    return False


def _on_fabric_setup(tensor: Any, variables: dict[str, Any]) -> bool:
    """Materialise the module, since Fabric would call `to_empty` and then draw the values anew."""
    materialize_module(variables["module"], variables["device"])
    return False


def _on_distributed_load(tensor: Any, variables: dict[str, Any]) -> bool:
    """Materialise the model before a checkpoint's whole tensors are sent to this rank.

    A deferred shard would borrow its part of each, and so keep the whole tensor alive.
    """
    materialize_module(variables["model"], None, compares_ranks=False)
    return False


def _on_fsdp1(tensor: Any, variables: dict[str, Any]) -> bool:
    """Materialise the module, since FSDP1 would draw the values of a `meta` one anew.

    If FSDP1 has a `param_init_fn`, it is told `meta`, and calls that function instead.
    """
    if variables["param_init_fn"] is not None:
        return True
    materialize_module(variables["fully_sharded_module"], "cpu")
    return False


class _Handler(NamedTuple):
    answer: Callable[[Any, dict[str, Any]], bool]
    frames: int  # how far up the stack its function may be. At 1, that function itself asks.


_HANDLERS = {
    "Module._load_from_state_dict": _Handler(_on_load, frames=1),
    "mesh_scatter": _Handler(_on_scatter, frames=1),
    "mesh_broadcast": _Handler(_on_broadcast, frames=1),
    "DistributedDataParallel.__init__": _Handler(_on_ddp, frames=2),
    "_materialize_distributed_module": _Handler(_on_fabric_setup, frames=3),
    "_load_model_state_dict": _Handler(_on_distributed_load, frames=1),
    "_init_param_handle_from_module": _Handler(_on_fsdp1, frames=3),
}
"""The handlers, by the qualified names of their functions."""
_MOST_FRAMES = max(handler.frames for handler in _HANDLERS.values())
