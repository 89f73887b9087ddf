"""The CUDA kernels. All arguments are int64s, or tuples of them; addresses are raw.

`axes` holds the size, the destination's stride and the source's stride of each of `rank` loops,
innermost first. Each kernel is a grid-stride loop, so any grid covers any size.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import cuda, types

from ...core import dtypes
from ...core.dtypes import DType, uint32
from ...formulas.casts import convert, scale, storage
from ...formulas.formula import Formula, evaluate_at, evaluate_block, from_word
from ...formulas.philox import Key
from ...formulas.values import Value
from ..machine import Machine, traced
from .driver import SIMULATED

# numba-cuda 0.30 looks this name up when it first compiles, and NumPy 2.5 has removed it.
vars(np).setdefault("row_stack", np.vstack)

VECTOR_BYTES = 16
TILE = 64
_PADDED = TILE + 1  # puts the items of a column in different banks of shared memory
# The simulator runs each thread as one of Python's.
THREADS, TILE_THREADS = (2, (2, 1)) if SIMULATED else (256, (32, 8))

Words = tuple[int, ...]
Values = tuple[Value, ...]


def _on_device(returns: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """`traced`. The simulator's kernels are Python, so there the body is compiled for the host."""

    def decorate(body: Callable[..., Any]) -> Any:
        function = traced(returns)(body)
        if not SIMULATED:
            return function
        # Compile now: in a simulated thread, it would fight the launcher for the GIL.
        call = numba.njit(lambda given: function(*given)).compile((types.Tuple(arguments),))
        return lambda *given: call(given)

    return decorate


def _located(rank: int) -> tuple[Any, ...]:
    """The types of an index, `dst`, `src` and `axes`."""
    return types.int64, types.int64, types.int64, types.UniTuple(types.int64, 3 * rank)


def _locate(index: Value, axes: Values, dst: Value, src: Value) -> Values:
    """Step `dst` and `src` to an element, and give its coordinates after them."""
    coordinates = []
    for size in axes[:-3:3]:
        outer = index // size
        coordinates.append(index - outer * size)
        index = outer
    coordinates.append(index)
    for coordinate, dst_step, src_step in zip(coordinates, axes[1::3], axes[2::3], strict=True):
        dst, src = dst + coordinate * dst_step, src + coordinate * src_step
    return dst, src, *coordinates


