"""Computes any part of a recorded tensor, and no more than that part needs.

A view's elements are gathered into a region of its storage, which is computed as a flat tensor.
Going back from the latest version, each write that reaches the region is cut to the boxes that lie
in it, until the region is covered. Those boxes are then written, from the earliest:

- a draw's box is a block, and is drawn alone;
- a local call is run on just that box of its inputs, which are regions of other versions;
- any other call is run whole, on the CPU, and the box is copied from its result.

So there are two kinds of *job*, a region and a whole call, and each may need others.
"""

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
_MOST_COVERING_BOXES = 512  # each new box is compared with all of these
_HUGE_PAGE_BYTES = 1 << 21
_ELEMENTS_AT_ONCE = 1 << 20  # this bounds the temporaries of local calls


class Part(NamedTuple):
    """The job of computing a region of a version, as a flat tensor."""

    version: Version
    region: Place
    device: Any


Job = Part | RecordedCall
"""As a job, a `RecordedCall` is run whole, for the list of its results."""


class _Task(NamedTuple):
    """How a job is done."""

    needs: list[Job]  # those whose values `run` reads, once for each time that it does
    run: Callable[[], Any]
    call_count: int


FinishedRegions = dict[Version, tuple[Place, Any]]
"""The regions that one `materialize` has finished, each with a flat tensor of its values."""


class _Coverage:
    """The elements of a region that later writes have overwritten, as disjoint boxes.

    It may leave some out, which costs only the replay of writes that do not show.
    """

    def __init__(self, size: int) -> None:
        self.missing = size  # how many elements no box covers
        self._size = size
        self._boxes: list[Place] = []

    def hides(self, place: Place) -> bool:
        return sum(shared_by(box, place) for box in self._boxes) == place.size

    def add(self, place: Place) -> None:
        if place.size == self._size:
            self.missing = 0
            return
        has_room = len(self._boxes) < _MOST_COVERING_BOXES
        if has_room and not any(shared_by(box, place) for box in self._boxes):
            self._boxes.append(place)
            self.missing -= place.size


