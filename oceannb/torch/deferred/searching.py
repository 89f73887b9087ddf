"""Answers `mask.any()` a piece at a time, so that no whole tensor is ever computed for it.

`trunc_normal_` asks that in a loop, and its answers decide how many keys are taken:

    while (mask := (x < low) | (x > high)).any():
        x = torch.where(mask, torch.empty_like(x).normal_(), x)

That loop is recognised in the mask's history, and each pass of it is a *round*. An element is still
outside the bounds only if each of its draws was. So each round's search goes on from where the last
one stopped, and looks at a later draw only where the earlier ones were outside.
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

_PIECE = 1 << 19  # the most elements that are computed at once
# No normal draw is further from its mean. These bound Box and Muller's radius, for the least
# uniform of a 32-bit draw and of a 64-bit one.
_MOST_SIGMAS = 6.7
_MOST_SIGMAS_IN_FLOAT64 = 9.5


class _BoundsTest(NamedTuple):
    """The mask `(values < low) | (values > high)`."""

    values: Ref
    low: float
    high: float


class _Progress(NamedTuple):
    """Where a round's search stopped."""

    start: int  # of the first piece that has elements outside the bounds
    outside: Any  # those elements' indices in the whole


_progress_by_mask: weakref.WeakKeyDictionary[Version, _Progress] = weakref.WeakKeyDictionary()


@entry
def has_any(tensor: Any) -> bool | None:
    """Return `tensor.any()` for a deferred tensor, or None if it is not searched in pieces."""
    version = contents_of(tensor).version
    place = place_of(tensor)
    if not version or not place.size or not is_replayable(tensor) or not _is_dense(place):
        return None
    verify(version, set())
    mask = Ref(version, place)
    with hooks.unobserved():
        if test := _as_bounds_test(mask):
            return False if _is_out_of_reach(test) else _search_draws(mask, test)
        if place.size <= _PIECE or not Replay(mask, CPU).is_local:
            return None
        size = _piece_size(place)
        return any(_compute_run(mask, k, k + size).any() for k in range(0, place.size, size))


def _is_dense(place: Place) -> bool:
    return place.is_nested and place.end - place.offset == place.size


def _row_size(place: Place) -> int:
    """Return the size of the largest rows that fit in a piece.

    Pieces are whole rows, which are drawn in one call. Any other run may take up to three.
    """
    strides = [stride for size, stride in zip(place.shape, place.strides, strict=True) if size > 1]
    return max([stride for stride in strides if stride <= _PIECE], default=1)


def _piece_size(place: Place) -> int:
    return _PIECE - _PIECE % _row_size(place)


def _compute_run(ref: Ref, start: int, stop: int) -> Any:
    """Return a dense view's elements from `start` to `stop`, counted in the order of memory."""
    count = min(stop, ref.place.size) - start
    return Replay(Ref(ref.version, Place((count,), (1,), ref.place.offset + start)), CPU).run()


def _arguments_of(source: Source, operation: str) -> list[Any] | None:
    """Return the arguments of the local call of `operation` that made all of a source, if any."""
    if not isinstance(source, Ref) or source.place != source.version.place:
        return None
    call = source.version.call
    return call.args if call and call.operation == operation and call.is_local else None


def _lines_up_with(source: Source, mask: Ref) -> bool:
    """Return whether a source is a `Ref` to floats, with the mask's shape and strides."""
    if not isinstance(source, Ref):
        return False
    is_alike = source.place.shape == mask.place.shape and source.place.strides == mask.place.strides
    return is_alike and source.version.dtype.is_floating_point


def _as_bounds_test(mask: Source) -> _BoundsTest | None:
    """Return the test that made a mask, or None if it was made in any other way."""
    halves = _arguments_of(mask, "bitwise_or.Tensor")
    if not halves:
        return None
    below = _arguments_of(halves[0], "lt.Scalar")
    above = _arguments_of(halves[1], "gt.Scalar")
    if not below or not above:
        return None
    values, low = below
    other_values, high = above
    if _lines_up_with(values, mask) and isinstance(other_values, Ref) and values == other_values:
        return _BoundsTest(values, low, high)
    return None


