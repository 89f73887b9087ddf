"""`materialize`: checks every `meta` tensor of a module, and then computes each."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from tqdm.auto import tqdm

from ...core.entry import entry
from .. import dtensors, internals
from ..places import place_of
from ..views import is_wrapper
from . import hooks
from .building import RECORD, RECORDS, SHARED
from .history import Record, Ref, Source, mark_of
from .recording import flat_view
from .replay import Replay, new_tensor, part_of

_AT_ONCE = 1 << 21  # elements, where the values need temporaries


class _Job(NamedTuple):
    tensor: Any
    record: Record
    local: Any  # the tensor, or its shard
    corner: tuple[int, ...]  # of that
    device: Any


@entry
def fill_in(module: Any, device: Any, progress: bool) -> None:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"materialize takes a torch.nn.Module, not {type(module).__name__}")
    given, default = None if device is None else torch.device(device), torch.get_default_device()
    with hooks.unobserved():
        jobs = [_job(*found, given, default) for found in _outlines_in(module)]
        _compare_ranks([job for job in jobs if dtensors.is_dtensor(job.tensor)])
        for job in _with_a_bar(jobs) if progress else jobs:
            _do(job)
    for part in module.modules():
        vars(part).pop(RECORDS, None)


def _with_a_bar(jobs: list[_Job]) -> Iterator[_Job]:
    """Even a disabled bar starts a thread, and while one lives the patch's kernels must stay."""
    with tqdm(total=sum(job.local.nbytes for job in jobs), unit="B", unit_scale=True) as bar:
        for job in jobs:
            yield job
            bar.update(job.local.nbytes)


def _outlines_in(module: Any) -> list[tuple[str, Any, Record]]:
    """Each `meta` tensor once, with its first name and its record."""
    found: dict[int, tuple[str, Any, set[Record]]] = {}
    for prefix, owner in module.named_modules():
        for name, tensor in hooks.own_tensors(owner).items():
            if tensor.is_meta:
                full, record = (
                    f"{prefix}.{name}".lstrip("."),
                    vars(owner).get(RECORDS, {}).get(name),
                )
                found.setdefault(id(tensor), (full, tensor, set()))[2].update(
                    [record] if record else []
                )
    return [(name, tensor, _record_of(name, tensor, x)) for name, tensor, x in found.values()]


def _record_of(name: str, tensor: Any, by_name: set[Record]) -> Record:
    if RECORD in vars(tensor):
        record, writes = vars(tensor)[RECORD]
        if hooks.writes_to(tensor) > writes:
            raise ValueError(
                f"{name} was written to on meta, where that is lost; materialize first"
            )
    elif len(by_name) == 1:
        [record] = by_name
    elif by_name:
        raise ValueError(f"{name} was tied to another tensor after deferred_init; tie it in build")
    else:
        raise ValueError(f"{name} is on meta, and deferred_init has no record of its values")
    if tuple(tensor.shape) != record.shape:
        raise ValueError(f"{name} has shape {tuple(tensor.shape)}, but was built as {record.shape}")
    return record


def _job(name: str, tensor: Any, record: Record, given: Any, default: Any) -> _Job:
    local, corner, device = tensor, (0,) * tensor.ndim, given or default
    if dtensors.is_dtensor(tensor):
        local, own = internals.local_tensor(tensor), torch.device(tensor.device_mesh.device_type)
        corner, device = dtensors.block_of_shard(tensor).offset, given or own
        if device.type != own.type:
            raise ValueError(f"{name} has a mesh on {own}, so it cannot be put on {device}")
    if is_wrapper(type(local)):
        raise TypeError(f"{name} has become a {type(local).__name__}, which cannot be materialized")
    if device.type not in ("cpu", "cuda"):
        raise ValueError(f"materialize needs the CPU or a CUDA device for {name}, not {device}")
    return _Job(
        tensor, record, local, corner, torch.device(device if device.type == "cuda" else "cpu")
    )


def _compare_ranks(jobs: list[_Job]) -> None:
    marks: dict[Any, list[int]] = {}
    for job in jobs:
        if job.tensor.device_mesh.get_coordinate() is not None:
            marks.setdefault(job.tensor.device_mesh, []).append(mark_of(job.record.source))
    differ = False
    for mesh, own in marks.items():
        mark = mark_of(own)
        greatest = torch.tensor([mark, -mark, differ], device=mesh.device_type)
        for group in mesh.get_all_groups():
            torch.distributed.all_reduce(greatest, torch.distributed.ReduceOp.MAX, group)
        differ = greatest.tolist() != [mark, -mark, 0]
    if differ:
        raise ValueError(
            "the ranks of a mesh were seeded differently, so their shards would not be of one "
            "model; seed them alike before deferred_init"
        )


def _do(job: _Job) -> None:
    tensor, local = job.tensor, job.local
    if local is tensor and (record := SHARED.get(tensor.untyped_storage())):
        made = _view_of_shared(tensor, record, job.device)
    else:
        source = (
            part_of(job.record.source, job.corner, tuple(local.shape)) if local.numel() else None
        )
        made = _values(source, torch.empty_like(local), job.device)
    hooks.become(tensor, made if local is tensor else hooks.with_shard(tensor, made))
    vars(tensor).pop(RECORD, None)


def _view_of_shared(tensor: Any, record: Record, device: Any) -> Any:
    """The first view makes the whole storage, and the record keeps it for the others."""
    source = record.source
    if isinstance(source, Ref):
        source = Replay(source, device).run()
    record.source, (shape, strides, offset) = source.to(device), place_of(tensor)
    storage = record.source.untyped_storage()
    return flat_view(storage, tensor.dtype).set_(storage, offset, shape, strides)


def _values(source: Source, outline: Any, device: Any) -> Any:
    """With the outline's strides and dtype."""
    shape, strides = tuple(outline.shape), outline.stride()
    if not isinstance(source, Ref):
        result = new_tensor(shape, strides, outline.dtype, device)
        return result if source is None else result.copy_(source)
    replay = Replay(source, device)
    is_alike = source.version.dtype == outline.dtype
    if not replay.is_local or (replay.jobs == 1 and is_alike) or not shape:
        values = replay.run()
        if is_alike and values.stride() == strides:
            return values.data  # which autograd does not take for a view
        return new_tensor(shape, strides, outline.dtype, device).copy_(values)
    result = new_tensor(shape, strides, outline.dtype, device)
    rows, origin = max(_AT_ONCE // math.prod(shape[1:]), 1), (0,) * (len(shape) - 1)
    for first in range(0, shape[0], rows):
        part = result[first : first + rows]
        part.copy_(Replay(part_of(source, (first, *origin), tuple(part.shape)), device).run())
    return result
