"""The bodies of `dirichlet`, `multinomial` and `multivariate_hypergeometric`.

Each draws rows of `width` numbers, which are the result's last axis.
"""

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.geometry import bits_of
from ...backends.cpu.kernels.intrinsics import bit_length
from ...backends.cpu.kernels.objects import ArrayObject, as_dtype
from ...backends.cpu.kernels.pointers import (
    NULL,
    PyObject,
    address,
    as_reals,
    as_words,
    caster,
    stack_room,
)
from ...backends.cpu.kernels.sums import fsum
from ...backends.cpu.structs import Reals, Words
from ...backends.words import ARGUMENTS, STREAM, WORD
from ..bound_arguments import DirichletArguments, HypergeometricArguments, MultinomialArguments
from ..samplers import NEEDS_PYTHON
from ..streams import fold_words
from . import arguments
from .calls import DECLINED, FAILED, MethodCall, is_checked, take_key
from .samplers import flags_of, write_samples

_AT_ONCE = 1 << 14  # elements, which keeps the temporaries in a cache
_ONE_ARRAY, _TWO_ARRAYS, _THREE_ARRAYS = 0b1, 0b11, 0b111  # masks
_BOOL = 0  # NumPy's number for the type


class LevelNodes:
    """The nodes at one level of `_split_trials`' trees, row after row. Each array has `size` items.

    For a binomial draw, `_write_parameters` puts other values in place of the weights.
    """

    size: int
    counts: Reals  # the trials that have reached each node
    left_weights: Reals
    right_weights: Reals
    draws: Words


_as_dirichlet_arguments = caster(DirichletArguments)
_as_multinomial_arguments = caster(MultinomialArguments)
_as_hypergeometric_arguments = caster(HypergeometricArguments)
_reserve_word, _reserve_nodes = stack_room(Words), stack_room(LevelNodes)


@subroutine
def _new_rows(call: MethodCall, width: int, dtype: PyObject) -> ArrayObject:
    """Add a last axis to the call's shape, and make the result."""
    call.shape[call.rank] = width
    call.rank += 1
    if arguments.product_of(call.shape, call.rank) < 0:
        return NULL
    return arguments.new_result(call, dtype)