def _is_out_of_reach(test: _BoundsTest) -> bool:
    """Return whether the values are one normal draw, which cannot reach either bound."""
    region, _ = packed(test.values.place)
    version, region = origin_of(test.values.version, region)
    call, drawn = version.call, version.place
    if not call or call.operation != "normal_.default" or not _is_dense(drawn):
        return False
    if region.offset < drawn.offset or region.end > drawn.end:
        return False
    parameters = call.args[1:]
    defaults = [0.0, 1.0]
    mean, std = parameters + defaults[len(parameters) :]
    sigmas = _MOST_SIGMAS_IN_FLOAT64 if version.dtype == torch.float64 else _MOST_SIGMAS
    reach = sigmas * std + abs(mean) * 1e-6  # the mean is rounded too
    return test.low <= mean - reach and mean + reach <= test.high


def _rounds(mask: Ref, test: _BoundsTest) -> tuple[list[Ref], Version | None]:
    """Return each round's draw, from the first, and the previous round's mask if there is one."""
    redraws, masks = [], []  # the latest first
    values = test.values
    while arguments := _arguments_of(values, "where.self"):
        earlier_mask, new, old = arguments
        if not (_lines_up_with(new, mask) and _lines_up_with(old, mask)):
            break
        if not new.version.dtype == old.version.dtype == values.version.dtype:
            break
        if _as_bounds_test(earlier_mask) != test._replace(values=old):
            break
        redraws.append(new)
        masks.append(earlier_mask.version)
        values = old
    return [values, *reversed(redraws)], masks[0] if masks else None


def _search_draws(mask: Ref, test: _BoundsTest) -> bool | None:
    """Return whether any element is outside in every round, or None if a draw is not local."""
    draws, previous_mask = _rounds(mask, test)
    progress = _progress_by_mask.pop(previous_mask, None) if previous_mask else None
    # In the piece where the previous round stopped, only the latest draw is still to be checked.
    unchecked = draws[-1:] if progress else draws
    if not all(Replay(draw, CPU).is_local for draw in unchecked):
        return None
    start, outside = progress or _Progress(0, None)
    while start < mask.place.size:
        for draw in unchecked:
            outside = _still_outside(draw, test, start, outside)
            if not len(outside):
                break
        else:
            _progress_by_mask[mask.version] = _Progress(start, outside)
            return True
        start += _piece_size(mask.place)
        outside = None
        unchecked = draws
    return False


def _still_outside(draw: Ref, test: _BoundsTest, start: int, candidates: Any) -> Any:
    """Return those of the candidate indices at which a draw is outside the bounds.

    If `candidates` is None, they are all of the piece that begins at `start`.
    """
    if candidates is None:
        piece = _compute_run(draw, start, start + _piece_size(draw.place))
        return start + _indices_outside(piece, test)
    row = _row_size(draw.place)
    first = int(candidates[0]) // row * row
    stop = (int(candidates[-1]) // row + 1) * row
    values = _compute_run(draw, first, stop)[candidates - first]
    return candidates[_indices_outside(values, test)]


def _indices_outside(values: Any, test: _BoundsTest) -> Any:
    """Return the indices of the values that are outside the bounds.

    The bounds are first rounded to the values' dtype, as torch rounds them. NumPy then does the
    comparing, at which it is several times faster.
    """
    bounds = torch.tensor([test.low, test.high], dtype=torch.float64).to(values.dtype)
    wide = torch.float64 if values.dtype == torch.float64 else torch.float32
    numbers = values.to(wide).numpy()
    low, high = bounds.to(wide).numpy()
    return np.flatnonzero((numbers < low) | (numbers > high))
