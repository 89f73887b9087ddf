"""`Generator`, which stands in for NumPy's.

The class holds the Python methods. The last line puts a compiled method in front of each but
`multivariate_normal`, and the Python method gets the calls that the compiled one declines.
"""
# mypy: disable-error-code="override"

from typing import Any, ClassVar, Unpack

import numpy as np

from . import choices, methods, vectors
from .drawing import Placement, draw, draw_integers
from .stand_ins import restore_attributes, stand_in

numpys_default_rng = np.random.default_rng  # `patch_numpy`, or a program, may rebind that name


def default_rng(seed: Any = None) -> "Generator":
    """Return a `Generator`, from any seed that `np.random.default_rng` takes.

    If the seed is one of NumPy's generators, the result shares its state.
    """
    if isinstance(seed, Generator):
        return seed
    return Generator(numpys_default_rng(seed).bit_generator)


def _placement_with(placement: Any, dtype: Any, out: Any) -> Any:
    """Add `dtype` and `out` to the keywords, for a method that also takes them by position."""
    return placement if dtype is None and out is None else {"dtype": dtype, "out": out, **placement}


@stand_in
class Generator(np.random.Generator):
    """NumPy's generator, with its distributions drawn by oceannb.

    The methods have NumPy's arguments, results and exception types, but other values. Each call
    takes a seed and a stream from the bit generator, which is the only state. Those that draw one
    value for each element also take the keywords of `Placement`. Only `bytes` is NumPy's own.

    Examples:
        >>> default_rng(1).poisson([0, 0], size=(2, 2)).tolist()
        [[0, 0], [0, 0]]
    """

    __module__ = "oceannb.random"
    _with_bit_generator: ClassVar[Any]  # `stand_in` adds it

    def __reduce__(self) -> tuple[Any, ...]:
        state = self.__getstate__()
        if type(self) is Generator and state is None:
            return Generator, (self.bit_generator,)
        return type(self)._with_bit_generator, (self.bit_generator,), state

    def __getstate__(self) -> Any:
        return object.__getstate__(self)

    def __setstate__(self, state: Any) -> None:
        restore_attributes(self, state)

    def random(self, size: Any = None, dtype: Any = None, out: Any = None, **block: Any) -> Any:
        """Draw floats that are uniform on [0, 1), as `Filler.uniform()` does."""
        return draw(self, "random", size, _placement_with(block, dtype, out))

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
        **placement: Any,
    ) -> Any:
        """Draw uniform integers, as `Filler.uniform` does on an integer dtype."""
        return draw_integers(self, low, high, size, dtype, endpoint, placement)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, out: Any = None, **block: Any
    ) -> Any:
        """Draw from the standard normal distribution, as `Filler.normal()` does."""
        return draw(self, "standard_normal", size, _placement_with(block, dtype, out))

    def standard_exponential(
        self,
        size: Any = None,
        dtype: Any = None,
        method: str = "zig",
        out: Any = None,
        **block: Any,
    ) -> Any:
        """Draw exponentials of scale 1, as `Filler.exponential()` does. `method` is ignored."""
        return draw(self, "standard_exponential", size, _placement_with(block, dtype, out))

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = None, out: Any = None, **block: Any
    ) -> Any:
        """Draw from a gamma distribution of scale 1, as `Filler.gamma(shape)` does."""
        return draw(self, "standard_gamma", size, _placement_with(block, dtype, out), shape)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a uniform distribution, as `Filler.uniform` does."""
        return draw(self, "uniform", size, placement, low, high)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a normal distribution, as `Filler.normal` does."""
        return draw(self, "normal", size, placement, loc, scale)

    def lognormal(
        self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a log-normal distribution, as `Filler.log_normal` does."""
        return draw(self, "lognormal", size, placement, mean, sigma)

    def exponential(
        self, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from an exponential distribution, as `Filler.exponential(1 / scale)` does."""
        return draw(self, "exponential", size, placement, scale)

    def standard_cauchy(self, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from the standard Cauchy distribution, as `Filler.cauchy` does."""
        return draw(self, "standard_cauchy", size, placement)

    def standard_t(self, df: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from Student's t distribution, as `Filler.student_t` does."""
        return draw(self, "standard_t", size, placement, df)

    def gamma(
        self, shape: Any, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a gamma distribution, as `Filler.gamma` does."""
        return draw(self, "gamma", size, placement, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a beta distribution, as `Filler.beta` does."""
        return draw(self, "beta", size, placement, a, b)

    def chisquare(self, df: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a chi-square distribution, as `Filler.chisquare` does."""
        return draw(self, "chisquare", size, placement, df)

    def f(self, dfnum: Any, dfden: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from an F distribution, as `Filler.f` does."""
        return draw(self, "f", size, placement, dfnum, dfden)

    def laplace(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a Laplace distribution, as `Filler.laplace` does."""
        return draw(self, "laplace", size, placement, loc, scale)

    def logistic(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a logistic distribution, as `Filler.logistic` does."""
        return draw(self, "logistic", size, placement, loc, scale)

    def gumbel(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a Gumbel distribution, as `Filler.gumbel` does."""
        return draw(self, "gumbel", size, placement, loc, scale)

    def weibull(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Weibull distribution, as `Filler.weibull` does."""
        return draw(self, "weibull", size, placement, a)

    def pareto(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Pareto II (Lomax) distribution, as `Filler.pareto` does."""
        return draw(self, "pareto", size, placement, a)

    def power(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a power distribution, as `Filler.power` does."""
        return draw(self, "power", size, placement, a)

    def rayleigh(self, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Rayleigh distribution, as `Filler.rayleigh` does."""
        return draw(self, "rayleigh", size, placement, scale)

    def triangular(
        self, left: Any, mode: Any, right: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a triangular distribution, as `Filler.triangular` does."""
        return draw(self, "triangular", size, placement, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Poisson distribution, as `Filler.poisson` does."""
        return draw(self, "poisson", size, placement, lam)

    def geometric(self, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a geometric distribution, as `Filler.geometric` does."""
        return draw(self, "geometric", size, placement, p)

    def negative_binomial(
        self, n: Any, p: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a negative binomial distribution, as `Filler.negative_binomial` does."""
        return draw(self, "negative_binomial", size, placement, n, p)

    def binomial(self, n: Any, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a binomial distribution, as `Filler.binomial` does."""
        return draw(self, "binomial", size, placement, n, p)

    def noncentral_chisquare(
        self, df: Any, nonc: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a noncentral chi-square distribution, as `Filler.noncentral_chisquare` does."""
        return draw(self, "noncentral_chisquare", size, placement, df, nonc)

    def noncentral_f(
        self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a noncentral F distribution, as `Filler.noncentral_f` does."""
        return draw(self, "noncentral_f", size, placement, dfnum, dfden, nonc)

    def vonmises(
        self, mu: Any, kappa: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a von Mises distribution, as `Filler.vonmises` does."""
        return draw(self, "vonmises", size, placement, mu, kappa)

    def wald(self, mean: Any, scale: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Wald (inverse Gaussian) distribution, as `Filler.wald` does."""
        return draw(self, "wald", size, placement, mean, scale)

    def zipf(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a Zipf distribution, as `Filler.zipf` does."""
        return draw(self, "zipf", size, placement, a)

    def logseries(self, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """Draw from a logarithmic series distribution, as `Filler.logseries` does."""
        return draw(self, "logseries", size, placement, p)

    def hypergeometric(
        self, ngood: Any, nbad: Any, nsample: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """Draw from a hypergeometric distribution, as `Filler.hypergeometric` does."""
        return draw(self, "hypergeometric", size, placement, ngood, nbad, nsample)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Draw rows that sum to 1. Each `alpha` may be up to 1e300, and arbitrarily small."""
        return vectors.dirichlet(self, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """Draw rows of counts that sum to `n`, which is at most 2**53."""
        return vectors.multinomial(self, n, pvals, size)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
    ) -> Any:
        """Draw rows that count a sample's items by colour. Both methods draw the same values."""
        return vectors.multivariate_hypergeometric(self, colors, nsample, size, method)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: float = 1e-8,
        *,
        method: str = "svd",
    ) -> Any:
        """Draw rows from a multivariate normal distribution.

        Our normals pass through NumPy's linear algebra, so the last bits may vary by machine.
        """
        return vectors.multivariate_normal(self, mean, cov, size, check_valid, tol, method)

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Draw a sample of `a`, or of `range(a)`. Its order is random, whatever `shuffle` says."""
        return choices.choice(self, a, size, replace, p, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """Return a copy of `x`, or `range(x)`, in the order that `Filler.permutation` draws."""
        return choices.permutation(self, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Shuffle any array, or a list, in place, into the order that `permutation` would return.

        The shuffle takes a temporary copy.
        """
        choices.shuffle(self, x, axis)

    def permuted(self, x: Any, axis: int | None = None, out: Any = None) -> Any:
        """Return `x` with each slice along `axis` shuffled independently.

        If `axis` is None, all the elements are shuffled together.
        """
        return choices.permuted(self, x, axis, out)


methods.install(Generator, methods.INSTALLED, {name: name for name in methods.COMPILED_NAMES})
