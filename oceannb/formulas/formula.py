"""What a formula is, what it may ask about its element, and how it is given arguments."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core import dtypes
from ..core.dtypes import UNSIGNED, DType, float32, int64, uint32
from ..core.rounding import Single, scalar_dtype
from ..core.shapes import Shape
from ..core.view import Array, View
from .casts import Element, cast, number_in, storage, swap_bytes
from .graph import Draws, Graph, GraphRecorder, Storage
from .values import Value


class Attempt(NamedTuple):
    """A value is accepted if either test passes. A kernel may put off the second, costly one."""

    value: Value
    surely: Value
    also: Value


class Sample:
    """The element's int64 position in the global shape, and its random draws.

    Draws are unsigned integers. They depend on the position alone, so asking twice repeats them.
    """

    def __init__(self, recorder: GraphRecorder, *key_number: Value) -> None:
        self._recorder, self._key_number = recorder, key_number
        self.position = recorder.position

    def draw(self, width: DType) -> Value:
        """One draw with as many bits as a dtype has."""
        return self.draws(width, 1)[0]

    def draws(self, width: DType, count: int, shared: int = 1) -> list[Value]:
        dtype, add = UNSIGNED[width.itemsize], self._recorder.add
        taken = add(
            "draws", dtype, *self._key_number, detail=Draws(8 * dtype.itemsize, count, shared)
        )
        return [add("pick", dtype, taken, detail=k) for k in range(count)]

    def paired(self, width: DType, both: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
        """Positions 2j and 2j + 1 share two draws, from which alone `both` makes their values."""
        even, odd = both(*self.draws(width, 2, shared=2))
        return self._recorder.add("pair", even.dtype, even, odd)

    def part(self, number: int) -> "Sample":
        """The same element with independent draws. Part 0 is this sample, and parts add up."""
        return (
            self._with_key_offset(self._recorder.constant(number << 32, int64)) if number else self
        )

    def retry(self, attempt: Callable[["Sample"], Attempt]) -> Value:
        """The first value that `attempt` accepts, as it is called on ever new draws."""
        recorder = self._recorder

        def body(number: Value) -> list[Value]:
            value, surely, also = attempt(self._with_key_offset(number))
            return [value, surely, surely | also]

        region = recorder.region(body, int64)
        return recorder.add("retry", recorder.nodes[region.results[0]].dtype, detail=region)

    def shared_words(self, counter: int) -> list[Value]:
        """The stream's four words for a counter, the same for all elements."""
        words = self._recorder.add("words", uint32, detail=counter)
        return [self._recorder.add("pick", uint32, words, detail=k) for k in range(4)]

    def _with_key_offset(self, keys: Value) -> "Sample":
        return Sample(self._recorder, sum(self._key_number, keys))


class Formula(NamedTuple):
    """`function(sample, *options, *arguments)`, which gives a real `Value` or an `Element`.

    Options are Python objects that are fixed when it is recorded. Arguments come with each call.
    """

    function: Callable[..., Any]
    options: tuple[Any, ...] = ()
    precision: DType | None = None  # if so, each `int` and `float` argument is rounded to this

    def type_of(self, scalar: Any) -> type:
        is_number = isinstance(scalar, int | float) and type(scalar) is not Single
        return self.precision.type if is_number and self.precision is not None else type(scalar)

    def __call__(self, sample: Sample, *arguments: Any) -> Value | Element:
        return self.function(sample, *self.options, *arguments)


class Variant(NamedTuple):
    """A formula that compiled code chooses as it runs. Only then does it work out the arguments."""

    applies: Value
    formula: Formula
    arguments: Callable[[], Sequence[Value]]


class Operand(NamedTuple):
    """An array with an element for each of the target's. It broadcasts against the global shape.

    The formula gets a `Value` of `dtype`, just as it would for a scalar, or else the `Element`.
    For an anchor it gets a `Fetch`, and whoever made the program answers for what that reads.
    """

    array: Array
    dtype: DType | None = None
    is_anchor: bool = False
    is_apart: bool = False  # known to share no byte with the target, though they may interleave


class Table(NamedTuple):
    """A dense array that the formula gets the address of."""

    array: Array


Fetch = Callable[[Value], Element]
"""Reads the element that lies this many bytes from an anchor's own."""


@dataclass(slots=True)
class Program:
    """A formula with its arguments, for one dtype and one global shape. Never changed once made.

    An argument is a scalar, an `Operand` or a `Table`. A bare array stands for `Operand(array)`.
    """

    formula: Formula
    arguments: tuple[Any, ...]
    position_strides: Shape | None = None  # None is row-major over the global shape
    mirror: int | None = None  # positions i and mirror - i are known to be equal
    check: Callable[..., None] | None = None  # of the arguments, once they are cut down
    # Where no element can be computed without the others: the first operand, from the key.
    whole: Callable[[int, int], Array] | None = None


ARRAY_TYPES = frozenset((Operand, Table, View, np.ndarray))
"""Of the arguments that are not scalars."""


def array_in(argument: Any) -> Array:
    return argument.array if isinstance(argument, Operand | Table) else argument


def arrays_in(arguments: Sequence[Any]) -> list[Array]:
    return [array_in(argument) for argument in arguments if type(argument) in ARRAY_TYPES]


def with_array(argument: Any, array: Array) -> Any:
    return argument._replace(array=array) if isinstance(argument, Operand | Table) else array


class OperandType(NamedTuple):
    stored: DType
    dtype: DType | None = None
    is_anchor: bool = False


ArgumentType = Any
"""A scalar's type, or an `OperandType`."""


# Not bounded: a graph names a user's function by its address, so the function must never be freed.
@functools.cache
def record(
    formula: Formula, types: tuple[ArgumentType, ...], target: DType, converts_float16: bool
) -> Graph:
    recorder = GraphRecorder(converts_float16)
    operands: list[Storage] = []
    arguments: list[Value | Element | Fetch] = []
    for number, kind in enumerate(types):
        if isinstance(kind, OperandType):
            read = functools.partial(_read, recorder, len(operands), kind.stored)
            part, count = storage(dtypes.native(kind.stored))
            operands.append(Storage(UNSIGNED[part.itemsize], count))
            if kind.is_anchor:
                arguments.append(read)
            else:
                arguments.append(read() if kind.dtype is None else number_in(read(), kind.dtype))
        else:
            arguments.append(recorder.add("scalar", scalar_dtype(kind), detail=number))
    result, unrounded = formula(Sample(recorder), *arguments), None
    if result.dtype == float32 and dtypes.is_narrow_float(target):
        single = result if isinstance(result, Value) else result.parts[0]
        unrounded = recorder.number_of(single), target
    return recorder.finish(_bits(cast(result, target).parts), operands, unrounded)


def _read(recorder: GraphRecorder, operand: int, stored: DType, *distance: Value) -> Element:
    dtype, operation = dtypes.native(stored), "fetch" if distance else "operand"
    part, count = storage(dtype)
    bits = [
        recorder.add(operation, UNSIGNED[part.itemsize], *distance, detail=(operand, k))
        for k in range(count)
    ]
    return Element([(x if stored.isnative else swap_bytes(x)).view(part) for x in bits], dtype)


def _bits(parts: Sequence[Value]) -> list[Value]:
    return [part.view(UNSIGNED[part.dtype.itemsize]) for part in parts]


def _identity(sample: Sample, element: Element) -> Element:
    return element


COPY = Formula(_identity)
