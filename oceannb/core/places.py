"""Where a view lies in a storage, and where two views meet. All counts are in elements."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .layouts import dense_strides
from .shapes import Shape


class Place(NamedTuple):
    """In the order of `as_strided`'s arguments. No stride is negative."""

    shape: Shape
    strides: Shape
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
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
        return self.offset < other.end and other.offset < self.end

    def part(self, corner: Shape, shape: Shape) -> "Place":
        return Place(shape, self.strides, self.offset + _dot(corner, self.strides))

    def broadcast(self, shape: Shape) -> "Place":
        own = [stride * (size > 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return Place(shape, (*[0] * (len(shape) - len(own)), *own), self.offset)

    def unbroadcast(self) -> "Place":
        sizes = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple([size if stride else 1 for size, stride in sizes]))


def place_of(tensor: Any) -> Place:
    return Place(tuple(tensor.shape), tensor.stride(), tensor.storage_offset())


def _dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(map(operator.mul, first, second))


def packed(place: Place) -> tuple[Place, Place]:
    """A *region* that holds its elements, and its place among the region's own, laid end to end.

    A region is nested, with the fewest axes, from the coarsest to the finest.
    """
    own = place.unbroadcast()
    if not own.is_nested:
        return Place((own.end - own.offset,), (1,), own.offset), place._replace(offset=0)
    sizes: list[int] = []
    steps: list[int] = []
    strides, count = list(place.strides), 1
    for axis in sorted(range(len(strides)), key=strides.__getitem__):
        if (size := own.shape[axis]) > 1:
            if sizes and sizes[0] * steps[0] == strides[axis]:
                sizes[0] *= size
            else:
                sizes, steps = [size, *sizes], [strides[axis], *steps]
            strides[axis], count = count, count * size
    region = Place(tuple(sizes) or (1,), tuple(steps) or (1,), place.offset)
    return region, Place(place.shape, tuple(strides), 0)


def pieces(region: Place, view: Place, steps: Shape = ()) -> Iterator[tuple[Shape, Place]]:
    """The boxes of a view that lie in a region: each one's corner, and its place in a copy of it.

    The copy is packed, unless `steps` are its strides. The view is cut until each box is wholly in
    the region or wholly out of it.
    """
    if not region.may_meet(view):
        return
    steps = steps or dense_strides(region.shape, 1)
    if region.strides[-1:] != (1,):  # so that every offset has an index
        region, steps = Place((*region.shape, 1), (*region.strides, 1), region.offset), (*steps, 1)
    rank = len(region.shape)
    # The measures of `_measures` must lie from 0 to these.
    limits = [region.end - region.offset, *region.strides, *region.shape]
    slopes = list(zip(*[_measures(stride, region) for stride in view.strides], strict=True))
    slopes = slopes or [()] * len(limits)
    boxes = [((0,) * len(view.shape), view.shape)]
    while boxes:
        corner, shape = boxes.pop()
        starts = _measures(view.part(corner, shape).offset - region.offset, region)
        moves = [size - 1 for size in shape]
        for start, slope, limit in zip(starts, slopes, limits, strict=True):
            last = start + _dot(moves, slope)
            if last < 0 or start >= limit:
                break
            if start < 0 or last >= limit:
                rise, axis = max((x, k) for k, x in enumerate(slope) if moves[k])
                cut = min(-((start - limit * (start >= 0)) // rise), moves[axis])
                boxes.append(
                    (_with(corner, axis, corner[axis] + cut), _with(shape, axis, shape[axis] - cut))
                )
                boxes.append((corner, _with(shape, axis, cut)))
                break
        else:
            strides = tuple([_dot(slope, steps) for slope in zip(*slopes[-rank:], strict=True)])
            yield corner, Place(shape, strides, _dot(starts[-rank:], steps))


def _measures(offset: int, region: Place) -> list[int]:
    """The offset, what is left of it after each of the region's axes, and its index on each.

    While none of the first two kinds passes its limit, all are linear in a view's indices.
    """
    rests, indices = [offset], []
    for stride in region.strides:
        index, rest = divmod(rests[-1], stride)
        rests.append(rest)
        indices.append(index)
    return rests + indices


def _with(numbers: Shape, axis: int, number: int) -> Shape:
    return (*numbers[:axis], number, *numbers[axis + 1 :])


def shared_by(first: Place, second: Place) -> int:
    """How many elements two nested places have in common."""
    if not first.may_meet(second):
        return 0
    return sum(place.size for _, place in pieces(packed(first)[0], second))
