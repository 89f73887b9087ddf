"""What all compiled methods do: read arguments, make arrays, take a key, and decline."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.intrinsics import peek, peek_real, poke, reader, scratch
from ...backends.words import ARGUMENTS, SEED, STREAM, WORD
from ...core.shapes import MAX_DIMENSIONS
from ..constants import SIZE_SLOT, SLOTS, MethodConstants
from ..methods import Method

DECLINED = -1
"""In place of a result, if no key has been taken. Null tells of an error."""
FLAGS = ARGUMENTS + 3
"""The word that follows a formula's arguments."""

_DENSE = c.C_CONTIGUOUS_FLAG | c.ALIGNED_FLAG
_DOUBLE, _HALF = np.dtype(np.float64).num, np.dtype(np.float16).num
_MOST_OWNED = 16


class MethodCall(NamedTuple):
    """The addresses of a call's state."""

    table: int
    generator: int  # or a key, from a Python method that has checked the arguments
    slots: int
    owned: int  # a count, then the objects to release at the end
    shape: int  # a rank, then the result's sizes
    words: int


_read_known = reader(MethodConstants)
_reserve_slots, _reserve_owned, _reserve_shape, _reserve_words, _reserve_few = (
    scratch(words * WORD) for words in (SLOTS, 1 + _MOST_OWNED, 2 + MAX_DIMENSIONS, FLAGS + 1, 3)
)
_table_of = c.slots_of(Method)[sorted(Method.__slots__).index("table")]


@subroutine
def known_of(call: MethodCall) -> MethodConstants:
    return _read_known(call.table, 0)


@subroutine
def own_sampler(call: MethodCall, number: int) -> int:
    return c.data_of(c.tuple_item(known_of(call).own, number))


@subroutine
def is_trusted(call: MethodCall) -> bool:
    return c.type_of(call.generator) == known_of(call).tuple_type


def method(module: str, name: str) -> Callable[..., int]:
    """The named subroutine finds the arguments in the slots, and gives a new reference."""
    body = getattr(importlib.import_module(f"{__package__}.{module}"), name)

    def run_method(own: int, arguments: int, count: int, keywords: int) -> int:
        table, generator = c.data_of(_table_of(own)), peek(arguments, 0) if count else own
        room = _reserve_slots(), _reserve_owned(), _reserve_shape(), _reserve_words()
        call, result = MethodCall(table, generator, room[0], room[1], room[2], room[3]), DECLINED
        poke(call.owned, 0, 0)
        if _is_ready(call) and _is_bound(call, arguments, count, keywords):
            result = body(call)
        for k in range(peek(call.owned, 0)):
            c.release(peek(call.owned, 1 + k))
        if result != DECLINED:
            return result
        if c.error() and not c.error_is(known_of(call).exception):  # such as Ctrl-C
            return 0
        c.clear_error()
        return c.call(known_of(call).plain, arguments, count, keywords)

    return run_method


@subroutine
def _is_ready(call: MethodCall) -> bool:
    known = known_of(call)
    if known.generator_type == known.tuple_type:
        return True
    kind, probes = c.type_of(call.generator), c.data_of(known.probes)
    if kind != known.generator_type and not c.is_subtype(kind, known.generator_type):
        return False
    subnormal, one, nudge = peek_real(probes, 0), peek_real(probes, 1), peek_real(probes, 2)
    is_default_mode = subnormal + subnormal > 0 and one + nudge == one - nudge
    has_source = peek(call.generator + known.bitgen_offset, 1) != 0
    return is_default_mode and has_source and c.size_of(known.pending) == 0


@subroutine
def _is_bound(call: MethodCall, arguments: int, count: int, keywords: int) -> bool:
    known = known_of(call)
    slots, named = c.data_of(known.slots), c.size_of(known.names)
    for k in range(SLOTS):
        poke(call.slots, k, c.tuple_item(known.defaults, k))
    if known.takes_sizes and count > 1:
        sizes = 0 if keywords else owned(call, c.new_tuple(count - 1))
        for k in range(1, count if sizes else 0):
            c.give_item(sizes, k - 1, c.retained(peek(arguments, k)))
        poke(call.slots, SIZE_SLOT, sizes)
        return sizes != 0
    if count - 1 > named:
        return False
    for k in range(1, count):
        poke(call.slots, peek(slots, k - 1), peek(arguments, k))
    for k in range(c.size_of(keywords) if keywords else 0):
        number = count - 1
        while number < named and c.tuple_item(known.names, number) != c.tuple_item(keywords, k):
            number += 1
        if number == named:
            return False
        poke(call.slots, peek(slots, number), peek(arguments, count + k))
    return True


@subroutine
def owned(call: MethodCall, item: int) -> int:
    """A new reference, or null, which will be released when the call ends."""
    count = peek(call.owned, 0) + 1
    poke(call.owned, 0, count)
    poke(call.owned, count, item)
    return item


@subroutine
def called(call: MethodCall, function: int, argument: int) -> int:
    """A function's result, owned."""
    return owned(call, c.call_with(function, argument))


@subroutine
def taken(call: MethodCall, array: int, indices: int) -> int:
    """`array.take(indices, 0)`, owned."""
    arguments, known = _reserve_few(), known_of(call)
    for k, item in enumerate((array, indices, known.zero)):
        poke(arguments, k, item)
    return owned(call, c.call(known.take, arguments, 3, 0))


