"""Stand-ins for NumPy's random generators, and single elements of the random streams.

The module also has `np.random`'s functions, such as `seed`, `rand` and `choice`. They use NumPy's
global state.

The functions of single elements work in Python, and in your own Numba and CUDA code. Each equals
element `index` of the bulk fill with that seed and stream, so a `prange` loop or a kernel that
uses them gives the same result on any number of threads. In compiled code, a stream's name must
be a literal, alone or first in a tuple; `stream_id` returns the number of any other stream.
"""

import importlib as _importlib
import typing as _typing

from .generator import Generator, default_rng
from .stream_ids import stream_id

if _typing.TYPE_CHECKING:
    from .elements import at, bits_at, fill_at, normal64_at, normal_at, uniform64_at, uniform_at
    from .legacy import RandomState
    from .streams import fold

# The names of `np.random`'s functions.
_FUNCTIONS = """
    beta binomial bytes chisquare choice dirichlet exponential f gamma geometric get_bit_generator
    get_state gumbel hypergeometric laplace logistic lognormal logseries multinomial
    multivariate_normal negative_binomial noncentral_chisquare noncentral_f normal pareto
    permutation poisson power rand randint randn random random_integers random_sample ranf rayleigh
    sample seed set_bit_generator set_state shuffle standard_cauchy standard_exponential
    standard_gamma standard_normal standard_t triangular uniform vonmises wald weibull zipf
""".split()  # noqa: SIM905

__all__ = [
    "Generator",
    "RandomState",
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
__all__ += _FUNCTIONS


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> _typing.Any:
    """Import a name when it is first used. `streams` and `elements` import Numba, which is slow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in _FUNCTIONS:
        module_name = "functions"
    elif name == "RandomState":
        module_name = "legacy"
    elif name == "fold":
        module_name = "streams"
    else:
        module_name = "elements"
    module = _importlib.import_module(f"{__name__}.{module_name}")
    globals()[name] = getattr(module, name)
    return globals()[name]
