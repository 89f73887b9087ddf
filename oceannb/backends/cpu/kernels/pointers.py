"""Teaches Numba the pointers and structs that `cpu/structs.py` declares.

In a kernel, a pointer supports `.field`, `[index]`, `+ count`, `is` and a test for null. It is an
int64 underneath, but never converts to or from one unasked: `address` and `caster` do that.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args, get_origin

from llvmlite import ir
from numba import extending, types

from ....core.dtypes import bool_, float64, int64
from ....formulas.values import Value
from ...machine import Machine, llvm_type, traced
from ...numba_internals import AttributeTemplate, Conversion, lower_constant
from ...words import WORD
from ..structs import (
    At,
    Objects,
    Pointer,
    Reals,
    Rows,
    Words,
    fields_of,
    item_of,
    size_of,
    stored_dtype,
)
from .intrinsics import on_stack

Pointee = TypeVar("Pointee")

_ADDRESS = ir.IntType(64)
_NUMBERS = {int: types.int64, float: types.float64, bool: types.boolean}


class PyObject:
    """The head of every Python object, whose other layouts are in `objects.py`."""

    type: Annotated[Any, At(object.__basicsize__ - WORD)]  # what precedes it depends on the build


class _Null:
    pass


NULL: Any = _Null()
"""The null pointer, which converts to a pointer of any type."""


class PointerType(types.Type):
    """Numba's type for a struct, a `Pointer[T]` or `Rows[S]`."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        self.is_array = get_origin(annotation) in (Pointer, Rows)
        super().__init__(repr(annotation))

    def can_convert_to(self, typing_context: Any, other: Any) -> Any:
        if not isinstance(other, PointerType):
            return None
        are_structs = not self.is_array and not other.is_array
        is_subclass = are_structs and issubclass(self.annotation, other.annotation)
        return Conversion.safe if is_subclass or self.annotation is _Null else None


def numba_type(annotation: Any) -> Any:
    """Return the type that a kernel gives a field, a parameter or a result."""
    if annotation is None:
        return types.none
    if get_origin(annotation) is tuple:
        return types.Tuple([numba_type(member) for member in get_args(annotation)])
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if annotation in _NUMBERS:
        return _NUMBERS[annotation]
    return PointerType(PyObject if annotation is Any else annotation)


def caster(annotation: type[Pointee]) -> Callable[[Any], Pointee]:
    """Make a kernel function that takes an address, or any pointer, as a pointer of this type."""
    return traced(numba_type(annotation))(lambda machine, pointer: pointer)


def stack_room(annotation: type[Pointee], count: int = 1) -> Callable[[], Pointee]:
    """Make a kernel function that reserves a struct, or `count` items, until its caller returns."""
    size = count * size_of(annotation)
    return traced(numba_type(annotation))(lambda machine: on_stack(machine, size))


@traced(types.int64)
def address(machine: Machine, pointer: Value) -> Value:
    return pointer


as_words, as_reals, as_objects = caster(Words), caster(Reals), caster(Objects)


# Typing: what each operation on a pointer gives.


@extending.typeof_impl.register(_Null)
def _type_null(null: _Null, context: Any) -> PointerType:
    return PointerType(_Null)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = PointerType

    def generic_resolve(self, struct: PointerType, name: str) -> Any:
        field = None if struct.is_array else fields_of(struct.annotation).get(name)
        return field and numba_type(field.annotation)


def _is_indexed(array: Any, index: Any) -> bool:
    return isinstance(array, PointerType) and array.is_array and isinstance(index, types.Integer)


def _item_type(array: PointerType) -> Any:
    return numba_type(item_of(array.annotation))


@extending.type_callable(operator.getitem)
def _type_getitem(context: Any) -> Callable[..., Any]:
    def signature(array: Any, index: Any) -> Any:
        return _item_type(array)(array, types.int64) if _is_indexed(array, index) else None

    return signature


@extending.type_callable(operator.setitem)
def _type_setitem(context: Any) -> Callable[..., Any]:
    def signature(array: Any, index: Any, item: Any) -> Any:
        if _is_indexed(array, index) and get_origin(array.annotation) is Pointer:
            return types.none(array, types.int64, _item_type(array))
        return None

    return signature


