"""`copy`, between any two arrays."""

from typing import Any, TypeVar

import numpy as np

from ..core import dtypes
from ..core.arguments import as_flag, as_number, as_real, unknown_name
from ..core.dtypes import DType
from ..core.entry import hidden_from_dynamo, in_default_mode, is_default_mode
from ..core.indexing import broadcast_to_block
from ..core.rounding import as_scalar
from ..core.seeds import Stream, stream_id
from ..core.view import view_of
from ..engine.arrays import locate
from ..engine.calls import NO_KEY, copy_view, run
from ..engine.keys import as_seeding
from ..engine.sources import as_source, is_array
from ..formulas import copies
from ..formulas.formula import COPY, Formula, Operand, Program

Destination = TypeVar("Destination")

_ROUNDINGS = ("nearest", "stochastic")
# With one of these on either side, the scale and the shift are applied in float64.
_WIDE = {dtypes.float64, dtypes.complex128, *(x for x in dtypes.INTEGERS if x.itemsize >= 4)}


@hidden_from_dynamo
def copy(
    dst: Destination,
    src: Any,
    *,
    scale: Any = None,
    shift: Any = None,
    rounding: str | None = None,
    saturate: bool = False,
    seed: int | None = None,
    stream: Stream = 0,
    generator: Any = None,
    global_shape: Any = None,
    offset: Any = None,
) -> Destination:
    """Broadcast and cast `src` into `dst` in one pass, on any devices and with any strides.

    Overlap behaves as if `src` were read first. Float to integer truncates and saturates, NaN
    giving 0. Integer to integer wraps. Anything to float rounds once, to nearest even.

    Args:
        dst: Any target of a fill. It is returned.
        src: An array, a number or nested sequences.
        scale: With `shift`, makes the value `fma(src, scale, shift)`. Each is a real number, or an
            array that broadcasts. That is in float64 if `src` or `dst` has that precision or is an
            integer of 32 bits or more, and otherwise in float32.
        shift: See `scale`.
        rounding: `"nearest"` rounds floats to integers half to even. `"stochastic"` rounds to an
            integer or a narrower float at random, up with a probability equal to the distance
            from the lower neighbour.
        saturate: Give the dtype's largest finite value in place of overflow, infinity or wrapping.
        seed: With `stream` and `generator`, seeds stochastic rounding as it does a filler.
        stream: See `seed`.
        generator: See `seed`.
        global_shape: With `offset`, makes `dst` a block of a larger tensor, as in `Filler.fill`.
            It reads only its part of `src`, `scale` and `shift`, and so does a `DTensor`.
        offset: See `global_shape`.

    Examples:
        >>> copy(np.empty(3, np.int32), np.array([np.nan, np.inf, -1.9])).tolist()
        [0, 2147483647, -1]
    """
    if not is_default_mode():
        return in_default_mode(copy, **locals())
    # The defaults need no check.
    if seed is not None or generator is not None or type(stream) is not int or stream:
        seed, stream = as_seeding(seed, stream, generator)
    only_casts = rounding is None and saturate is False and scale is None and shift is None
    if (
        only_casts
        and type(dst) is np.ndarray
        and type(src) is np.ndarray
        and global_shape is None
        and offset is None
    ):
        # For two whole NumPy arrays, `locate`, `as_source` and `copy_view` come to this, and would
        # double a small copy's time. `run` checks both arrays when it makes the plan.
        run(Program(COPY, (src,)), dst)  # type: ignore[arg-type]
        return dst
    target, block = locate(dst, global_shape, offset)
    if only_casts:
        source = as_source(src, target.dtype)
        if block:
            source = broadcast_to_block(view_of(source), target.shape, block)
        copy_view(target, source)
        return dst

    if rounding is not None and (not isinstance(rounding, str) or rounding not in _ROUNDINGS):
        raise unknown_name("rounding", str(rounding), _ROUNDINGS)
    source = as_source(src)
    dtypes.check_cast(target.dtype, source.dtype)
    arguments: tuple[Any, ...] = (source,)
    if scale is not None or shift is not None:
        is_wide = target.dtype in _WIDE or dtypes.native(source.dtype) in _WIDE
        working = dtypes.float64 if is_wide else dtypes.float32
        # Adding -0 changes nothing, not even the sign of a zero.
        arguments += (
            _as_scale_or_shift(scale, 1, "scale", working),
            _as_scale_or_shift(shift, -0.0, "shift", working),
        )
    formula = Formula(copies.computed, (target.dtype, rounding, as_flag(saturate, "saturate")))
    key = generator if seed is None else (seed, stream_id(stream))
    run(Program(formula, arguments), target, block, key if rounding == "stochastic" else NO_KEY)
    return dst


def _as_scale_or_shift(value: Any, default: float, name: str, working: DType) -> Any:
    """Return `copy`'s scale or shift as the formula's argument: a scalar, or an operand."""
    if type(value) is not float and is_array(value):
        array = as_source(value)
        if array.dtype.kind == "c":
            raise TypeError(f"{name} must be real, not {array.dtype}")
        return Operand(array, working)
    number = default if value is None else as_number(value, name)
    if isinstance(number, complex):
        raise TypeError(f"{name} must be real, not {number}")
    is_nan = number != number
    return as_scalar(number if is_nan else as_real(number, name), working)
