"""`take`, which picks elements or slices by index."""

from collections.abc import Callable
from typing import Any

from ..core.arguments import unknown_name
from ..core.dtypes import int64, native, uint64
from ..core.entry import entry
from ..core.shapes import as_axis
from ..core.view import View
from ..engine.calls import apart_from, run
from ..engine.extremes import extremes_in
from ..engine.sources import read_source
from ..formulas import copies
from ..formulas.formula import Formula, Operand, Program
from ..tensors.outputs import output_for
from ..tensors.tensor import Tensor, wrap

_MODES: dict[str, Callable[..., Any]] = {
    "raise": copies.taken,
    "wrap": copies.taken_wrapped,
    "clip": copies.taken_clipped,
}


@entry
def take(
    array: Any,
    indices: Any,
    axis: int | None = None,
    *,
    mode: str = "raise",
    dtype: Any = None,
    out: Any = None,
) -> Tensor:
    """Pick by index, as NumPy's `take` does. Without an axis, indices are row-major positions.

    An index out of range raises, unless `mode` is `"wrap"`, which takes it modulo the axis's size,
    or `"clip"`, which takes the nearer end, and so 0 for any negative index.
    With `dtype` or `out`, the values are cast as in `copy`.

    Examples:
        >>> take([[1, 2], [3, 4], [5, 6]], [2, -3], axis=0)
        tensor([[5, 6],
                [1, 2]])
    """
    if not isinstance(mode, str) or mode not in _MODES:
        raise unknown_name("mode", str(mode), _MODES)
    source = read_source(array)[0]
    indices = read_source(indices)[0]
    if axis is None or not source.shape:
        source = wrap(source).flatten()._view
    axis = 0 if axis is None else as_axis(axis, len(source.shape))
    _check_indices(indices, source.shape[axis], mode)
    shape = (*source.shape[:axis], *indices.shape, *source.shape[axis + 1 :])
    result = output_for(shape, native(source.dtype), source, dtype, out)
    take_into(result._view, source, indices, axis, _MODES[mode], is_new=out is None)
    return result


def _check_indices(indices: View, count: int, mode: str) -> None:
    if not indices.size:
        return
    if indices.dtype.kind not in "iub":
        raise TypeError(f"indices must be integers, not {native(indices.dtype)}")
    if mode != "raise" and count:
        return
    for index in map(int, extremes_in(indices)):
        if not -count <= index < count:
            raise IndexError(f"index {index} is out of range for an axis of size {count}")


def take_into(
    target: View,
    source: View,
    indices: View,
    axis: int,
    read: Callable[..., Any],
    is_new: bool = False,
) -> None:
    """Do what `np.take` does, into a target, with indices that have been checked.

    `read` is one of the `taken` formulas of `formulas/copies.py`. `is_new` is as in `apart_from`.
    """
    source = apart_from(source, target, is_new)
    # The anchor is the element at index 0, so it stands still along the axes of the indices.
    strides = (*source.strides[:axis], *[0] * len(indices.shape), *source.strides[axis + 1 :])
    # The indices are broadcast along the source's later axes.
    after = len(source.shape) - axis - 1
    columns = indices.restrided((*indices.shape, *[1] * after), (*indices.strides, *[0] * after))
    arguments = (
        Operand(source.restrided(target.shape, strides), is_anchor=True),
        Operand(columns, uint64 if native(columns.dtype) == uint64 else int64),
        source.shape[axis],
        source.strides[axis],
    )
    run(Program(Formula(read), arguments), target)
