"""Contests of every method of the generator, at each size, against NumPy's.

Each call has other parameters than the last. They alternate between Python's numbers and NumPy's,
and are passed by position and by keyword.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .contests import generators
from .method import OURS, SMALL, Contest, feature, scaled, varied

# The range of each parameter. Integers stay integers.
RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "random": {},
    "standard_normal": {},
    "standard_exponential": {},
    "standard_cauchy": {},
    "integers": {"low": (0, 10), "high": (20, 1000)},
    "uniform": {"low": (-2.0, 0.0), "high": (1.0, 3.0)},
    **{
        x: {"loc": (-1.0, 1.0), "scale": (0.5, 2.0)}
        for x in ("normal", "laplace", "logistic", "gumbel")
    },
    "lognormal": {"mean": (-1.0, 1.0), "sigma": (0.5, 2.0)},
    **{x: {"scale": (0.5, 2.0)} for x in ("exponential", "rayleigh")},
    **{x: {"a": (1.5, 4.0)} for x in ("weibull", "pareto", "power", "zipf")},
    **{x: {"df": (1.0, 20.0)} for x in ("standard_t", "chisquare")},
    **{x: {"p": (0.05, 0.9)} for x in ("geometric", "logseries")},
    "standard_gamma": {"shape": (0.3, 6.0)},
    "gamma": {"shape": (0.3, 6.0), "scale": (0.5, 2.0)},
    "beta": {"a": (0.5, 6.0), "b": (0.5, 6.0)},
    "f": {"dfnum": (1.0, 20.0), "dfden": (1.0, 20.0)},
    "triangular": {"left": (-2.0, 0.0), "mode": (0.0, 1.0), "right": (1.0, 3.0)},
    "poisson": {"lam": (0.0, 100.0)},
    "binomial": {"n": (1, 400), "p": (0.0, 1.0)},
    "negative_binomial": {"n": (0.5, 20.0), "p": (0.1, 0.9)},
    "noncentral_chisquare": {"df": (0.5, 10.0), "nonc": (0.0, 20.0)},
    "noncentral_f": {"dfnum": (0.5, 10.0), "dfden": (1.0, 20.0), "nonc": (0.0, 20.0)},
    "vonmises": {"mu": (-3.0, 3.0), "kappa": (0.1, 20.0)},
    "wald": {"mean": (0.5, 2.0), "scale": (0.5, 4.0)},
    "hypergeometric": {"ngood": (100, 600), "nbad": (100, 600), "nsample": (1, 200)},
}
# The rarer distributions, which also have a row of their own in the table.
NEW = (
    "noncentral_chisquare",
    "noncentral_f",
    "vonmises",
    "wald",
    "zipf",
    "logseries",
    "hypergeometric",
)

Arguments = dict[str, Any]


def elementwise(name: str, size: int | None, as_arrays: bool, turn: int) -> Arguments:
    """Return a turn's keywords for a method that draws one value for each element."""
    random, arguments = np.random.default_rng(turn), {}
    for parameter, (low, high) in RANGES[name].items():
        draw = random.integers if isinstance(low, int) else random.uniform
        if as_arrays:
            arguments[parameter] = draw(low, high, size or 1)
        else:
            [number] = draw(low, high, 1)
            arguments[parameter] = number if turn % 2 else number.item()
    return arguments if as_arrays or size is None else {**arguments, "size": size}


def _chances(turn: int, *shape: int) -> np.ndarray:
    weights = np.random.default_rng(turn).random(shape)
    return weights / weights.sum(axis=-1, keepdims=True)


def _rows(size: int | None) -> int | None:
    return size and size // 5


