"""The layouts of CPython's and NumPy's objects, and of the package's own, as kernels read them.

NumPy's are those of its 2.x ABI. A kernel that reads any of them must hold the GIL. The C functions
that work on them are in `c_api.py`.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from ....core.builtins import BYTES_FIELD, offset_of
from ....core.view import View
from ....formulas.formula import Formula, Operand, Program, Table
from ...words import WORD
from ..structs import At, Inline, Int32, Objects, Words, fields_of
from .compiler import subroutine
from .pointers import PyObject, caster

Struct = TypeVar("Struct", bound=type)


class TupleObject(PyObject):
    size: int
    items: Annotated[Objects, At(tuple.__basicsize__), Inline(0)]


class ListObject(PyObject):
    size: int
    items: Objects


class BytesObject(PyObject):
    words: Annotated[Words, At(BYTES_FIELD), Inline(0)]


class ScalarObject(PyObject):
    """A Python float, or a NumPy scalar."""

    bits: int  # a narrower value is in the low end


class DTypeObject(PyObject):
    """NumPy's `PyArray_Descr`."""

    scalar_type: Any
    # The kind, the byte order and the number, which together tell all supported dtypes apart.
    code: int
    number: Annotated[Int32, At(object.__basicsize__ + WORD + 4)]  # the high half of `code`
    flags: int
    itemsize: int


class ArrayObject(PyObject):
    """NumPy's `PyArrayObject`."""

    data: int
    ndim: Int32
    shape: Words
    strides: Words
    base: Any
    dtype: DTypeObject
    flags: Int32


C_CONTIGUOUS_FLAG, ALIGNED_FLAG = 0x1, 0x100


class BitGenerator:
    """The start of NumPy's `bitgen_t`."""

    state: int
    next_uint64: int  # the address of a C function of the state


def mirrors(owner: type) -> Callable[[Struct], Struct]:
    """Place a struct's fields where instances of `owner` keep the attributes of the same names.

    `owner` is a named tuple, or a class with `__slots__`.
    """

    def place_fields(struct: Struct) -> Struct:
        struct.__annotations__ = {
            name: Annotated[annotation, At(_offset_in(owner, name))]
            for name, annotation in struct.__annotations__.items()
        }
        return struct

    return place_fields


def _offset_in(owner: Any, name: str) -> int:
    if issubclass(owner, tuple):
        return fields_of(TupleObject)["items"].offset + vars(owner)["_fields"].index(name) * WORD
    instance, marker = object.__new__(owner), object()
    setattr(instance, name, marker)
    return offset_of(id(marker), instance)


@mirrors(View)
class ViewObject(PyObject):
    address: Any
    shape: TupleObject
    strides: TupleObject
    dtype: DTypeObject
    owner: PyObject
    device: Any
    writable: Any


@mirrors(Formula)
class FormulaObject(PyObject):
    precision: DTypeObject  # or None


@mirrors(Program)
class ProgramObject(PyObject):
    formula: FormulaObject
    arguments: TupleObject
    position_strides: TupleObject  # or None
    mirror: Any
    whole: Any


@mirrors(Operand)
class OperandObject(PyObject):
    array: Any
    dtype: DTypeObject  # or None
    is_anchor: Any
    is_apart: Any


@mirrors(Table)
class TableObject(PyObject):
    array: Any


as_tuple, as_list = caster(TupleObject), caster(ListObject)
as_bytes, as_scalar = caster(BytesObject), caster(ScalarObject)
as_array, as_dtype = caster(ArrayObject), caster(DTypeObject)
as_view, as_operand, as_table = caster(ViewObject), caster(OperandObject), caster(TableObject)


@subroutine
def constants_address(closure: TupleObject) -> int:
    """Return the address of the constants that `loading.builtin` gave a built-in function."""
    return as_array(closure.items[0]).data