class Replay:
    """The computation of one view's values.

    Making it finds the jobs and computes nothing, so a caller may first look at what it would cost.
    Each job is done once, and its result is freed at its last use.
    """

    def __init__(self, ref: Ref, device: Any, finished: FinishedRegions | None = None) -> None:
        self._finished = finished or {}
        self._values: dict[Job, Any] = {}
        self._uses: collections.Counter[Job] = collections.Counter()  # the reads still to come
        self._tasks: dict[Job, _Task] = {}  # each comes after those that it needs
        roots: list[Job] = []
        self._read_result = self._reader(ref, device, roots)
        self._add_tasks(roots[0])
        self.job_count = len(self._tasks)
        self.call_count = sum(task.call_count for task in self._tasks.values())
        self.is_local = not any(isinstance(job, RecordedCall) for job in self._tasks)

    def run(self) -> Any:
        """Return the values in a new tensor, which has no gaps and the view's order of axes."""
        try:
            for job, task in self._tasks.items():
                self._values[job] = task.run()
                for need in task.needs:
                    self._uses[need] -= 1
                    if not self._uses[need]:
                        del self._values[need]
            return self._read_result()
        finally:
            self._values.clear()  # the tasks hold this object, so only a collection would free it

    def _add_tasks(self, root: Job) -> None:
        """Add the tasks of a job and all that it needs, depth first.

        A history may be too deep for recursion. So a job goes on the stack bare, and then again
        with its task, beneath its needs.
        """
        stack: list[tuple[Job, _Task | None]] = [(root, None)]
        while stack:
            job, task = stack.pop()
            if task:
                self._tasks[job] = task
            elif job not in self._tasks:
                task = self._task_for(job)
                self._uses.update(task.needs)
                stack.append((job, task))
                stack += [(need, None) for need in task.needs]

    def _task_for(self, job: Job) -> _Task:
        if isinstance(job, RecordedCall):
            return self._task_for_call(job)
        region, flat = self._finished.get(job.version, (None, None))
        if region and shared_by(region, job.region) == job.region.size:
            return _Task([], functools.partial(_copy_from_finished, flat, region, job), 0)
        return self._task_for_part(job)

    def _reader(self, source: Source, device: Any, needs: list[Job]) -> Callable[[], Any]:
        """Return a function that fetches a source's values, and add any job for them to `needs`."""
        if not isinstance(source, Ref):
            return lambda: source.to(device)
        region, place = packed(source.place)
        job = Part(*origin_of(source.version, region), device)
        needs.append(job)
        return lambda: self._values[job].as_strided(*place)

    def _task_for_call(self, call: RecordedCall) -> _Task:
        needs: list[Job] = []
        sources = sources_in([call.args, call.kwargs])
        readers = [self._reader(source, CPU, needs) for source in sources]

        def run() -> list[Any]:
            pairs = zip(readers, sources, strict=True)
            tensors = [with_recorded_layout(read(), source) for read, source in pairs]
            if call.is_in_place:  # other jobs may still read the old values
                tensors[0] = with_recorded_layout(tensors[0], sources[0], must_copy=True)
            return sources_in([_run_call(call, tensors)])

        return _Task(needs, run, 1)

    def _task_for_part(self, job: Part) -> _Task:
        """Go back through the versions until all of the region has been overwritten."""
        size = job.region.size
        needs: list[Job] = []
        writes: list[Callable[[Any], Any]] = []  # the latest first
        coverage = _Coverage(size)
        start: Part | None = None  # an earlier version to write over
        version: Version | None = job.version
        while coverage.missing > 0 and version and version.call:
            boxes = pieces(job.region, version.place)
            visible = [(corner, place) for corner, place in boxes if not coverage.hides(place)]
            if visible and version.is_read and version is not job.version:
                # That version gets a job of its own, which its other readers may share.
                start = job._replace(version=version)
                needs.append(start)
                break
            for corner, place in visible:
                writes.append(self._writer(version, corner, place, job.device, needs))
                if version.overwrites:
                    coverage.add(place)
            version = version.before

        def run() -> Any:
            if start:
                is_last_use = self._uses[start] == 1
                flat = self._values[start] if is_last_use else self._values[start].clone()
            else:
                flat = new_tensor((size,), (1,), job.version.dtype, job.device)
                if coverage.missing > 0:
                    flat.zero_()
            for write in reversed(writes):
                write(flat)
            return flat

        return _Task(needs, run, len(writes))

    def _writer(
        self, version: Version, corner: Shape, place: Place, device: Any, needs: list[Job]
    ) -> Callable[[Any], Any]:
        """Return a function that writes one box of a call's result into a region's flat tensor.

        The box starts at `corner` in the result, and goes to `place` in the flat tensor. The jobs
        that the function reads are added to `needs`.
        """
        call = version.call
        assert call
        whole_shape = version.place.shape
        if call.key:
            return functools.partial(_draw_block, call, Block(whole_shape, corner), place)
        if not call.is_local:
            needs.append(call)

            def copy_box(flat: Any) -> None:
                result = self._values[call][version.result]
                flat.as_strided(*place).copy_(part_of(result, corner, place.shape))

            return copy_box
        inputs = sources_in(call.args[1:] if call.is_in_place else call.args)
        boxes = [_box_read(source, whole_shape, corner, place.shape) for source in inputs]
        readers = [self._reader(box, device, needs) for box in boxes]

        def compute_box(flat: Any) -> None:
            target = flat.as_strided(*place)
            tensors = [read() for read in readers]
            if call.is_in_place:
                tensors = [target, *tensors]
            if device != CPU and not rounds_alike_on_gpu(call.operation, [target, *tensors]):
                tensors = [x.cpu() for x in tensors]
            result = _run_call(call, tensors)
            if result is not target:
                target.copy_(result)

        return compute_box


def _draw_block(call: RecordedCall, block: Block, place: Place, flat: Any) -> None:
    make_recipe, operation = plain.RECIPES[call.operation], aten(call.operation)
    target = flat.as_strided(*place)
    plain.in_place(make_recipe, operation, target, *call.args[1:], generator=call.key, block=block)


def origin_of(version: Version, region: Place) -> tuple[Version, Place]:
    """Follow a region back through the copies that kept its dtype and its order of elements.

    Return the version and the region that it first came from, or else the arguments. A shard is
    such a copy, so it is computed straight from the whole tensor's history, with no temporary.
    """
    while version.call and version.call.operation == "copy_.default":
        source = version.call.args[1]
        if not isinstance(source, Ref) or source.version.dtype != version.dtype:
            break
        corner, place = next(pieces(region, version.place), ((), None))
        if place is None or place.size != region.size or not source.place.shape:
            break
        box = _box_read(source, version.place.shape, corner, place.shape)
        source_region, source_place = packed(box.place)
        axes = zip(place.shape, place.strides, source_place.strides, strict=True)
        if any(size > 1 and stride != source_stride for size, stride, source_stride in axes):
            break
        version, region = source.version, source_region
    return version, region


def _copy_from_finished(flat: Any, region: Place, job: Part) -> Any:
    """Do a job by copying from `flat`, which has the values of a region that includes the job's."""
    values = torch.empty(job.region.shape, dtype=flat.dtype, device=job.device)
    for corner, place in pieces(region, job.region):
        box = flat.as_strided(place.shape, place.strides, flat.storage_offset() + place.offset)
        part_of(values, corner, place.shape).copy_(box)
    return values.view(-1)


