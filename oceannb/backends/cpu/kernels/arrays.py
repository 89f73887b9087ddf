"""Reads a NumPy array or a `View` into one form, so that kernels treat both alike."""

from typing import Annotated

from ....core.shapes import MAX_DIMENSIONS
from ....core.view import WRITEABLE_FLAG
from ... import ALIGNMENT
from ..finder import FinderConstants
from ..structs import Inline, Rows
from . import c_api
from .compiler import subroutine
from .objects import ViewObject, as_array, as_view
from .pointers import PyObject, caster

_NUMPYS_MOST_AXES = 64


class AxisRow:
    size: int
    stride: int  # in bytes


class AxisList:
    """An array's axes. Where several lists lie end to end, each takes only `rank` rows."""

    rank: int
    axes: Annotated[Rows[AxisRow], Inline(_NUMPYS_MOST_AXES)]


class ArrayInfo:
    address: int
    dtype: int  # its `DTypeObject.code`
    itemsize: int
    card: int  # a hash of the GPU's name, or 0 for the CPU
    placement: int  # the card plus the address's misalignment there, or 0 for the CPU
    is_writable: bool
    is_lent: bool
    axis_list: AxisList


as_axis_list = caster(AxisList)


@subroutine
def list_after(axis_list: AxisList) -> AxisList:
    """Return the list that follows this one's last axis."""
    return as_axis_list(axis_list.axes + axis_list.rank)


@subroutine
def has_lender(constants: FinderConstants, view: ViewObject) -> bool:
    return c_api.is_subtype(view.owner.type, constants.lender_type) != 0


@subroutine
def read_array(
    constants: FinderConstants, item: PyObject, info: ArrayInfo, axis_list: AxisList
) -> None:
    """Describe a NumPy array or a view in `info`, and write its axes to `axis_list`."""
    axes = axis_list.axes
    if item.type is constants.ndarray_type:
        array = as_array(item)
        rank, dtype = array.ndim, array.dtype
        for k in range(rank):
            axes[k].size = array.shape[k]
            axes[k].stride = array.strides[k]
        info.address = array.data
        info.card = 0
        info.is_writable = array.flags & WRITEABLE_FLAG != 0
        info.is_lent = False
    else:
        view = as_view(item)
        rank, dtype = min(view.shape.size, _NUMPYS_MOST_AXES), view.dtype
        for k in range(rank):
            axes[k].size = c_api.low_bits(view.shape.items[k])
            axes[k].stride = c_api.low_bits(view.strides.items[k])
        info.address = c_api.low_bits(view.address)
        info.card = 0 if view.device is constants.cpu else c_api.hash_of(view.device)
        info.is_writable = view.writable is constants.true
        info.is_lent = has_lender(constants, view)
    axis_list.rank = rank
    info.axis_list = axis_list
    info.dtype = dtype.code
    info.itemsize = dtype.itemsize
    info.placement = info.card + info.address % ALIGNMENT if info.card else 0


@subroutine
def extent_of(array: ArrayInfo) -> tuple[int, int, int, bool]:
    """Return the size, the lowest address, one past the highest, and whether it is C-contiguous."""
    rank, axes = array.axis_list.rank, array.axis_list.axes
    size, low, high = 1, array.address, array.address + array.itemsize
    is_dense = rank <= MAX_DIMENSIONS
    for k in range(rank - 1, -1, -1):
        axis = axes[k]
        is_dense &= axis.size == 1 or axis.stride == size * array.itemsize
        reach = (axis.size - 1) * axis.stride
        low += min(reach, 0)
        high += max(reach, 0)
        size *= axis.size
    return size, low, high, is_dense
