"""The layouts by which kernels read memory."""

import ctypes
from typing import Annotated, Any

import numpy as np
import pytest
from numba.core.errors import TypingError

from oceannb.backends.cpu import structs
from oceannb.backends.cpu.kernels import compiler, objects
from oceannb.backends.cpu.kernels.pointers import NULL, PyObject
from oceannb.backends.cpu.structs import Inline, Int32, Pointer, Rows, UInt8, Words


class Pair:
    count: Int32
    weight: float


class Mixed:
    flag: UInt8
    count: Int32
    pairs: Annotated[Rows[Pair], Inline(3)]
    digits: Annotated[Pointer[UInt8], Inline(5)]
    others: Words


class CPair(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int32), ("weight", ctypes.c_double))


class CMixed(ctypes.Structure):
    _fields_ = (
        ("flag", ctypes.c_uint8),
        ("count", ctypes.c_int32),
        ("pairs", CPair * 3),
        ("digits", ctypes.c_uint8 * 5),
        ("others", ctypes.c_void_p),
    )


def call(kernel, *arguments):
    address, _owner = compiler.linked(kernel, kernel.__name__)
    return ctypes.PYFUNCTYPE(*[ctypes.c_int64] * (1 + len(arguments)))(address)(*arguments)


def test_a_kernel_reads_and_writes_a_struct_as_c_lays_it_out():
    def update(mixed: Mixed) -> int:
        mixed.flag += 1
        mixed.pairs[2].weight = mixed.pairs[1].weight * mixed.count
        (mixed.digits + 3)[1] = 255
        others = mixed.others if mixed.count < 0 else NULL
        return others[1] if others else 0

    others = np.array([10, 20])
    mixed = CMixed(200, -3, ((1, 0.5), (2, 1.5), (3, 2.5)), others=others.ctypes.data)
    assert call(update, ctypes.addressof(mixed)) == 20
    assert (mixed.flag, mixed.count, list(mixed.digits)) == (201, -3, [0, 0, 0, 0, 255])
    assert [(x.count, x.weight) for x in mixed.pairs] == [(1, 0.5), (2, 1.5), (3, -4.5)]
    assert structs.size_of(Mixed) == ctypes.sizeof(CMixed)


def test_slots_are_found_by_name_even_if_they_are_inherited():
    class Base:
        __slots__ = ("zebra",)

    class Derived(Base):
        __slots__ = ("ant", "moth")

    @objects.mirrors(Derived)
    class DerivedObject(PyObject):
        moth: objects.TupleObject
        zebra: objects.ArrayObject

    def sizes(item: DerivedObject) -> int:
        return 100 * item.moth.size + item.zebra.shape[item.zebra.ndim - 1]

    item = Derived()
    item.ant, item.moth, item.zebra = None, (1, 2), np.zeros((3, 7))
    assert call(sizes, id(item)) == 207


def test_a_pointer_of_the_wrong_type_does_not_compile():
    @compiler.subroutine
    def length(item: objects.TupleObject) -> int:
        return item.size

    def wrong(item: Any) -> int:
        return length(item)

    with pytest.raises(TypingError, match="length"):
        call(wrong, id(()))
