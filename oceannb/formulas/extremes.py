"""One pass of a parallel reduction to the least or the greatest item of an array."""

from ..core.dtypes import DType
from .casts import number_in
from .formula import Fetch, Sample
from .values import Value, minimum, repeat, where


def extreme(
    sample: Sample,
    dtype: DType,
    row: Fetch,
    is_greatest: Value,
    last: Value,
    step: Value,
    count: Value,
) -> Value:
    """Return the greatest or the least of `count` items of a row, or NaN if one of them is NaN.

    The position is the first item's byte offset in the row, and the others follow `step` bytes
    apart. An offset beyond `last` reads the item at `last` again.
    """

    def item(k: Value | int) -> Value:
        offset = minimum(sample.position + step * k, last)
        return number_in(row(offset), dtype)

    def keep_best(k: Value, best: Value) -> Value:
        x = item(k)
        is_better = where(is_greatest != 0, x > best, x < best)
        return where(is_better | (x != x), x, best)

    return repeat(count, keep_best, item(0))
