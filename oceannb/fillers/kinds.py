"""The names that `Filler.create` knows."""

import enum
from collections.abc import Callable
from typing import Any

from ..core.spelling import unknown_name


class FillerType(enum.StrEnum):
    """The built-in kinds. Each equals its name in lower case, which is its constructor's."""

    EMPTY = enum.auto()
    ZERO = enum.auto()
    CONSTANT = enum.auto()
    COPY_OF = enum.auto()
    UNIFORM = enum.auto()
    NORMAL = enum.auto()
    LOG_NORMAL = enum.auto()
    TRUNCATED_NORMAL = enum.auto()
    BERNOULLI = enum.auto()
    EXPONENTIAL = enum.auto()
    XAVIER_UNIFORM = enum.auto()
    XAVIER_NORMAL = enum.auto()
    KAIMING_UNIFORM = enum.auto()
    KAIMING_NORMAL = enum.auto()
    ARANGE = enum.auto()
    LINSPACE = enum.auto()
    EYE = enum.auto()
    WINDOW = enum.auto()
    LOCAL_CONVOLUTION = enum.auto()
    FROM_FUNCTION = enum.auto()


BUILT_IN = frozenset(kind.value for kind in FillerType)
_registered: dict[str, Callable[..., Any]] = {}


def register(name: Any, factory: Any) -> None:
    if not isinstance(name, str) or not callable(factory):
        raise TypeError("register takes a name, and a function that returns a Filler")
    if name in BUILT_IN:
        raise ValueError(f"{name!r} is a built-in kind, and cannot be replaced")
    _registered[name] = factory


def registered(name: str) -> Callable[..., Any]:
    if name not in _registered:
        raise unknown_name("filler kind", name, [*BUILT_IN, *_registered])
    return _registered[name]