@subroutine
def dirichlet(call: MethodCall) -> PyObject:
    """Divide gammas by their sum. They are drawn as logarithms, which cannot underflow."""
    constants, words, given = call.constants, call.words, _as_dirichlet_arguments(call.arguments)
    array = arguments.numeric_array(call, given.alpha, constants.float64_dtype)
    if not array or array.ndim != 1 or not arguments.read_size(call, given.size):
        return DECLINED
    alpha, width = arguments.dense_reals(call, array), array.shape[0]
    if not alpha:
        return DECLINED
    words[ARGUMENTS] = address(alpha)
    flags = flags_of(constants.log_gamma_sampler, words, _ONE_ARRAY, width)
    if flags & NEEDS_PYTHON:
        return DECLINED
    scale = 0.0  # of the logarithms: the greatest alpha, up to 1
    for k in range(width):
        scale = min(max(scale, alpha[k]), 1.0)
        if constants.is_legacy and alpha[k] == 0:
            return DECLINED
    result = _new_rows(call, width, constants.float64_dtype) if scale else NULL
    if not result:
        return DECLINED
    count = arguments.count_of(result)
    batch = max(min(count, _AT_ONCE) // width, 1) * width  # whole rows
    room = as_reals(arguments.new_words(call, 3 * batch))
    if not room:
        return DECLINED
    if not take_key(call):
        return FAILED

    # `divisors` holds each row's greatest logarithm, and later its sum, once for each element.
    shapes, logarithms, divisors = room, room + batch, room + 2 * batch
    for k in range(batch):
        shapes[k] = alpha[k] if k < width else shapes[k - width]
    for first in range(0, count, batch):
        size, parts = min(batch, count - first), as_reals(result.data) + first
        words[ARGUMENTS], words[ARGUMENTS + 1] = address(shapes), bits_of(scale, WORD)
        sampler = constants.log_gamma_sampler
        if not write_samples(sampler, words, _ONE_ARRAY, flags, first, address(logarithms), size):
            return FAILED
        _write_row_maxima(divisors, logarithms, size, width)

        words[ARGUMENTS], words[ARGUMENTS + 1] = address(logarithms), address(divisors)
        words[ARGUMENTS + 2] = bits_of(scale, WORD)
        sampler = constants.dirichlet_weights_sampler
        if not write_samples(sampler, words, _TWO_ARRAYS, 0, 0, address(parts), size):
            return FAILED
        _write_row_sums(divisors, parts, size, width)
        for k in range(size):
            parts[k] /= divisors[k]
    return c_api.retained(result)


@subroutine
def _write_row_maxima(out: Reals, values: Reals, size: int, width: int) -> None:
    """Write, for each of `size` values, the greatest in its row."""
    for row in range(0, size, width):
        greatest = values[row]
        for k in range(row + 1, row + width):
            greatest = max(greatest, values[k])
        for k in range(row, row + width):
            out[k] = greatest


@subroutine
def _write_row_sums(out: Reals, values: Reals, size: int, width: int) -> None:
    """Write, for each of `size` values, the sum of its row."""
    for row in range(0, size, width):
        total = 0.0
        for k in range(row, row + width):
            total += values[k]
        for k in range(row, row + width):
            out[k] = total


@subroutine
def multinomial(call: MethodCall) -> PyObject:
    """Broadcast `n` against the rows of `pvals`, check both, and split each row's trials."""
    constants, given = call.constants, _as_multinomial_arguments(call.arguments)
    is_integer, number = arguments.read_integer(call, given.n)
    n = NULL if is_integer else arguments.numeric_array(call, given.n, constants.int64_dtype)
    if not is_integer and not n:
        return DECLINED
    pvals = arguments.numeric_array(call, given.pvals, constants.float64_dtype)
    if not pvals or pvals.ndim == 0 or not arguments.read_size(call, given.size):
        return DECLINED
    rank, may_grow = pvals.ndim - 1, given.size is constants.none
    if constants.is_legacy and (not is_integer or rank > 0):
        return DECLINED
    if n and not arguments.broadcast(call, n.shape, n.ndim, may_grow):
        return DECLINED
    if not arguments.broadcast(call, pvals.shape, rank, may_grow):
        return DECLINED

    # The trials and the chances must each have a single row, or one for every row of the result.
    rows, width = arguments.product_of(call.shape, call.rank), pvals.shape[rank]
    trial_rows = arguments.count_of(n) if n else 1
    chance_rows = arguments.product_of(pvals.shape, rank)
    if width == 0 or rows < 0 or trial_rows not in (1, rows) or chance_rows not in (1, rows):
        return DECLINED
    if n:
        trials = arguments.dense_values(call, n, as_dtype(constants.int64_dtype), n.shape, n.ndim)
    else:
        trials = _reserve_word()
        trials[0] = number
    chances = arguments.dense_reals(call, pvals) if trials else NULL
    remainders = as_reals(arguments.new_words(call, chance_rows)) if chances else NULL
    if not remainders:
        return DECLINED

    if not _are_in_range(trials, trial_rows, chances, chance_rows * width):
        return DECLINED
    for row in range(chance_rows):  # as in NumPy, the last category takes what the others leave
        others = fsum(chances + row * width, width - 1)
        if others > 1 + 1e-12:
            return DECLINED
        remainders[row] = max(1 - others, 0.0)
    return _split_trials(call, trials, trial_rows, chances, chance_rows, width, remainders)


@subroutine
def _are_in_range(trials: Words, trial_count: int, chances: Reals, chance_count: int) -> bool:
    """Return whether float64 holds every number of trials, and every chance is in [0, 1]."""
    are_valid = True  # The loops never stop early, so that LLVM can vectorise them.
    for k in range(trial_count):
        are_valid &= 0 <= trials[k] <= 2**53
    for k in range(chance_count):
        are_valid &= (chances[k] >= 0) & (chances[k] <= 1)
    return are_valid


@subroutine
def multivariate_hypergeometric(call: MethodCall) -> PyObject:
    constants, given = call.constants, _as_hypergeometric_arguments(call.arguments)
    array = arguments.numeric_array(call, given.colors, constants.int64_dtype)
    is_integer, drawn = arguments.read_integer(call, given.nsample)
    if given.method is not constants.marginals and given.method is not constants.count_method:
        return DECLINED
    if not array or array.ndim != 1 or not arguments.read_size(call, given.size):
        return DECLINED
    if array.dtype.number == _BOOL:  # NumPy refuses these
        return DECLINED
    colors, width = arguments.dense_reals(call, array), array.shape[0]
    if not colors or width == 0 or not is_integer:
        return DECLINED
    least, total = 0.0, 0.0
    for k in range(width):
        least = min(least, colors[k])
        total += colors[k]
    if least < 0 or not 0 <= drawn <= total or (total >= 1e9 and not is_checked(call)):
        return DECLINED
    trials = _reserve_word()
    trials[0] = drawn
    return _split_trials(call, trials, 1, colors, 1, width, NULL)


@subroutine
def _split_trials(
    call: MethodCall,
    trials: Words,
    trial_rows: int,
    weights: Reals,
    weight_rows: int,
    width: int,
    remainders: Reals,
) -> PyObject:
    """Share each row's trials among its categories, and return the counts.

    The categories are the leaves of a binary tree. Level by level, one draw splits each node's
    count between its two children. With `remainders`, which replace each row's last weight, the
    weights are chances and the draws are binomial. Without them, the weights are the items in an
    urn, and the draws are hypergeometric.
    """
    constants, words = call.constants, call.words
    is_binomial = remainders is not NULL
    depth = bit_length(width - 1)
    leaves = 1 << depth
    result = _new_rows(call, width, constants.int64_dtype)
    if not result:
        return DECLINED
    rows = arguments.count_of(result) // width
    batch = max(min(rows, (2 * _AT_ONCE) >> depth), 1)  # of rows
    span = batch * leaves
    room = as_reals(arguments.new_words(call, 6 * span))
    if not room:
        return DECLINED
    if not take_key(call):
        return FAILED

    nodes = _reserve_nodes()
    nodes.counts, nodes.draws = room, as_words(room + 3 * span)
    nodes.left_weights, nodes.right_weights = room + span, room + 2 * span
    counts, heaps = nodes.counts, room + 4 * span
    heap_pitch = 2 * leaves if weight_rows > 1 else 0  # a single row of weights serves all
    sampler = constants.binomial_sampler if is_binomial else constants.hypergeometric_sampler
    mask = _TWO_ARRAYS if is_binomial else _THREE_ARRAYS
    stream, out = words[STREAM], as_words(result.data)

    for start in range(0, rows, batch):
        size = min(batch, rows - start)
        if heap_pitch or start == 0:
            for row in range(size if heap_pitch else 1):
                remainder = remainders + (start + row) if is_binomial else NULL
                row_weights = weights + (start + row) * width
                _write_heap(heaps + row * heap_pitch, leaves, row_weights, width, remainder)
        for row in range(size):
            counts[row] = trials[start + row if trial_rows > 1 else 0]

        for level in range(depth):
            nodes.size = size << level
            _read_weights(nodes, level, heaps, heap_pitch)
            _write_parameters(nodes, words, is_binomial)
            words[STREAM] = fold_words(stream, level)
            flags = flags_of(sampler, words, mask, nodes.size)
            first, draws = start << level, address(nodes.draws)
            if not write_samples(sampler, words, mask, flags, first, draws, nodes.size):
                return FAILED
            _split_counts(nodes, is_binomial)

        for row in range(size):
            for k in range(width):
                out[(start + row) * width + k] = int(counts[row * leaves + k])
        if rows > batch and c_api.check_signals():
            return FAILED
    return c_api.retained(result)


@subroutine
def _write_heap(heap: Reals, leaves: int, weights: Reals, width: int, remainder: Reals) -> None:
    """Write the weight under each node of a row's tree. Node k has the children 2k and 2k + 1."""
    for k in range(leaves):
        heap[leaves + k] = weights[k] if k < width else 0.0
    if remainder:
        heap[leaves + width - 1] = remainder[0]
    for k in range(leaves - 1, 1, -1):
        heap[k] = heap[2 * k] + heap[2 * k + 1]


@subroutine
def _read_weights(nodes: LevelNodes, level: int, heaps: Reals, heap_pitch: int) -> None:
    """Copy the weights of each node's two children from its row's heap."""
    lefts, rights = nodes.left_weights, nodes.right_weights
    first_node = 1 << level
    for k in range(nodes.size):
        row = k >> level
        node = first_node | (k & (first_node - 1))
        heap = heaps + row * heap_pitch
        lefts[k], rights[k] = heap[2 * node], heap[2 * node + 1]


@subroutine
def _write_parameters(nodes: LevelNodes, words: Words, is_binomial: bool) -> None:
    """Give the sampler its arrays. An urn draws the left child's count, and a binomial the rarer's.

    For a binomial, the left weights become whether the right child is the rarer, and the right
    weights become the rarer child's chance.
    """
    lefts, rights = nodes.left_weights, nodes.right_weights
    if is_binomial:
        right_is_rarer, rarer_chances = as_words(lefts), rights
        for k in range(nodes.size):
            left, right = lefts[k], rights[k]
            rarer_chances[k] = min(left, right) / (left + right) if left + right else 0.0
            right_is_rarer[k] = left > right
        words[ARGUMENTS], words[ARGUMENTS + 1] = address(nodes.counts), address(rarer_chances)
    else:
        words[ARGUMENTS], words[ARGUMENTS + 1] = address(lefts), address(rights)
        words[ARGUMENTS + 2] = address(nodes.counts)


@subroutine
def _split_counts(nodes: LevelNodes, is_binomial: bool) -> None:
    """Replace each node's count with its two children's, which its draw decides."""
    counts, draws, right_is_rarer = nodes.counts, nodes.draws, as_words(nodes.left_weights)
    for k in range(nodes.size - 1, -1, -1):  # backward, as the children overwrite later nodes
        count, drawn = counts[k], float(draws[k])
        left = count - drawn if is_binomial and right_is_rarer[k] != 0 else drawn
        counts[2 * k], counts[2 * k + 1] = left, count - left
