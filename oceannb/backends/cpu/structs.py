"""Declares the layout of memory that kernels read and write, as C's structs do.

A *struct* is any class with annotated fields, which lie in memory in that order. Tables that Python
builds are named tuples. In a kernel, a variable of a struct's type is a pointer to one, so
`walk.cuts[axis].size` is two loads. `kernels/pointers.py` teaches Numba these types.

| Annotation | The field holds |
|---|---|
| `int`, `bool`, `float` | a 64-bit number |
| `Int32`, `UInt32`, `UInt8`, `Float32` | a narrower one, which is widened as it is read |
| a struct | a pointer to one |
| `Any` | a pointer to a Python object |
| `Pointer[T]` | a pointer to an array of fields of type `T` |
| `Rows[S]` | a pointer to an array of the struct `S` |
| `Annotated[T, Inline(n)]` | the struct itself, or the array's `n` items, in place of a pointer |
| `Annotated[T, At(offset)]` | the same as `T`, at this offset in bytes |
"""

import functools
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    Self,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from ...core.dtypes import DType, float32, float64, int32, int64, uint8, uint32
from ...core.view import address_of
from ..words import WORD

Item = TypeVar("Item")


class Pointer(Generic[Item]):
    """A pointer to an array. As in C, no index is checked, and `pointer + n` skips `n` items."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Item: ...
        def __setitem__(self, index: int, item: Item) -> None: ...
        def __add__(self, count: int) -> Self: ...


class Rows(Pointer[Item]):
    """A pointer to structs that lie end to end. An index gives a pointer to one of them."""


class Inline:
    def __init__(self, count: int = 1) -> None:
        self.count = count


class At:
    def __init__(self, offset: int) -> None:
        self.offset = offset


Int32 = Annotated[int, int32]
UInt32 = Annotated[int, uint32]
UInt8 = Annotated[int, uint8]
Float32 = Annotated[float, float32]

Words = Pointer[int]
Reals = Pointer[float]
Objects = Pointer[Any]


class Atomic:
    """A word that several threads change, with the atomic operations in `kernels/intrinsics.py`."""

    value: int


class Field(NamedTuple):
    offset: int
    size: int
    annotation: Any  # without `Inline` and `At`
    is_inline: bool


@functools.cache  # a struct's annotations are read at each use of a field in a kernel
def fields_of(struct: type) -> dict[str, Field]:
    """Lay out a struct. Each field is aligned to its size, up to a word."""
    fields, end = {}, 0
    for name, annotation in get_type_hints(struct, include_extras=True).items():
        inline, at = _marker(annotation, Inline), _marker(annotation, At)
        if inline or at:
            narrow = _marker(annotation, np.dtype)
            annotation = get_args(annotation)[0]
            annotation = annotation if narrow is None else Annotated[annotation, narrow]
        if inline:
            size, alignment = inline.count * size_of(annotation), WORD
        else:
            size = alignment = stored_dtype(annotation).itemsize
        offset = at.offset if at else _rounded_up(end, alignment)
        fields[name] = Field(offset, size, annotation, inline is not None)
        end = offset + size
    return fields


def size_of(annotation: Any) -> int:
    """Return the bytes of a struct, or of one item of a `Pointer` or of `Rows`."""
    if get_origin(annotation) is Pointer:
        return stored_dtype(item_of(annotation)).itemsize
    struct = item_of(annotation) if get_origin(annotation) is Rows else annotation
    end = max(field.offset + field.size for field in fields_of(struct).values())
    return _rounded_up(end, WORD)


def item_of(pointer: Any) -> Any:
    """Return the `T` of `Pointer[T]` or `Rows[T]`."""
    return get_args(pointer)[0]


def stored_dtype(annotation: Any) -> DType:
    """Return the dtype that a field or an item has in memory. A pointer is an int64."""
    narrow = _marker(annotation, np.dtype)
    if narrow is not None:
        return narrow
    return float64 if annotation is float else int64


def word_of(struct: type, name: str) -> int:
    """Return a field's index, if the struct is taken as an array of words."""
    return fields_of(struct)[name].offset // WORD


def table_of(row: NamedTuple) -> np.ndarray:
    """Write a named tuple as the struct that it declares. Each field is an integer or a pointer.

    The table holds no references, so the caller must keep the tuple's objects alive.
    """
    fields = zip(row, type(row).__annotations__.values(), strict=True)
    return np.array([id(x) if annotation is Any else x for x, annotation in fields], np.int64)


def pointer_to(table: np.ndarray) -> Any:
    """Return an array's address, as the value of a pointer field."""
    return address_of(table)


def _marker(annotation: Any, kind: type[Item]) -> Item | None:
    markers = getattr(annotation, "__metadata__", ())
    return next((marker for marker in markers if isinstance(marker, kind)), None)


def _rounded_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
