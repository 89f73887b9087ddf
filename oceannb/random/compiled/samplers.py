"""Runs a sampler's kernels from a compiled method. `random/samplers.py` defines the terms."""

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.calls import call_kernel
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.objects import as_dtype
from ...backends.cpu.kernels.short_calls import as_short_walks, run_short
from ...backends.cpu.structs import Words
from ...backends.words import ARGUMENTS, FIRST_POSITION, TARGET, WORD
from ..samplers import (
    FEW,
    FIRST_FORM,
    FLAGS,
    FORMS,
    MOST_IN_A_LOOP,
    MOST_PARAMETERS,
    ONE,
    PREDICATE,
    SamplerTable,
)

_ERROR_FLAGS = -1  # which includes `NEEDS_PYTHON`
_LEAST_SLICE = 1024


@subroutine
def _load_kernel(sampler: SamplerTable, number: int) -> int:
    """Have Python load one of a sampler's kernels, and return it, or 0 if an error is set."""
    c_api.release(c_api.call_with_integer(sampler.load_kernel, number))
    return 0 if c_api.error() else sampler.kernels[number]


@subroutine
def flags_of(sampler: SamplerTable, words: Words, mask: int, count: int) -> int:
    """Run a sampler's predicate on the parameters. The flags are negative if an error is set."""
    predicate = sampler.kernels[PREDICATE] or _load_kernel(sampler, PREDICATE)
    if not predicate:
        return _ERROR_FLAGS
    call_kernel(predicate, words, mask, count if mask else 1)
    return words[FLAGS]


@subroutine
def write_samples(
    sampler: SamplerTable, words: Words, mask: int, flags: int, first: int, target: int, count: int
) -> bool:
    """Draw `count` elements from position `first` on, and return False if an error is set.

    The words of array parameters may be left pointing further on.
    """
    if flags < 0:
        return False
    form = mask
    if count <= MOST_IN_A_LOOP:
        form = FEW if count > 1 else ONE
    cases = flags >> 1
    number = FIRST_FORM + cases * FORMS + form
    kernel = sampler.kernels[number] or _load_kernel(sampler, number)
    if not kernel:
        return False
    words[FIRST_POSITION], words[TARGET] = first, target
    if count <= MOST_IN_A_LOOP:
        return call_kernel(kernel, words, mask, count) == 0

    # A plan runs in slices that each count as short, and Ctrl-C is noticed between them.
    walks = as_short_walks(kernel)
    slice_length = max(walks.limit & -_LEAST_SLICE, _LEAST_SLICE)
    for done in range(0, count, slice_length):
        words[FIRST_POSITION] = first + done
        words[TARGET] = target + done * as_dtype(sampler.dtype).itemsize
        if not run_short(walks, words, min(count - done, slice_length)):
            return False
        if count > _LEAST_SLICE and c_api.check_signals():
            return False
        for k in range(MOST_PARAMETERS):
            if (mask >> k) & 1:
                words[ARGUMENTS + k] += slice_length * WORD
    return True
