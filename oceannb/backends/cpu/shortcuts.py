"""Repeats a copy between NumPy arrays. Its checks in Python take as long as moving 200 KiB.

A kernel reads the two arrays' own C structures, and walks only if they are like those checked.
"""

import functools
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import types

from ...core.dtypes import int32, int64
from ...core.view import DATA_FIELDS, WRITEABLE_FLAG, address_of
from ...formulas.values import Value
from .. import Map, words
from ..machine import Machine, traced
from .maps import BYTES_FIELD, runnable
from .planning.planner import plan
from .runtime.calls import call_walker
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD, peek, poke, reader, scratch
from .runtime.schedule import is_small
from .walking.walker import walker

# The words of NumPy's `PyArrayObject`, whose layout is part of its ABI.
_DATA, _RANK, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(
    object.__basicsize__ // WORD, object.__basicsize__ // WORD + 7
)


class _Head(NamedTuple):
    """Each array's dtype, rank, shape and strides follow it in the table."""

    walker: int
    walk: int
    tiles: int
    nearest: int  # between these distances from the target, the source may overlap it
    farthest: int


_read_head, _reserve_words = reader(_Head), scratch((words.ARGUMENTS + 1) * WORD)
_pack_addresses = struct.Struct("<q24xq").pack  # the words of a plain copy
_HEAD_BYTES = len(_Head._fields) * WORD


def shortcut(
    job: Map, dst: np.ndarray, src: np.ndarray, nearest: int, farthest: int
) -> Callable[[int, int], bool]:
    """A call that takes the `id`s of two arrays, and says whether it copied."""
    [walk] = plan(job).walks
    run, address, tiles, tables = runnable(walk)
    is_direct = is_small(walk.nanoseconds)  # otherwise the kernel only checks
    head = _Head(walker().address, address, tiles * is_direct, nearest, farthest)
    described = [x for a in (dst, src) for x in (id(a.dtype), a.ndim, *a.shape, *a.strides)]
    table = np.array([*head, *described], np.int64)
    call = functools.partial(_kernel().call, address_of(table))
    vars(call)["kept_alive"] = table, tables, dst.dtype, src.dtype

    def on_threads(target: int, source: int) -> bool:
        if not call(target, source):
            return False
        values = _pack_addresses(DATA_FIELDS[target >> 3], DATA_FIELDS[source >> 3])
        run(address, id(values) + BYTES_FIELD, 0, tiles)
        return True

    return call if is_direct else on_threads


@traced(types.int64)
def _peek_int(machine: Machine, array: Value, field: Value) -> Value:
    return machine.load(array + field * WORD, int32).to(int64)


@functools.cache
def _kernel() -> Kernel:
    def copy_if_alike(table: int, dst: int, src: int) -> bool:
        head, expected = _read_head(table, 0), table + _HEAD_BYTES
        for side in range(2):
            array = src if side else dst
            rank = _peek_int(array, _RANK)
            if peek(array, _DTYPE) != peek(expected, 0) or rank != peek(expected, 1):
                return False
            for axis in range(rank):
                if peek(peek(array, _SHAPE), axis) != peek(expected, 2 + axis):
                    return False
                if peek(peek(array, _STRIDES), axis) != peek(expected, 2 + rank + axis):
                    return False
            expected += (2 + 2 * rank) * WORD
        target, source = peek(dst, _DATA), peek(src, _DATA)
        may_overlap = head.nearest < source - target < head.farthest
        if may_overlap or _peek_int(dst, _FLAGS) & WRITEABLE_FLAG == 0:
            return False
        values = _reserve_words()
        poke(values, words.TARGET, target)
        poke(values, words.FIRST_POSITION, 0)
        poke(values, words.ARGUMENTS, source)
        call_walker(head.walker, head.walk, values, 0, head.tiles)
        return True

    return compile_kernel(copy_if_alike, returns=types.boolean)
