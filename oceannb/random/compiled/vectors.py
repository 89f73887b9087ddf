"""The kernels of `dirichlet`, `multinomial` and `multivariate_hypergeometric`."""

from ...backends.cpu.kernels import objects as c
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.geometry import bits_of
from ...backends.cpu.kernels.intrinsics import bit_length, peek, peek_real, poke, poke_real, scratch
from ...backends.cpu.kernels.weights import fsum
from ...backends.words import ARGUMENTS, STREAM, WORD
from ..constants import FIRST_METHOD, OF_BINOMIALS, OF_LOGARITHMS, OF_PARTS, OF_URNS, SECOND_METHOD
from ..streams import fold_words
from . import calls
from .calls import DECLINED, MethodCall, known_of
from .samplers import flags_of, sampled

_AT_ONCE = 1 << 14  # elements, which keeps the temporaries in a cache
_reserve_word = scratch(WORD)


@subroutine
def _new_rows(call: MethodCall, width: int, dtype: int) -> int:
    """The result, which has one more axis than the call's shape had."""
    rank = peek(call.shape, 0) + 1
    poke(call.shape, 0, rank)
    poke(call.shape, rank, width)
    return calls.new_result(call, dtype) if calls.product_of(call.shape + WORD, rank) >= 0 else 0


