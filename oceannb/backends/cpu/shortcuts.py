"""Repeats a fill or a copy on NumPy arrays. Its checks in Python take as long as moving 200 KiB.

A kernel reads the arrays' own C structures, and walks only if they are like those checked.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from ...core.dtypes import int32, int64
from ...core.view import WRITEABLE_FLAG, address_of
from ...formulas.values import Value
from .. import Run, words
from ..machine import Machine, traced
from .runtime import pool
from .runtime.calls import call_leader, call_walker
from .runtime.compiler import Kernel, compile_kernel
from .runtime.memory import WORD, peek, poke, reader, scratch
from .runtime.schedule import threads_allowed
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
    words: int
    word_count: int
    low: int
    high: int
    inside: int
    least_chunk: int = 0
    lead: int = 0
    claim: int = 0
    board: int = 0


Shortcut = Callable[[int, int], bool]
"""Takes the `id` of a target, and of a source or 0. It says whether it has done the work."""

_MOST_WORDS = 32
_read_head, _reserve_words = reader(_Head), scratch(_MOST_WORDS * WORD)
_HEAD_BYTES = len(_Head._fields) * WORD


def shortcut(
    run: Run,
    key: tuple[int, int],
    arrays: Sequence[np.ndarray],
    distances: tuple[int, int, bool] = (0, 0, False),
) -> Shortcut | None:
    """For a fill of one array, or a plain copy between two. None unless it is one short walk.

    `distances` is an open range, and whether the source must lie in it or outside, from the target.
    """
    walks, tail, _ = getattr(run, "args", ([], b"", None))
    values = words.pack_head(0, *key) + tail
    if len(walks) != 1 or walks[0][0].cost >= pool.LONG or len(values) > _MOST_WORDS * WORD:
        return None
    [(schedule, address, tiles, _)] = walks
    given = id(values) + words.BYTES_FIELD, len(values) // WORD
    head, wanted = _Head(walker().address, address, tiles, *given, *distances), schedule.threads
    if wanted > 1:
        lead, _, claim = pool.kernels()
        head = head._replace(
            least_chunk=schedule.least_chunk,
            lead=lead.address,
            claim=claim.address,
            board=pool.BOARD,
        )
    described = [x for a in arrays for x in (id(a.dtype), a.ndim, *a.shape, *a.strides)]
    table = np.array([*head, *described], np.int64)
    call = functools.partial(kernel().call, address_of(table), *[1] * (wanted == 1))
    vars(call)["kept_alive"] = table, run, values, [array.dtype for array in arrays]

    def shared(dst: int, src: int) -> bool:
        threads = threads_allowed(wanted)
        pool.start_helpers(threads)
        return call(threads, dst, src)

    return call if wanted == 1 else shared


@traced(types.int64)
def _peek_int(machine: Machine, array: Value, field: Value) -> Value:
    return machine.load(array + field * WORD, int32).to(int64)


@functools.cache
def kernel() -> Kernel:
    def walk_if_alike(table: int, threads: int, dst: int, src: int) -> bool:
        head, expected = _read_head(table, 0), table + _HEAD_BYTES
        for side in range(2 if src else 1):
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
        target, source = peek(dst, _DATA), peek(src or dst, _DATA)
        is_misplaced = (head.low < source - target < head.high) != head.inside
        if is_misplaced or _peek_int(dst, _FLAGS) & WRITEABLE_FLAG == 0:
            return False
        values = _reserve_words()
        for k in range(head.word_count):
            poke(values, k, peek(head.words, k))
        poke(values, words.TARGET, target)
        if src:
            poke(values, words.ARGUMENTS, source)
        job = head.walker, head.walk, values, 0, head.tiles
        if threads == 1:
            call_walker(*job)
        else:
            call_leader(head.lead, *job, head.least_chunk, threads, head.claim, head.board, 0)
        return True

    return compile_kernel(walk_if_alike, returns=types.boolean)
