"""What a formula is, how it is given arguments, and how it is recorded."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core import dtypes
from ..core.dtypes import UNSIGNED, DType
from ..core.rounding import scalar_dtype
from ..core.shapes import Shape
from ..core.view import View
from .casts import Element, cast, number_in, storage, swap_bytes
from .graph import Graph, Recorder, Storage
from .sample import Sample
from .values import Value


class Formula(NamedTuple):
    """`function(sample, *options, *arguments)`, which gives a real `Value` or an `Element`.

    Options are Python objects that are fixed when it is recorded. Arguments come with each call.
    """

    function: Callable[..., Any]
    options: tuple[Any, ...] = ()

    def __call__(self, sample: Sample, *arguments: Any) -> Value | Element:
        return self.function(sample, *self.options, *arguments)


class Operand(NamedTuple):
    """An array with an element for each of the target's. It broadcasts against the global shape.

    The formula gets a `Value` of `dtype`, just as it would for a scalar, or else the `Element`.
    For an anchor it gets a `Fetch`, and whoever made the program answers for what that reads.
    """

    view: View
    dtype: DType | None = None
    is_anchor: bool = False


Fetch = Callable[[Value], Element]
"""Reads the element that lies this many bytes from an anchor's own."""


class Program(NamedTuple):
    """A formula with its arguments, for one dtype and one global shape.

    An argument is a scalar, NumPy's or from `as_scalar`; an `Operand`; or a NumPy array, which
    is a table that the formula gets the address of.
    """

    formula: Formula
    arguments: tuple[Any, ...]
    position_strides: Shape | None = None  # None is row-major over the global shape
    mirror: int | None = None  # positions i and mirror - i are known to be equal
    check: Callable[..., None] | None = None  # is given the arguments, cut down to the block


class OperandType(NamedTuple):
    stored: DType
    dtype: DType | None = None
    is_anchor: bool = False


ArgumentType = Any
"""A scalar's type, or an `OperandType`."""


@functools.cache
def record(
    formula: Formula, types: tuple[ArgumentType, ...], target: DType, converts_float16: bool
) -> Graph:
    recorder = Recorder(converts_float16)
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
    result = cast(formula(Sample(recorder), *arguments), target)
    return recorder.finish(_bits(result.parts), operands)


def _read(recorder: Recorder, operand: int, stored: DType, *distance: Value) -> Element:
    dtype, operation = dtypes.native(stored), "fetch" if distance else "operand"
    part, count = storage(dtype)
    bits = [
        recorder.add(operation, UNSIGNED[part.itemsize], *distance, detail=(operand, k))
        for k in range(count)
    ]
    return Element([(x if stored.isnative else swap_bytes(x)).view(part) for x in bits], dtype)


def _bits(parts: Sequence[Value]) -> list[Value]:
    return [part.view(UNSIGNED[part.dtype.itemsize]) for part in parts]


def _itself(sample: Sample, element: Element) -> Element:
    return element


COPY = Formula(_itself)
