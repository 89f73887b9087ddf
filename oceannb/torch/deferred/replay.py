"""Computes any part of a recorded tensor, and no more than that part needs."""

import collections
import ctypes
import functools
import math
import mmap
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ...backends.words import CACHE_LINE
from ...core.places import Place, packed, pieces, place_of, shared_by
from ...core.shapes import Block, Shape
from ...interop.torch_internals import aten
from .. import plain
from . import settings
from .history import RecordedCall, Ref, Source, Version, map_sources, sources_in
from .operations import rounds_alike_on_gpu

CPU = torch.device("cpu")
_MOST_COVERS = 512
_HUGE_PAGE = 1 << 21
_AT_ONCE = 1 << 20  # elements, where the values need temporaries


class Part(NamedTuple):
    """A job: a region of a version, packed in a flat tensor. A `RecordedCall` is the job of its results."""

    version: Version
    region: Place
    device: Any


Job = Part | RecordedCall


class _Task(NamedTuple):
    needs: list[Job]
    run: Callable[[], Any]
    calls: int


FinishedRegions = dict[Version, tuple[Place, Any]]
"""Regions that one `materialize` has finished, each with its packed values."""


class Replay:
    """The values of one view. Each job is done once, and its result is freed at its last use."""

    def __init__(self, ref: Ref, device: Any, finished: FinishedRegions | None = None) -> None:
        self._finished = finished or {}
        self._values: dict[Job, Any] = {}
        self._uses: collections.Counter[Job] = collections.Counter()
        self._plans: dict[Job, _Task] = {}  # each after those that it needs
        roots: list[Job] = []
        self._result = self._reader(ref, device, roots)
        waiting: list[tuple[Job, _Task | None]] = [(roots[0], None)]
        while waiting:
            job, plan = waiting.pop()
            if plan:
                self._plans[job] = plan
            elif job not in self._plans:
                plan = self._plan(job)
                self._uses.update(plan.needs)
                waiting += [(job, plan), *[(need, None) for need in plan.needs]]
        self.jobs, self.calls = len(self._plans), sum(x.calls for x in self._plans.values())
        self.is_local = not any(isinstance(job, RecordedCall) for job in self._plans)

    def run(self) -> Any:
        """A new tensor, with its axes in the view's order and no gaps."""
        try:
            for job, plan in self._plans.items():
                self._values[job] = plan.run()
                for need in plan.needs:
                    self._uses[need] -= 1
                    if not self._uses[need]:
                        del self._values[need]
            return self._result()
        finally:
            self._values.clear()  # the plans hold this object, so only a collection would free it

    def _plan(self, job: Job) -> _Task:
        if isinstance(job, RecordedCall):
            return self._plan_call(job)
        region, flat = self._finished.get(job.version, (None, None))
        if region and shared_by(region, job.region) == job.region.size:
            return _Task([], functools.partial(_taken_from, flat, region, job), 0)
        return self._plan_part(job)

    def _reader(self, source: Source, device: Any, needs: list[Job]) -> Callable[[], Any]:
        if not isinstance(source, Ref):
            return lambda: source.to(device)
        region, place = packed(source.place)
        needs.append(job := Part(*origin_of(source.version, region), device))
        return lambda: self._values[job].as_strided(*place)

    def _plan_call(self, call: RecordedCall) -> _Task:
        needs: list[Job] = []
        sources = sources_in([call.args, call.kwargs])
        readers = [self._reader(source, CPU, needs) for source in sources]

        def run() -> list[Any]:
            given = [
                with_recorded_layout(read(), x) for read, x in zip(readers, sources, strict=True)
            ]
            if call.is_in_place:
                given[0] = with_recorded_layout(given[0], sources[0], must_copy=True)
            return sources_in([_run_call(call, given)])

        return _Task(needs, run, 1)

    def _plan_part(self, job: Part) -> _Task:
        """Go back through the versions until all of the region has been overwritten."""
        size, version = job.region.size, job.version
        needs: list[Job] = []
        writes: list[Callable[[Any], Any]] = []
        covers: list[Place] = []
        covered, start = 0, None
        while covered < size and version.call:
            found = [x for x in pieces(job.region, version.place) if not _is_hidden(x[1], covers)]
            if found and version.is_read and version is not job.version:
                needs.append(start := job._replace(version=version))  # its readers may share it
                break
            for corner, place in found:
                writes.append(self._writer(version, corner, place, job.device, needs))
                if version.overwrites and place.size == size:
                    covered = size
                elif version.overwrites and len(covers) < _MOST_COVERS:  # noqa: SIM102
                    if not any(shared_by(cover, place) for cover in covers):
                        covers.append(place)
                        covered += place.size
            version = version.before or Version(version.place, version.dtype)

        def run() -> Any:
            if start:
                flat = (
                    self._values[start] if self._uses[start] == 1 else self._values[start].clone()
                )
            else:
                flat = new_tensor((size,), (1,), job.version.dtype, job.device)
                if covered < size:
                    flat.zero_()
            for write in reversed(writes):
                write(flat)
            return flat

        return _Task(needs, run, len(writes))

    def _writer(
        self, version: Version, corner: Shape, place: Place, device: Any, needs: list[Job]
    ) -> Callable[[Any], Any]:
        """What puts one box of a call's result in its place."""
        call, whole = version.call, version.place.shape
        assert call
        if call.key:
            draw, block = (
                (plain.RECIPES[call.operation], aten(call.operation)),
                Block(whole, corner),
            )
            return lambda flat: plain.in_place(
                *draw, flat.as_strided(*place), *call.args[1:], generator=call.key, block=block
            )
        if not call.is_local:
            needs.append(call)
            return lambda flat: flat.as_strided(*place).copy_(
                part_of(self._values[call][version.result], corner, place.shape)
            )
        sources = sources_in(call.args[call.is_in_place :])
        boxes = [_box(source, whole, corner, place.shape) for source in sources]
        readers = [self._reader(box, device, needs) for box in boxes]

        def write(flat: Any) -> None:
            target = flat.as_strided(*place)
            given = [target] * call.is_in_place + [read() for read in readers]
            if device != CPU and not rounds_alike_on_gpu(call.operation, [target, *given]):
                given = [x.cpu() for x in given]
            if (result := _run_call(call, given)) is not target:
                target.copy_(result)

        return write


