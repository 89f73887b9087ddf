"""A distribution's parameters, each a number or an array."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.arguments import Real, as_number
from ..core.dtypes import DType
from ..core.indexing import unstretched
from ..core.rounding import as_scalar
from ..engine.sources import is_array, snapshot_of
from ..formulas.formula import Operand
from ..tensors.tensor import Tensor, wrap

Check = Callable[[Any, str], Any]
"""Takes a number and its name, and raises unless the number lies in some interval."""


class Varying(NamedTuple):
    """A parameter that is an array."""

    tensor: Tensor
    extremes: tuple[Real, ...]  # the least and the greatest, unless it is empty


Parameter = Real | Varying


def as_parameter(value: Any, name: str, check: Check) -> Parameter:
    if type(value) is float or type(value) is int or not is_array(value):
        return check(value, name)
    snapshot = wrap(snapshot_of(value))
    if snapshot.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {snapshot.dtype}")
    parameter = Varying(snapshot, _extremes(_own_values(snapshot)))
    check_all(parameter, name, check)
    return parameter


def _own_values(tensor: Tensor) -> np.ndarray:
    return unstretched(tensor._view).as_ndarray()


def _extremes(values: np.ndarray) -> tuple[Real, ...]:
    """NaN, if there is one."""
    return (values.min().item(), values.max().item()) if values.size else ()


def check_all(parameter: Parameter, name: str, check: Check) -> None:
    """The error for an array names its first bad index."""
    if not isinstance(parameter, Varying):
        check(parameter, name)
    elif not _pass(parameter.extremes, check):
        own = _own_values(parameter.tensor)
        values, first = own.ravel(), 0
        while values.size > 1:
            half = values.size // 2
            is_later = _pass(_extremes(values[:half]), check)
            values, first = (values[half:], first + half) if is_later else (values[:half], first)
        check(as_number(values[0], name), f"{name}{index_of(first, own.shape)}")


def _pass(numbers: tuple[Real, ...], check: Check) -> bool:
    try:
        for number in numbers:
            check(number, "")
    except (ValueError, OverflowError):
        return False
    return True


def index_of(position: Any, shape: tuple[int, ...]) -> list[int]:
    return [int(k) for k in np.unravel_index(position, shape)]


def extremes_of(parameter: Parameter) -> tuple[Real, ...]:
    return parameter.extremes if isinstance(parameter, Varying) else (parameter,)


def as_argument(parameter: Parameter, dtype: DType) -> Any:
    """For a formula, which gets it rounded to `dtype`, whichever it is."""
    if isinstance(parameter, Varying):
        return Operand(parameter.tensor._view, dtype)
    return as_scalar(parameter, dtype)


def shown(parameter: Parameter) -> Real | Tensor:
    """For `Filler.args`."""
    return parameter.tensor if isinstance(parameter, Varying) else parameter


def exact_values(parameter: Parameter) -> np.ndarray:
    """With size 1 along the axes that only repeat."""
    return (
        _own_values(parameter.tensor) if isinstance(parameter, Varying) else np.asarray(parameter)
    )


def values_of(argument: Any) -> np.ndarray:
    """Of an argument from `as_argument`, with size 1 along the axes that only repeat."""
    if isinstance(argument, Operand):
        values = unstretched(argument.view).as_ndarray()
        return (
            values.astype(argument.dtype, copy=False)
            if argument.dtype == dtypes.float64
            else values
        )
    return np.asarray(argument)


@np.errstate(all="ignore")
def check_relation(holds: Callable[..., Any], message: str, names: Any, *arguments: Any) -> None:
    """Parameters that broadcast only once they are cut down to a block are checked then."""
    values = [values_of(argument) for argument in arguments]
    try:
        stretched = np.broadcast_arrays(*values)
    except ValueError:
        return
    good = np.broadcast_to(holds(*values), stretched[0].shape)
    if not good.all():
        index = index_of(good.argmin(), good.shape)
        found = ", ".join(f"{n} = {x[*index]}" for n, x in zip(names, stretched, strict=True))
        raise ValueError(f"{message}, but {found}" + (f" at index {index}" if index else ""))