@extending.type_callable(operator.add)
def _type_add(context: Any) -> Callable[..., Any]:
    return lambda array, count: array(array, types.int64) if _is_indexed(array, count) else None


@extending.type_callable(bool)
def _type_bool(context: Any) -> Callable[..., Any]:
    return lambda pointer: types.boolean if isinstance(pointer, PointerType) else None


# Lowering: the instructions of each operation.


@extending.register_model(PointerType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: PointerType) -> None:
        super().__init__(manager, kind, _ADDRESS)


def _element(machine: Machine, start: ir.Value, index: ir.Value, annotation: Any) -> ir.Value:
    """Point to an item of an array, in a form that LLVM can vectorise."""
    kind = llvm_type(stored_dtype(annotation))
    return machine.builder.gep(machine.pointer(Value(machine, start, int64), kind), [index])


def _dtype_in_kernel(annotation: Any) -> Any:
    if annotation is bool:
        return bool_
    return float64 if stored_dtype(annotation).kind == "f" else int64


def _load(machine: Machine, start: ir.Value, index: ir.Value, annotation: Any) -> ir.Value:
    dtype, element = stored_dtype(annotation), _element(machine, start, index, annotation)
    stored = Value(machine, machine.builder.load(element, align=1, typ=llvm_type(dtype)), dtype)
    return (stored != 0 if annotation is bool else stored.to(_dtype_in_kernel(annotation))).ir


def _store(
    machine: Machine, start: ir.Value, index: ir.Value, annotation: Any, item: ir.Value
) -> None:
    stored = Value(machine, item, _dtype_in_kernel(annotation)).to(stored_dtype(annotation))
    machine.builder.store(stored.ir, _element(machine, start, index, annotation), align=1)


@extending.lower_getattr_generic(PointerType)
def _get_field(context: Any, builder: Any, struct: Any, pointer: ir.Value, name: str) -> ir.Value:
    field = fields_of(struct.annotation)[name]
    start = builder.add(pointer, _ADDRESS(field.offset))
    if field.is_inline:
        return start
    return _load(Machine(context, builder), start, _ADDRESS(0), field.annotation)


@extending.lower_setattr_generic(PointerType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, item = arguments
    field = fields_of(signature.args[0].annotation)[name]
    if field.is_inline:
        raise TypeError(f"{name} is inline, and cannot be pointed elsewhere")
    start = builder.add(pointer, _ADDRESS(field.offset))
    _store(Machine(context, builder), start, _ADDRESS(0), field.annotation, item)


@extending.lower_builtin(operator.add, PointerType, types.Integer)
def _skip_items(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    start, count = arguments
    return builder.add(start, builder.mul(count, _ADDRESS(size_of(signature.args[0].annotation))))


@extending.lower_builtin(operator.getitem, PointerType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    array = signature.args[0].annotation
    if get_origin(array) is Rows:
        return _skip_items(context, builder, signature, arguments)
    start, index = arguments
    return _load(Machine(context, builder), start, index, item_of(array))


@extending.lower_builtin(operator.setitem, PointerType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start, index, item = arguments
    _store(Machine(context, builder), start, index, item_of(signature.args[0].annotation), item)
    return context.get_dummy_value()


@extending.lower_builtin(operator.is_, PointerType, PointerType)
def _is_same(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    return builder.icmp_unsigned("==", *arguments)


@extending.lower_builtin(bool, PointerType)
def _is_not_null(context: Any, builder: Any, signature: Any, arguments: Any) -> ir.Value:
    return builder.icmp_unsigned("!=", arguments[0], _ADDRESS(0))


@extending.lower_cast(PointerType, PointerType)
def _convert(context: Any, builder: Any, source: Any, target: Any, pointer: ir.Value) -> ir.Value:
    return pointer


@lower_constant(PointerType)
def _null(context: Any, builder: Any, kind: Any, null: _Null) -> ir.Value:
    return _ADDRESS(0)
