"""A stand-in for NumPy's random generator, and single elements of the random streams.

The functions of single elements work in Python, and in your own Numba and CUDA code. Each equals
element `index` of the bulk fill with that seed and stream, so a `prange` loop or a kernel that
uses them gives the same result on any number of threads. In compiled code, a stream's name must
be a literal, alone or first in a tuple; `stream_id` gives the number of any other.
"""

import importlib as _importlib
import typing as _typing

from .generator import Generator, default_rng
from .stream_ids import stream_id

if _typing.TYPE_CHECKING:
    from .elements import at, bits_at, fill_at, normal64_at, normal_at, uniform64_at, uniform_at
    from .streams import fold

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


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> _typing.Any:
    # These work in users' own kernels, so they need Numba, which is slow to import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _importlib.import_module(f"{__name__}.{'streams' if name == 'fold' else 'elements'}")
    return globals().setdefault(name, getattr(module, name))
