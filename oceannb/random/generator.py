"""`Generator`, which stands in for NumPy's."""
# mypy: disable-error-code="override"

from typing import Any, ClassVar, Unpack

import numpy as np

from . import choices, methods, vectors
from .drawing import Placement, draw, draw_integers
from .stand_ins import restore_attributes, stand_in

numpys_default_rng = np.random.default_rng  # `patch_numpy`, or a program, may rebind that name


def default_rng(seed: Any = None) -> "Generator":
    """As NumPy's, with any seed that it takes. A NumPy generator's state is shared."""
    if isinstance(seed, Generator):
        return seed
    return Generator(numpys_default_rng(seed).bit_generator)


def _placement_with(placement: Any, dtype: Any, out: Any) -> Any:
    """For the methods in which NumPy lets these two be positional."""
    return placement if dtype is None and out is None else {"dtype": dtype, "out": out, **placement}


@stand_in
class Generator(np.random.Generator):
    """NumPy's generator, with its distributions drawn by oceannb.

    The methods have NumPy's arguments, results and exception types, but other values. Each call
    takes a seed and a stream from the bit generator, which is the only state. Those that draw one
    value for each element also take the keywords of `Placement`. Only `bytes` is NumPy's own.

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
        """As `Filler.uniform()`."""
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
        """As `Filler.uniform`, on an integer dtype."""
        return draw_integers(self, low, high, size, dtype, endpoint, placement)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, out: Any = None, **block: Any
    ) -> Any:
        """As `Filler.normal()`."""
        return draw(self, "standard_normal", size, _placement_with(block, dtype, out))

    def standard_exponential(
        self,
        size: Any = None,
        dtype: Any = None,
        method: str = "zig",
        out: Any = None,
        **block: Any,
    ) -> Any:
        """As `Filler.exponential()`, whatever the `method`."""
        return draw(self, "standard_exponential", size, _placement_with(block, dtype, out))

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = None, out: Any = None, **block: Any
    ) -> Any:
        """As `Filler.gamma(shape)`."""
        return draw(self, "standard_gamma", size, _placement_with(block, dtype, out), shape)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.uniform`."""
        return draw(self, "uniform", size, placement, low, high)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.normal`."""
        return draw(self, "normal", size, placement, loc, scale)

    def lognormal(
        self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.log_normal`."""
        return draw(self, "lognormal", size, placement, mean, sigma)

    def exponential(
        self, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.exponential(1 / scale)`."""
        return draw(self, "exponential", size, placement, scale)

    def standard_cauchy(self, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.cauchy`."""
        return draw(self, "standard_cauchy", size, placement)

    def standard_t(self, df: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.student_t`."""
        return draw(self, "standard_t", size, placement, df)

    def gamma(
        self, shape: Any, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.gamma`."""
        return draw(self, "gamma", size, placement, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.beta`."""
        return draw(self, "beta", size, placement, a, b)

    def chisquare(self, df: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.chisquare`."""
        return draw(self, "chisquare", size, placement, df)

    def f(self, dfnum: Any, dfden: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.f`."""
        return draw(self, "f", size, placement, dfnum, dfden)

    def laplace(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.laplace`."""
        return draw(self, "laplace", size, placement, loc, scale)

    def logistic(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.logistic`."""
        return draw(self, "logistic", size, placement, loc, scale)

    def gumbel(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.gumbel`."""
        return draw(self, "gumbel", size, placement, loc, scale)

    def weibull(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.weibull`."""
        return draw(self, "weibull", size, placement, a)

    def pareto(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.pareto`."""
        return draw(self, "pareto", size, placement, a)

    def power(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.power`."""
        return draw(self, "power", size, placement, a)

    def rayleigh(self, scale: Any = 1.0, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.rayleigh`."""
        return draw(self, "rayleigh", size, placement, scale)

    def triangular(
        self, left: Any, mode: Any, right: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.triangular`."""
        return draw(self, "triangular", size, placement, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.poisson`."""
        return draw(self, "poisson", size, placement, lam)

    def geometric(self, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.geometric`."""
        return draw(self, "geometric", size, placement, p)

    def negative_binomial(
        self, n: Any, p: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.negative_binomial`."""
        return draw(self, "negative_binomial", size, placement, n, p)

    def binomial(self, n: Any, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.binomial`."""
        return draw(self, "binomial", size, placement, n, p)

    def noncentral_chisquare(
        self, df: Any, nonc: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.noncentral_chisquare`."""
        return draw(self, "noncentral_chisquare", size, placement, df, nonc)

    def noncentral_f(
        self, dfnum: Any, dfden: Any, nonc: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.noncentral_f`."""
        return draw(self, "noncentral_f", size, placement, dfnum, dfden, nonc)

    def vonmises(
        self, mu: Any, kappa: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.vonmises`."""
        return draw(self, "vonmises", size, placement, mu, kappa)

    def wald(self, mean: Any, scale: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.wald`."""
        return draw(self, "wald", size, placement, mean, scale)

    def zipf(self, a: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.zipf`."""
        return draw(self, "zipf", size, placement, a)

    def logseries(self, p: Any, size: Any = None, **placement: Unpack[Placement]) -> Any:
        """As `Filler.logseries`."""
        return draw(self, "logseries", size, placement, p)

    def hypergeometric(
        self, ngood: Any, nbad: Any, nsample: Any, size: Any = None, **placement: Unpack[Placement]
    ) -> Any:
        """As `Filler.hypergeometric`."""
        return draw(self, "hypergeometric", size, placement, ngood, nbad, nsample)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Rows that sum to 1, for any `alpha` up to 1e300, however small."""
        return vectors.dirichlet(self, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """Rows of counts that sum to `n`, which is at most 2**53."""
        return vectors.multinomial(self, n, pvals, size)

    def multivariate_hypergeometric(
        self, colors: Any, nsample: Any, size: Any = None, method: str = "marginals"
    ) -> Any:
        """Rows of how many items of each colour are drawn. Both methods give the same values."""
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
        """Our normals through NumPy's linear algebra, whose last bits may vary by machine."""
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
        """A sample of `a`, or of `range(a)`. Its order is random, whatever `shuffle` says."""
        return choices.choice(self, a, size, replace, p, axis)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """`x`, or `range(x)`, in the order of `Filler.permutation`."""
        return choices.permutation(self, x, axis)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Put any array, or a list, in that order in place. It takes a temporary copy."""
        choices.shuffle(self, x, axis)

    def permuted(self, x: Any, axis: int | None = None, out: Any = None) -> Any:
        """`x` with each slice along `axis` in an order of its own. None flattens it for that."""
        return choices.permuted(self, x, axis, out)


methods.install(Generator, methods.INSTALLED, {name: name for name in methods.COMPILED_NAMES})
