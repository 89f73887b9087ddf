"""The constructors of `Filler`, one for each kind."""

from collections.abc import Callable
from typing import Any, Self, TypedDict, Unpack

from ..core.arguments import as_number
from ..core.entry import entry, hidden_from_dynamo
from ..core.seeds import Stream
from ..distributions import indices
from ..distributions.draws import Draw
from ..distributions.table import DISTRIBUTIONS
from ..engine.recipes import Constant, Recipe
from ..tensors.tensor import FillerBase
from ..windows.kinds import recipe_for_spec
from . import initialisers, patterns, ranges
from .from_function import from_function
from .initialisers import orthogonal

_as_number = entry(as_number)  # for `constant`, which does not set the floating-point mode itself


class RandomOptions(TypedDict, total=False):
    """The keywords that every random filler takes."""

    seed: int | None
    """An integer in [0, 2**64). Without one, each fill takes the generator's next stream."""
    stream: Stream
    """Which of the seed's independent streams to use: a 64-bit integer, a name, or a tuple of
    either and then integers."""
    generator: Any
    """Where an unseeded filler gets its streams: oceannb's, NumPy's or torch's. The default is the
    one `manual_seed` seeds."""
    dtype: Any
    """The default for `new`."""


class Catalogue(FillerBase):
    """The base of `Filler` that holds its constructors."""

    __slots__ = ()

    @classmethod
    def _from_recipe(cls, recipe: Recipe, options: Any) -> Self:
        """Return a filler of a recipe. `options` is a mapping like `RandomOptions`, or None."""
        raise NotImplementedError

    @classmethod
    @entry
    def zero(cls, dtype: Any = None) -> Self:
        """Zero in every element."""
        return cls._from_recipe(patterns.ZERO, {"dtype": dtype})

    @classmethod
    @hidden_from_dynamo
    def constant(cls, value: complex, *, dtype: Any = None) -> Self:
        """One value in every element. Floats round; a value that the dtype cannot hold raises."""
        if type(value) is not float and type(value) is not int:
            value = float(value) if isinstance(value, float) else _as_number(value, "the value")
        return cls._from_recipe(Constant(value), None if dtype is None else {"dtype": dtype})

    @classmethod
    @entry
    def copy_of(cls, source: Any, *, dtype: Any = None) -> Self:
        """A snapshot of `source`, broadcast to the global shape and cast as `oceannb.copy` does."""
        return cls._from_recipe(patterns.copy_of(source), {"dtype": dtype})

    @classmethod
    @hidden_from_dynamo
    def uniform(cls, low: Any = 0, high: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Uniform values, with `low <= x < high` in every dtype.

        On integers they are unbiased, up to the dtype's whole range.
        """
        return cls._from_recipe(Draw(DISTRIBUTIONS["uniform"], (low, high)), options)

    @classmethod
    @hidden_from_dynamo
    def normal(cls, mean: Any = 0, std: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Normal values, with tails to 6.6σ in float32 and 9.4σ in float64.

        On a complex dtype each part has variance std² / 2, and the mean is real.
        """
        return cls._from_recipe(Draw(DISTRIBUTIONS["normal"], (mean, std)), options)

    @classmethod
    @hidden_from_dynamo
    def log_normal(cls, mean: Any = 0, std: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """The exponential of `normal(mean, std)`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["log_normal"], (mean, std)), options)

    @classmethod
    @hidden_from_dynamo
    def truncated_normal(
        cls,
        mean: float = 0,
        std: float = 1,
        low: float | None = None,
        high: float | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Normal values, conditioned on `low <= x <= high`.

        The bounds are absolute, may be infinite, and are `mean ± 2 * std` by default.
        """
        return cls._from_recipe(
            Draw(DISTRIBUTIONS["truncated_normal"], (mean, std, low, high)), options
        )

    @classmethod
    @hidden_from_dynamo
    def bernoulli(cls, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """Bernoulli values: 1 with probability `p`, else 0, in any real dtype."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["bernoulli"], (p,)), options)

    @classmethod
    @hidden_from_dynamo
    def exponential(cls, rate: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Exponential values, with mean `1 / rate`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["exponential"], (rate,)), options)

    @classmethod
    @hidden_from_dynamo
    def gamma(cls, shape: Any, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Gamma values, with mean `shape * scale`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["gamma"], (shape, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def beta(cls, a: Any, b: Any, **options: Unpack[RandomOptions]) -> Self:
        """Beta values, on [0, 1]."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["beta"], (a, b)), options)

    @classmethod
    @hidden_from_dynamo
    def chisquare(cls, df: Any, **options: Unpack[RandomOptions]) -> Self:
        """Chi-square values, with `df` degrees of freedom."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["chisquare"], (df,)), options)

    @classmethod
    @hidden_from_dynamo
    def f(cls, dfnum: Any, dfden: Any, **options: Unpack[RandomOptions]) -> Self:
        """Fisher's F, with these degrees of freedom."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["f"], (dfnum, dfden)), options)

    @classmethod
    @hidden_from_dynamo
    def student_t(cls, df: Any, **options: Unpack[RandomOptions]) -> Self:
        """Student's t, with `df` degrees of freedom."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["student_t"], (df,)), options)

    @classmethod
    @hidden_from_dynamo
    def laplace(cls, loc: Any = 0, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Laplace values, which follow a two-sided exponential."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["laplace"], (loc, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def logistic(cls, loc: Any = 0, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Logistic values, whose CDF is the sigmoid of `(x - loc) / scale`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["logistic"], (loc, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def gumbel(cls, loc: Any = 0, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Gumbel values, which follow the law of maxima."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["gumbel"], (loc, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def cauchy(cls, loc: Any = 0, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Cauchy values, with quartiles `loc ± scale`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["cauchy"], (loc, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def weibull(cls, a: Any, **options: Unpack[RandomOptions]) -> Self:
        """Weibull values, with shape `a` and scale 1."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["weibull"], (a,)), options)

    @classmethod
    @hidden_from_dynamo
    def pareto(cls, a: Any, **options: Unpack[RandomOptions]) -> Self:
        """Pareto's second kind, or Lomax, as in NumPy: it starts at 0."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["pareto"], (a,)), options)

    @classmethod
    @hidden_from_dynamo
    def power(cls, a: Any, **options: Unpack[RandomOptions]) -> Self:
        """The power distribution, with density a·x^(a - 1) on [0, 1]."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["power"], (a,)), options)

    @classmethod
    @hidden_from_dynamo
    def rayleigh(cls, scale: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Rayleigh values, with mode `scale`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["rayleigh"], (scale,)), options)

    @classmethod
    @hidden_from_dynamo
    def triangular(cls, left: Any, mode: Any, right: Any, **options: Unpack[RandomOptions]) -> Self:
        """Triangular values from `left` to `right`, with their peak at `mode`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["triangular"], (left, mode, right)), options)

    @classmethod
    @hidden_from_dynamo
    def poisson(cls, lam: Any = 1, **options: Unpack[RandomOptions]) -> Self:
        """Poisson counts, with mean `lam`, up to 9.2e18."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["poisson"], (lam,)), options)

    @classmethod
    @hidden_from_dynamo
    def binomial(cls, n: Any, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """The number of successes in `n` trials, up to 2**53, each with chance `p`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["binomial"], (n, p)), options)

    @classmethod
    @hidden_from_dynamo
    def geometric(cls, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """The number of trials up to and including the first success."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["geometric"], (p,)), options)

    @classmethod
    @hidden_from_dynamo
    def negative_binomial(cls, n: Any, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """The number of failures before the `n`-th success. `n` need not be whole."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["negative_binomial"], (n, p)), options)

    @classmethod
    @hidden_from_dynamo
    def noncentral_chisquare(cls, df: Any, nonc: Any, **options: Unpack[RandomOptions]) -> Self:
        """The sum of `df` squared unit normals, whose means' squares sum to `nonc`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["noncentral_chisquare"], (df, nonc)), options)

    @classmethod
    @hidden_from_dynamo
    def noncentral_f(
        cls, dfnum: Any, dfden: Any, nonc: Any, **options: Unpack[RandomOptions]
    ) -> Self:
        """Fisher's F, with a noncentral chi-square as its numerator."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["noncentral_f"], (dfnum, dfden, nonc)), options)

    @classmethod
    @hidden_from_dynamo
    def vonmises(cls, mu: Any, kappa: Any, **options: Unpack[RandomOptions]) -> Self:
        """An angle in [-π, π], around `mu` with concentration `kappa`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["vonmises"], (mu, kappa)), options)

    @classmethod
    @hidden_from_dynamo
    def wald(cls, mean: Any, scale: Any, **options: Unpack[RandomOptions]) -> Self:
        """The inverse Gaussian, with variance `mean**3 / scale`."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["wald"], (mean, scale)), options)

    @classmethod
    @hidden_from_dynamo
    def zipf(cls, a: Any, **options: Unpack[RandomOptions]) -> Self:
        """Integers k from 1 to 2**63 - 1, with chances in proportion to `k**-a`, for `a` > 1."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["zipf"], (a,)), options)

    @classmethod
    @hidden_from_dynamo
    def logseries(cls, p: Any, **options: Unpack[RandomOptions]) -> Self:
        """Integers k from 1 up, with chances in proportion to `p**k / k`, for `p` in [0, 1)."""
        return cls._from_recipe(Draw(DISTRIBUTIONS["logseries"], (p,)), options)

    @classmethod
    @hidden_from_dynamo
    def hypergeometric(
        cls, ngood: Any, nbad: Any, nsample: Any, **options: Unpack[RandomOptions]
    ) -> Self:
        """The number of good items among `nsample` that are drawn without replacement.

        `ngood` and `nbad` must each be under 10**9.
        """
        return cls._from_recipe(
            Draw(DISTRIBUTIONS["hypergeometric"], (ngood, nbad, nsample)), options
        )

    @classmethod
    @entry
    def categorical(cls, weights: Any, **options: Unpack[RandomOptions]) -> Self:
        """An index into 1-D weights, which need not sum to 1. A weight of 0 is never drawn."""
        return cls._from_recipe(indices.categorical(weights), options)

    @classmethod
    @entry
    def permutation(cls, **options: Unpack[RandomOptions]) -> Self:
        """A random order of 0…N - 1, N being the global size. A block costs only its own size."""
        return cls._from_recipe(indices.PERMUTATION, options)

    @classmethod
    @entry
    def xavier_uniform(
        cls,
        gain: float = 1,
        *,
        fan_in: int | None = None,
        fan_out: int | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Uniform values within ±gain·√(6 / (fan_in + fan_out)).

        A fan that is left out comes from the global shape, read as (out, in, *kernel).
        """
        return cls._from_recipe(
            initialisers.xavier("xavier_uniform", gain, fan_in, fan_out), options
        )

    @classmethod
    @entry
    def xavier_normal(
        cls,
        gain: float = 1,
        *,
        fan_in: int | None = None,
        fan_out: int | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Normal values with std gain·√(2 / (fan_in + fan_out)). For fans, see `xavier_uniform`."""
        return cls._from_recipe(
            initialisers.xavier("xavier_normal", gain, fan_in, fan_out), options
        )

    @classmethod
    @entry
    def kaiming_uniform(
        cls,
        a: float = 0,
        mode: str = "fan_in",
        nonlinearity: str = "leaky_relu",
        *,
        fan_in: int | None = None,
        fan_out: int | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Uniform values within ±gain·√(3 / fan), with torch's gain for the nonlinearity."""
        recipe = initialisers.kaiming("kaiming_uniform", a, mode, nonlinearity, fan_in, fan_out)
        return cls._from_recipe(recipe, options)

    @classmethod
    @entry
    def kaiming_normal(
        cls,
        a: float = 0,
        mode: str = "fan_in",
        nonlinearity: str = "leaky_relu",
        *,
        fan_in: int | None = None,
        fan_out: int | None = None,
        **options: Unpack[RandomOptions],
    ) -> Self:
        """Normal values with std gain / √fan, with torch's gain for the nonlinearity."""
        recipe = initialisers.kaiming("kaiming_normal", a, mode, nonlinearity, fan_in, fan_out)
        return cls._from_recipe(recipe, options)

    @classmethod
    @entry
    def orthogonal(cls, gain: float = 1, **options: Unpack[RandomOptions]) -> Self:
        """`gain` times a random matrix with orthonormal rows, or columns if it has fewer of those.

        All axes but the first count as columns. Each block costs the whole matrix, in float64.
        LAPACK computes it, so its last bits may differ between machines and thread counts.
        """
        return cls._from_recipe(orthogonal(gain), options)

    @classmethod
    @entry
    def arange(cls, start: float = 0, step: float = 1, *, dtype: Any = None) -> Self:
        """`start + i * step` at row-major position i: exact for integers, else in float64."""
        return cls._from_recipe(ranges.arange(start, step), {"dtype": dtype})

    @classmethod
    @entry
    def linspace(cls, start: float, stop: float, *, dtype: Any = None) -> Self:
        """Even steps that hit both ends. On integer dtypes, exact arithmetic rounded down."""
        return cls._from_recipe(ranges.linspace(start, stop), {"dtype": dtype})

    @classmethod
    @entry
    def eye(cls, k: int = 0, *, dtype: Any = None) -> Self:
        """Ones on the `k`-th diagonal of the last two axes, and zeros elsewhere."""
        return cls._from_recipe(patterns.eye(k), {"dtype": dtype})

    @classmethod
    @entry
    def window(cls, spec: Any, sym: bool = True, *, dtype: Any = None) -> Self:
        """A window along the last axis. `spec` is as in `get_window`."""
        return cls._from_recipe(recipe_for_spec(spec, sym), {"dtype": dtype})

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
        recipe = patterns.local_convolution(receptive_field, width, height, scaled, random)
        return cls._from_recipe(recipe, options)

    @classmethod
    @entry
    def from_function(cls, f: Callable[..., Any], *params: Any, dtype: Any = None) -> Self:
        """`f(index, *params)` at each flat global position, cast as `oceannb.copy` does.

        Numba compiles `f` for the CPU now, and for a GPU when it first fills there. The
        parameters are real numbers, or arrays for `f` to index: on the CPU, an index outside one
        is an `IndexError`. They, and any globals that `f` reads, are frozen now. The filler
        pickles if `f` does.
        """
        return cls._from_recipe(from_function(f, params), {"dtype": dtype})
