"""Kernels that walk a nest of loops and call other kernels on its pieces.

They know no formula and no dtype, so each is compiled once. A walker's arguments are
(job, dst, a, b, lo, hi). `a` and `b` are a fill's seed and stream, or a copy's source and weights.
"""

import functools
from typing import NamedTuple

from ...core.dtypes import uint8
from ...formulas.values import Value
from ..machine import CACHE_LINE, Machine, traced
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD, invoke, peek, poke, prefetch, reader, scratch

LISTED = 512

_reserve_list = scratch(LISTED * WORD)
_reserve_elements = scratch(LISTED * 16)


@functools.cache
def offsets() -> Kernel:
    """Lists where elements lie. `axes` holds their number, then the size and strides of each."""

    def list_offsets(axes: int, dst_list: int, src_list: int, _: int, lo: int, hi: int) -> None:
        size, dst_step, src_step = peek(axes, 1), peek(axes, 2), peek(axes, 3)
        row, column = lo // size, lo % size
        done = rows_left = dst = src = 0
        while done < hi - lo:
            # Divide only when the second axis wraps around.
            if rows_left == 0:
                rest, dst, src = row, 0, 0
                for axis in range(1, peek(axes, 0)):
                    length = peek(axes, 1 + 3 * axis)
                    dst += rest % length * peek(axes, 2 + 3 * axis)
                    src += rest % length * peek(axes, 3 + 3 * axis)
                    rest //= length
                rows_left = peek(axes, 4) - row % peek(axes, 4)
            stop = min(size, column + hi - lo - done)
            for k in range(column, stop):
                poke(dst_list, done, dst + k * dst_step)
                poke(src_list, done, src + k * src_step)
                done += 1
            dst, src = dst + peek(axes, 5), src + peek(axes, 6)
            row, rows_left, column = row + 1, rows_left - 1, 0

    return compile_kernel(list_offsets)


class RowsJob(NamedTuple):
    offsets: int
    outer_axes: int
    length: int
    dst_step: int
    src_step: int
    kernel: int
    producer_job: int = 0  # for a fill
    weight_step: int = 0
    prefetched: int = 0  # bytes of a coming source row


_read_rows = reader(RowsJob)


@functools.cache
def rows() -> Kernel:
    """Units are elements. Each row, or part of one, goes to a producer or a row kernel."""

    def walk_rows(address: int, dst: int, a: int, b: int, lo: int, hi: int) -> None:
        job, dst_list, src_list = _read_rows(address), _reserve_list(), _reserve_list()
        last_row = (hi - 1) // job.length + 1
        for first_row in range(lo // job.length, last_row, LISTED):
            count = min(LISTED, last_row - first_row)
            invoke(job.offsets, job.outer_axes, dst_list, src_list, 0, first_row, first_row + count)
            for k in range(count):
                origin = (first_row + k) * job.length
                start, stop = max(lo - origin, 0), min(hi - origin, job.length)
                out, at = dst + peek(dst_list, k), peek(src_list, k)
                if job.producer_job:
                    out -= at * job.dst_step
                    invoke(job.kernel, job.producer_job, out, a, b, at + start, at + stop)
                else:
                    ahead = a + peek(src_list, min(k + 2, count - 1))
                    for line in range(0, job.prefetched, CACHE_LINE):
                        prefetch(ahead + line)
                    out, src = out + start * job.dst_step, a + at + start * job.src_step
                    weights = b + start * job.weight_step
                    invoke(job.kernel, out, job.dst_step, src, job.src_step, stop - start, weights)

    return compile_kernel(walk_rows)


class PatternJob(NamedTuple):
    """A row is contiguous in the destination. In the source it repeats a listed pattern."""

    offsets: int
    outer_axes: int
    length: int
    dst_step: int
    pattern: int
    period: int
    advance: int  # bytes from one repeat to the next
    kernel: int


_read_pattern = reader(PatternJob)


@functools.cache
def patterned() -> Kernel:
    """Units are elements. For inner axes so short that a call for each would cost too much."""

    def walk_pattern(address: int, dst: int, src: int, _: int, lo: int, hi: int) -> None:
        job, origins = _read_pattern(address), _reserve_list()
        while lo < hi:
            row, column = divmod(lo, job.length)
            repeat, phase = divmod(column, job.period)
            count = min(job.period - phase, job.length - column, hi - lo)
            invoke(job.offsets, job.outer_axes, origins, origins + WORD, 0, row, row + 1)
            out = dst + peek(origins, 0) + column * job.dst_step
            start = src + peek(origins, 1) + repeat * job.advance
            invoke(job.kernel, out, job.dst_step, start, job.pattern + phase * WORD, count, 0)
            lo += count

    return compile_kernel(walk_pattern)


class ScatterJob(NamedTuple):
    offsets: int
    axes: int
    producer: int
    producer_job: int
    consecutive: int  # whether element i has position first + i


_read_scatter = reader(ScatterJob)


@functools.cache
def scatter(size: int) -> Kernel:
    """Units are elements of `size` bytes, which are made in a buffer and placed one by one."""

    @traced()
    def place(machine: Machine, dst: Value, src: Value) -> None:
        machine.store(dst, machine.load(src, uint8, size))

    def walk_elements(address: int, dst: int, seed: int, stream: int, lo: int, hi: int) -> None:
        job, made = _read_scatter(address), _reserve_elements()
        places, positions = _reserve_list(), _reserve_list()
        for start in range(lo, hi, LISTED):
            stop = min(start + LISTED, hi)
            invoke(job.offsets, job.axes, places, positions, 0, start, stop)
            if job.consecutive:
                invoke(
                    job.producer, job.producer_job, made - start * size, seed, stream, start, stop
                )
            else:
                # A producer reads whole batches, and may look a table up by position.
                for k in range(stop - start, min(stop - start + 16, LISTED)):
                    poke(positions, k, peek(positions, 0))
                invoke(job.producer, job.producer_job, made, seed, stream, positions, stop - start)
            for k in range(stop - start):
                place(dst + peek(places, k), made + k * size)

    return compile_kernel(walk_elements, size)


class MirrorJob(NamedTuple):
    producer: int
    producer_job: int
    reverse: int
    size: int
    length: int
    mirror: int


_read_mirror = reader(MirrorJob)


@functools.cache
def mirrored() -> Kernel:
    """Units are the elements of a symmetric row's first half. Each is also copied to its image."""

    def walk_half(address: int, dst: int, seed: int, stream: int, lo: int, hi: int) -> None:
        job = _read_mirror(address)
        for start in range(lo, hi, 2048):
            stop = min(start + 2048, hi)
            invoke(job.producer, job.producer_job, dst, seed, stream, start, stop)
            first, last = (
                max(start, job.mirror + 1 - job.length),
                min(stop - 1, (job.mirror - 1) // 2),
            )
            image, original = dst + (job.mirror - last) * job.size, dst + last * job.size
            invoke(job.reverse, image, job.size, original, -job.size, last + 1 - first, 0)

    return compile_kernel(walk_half)
