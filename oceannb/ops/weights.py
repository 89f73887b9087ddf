"""The `window=` of `frame` and `overlap_add`."""

from typing import Any

from ..core import dtypes
from ..core.dtypes import DType
from ..core.view import View
from ..engine.copies import converted
from ..engine.operands import apart_from
from ..engine.sources import is_array, read_source
from ..windows import get_window


def weights_of(window: Any, size: int, dtype: DType, target: View) -> View:
    """An array, or a spec's periodic window, rounded to a float dtype."""
    if not dtypes.is_float(dtype):
        raise TypeError(f"a window needs a floating-point or complex result, not {dtype}")
    is_named = isinstance(window, tuple | list) and window and isinstance(window[0], str)
    if is_named or not is_array(window):
        window = get_window(window, size)
    weights, _ = read_source(window, dtype)
    if weights.shape != (size,):
        raise ValueError(f"the window has shape {weights.shape}, but frames have size {size}")
    if weights.dtype == dtype and weights.strides == (dtype.itemsize,):
        return apart_from(weights, target)
    return converted(weights, dtype, device=target.device)
