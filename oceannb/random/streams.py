"""Streams and sub-streams in compiled code."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from ..backends.machine import Machine, traced
from ..core import seeds
from ..core.dtypes import uint64
from ..core.seeds import Stream, as_seed
from ..formulas.values import Value
from .stream_ids import StreamId


def fold(stream: Stream, index: int) -> int:
    """The number of a stream's sub-stream. It works in Python, `@njit` and `@cuda.jit` code.

    >>> fold(fold("dropout", 7), 2) == seeds.stream_id(("dropout", 7, 2))
    True
    """
    return StreamId(seeds.folded(seeds.stream_id(stream), as_seed(index, "index")))


def number_of(stream: Any) -> Any:
    """Stands for `stream_id` in compiled code, where a name must be a literal."""
    raise NotImplementedError


def is_stream(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.StringLiteral)


@overload(number_of, target="generic", prefer_literal=True, strict=False)
def _number_of(stream: Any) -> Any:
    if isinstance(stream, types.StringLiteral):
        number = np.uint64(seeds.stream_id(stream.literal_value))
        return lambda stream: number
    return (lambda stream: stream) if isinstance(stream, types.Integer) else None


@traced(types.uint64)
def fold_words(machine: Machine, stream: Value, index: Value) -> Value:
    return seeds.folded(stream.to(uint64), index.to(uint64))


@overload(fold, target="generic", strict=False)
def _fold(stream: Any, index: Any) -> Any:
    if is_stream(stream) and isinstance(index, types.Integer):
        return lambda stream, index: fold_words(number_of(stream), index)
    return None
