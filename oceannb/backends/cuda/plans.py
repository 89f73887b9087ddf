"""Picks the kernels and grids for a fill or a copy."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core import dtypes
from ...core.axes import Axes, Axis, Nest, plan_transposition, volume
from ...core.devices import Device
from ...core.dtypes import DType
from ...core.scalars import as_word
from ...core.view import View, view_of_ndarray
from ...formulas.casts import storage
from ...formulas.formula import Program
from .. import CopyRun, FillRun
from . import driver, kernels
from .kernels import TILE, VECTOR_BYTES

# numba-cuda warns of fewer blocks than the first. The second is many waves on any card.
_LEAST_BLOCKS, _MOST_BLOCKS = (1, 2) if driver.SIMULATED else (128, 1 << 16)
_LEAST_TILED_SIDE = 8


class Launch(NamedTuple):
    kernel: Any
    blocks: int
    threads: Any
    arguments: tuple[Any, ...]


def launch(work: Launch, stream: Any) -> None:
    work.kernel[work.blocks, work.threads, stream](*work.arguments)


def _blocks(wanted: int) -> int:
    return min(max(wanted, _LEAST_BLOCKS), _MOST_BLOCKS)


def _flat(axes: Axes) -> tuple[int, ...]:
    return tuple(word for axis in axes for word in axis)


def _check_aligned(view: View, dtype: DType) -> None:
    size = storage(dtype)[0].itemsize
    if any(number % size for number in (view.address, *view.strides)):
        raise ValueError(f"a GPU array's address and strides must be multiples of {size} bytes")


class _Vectors(NamedTuple):
    """What lets a thread handle `width` elements at once. Alignments are in each side's units."""

    width: int
    dst_step: int
    src_step: int
    dst_alignment: int
    src_alignment: int


def _pieces(axes: Axes, dst: int, src: int, vectors: _Vectors) -> Iterator[tuple[int, int, int]]:
    """Split the rows into an aligned body and the columns beside it: (start, length, width)."""
    inner, width = axes[0], vectors.width
    head = -dst % vectors.dst_alignment // vectors.dst_step
    starts = [Axis(1, dst + head * inner.dst, src + head * inner.src), *axes[1:]]
    aligned = (inner.dst, inner.src) == (vectors.dst_step, vectors.src_step) and not any(
        axis.dst % vectors.dst_alignment or axis.src % vectors.src_alignment for axis in starts
    )
    body = max(inner.size - head, 0) // width * width if aligned else 0
    if not body:
        head = 0
    for start, stop, step in (
        (0, head, 1),
        (head, head + body, width),
        (head + body, inner.size, 1),
    ):
        if stop > start:
            yield start, stop - start, step


def _launches(
    kernel: Callable[[int], Any],
    axes: Axes,
    dst: int,
    src: int,
    vectors: _Vectors,
    extra: Callable[[int], tuple[int, ...]],
) -> Iterator[Launch]:
    """`kernel` takes the width, and `extra` the first column."""
    inner = axes[0]
    for start, length, width in _pieces(axes, dst, src, vectors):
        piece = (Axis(length // width, inner.dst * width, inner.src * width), *axes[1:])
        count = volume(piece)
        arguments = (
            dst + start * inner.dst,
            src + start * inner.src,
            count,
            _flat(piece),
            extra(start),
        )
        yield Launch(
            kernel(width), _blocks(-(-count // kernels.THREADS)), kernels.THREADS, arguments
        )


def prepare_fill(program: Program, dtype: DType, nest: Nest) -> FillRun:
    formula, size = program.formula, dtype.itemsize
    kernel = functools.partial(
        kernels.fill_kernel, formula, program.parameter_dtypes, dtype, len(nest.axes)
    )
    width = max(VECTOR_BYTES // size, formula.per_block)
    vectors = _Vectors(width, size, int(not formula.constant), VECTOR_BYTES, formula.per_block)
    tables: list[Any] = []

    def upload(table: np.ndarray, device: Device) -> int:
        owner, address = driver.allocate(device, table.nbytes, zeroed=False)
        tables.append(owner)
        host = view_of_ndarray(table)
        driver.move_bytes(View(address, host.shape, host.strides, host.dtype, owner, device), host)
        return address

    @functools.cache
    def words(device: Device) -> list[int]:
        return [
            upload(p, device) if isinstance(p, np.ndarray) else as_word(p)
            for p in program.parameters
        ]

    def fill(target: View, seed: int, stream: int) -> None:
        _check_aligned(target, dtype)
        extra, dst = (seed, stream, *words(target.device)), target.address + nest.dst_offset
        with driver.writing(target) as queue:
            for work in _launches(
                kernel, nest.axes, dst, nest.src_offset, vectors, lambda _: extra
            ):
                launch(work, queue)

    return fill


def prepare_copy(target: DType, source: DType, nest: Nest, weighted: bool) -> CopyRun:
    kernel = functools.partial(kernels.copy_kernel, target, source, weighted, len(nest.axes))
    width = VECTOR_BYTES // max(target.itemsize, source.itemsize)
    sizes = target.itemsize, source.itemsize
    vectors = _Vectors(width, *sizes, width * sizes[0], width * sizes[1])
    weight_size = dtypes.real_part(target).itemsize
    tiled = None if weighted or source.kind == "c" else _tiled(target, source, nest.axes)

    def copy(dst: View, src: View, weights: View | None) -> None:
        _check_aligned(dst, target)
        _check_aligned(src, source)
        ends = dst.address + nest.dst_offset, src.address + nest.src_offset

        def extra(column: int) -> tuple[int, ...]:
            return (weights.address + column * weight_size if weights else 0,)

        with driver.writing(dst, src, *([weights] if weights else [])) as queue:
            if tiled:
                return launch(tiled._replace(arguments=ends + tiled.arguments), queue)
            for work in _launches(kernel, nest.axes, *ends, vectors, extra):
                launch(work, queue)

    return copy


def _tiled(target: DType, source: DType, axes: Axes) -> Launch | None:
    """A transposing launch that lacks only its two addresses."""
    plan = plan_transposition(axes, wanted_run=1)
    if plan is None or min(plan.written[0].size, plan.read[0].size) < _LEAST_TILED_SIDE:
        return None
    sides = plan.written + plan.read
    grid = (
        *(Axis(-(-n // TILE), dst * TILE, src * TILE) for n, dst, src in sides[::-1]),
        *plan.batch,
    )
    count, kernel = volume(grid), kernels.transpose_kernel(target, source, len(grid))
    return Launch(kernel, _blocks(count), kernels.TILE_THREADS, (count, _flat(grid), _flat(sides)))
