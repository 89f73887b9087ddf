"""The one kernel of all methods that draw a value for each element."""

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.geometry import bits_of
from ...backends.cpu.kernels.intrinsics import accessors, peek, peek_real, poke, scratch
from ...backends.words import ARGUMENTS, WORD
from ...core.dtypes import float32
from ...core.shapes import MAX_DIMENSIONS
from ...core.view import WRITEABLE_FLAG
from ..constants import DTYPE_SLOT, ENDPOINT_SLOT, OUT_SLOT, SIZE_SLOT
from ..samplers import ARGUMENT_COUNT, ARGUMENT_DTYPE, DTYPE
from . import calls, samplers
from .calls import DECLINED, MethodCall, known_of

# Python's path streams larger results, and spreads out no parameter.
_MOST_ELEMENTS, _MOST_SPREAD = 1 << 21, 1 << 18
_peek_single, _reserve_word = accessors(float32)[0], scratch(WORD)


@subroutine
def elementwise(call: MethodCall) -> int:
    known, slots = known_of(call), call.slots
    size, out, endpoint = peek(slots, SIZE_SLOT), peek(slots, OUT_SLOT), peek(slots, ENDPOINT_SLOT)
    spelling, has_out = peek(slots, DTYPE_SLOT), out != known.none
    if has_out and not (size == known.none and _is_plain_out(call, out)):
        return DECLINED
    if has_out and spelling == known.none:
        spelling = c.dtype_of(out)
    kind = c.dict_item(c.tuple_item(known.own, 0), spelling)
    if not kind or (endpoint != known.false and endpoint != known.true):
        return DECLINED
    sampler = c.data_of(c.tuple_item(kind, int(endpoint == known.true)))
    dtype = peek(sampler, DTYPE)
    if has_out and c.dtype_code(c.dtype_of(out)) != c.dtype_code(dtype):
        return DECLINED
    if not (has_out or calls.read_size(call, size)):
        return DECLINED
    if peek(sampler, ARGUMENT_DTYPE) == known.whole_dtype and peek(slots, 1) == known.none:
        poke(slots, 1, peek(slots, 0))
        poke(slots, 0, known.zero)

    mask = _read_parameters(call, sampler, size == known.none and not has_out, has_out)
    count = calls.product_of(call.shape + WORD, peek(call.shape, 0))
    flags = samplers.flags_of(sampler, call.words, mask, count) if mask >= 0 else -1
    if flags & 1:
        return DECLINED
    is_single = size == known.none and not has_out and peek(call.shape, 0) == 0
    result = out if has_out or is_single else calls.new_result(call, dtype)
    if not result:
        return DECLINED
    target = _reserve_word() if is_single else c.data_of(result)
    if not calls.took_key(call):
        return 0
    if not samplers.sampled(sampler, call.words, mask, flags, 0, target, count):
        return 0
    if not is_single:
        return c.retained(result)
    if c.tuple_item(kind, 2) == known.true:
        return c.new_scalar(known.numpy_api, target, dtype)
    if dtype == known.whole_dtype:
        return c.new_int(peek(target, 0))
    return c.new_float(
        peek_real(target, 0) if dtype == known.real_dtype else _peek_single(target, 0)
    )


@subroutine
def _is_plain_out(call: MethodCall, out: int) -> bool:
    """If so, the call has its shape."""
    if c.type_of(out) != known_of(call).ndarray or c.rank_of(out) > MAX_DIMENSIONS:
        return False
    poke(call.shape, 0, 0)
    is_plain = calls.is_dense(out) and c.flags_of(out) & WRITEABLE_FLAG != 0
    return is_plain and calls.broadcasts(call, c.shape_of(out), c.rank_of(out), True)


@subroutine
def _read_parameters(call: MethodCall, sampler: int, may_grow: bool, has_out: bool) -> int:
    """Into the words, and into the shape. Gives their mask, or -1."""
    known, dtype = known_of(call), peek(sampler, ARGUMENT_DTYPE)
    is_real, mask = dtype == known.real_dtype, 0
    for k in range(peek(sampler, ARGUMENT_COUNT)):
        given = peek(call.slots, k)
        if is_real and (c.type_of(given) == known.real or c.type_of(given) == known.numpy_real):
            poke(call.words, ARGUMENTS + k, c.value_bits(given))
            continue
        is_integer, value = calls.read_integer(call, given)
        if is_integer and (not is_real or -(2**53) < value < 2**53):
            poke(call.words, ARGUMENTS + k, bits_of(float(value), 8) if is_real else value)
            continue
        array = 0 if is_integer else calls.as_numbers(call, given, dtype)
        if not (array and calls.broadcasts(call, c.shape_of(array), c.rank_of(array), may_grow)):
            return -1
        poke(call.slots, k, array)
        mask |= 1 << k

    sizes, rank = call.shape + WORD, peek(call.shape, 0)
    count = calls.product_of(sizes, rank)
    if not int(mask != 0) <= count <= _MOST_ELEMENTS:
        return -1
    for k in range(peek(sampler, ARGUMENT_COUNT) if mask else 0):
        if not mask >> k & 1:
            continue
        array = peek(call.slots, k)
        own = calls.count_of(array)
        if 1 < own < count and count > _MOST_SPREAD:
            return -1
        # It might share memory with `out`, or round twice on its way to float32.
        if (has_out and own > 1) or (is_real and c.itemsize_of(peek(sampler, DTYPE)) < WORD):
            return -1
        if own == 1:
            values, mask = calls.own_values(call, array, dtype), mask ^ 1 << k
        else:
            values = calls.dense_values(call, array, dtype, sizes, rank)
        if not values:
            return -1
        poke(call.words, ARGUMENTS + k, peek(values, 0) if own == 1 else values)
    return mask
