"""Repeats a call on NumPy arrays. Its checks in Python take as long as moving 200 KiB.

A kernel reads the arrays' own C structures, and walks only if they are like those checked.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...core.dtypes import int32, int64
from ...core.view import WRITEABLE_FLAG, address_of
from ...formulas.values import Value
from .. import words
from ..machine import Machine, traced
from . import pool
from .calls import call_leader, call_walker
from .compiler import Kernel, compile_kernel
from .intrinsics import WORD, peek, poke, reader, scratch
from .schedule import Schedule, threads_allowed
from .walker import walker

# The words of NumPy's `PyArrayObject`, whose layout is part of its ABI.
_DATA, _RANK, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(
    object.__basicsize__ // WORD, object.__basicsize__ // WORD + 7
)


class _Head(NamedTuple):
    """Each array's place, dtype, rank, shape and strides follow it in the table."""

    walker: int
    walk: int
    tiles: int
    words: int
    word_count: int
    least_chunk: int = 0
    lead: int = 0
    claim: int = 0
    board: int = 0


Shortcut = Callable[[int, int, int, int], bool]
"""Takes the `id` of a target, and of three sources or 0. It says whether it has done the work."""

Place = tuple[int, int, bool]
"""An open range of distances from the target, and whether a source must be in it or outside."""

_ANYWHERE = 0, 0, False
_MOST_WORDS = 32
_read_head, _reserve_words = reader(_Head), scratch(_MOST_WORDS * WORD)
_HEAD_BYTES = len(_Head._fields) * WORD


def shortcut(
    schedule: Schedule,
    walk: int,
    tiles: int,
    values: bytes,
    arrays: Sequence[np.ndarray],
    places: Sequence[Place],
    kept_alive: Any,
) -> Shortcut | None:
    """None unless the walk is short. `arrays` are the target, then the sources."""
    if schedule.cost >= pool.LONG or len(values) > _MOST_WORDS * WORD:
        return None
    given = id(values) + words.BYTES_FIELD, len(values) // WORD
    head, wanted = _Head(walker().address, walk, tiles, *given), schedule.threads
    if wanted > 1:
        lead, _, claim = pool.kernels()
        head = head._replace(
            least_chunk=schedule.least_chunk,
            lead=lead.address,
            claim=claim.address,
            board=pool.BOARD,
        )
    described = [
        word
        for array, place in zip(arrays, (_ANYWHERE, *places), strict=True)
        for word in (*place, id(array.dtype), array.ndim, *array.shape, *array.strides)
    ]
    table = np.array([*head, *described], np.int64)
    call = functools.partial(kernel().call, address_of(table), *[1] * (wanted == 1))
    vars(call)["kept_alive"] = table, kept_alive, values, [array.dtype for array in arrays]

    def shared(dst: int, first: int, second: int, third: int) -> bool:
        threads = threads_allowed(wanted)
        pool.start_helpers(threads)
        return call(threads, dst, first, second, third)

    return call if wanted == 1 else shared


@traced(types.int64)
def _peek_int(machine: Machine, array: Value, field: Value) -> Value:
    return machine.load(array + field * WORD, int32).to(int64)


@functools.cache
def kernel() -> Kernel:
    def walk_if_alike(
        table: int, threads: int, dst: int, first: int, second: int, third: int
    ) -> bool:
        head, expected, values = _read_head(table, 0), table + _HEAD_BYTES, _reserve_words()
        for k in range(head.word_count):
            poke(values, k, peek(head.words, k))
        for k in range(1 + (first != 0) + (second != 0) + (third != 0)):
            array = dst if k == 0 else first if k == 1 else second if k == 2 else third
            address, rank = peek(array, _DATA), _peek_int(array, _RANK)
            is_inside = peek(expected, 0) < address - peek(dst, _DATA) < peek(expected, 1)
            if is_inside != peek(expected, 2):
                return False
            if peek(array, _DTYPE) != peek(expected, 3) or rank != peek(expected, 4):
                return False
            for axis in range(rank):
                if peek(peek(array, _SHAPE), axis) != peek(expected, 5 + axis):
                    return False
                if peek(peek(array, _STRIDES), axis) != peek(expected, 5 + rank + axis):
                    return False
            expected += (5 + 2 * rank) * WORD
            poke(values, words.ARGUMENTS + k - 1 if k else words.TARGET, address)
        if _peek_int(dst, _FLAGS) & WRITEABLE_FLAG == 0:
            return False
        job = head.walker, head.walk, values, 0, head.tiles
        if threads == 1:
            call_walker(*job)
        else:
            call_leader(head.lead, *job, head.least_chunk, threads, head.claim, head.board, 0)
        return True

    return compile_kernel(walk_if_alike, returns=types.boolean)
