"""The bodies of `permutation`, `shuffle` and `permuted`."""

import itertools

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.intrinsics import bit_length, multiply_high
from ...backends.cpu.kernels.objects import C_CONTIGUOUS_FLAG, ArrayObject, as_array, as_list
from ...backends.cpu.kernels.pointers import NULL, PyObject, address, as_words, caster, stack_room
from ...backends.cpu.structs import Pointer, UInt8, UInt32, Words
from ...backends.machine import Machine, traced
from ...backends.words import ARGUMENTS, SEED, STREAM, WORD
from ...core.dtypes import int64, uint8, uint32
from ...distributions.indices import LEAST_SIDE_BITS
from ...formulas import indices
from ...formulas.philox import Key, counter_draws
from ...formulas.values import Value, where
from ..bound_arguments import ShuffleArguments
from . import arguments
from .calls import DECLINED, FAILED, MethodCall, is_checked, own, take_key
from .samplers import write_samples

_SIDE = 1 << LEAST_SIDE_BITS  # of the smallest Feistel network
_ROWS_AT_ONCE = 4  # their chains of lookups overlap
_MOST_ITEMS = 1 << 22  # for more, the Python method is quicker, as it uses streaming stores
_DRAWS_AT_ONCE = 1 << 14

_as_shuffle_arguments = caster(ShuffleArguments)
_as_uint8s, _as_uint32s = caster(Pointer[UInt8]), caster(Pointer[UInt32])
_reserve_table = stack_room(Pointer[UInt8], _SIDE**2)