def origin_of(version: Version, region: Place) -> tuple[Version, Place]:
    """Where a region was copied from, if it was as it stands. A shard then needs no temporary."""
    while (call := version.call) and call.operation == "copy_.default":
        source = call.args[1]
        if not isinstance(source, Ref) or source.version.dtype != version.dtype:
            break
        corner, place = next(pieces(region, version.place), ((), None))
        if place is None or place.size != region.size or not source.place.shape:
            break
        box = _box(source, version.place.shape, corner, place.shape)
        other_region, other_place = packed(box.place)
        axes = zip(place.shape, place.strides, other_place.strides, strict=True)
        if any(size > 1 and stride != other for size, stride, other in axes):
            break
        version, region = source.version, other_region
    return version, region


def _taken_from(flat: Any, region: Place, job: Part) -> Any:
    values = torch.empty(job.region.shape, dtype=flat.dtype, device=job.device)
    for corner, place in pieces(region, job.region):
        box = flat.as_strided(place.shape, place.strides, flat.storage_offset() + place.offset)
        part_of(values, corner, place.shape).copy_(box)
    return values.view(-1)


def _is_hidden(place: Place, covers: list[Place]) -> bool:
    return sum(shared_by(cover, place) for cover in covers) == place.size


def _run_call(call: RecordedCall, tensors: list[Any]) -> Any:
    given = iter(tensors)
    args, kwargs = map_sources(lambda source: next(given), [call.args, call.kwargs])
    with settings.restored(call.settings):
        return aten(call.operation)(*args, **kwargs)


def _box(source: Source, whole: Shape, corner: Shape, shape: Shape) -> Source:
    """What one box of a result reads. A tensor of no axes stays so, as it promotes less."""
    place = source.place if isinstance(source, Ref) else place_of(source)
    box = place.broadcast(whole).part(corner, shape) if place.shape else place
    return Ref(source.version, box) if isinstance(source, Ref) else source.as_strided(*box)


def part_of(source: Source, corner: Shape, shape: Shape) -> Source:
    if isinstance(source, Ref):
        return Ref(source.version, source.place.part(corner, shape))
    return source.as_strided(*place_of(source).part(corner, shape))


def compute(ref: Ref, strides: Shape, device: Any, finished: FinishedRegions | None = None) -> Any:
    """A view's values, with these dense strides. Where it can, it takes a few rows at a time."""
    shape, dtype = ref.place.shape, ref.version.dtype
    if not ref.place.size:
        return new_tensor(shape, strides, dtype, device)
    replay = Replay(ref, device, finished)
    if not replay.is_local or replay.jobs == 1 or ref.place.size <= _AT_ONCE:
        values = replay.run()
        axes = zip(shape, strides, values.stride(), strict=True)
        if all(size == 1 or wanted == stride for size, wanted, stride in axes):
            return values.as_strided(shape, strides).data  # autograd takes that for no view
        return new_tensor(shape, strides, dtype, device).copy_(values)
    result = new_tensor(shape, strides, dtype, device)
    rows, zeros = max(_AT_ONCE // math.prod(shape[1:]), 1), (0,) * (len(shape) - 1)
    for first in range(0, shape[0], rows):
        part = result[first : first + rows]
        part.copy_(Replay(part_of(ref, (first, *zeros), tuple(part.shape)), device, finished).run())
    return result


def with_recorded_layout(values: Any, source: Source, must_copy: bool = False) -> Any:
    """With the strides and alignment that were recorded: a kernel's last bits may follow them."""
    if not isinstance(source, Ref):
        return values
    is_aligned = source.place.offset * values.itemsize % CACHE_LINE == 0
    if values.stride() == source.place.strides and is_aligned and not must_copy:
        return values
    own = source.place.unbroadcast()
    copy = copy_with_layout(values.as_strided(own.shape, values.stride()), own)
    return copy.expand(source.place.shape)


def copy_with_layout(values: Any, place: Place) -> Any:
    """A copy with a place's strides, which starts where the place does in a cache line."""
    place = place._replace(offset=place.offset % (CACHE_LINE // values.itemsize))
    memory = torch.empty(place.end, dtype=values.dtype, device=CPU)
    target = memory.as_strided(*place)
    if place.is_nested:
        return target.copy_(values)
    memory[place.offset :] = values.as_strided((place.end - place.offset,), (1,))
    return target


def new_tensor(shape: Shape, strides: Shape, dtype: Any, device: Any) -> Any:
    """Faults on small pages would take longer than the draws, so it asks for huge ones."""
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    if tensor.is_cpu and tensor.nbytes >= 2 * _HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
        start, stop = tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes
        start += -start % mmap.PAGESIZE
        ctypes.CDLL(None).madvise(*map(ctypes.c_size_t, (start, stop - start)), mmap.MADV_HUGEPAGE)
    return tensor
