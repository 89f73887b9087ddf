"""Kernels that copy and cast one row."""

import enum
import functools
import operator
from collections.abc import Sequence
from typing import Any

from ...core import dtypes
from ...core.dtypes import DType
from ...formulas.casts import convert, scale, storage
from ...formulas.values import Value
from ..machine import CACHE_LINE, Machine, traced
from .kernels.shuffles import interleave
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD

# A long row is read in several parts at once, which keeps more reads in flight than one can.
_PARTS, _BURST_BYTES = 4, 256
_LEAST_SPLIT_BYTES = 256 * 1024


class Spacing(enum.Enum):
    """How a row's elements lie. All but the last are for a contiguous destination."""

    CONTIGUOUS = 1
    REVERSED = -1
    REPEATED = 0
    GATHERED = 2
    LISTED = 3  # the source's step is the address of a table of offsets
    SCATTERED = 4


def spacing_of(target: DType, source: DType, dst_step: int, src_step: int) -> Spacing:
    if dst_step != target.itemsize:
        return Spacing.SCATTERED
    if abs(src_step) in (0, source.itemsize):
        return Spacing(src_step // source.itemsize)
    return Spacing.GATHERED


def _load_run(machine: Machine, address: Value, dtype: DType, lanes: int, step: int) -> list[Value]:
    """The stored parts of neighbouring elements, forward or backward, or of one repeated."""
    if step == 0 or lanes == 1:
        return _load_each(machine, [address], dtype)
    part, count = storage(dtypes.native(dtype))
    whole = machine.load(address + min(step, 0) * (lanes - 1), part, lanes * count)
    order = range(0, lanes * count, count)[:: 1 if step > 0 else -1]
    return [
        _native(machine.shuffle(whole, [lane + k for lane in order]), dtype) for k in range(count)
    ]


def _load_each(machine: Machine, addresses: Sequence[Value], dtype: DType) -> list[Value]:
    """The stored parts of the elements at any addresses."""
    part, count = storage(dtypes.native(dtype))
    return [
        _native(
            machine.pack([machine.load(at + k * part.itemsize, part) for at in addresses]), dtype
        )
        for k in range(count)
    ]


def _native(part: Value, dtype: DType) -> Value:
    if dtype.isnative:
        return part
    bits, top = part.view(dtypes.UNSIGNED[part.dtype.itemsize]), 8 * part.dtype.itemsize - 8
    moved = [((bits >> shift) & 0xFF) << (top - shift) for shift in range(0, top + 8, 8)]
    return functools.reduce(operator.or_, moved).view(part.dtype)


@functools.cache
def row_kernel(
    target: DType, source: DType, spacing: Spacing, streaming: bool = False, weighted: bool = False
) -> Kernel:
    size = target.itemsize
    weight_dtype = dtypes.real_part(target)
    short = 16 // size
    long = short if spacing.value > 1 else max(short, 64 // max(size, source.itemsize))
    if streaming and spacing is not Spacing.SCATTERED:
        long = CACHE_LINE // size
    vectors, burst = spacing is not Spacing.SCATTERED, _BURST_BYTES // size

    def mover(lanes: int, around_caches: bool) -> Any:
        @traced()
        def move(
            machine: Machine, out: Value, src: Value, src_step: Value, weights: Value, i: Value
        ) -> None:
            if spacing.value <= 1:
                step = spacing.value * source.itemsize
                parts = _load_run(machine, src + i * step, source, lanes, step)
            elif spacing is Spacing.LISTED:
                listed = [
                    machine.load(src_step + (i + k) * WORD, dtypes.int64) for k in range(lanes)
                ]
                parts = _load_each(machine, [src + offset for offset in listed], source)
            else:
                parts = _load_each(
                    machine, [src + (i + k) * src_step for k in range(lanes)], source
                )
            result = convert(parts, dtypes.native(source), target)
            if weighted:
                at = weights + i * weight_dtype.itemsize
                [weight] = _load_run(machine, at, weight_dtype, lanes, weight_dtype.itemsize)
                result = scale(result, weight, target)
            vector = interleave(machine, [machine.splat(part, lanes) for part in result])
            machine.store(out, vector, around_caches)

        return move

    move_one, move_short, move_long = (
        mover(1, False),
        mover(short, False),
        mover(long, streaming and vectors),
    )

    def copy_row(
        dst: int, dst_step: int, src: int, src_step: int, count: int, weights: int
    ) -> None:
        i = 0
        while i < count:
            if vectors and (not streaming or (dst + i * size) & 15 == 0):
                while streaming and (dst + i * size) & (CACHE_LINE - 1) and i + short <= count:
                    move_short(dst + i * size, src, src_step, weights, i)
                    i += short
                if streaming and (count - i) * size >= _LEAST_SPLIT_BYTES:
                    part = (count - i) // (_PARTS * burst) * burst
                    for start in range(i, i + part, burst):
                        for which in range(_PARTS):
                            for k in range(0, burst, long):
                                at = start + which * part + k
                                move_long(dst + at * size, src, src_step, weights, at)
                    i += _PARTS * part
                while i + long <= count:
                    move_long(dst + i * size, src, src_step, weights, i)
                    i += long
                while i + short <= count:
                    move_short(dst + i * size, src, src_step, weights, i)
                    i += short
            if i < count:
                move_one(dst + i * dst_step, src, src_step, weights, i)
                i += 1

    return compile_kernel(
        copy_row, target.str, target.name, source.str, source.name, spacing, streaming, weighted
    )
