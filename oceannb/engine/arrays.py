"""Turns any library's array into a view. No library is imported until one of its arrays is met."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import refuse_masked
from ..core.dtypes import NUMPY_DTYPES
from ..core.overlap import check_target
from ..core.shapes import Block, as_block
from ..core.view import Array, HasView, View, view_of
from ..interop import cuda_arrays, dlpack, dtensors, gathered, torch_internals, torch_views


@functools.lru_cache(maxsize=64)  # every call on an array asks this
def _reader_for(array_type: type) -> Callable[[Any], View] | None:
    """Return the function that views arrays of this type, if the type alone decides that."""
    if issubclass(array_type, np.ndarray):
        return view_of if array_type is np.ndarray else _view_of_subclass
    if issubclass(array_type, HasView):
        return operator.attrgetter("_view")
    return torch_views.view_of_plain if torch_views.is_base_tensor_type(array_type) else None


def _view_of_subclass(array: np.ndarray) -> View:
    refuse_masked(array)
    return view_of(array)


def as_view(array: Any) -> View:
    """Return a view of any array's own memory, or raise `TypeError`."""
    view = find_view(array)
    if view is None:
        raise TypeError(
            "expected a Tensor, a NumPy, torch or CUDA array, or a DLPack or buffer exporter, "
            f"not {type(array).__name__}"
        )
    return view


def find_view(array: Any, for_reading: bool = False) -> View | None:
    """Return a view of an array, or None for anything that is not an array.

    With `for_reading`, the view may be of a copy, as for a NumPy scalar or a conjugated tensor.
    """
    reader = _reader_for(type(array))  # type: ignore[arg-type]
    if reader and reader is not torch_views.view_of_plain:
        return reader(array)
    if reader or torch_views.is_tensor(array):  # any reader that is left is torch's
        return torch_views.view_of_tensor(array, for_reading)
    if isinstance(array, np.generic):
        return view_of(np.asarray(array)) if for_reading else None
    if cuda_arrays.is_cuda_array(array):
        return cuda_arrays.view_of_cuda_array(array)
    if hasattr(array, "__dlpack__"):
        return dlpack.view_of_exporter(array)
    try:
        buffer = memoryview(array)
    except TypeError:
        return None
    return view_of(np.asarray(buffer))


def locate(
    target: Any, global_shape: Any, offset: Any, is_random: bool = False
) -> tuple[Array, Block | None]:
    """Return what `run` takes for a user's target: the array to write, and its block or None.

    A whole NumPy array of a built-in dtype is returned as it is, since making a view of it would
    take longer than a small fill. A `DTensor` becomes its local shard, which may issue collectives.
    With `is_random`, FSDP1's flat shards are refused, since all ranks would get the same values.
    """
    is_whole = global_shape is None and offset is None
    if is_whole and type(target) is np.ndarray and target.dtype in NUMPY_DTYPES:
        return target, None
    if is_random and is_whole and hasattr(target, torch_internals.FLATTENED):
        torch_internals.refuse_flat_shard(target)
    reader = _reader_for(type(target))  # type: ignore[arg-type]
    if reader is None and dtensors.is_dtensor(target):
        if not is_whole:
            raise ValueError("a DTensor knows its own global_shape and offset; leave them out")
        return gathered.open_for_writing(target)
    view = (reader or as_view)(target)
    if not (view.writable and view.dtype.isnative):
        check_target(view)  # this error should come before a recipe's complaint about the dtype
    if is_whole:
        return view, None
    return view, as_block(view.shape, global_shape, offset)
