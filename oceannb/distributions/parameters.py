"""Checks a distribution's parameters, each of which is a number or an array."""

import enum
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import Real, as_number, as_real
from ..core.dtypes import DType, bool_, float64
from ..core.indexing import unbroadcast
from ..core.rounding import as_scalar, check_fits
from ..core.view import CPU, View, view_of
from ..engine.allocation import allocate, as_device
from ..engine.calls import copied, run
from ..engine.extremes import extremes_among, extremes_in
from ..engine.sources import is_array, snapshot_of
from ..formulas.formula import Formula, Operand, Program, Sample, arrays_in
from ..formulas.values import Value, floor

REQUIRED: Any = object()
"""The default of a parameter that has none."""

POSITIVE = math.ulp(0)
"""The least float64 above 0, and so the `least` of a parameter that must be positive."""

LARGEST = sys.float_info.max

_LARGEST_SAFE = 9e15  # just under 2**53, so float64 holds every integer up to it


class Fits(enum.Enum):
    """Which dtype's range a parameter must lie in."""

    PRECISION = "the dtype that the formula gets it in must hold it"
    WORKING = "the dtype that the formula computes in must hold it"
    TARGET = "the target's dtype must hold it"
    INVERSE = "the target's dtype must hold its inverse"


class SafeRange(NamedTuple):
    """The *safe* values of a parameter: numbers so moderate that they need no other check.

    A safe number is within the parameter's bounds, fits float32 and any wider float, and is exact
    in float64. Where its sign matters it is neither 0 nor subnormal, so the floating-point mode
    cannot change the verdict.
    """

    types: tuple[type, ...]
    least: float
    most: float


class Parameter(NamedTuple):
    """One parameter of a distribution, which must lie from `least` to `most`, both included.

    If its default is None, then None is a valid value too.
    """

    name: str
    default: Any = REQUIRED
    least: float = -LARGEST
    most: float = LARGEST
    fits: Fits = Fits.PRECISION
    is_whole: bool = False
    error: type[Exception] = ValueError  # raised for a value that is NaN or out of bounds

    def safe_range(self) -> SafeRange:
        if self.fits is Fits.INVERSE:
            least = 1e-15
        elif self.least >= 0:
            least = 1e-300
        else:
            least = -_LARGEST_SAFE
        types = (int,) if self.is_whole else (float, int, np.float64)
        return SafeRange(types, max(self.least, least), min(self.most, _LARGEST_SAFE))

    def range_that_fits(self, largest: float) -> tuple[float, float]:
        """Return the bounds, narrowed to suit a dtype whose greatest value is `largest`.

        If the parameter may be positive infinity, that stays its upper bound.
        """
        if self.fits is Fits.INVERSE:
            return 1 / largest, self.most
        most = self.most if self.most == math.inf else min(self.most, largest)
        return max(self.least, -largest), most

    def check(self, value: Any, name: str) -> Real:
        """Return a scalar as a Python number, or raise if it is out of bounds.

        `name` is what the message calls it, which for an array's element includes the index.
        """
        try:
            number = as_real(value, name)
        except ValueError as error:
            raise self.error(str(error)) from None
        if not self.least <= number <= self.most:
            raise self.error(f"{name} {self._complaint(number)}")
        return number

    def _complaint(self, number: Real) -> str:
        if math.isinf(number):
            return f"must be finite, not {number}"
        if (self.least, self.most) == (0, 1):
            return f"must be in [0, 1], not {number}"
        if self.least == 0 and number < 0:
            return f"must not be negative, but is {number}"
        if self.least > 0 and number <= 0:
            return f"must be positive, not {number}"
        if number < self.least:
            return f"is too small: the limit is {self.least}, and it is {number}"
        return f"is too large: the limit is {self.most}, and it is {number}"


class Varying(NamedTuple):
    """The value of a parameter that is an array."""

    view: View  # a snapshot of the user's array, or the array itself if it is used at once
    extremes: tuple[Real, ...]  # its least and greatest elements, or () if it is empty


ParameterValue = Real | Varying

Check = Callable[[Any, str], Any]
"""Takes a number and its name, and raises unless the number lies in some interval."""


def checked(value: Any, parameter: Parameter) -> ParameterValue:
    """Check a user's value for a parameter, and return it as a Python number or a `Varying`."""
    name = parameter.name
    result: ParameterValue
    if type(value) is Varying:
        result = value
        check_all(result, name, parameter.check)
    elif is_array(value):
        snapshot = snapshot_of(value, None)
        if snapshot.dtype.kind == "c":
            raise TypeError(f"{name} must be real, not {snapshot.dtype}")
        result = Varying(snapshot, extremes_in(snapshot))
        check_all(result, name, parameter.check)
    else:
        result = parameter.check(value, name)
    if parameter.is_whole:
        check_relation(Relation(_is_whole, f"{name} must be a whole number"), [name], [result])
    return result


def _is_whole(x: Any) -> Any:
    return floor(x) == x if isinstance(x, Value) else x % 1 == 0


def unbroadcast_values(view: View) -> np.ndarray:
    """Return a view's elements in a NumPy array, with size 1 along each broadcast axis."""
    distinct = unbroadcast(view)
    on_host = distinct if distinct.device == CPU else copied(distinct, CPU)
    return on_host.as_ndarray()


