"""`RandomState`, which stands in for NumPy's legacy generator.

Its methods draw what `Generator`'s do, under the legacy names and signatures. No method that draws
may call another through `self`: `functions.py` binds them to NumPy's own global instance, where
that would find NumPy's method.
"""
# mypy: disable-error-code="override"

import functools
import inspect
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.builtins import as_method
from ..engine.sources import as_ndarray
from . import choices, methods, vectors
from .drawing import draw, draw_integers
from .methods import INSTALLED, LEGACY
from .recipes import METHODS
from .stand_ins import restore_attributes, stand_in

NumPysRandomState: Any = np.random.RandomState  # `patch_numpy` rebinds that name


@stand_in
class RandomState(NumPysRandomState):
    """NumPy's `RandomState`, with its distributions drawn by oceannb.

    The methods have NumPy's arguments, results and exception types, but other values: those of
    `Generator` on the same bit generator, which is the only state.

    Examples:
        >>> RandomState(1).randint(3, 4, 2).tolist()
        [3, 3]
    """

    __module__ = "oceannb.random"
    __slots__ = ()  # so that `patch_numpy` can give this class to NumPy's global instance

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._with_bit_generator, (self._bit_generator,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        attributes = object.__getstate__(self) if type(self) is not RandomState else None
        state = self.get_state(legacy=False)
        if attributes:
            return state | {"attributes": attributes}
        return state

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)
        if isinstance(state, dict):
            restore_attributes(self, state.get("attributes"))

    def rand(self, *args: Any) -> Any:
        """Draw as `random_sample` does, with one argument for the size of each axis."""
        return draw(self, "random", args or None, {})

    def randn(self, *args: Any) -> Any:
        """Draw as `standard_normal` does, with one argument for the size of each axis."""
        return draw(self, "standard_normal", args or None, {})

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        """Draw as `Generator.integers` does. By default, a single value is a Python `int`."""
        if dtype is None:
            raise TypeError("randint needs an integer or bool dtype, not None")
        if isinstance(dtype, str | np.dtype) and str(dtype).startswith(">"):
            complaint = "a dtype with a non-native byteorder is not supported; the result is native"
            warnings.warn(complaint, DeprecationWarning, stacklevel=2)
            dtype = np.dtype(dtype).newbyteorder()
        return draw_integers(self, low, high, size, dtype, False, {})

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """Draw integers from `low` to `high` inclusive, or from 1 to `low`. NumPy deprecates it."""
        low, high = (1, low) if high is None else (low, high)
        advice = f"This function is deprecated. Please call randint({low}, {high} + 1) instead"
        warnings.warn(advice, DeprecationWarning, stacklevel=2)
        return LEGACY["randint"].function(self, low, int(high) + 1, size, np.int64)

    def tomaxint(self, size: Any = None) -> Any:
        """Draw as `randint(2**63 - 1)` does."""
        return draw_integers(self, 0, 2**63 - 1, size, int, False, {})

    def bytes(self, length: Any) -> Any:
        """Return random bytes: the first `length` of those in `randint`'s uint32 values."""
        length = operator.index(length)
        word_count = (length + 3) // 4
        words = LEGACY["randint"].function(self, 2**32, None, word_count, np.uint32)
        return words.tobytes()[:length]

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """Draw as `Generator.uniform` does, but allow `low` to be above `high`.

        Such an element is `-uniform(-low, -high)`.
        """
        lows, highs = as_ndarray(low), as_ndarray(high)
        are_numbers = lows.dtype.kind in "biuf" and highs.dtype.kind in "biuf"
        if not (are_numbers and (lows > highs).any()):
            return draw(self, "uniform", size, {}, low, high)
        signs = np.where(lows > highs, -1.0, 1.0)
        drawn = draw(self, "uniform", size, {}, signs * lows, signs * highs)
        if isinstance(drawn, float):
            return -drawn
        return np.multiply(drawn, signs, out=drawn)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        """Draw as `Generator.hypergeometric` does, within other limits.

        `nsample` is at least 1, and `ngood` and `nbad` may be up to 5e14.
        """
        return draw(self, "legacy hypergeometric", size, {}, ngood, nbad, nsample)

    def dirichlet(self, alpha: Any, size: Any = None) -> Any:
        """Draw as `Generator.dirichlet` does. No `alpha` may be 0."""
        len(alpha)  # as in NumPy, a single number raises a TypeError
        if (as_ndarray(alpha) == 0).any():
            raise ValueError("alpha must be positive, not 0")
        return vectors.dirichlet(self, alpha, size)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        """Draw as `Generator.multinomial` does, for one `n` and one row of probabilities."""
        if np.ndim(n):
            raise TypeError(f"n must be one integer, but has shape {np.shape(n)}")
        if np.ndim(pvals) != 1:
            error = ValueError if np.ndim(pvals) else TypeError
            raise error(f"pvals must be a 1-d sequence, but has shape {np.shape(pvals)}")
        if not len(pvals):  # NumPy allows rows of no categories
            return vectors.multinomial(self, n, [1.0], size)[..., :0].copy()
        return vectors.multinomial(self, n, pvals, size)

    def multivariate_normal(
        self, mean: Any, cov: Any, size: Any = None, check_valid: str = "warn", tol: float = 1e-8
    ) -> Any:
        """Draw as `Generator.multivariate_normal` does with its default `method`."""
        return vectors.multivariate_normal(self, mean, cov, size, check_valid, tol, "svd")

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """Draw a sample as `Generator.choice` does. `a` is an integer or one-dimensional."""
        items = as_ndarray(a)
        if items.ndim > 1:
            raise ValueError(f"a must be 1-dimensional, but has shape {items.shape}")
        return choices.choice(self, items if items.ndim else a, size, replace, p, 0)

    def permutation(self, x: Any) -> Any:
        """Return a shuffled copy, as `Generator.permutation` does along the first axis."""
        return choices.permutation(self, x, 0)

    def shuffle(self, x: Any) -> None:
        """Shuffle in place, as `Generator.shuffle` does along the first axis."""
        choices.shuffle(self, x, 0)


