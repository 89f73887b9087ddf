"""The key of a random call, a seed and a stream, from its keywords."""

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
    """Check the three keywords together."""
    if type(stream) is not int or stream:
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
        kind = type(generator).__name__
        raise TypeError(f"generator must be an oceannb.Generator, NumPy's or torch's, not {kind}")


def next_key(generator: Any, block: Block | None, target: Array | None = None) -> tuple[int, int]:
    """For a call without a seed."""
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
    """For a `Generator` or a `RandomState`."""
    bits = generator._bit_generator
    kind = type(bits)
    if kind.__name__ in _64_BIT_GENERATORS and kind.__module__.startswith("numpy."):  # much quicker
        words = bits.random_raw(2)  # one call, so that no other thread's draw comes between
    elif kind is np.random.MT19937:
        a, b, c, d = bits.random_raw(4).tolist()
        return a << 32 | b, c << 32 | d
    else:
        words = np.random.Generator(bits).integers(2**64, size=2, dtype="uint64")
    seed, stream = words.tolist()
    return seed, stream
