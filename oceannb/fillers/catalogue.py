"""The constructors of `Filler`, one for each kind."""

from collections.abc import Callable
from typing import Any, Self, TypedDict, Unpack

from ..core.entry import entry
from ..core.scalars import as_number
from ..engine.generator import Generator
from ..engine.recipes import Recipe, constant_recipe
from ..tensors.tensor import Fills
from ..windows.specs import recipe_for_spec
from . import copies, distributions, initialisers, matrices, ranges, truncated
from .from_function import from_function
from .uniform import uniform


class RandomOptions(TypedDict, total=False):
    """The keywords that every random filler takes."""

    seed: int | None
    """An integer in [0, 2**64). Without one, each fill takes the generator's next stream."""
    stream: int | str
    """Which of the seed's independent streams to use: a 64-bit integer, or a name."""
    generator: Generator | None
    """Where an unseeded filler gets its streams. The default is the one `manual_seed` seeds."""
    dtype: Any
    """The default for `new`."""


class Catalogue(Fills):
    __slots__ = ()

    @classmethod
    def _of(cls, recipe: Recipe, **options: Any) -> Self:
        raise NotImplementedError

    @classmethod
    @entry
    def zero(cls, dtype: Any = None) -> Self:
        """Zeros."""
        return cls._of(copies.ZERO, dtype=dtype)

    @classmethod
    @entry
    def constant(cls, value: complex, *, dtype: Any = None) -> Self:
        """One value. Floats round; a value that the target's dtype cannot hold raises."""
        return cls._of(constant_recipe(as_number(value, "the value")), dtype=dtype)

    @classmethod
    @entry
    def copy_of(cls, source: Any, *, dtype: Any = None) -> Self:
        """A snapshot of `source`, broadcast to the global shape and cast as `oceannb.copy` does."""
        return cls._of(copies.copy_of(source), dtype=dtype)

    @classmethod
    @entry
    def uniform(cls, low: Any = 0, high: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """`low <= x < high` in every dtype. On integers, unbiased up to the dtype's whole range."""
        return cls._of(uniform(low, high), **options)

    @classmethod
    @entry
    def normal(cls, mean: Any = 0, std: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Normal, with tails to 6.6σ in float32 and 9.4σ in float64."""
        return cls._of(distributions.normal(mean, std), **options)

    @classmethod
    @entry
    def log_normal(cls, mean: Any = 0, std: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """The exponential of `normal(mean, std)`."""
        return cls._of(distributions.log_normal(mean, std), **options)

    @classmethod
    @entry
    def truncated_normal(
        cls,
        mean: float = 0,
        std: float = 1,
        low: float | None = None,
        high: float | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Normal, given `low <= x <= high`.

        The bounds are absolute, may be infinite, and are `mean ± 2 * std` by default.
        """
        return cls._of(truncated.truncated_normal(mean, std, low, high), **options)

    @classmethod
    @entry
    def bernoulli(cls, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """1 with probability `p`, else 0, in any real dtype."""
        return cls._of(distributions.bernoulli(p), **options)

    @classmethod
    @entry
    def exponential(cls, rate: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Exponential, with mean `1 / rate`."""
        return cls._of(distributions.exponential(rate), **options)

    @classmethod
    @entry
    def xavier_uniform(cls, gain: float = 1, **options: Unpack[RandomOptions]) -> Self:
        """Uniform within ±gain·√(6 / (fan_in + fan_out)), with fans from the global shape."""
        return cls._of(initialisers.xavier("xavier_uniform", gain), **options)

    @classmethod
    @entry
    def xavier_normal(cls, gain: float = 1, **options: Unpack[RandomOptions]) -> Self:
        """Normal with std gain·√(2 / (fan_in + fan_out)), with fans from the global shape."""
        return cls._of(initialisers.xavier("xavier_normal", gain), **options)

    @classmethod
    @entry
    def kaiming_uniform(
        cls,
        a: float = 0,
        mode: str = "fan_in",
        nonlinearity: str = "leaky_relu",
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Uniform within ±gain·√(3 / fan), with torch's gain for the nonlinearity."""
        return cls._of(initialisers.kaiming("kaiming_uniform", a, mode, nonlinearity), **options)

    @classmethod
    @entry
    def kaiming_normal(
        cls,
        a: float = 0,
        mode: str = "fan_in",
        nonlinearity: str = "leaky_relu",
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Normal with std gain / √fan, with torch's gain for the nonlinearity."""
        return cls._of(initialisers.kaiming("kaiming_normal", a, mode, nonlinearity), **options)

    @classmethod
    @entry
    def arange(cls, start: float = 0, step: float = 1, *, dtype: Any = None) -> Self:
        """`start + i * step` at row-major position i: exact for integers, else in float64."""
        return cls._of(ranges.arange(start, step), dtype=dtype)

    @classmethod
    @entry
    def linspace(cls, start: float, stop: float, *, dtype: Any = None) -> Self:
        """Even steps that hit both ends. On integer dtypes, exact arithmetic rounded down."""
        return cls._of(ranges.linspace(start, stop), dtype=dtype)

    @classmethod
    @entry
    def eye(cls, k: int = 0, *, dtype: Any = None) -> Self:
        """Ones on the `k`-th diagonal of the last two axes, and zeros elsewhere."""
        return cls._of(matrices.eye(k), dtype=dtype)

    @classmethod
    @entry
    def window(cls, spec: Any, sym: bool = True, *, dtype: Any = None) -> Self:
        """A window along the last axis. `spec` is as in `get_window`."""
        return cls._of(recipe_for_spec(spec, sym), dtype=dtype)

    @classmethod
    @entry
    def local_convolution(
        cls,
        receptive_field: int,
        width: int,
        height: int,
        scaled: Any = 1.0,
        random: bool = True,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """The weight matrix of a locally connected layer, with stride 1 and no padding.

        With r the receptive field, OH = height - r + 1 and OW = width - r + 1, the shape is
        (height·width, F·OH·OW). Row y·width + x and column (f·OH + oy)·OW + ox hold
        `scaled[f, y - oy, x - ox]` where that exists, and 0 elsewhere. If `random`, each is
        multiplied by the standard uniform value of its position. `scaled` broadcasts to (F, r, r).
        """
        recipe = matrices.local_convolution(receptive_field, width, height, scaled, random)
        return cls._of(recipe, **options)

    @classmethod
    @entry
    def from_function(cls, f: Callable[..., Any], *params: Any, dtype: Any = None) -> Self:
        """`f(index, *params)` at each flat global position, cast as `oceannb.copy` does.

        Numba compiles `f` for the CPU now, and for a GPU when it first fills there. The
        parameters are real numbers, or arrays for `f` to index: on the CPU, an index outside one
        is an `IndexError`. They, and any globals that `f` reads, are frozen now. The filler
        pickles if `f` does.
        """
        return cls._of(from_function(f, params), dtype=dtype)
