"""A distribution's parameters: what they may be, and their values, each a number or an array."""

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
POSITIVE, LARGEST = math.ulp(0), sys.float_info.max


class Fits(enum.Enum):
    """What a dtype must be able to hold."""

    PRECISION = "the dtype that the formula gets it in must hold it"
    WORKING = "the dtype that the formula computes in must hold it"
    TARGET = "the target's dtype must hold it"
    INVERSE = "the target's dtype must hold its inverse"


class Parameter(NamedTuple):
    """It lies from `least` to `most`. One whose default is None may be None."""

    name: str
    default: Any = REQUIRED
    least: float = -LARGEST
    most: float = LARGEST
    fits: Fits = Fits.PRECISION
    is_whole: bool = False
    error: type[Exception] = ValueError

    def safe_range(self) -> tuple[Any, float, float]:
        """Such a number is valid in any dtype of 32 bits, exact in float64 and never subnormal."""
        least = 1e-15 if self.fits is Fits.INVERSE else 1e-300 if self.least >= 0 else -9e15
        kinds = (int,) if self.is_whole else (float, int, np.float64)
        return kinds, max(self.least, least), min(self.most, 9e15)

    def check(self, value: Any, name: str) -> Real:
        """Of the bounds. `name` may have an index."""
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
        if number < 0 == self.least:
            return f"must not be negative, but is {number}"
        if number <= 0 < self.least:
            return f"must be positive, not {number}"
        side, limit = ("small", self.least) if number < self.least else ("large", self.most)
        return f"is too {side}: the limit is {limit}, and it is {number}"


class Varying(NamedTuple):
    """The value of a parameter that is an array."""

    view: View  # of a snapshot, unless it is used at once
    extremes: tuple[Real, ...]  # the least and the greatest, unless it is empty


Given = Real | Varying
Check = Callable[[Any, str], Any]
"""Takes a number and its name, and raises unless the number lies in some interval."""


def checked(value: Any, parameter: Parameter) -> Given:
    name = parameter.name
    given: Given
    if type(value) is Varying:
        check_all(given := value, name, parameter.check)
    elif is_array(value):
        snapshot = snapshot_of(value, None)
        if snapshot.dtype.kind == "c":
            raise TypeError(f"{name} must be real, not {snapshot.dtype}")
        given = Varying(snapshot, extremes_in(snapshot))
        check_all(given, name, parameter.check)
    else:
        given = parameter.check(value, name)
    if parameter.is_whole:
        check_relation(Relation(_is_whole, f"{name} must be a whole number"), [name], [given])
    return given


def _is_whole(x: Any) -> Any:
    return floor(x) == x if isinstance(x, Value) else x % 1 == 0


def own_values(view: View) -> np.ndarray:
    """With size 1 along the axes that only repeat."""
    own = unbroadcast(view)
    return (own if own.device == CPU else copied(own, CPU)).as_ndarray()


def extremes_of(given: Given) -> tuple[Real, ...]:
    return given.extremes if isinstance(given, Varying) else (given,)


def check_all(given: Given, name: str, check: Check) -> None:
    """The error for an array names its first bad index."""
    if not isinstance(given, Varying):
        check(given, name)
    elif not _pass(given.extremes, check):
        own = own_values(given.view)
        values, first = own.ravel(), 0
        while values.size > 1:
            half = values.size // 2
            is_later = _pass(extremes_among(values[:half]), check)
            values, first = (values[half:], first + half) if is_later else (values[:half], first)
        check(as_number(values[0], name), f"{name}{index_of(first, own.shape)}")


def check_all_fit(given: Given, name: str, dtype: DType) -> None:
    check_all(given, name, lambda value, name: check_fits(value, dtype, name))


def _pass(numbers: tuple[Real, ...], check: Check) -> bool:
    try:
        for number in numbers:
            check(number, "")
    except (ValueError, OverflowError):
        return False
    return True


def index_of(position: Any, shape: tuple[int, ...]) -> list[int]:
    return [int(k) for k in np.unravel_index(position, shape)]


def as_argument(given: Given, dtype: DType) -> Any:
    """For a formula, which gets it rounded to `dtype`, whichever it is."""
    return Operand(given.view, dtype) if isinstance(given, Varying) else as_scalar(given, dtype)


class Relation(NamedTuple):
    """What parameters must satisfy together. `holds` takes numbers, arrays or `Value`s."""

    holds: Callable[..., Any]
    message: str
    error: type[Exception] = ValueError


@np.errstate(all="ignore")
def check_relation(relation: Relation, names: Sequence[str], given: Sequence[Any]) -> None:
    """Takes parameters' values or a formula's arguments.

    Arrays that broadcast only once they are cut down to a block are checked then.
    """
    varies = any(isinstance(x, Varying | Operand) for x in given)
    if any(isinstance(x, tuple) and x[0].device != CPU for x in given):
        numbers = [Operand(x[0], float64) if isinstance(x, tuple) else float(x) for x in given]
        if all_pass_on_a_card(Formula(_relation_holds, (relation.holds,)), numbers):
            return
    values = [_exact_values(x) for x in given] if varies else given
    try:
        broadcast = np.broadcast_arrays(*values) if varies else ()
    except ValueError:
        return
    good = relation.holds(*values)
    if good is True or np.all(good):
        return
    where = ""
    if varies:
        shape = broadcast[0].shape
        index = index_of(np.broadcast_to(good, shape).argmin(), shape)
        values, where = [x[*index] for x in broadcast], f" at index {index}"
    found = ", ".join(f"{name} = {x}" for name, x in zip(names, values, strict=True))
    raise relation.error(f"{relation.message}, but {found}{where}")


def _relation_holds(sample: Sample, holds: Callable[..., Value], *numbers: Value) -> Value:
    return holds(*numbers)


def all_pass_on_a_card(test: Formula, arguments: Sequence[Any]) -> bool:
    """Whether an operand is on a card, and all pass there. If not, the host must look."""
    own = [
        x._replace(array=unbroadcast(view_of(x.array))) if type(x) is Operand else x
        for x in arguments
    ]
    arrays = arrays_in(own)
    card = next((array.device for array in arrays if array.device != CPU), None)
    try:
        shape = np.broadcast_shapes(*[array.shape for array in arrays])
    except ValueError:
        return False
    if card is None:
        return False
    passes = allocate(shape, bool_, device=as_device(card))
    run(Program(test, tuple(own)), passes)
    return all(extremes_in(passes))


def _exact_values(given: Any) -> np.ndarray:
    """In 64 bits."""
    values = own_values(view_of(given[0])) if isinstance(given, tuple) else np.asarray(given)
    return (
        values
        if values.dtype.kind in "iu" and values.itemsize == 8
        else values.astype(float64, copy=False)
    )
