"""Who is told that a deferred tensor is on `meta`. This is the one place that looks at callers.

Libraries take `meta` to mean that there are no values. They skip an initialisation, a load or a
scatter, or draw new weights over the old. A deferred tensor does have values, so they are told
that it is on the CPU. The user's own code, and sharding, which would move it to a device, hear
`meta`. A few callers need something done for them first.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...core.places import place_of
from . import hooks, ranks
from .history import Version
from .materializing import materialize_module
from .storages import Contents, contents_of, label_of, new_storage, spoil
from .tensors import appears_on_meta, as_deferred, is_deferred, local_part

_HEAR_CPU = tuple(
    f"{package}."
    for package in """
        oceannb torch torchvision transformers peft accelerate timm diffusers safetensors
        lightning lightning_fabric pytorch_lightning
    """.split()  # noqa: SIM905
)
_HEAR_META = (
    "torch.distributed.fsdp.",
    "torch.distributed.pipelining.",
    "torch.distributed.tensor._api.distribute_tensor",
    "torch.distributed.tensor._api._FromTorchTensor.",
    "transformers.modeling_utils.ModuleUtilsMixin.device",
)
_MOST_FRAMES = 3  # between a function of `_SPECIAL` and its question


def is_told_meta(tensor: Any, frame: FrameType | None) -> bool:
    """`frame` is that of the code that asks where the tensor is."""
    if frame is None or not appears_on_meta(tensor):
        return appears_on_meta(tensor)
    asker = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
    if not asker.startswith(_HEAR_CPU):
        return True
    for distance in range(0 if asker.startswith("oceannb.") else _MOST_FRAMES):
        special, most_frames = _SPECIAL.get(frame.f_code.co_qualname, (None, 0))
        if special and distance < most_frames:
            return special(tensor, frame.f_locals)
        if (frame := frame.f_back) is None:
            break
    return asker.startswith(_HEAR_META)


class ForOthersThanTorch:
    """A static method that torch does not see, as its compiler knows the original by identity."""

    def __init__(self, replacement: Callable[..., Any], original: Callable[..., Any]) -> None:
        self._replacement, self._original = replacement, original

    def __get__(self, instance: Any, owner: Any = None) -> Callable[..., Any]:
        is_torch = str(sys._getframe(1).f_globals.get("__name__")).startswith("torch.")
        return self._original if is_torch else self._replacement


def _loading(tensor: Any, names: dict[str, Any]) -> bool:
    """With `assign=True` the tensor is about to lose this name, so it may keep no other."""
    is_replaced = names["assign_to_params_buffers"] and tensor is names["param"]
    if is_replaced and not is_deferred(local_part(names["input_param"])):
        local = local_part(tensor)
        fault = (
            f"{label_of(local)} was replaced by load_state_dict(assign=True), which broke its tie; "
            "load without assign=True, or tie the weights again"
        )
        with hooks.unobserved():
            contents = Contents(contents_of(local).nbytes, Version(place_of(local), local.dtype))
            local.data = as_deferred(hooks.view_like(local, new_storage(contents, is_on_meta=True)))
            spoil(local, fault)
    return False


def _scattering(output: Any, names: dict[str, Any]) -> bool:
    """If each rank has the same record of the whole, it takes its own part, and nothing is sent."""
    mesh, axis, parts = names["mesh"], names["mesh_dim"], names["scatter_list"]
    if not ranks.hold_the_same(parts, mesh, axis):
        return False
    output.detach().copy_(parts[mesh.get_local_rank(axis)].detach())
    return True


def _broadcasting(tensor: Any, names: dict[str, Any]) -> bool:
    return ranks.hold_the_same([tensor], names["mesh"], names["mesh_dim"])


def _replicating(tensor: Any, names: dict[str, Any]) -> bool:
    """DDP's C++ keeps the tensors that it is given, so they must be the final ones."""
    materialize_module(names["module"], None)
    return False


def _setting_up_fabric(tensor: Any, names: dict[str, Any]) -> bool:
    """After `to_empty`, Fabric would draw the values anew."""
    materialize_module(names["module"], names["device"])
    return False


def _distributing_a_checkpoint(tensor: Any, names: dict[str, Any]) -> bool:
    """Whole tensors are about to be sent here, and a loan of a shard would keep each alive."""
    materialize_module(names["model"], None, compares_ranks=False)
    return False


def _flattening(tensor: Any, names: dict[str, Any]) -> bool:
    """FSDP1 would draw the values anew too, unless it has been told how to give them."""
    if names["param_init_fn"] is not None:
        return True
    materialize_module(names["fully_sharded_module"], "cpu")
    return False


_SPECIAL: dict[str, tuple[Callable[[Any, dict[str, Any]], bool], int]] = {
    "Module._load_from_state_dict": (_loading, 1),
    "mesh_scatter": (_scattering, 1),
    "mesh_broadcast": (_broadcasting, 1),
    "DistributedDataParallel.__init__": (_replicating, 2),
    "_materialize_distributed_module": (_setting_up_fabric, 3),
    "_load_model_state_dict": (_distributing_a_checkpoint, 1),
    "_init_param_handle_from_module": (_flattening, 3),
}
"""Each takes the tensor and the function's local variables, and gives the answer. The number is
how many frames from the question that function may be."""
