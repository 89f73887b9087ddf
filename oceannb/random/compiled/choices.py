"""The body of `choice`."""

import math

import numpy as np

from ...backends.cpu.kernels import c_api, weights
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.intrinsics import bit_length
from ...backends.cpu.kernels.pointers import NULL, PyObject, address, as_words, caster, stack_room
from ...backends.cpu.structs import Words
from ...backends.words import ARGUMENTS, WORD
from ...distributions.indices import MOST_CATEGORIES
from ..bound_arguments import ChoiceArguments
from . import arguments
from .calls import DECLINED, FAILED, MethodCall, is_checked, own, take_key
from .samplers import write_samples
from .shuffles import write_order

_MOST_WITHOUT_A_TABLE = 4  # so few draws are quicker without an alias table
# How far the chances' sum may be from 1. This is a little under what the Python method allows,
# since that sums them in another order.
_TOLERANCE, _SINGLE_TOLERANCE = (0.99 * math.sqrt(np.finfo(x).eps) for x in ("f8", "f4"))
_BITS_OF_TWO = int(np.float64(2).view(np.int64))
_WIDE_RANGE = 2  # the flag of the integers' sampler

_as_choice_arguments, _as_columns = caster(ChoiceArguments), caster(weights.Columns)
_reserve_word = stack_room(Words)


@subroutine
def choice(call: MethodCall) -> PyObject:
    """Draw indices into the population, and return them, or the items of `a` at them."""
    constants, given = call.constants, _as_choice_arguments(call.arguments)
    replaces, has_weights = given.replace is constants.true, given.p is not constants.none
    if not replaces and (given.replace is not constants.false or has_weights):
        return DECLINED
    if not arguments.is_zero(call, given.axis) or not arguments.read_size(call, given.size):
        return DECLINED

    # `a` is the size of the population, or an array of its items.
    is_integer, population = arguments.read_integer(call, given.a)
    items = NULL if is_integer else arguments.asarray(call, given.a)
    if not is_integer:
        if not items or items.ndim == 0 or (constants.is_legacy and items.ndim > 1):
            return DECLINED
        population = items.shape[0]

    count, is_single = arguments.product_of(call.shape, call.rank), call.rank == 0
    wants_array_of_rank_zero = is_single and given.size is not constants.none
    if count <= 0 or not 0 < population < 2**62 or wants_array_of_rank_zero:
        return DECLINED
    if not replaces and count > population:
        return DECLINED
    bits = max(bit_length(population - 1), 1)  # of an index
    masses = _masses_of(call, given.p, population, bits, count) if has_weights else NULL
    if has_weights and not masses:
        return DECLINED
    chosen = NULL if is_single else arguments.new_result(call, constants.int64_dtype)
    if not is_single and not chosen:
        return DECLINED

    indices = _reserve_word() if is_single else as_words(chosen.data)
    if not take_key(call):
        return FAILED
    if has_weights:
        is_done = _write_categories(call, masses, bits, indices, count)
    elif replaces:
        is_done = _write_uniform_indices(call, population, indices, count)
    else:
        is_done = write_order(call, population, indices, count)
    if not is_done:
        return FAILED

    result = own(call, c_api.new_int(indices[0])) if is_single else chosen
    if not result:
        return FAILED
    return c_api.retained(arguments.take(call, items, result) if items else result)


@subroutine
def _write_uniform_indices(call: MethodCall, population: int, out: Words, count: int) -> bool:
    """Draw as `integers(0, population)` does, and return False if an error is set."""
    sampler, words = call.constants.integers_sampler, call.words
    words[ARGUMENTS], words[ARGUMENTS + 1] = 0, population
    flags = _WIDE_RANGE if population >= 2**32 - 1 else 0
    return write_samples(sampler, words, 0, flags, 0, address(out), count)


@subroutine
def _masses_of(call: MethodCall, p: PyObject, population: int, bits: int, count: int) -> Words:
    """Check the chances `p`, and return their masses, or null to decline the call.

    If there is to be an alias table, the scratch space for building it follows the masses.
    """
    array = arguments.numeric_array(call, p, call.constants.float64_dtype)
    if not array or array.ndim != 1 or array.shape[0] != population or population > MOST_CATEGORIES:
        return NULL
    chances = arguments.dense_reals(call, array)
    columns = 1 << bits
    scratch_words = columns // 2 if count > _MOST_WITHOUT_A_TABLE else 0
    masses = arguments.new_words(call, columns + scratch_words) if chances else NULL
    if not masses:
        return NULL

    # As integers, floats keep their sign, those from 0 up keep their order, and NaN is past them.
    chance_bits = as_words(chances)
    least, most = 0, 0
    for k in range(population):
        least, most = min(least, chance_bits[k]), max(most, chance_bits[k])
    are_usual = least == 0 and 0 < most < _BITS_OF_TWO
    if not (are_usual or is_checked(call)):
        return NULL
    total = weights.write_masses(chances, population, bits, masses)
    is_narrow = array is p and array.dtype.itemsize < WORD
    sums_to_one = abs(total - 1) < (_SINGLE_TOLERANCE if is_narrow else _TOLERANCE)
    return masses if sums_to_one or is_checked(call) else NULL


@subroutine
def _write_categories(call: MethodCall, masses: Words, bits: int, out: Words, count: int) -> bool:
    """Draw `count` indices with these masses, and return False if an error is set."""
    constants, words = call.constants, call.words
    if count > _MOST_WITHOUT_A_TABLE:
        weights.write_aliases(masses, bits, _as_columns(masses + (1 << bits)))
        words[ARGUMENTS], words[ARGUMENTS + 1] = address(masses), bits
        return write_samples(constants.categories_sampler, words, 0, 0, 0, address(out), count)
    if not write_samples(constants.draws_sampler, words, 0, 0, 0, address(out), count):
        return False
    for k in range(count):
        out[k] = weights.category_of(out[k], masses, bits)
    return True