def _store(machine: Machine, address: Value, parts: Sequence[Value], vectors: bool) -> None:
    size = parts[0].dtype.itemsize
    if not vectors:
        for k, part in enumerate(parts):
            machine.store(address + k * size, part)
        return
    # Only vectors of whole registers are sure to become one instruction.
    if size < 4:
        group = min(4 // size, len(parts))
        word = dtypes.UNSIGNED[size * group]
        lanes = [
            p.view(dtypes.UNSIGNED[size]).to(word) << (8 * size * (k % group))
            for k, p in enumerate(parts)
        ]
        parts = [
            functools.reduce(operator.or_, lanes[k : k + group])
            for k in range(0, len(lanes), group)
        ]
        size = word.itemsize
    for k in range(0, len(parts), VECTOR_BYTES // size):
        machine.store(address + k * size, machine.pack(parts[k : k + VECTOR_BYTES // size]))


def _load(machine: Machine, address: Value, dtype: DType, count: int) -> list[list[Value]]:
    """The parts of `count` elements. More than one are read as a single aligned vector."""
    part, per_element = storage(dtype)
    size, total = part.itemsize, count * dtype.itemsize
    if count == 1:
        return [[machine.load(address + k * size, part) for k in range(per_element)]]
    word = dtypes.UNSIGNED[min(max(size, uint32.itemsize), total)]
    words = machine.unpack(machine.load(address, word, total // word.itemsize))
    shifts = range(0, 8 * word.itemsize, 8 * size)
    parts = [(w >> shift).to(dtypes.UNSIGNED[size]).view(part) for w in words for shift in shifts]
    return [parts[k : k + per_element] for k in range(0, len(parts), per_element)]


def _elementwise(step: Any) -> Any:
    def each_element(dst: int, src: int, count: int, axes: Words, extra: Words) -> None:
        index = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
        while index < count:  # a range with a step would divide in 64 bits, in every thread
            step(index, dst, src, axes, extra)
            index += np.int64(cuda.gridDim.x) * THREADS

    return cuda.jit(each_element)


@functools.cache
def fill_kernel(
    formula: Formula, parameters: tuple[DType, ...], dtype: DType, rank: int, width: int
) -> Any:
    """`src` is a position, and `extra` the seed, the stream and the parameters' bits.

    With a `width` above 1, a thread makes that many elements from whole Philox blocks.
    """

    @_on_device(types.void, *_located(rank), types.UniTuple(types.int64, 2 + len(parameters)))
    def step(
        machine: Machine, index: Value, dst: Value, src: Value, axes: Values, extra: Values
    ) -> None:
        address, position, *_ = _locate(index, axes, dst, src)
        key = Key(*extra[:2])
        values = [from_word(word, kind) for word, kind in zip(extra[2:], parameters, strict=True)]
        if width == 1:
            results = [evaluate_at(formula, position, key, values)]
        else:
            firsts = range(0, width, formula.per_block)
            results = [
                x for k in firsts for x in evaluate_block(formula, position + k, key, values)
            ]
        _store(machine, address, [p for x in results for p in formula.stored(x, dtype)], width > 1)

    return _elementwise(step)


@functools.cache
def copy_kernel(target: DType, source: DType, weighted: bool, rank: int, width: int) -> Any:
    """`extra` holds the address of the weights. A thread moves `width` elements."""
    real = dtypes.real_part(target)

    @_on_device(types.void, *_located(rank), types.UniTuple(types.int64, 1))
    def step(
        machine: Machine, index: Value, dst: Value, src: Value, axes: Values, extra: Values
    ) -> None:
        address, origin, column, *_ = _locate(index, axes, dst, src)
        results = [
            convert(parts, source, target) for parts in _load(machine, origin, source, width)
        ]
        if weighted:
            for k, parts in enumerate(results):
                [[weight]] = _load(
                    machine, extra[0] + (column * width + k) * real.itemsize, real, 1
                )
                results[k] = scale(parts, weight, target)
        _store(machine, address, [part for parts in results for part in parts], width > 1)

    return _elementwise(step)


@functools.cache
def transpose_kernel(target: DType, source: DType, rank: int) -> Any:
    """Tiles pass through shared memory, so that both reads and writes are coalesced.

    `axes` counts tiles: along the read axis, along the written axis, then through the batch.
    `sides` is the written axis and the read axis, in elements. The source is not complex.
    """
    raw = dtypes.UNSIGNED[source.itemsize]
    raw_type = numba.from_dtype(raw)
    across, down = TILE_THREADS

    @_on_device(types.UniTuple(types.int64, 4), *_located(rank))
    def origins(machine: Machine, tile: Value, dst: Value, src: Value, axes: Values) -> Values:
        return _locate(tile, axes, dst, src)[:4]

    @_on_device(raw_type, types.int64)
    def read(machine: Machine, address: Value) -> Value:
        return machine.load(address, raw)

    @_on_device(types.void, types.int64, raw_type)
    def write(machine: Machine, address: Value, bits: Value) -> None:
        _store(machine, address, convert([bits.view(storage(source)[0])], source, target), False)

    def transpose_tiles(dst: int, src: int, count: int, axes: Words, sides: Words) -> None:
        shared = cuda.shared.array((TILE, _PADDED), raw_type)
        x, y = np.int64(cuda.threadIdx.x), np.int64(cuda.threadIdx.y)
        tile = np.int64(cuda.blockIdx.x)
        while tile < count:
            to, start, tile_column, tile_row = origins(tile, dst, src, axes)
            rows, columns = sides[0] - tile_row * TILE, sides[3] - tile_column * TILE
            tile += cuda.gridDim.x
            for i in range(TILE // down):
                for j in range(TILE // across):
                    row, column = y + i * down, x + j * across
                    if row < rows and column < columns:
                        shared[row, column] = read(start + row * sides[2] + column * sides[5])
            cuda.syncthreads()
            for i in range(TILE // down):
                for j in range(TILE // across):
                    row, column = x + j * across, y + i * down
                    if row < rows and column < columns:
                        write(to + row * sides[1] + column * sides[4], shared[row, column])
            cuda.syncthreads()

    return cuda.jit(transpose_tiles)
