"""The kernels of `permutation`, `shuffle` and `permuted`."""

import itertools

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.intrinsics import (
    accessors,
    bit_length,
    multiply_high,
    peek,
    poke,
    scratch,
)
from ...backends.machine import Machine, traced
from ...backends.words import ARGUMENTS, SEED, STREAM, WORD
from ...core.dtypes import int64, uint8, uint32
from ...core.view import WRITEABLE_FLAG
from ...distributions.indices import LEAST_SIDE_BITS
from ...formulas import indices
from ...formulas.philox import Key, counter_draws
from ...formulas.values import Value, where
from ..constants import (
    OF_DRAWS,
    OF_ORDER,
    SHRUNK_ERROR,
    SHRUNK_MESSAGE,
)
from . import calls
from .calls import DECLINED, MethodCall, known_of
from .samplers import sampled

_SIDE = 1 << LEAST_SIDE_BITS
_MOST_ITEMS = 1 << 22  # Python's path streams larger ones
_DRAWS_AT_ONCE = 1 << 14
_reserve_table = scratch(_SIDE**2)
(_peek_byte, _poke_byte), (_peek_half, _poke_half) = accessors(uint8), accessors(uint32)


@traced()
def _write_least_network(machine: Machine, words: Value, table: Value) -> None:
    """Where `indices.permutation` takes each of 16 × 16 places in one turn, a byte for each.

    Each round's function has only 16 values, which one vector instruction can look up.
    """
    key = Key(*(machine.load(words + k * WORD, int64) for k in (SEED, STREAM)))
    drawn = [machine.unpack(word) for word in counter_draws(machine.ramp(8), key, 32)]
    keys = [drawn[k % 4][k // 4] for k in range(indices.ROUNDS + 1)]
    rounds = [indices.scrambled(machine.ramp(_SIDE, uint32), x) >> 28 for x in keys[:-1]]
    rounds = [values.to(uint8) for values in rounds]

    def looked_up(values: Value, places: Value) -> Value:
        found = [machine.builder.extract_element(values.ir, x.ir) for x in machine.unpack(places)]
        return machine.pack([Value(machine, x, uint8) for x in found])

    with machine.range_(machine.constant(_SIDE, int64), 4) as start:  # four chains overlap
        rows = [machine.splat((start + j).to(uint8), _SIDE) for j in range(4)]
        columns = [machine.ramp(_SIDE, uint8)] * 4
        for k, j in itertools.product(range(0, indices.ROUNDS, 2), range(4)):
            columns[j] ^= looked_up(rounds[k], rows[j])
            rows[j] = (rows[j] + looked_up(rounds[k + 1], columns[j])) & (_SIDE - 1)
        for j in range(4):
            x = rows[j] << LEAST_SIDE_BITS | columns[j]
            x = where(x < 2, x ^ (keys[-1] & 1).to(uint8), x)
            machine.store(table + (start + j) * _SIDE, x)


@subroutine
def wrote_order(sampler: int, words: int, size: int, target: int, count: int) -> bool:
    """The first `count` elements of `Filler.permutation` of `size`."""
    if size > _SIDE**2:
        bits = bit_length(size - 1) + 1 >> 1
        poke(words, ARGUMENTS, size)
        poke(words, ARGUMENTS + 1, bits)
        poke(words, ARGUMENTS + 2, max(-(-size >> bits), _SIDE))
        return sampled(sampler, words, 0, 0, 0, target, count)
    if size < 2:
        if count:
            poke(target, 0, 0)
        return True
    # A small size lies in a much larger network, where each element takes many turns. So the whole
    # network is computed once, and all elements look up their turns side by side.
    table = _reserve_table()
    _write_least_network(words, table)
    for k in range(count):
        poke(target, k, _peek_byte(table, k))
    for k in range(size):
        _poke_byte(table, k, k)  # where an element stays
    while True:
        greatest = 0
        for k in range(count):
            place = peek(target, k)
            for _ in range(4):
                place = _peek_byte(table, place)
            poke(target, k, place)
            greatest = max(greatest, place)
        if greatest < size:
            return True


@subroutine
def _new_order(call: MethodCall, size: int) -> int:
    """An owned array, `DECLINED` or null."""
    order = calls.new_words(call, size) if 0 <= size <= _MOST_ITEMS else 0
    if not order:
        return DECLINED
    sampler = calls.own_sampler(call, OF_ORDER)
    is_done = calls.took_key(call) and wrote_order(
        sampler, call.words, size, c.data_of(order), size
    )
    return order if is_done else 0


@subroutine
def permutation(call: MethodCall) -> int:
    x, (is_integer, size) = peek(call.slots, 0), calls.read_integer(call, peek(call.slots, 0))
    if calls.read_integer(call, peek(call.slots, 1)) != (True, 0):
        return DECLINED
    array = 0 if is_integer else calls.as_array(call, x)
    if not (is_integer or (array and c.rank_of(array))):
        return DECLINED
    order = _new_order(call, size if is_integer else peek(c.shape_of(array), 0))
    if order <= 0:
        return order
    return c.retained(order if is_integer else calls.taken(call, array, order))


@subroutine
def shuffle(call: MethodCall) -> int:
    known, x = known_of(call), peek(call.slots, 0)
    is_list = c.type_of(x) == known.list_type
    is_array = c.type_of(x) == known.ndarray and c.rank_of(x) > 0 and _is_writable(x)
    if not (is_list or is_array) or calls.read_integer(call, peek(call.slots, 1)) != (True, 0):
        return DECLINED
    size = c.size_of(x) if is_list else peek(c.shape_of(x), 0)
    order = _new_order(call, size)
    if order <= 0:
        return order
    if is_list and c.size_of(x) != size:  # other threads may have run
        c.set_error(c.tuple_item(known.own, SHRUNK_ERROR), c.tuple_item(known.own, SHRUNK_MESSAGE))
        return 0
    if is_list or (calls.is_dense(x) and calls.count_of(x) == size and _itemsize(x) == WORD):
        items, places = c.items_of(x) if is_list else c.data_of(x), c.data_of(order)
        for k in range(size):
            poke(places, k, peek(items, peek(places, k)))
        for k in range(size):
            poke(items, k, peek(places, k))
    else:
        taken = calls.taken(call, x, order)
        if not taken or c.set_item(x, known.everything, taken):
            return 0
    return c.retained(known.none)


@subroutine
def _is_writable(array: int) -> bool:
    return c.flags_of(array) & WRITEABLE_FLAG != 0


@subroutine
def _itemsize(array: int) -> int:
    return c.itemsize_of(c.dtype_of(array))


@subroutine
def permuted(call: MethodCall) -> int:
    known, given_axis, out = known_of(call), peek(call.slots, 1), peek(call.slots, 2)
    x = calls.as_array(call, peek(call.slots, 0))
    if not x or c.flags_of(x) & c.C_CONTIGUOUS_FLAG == 0:
        return DECLINED
    if not (c.rank_of(x) or calls.is_trusted(call)):  # it may stand for a missing argument
        return DECLINED
    if out != known.none and not (out == x and _is_writable(x)):
        return DECLINED
    rank, count, (is_integer, axis) = (
        c.rank_of(x),
        calls.count_of(x),
        calls.read_integer(call, given_axis),
    )
    if count < 0 or (given_axis != known.none and not (is_integer and -rank <= axis < rank)):
        return DECLINED
    length, inner = count, 1
    if is_integer:
        axis += rank if axis < 0 else 0
        length = peek(c.shape_of(x), axis)
        inner = calls.product_of(c.shape_of(x) + (axis + 1) * WORD, rank - axis - 1)
    result = x if out == x else calls.called(call, known.copy, x)
    draws = calls.new_words(call, min(count, _DRAWS_AT_ONCE)) if result else 0
    if not draws:
        return DECLINED
    if not calls.took_key(call):
        return 0
    sampler, size = calls.own_sampler(call, OF_DRAWS), _itemsize(x)
    for first in range(0, count, _DRAWS_AT_ONCE):
        done, stop = first, min(first + _DRAWS_AT_ONCE, count)
        if not sampled(sampler, call.words, 0, 0, first, c.data_of(draws), stop - first):
            return 0
        while done < stop:
            lane, start = divmod(done, length)
            items = c.data_of(result) + (lane // inner * length * inner + lane % inner) * size
            end, own = min(length, start + stop - done), c.data_of(draws) + (done - first) * WORD
            _swap(items, inner * size, size, own, start, end)
            done += end - start
    return c.retained(result)


@subroutine
def _swap(items: int, stride: int, size: int, draws: int, start: int, end: int) -> None:
    """Fisher and Yates's steps from `start` to `end`."""
    for k in range(start, end):
        a, b = items + k * stride, items + multiply_high(peek(draws, k - start), k + 1) * stride
        if size == WORD:
            first, second = peek(a, 0), peek(b, 0)
            poke(a, 0, second)
            poke(b, 0, first)
        elif size == WORD // 2:
            first, second = _peek_half(a, 0), _peek_half(b, 0)
            _poke_half(a, 0, second)
            _poke_half(b, 0, first)
        else:
            for byte in range(size):
                first, second = _peek_byte(a, byte), _peek_byte(b, byte)
                _poke_byte(a, byte, second)
                _poke_byte(b, byte, first)
