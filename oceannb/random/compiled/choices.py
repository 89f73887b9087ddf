"""The kernel of `choice`."""

import math

import numpy as np

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels import weights
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.intrinsics import bit_length, peek, poke, scratch
from ...backends.words import ARGUMENTS, WORD
from ...distributions.indices import MOST_CATEGORIES
from ..constants import (
    OF_CATEGORIES,
    OF_DRAWS,
    OF_INTEGERS,
    OF_ORDER,
)
from . import calls
from .calls import DECLINED, MethodCall, known_of
from .samplers import sampled
from .shuffles import wrote_order

_MOST_WITHOUT_A_TABLE = 4
# A little under the Python method's, which sums in another order.
_TOLERANCE, _SINGLE_TOLERANCE = (0.99 * math.sqrt(np.finfo(x).eps) for x in ("f8", "f4"))
_TWO = int(np.float64(2).view(np.int64))  # as integers, floats from 0 up keep their order
_reserve_word = scratch(WORD)


@subroutine
def choice(call: MethodCall) -> int:
    known, slots = known_of(call), call.slots
    a, size, replace, p = peek(slots, 0), peek(slots, 1), peek(slots, 2), peek(slots, 3)
    if replace != known.true and (replace != known.false or p != known.none):
        return DECLINED
    if calls.read_integer(call, peek(slots, 4)) != (True, 0) or not calls.read_size(call, size):
        return DECLINED
    is_integer, population = calls.read_integer(call, a)
    items = 0 if is_integer else calls.as_array(call, a)
    if items and c.rank_of(items) and not (known.is_legacy and c.rank_of(items) > 1):
        population = peek(c.shape_of(items), 0)
    elif not is_integer:
        return DECLINED
    count, rank = calls.product_of(call.shape + WORD, peek(call.shape, 0)), peek(call.shape, 0)
    if not (count > 0 and 0 < population < 2**62) or (size != known.none and not rank):
        return DECLINED
    if replace == known.false and count > population:
        return DECLINED
    bits = max(bit_length(population - 1), 1)
    masses = 0 if p == known.none else _masses_of(call, p, population, bits, count)
    chosen = calls.new_result(call, known.whole_dtype) if masses >= 0 and rank else 0
    if masses < 0 or (rank and not chosen):
        return DECLINED

    target = c.data_of(chosen) if rank else _reserve_word()
    if not calls.took_key(call):
        return 0
    if masses:
        is_done = _wrote_categories(call, masses, bits, target, count)
    elif replace == known.true:
        poke(call.words, ARGUMENTS, 0)
        poke(call.words, ARGUMENTS + 1, population)
        flags = 2 * (population >= 2**32 - 1)
        is_done = sampled(
            calls.own_sampler(call, OF_INTEGERS), call.words, 0, flags, 0, target, count
        )
    else:
        is_done = wrote_order(
            calls.own_sampler(call, OF_ORDER), call.words, population, target, count
        )
    if is_done and not rank:
        chosen = calls.owned(call, c.new_int(peek(target, 0)))
    if not (is_done and chosen):
        return 0
    return c.retained(calls.taken(call, items, chosen) if items else chosen)


@subroutine
def _masses_of(call: MethodCall, p: int, population: int, bits: int, count: int) -> int:
    """Their address, or -1. Any room that their alias table needs follows them."""
    known = known_of(call)
    array = calls.as_numbers(call, p, known.real_dtype)
    if not array or c.rank_of(array) != 1 or peek(c.shape_of(array), 0) != population:
        return -1
    chances = (
        calls.own_values(call, array, known.real_dtype) if population <= MOST_CATEGORIES else 0
    )
    size = 3 << bits - 1 if count > _MOST_WITHOUT_A_TABLE else 1 << bits
    masses = calls.new_words(call, size) if chances else 0
    if not masses:
        return -1
    least, most = 0, 0
    for k in range(population):
        least, most = min(least, peek(chances, k)), max(most, peek(chances, k))
    if not (calls.is_trusted(call) or (least == 0 < most < _TWO)):
        return -1
    total = weights.write_masses(chances, population, bits, c.data_of(masses))
    is_single = array == p and c.itemsize_of(c.dtype_of(array)) < WORD
    is_near = abs(total - 1) < (_SINGLE_TOLERANCE if is_single else _TOLERANCE)
    return c.data_of(masses) if is_near or calls.is_trusted(call) else -1


@subroutine
def _wrote_categories(call: MethodCall, masses: int, bits: int, target: int, count: int) -> bool:
    if count > _MOST_WITHOUT_A_TABLE:
        weights.write_aliases(masses, bits, masses + (WORD << bits))
        poke(call.words, ARGUMENTS, masses)
        poke(call.words, ARGUMENTS + 1, bits)
        return sampled(calls.own_sampler(call, OF_CATEGORIES), call.words, 0, 0, 0, target, count)
    if not sampled(calls.own_sampler(call, OF_DRAWS), call.words, 0, 0, 0, target, count):
        return False
    for k in range(count):
        poke(target, k, weights.category_of(peek(target, k), masses, bits))
    return True