def extremes_of(value: ParameterValue) -> tuple[Real, ...]:
    return value.extremes if isinstance(value, Varying) else (value,)


def check_all(value: ParameterValue, name: str, check: Check) -> None:
    """Apply `check` to a number, or to an array, whose error then names its first bad index."""
    if not isinstance(value, Varying):
        check(value, name)
    elif not _all_pass(value.extremes, check):
        array = unbroadcast_values(value.view)
        # The check is of an interval, so a run passes if its extremes do. Bisect on that.
        suspects, start = array.ravel(), 0
        while suspects.size > 1:
            half = suspects.size // 2
            if _all_pass(extremes_among(suspects[:half]), check):
                suspects = suspects[half:]
                start += half
            else:
                suspects = suspects[:half]
        check(as_number(suspects[0], name), f"{name}{index_of(start, array.shape)}")


def check_all_fit(value: ParameterValue, name: str, dtype: DType) -> None:
    """Raise if a number, or any element of an array, is beyond the range of `dtype`."""
    check_all(value, name, lambda number, name: check_fits(number, dtype, name))


def _all_pass(numbers: tuple[Real, ...], check: Check) -> bool:
    try:
        for number in numbers:
            check(number, "")
    except (ValueError, OverflowError):
        return False
    return True


def index_of(position: Any, shape: tuple[int, ...]) -> list[int]:
    """Return the index along each axis of the element at a row-major position."""
    return [int(k) for k in np.unravel_index(position, shape)]


def as_argument(value: ParameterValue, dtype: DType) -> Any:
    """Return a value as a scalar or an operand, which a formula receives rounded to `dtype`."""
    return Operand(value.view, dtype) if isinstance(value, Varying) else as_scalar(value, dtype)


def unbroadcast_operands(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Return a formula's arguments, with each operand cut to size 1 along its broadcast axes."""
    return tuple(
        [
            x._replace(array=unbroadcast(view_of(x.array))) if type(x) is Operand else x
            for x in arguments
        ]
    )


class Relation(NamedTuple):
    """A condition that parameters must meet together. `holds` takes numbers, arrays or `Value`s."""

    holds: Callable[..., Any]
    message: str
    error: type[Exception] = ValueError

    def failure(self, names: Sequence[str], numbers: Sequence[Any], where: str = "") -> Exception:
        """Return the error for these numbers, which do not meet the condition."""
        found = ", ".join(f"{name} = {x}" for name, x in zip(names, numbers, strict=True))
        return self.error(f"{self.message}, but {found}{where}")


@np.errstate(all="ignore")
def check_relation(relation: Relation, names: Sequence[str], values: Sequence[Any]) -> None:
    """Raise unless a relation holds for every element.

    `values` are parameters' values or a formula's arguments, so an array comes as a `Varying` or
    as an `Operand`.
    """
    arguments = [Operand(x.view) if isinstance(x, Varying) else x for x in values]
    arrays = arrays_in(arguments)
    if not arrays:
        if not relation.holds(*values):
            raise relation.failure(names, values)
        return
    is_on_a_card = any(array.device != CPU for array in arrays)
    if not (is_on_a_card and _holds_on_a_card(relation, arguments)):
        _check_on_host(relation, names, [_in_64_bits(x) for x in arguments])


def _check_on_host(relation: Relation, names: Sequence[str], arrays: list[np.ndarray]) -> None:
    """Raise for the first element at which a relation does not hold."""
    try:
        broadcast = np.broadcast_arrays(*arrays)
    except ValueError:
        return  # Their parts under a block may still broadcast, and those are checked later.
    holds = relation.holds(*arrays)
    if not np.all(holds):
        shape = broadcast[0].shape
        index = index_of(np.broadcast_to(holds, shape).argmin(), shape)
        raise relation.failure(names, [x[*index] for x in broadcast], f" at index {index}")


def _holds_on_a_card(relation: Relation, arguments: Sequence[Any]) -> bool:
    as_float64 = [Operand(x.array, float64) if type(x) is Operand else float(x) for x in arguments]
    return all_pass_on_a_card(Formula(_relation_holds, (relation.holds,)), as_float64)


def _relation_holds(sample: Sample, holds: Callable[..., Value], *numbers: Value) -> Value:
    return holds(*numbers)


def all_pass_on_a_card(predicate: Formula, arguments: Sequence[Any]) -> bool:
    """Whether some operand is on a GPU, and `predicate`, run there, is true for every element.

    False proves nothing, so the caller must then check on the host.
    """
    arguments = unbroadcast_operands(arguments)
    arrays = arrays_in(arguments)
    card = next((array.device for array in arrays if array.device != CPU), None)
    try:
        shape = np.broadcast_shapes(*[array.shape for array in arrays])
    except ValueError:
        return False
    if card is None:
        return False
    passes = allocate(shape, bool_, device=as_device(card))
    run(Program(predicate, arguments), passes)
    return all(extremes_in(passes))


def _in_64_bits(value: Any) -> np.ndarray:
    """Return a number or an `Operand` as float64, unless it has 64-bit integers."""
    if type(value) is Operand:
        array = unbroadcast_values(view_of(value.array))
    else:
        array = np.asarray(value)
    if array.dtype.kind in "iu" and array.itemsize == 8:
        return array  # float64 could round them
    return array.astype(float64, copy=False)
