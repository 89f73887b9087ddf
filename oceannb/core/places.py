"""Where a view lies in a storage, and where two views meet. All counts are in elements.

A *place* is a view's shape, strides and offset. It is *nested* if each axis steps past all that the
finer axes reach, as in any slice or transpose of a dense array. A *region* is a nested place whose
axes run from the coarsest to the finest. A *box* is a range of indices along each of a view's axes,
and its *corner* is its first index.
"""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .layouts import dense_strides
from .shapes import Shape


class Place(NamedTuple):
    """A view's geometry, in the order of `as_strided`'s arguments. No stride is negative."""

    shape: Shape
    strides: Shape
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        """The offset just past the last element."""
        return self.offset + _dot(self.shape, self.strides) - sum(self.strides) + 1

    @property
    def is_nested(self) -> bool:
        """Whether each axis steps past all the finer ones, so that no element comes twice."""
        reach = 0
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and stride <= reach:
                return False
            reach += (size - 1) * stride
        return True

    def may_meet(self, other: "Place") -> bool:
        """Return whether the two ranges of offsets overlap. They may still share no element."""
        return self.offset < other.end and other.offset < self.end

    def part(self, corner: Shape, shape: Shape) -> "Place":
        """Return the place of one box of this view."""
        return Place(shape, self.strides, self.offset + _dot(corner, self.strides))

    def broadcast(self, shape: Shape) -> "Place":
        axes = zip(self.shape, self.strides, strict=True)
        strides = [stride if size > 1 else 0 for size, stride in axes]
        leading = [0] * (len(shape) - len(strides))
        return Place(shape, (*leading, *strides), self.offset)

    def unbroadcast(self) -> "Place":
        """Return this place with each axis of stride 0 cut to one element."""
        axes = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple([size if stride else 1 for size, stride in axes]))


def place_of(tensor: Any) -> Place:
    return Place(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())


def _dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(map(operator.mul, first, second))


def packed(place: Place) -> tuple[Place, Place]:
    """Return a region that holds a view's elements, and the view's place in a dense copy of it.

    The region has the fewest axes that it can. If the view's axes interleave or overlap, it is the
    whole range from the view's first element to its last, and may hold other elements too.
    """
    distinct = place.unbroadcast()
    if not distinct.is_nested:
        whole_range = Place((distinct.end - distinct.offset,), (1,), distinct.offset)
        return whole_range, place._replace(offset=0)
    sizes: list[int] = []  # the region's, with each coarser axis put in front
    strides: list[int] = []
    strides_in_copy = list(place.strides)
    count = 1
    for axis in sorted(range(len(place.strides)), key=place.strides.__getitem__):
        size, stride = distinct.shape[axis], place.strides[axis]
        if size <= 1:
            continue
        if sizes and sizes[0] * strides[0] == stride:  # this axis continues the previous one
            sizes[0] *= size
        else:
            sizes = [size, *sizes]
            strides = [stride, *strides]
        strides_in_copy[axis] = count
        count *= size
    region = Place(tuple(sizes) or (1,), tuple(strides) or (1,), place.offset)
    return region, Place(place.shape, tuple(strides_in_copy), 0)


def pieces(region: Place, view: Place, copy_strides: Shape = ()) -> Iterator[tuple[Shape, Place]]:
    """Yield the boxes of a view that lie in a region of the same storage.

    Each comes as its corner in the view, and its place in a copy of the region. The copy is dense,
    unless `copy_strides` are given. Here the region is three columns of a 2 x 6 matrix, and the
    view is the run from 2 to 8:

        storage               copy of the region
        0 [1  2  3]  4  5     1 2 3
        6 [7  8  9] 10 11     7 8 9

    >>> for corner, place in pieces(Place((2, 3), (6, 1), 1), Place((7,), (1,), 2)):
    ...     print(corner, place)
    (0,) Place(shape=(2,), strides=(1,), offset=1)
    (5,) Place(shape=(2,), strides=(1,), offset=3)

    No element is visited. The search starts with the whole view as one box, and compares the
    `_coordinates` of a box's first and last elements with their limits, in order. If a coordinate
    is out of range throughout, the box is dropped. If it crosses a limit, the box is cut in two.
    A box whose coordinates all stay in range is a piece.
    """
    if not region.may_meet(view):
        return
    copy_strides = copy_strides or dense_strides(region.shape, 1)
    if region.strides[-1:] != (1,):
        # With a finest axis of stride 1, an offset in a gap has an index that is out of range.
        region = Place((*region.shape, 1), (*region.strides, 1), region.offset)
        copy_strides = (*copy_strides, 1)
    ndim = len(region.shape)
    limits = [region.end - region.offset, *region.strides, *region.shape]
    # slopes[c][axis] is what coordinate c gains with one step along that axis of the view.
    gains_by_axis = [_coordinates(stride, region) for stride in view.strides]
    slopes = list(zip(*gains_by_axis, strict=True)) or [()] * len(limits)

    boxes = [((0,) * len(view.shape), view.shape)]
    while boxes:
        corner, shape = boxes.pop()
        firsts = _coordinates(view.part(corner, shape).offset - region.offset, region)
        last_index = [size - 1 for size in shape]
        for first, slope, limit in zip(firsts, slopes, limits, strict=True):
            last = first + _dot(last_index, slope)
            if last < 0 or first >= limit:
                break
            if first < 0 or last >= limit:
                boundary = 0 if first < 0 else limit
                boxes += _cut(corner, shape, slope, boundary - first)
                break
        else:
            # The last coordinates are the indices in the region, and so in its copy.
            strides = [_dot(gains[-ndim:], copy_strides) for gains in gains_by_axis]
            yield corner, Place(shape, tuple(strides), _dot(firsts[-ndim:], copy_strides))


def _coordinates(offset: int, region: Place) -> list[int]:
    """Divide an offset from a region's start by each of its strides in turn.

    Return the offset, then the remainders, then the quotients, which are its indices in the region.
    With strides (6, 1), the offset 8 has the remainders 2 and 0 and the indices 1 and 2, so the
    result is [8, 2, 0, 1, 2]. An element is in the region if its offset is within the region's
    range and each index is below its axis's size.

    The coordinates of a sum of offsets are the sums of their coordinates, unless a remainder
    reaches its stride and carries, as a digit does. So they are linear over a box with no carry.
    """
    remainders, indices = [offset], []
    for stride in region.strides:
        index, remainder = divmod(remainders[-1], stride)
        remainders.append(remainder)
        indices.append(index)
    return remainders + indices


def _cut(corner: Shape, shape: Shape, slope: Shape, distance: int) -> list[tuple[Shape, Shape]]:
    """Cut a box in two where a coordinate has gained `distance`, along its steepest axis.

    Return the corner and the shape of the later part, and then of the earlier. Neither is empty.
    """
    gain, axis = max((gain, axis) for axis, gain in enumerate(slope) if shape[axis] != 1)
    count = min(-(-distance // gain), shape[axis] - 1)  # the quotient is rounded up
    later_corner = _replaced(corner, axis, corner[axis] + count)
    later_shape = _replaced(shape, axis, shape[axis] - count)
    return [(later_corner, later_shape), (corner, _replaced(shape, axis, count))]


def _replaced(numbers: Shape, axis: int, number: int) -> Shape:
    return (*numbers[:axis], number, *numbers[axis + 1 :])


def shared_by(first: Place, second: Place) -> int:
    """Return how many elements two nested places have in common."""
    if not first.may_meet(second):
        return 0
    region, _ = packed(first)
    return sum(place.size for _, place in pieces(region, second))
