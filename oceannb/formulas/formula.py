"""Formulas, the programs that bind them to arguments, and the recording of a formula as a graph.

This formula computes one element of a uniform fill:

    def uniform(sample: Sample, low: Value, span: Value) -> Value:
        return fma(unit(sample.draw(low.dtype)), span, low)

`Program(Formula(uniform), (2.0, 3.0))` binds it to two scalars. Either could instead be
`Operand(array, float64)`, with no change to the function.
"""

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
    """One attempt of a rejection sampler. Its value is accepted if either test passes.

    The quick test is the sampler's squeeze. A kernel may put off the full test, which is costly,
    and run it only for the elements that fail the quick one.
    """

    value: Value
    passes_quick_test: Value
    passes_full_test: Value


class Sample:
    """A formula's first argument: the element's int64 global `position`, and its random draws.

    Draws are unsigned integers. They depend only on the key and the position, so asking twice
    returns the same ones. `part` and `retry` get independent draws by changing the key. They
    choose it by a number, part·2³² + attempt, which `philox.numbered_key` turns into a key.
    """

    def __init__(self, recorder: GraphRecorder, key_number: Value | None = None) -> None:
        self._recorder = recorder
        self._key_number = key_number  # None stands for the call's own key
        self.position = recorder.position

    def draw(self, width: DType) -> Value:
        """Return one draw, with as many bits as the dtype `width` has."""
        return self.draws(width, 1)[0]

    def draws(self, width: DType, count: int, shared: int = 1) -> list[Value]:
        """Return `count` draws. Each run of `shared` neighbouring positions gets the same ones."""
        dtype = UNSIGNED[width.itemsize]
        inputs = () if self._key_number is None else (self._key_number,)
        request = Draws(8 * dtype.itemsize, count, shared)
        draws = self._recorder.add("draws", dtype, *inputs, detail=request)
        return [self._recorder.add("pick", dtype, draws, detail=k) for k in range(count)]

    def paired(self, width: DType, both: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
        """Return this element's half of a pair of values, such as Box-Muller makes.

        Positions 2j and 2j + 1 share two draws, which `both` turns into their two values. It must
        depend on those draws alone, since a kernel may call it just once for the pair.
        """
        even, odd = both(*self.draws(width, 2, shared=2))
        return self._recorder.add("pair", even.dtype, even, odd)

    def part(self, number: int) -> "Sample":
        """Return a sample for the same element, with independent draws.

        Part 0 is this sample. The numbers add up, so `part(1).part(2)` is `part(3)`.
        """
        if number == 0:
            return self
        return self._with_key_offset(self._recorder.constant(number << 32, int64))

    def retry(self, attempt: Callable[["Sample"], Attempt]) -> Value:
        """Repeat `attempt`, with new draws each time, and return the first accepted value."""
        recorder = self._recorder

        def body(number: Value) -> list[Value]:
            value, passes_quick_test, passes_full_test = attempt(self._with_key_offset(number))
            return [value, passes_quick_test, passes_quick_test | passes_full_test]

        region = recorder.region(body, int64)
        value_node = recorder.nodes[region.results[0]]
        return recorder.add("retry", value_node.dtype, detail=region)

    def shared_words(self, counter: int) -> list[Value]:
        """Return the stream's four words for a counter. They are the same for all elements."""
        words = self._recorder.add("words", uint32, detail=counter)
        return [self._recorder.add("pick", uint32, words, detail=k) for k in range(4)]

    def _with_key_offset(self, offset: Value) -> "Sample":
        key_number = offset if self._key_number is None else offset + self._key_number
        return Sample(self._recorder, key_number)


class Formula(NamedTuple):
    """A function that computes one element, together with its options.

    It is called as `function(sample, *options, *arguments)`, and returns a real `Value` or an
    `Element`, which is then cast to the target's dtype. Options are hashable Python objects that
    are fixed when the formula is recorded, so it may branch on them. Arguments come with each call.
    """

    function: Callable[..., Any]
    options: tuple[Any, ...] = ()
    precision: DType | None = None  # if set, each `int` and `float` argument is rounded to it

    def type_of(self, scalar: Any) -> type:
        """Return the type in which a scalar argument is passed to the kernel."""
        is_number = isinstance(scalar, int | float) and type(scalar) is not Single
        return self.precision.type if is_number and self.precision is not None else type(scalar)

    def __call__(self, sample: Sample, *arguments: Any) -> Value | Element:
        return self.function(sample, *self.options, *arguments)


class Variant(NamedTuple):
    """One of several formulas among which compiled code chooses at run time.

    `arguments` is a function so that they are computed only in the branch where `applies` is true.
    """

    applies: Value
    formula: Formula
    arguments: Callable[[], Sequence[Value]]


class Operand(NamedTuple):
    """An array argument, which broadcasts against the global shape to one element per position.

    The formula receives that element as a `Value` of `dtype`, just as it would a scalar, or as an
    `Element` if `dtype` is None. For an anchor it receives a `Fetch` instead. Nothing checks what
    that reads, so the program's author must keep it within bounds.
    """

    array: Array
    dtype: DType | None = None
    is_anchor: bool = False
    is_apart: bool = False  # known to share no byte with the target, though they may interleave


class Table(NamedTuple):
    """A dense array argument. The formula receives its address, and reads it with `lookup`."""

    array: Array


Fetch = Callable[[Value], Element]
"""A function that reads an anchor, at an offset in bytes from the current element."""


@dataclass(slots=True)
class Program:
    """A formula with its arguments, for one dtype and one global shape.

    An argument is a scalar, an `Operand` or a `Table`. A bare array stands for `Operand(array)`.
    A program must not be changed once it is made. Compiled code reads its fields directly, and
    those of `Formula`, `Operand` and `Table` too, so their names and order matter.
    """

    formula: Formula
    arguments: tuple[Any, ...]
    # How far the position moves along each axis. None means row-major over the global shape.
    position_strides: Shape | None = None
    # If set, the values at positions i and mirror - i are equal, so only half need be computed.
    mirror: int | None = None
    # Validates the arguments, once each operand has been cut down to the part that is read.
    check: Callable[..., None] | None = None
    # For a result whose elements cannot be computed one by one, such as an orthogonal matrix. It
    # takes the seed and the stream, and returns the array that replaces the first argument.
    whole: Callable[[int, int], Array] | None = None


ARRAY_TYPES = frozenset((Operand, Table, View, np.ndarray))
"""The types of a program's arguments that are not scalars."""


def array_in(argument: Any) -> Array:
    """Return the array of an `Operand` or a `Table`. A bare array is returned as it is."""
    return argument.array if isinstance(argument, Operand | Table) else argument


def arrays_in(arguments: Sequence[Any]) -> list[Array]:
    """Return the arrays among a program's arguments, unwrapped."""
    return [array_in(argument) for argument in arguments if type(argument) in ARRAY_TYPES]


def with_array(argument: Any, array: Array) -> Any:
    """Return an argument like this one, but with another array."""
    return argument._replace(array=array) if isinstance(argument, Operand | Table) else array


class OperandType(NamedTuple):
    """What recording needs to know about an `Operand`."""

    stored: DType  # the array's dtype, in either byte order
    dtype: DType | None = None
    is_anchor: bool = False


ArgumentType = Any
"""A scalar's type, or an `OperandType`. A table counts as a scalar, which is its address."""


# The cache is unbounded: a graph names a user's function by its address, so that function must
# never be freed.
@functools.cache
def record(
    formula: Formula, types: tuple[ArgumentType, ...], target: DType, converts_float16: bool
) -> Graph:
    """Call a formula on placeholders for arguments of these types, and return its graph.

    The graph includes the decoding of the operands, and the cast of the result to `target`.
    `converts_float16` says whether it may use the processor's own float16 conversions.
    """
    recorder = GraphRecorder(converts_float16)
    operands: list[Storage] = []
    arguments: list[Value | Element | Fetch] = []
    for number, argument_type in enumerate(types):
        if not isinstance(argument_type, OperandType):
            arguments.append(recorder.add("scalar", scalar_dtype(argument_type), detail=number))
            continue
        read = functools.partial(_read, recorder, len(operands), argument_type.stored)
        part, count = storage(dtypes.native(argument_type.stored))
        operands.append(Storage(UNSIGNED[part.itemsize], count))
        if argument_type.is_anchor:
            arguments.append(read)
        elif argument_type.dtype is None:
            arguments.append(read())
        else:
            arguments.append(number_in(read(), argument_type.dtype))

    result = formula(Sample(recorder), *arguments)
    unrounded = None
    if result.dtype == float32 and dtypes.is_narrow_float(target):
        single = result if isinstance(result, Value) else result.parts[0]
        unrounded = recorder.number_of(single), target
    return recorder.finish(_bits(cast(result, target).parts), operands, unrounded)


def _read(recorder: GraphRecorder, operand: int, stored: DType, *distance: Value) -> Element:
    """Record a read of an operand's element. Only an anchor passes a distance, in bytes."""
    dtype = dtypes.native(stored)
    operation = "fetch" if distance else "operand"
    part, count = storage(dtype)
    bits = [
        recorder.add(operation, UNSIGNED[part.itemsize], *distance, detail=(operand, k))
        for k in range(count)
    ]
    if not stored.isnative:
        bits = [swap_bytes(x) for x in bits]
    return Element([x.view(part) for x in bits], dtype)


def _bits(parts: Sequence[Value]) -> list[Value]:
    return [part.view(UNSIGNED[part.dtype.itemsize]) for part in parts]


def _identity(sample: Sample, element: Element) -> Element:
    return element


COPY = Formula(_identity)
"""The formula that returns its one operand, which is then cast like any other result."""
