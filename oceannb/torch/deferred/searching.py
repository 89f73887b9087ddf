"""Answers `mask.any()` a piece at a time, so that no whole tensor is ever computed for it.

`trunc_normal_` asks that in a loop, and its answers decide how many keys are taken:

    while (mask := (x < low) | (x > high)).any():
        x = torch.where(mask, torch.empty_like(x).normal_(), x)

An element is still outside only if each of its draws was. So each round's search goes on from
where the last one stopped, and looks at a later draw only where the earlier ones were outside.
"""

import weakref
from typing import Any, NamedTuple

import numpy as np
import torch

from ...core.entry import entry
from ...core.places import Place, packed, place_of
from . import hooks
from .history import Ref, Source, Version, verify
from .replay import CPU, Replay, origin_of
from .storages import contents_of, is_replayable

_PIECE = 1 << 19  # elements
# Box and Muller's radius, for the least uniform of a 32-bit draw and of a 64-bit one.
_MOST_SIGMAS, _MOST_SIGMAS_IN_FLOAT64 = 6.7, 9.5


class _Test(NamedTuple):
    """A mask of the values that lie outside two bounds."""

    values: Ref
    low: float
    high: float


class _Progress(NamedTuple):
    start: int  # of the first piece with an element outside
    outside: Any  # those elements' indices


_stopped: weakref.WeakKeyDictionary[Version, _Progress] = weakref.WeakKeyDictionary()


@entry
def has_any(tensor: Any) -> bool | None:
    """None if the tensor cannot be searched in pieces."""
    version, place = contents_of(tensor).version, place_of(tensor)
    if not version or not place.size or not is_replayable(tensor) or not _is_dense(place):
        return None
    verify(version, set())
    mask = Ref(version, place)
    with hooks.unobserved():
        if test := _test_in(mask):
            return not _is_unreachable(test) and _search_draws(mask, test)
        if place.size <= _PIECE or not Replay(mask, CPU).is_local:
            return None
        size = _piece_size(place)
        return any(_piece(mask, k, k + size).any() for k in range(0, place.size, size))


def _is_dense(place: Place) -> bool:
    return place.is_nested and place.end - place.offset == place.size


def _row_size(place: Place) -> int:
    """A draw of whole rows is one call, where any other run of elements is up to three."""
    strides = [stride for size, stride in zip(place.shape, place.strides, strict=True) if size > 1]
    return max([stride for stride in strides if stride <= _PIECE], default=1)


def _piece_size(place: Place) -> int:
    return _PIECE - _PIECE % _row_size(place)


def _piece(ref: Ref, start: int, stop: int) -> Any:
    count = min(stop, ref.place.size) - start
    return Replay(Ref(ref.version, Place((count,), (1,), ref.place.offset + start)), CPU).run()


def _arguments(source: Source, operation: str) -> list[Any] | None:
    """Those of the call that made all of `source`, if it was this operation."""
    if not isinstance(source, Ref) or source.place != source.version.place:
        return None
    call = source.version.call
    return call.args if call and call.operation == operation and call.is_local else None


def _is_in_line(source: Source, mask: Ref) -> bool:
    """Whether its elements lie in the mask's order, and each can be computed alone."""
    if not isinstance(source, Ref) or source.place[:2] != mask.place[:2]:
        return False
    return source.version.dtype.is_floating_point


def _test_in(mask: Source) -> _Test | None:
    either = _arguments(mask, "bitwise_or.Tensor")
    below = either and _arguments(either[0], "lt.Scalar")
    above = either and _arguments(either[1], "gt.Scalar")
    if not below or not above or not _is_in_line(below[0], mask) or not isinstance(above[0], Ref):
        return None
    return _Test(below[0], below[1], above[1]) if below[0] == above[0] else None


def _is_unreachable(test: _Test) -> bool:
    version, region = origin_of(test.values.version, packed(test.values.place)[0])
    call, drawn = version.call, version.place
    if not call or call.operation != "normal_.default" or not _is_dense(drawn):
        return False
    if region.offset < drawn.offset or region.end > drawn.end:
        return False
    given, defaults = call.args[1:], [0.0, 1.0]
    mean, std = given + defaults[len(given) :]
    sigmas = _MOST_SIGMAS_IN_FLOAT64 if version.dtype == torch.float64 else _MOST_SIGMAS
    reach = sigmas * std + abs(mean) * 1e-6  # the mean is rounded too
    return test.low <= mean - reach and mean + reach <= test.high


def _rounds(mask: Ref, test: _Test) -> tuple[list[Ref], Version | None]:
    """Each round's draw from the first, and the mask of the round before this one."""
    draws, masks, values = [], [], test.values
    while chosen := _arguments(values, "where.self"):
        earlier_mask, new, old = chosen
        if not (_is_in_line(new, mask) and _is_in_line(old, mask)):
            break
        if not new.version.dtype == old.version.dtype == values.version.dtype:
            break
        if _test_in(earlier_mask) != test._replace(values=old):
            break
        draws.append(new)
        masks.append(earlier_mask.version)
        values = old
    return [values, *reversed(draws)], masks[0] if masks else None


def _search_draws(mask: Ref, test: _Test) -> bool | None:
    draws, earlier_mask = _rounds(mask, test)
    progress = _stopped.pop(earlier_mask, None) if earlier_mask else None
    unseen = draws[-1:] if progress else draws
    if not all(Replay(draw, CPU).is_local for draw in unseen):
        return None
    start, outside = progress or (0, None)
    while start < mask.place.size:
        for draw in unseen:
            outside = _outside(draw, test, start, outside)
            if not len(outside):
                break
        else:
            _stopped[mask.version] = _Progress(start, outside)
            return True
        start, outside, unseen = start + _piece_size(mask.place), None, draws
    return False


def _outside(draw: Ref, test: _Test, start: int, among: Any) -> Any:
    """The indices at which a draw is out of bounds: in a whole piece, or among those given."""
    if among is None:
        return start + _indices_outside(_piece(draw, start, start + _piece_size(draw.place)), test)
    row = _row_size(draw.place)
    first, stop = int(among[0]) // row * row, (int(among[-1]) // row + 1) * row
    return among[_indices_outside(_piece(draw, first, stop)[among - first], test)]


def _indices_outside(values: Any, test: _Test) -> Any:
    """NumPy compares several times faster. As torch does, this first rounds the bounds."""
    bounds = torch.tensor([test.low, test.high], dtype=torch.float64).to(values.dtype)
    wide = torch.float64 if values.dtype == torch.float64 else torch.float32
    numbers, (low, high) = values.to(wide).numpy(), bounds.to(wide).numpy()
    return np.flatnonzero((numbers < low) | (numbers > high))
