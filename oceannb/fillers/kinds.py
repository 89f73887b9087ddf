"""The names that `Filler.create` knows."""

import enum
from collections.abc import Callable
from typing import Any

from ..core.arguments import unknown_name
from ..distributions.table import DISTRIBUTIONS

# The order is that of `FillerType`. `BUILT_IN` is a dict so as to be an ordered set.
_LISTED_FIRST = """
    empty zero constant copy_of uniform normal log_normal truncated_normal bernoulli exponential
    xavier_uniform xavier_normal kaiming_uniform kaiming_normal arange linspace eye window
    local_convolution from_function
"""
BUILT_IN = dict.fromkeys(
    [*_LISTED_FIRST.split(), *DISTRIBUTIONS, "categorical", "permutation", "orthogonal"]
)

FillerType: Any = enum.StrEnum("FillerType", [kind.upper() for kind in BUILT_IN])  # type: ignore[misc]
"""The built-in kinds. Each equals the name of its constructor, which is its own in lower case."""

_registered: dict[str, Callable[..., Any]] = {}


def register(name: Any, factory: Any) -> None:
    if not isinstance(name, str) or not callable(factory):
        raise TypeError("register takes a name, and a function that returns a Filler")
    if name in BUILT_IN:
        raise ValueError(f"{name!r} is a built-in kind, and cannot be replaced")
    _registered[name] = factory


def registered(name: str) -> Callable[..., Any] | None:
    """Return the factory of a registered kind, or None for a built-in one. Other names raise."""
    if name not in _registered and name not in BUILT_IN:
        raise unknown_name("filler kind", name, [*BUILT_IN, *_registered])
    return _registered.get(name)