@traced()
def _tabulate_smallest_network(machine: Machine, words: Value, table: Value) -> None:
    """Write where one pass of `indices.permutation` takes each of 16 × 16 indices, as bytes.

    Each round's function has only 16 values, which one vector instruction can look up.
    """
    key = Key(*(machine.load(words + k * WORD, int64) for k in (SEED, STREAM)))
    drawn = [machine.unpack(word) for word in counter_draws(machine.ramp(8), key, 32)]
    keys = [drawn[k % 4][k // 4] for k in range(indices.ROUNDS + 1)]
    rounds = [indices.scrambled(machine.ramp(_SIDE, uint32), x) >> 28 for x in keys[:-1]]
    rounds = [values.to(uint8) for values in rounds]

    def looked_up(values: Value, lanes: Value) -> Value:
        found = [machine.builder.extract_element(values.ir, x.ir) for x in machine.unpack(lanes)]
        return machine.pack([Value(machine, x, uint8) for x in found])

    with machine.range_(machine.constant(_SIDE, int64), _ROWS_AT_ONCE) as start:
        rows = [machine.splat((start + j).to(uint8), _SIDE) for j in range(_ROWS_AT_ONCE)]
        columns = [machine.ramp(_SIDE, uint8)] * _ROWS_AT_ONCE
        for k, j in itertools.product(range(0, indices.ROUNDS, 2), range(_ROWS_AT_ONCE)):
            columns[j] ^= looked_up(rounds[k], rows[j])
            rows[j] = (rows[j] + looked_up(rounds[k + 1], columns[j])) & (_SIDE - 1)
        for j in range(_ROWS_AT_ONCE):
            x = (rows[j] << LEAST_SIDE_BITS) | columns[j]
            x = where(x < 2, x ^ (keys[-1] & 1).to(uint8), x)
            machine.store(table + (start + j) * _SIDE, x)


@subroutine
def write_order(call: MethodCall, size: int, out: Words, count: int) -> bool:
    """Write the first `count` elements of a permutation of `size`. False means an error is set."""
    words = call.words
    if size > _SIDE**2:
        column_bits = (bit_length(size - 1) + 1) >> 1
        rows = -(-size >> column_bits)
        words[ARGUMENTS], words[ARGUMENTS + 1] = size, column_bits
        words[ARGUMENTS + 2] = max(rows, _SIDE)
        return write_samples(call.constants.order_sampler, words, 0, 0, 0, address(out), count)
    if size < 2:
        if count:
            out[0] = 0
        return True

    # An element passes through the network until it lands below `size`, and a small size takes
    # many passes. So the network is tabulated once, and all elements look their passes up together.
    table = _reserve_table()
    _tabulate_smallest_network(words, table)
    for k in range(count):
        out[k] = table[k]
    for k in range(size):
        table[k] = k  # an element that has landed stays where it is
    while True:
        greatest = 0
        for k in range(count):
            index = out[k]
            for _ in range(4):
                index = table[index]
            out[k] = index
            greatest = max(greatest, index)
        if greatest < size:
            return True


@subroutine
def _new_order(call: MethodCall, size: int) -> ArrayObject:
    """Take the key, and return a permutation of `size`, or else `DECLINED` or `FAILED`."""
    order = arguments.new_vector(call, size) if 0 <= size <= _MOST_ITEMS else NULL
    if not order:
        return DECLINED
    if not take_key(call) or not write_order(call, size, as_words(order.data), size):
        return FAILED
    return order


@subroutine
def permutation(call: MethodCall) -> PyObject:
    given = _as_shuffle_arguments(call.arguments)
    if not arguments.is_zero(call, given.axis):
        return DECLINED
    is_integer, size = arguments.read_integer(call, given.x)
    array = NULL if is_integer else arguments.asarray(call, given.x)
    if not is_integer:
        if not array or array.ndim == 0:
            return DECLINED
        size = array.shape[0]
    order = _new_order(call, size)
    if not order:
        return NULL
    return c_api.retained(order if is_integer else arguments.take(call, array, order))


@subroutine
def shuffle(call: MethodCall) -> PyObject:
    constants, given = call.constants, _as_shuffle_arguments(call.arguments)
    array, sequence = as_array(given.x), as_list(given.x)
    is_list = given.x.type is constants.list_type
    is_array = given.x.type is constants.ndarray_type
    if not is_list and not (is_array and array.ndim > 0 and arguments.is_writable(array)):
        return DECLINED
    if not arguments.is_zero(call, given.axis):
        return DECLINED
    size = sequence.size if is_list else array.shape[0]
    order = _new_order(call, size)
    if not order:
        return NULL
    if is_list and sequence.size != size:  # other threads may have run
        c_api.set_error(constants.runtime_error, constants.resized_message)
        return FAILED

    is_word_each = is_list or (
        arguments.is_dense(array)
        and arguments.count_of(array) == size
        and array.dtype.itemsize == 8
    )
    if is_word_each:
        items = as_words(sequence.items) if is_list else as_words(array.data)
        shuffled = as_words(order.data)  # each index is replaced by its item
        for k in range(size):
            shuffled[k] = items[shuffled[k]]
        for k in range(size):
            items[k] = shuffled[k]
    else:
        taken = arguments.take(call, array, order)
        if not taken or c_api.set_item(array, constants.ellipsis, taken) != 0:
            return FAILED
    return c_api.retained(constants.none)


@subroutine
def permuted(call: MethodCall) -> PyObject:
    constants, given = call.constants, _as_shuffle_arguments(call.arguments)
    x = arguments.asarray(call, given.x)
    if not x or x.flags & C_CONTIGUOUS_FLAG == 0:
        return DECLINED
    if x.ndim == 0 and not is_checked(call):  # it may stand for a missing argument
        return DECLINED
    is_in_place = given.out is x
    if given.out is not constants.none and not (is_in_place and arguments.is_writable(x)):
        return DECLINED
    rank, count = x.ndim, arguments.count_of(x)
    has_axis, axis = arguments.read_integer(call, given.axis)
    if count < 0 or (given.axis is not constants.none and not (has_axis and -rank <= axis < rank)):
        return DECLINED

    # Each slice along the axis has `length` items, which lie `inner` items apart.
    length, inner = count, 1
    if has_axis:
        axis += rank if axis < 0 else 0
        length = x.shape[axis]
        inner = arguments.product_of(x.shape + (axis + 1), rank - axis - 1)
    result = x if is_in_place else as_array(own(call, c_api.call_with(constants.copy, x)))
    draws = arguments.new_words(call, min(count, _DRAWS_AT_ONCE)) if result else NULL
    if not draws:
        return DECLINED
    if not take_key(call):
        return FAILED

    sampler, itemsize = constants.draws_sampler, x.dtype.itemsize
    for first in range(0, count, _DRAWS_AT_ONCE):
        stop = min(first + _DRAWS_AT_ONCE, count)
        if not write_samples(sampler, call.words, 0, 0, first, address(draws), stop - first):
            return FAILED
        done = first
        while done < stop:
            number, start = divmod(done, length)  # of the slice, and within it
            end = min(length, start + stop - done)
            first_item = number // inner * length * inner + number % inner
            items = result.data + first_item * itemsize
            _swap_items(items, inner * itemsize, itemsize, draws + (done - first), start, end)
            done += end - start
    return c_api.retained(result)


@subroutine
def _swap_items(items: int, stride: int, itemsize: int, draws: Words, start: int, end: int) -> None:
    """Do steps `start` to `end` of Fisher and Yates's shuffle, on the slice at address `items`."""
    for k in range(start, end):
        other = multiply_high(draws[k - start], k + 1)
        here, there = items + k * stride, items + other * stride
        if itemsize == 8:
            a, b = as_words(here), as_words(there)
            a[0], b[0] = b[0], a[0]
        elif itemsize == 4:
            c, d = _as_uint32s(here), _as_uint32s(there)
            c[0], d[0] = d[0], c[0]
        else:
            e, f = _as_uint8s(here), _as_uint8s(there)
            for byte in range(itemsize):
                e[byte], f[byte] = f[byte], e[byte]