@subroutine
def took_key(call: MethodCall) -> bool:
    """Puts the seed and the stream in the words."""
    known = known_of(call)
    if is_trusted(call):
        seed = c.low_bits(c.tuple_item(call.generator, 0))
        stream = c.low_bits(c.tuple_item(call.generator, 1))
    else:
        # Another thread may give the generator another lock while this one waits.
        lock, arguments = peek(call.generator + known.lock_offset, 0), _reserve_few()
        poke(arguments, 0, owned(call, c.retained(lock)))
        # No other thread can take a free lock while this one keeps the GIL. Taking it here would
        # be a third of a single value's time.
        is_free = c.type_of(lock) == known.lock_type and peek(lock + known.held_offset, 0) == 0
        if not (is_free or owned(call, c.call_method(known.acquire, arguments, 1, 0))):
            return False
        seed, stream = c.two_draws(call.generator + known.bitgen_offset)
        if not (is_free or owned(call, c.call_method(known.release, arguments, 1, 0))):
            return False
    poke(call.words, SEED, seed)
    poke(call.words, STREAM, stream)
    return True


@subroutine
def read_integer(call: MethodCall, item: int) -> tuple[bool, int]:
    """Whether it is an int64, Python's or NumPy's, and its value."""
    known, overflow = known_of(call), _reserve_few()
    if c.type_of(item) != known.integer:
        is_numpys = c.type_of(item) == known.numpy_integer
        return is_numpys, c.value_bits(item) if is_numpys else 0
    poke(overflow, 0, 0)
    value = c.as_long(item, overflow)
    return peek(overflow, 0) == 0, value


@subroutine
def read_size(call: MethodCall, size: int) -> bool:
    """Into the call's shape. None has no axes."""
    known, kind = known_of(call), c.type_of(size)
    is_nest = kind == known.tuple_type or kind == known.list_type
    rank = c.size_of(size) if is_nest else int(size != known.none)
    if rank > MAX_DIMENSIONS:
        return False
    poke(call.shape, 0, rank)
    for axis in range(rank):
        if kind == known.list_type:
            item = peek(c.items_of(size), axis)
        else:
            item = c.tuple_item(size, axis) if is_nest else size
        is_integer, length = read_integer(call, item)
        if not is_integer or length < 0:
            return False
        poke(call.shape, 1 + axis, length)
    return True


@subroutine
def product_of(sizes: int, rank: int) -> int:
    """-1 if no such array could exist."""
    product, bound = 1, 1.0
    for axis in range(rank):
        product, bound = product * peek(sizes, axis), bound * max(peek(sizes, axis), 1)
    return product if bound < 2.0**59 else -1


@subroutine
def count_of(array: int) -> int:
    return product_of(c.shape_of(array), c.rank_of(array))


@subroutine
def is_dense(array: int) -> bool:
    return c.flags_of(array) & _DENSE == _DENSE


@subroutine
def as_array(call: MethodCall, item: int) -> int:
    known = known_of(call)
    return item if c.type_of(item) == known.ndarray else called(call, known.asarray, item)


@subroutine
def as_numbers(call: MethodCall, item: int, dtype: int) -> int:
    """An array whose values `dtype`, float64 or int64, can take. Otherwise null."""
    array = as_array(call, item)
    if not array or c.rank_of(array) > MAX_DIMENSIONS:
        return 0
    own = c.dtype_of(array)
    number = c.type_number(own)
    if dtype == known_of(call).real_dtype:
        return array if number <= _DOUBLE or number == _HALF else 0
    # Types are numbered from bool, then signed and unsigned by turns, then floats.
    return array if number < _DOUBLE - 1 and (number % 2 or c.itemsize_of(own) < 8) else 0


@subroutine
def broadcasts(call: MethodCall, sizes: int, rank: int, may_grow: bool) -> bool:
    """Whether these sizes broadcast to the call's shape, which they may first enlarge."""
    own = peek(call.shape, 0)
    if rank > own and may_grow:
        for axis in range(rank, 0, -1):
            poke(call.shape, axis, peek(call.shape, axis - rank + own) if axis > rank - own else 1)
        poke(call.shape, 0, rank)
        own = rank
    for axis in range(rank if rank <= own else 0):
        place, length = 1 + own - rank + axis, peek(sizes, axis)
        if may_grow and peek(call.shape, place) == 1:
            poke(call.shape, place, length)
        if length != 1 and length != peek(call.shape, place):
            return False
    return rank <= own


@subroutine
def new_result(call: MethodCall, dtype: int) -> int:
    api = known_of(call).numpy_api
    return owned(call, c.new_array(api, peek(call.shape, 0), call.shape + WORD, dtype))


@subroutine
def new_words(call: MethodCall, count: int) -> int:
    """An int64 array of one axis."""
    known, shape = known_of(call), _reserve_few()
    poke(shape, 0, count)
    return owned(call, c.new_array(known.numpy_api, 1, shape, known.whole_dtype))


@subroutine
def dense_values(call: MethodCall, array: int, dtype: int, sizes: int, rank: int) -> int:
    """The address of an array's values as `dtype`, broadcast to these sizes. Null for an error."""
    known = known_of(call)
    is_alike = c.dtype_code(c.dtype_of(array)) == c.dtype_code(dtype)
    if is_alike and is_dense(array) and count_of(array) == product_of(sizes, rank):
        return c.data_of(array)
    copy = owned(call, c.new_array(known.numpy_api, rank, sizes, dtype))
    return c.data_of(copy) if copy and c.set_item(copy, known.everything, array) == 0 else 0


@subroutine
def own_values(call: MethodCall, array: int, dtype: int) -> int:
    """As `dense_values`, in the array's own shape."""
    return dense_values(call, array, dtype, c.shape_of(array), c.rank_of(array))
