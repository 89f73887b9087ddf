"""`materialize`: checks every `meta` tensor of a module, and then computes each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from tqdm.auto import tqdm

from ...core.entry import entry
from ...core.places import Place, packed, place_of
from ...interop import dtensors
from . import hooks, ranks
from .history import Ref, Version, verify
from .predicting import meta_like
from .replay import CPU, FinishedRegions, compute, origin_of
from .storages import contents_of, is_on_meta, is_replayable
from .tensors import become_plain, is_deferred, local_part

_LEAST_BYTES_TO_CUT = 1 << 20  # a smaller storage is computed whole, however little of it is seen

NamedTensor = tuple[str, Any, str, Any]
"""A parameter's or buffer's full name, its module, its name in that module, and the tensor."""


class _Pending(NamedTuple):
    """A tensor that is about to get memory."""

    name: str
    tensor: Any
    local: Any  # the tensor, or its shard
    device: Any

    @property
    def is_sharded(self) -> bool:
        return self.local is not self.tensor


def named_tensors(module: Any, recurse: bool = True) -> Iterator[NamedTensor]:
    """Yield a module's parameters and buffers. A tied one comes once for each of its owners."""
    owners = module.named_modules() if recurse else [("", module)]
    for prefix, owner in owners:
        for name, tensor in hooks.own_tensors(owner).items():
            yield f"{prefix}.{name}".lstrip("."), owner, name, tensor


@entry
def materialize_module(
    module: Any,
    device: Any,
    *,
    progress: bool = False,
    recurse: bool = True,
    compares_ranks: bool = True,
) -> None:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"materialize takes a torch.nn.Module, not {type(module).__name__}")
    requested = None if device is None else torch.device(device)
    default = torch.get_default_device()  # `unobserved` would hide `with torch.device(...)`
    with hooks.unobserved():
        found = list(named_tensors(module, recurse))
        pending = _check_all(found, requested, default)
        if compares_ranks:
            ranks.compare_builds([(x.name, x.tensor) for x in pending if x.is_sharded])
        _compute_all(pending, progress)
        _tell_holders(module, found, {id(x.tensor) for x in pending})


def _check_all(found: list[NamedTensor], requested: Any, default: Any) -> list[_Pending]:
    """Return each deferred tensor once, with its device. Raise if any tensor cannot get values."""
    pending: dict[int, _Pending] = {}
    verified: set[Version] = set()
    for name, _, _, tensor in found:
        local = local_part(tensor)
        if not is_deferred(local):
            _refuse_without_values(name, local)
        elif id(tensor) not in pending:
            try:
                if version := contents_of(local).version:
                    verify(version, verified)
            except ValueError as error:
                raise ValueError(f"cannot materialize {name}: {error}") from None
            device = _device_for(name, tensor, requested, default)
            pending[id(tensor)] = _Pending(name, tensor, local, device)
    return list(pending.values())


def _refuse_without_values(name: str, tensor: Any) -> None:
    """Raise for a plain `meta` tensor, or for another subclass that wraps deferred tensors."""
    if tensor.is_meta:
        raise ValueError(f"{name} is on meta, and deferred_init has no record of its values")
    if hasattr(tensor, "__tensor_flatten__"):
        inner = [getattr(tensor, x) for x in tensor.__tensor_flatten__()[0]]
        if any(map(is_deferred, inner)):
            wrapper = type(tensor).__name__
            raise TypeError(f"{name} has become a {wrapper}, which cannot be materialized")


def _device_for(name: str, tensor: Any, requested: Any, default: Any) -> Any:
    device = requested or default
    if dtensors.is_dtensor(tensor):
        mesh_device = torch.device(tensor.device_mesh.device_type)
        device = requested or mesh_device
        if device.type not in (mesh_device.type, "cpu"):  # FSDP2 can keep a GPU's shards on the CPU
            raise ValueError(f"{name} has a mesh on {mesh_device}, so it cannot be put on {device}")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"materialize needs the CPU or a CUDA device for {name}, not {device}")
    if device.type == "cpu":
        return CPU
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def _compute_all(pending: list[_Pending], progress: bool) -> None:
    def depth(item: _Pending) -> int:
        version = contents_of(item.local).version
        return version.depth if version else 0

    # A tensor that was computed from another comes after it, and starts from its values.
    in_order = sorted(pending, key=depth)
    finished: FinishedRegions = {}
    for item in _with_a_bar(in_order) if progress else in_order:
        if is_deferred(item.local):  # it may have got memory with another view of its storage
            give_memory(item.local, item.device, finished)
        if item.is_sharded and item.device != CPU:  # the `DTensor` must move with its shard
            moved = hooks.with_shard(item.tensor, item.local)
            hooks.become(item.tensor, moved, type(item.tensor))


