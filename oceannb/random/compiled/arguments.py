"""Reads a compiled method's sizes and arrays from Python's objects, and makes its arrays.

Every object that is returned here is a borrowed reference, which lasts until the call ends. Null
stands for an argument that the kernel should decline, or for an error.
"""

import numpy as np

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.objects import (
    ALIGNED_FLAG,
    C_CONTIGUOUS_FLAG,
    ArrayObject,
    DTypeObject,
    as_array,
    as_dtype,
    as_list,
    as_scalar,
    as_tuple,
)
from ...backends.cpu.kernels.pointers import NULL, PyObject, as_reals, as_words, stack_room
from ...backends.cpu.structs import Objects, Reals, Words
from ...core.shapes import MAX_DIMENSIONS
from ...core.view import WRITEABLE_FLAG
from .calls import MethodCall, own

_DENSE = C_CONTIGUOUS_FLAG | ALIGNED_FLAG
# NumPy numbers its types from bool, then signed and unsigned integers by turns, then floats.
_FLOAT32, _FLOAT64, _FLOAT16 = (np.dtype(name).num for name in ("f4", "f8", "f2"))
_MOST_ELEMENTS = 2.0**59

_reserve_word, _reserve_arguments = stack_room(Words), stack_room(Objects, 3)


@subroutine
def read_integer(call: MethodCall, item: PyObject) -> tuple[bool, int]:
    """Return whether an object is a `np.int64`, or an `int` that fits one, and if so its value."""
    if item.type is call.constants.int_type:
        overflow = _reserve_word()
        overflow[0] = 0  # C sets only the low half
        value = c_api.to_long(item, overflow)
        return overflow[0] == 0, value
    if item.type is call.constants.int64_type:
        return True, as_scalar(item).bits
    return False, 0


@subroutine
def is_zero(call: MethodCall, item: PyObject) -> bool:
    is_integer, value = read_integer(call, item)
    return is_integer and value == 0


@subroutine
def read_size(call: MethodCall, size: PyObject) -> bool:
    """Read `size` into the call's shape, and return whether it is valid. None has no axes."""
    constants = call.constants
    if size.type is constants.tuple_type:
        rank, items = as_tuple(size).size, as_tuple(size).items
    elif size.type is constants.list_type:
        rank, items = as_list(size).size, as_list(size).items
    else:
        rank, items = 0 if size is constants.none else 1, _reserve_arguments()
        items[0] = size
    if rank > MAX_DIMENSIONS:
        return False
    call.rank = rank
    for axis in range(rank):
        is_integer, length = read_integer(call, items[axis])
        if not is_integer or length < 0:
            return False
        call.shape[axis] = length
    return True


@subroutine
def product_of(sizes: Words, rank: int) -> int:
    """Return the number of elements in a shape, or -1 if no such array could exist."""
    product, bound = 1, 1.0
    for axis in range(rank):
        product *= sizes[axis]
        bound *= max(sizes[axis], 1)
    return product if bound < _MOST_ELEMENTS else -1


@subroutine
def count_of(array: ArrayObject) -> int:
    return product_of(array.shape, array.ndim)


@subroutine
def is_dense(array: ArrayObject) -> bool:
    return array.flags & _DENSE == _DENSE


@subroutine
def is_writable(array: ArrayObject) -> bool:
    return array.flags & WRITEABLE_FLAG != 0


@subroutine
def asarray(call: MethodCall, item: PyObject) -> ArrayObject:
    """Return `np.asarray(item)`."""
    if item.type is call.constants.ndarray_type:
        return as_array(item)
    return as_array(own(call, c_api.call_with(call.constants.asarray, item)))


@subroutine
def numeric_array(call: MethodCall, item: PyObject, dtype: PyObject) -> ArrayObject:
    """Return `np.asarray(item)`, if `dtype`, which is float64 or int64, can take its values."""
    array = asarray(call, item)
    if not array or array.ndim > MAX_DIMENSIONS:
        return NULL
    number = array.dtype.number
    if dtype is call.constants.float64_dtype:
        return array if number <= _FLOAT64 or number == _FLOAT16 else NULL
    is_whole, is_signed = number < _FLOAT32, number % 2 == 1
    return array if is_whole and (is_signed or array.dtype.itemsize < 8) else NULL


@subroutine
def broadcast(call: MethodCall, sizes: Words, rank: int, may_grow: bool) -> bool:
    """Return whether `sizes` broadcast to the call's shape. With `may_grow` they may enlarge it."""
    shape = call.shape
    if rank > call.rank:
        if not may_grow:
            return False
        added = rank - call.rank
        for axis in range(rank - 1, -1, -1):
            shape[axis] = shape[axis - added] if axis >= added else 1
        call.rank = rank
    aligned = shape + (call.rank - rank)
    for axis in range(rank):
        if may_grow and aligned[axis] == 1:
            aligned[axis] = sizes[axis]
        if sizes[axis] != 1 and sizes[axis] != aligned[axis]:
            return False
    return True


@subroutine
def _new_array(call: MethodCall, rank: int, shape: Words, dtype: PyObject) -> ArrayObject:
    array = c_api.new_array(call.constants.numpy_api, rank, shape, as_dtype(dtype))
    return as_array(own(call, array))


@subroutine
def new_result(call: MethodCall, dtype: PyObject) -> ArrayObject:
    """Make an empty array of the call's shape."""
    return _new_array(call, call.rank, call.shape, dtype)


@subroutine
def new_vector(call: MethodCall, length: int) -> ArrayObject:
    """Make an empty int64 array of one axis."""
    shape = _reserve_word()
    shape[0] = length
    return _new_array(call, 1, shape, call.constants.int64_dtype)


@subroutine
def new_words(call: MethodCall, count: int) -> Words:
    """Allocate scratch space that lasts until the call ends."""
    array = new_vector(call, count)
    return as_words(array.data) if array else NULL


@subroutine
def dense_values(
    call: MethodCall, array: ArrayObject, dtype: DTypeObject, sizes: Words, rank: int
) -> Words:
    """Return an array's values as `dtype`, broadcast to `sizes`. They are copied if need be."""
    is_alike = array.dtype.code == dtype.code and is_dense(array)
    if is_alike and count_of(array) == product_of(sizes, rank):
        return as_words(array.data)
    copy = _new_array(call, rank, sizes, dtype)
    if not copy or c_api.set_item(copy, call.constants.ellipsis, array) != 0:
        return NULL
    return as_words(copy.data)


@subroutine
def dense_reals(call: MethodCall, array: ArrayObject) -> Reals:
    """Return an array's values as dense float64s."""
    dtype = as_dtype(call.constants.float64_dtype)
    return as_reals(dense_values(call, array, dtype, array.shape, array.ndim))


@subroutine
def take(call: MethodCall, array: ArrayObject, indices: PyObject) -> PyObject:
    """Return `array.take(indices, 0)`."""
    arguments = _reserve_arguments()
    arguments[0], arguments[1], arguments[2] = array, indices, call.constants.zero
    return own(call, c_api.call(call.constants.take, arguments, 3, NULL))