@subroutine
def dirichlet(call: MethodCall) -> int:
    """Gammas over their sum. They are made as logarithms, which a tiny `alpha` cannot underflow."""
    known, words = known_of(call), call.words
    array = calls.as_numbers(call, peek(call.slots, 0), known.real_dtype)
    if not (array and c.rank_of(array) == 1 and calls.read_size(call, peek(call.slots, 1))):
        return DECLINED
    alpha, width, unit = calls.own_values(call, array, known.real_dtype), calls.count_of(array), 0.0
    poke(words, ARGUMENTS, alpha)
    flags = flags_of(calls.own_sampler(call, OF_LOGARITHMS), words, 1, width) if alpha else -1
    for k in range(0 if flags & 1 else width):
        unit = min(max(unit, peek_real(alpha, k)), 1.0)
        if known.is_legacy and peek_real(alpha, k) == 0:
            return DECLINED
    result = _new_rows(call, width, known.real_dtype) if unit else 0
    if not result:
        return DECLINED
    count = calls.count_of(result)
    step = max(min(count, _AT_ONCE) // width, 1) * width
    room = calls.new_words(call, 3 * step)
    if not room:
        return DECLINED
    if not calls.took_key(call):
        return 0

    shapes = c.data_of(room)
    logarithms, peaks = shapes + step * WORD, shapes + 2 * step * WORD
    for k in range(step):
        poke(shapes, k, peek(alpha, k) if k < width else peek(shapes, k - width))
    for first in range(0, count, step):
        size, parts = min(step, count - first), c.data_of(result) + first * WORD
        poke(words, ARGUMENTS, shapes)
        poke(words, ARGUMENTS + 1, bits_of(unit, WORD))
        if not sampled(
            calls.own_sampler(call, OF_LOGARITHMS), words, 1, flags, first, logarithms, size
        ):
            return 0
        for row in range(0, size, width):
            peak = peek_real(logarithms, row)
            for k in range(row + 1, row + width):
                peak = max(peak, peek_real(logarithms, k))
            for k in range(row, row + width):
                poke_real(peaks, k, peak)
        poke(words, ARGUMENTS, logarithms)
        poke(words, ARGUMENTS + 1, peaks)
        poke(words, ARGUMENTS + 2, bits_of(unit, WORD))
        if not sampled(calls.own_sampler(call, OF_PARTS), words, 3, 0, 0, parts, size):
            return 0
        for row in range(0, size, width):
            total = 0.0
            for k in range(row, row + width):
                total += peek_real(parts, k)
            for k in range(row, row + width):
                poke_real(peaks, k, total)
        for k in range(size):
            poke_real(parts, k, peek_real(parts, k) / peek_real(peaks, k))
    return c.retained(result)


@subroutine
def multinomial(call: MethodCall) -> int:
    known, size = known_of(call), peek(call.slots, 2)
    is_integer, number = calls.read_integer(call, peek(call.slots, 0))
    n = 0 if is_integer else calls.as_numbers(call, peek(call.slots, 0), known.whole_dtype)
    pvals = calls.as_numbers(call, peek(call.slots, 1), known.real_dtype) if n or is_integer else 0
    if not (pvals and c.rank_of(pvals) and calls.read_size(call, size)):
        return DECLINED
    rank, may_grow = c.rank_of(pvals) - 1, size == known.none
    if known.is_legacy and (n != 0 or rank > 0):
        return DECLINED
    if n and not calls.broadcasts(call, c.shape_of(n), c.rank_of(n), may_grow):
        return DECLINED
    if not calls.broadcasts(call, c.shape_of(pvals), rank, may_grow):
        return DECLINED
    rows = calls.product_of(call.shape + WORD, peek(call.shape, 0))
    trial_rows, chance_rows = (
        calls.count_of(n) if n else 1,
        calls.product_of(c.shape_of(pvals), rank),
    )
    width = peek(c.shape_of(pvals), rank)
    if not (width and rows >= 0 and trial_rows in (1, rows) and chance_rows in (1, rows)):
        return DECLINED

    trials = calls.own_values(call, n, known.whole_dtype) if n else _reserve_word()
    chances = calls.own_values(call, pvals, known.real_dtype) if trials else 0
    lasts = calls.new_words(call, chance_rows) if chances else 0
    if not lasts:
        return DECLINED
    if not n:
        poke(trials, 0, number)
    is_valid = True
    for k in range(trial_rows):
        is_valid &= 0 <= peek(trials, k) <= 2**53
    for k in range(chance_rows * width):
        is_valid &= (peek_real(chances, k) >= 0) & (peek_real(chances, k) <= 1)
    for row in range(chance_rows if is_valid else 0):
        others = fsum(chances + row * width * WORD, width - 1)
        poke_real(c.data_of(lasts), row, max(1 - others, 0.0))
        is_valid &= others <= 1 + 1e-12
    if not is_valid:
        return DECLINED
    return _shared_out(call, trials, trial_rows, chances, chance_rows, width, c.data_of(lasts))


@subroutine
def multivariate_hypergeometric(call: MethodCall) -> int:
    known, method = known_of(call), peek(call.slots, 3)
    array = calls.as_numbers(call, peek(call.slots, 0), known.whole_dtype)
    is_integer, drawn = calls.read_integer(call, peek(call.slots, 1))
    if method != c.tuple_item(known.own, FIRST_METHOD) and method != c.tuple_item(
        known.own, SECOND_METHOD
    ):
        return DECLINED
    if not (array and c.rank_of(array) == 1 and calls.read_size(call, peek(call.slots, 2))):
        return DECLINED
    if c.type_number(c.dtype_of(array)) == 0:  # NumPy refuses booleans
        return DECLINED
    colors, width = calls.own_values(call, array, known.real_dtype), calls.count_of(array)
    least, total = 0.0, 0.0
    for k in range(width if colors else 0):
        least, total = min(least, peek_real(colors, k)), total + peek_real(colors, k)
    is_valid = least == 0 and 0 <= drawn <= total and (total < 1e9 or calls.is_trusted(call))
    if not (colors and width and is_integer and is_valid):
        return DECLINED
    trials = _reserve_word()
    poke(trials, 0, drawn)
    return _shared_out(call, trials, 1, colors, 1, width, 0)


@subroutine
def _shared_out(
    call: MethodCall,
    trials: int,
    trial_rows: int,
    weights: int,
    weight_rows: int,
    width: int,
    lasts: int,
) -> int:
    """Halve the categories again and again, and share each count between the halves.

    With `lasts`, which replace the last weights, the weights are chances. Otherwise they are items
    in an urn. A row's sums are a heap: node k has the halves 2k and 2k + 1.
    """
    words, depth = call.words, bit_length(width - 1)
    result, leaves = _new_rows(call, width, known_of(call).whole_dtype), 1 << depth
    rows = calls.count_of(result) // width if result else 0
    step = max(min(rows, 2 * _AT_ONCE >> depth), 1)
    span = step << depth
    room = calls.new_words(call, 6 * span) if result else 0
    if not room:
        return DECLINED
    if not calls.took_key(call):
        return 0
    stream, sampler = (
        peek(words, STREAM),
        calls.own_sampler(call, OF_BINOMIALS if lasts else OF_URNS),
    )
    counts, pitch = c.data_of(room), 2 * leaves * WORD * (weight_rows > 1)
    firsts, seconds, shares = (
        counts + span * WORD,
        counts + 2 * span * WORD,
        counts + 3 * span * WORD,
    )
    heaps = counts + 4 * span * WORD

    for start in range(0, rows, step):
        size = min(step, rows - start)
        for row in range(size if pitch else int(start == 0)):
            own = weights + (start + row) * width * WORD
            _write_heap(
                heaps + row * pitch, leaves, own, width, lasts and lasts + (start + row) * WORD
            )
        for row in range(size):
            poke_real(counts, row, peek(trials, start + row if trial_rows > 1 else 0))
        for level in range(depth):
            nodes = size << level
            for k in range(nodes):
                halves = (
                    heaps + (k >> level) * pitch + 2 * (1 << level | k & (1 << level) - 1) * WORD
                )
                poke(firsts, k, peek(halves, 0))
                poke(seconds, k, peek(halves, 1))
            if lasts:
                for k in range(nodes):
                    first, second = peek_real(firsts, k), peek_real(seconds, k)
                    total = first + second
                    poke_real(seconds, k, min(first, second) / total if total else 0.0)
                    poke(firsts, k, first > second)  # whether the rarer half is the second
            poke(words, STREAM, fold_words(stream, level))
            poke(words, ARGUMENTS, counts if lasts else firsts)
            poke(words, ARGUMENTS + 1, seconds)
            poke(words, ARGUMENTS + 2, counts)
            mask = 3 if lasts else 7
            flags = flags_of(sampler, words, mask, nodes)
            if not sampled(sampler, words, mask, flags, start << level, shares, nodes):
                return 0
            for k in range(nodes - 1, -1, -1):
                whole, share = peek_real(counts, k), float(peek(shares, k))
                left = whole - share if lasts != 0 and peek(firsts, k) != 0 else share
                poke_real(counts, 2 * k, left)
                poke_real(counts, 2 * k + 1, whole - left)
        for row in range(size):
            for k in range(width):
                count = peek_real(counts, (row << depth) + k)
                poke(c.data_of(result), (start + row) * width + k, int(count))
        if rows > step and c.check_signals():
            return 0
    return c.retained(result)


@subroutine
def _write_heap(heap: int, leaves: int, weights: int, width: int, last: int) -> None:
    for k in range(leaves):
        poke(heap, leaves + k, peek(weights, k) if k < width else 0)
    if last:
        poke(heap, leaves + width - 1, peek(last, 0))
    for k in range(leaves - 1, 1, -1):
        poke_real(heap, k, peek_real(heap, 2 * k) + peek_real(heap, 2 * k + 1))
