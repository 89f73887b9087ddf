"""Checks a random call's seeding keywords, and takes its key from a generator."""

from typing import Any

import numpy as np

from ..backends import cuda
from ..core.loaded_torch import is_generator
from ..core.seeds import Stream, as_seed, as_stream
from ..core.shapes import Block
from ..core.view import CPU, Array, View
from ..interop.torch_internals import torchs_key
from .generator import Generator, default_generator

_64_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "Philox", "SFC64")


def as_seeding(seed: Any, stream: Any, generator: Any) -> tuple[int | None, Stream]:
    """Check `seed`, `stream` and `generator` together, and return the first two."""
    if type(stream) is not int or stream:  # the default, 0, needs no check
        stream = as_stream(stream)
    seed = None if seed is None else as_seed(seed)
    if seed is None and stream != 0:
        raise ValueError("stream= needs a seed: without one, each fill takes a stream of its own")
    if generator is not None:
        check_generator(generator)
        if seed is not None:
            raise ValueError("give either seed= or generator=, not both")
    return seed, stream


def check_generator(generator: Any) -> None:
    if isinstance(generator, Generator) or is_generator(generator):
        return
    if not isinstance(generator, np.random.Generator):
        name = type(generator).__name__
        raise TypeError(f"generator must be an oceannb.Generator, NumPy's or torch's, not {name}")


def next_key(generator: Any, block: Block | None, target: Array | None = None) -> tuple[int, int]:
    """Take a seed and a stream from a generator, or from the default one if that is None.

    The block and the target serve only to refuse calls that need a seed.
    """
    if type(target) is View and target.device is not CPU:
        # A CUDA graph would record the key, and not that each call takes a new one.
        cuda.runtime().refuse_capture_of(
            target, "a fill without a seed: its replays would be equal"
        )
    if generator is None:
        if block is not None:
            raise ValueError(
                "a block of a global shape, or a DTensor, needs a seed or a generator: "
                "without one, the pieces would not agree"
            )
        return default_generator._take_stream()
    if isinstance(generator, Generator):
        return generator._take_stream()
    return torchs_key(generator) if is_generator(generator) else numpys_key(generator)


def numpys_key(generator: Any) -> tuple[int, int]:
    """Draw a seed and a stream from NumPy's `Generator` or `RandomState`."""
    bits = generator._bit_generator
    bits_type = type(bits)
    # The raw words of NumPy's own bit generators are much quicker than `integers`. Each branch
    # draws in one call, so that no other thread's draw comes between the seed and the stream.
    if bits_type.__name__ in _64_BIT_GENERATORS and bits_type.__module__.startswith("numpy."):
        words = bits.random_raw(2)
    elif bits_type is np.random.MT19937:
        seed_high, seed_low, stream_high, stream_low = bits.random_raw(4).tolist()
        return seed_high << 32 | seed_low, stream_high << 32 | stream_low
    else:
        words = np.random.Generator(bits).integers(2**64, size=2, dtype="uint64")
    seed, stream = words.tolist()
    return seed, stream
