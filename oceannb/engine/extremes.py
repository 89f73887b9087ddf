"""The least and the greatest of an array's values, found on its own device."""

from ..core.arguments import Real
from ..core.dtypes import float32, is_narrow_float, native
from ..core.indexing import unstretched
from ..core.view import CPU, View
from . import pending
from .calls import copied


def extremes_in(view: View) -> tuple[Real, ...]:
    """None if it is empty, and NaN if it has one."""
    own = unstretched(view)
    if not own.size:
        return ()
    pending.begin_read(own)
    is_narrow = is_narrow_float(native(own.dtype))
    if is_narrow or own.device != CPU:
        own = copied(own, CPU, float32 if is_narrow else None)
    values = own.as_ndarray()
    return values.min().item(), values.max().item()