def _method_like(like: str, name: str) -> Callable[..., Any]:
    """Return a method that draws as `Generator`'s method `like` does.

    It takes that method's parameters up to `size`, and so no `dtype` or `out`.
    """
    parameters = list(inspect.signature(INSTALLED[like].python_method).parameters.values())
    names = [parameter.name for parameter in parameters]
    signature = inspect.Signature(parameters[: names.index("size") + 1])

    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        call.apply_defaults()
        generator, *values, size = call.args
        return draw(generator, like, size, {}, *values)

    method.__signature__ = signature  # type: ignore[attr-defined]
    method.__name__ = name
    method.__doc__ = f"Draw the values that `Generator.{like}` draws."
    return method


# Each compiled method's name, and the name of `Generator`'s method whose kernel it uses.
_DRAWN_AS = {name: name for name in METHODS} | {"random_sample": "random"}
# The class writes out only the methods that differ from `Generator`'s. The others are made here.
for _name in _DRAWN_AS.keys() - vars(RandomState).keys():
    setattr(RandomState, _name, _method_like(_DRAWN_AS[_name], _name))
_DRAWN_AS |= {
    **{name: name for name in ("choice", "permutation", "shuffle", "dirichlet", "multinomial")},
    "rand": "random",
    "randn": "standard_normal",
    "hypergeometric": "legacy hypergeometric",
    "randint": "integers",
    "tomaxint": "integers",
}
methods.install(RandomState, LEGACY, _DRAWN_AS)

# A built-in's signature is text, in which `inspect` cannot read the default `dtype=int`. So
# `randint` is wrapped in a `partial`, which carries the Python method's signature.
_randint = functools.partial(LEGACY["randint"].function)
functools.update_wrapper(_randint, LEGACY["randint"].python_method)
RandomState.randint = as_method(_randint)  # type: ignore[method-assign]
