"""Kernels that copy and cast one row."""

import enum
import functools
from typing import Any

from ...core import dtypes
from ...core.dtypes import DType
from ...formulas.casts import convert, scale
from ...formulas.values import Value
from ..machine import Machine, traced
from .compiler import Kernel, compile_kernel
from .memory import load_elements
from .shuffles import interleave


class Spacing(enum.Enum):
    """How a row's elements lie. All but the last are for a contiguous destination."""

    CONTIGUOUS = 1
    REVERSED = -1
    REPEATED = 0
    GATHERED = 2
    SCATTERED = 3


def spacing_of(target: DType, source: DType, dst_step: int, src_step: int) -> Spacing:
    if dst_step != target.itemsize:
        return Spacing.SCATTERED
    if abs(src_step) in (0, source.itemsize):
        return Spacing(src_step // source.itemsize)
    return Spacing.GATHERED


@functools.cache
def row_kernel(
    target: DType, source: DType, spacing: Spacing, streaming: bool = False, weighted: bool = False
) -> Kernel:
    size = target.itemsize
    weight_dtype = dtypes.COMPLEX_PARTS.get(target, target)
    short = 16 // size
    long = short if spacing is Spacing.GATHERED else max(short, 64 // max(size, source.itemsize))
    vectors = spacing is not Spacing.SCATTERED

    def mover(lanes: int, around_caches: bool) -> Any:
        @traced()
        def move(
            machine: Machine, out: Value, src: Value, src_step: Value, weights: Value, i: Value
        ) -> None:
            step = spacing.value * source.itemsize if spacing.value < 2 else src_step
            parts = load_elements(machine, src + i * step, source, lanes, step)
            result = convert(parts, dtypes.native(source), target)
            if weighted:
                at = weights + i * weight_dtype.itemsize
                [weight] = load_elements(machine, at, weight_dtype, lanes, weight_dtype.itemsize)
                result = scale(result, weight, target)
            vector = interleave(machine, [machine.splat(part, lanes) for part in result])
            machine.store(out, vector, around_caches)

        return move

    move_one, move_short, move_long = (
        mover(1, False),
        mover(short, streaming),
        mover(long, streaming),
    )

    def copy_row(
        dst: int, dst_step: int, src: int, src_step: int, count: int, weights: int
    ) -> None:
        i = 0
        while i < count:
            if vectors and (not streaming or (dst + i * size) & 15 == 0):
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
