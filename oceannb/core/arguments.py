"""Checks on arguments that are not arrays: numbers, names and the version of a pickle.

The `as_` functions return a plain Python value, or raise an error that calls the argument `name`.
"""

import math
import numbers
import operator
from collections.abc import Collection
from decimal import Decimal
from types import FunctionType
from typing import Any

import numpy as np

from .loaded_torch import refuse_gradients

Real = int | float
Number = int | float | complex
_CONVERSIONS: dict[str, Any] = {"__index__": operator.index, "__float__": float, "__int__": int}


def as_number(value: Any, name: str) -> Number:
    """Return a Python number for any scalar: Python's, NumPy's, or a 0-d array or tensor."""
    if type(value) in (float, int, bool, complex):
        return value
    if isinstance(value, float):
        return float(value)
    scalar = value.item() if isinstance(value, np.generic) else _only_element(value)
    if type(scalar) in (float, int):
        return scalar
    if isinstance(scalar, numbers.Integral):
        return scalar if isinstance(scalar, bool) else int(scalar)
    if isinstance(scalar, numbers.Real | Decimal):
        return float(scalar)
    if isinstance(scalar, numbers.Complex):
        return complex(scalar)
    # As in NumPy and `math`, any object with a conversion method will do, unless it has axes.
    if not hasattr(scalar, "__len__"):
        for method, convert in _CONVERSIONS.items():
            if hasattr(scalar, method):
                return convert(scalar)
    raise TypeError(f"{name} must be a number, not {type(value).__name__}")


def _only_element(value: Any) -> Any:
    """Return the element of a 0-d array or tensor. Return any other value unchanged."""
    if not hasattr(value, "__array__") or np.ndim(value):
        return value
    refuse_masked(value)
    refuse_gradients(value)
    array = value if hasattr(value, "item") else np.asarray(value)
    return array.item()


def refuse_masked(array: Any) -> None:
    # `np.ma` is imported on first use, so a plain array must not reach it.
    if type(array) is not np.ndarray and isinstance(array, np.ndarray) and np.ma.is_masked(array):
        raise ValueError("the array has masked elements, which oceannb cannot hide; call filled()")


def as_real(value: Any, name: str) -> Real:
    """Return a real number, which may be infinite but is not NaN."""
    number = as_number(value, name)
    if isinstance(number, complex):
        raise TypeError(f"{name} must be real, not {number}")
    if number != number:
        raise ValueError(f"{name} must not be NaN")
    if isinstance(number, int) and number.bit_length() > 1023:
        raise ValueError(f"{name} is too large for any dtype")
    return number


def as_finite(value: Any, name: str) -> Real:
    if type(value) in (float, int) and -1e300 < value < 1e300:  # a shortcut for the usual case
        return value
    number = as_real(value, name)
    if math.isinf(number):
        raise ValueError(f"{name} must be finite, not {number}")
    return number


def as_positive(value: Any, name: str) -> Real:
    number = as_finite(value, name)
    if number <= 0:
        raise ValueError(f"{name} must be positive, not {number}")
    return number


def as_non_negative(value: Any, name: str) -> Real:
    number = as_finite(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def as_integer(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    return operator.index(value)


def as_count(value: Any, name: str, least: int = 0) -> int:
    count = value if type(value) is int else as_integer(value, name)
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def as_flag(value: Any, name: str) -> bool:
    if value is not True and value is not False and value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def as_signed(bits: int) -> int:
    """Return the int64 that has the same low 64 bits as this integer."""
    return (bits + 2**63) % 2**64 - 2**63


def unknown_name(what: str, name: str, choices: Collection[str]) -> ValueError:
    """Return the error for a name that is not among the choices. It suggests the nearest."""
    import difflib

    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean {nearest[0]!r}?"
    else:
        hint = f"use one of {', '.join(sorted(choices))}"
    return ValueError(f"unknown {what} {name!r}; {hint}")


def name_inherited_methods(public: type) -> None:
    """Rename the methods that a public class inherits, as if it had defined them.

    Python's errors about their arguments then name this class, and not a private base.
    """
    for base in public.__mro__[1:-1]:
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)  # inside a class or static method
            if isinstance(function, FunctionType):
                function = getattr(function, "__wrapped__", function)
                function.__qualname__ = f"{public.__name__}.{name}"


FORMAT = 1
"""The version of the state that the package's objects pickle."""


def check_format(version: Any, what: str) -> None:
    if version != FORMAT:
        raise ValueError(f"this {what} was pickled in format {version}, by a newer oceannb")
