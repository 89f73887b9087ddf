"""Kernels that evaluate a formula, a vector at a time.

Their job is a table of words: the first position, a streaming flag, then the parameters.
"""

import functools
from collections.abc import Sequence
from typing import Any

from ...core.dtypes import UNSIGNED, DType, int64, uint32, uint64
from ...formulas.formula import Formula, Sample, evaluate_at, from_word
from ...formulas.philox import Key, philox
from ...formulas.values import Value, swap_middle_lanes
from ..machine import CACHE_LINE, Machine, cpu_features, traced, tuple_type
from .kernels.shuffles import concatenate, interleave, zip_groups
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD, copy_bytes, peek, scratch

# Two registers of each Philox word hide its latency, and do not spill.
_BLOCKS = 32 if "+avx512f" in cpu_features() else 16
_SCATTERED_BATCH = 16


def batch_size(formula: Formula, dtype: DType) -> int:
    """Elements made at once: several vectors, so that long dependency chains overlap."""
    if formula.foreign:
        return 1
    return _BLOCKS * formula.per_block if formula.draws else max(_BLOCKS, 64 // dtype.itemsize)


def _stream_words(machine: Machine, first: Value, high: Value, key: Key, blocks: int) -> Value:
    """The words of consecutive blocks, in order, dealt so that no shuffle leaves its group."""
    groups = blocks // 4
    dealt = machine.shuffle(
        machine.ramp(blocks, uint32), [k % 4 * groups + k // 4 for k in range(blocks)]
    )
    w0, w1, w2, w3 = philox(first.to(uint32) + dealt, high.to(uint32), key)
    fronts = [pair.view(uint64) for pair in zip_groups(machine, w0, w1)]
    # This undoes the last step of `philox`, so LLVM drops both.
    backs = [pair.view(uint64) for pair in zip_groups(machine, *map(swap_middle_lanes, (w2, w3)))]
    lanes = 2 * groups
    return concatenate(
        machine,
        [
            machine.shuffle(
                fronts[i], [g + k for g in range(0, lanes, 2) for k in (j, lanes + i)], backs[j]
            )
            for i in (0, 1)
            for j in (0, 1)
        ],
    )


def _evaluate_batch(
    machine: Machine,
    formula: Formula,
    position: Value,
    high: Value,
    key: Key,
    values: Sequence[Value],
    batch: int,
) -> Any:
    sample = Sample(position + machine.ramp(batch), [])
    if not formula.draws:
        return formula(sample, values)[0]
    words = _stream_words(
        machine, position // formula.per_block, high, key, batch // formula.per_block
    )
    stream = words.view(UNSIGNED[formula.draw_bits // 8])
    if formula.draws == 1:
        return formula(sample._replace(draws=[stream]), values)[0]
    # Calls take pairs of draws, and are put in the lanes that are the cheapest to shuffle to.
    calls, run = stream.lanes // 2, 64 // formula.draw_bits
    order = [
        half + start + k
        for start in range(0, calls // 2, run)
        for half in (0, calls // 2)
        for k in range(run)
    ]
    draws = [machine.shuffle(stream, [2 * call + k for call in order]) for k in (0, 1)]
    results = concatenate(machine, formula(sample._replace(draws=draws), values))
    return machine.shuffle(
        results,
        [order.index(call) + k * calls for call in range(calls) for k in range(formula.outputs)],
    )


def _parameter_reader(parameters: tuple[DType, ...]) -> Any:
    @traced(tuple_type(parameters))
    def read(machine: Machine, job: Value) -> list[Value]:
        return [
            from_word(machine.load(job + (2 + k) * WORD, int64), dtype)
            for k, dtype in enumerate(parameters)
        ]

    return read


def _stored(machine: Machine, formula: Formula, value: Any, dtype: DType, lanes: int) -> Value:
    return interleave(machine, [machine.splat(p, lanes) for p in formula.stored(value, dtype)])


def _compile(kernel: Any, formula: Formula, parameters: tuple[DType, ...], dtype: DType) -> Kernel:
    name = f"{formula.function.__module__}.{formula.function.__qualname__}"
    # Only this package's formulas are covered by the checksum on the cached code.
    return compile_kernel(kernel, name, formula[1:], parameters, dtype, keep=not formula.foreign)


@functools.cache
def consecutive(formula: Formula, parameters: tuple[DType, ...], dtype: DType) -> Kernel:
    """Writes position `first + i` to `dst + i * itemsize`, for i from `lo` to `hi`."""
    size, per_block, batch = dtype.itemsize, formula.per_block, batch_size(formula, dtype)
    # Within this many positions, the high half of the Philox counter is the same.
    epoch = per_block << 32
    can_stream = batch * size % CACHE_LINE == 0
    read_parameters, reserve_batch = _parameter_reader(parameters), scratch(batch * size)

    @traced()
    def write_batch(
        machine: Machine,
        out: Value,
        position: Value,
        counter_high: Value,
        key: tuple[Value, Value],
        values: tuple[Value, ...],
        streaming: Value,
    ) -> None:
        merged = _evaluate_batch(machine, formula, position, counter_high, Key(*key), values, batch)
        vector = _stored(machine, formula, merged, dtype, batch)
        if not can_stream:
            return machine.store(out, vector)
        with machine.builder.if_else(streaming.ir) as (around_caches, through_caches):
            with around_caches:
                machine.store(out, vector, streaming=True)
            with through_caches:
                machine.store(out, vector)

    def produce(job: int, dst: int, seed: int, stream: int, lo: int, hi: int) -> None:
        first, values, spare = peek(job, 0), read_parameters(job), reserve_batch()
        while lo < hi:
            skipped = (first + lo) & (per_block - 1)
            start = first + lo - skipped
            count = min(hi - lo, epoch - ((first + lo) & (epoch - 1)))
            streaming = can_stream & (peek(job, 1) != 0)
            to_line = -(dst + lo * size) & (CACHE_LINE - 1)
            # Lines can be streamed only if they start where Philox blocks do.
            if streaming and to_line and (to_line + skipped * size) & (per_block * size - 1) == 0:
                count = min(count, to_line // size, batch - 1)
            # A batch that sticks out at either end is made aside, and part of it copied.
            whole = skipped == 0 and count >= batch
            out = dst + lo * size if whole else spare
            count = count & -batch if whole else min(count, batch - skipped)
            streaming &= whole & (to_line == 0)
            for k in range((count + batch - 1) // batch):
                at = k * batch
                write_batch(
                    out + at * size, start + at, start // epoch, (seed, stream), values, streaming
                )
            if not whole:
                copy_bytes(dst + lo * size, spare + skipped * size, count * size)
            lo += count

    return _compile(produce, formula, parameters, dtype)


@functools.cache
def scattered(formula: Formula, parameters: tuple[DType, ...], dtype: DType) -> Kernel:
    """Writes the elements at listed positions side by side. Both tables hold whole batches."""
    size, batch = dtype.itemsize, 1 if formula.foreign else _SCATTERED_BATCH
    read_parameters = _parameter_reader(parameters)

    @traced()
    def write_batch(
        machine: Machine,
        out: Value,
        listed: Value,
        first: Value,
        key: tuple[Value, Value],
        values: tuple[Value, ...],
    ) -> None:
        positions = first + machine.load(listed, int64, batch)
        value = evaluate_at(formula, positions, Key(*key), values)
        machine.store(out, _stored(machine, formula, value, dtype, batch))

    def produce_at(job: int, dst: int, seed: int, stream: int, positions: int, count: int) -> None:
        first, values = peek(job, 0), read_parameters(job)
        for k in range(0, count, batch):
            write_batch(dst + k * size, positions + k * WORD, first, (seed, stream), values)

    return _compile(produce_at, formula, parameters, dtype)
