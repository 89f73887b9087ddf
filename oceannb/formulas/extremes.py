"""A step toward the least and the greatest of an array."""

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
    """Of `count` items that lie `step` bytes apart, and no farther than `last`. NaN wins.

    The position is the first item's distance from the start of the row.
    """

    def item(k: Value | int) -> Value:
        return number_in(row(minimum(sample.position + step * k, last)), dtype)

    def kept(k: Value, best: Value) -> Value:
        x = item(k)
        return where(where(is_greatest != 0, x > best, x < best) | (x != x), x, best)

    return repeat(count, kept, item(0))
