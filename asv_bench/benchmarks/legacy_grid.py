"""Contests of `RandomState`'s methods, and of the module's functions, against NumPy's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .generator_grid import OTHERS, RANGES, contest_of, elementwise
from .method import OURS, Contest, feature, scaled, varied

_LACKING = "integers", "permuted", "multivariate_hypergeometric", "multinomial of arrays"


def _states() -> dict[str, Any]:
    return {OURS: feature("random.RandomState")(1), "NumPy": np.random.RandomState(1)}


def _modules() -> dict[str, Any]:
    feature("random.rand")
    return {OURS: feature("random"), "NumPy": np.random}


def _by_position(name: str, arguments: Callable[[int], Any], contestants: Any) -> Contest:
    everyone = contestants()

    def contest(turn: int) -> Contest:
        calls = {k: partial(getattr(x, name), *arguments(turn)) for k, x in everyone.items()}
        return Contest(calls.pop(OURS), calls)

    return varied(contest, 64)


def _cases_of(size: int | None, contestants: Any) -> dict[str, Callable[[], Contest]]:
    make = partial(contest_of, is_long=(size or 1) > 10**4, contestants=contestants)
    found = {
        name: partial(make, name, partial(elementwise, name, size, False))
        for name in RANGES
        if name not in _LACKING
    }
    found |= {
        name: partial(make, name, partial(arguments, size))
        for name, arguments in OTHERS.items()
        if name not in _LACKING
    }
    found["randint"] = partial(make, "randint", partial(elementwise, "integers", size, False))
    own = {
        **dict.fromkeys(("rand", "randn", "random_sample"), lambda k: (size + k,) if size else ()),
        "bytes": lambda k: (8 * (size or 1) + k % 4,),
    }
    return found | {name: partial(_by_position, name, x, contestants) for name, x in own.items()}


def cases(*sizes: int | None) -> dict[str, Callable[[], Contest]]:
    """Return the contests of every method at these sizes, by name. None means a single value.

    The module's functions are the same compiled methods, so they are timed only on single values.
    """
    found = {f"np.random.{name}": x for name, x in _cases_of(None, _modules).items()}
    for size in sizes:
        own = _cases_of(size and scaled(size), _states)
        found |= {f"{name}, {size or 'one'}": contest for name, contest in own.items()}
    return found
