"""A stand-in for NumPy's random generator, and single elements of the random streams.

The functions of single elements work in Python, and in your own Numba and CUDA code. Each equals
element `index` of the bulk fill with that seed and stream, so a `prange` loop or a kernel that
uses them gives the same result on any number of threads. In compiled code, a stream's name must
be a literal; `stream_id` gives the number of any other.
"""

from .elements import at, bits_at, fill_at, normal64_at, normal_at, uniform64_at, uniform_at
from .generator import Generator, default_rng
from .streams import fold, stream_id

__all__ = [
    "Generator",
    "at",
    "bits_at",
    "default_rng",
    "fill_at",
    "fold",
    "normal64_at",
    "normal_at",
    "stream_id",
    "uniform64_at",
    "uniform_at",
]