def _run_call(call: RecordedCall, tensors: list[Any]) -> Any:
    """Run a recorded call, with `tensors` in place of its sources, in order."""
    remaining = iter(tensors)
    args, kwargs = map_sources(lambda source: next(remaining), [call.args, call.kwargs])
    with settings.restored(call.settings):
        return aten(call.operation)(*args, **kwargs)


def _box_read(source: Source, whole_shape: Shape, corner: Shape, shape: Shape) -> Source:
    """Return the part of an input that one box of an elementwise result reads.

    An input with no axes is not broadcast, as that would change how torch promotes its dtype.
    """
    place = source.place if isinstance(source, Ref) else place_of(source)
    box = place.broadcast(whole_shape).part(corner, shape) if place.shape else place
    return Ref(source.version, box) if isinstance(source, Ref) else source.as_strided(*box)


def part_of(source: Source, corner: Shape, shape: Shape) -> Source:
    """Return a view of one box of a source."""
    if isinstance(source, Ref):
        return Ref(source.version, source.place.part(corner, shape))
    return source.as_strided(*place_of(source).part(corner, shape))


def compute(ref: Ref, strides: Shape, device: Any, finished: FinishedRegions | None = None) -> Any:
    """Return a view's values in a new tensor with these dense strides.

    A large view that needs temporaries is computed a few rows at a time, if its calls are local.
    """
    shape, dtype = ref.place.shape, ref.version.dtype
    if not ref.place.size:
        return new_tensor(shape, strides, dtype, device)
    replay = Replay(ref, device, finished)
    if replay.is_local and replay.job_count > 1 and ref.place.size > _ELEMENTS_AT_ONCE:
        return _compute_by_rows(ref, strides, device, finished)
    values = replay.run()
    axes = zip(shape, strides, values.stride(), strict=True)
    if all(size == 1 or wanted == stride for size, wanted, stride in axes):
        return values.as_strided(shape, strides).data  # autograd does not take `.data` for a view
    return new_tensor(shape, strides, dtype, device).copy_(values)


def _compute_by_rows(
    ref: Ref, strides: Shape, device: Any, finished: FinishedRegions | None
) -> Any:
    shape = ref.place.shape
    result = new_tensor(shape, strides, ref.version.dtype, device)
    rows_at_once = max(_ELEMENTS_AT_ONCE // math.prod(shape[1:]), 1)
    for first in range(0, shape[0], rows_at_once):
        rows = result[first : first + rows_at_once]
        corner = (first,) + (0,) * (len(shape) - 1)
        rows.copy_(Replay(part_of(ref, corner, tuple(rows.shape)), device, finished).run())
    return result


def with_recorded_layout(values: Any, source: Source, must_copy: bool = False) -> Any:
    """Return a source's values with the strides and the alignment that it had when recorded.

    The last bits of a torch kernel's results may depend on both.
    """
    if not isinstance(source, Ref):
        return values
    is_aligned = source.place.offset * values.itemsize % CACHE_LINE == 0
    if values.stride() == source.place.strides and is_aligned and not must_copy:
        return values
    distinct = source.place.unbroadcast()
    copy = copy_with_layout(values.as_strided(distinct.shape, values.stride()), distinct)
    return copy.expand(source.place.shape)


def copy_with_layout(values: Any, place: Place) -> Any:
    """Return a copy with a place's strides, which starts where the place does in a cache line.

    If the place is not nested, `values` must have its strides already.
    """
    place = place._replace(offset=place.offset % (CACHE_LINE // values.itemsize))
    memory = torch.empty(place.end, dtype=values.dtype, device=CPU)
    target = memory.as_strided(*place)
    if place.is_nested:
        return target.copy_(values)
    memory[place.offset :] = values.as_strided((place.end - place.offset,), (1,))
    return target


def new_tensor(shape: Shape, strides: Shape, dtype: Any, device: Any) -> Any:
    """Allocate a tensor, and ask for huge pages if it is large.

    Faults on small pages would take longer than the draws.
    """
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    if tensor.is_cpu and tensor.nbytes >= 2 * _HUGE_PAGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        start = tensor.data_ptr()
        stop = start + tensor.nbytes
        start += -start % mmap.PAGESIZE  # `madvise` takes only the start of a page
        address, length = ctypes.c_size_t(start), ctypes.c_size_t(stop - start)
        ctypes.CDLL(None).madvise(address, length, mmap.MADV_HUGEPAGE)
    return tensor
