"""`fold`, and the Numba overloads that let a user's compiled code name streams and sub-streams."""

from collections.abc import Callable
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
    """Return the number of a stream's sub-stream, in Python, `@njit` and `@cuda.jit` code.

    Examples:
        >>> fold(fold("dropout", 7), 2) == seeds.stream_id(("dropout", 7, 2))
        True
    """
    return StreamId(seeds.fold_in(seeds.stream_id(stream), as_seed(index, "index")))


def number_of(stream: Any) -> Any:
    """Return a stream's number, as `stream_id` does, in compiled code only.

    A name must be a literal there. The overload `_number_of` is the implementation.
    """
    raise NotImplementedError


def is_stream(numba_type: Any) -> bool:
    """Return whether compiled code can use a value of this type as a stream."""
    if isinstance(numba_type, types.BaseTuple):
        indices_are_whole = all(isinstance(x, types.Integer) for x in numba_type.types[1:])
        return len(numba_type) > 0 and indices_are_whole and _is_name_or_number(numba_type[0])
    return _is_name_or_number(numba_type)


def _is_name_or_number(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Integer | types.StringLiteral)


def check_stream(numba_type: Any) -> None:
    if not is_stream(numba_type):
        raise TypeError(
            "in compiled code a stream is an integer, a literal name, or a tuple of either and "
            f"then integers, not {numba_type}; stream_id, called in Python, gives any "
            "stream's integer"
        )


def explain_mismatches(function: Callable[..., Any], check: Callable[..., None]) -> None:
    """Add a last overload of `function`, which says why the earlier ones refused a call.

    Numba calls `check` with the arguments' types. Its `TypeError` reaches the user as it is, in
    place of Numba's long list of what did not match.
    """
    overload(function, target="generic", prefer_literal=True, strict=False)(check)


@overload(number_of, target="generic", prefer_literal=True, strict=False)
def _number_of(stream: Any) -> Any:
    if isinstance(stream, types.StringLiteral):
        number = np.uint64(seeds.stream_id(stream.literal_value))
        return lambda stream: number
    if isinstance(stream, types.BaseTuple) and is_stream(stream):
        if len(stream) == 1:
            return lambda stream: number_of(stream[0])
        return lambda stream: fold_words(number_of(stream[:-1]), stream[-1])
    if isinstance(stream, types.Integer):
        return lambda stream: stream
    return None


@traced(types.uint64)
def fold_words(machine: Machine, stream: Value, index: Value) -> Value:
    """Return the number of a sub-stream in a kernel, where the stream is already a number."""
    return seeds.fold_in(stream.to(uint64), index.to(uint64))


@overload(fold, target="generic", strict=False)
def _fold(stream: Any, index: Any) -> Any:
    if is_stream(stream) and isinstance(index, types.Integer):
        return lambda stream, index: fold_words(number_of(stream), index)
    return None


def _check_fold(stream: Any, index: Any) -> None:
    check_stream(stream)
    if not isinstance(index, types.Integer):
        raise TypeError(f"index must be an integer, not {index}")


explain_mismatches(fold, _check_fold)