def _with_a_bar(pending: list[_Pending]) -> Iterator[_Pending]:
    """Yield the items under a progress bar.

    No bar is made unless it is wanted. Even a disabled one starts a thread, and while that lives
    the patch's kernels must stay.
    """
    with tqdm(total=sum(item.local.nbytes for item in pending), unit="B", unit_scale=True) as bar:
        for item in pending:
            yield item
            bar.update(item.local.nbytes)


def _tell_holders(module: Any, found: list[NamedTensor], changed: set[int]) -> None:
    """Update TorchScript and FSDP2, which still hold what the tensors with these `id`s were."""
    for _, owner, name, tensor in found:
        if id(tensor) in changed and isinstance(owner, torch.jit.ScriptModule):
            hooks.set_own_tensor(owner, name, tensor)
    for owner in module.modules():
        hooks.reset_fsdp(owner, changed)


def give_memory(tensor: Any, device: Any, finished: FinishedRegions | None = None) -> None:
    """Make a deferred tensor plain, and with it the other views of its storage.

    Other parameters on that storage stay deferred, and view the same memory when their turn comes.
    Where it can, this adds the tensor's values to `finished`.
    """
    with hooks.unobserved():
        contents = contents_of(tensor)
        place = place_of(tensor)
        version = contents.version
        if version and _is_a_small_part(tensor):
            verify(version, set())
            dense_strides = torch.empty_like(meta_like(tensor)).stride()
            become_plain(tensor, compute(Ref(version, place), dense_strides, device, finished))
            return
        memory = contents.give_memory(device, finished)
        if memory.device != device:
            memory = contents.memory = hooks.flat_view(memory).to(device).untyped_storage()
        others = [hooks.keep_alive(x) for x in contents.views.values() if x is not tensor]
        # A view may have become plain, or have been given other data, since it was tracked.
        others = [x for x in others if is_deferred(x) and contents_of(x) is contents]
        others = [x for x in others if is_on_meta(x) == is_on_meta(tensor)]
        _make_plain([tensor, *others], memory)
        if finished is not None and version and version.dtype == tensor.dtype:
            _add_to_finished(finished, version, place, memory)


def _make_plain(views: list[Any], memory: Any) -> None:
    """Turn deferred views of one storage into plain views of `memory`.

    A view that gradients flow through is taken again from its base, so the bases go first.
    """
    bases = [None if view.is_leaf else hooks.base_of(view) for view in views]
    for view, base in zip(views, bases, strict=True):
        if base is None:
            _become_view_of(view, memory)
    for view, base in zip(views, bases, strict=True):
        if base is not None:
            _take_again(view, base, memory)


def _take_again(view: Any, base: Any, memory: Any) -> None:
    """Make a deferred view plain, and where possible let its gradient reach its base as before."""
    # A base that is still deferred is a parameter, since a storage does not track those.
    if is_deferred(base) and contents_of(base) is contents_of(view):
        _become_view_of(base, memory)
    is_base_on_memory = hooks.storage_of(base) is memory
    if is_base_on_memory and base.dtype == view.dtype and is_replayable(view):
        with torch.enable_grad():
            hooks.become(view, base.as_strided(*place_of(view)), view.plain_class)
    else:
        _become_view_of(view, memory)


def _become_view_of(tensor: Any, memory: Any) -> None:
    if is_deferred(tensor):
        become_plain(tensor, hooks.view_like(tensor, memory))


def _is_a_small_part(tensor: Any) -> bool:
    """Return whether a tensor is the only view of a large storage, and at most half of it.

    Then it is computed by itself, and the rest of the storage never is.
    """
    contents = contents_of(tensor)
    if contents.nbytes < max(2 * tensor.nbytes, _LEAST_BYTES_TO_CUT):
        return False
    is_alone = sum(map(hooks.tensors_on, contents.storages)) == 1
    return is_alone and is_replayable(tensor) and place_of(tensor).is_nested


def _add_to_finished(
    finished: FinishedRegions, version: Version, place: Place, memory: Any
) -> None:
    """Let later replays copy the values at `place` from `memory`, if they have no gaps."""
    region, _ = packed(place)
    if place.size and region.strides == (1,):
        flat = hooks.flat_view(memory, version.dtype)[region.offset : region.end]
        version, region = origin_of(version, region)
        finished[version] = region, flat
