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

_LEAST_BYTES_TO_CUT = 1 << 20


class _Job(NamedTuple):
    name: str
    tensor: Any
    local: Any  # the tensor, or its shard
    device: Any


def named_tensors(module: Any, recurse: bool = True) -> Iterator[tuple[str, Any, str, Any]]:
    """Each parameter's and buffer's full name, its module, its name there, and the tensor."""
    for prefix, owner in module.named_modules() if recurse else [("", module)]:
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
    given, default = None if device is None else torch.device(device), torch.get_default_device()
    with hooks.unobserved():
        found = list(named_tensors(module, recurse))
        jobs = _checked_jobs(found, given, default)
        if compares_ranks:
            ranks.compare_builds([(x.name, x.tensor) for x in jobs if x.tensor is not x.local])
        # A tensor that was computed from another comes after it, and starts from its values.
        jobs.sort(key=lambda job: getattr(contents_of(job.local).version, "depth", 0))
        finished: FinishedRegions = {}
        for job in _with_a_bar(jobs) if progress else jobs:
            if is_deferred(job.local):  # or else it got memory with another view of its storage
                give_memory(job.local, job.device, finished)
            if job.tensor is not job.local and job.device != CPU:
                moved = hooks.with_shard(job.tensor, job.local)
                hooks.become(job.tensor, moved, type(job.tensor))
        changed = {id(job.tensor) for job in jobs}
        for _, owner, name, tensor in found:
            if id(tensor) in changed and isinstance(owner, torch.jit.ScriptModule):
                hooks.set_own_tensor(owner, name, tensor)  # its C++ holds what the tensor was
        for owner in module.modules():
            hooks.reset_fsdp(owner, changed)


def _with_a_bar(jobs: list[_Job]) -> Iterator[_Job]:
    """Even a disabled bar starts a thread, and while one lives the patch's kernels must stay."""
    with tqdm(total=sum(job.local.nbytes for job in jobs), unit="B", unit_scale=True) as bar:
        for job in jobs:
            yield job
            bar.update(job.local.nbytes)


def _checked_jobs(found: list[tuple[str, Any, str, Any]], given: Any, default: Any) -> list[_Job]:
    jobs: dict[int, _Job] = {}
    verified: set[Version] = set()
    for name, _, _, tensor in found:
        local = local_part(tensor)
        if is_deferred(local) and id(tensor) not in jobs:
            try:
                if version := contents_of(local).version:
                    verify(version, verified)
            except ValueError as error:
                raise ValueError(f"cannot materialize {name}: {error}") from None
            jobs[id(tensor)] = _Job(name, tensor, local, _device_for(name, tensor, given, default))
        elif not is_deferred(local):
            _refuse_without_values(name, local)
    return list(jobs.values())


def _refuse_without_values(name: str, tensor: Any) -> None:
    if tensor.is_meta:
        raise ValueError(f"{name} is on meta, and deferred_init has no record of its values")
    if hasattr(tensor, "__tensor_flatten__"):
        inner = [getattr(tensor, x) for x in tensor.__tensor_flatten__()[0]]
        if any(map(is_deferred, inner)):
            kind = type(tensor).__name__
            raise TypeError(f"{name} has become a {kind}, which cannot be materialized")


def _device_for(name: str, tensor: Any, given: Any, default: Any) -> Any:
    device = given or default
    if dtensors.is_dtensor(tensor):
        own = torch.device(tensor.device_mesh.device_type)
        device = given or own
        if device.type not in (own.type, "cpu"):  # FSDP2 can keep a card's shards on the CPU
            raise ValueError(f"{name} has a mesh on {own}, so it cannot be put on {device}")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"materialize needs the CPU or a CUDA device for {name}, not {device}")
    if device.type == "cpu":
        return CPU
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def give_memory(tensor: Any, device: Any, finished: FinishedRegions | None = None) -> None:
    """Make a deferred tensor plain, and with it the other views of its storage but parameters."""
    with hooks.unobserved():
        contents, place = contents_of(tensor), place_of(tensor)
        version = contents.version
        if version and _is_a_small_part(tensor):
            verify(version, set())
            strides = torch.empty_like(meta_like(tensor)).stride()
            become_plain(tensor, compute(Ref(version, place), strides, device, finished))
            return
        memory = contents.give_memory(device, finished)
        if memory.device != device:
            memory = contents.memory = hooks.flat_view(memory).to(device).untyped_storage()
        views = [hooks.keep_alive(x) for x in contents.views.values() if x is not tensor]
        views = [x for x in views if is_deferred(x) and contents_of(x) is contents]
        _make_plain([tensor, *[x for x in views if is_on_meta(x) == is_on_meta(tensor)]], memory)
        if finished is not None and version and version.dtype == tensor.dtype:
            _note(finished, version, place, memory)


def _make_plain(views: list[Any], memory: Any) -> None:
    """A view that gradients flow through is taken again from its base, once that is plain."""
    with_bases: list[tuple[Any, Any]] = [
        (x, None if x.is_leaf else hooks.base_of(x)) for x in views
    ]
    for view, base in sorted(with_bases, key=lambda pair: pair[1] is not None):
        if is_deferred(base) and contents_of(base) is contents_of(view):  # another parameter
            _give_view(base, memory)
        has_plain_base = base is not None and hooks.storage_of(base) is memory
        if has_plain_base and base.dtype == view.dtype and is_replayable(view):
            with torch.enable_grad():
                hooks.become(view, base.as_strided(*place_of(view)), view.plain_class)
        else:
            _give_view(view, memory)


def _give_view(tensor: Any, memory: Any) -> None:
    if is_deferred(tensor):
        become_plain(tensor, hooks.view_like(tensor, memory))


def _is_a_small_part(tensor: Any) -> bool:
    """Whether most of its storage is out of every tensor's sight, and need not be computed."""
    contents = contents_of(tensor)
    if contents.nbytes < max(2 * tensor.nbytes, _LEAST_BYTES_TO_CUT):
        return False
    is_alone = sum(map(hooks.tensors_on, contents.storages)) == 1
    return is_alone and is_replayable(tensor) and place_of(tensor).is_nested


def _note(finished: FinishedRegions, version: Version, place: Place, memory: Any) -> None:
    region, _ = packed(place)
    if place.size and region.strides == (1,):
        flat = hooks.flat_view(memory, version.dtype)[region.offset : region.end]
        version, region = origin_of(version, region)
        finished[version] = region, flat