# The keywords of the other methods, as functions of a size and a turn. Where a method draws rows, a
# row has five values, and a size of None means one row.
OTHERS: dict[str, Callable[[Any, int], Arguments]] = {
    "choice": lambda size, k: {"a": 100 + k, "size": size},
    "choice of an array": lambda size, k: {"a": _chances(k, 100), "size": size},
    "choice with weights": lambda size, k: {
        "a": 20, "size": size, "replace": True, "p": _chances(k, 20)
    },
    "choice without replacement": lambda size, k: {
        "a": 4 * (size or 9) + k, "size": size, "replace": False
    },
    "choice with weights, without replacement": lambda size, k: {
        "a": 4 * (size or 9), "size": size, "replace": False, "p": _chances(k, 4 * (size or 9))
    },
    "permutation": lambda size, k: {"x": (size or 1) + k},
    "permutation of an array": lambda size, k: {"x": _chances(k, size or 1)},
    "shuffle": lambda size, k: {"x": _chances(k, size or 1)},
    "shuffle of a list": lambda size, k: {"x": _chances(k, size or 1).tolist()},
    "permuted": lambda size, k: {"x": _chances(k, size or 1)},
    "dirichlet": lambda size, k: {"alpha": 10 * _chances(k, 5), "size": _rows(size)},
    "multinomial": lambda size, k: {"n": 50 + k, "pvals": _chances(k, 5), "size": _rows(size)},
    "multinomial of arrays": lambda size, k: {
        "n": np.full(_rows(size) or 1, 50 + k), "pvals": _chances(k, _rows(size) or 1, 5)
    },
    "multivariate_hypergeometric": lambda size, k: {
        "colors": np.arange(20, 25) + k, "nsample": 30 + k, "size": _rows(size)
    },
    "multivariate_normal": lambda size, k: {
        "mean": _chances(k, 5), "cov": np.eye(5) + k, "size": _rows(size)
    },
}  # fmt: skip


def _generators() -> dict[str, Any]:
    return {OURS: feature("random.default_rng")(1), **generators()}


def contest_of(
    name: str,
    arguments: Callable[[int], Arguments],
    is_long: bool = True,
    contestants: Callable[[], dict[str, Any]] = _generators,
) -> Contest:
    """Return the contest of the method that is the first word of `name`.

    `arguments(turn)` returns its keywords. A long call's may be large, so it has fewer turns.
    """
    name, everyone = name.partition(" ")[0], contestants()

    def contest(turn: int) -> Contest:
        given = arguments(turn)
        by_position = turn % 4 < 2 and not is_long
        args, keywords = (given.values(), {}) if by_position else ((), given)
        calls = {k: partial(getattr(x, name), *args, **keywords) for k, x in everyone.items()}
        return Contest(calls.pop(OURS), calls)

    turns = 4 if is_long or SMALL else 64
    found = varied(contest, turns)
    for _ in range(turns):  # This loads the kernels before any clock starts.
        found.ours()
    return found


def cases(*sizes: int | None) -> dict[str, Callable[[], Contest]]:
    """Return the contests of every method at these sizes, by name. None means a single value."""
    found = {}
    for size in sizes:
        label = size or "one"
        scaled_size = size and scaled(size)
        make = partial(contest_of, is_long=(size or 1) > 10**4)
        for name, ranges in RANGES.items():
            for as_arrays in (False, True) if ranges else (False,):
                arguments = partial(elementwise, name, scaled_size, as_arrays)
                case = f"{name} of arrays" if as_arrays else name
                found[f"{case}, {label}"] = partial(make, name, arguments)
        for name, arguments in OTHERS.items():
            found[f"{name}, {label}"] = partial(make, name, partial(arguments, scaled_size))
    return found


NEW_DISTRIBUTIONS = {
    name: partial(contest_of, name, partial(elementwise, name, scaled(1 << 22), False))
    for name in NEW
}
MANY_ROWS = {
    name: partial(contest_of, name, partial(OTHERS[name], scaled(10**6)))
    for name in ("multinomial", "multinomial of arrays", "dirichlet")
}
MANY_ROWS["permuted"] = partial(
    contest_of, "permuted", lambda k: {"x": _chances(k, 9 if SMALL else 10_000, 200), "axis": 1}
)


def one_choice() -> Contest:
    count = scaled(10**6)
    return contest_of(
        "choice", lambda k: {"a": count, "size": None, "replace": True, "p": _chances(k, count)}
    )
