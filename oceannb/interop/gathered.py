"""Makes writes through a `DTensor`'s gathered views reach the `DTensor`.

An index on a sharded axis, as in `w[:5]`, returns a *gathered view*: a copy that passes for a view
of its *base*, `w`. torch loses what is written to it. So each write goes between `refresh` and
`write_back`. For oceannb's own writes, `open_for_writing` and the engine see to that. The patch
calls the two itself, around torch's operations.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..core.places import Place, pieces, place_of
from ..core.shapes import Block, Shape
from ..core.view import View
from . import dtensors, torch_internals
from .torch_internals import local_tensor
from .torch_views import LastingLender


class Origin(NamedTuple):
    """Where a gathered view came from. `view(base)` gathers it again."""

    base: Any
    view: Callable[[Any], Any]


class GatheredLender(LastingLender):
    """The lender of a gathered view, by which the engine knows to call `write_back`.

    `copy_view` always calls it, but `run` does so only if it is given the target's block. It may
    issue collectives, so every rank must write the target in one call, even if its shard is empty.
    """

    __slots__ = ()

    def write_back(self) -> None:
        write_back(self.array[-1])


def open_for_writing(dtensor: Any) -> tuple[View, Block]:
    """Return any `DTensor`'s local shard as a target, and where that lies in the global tensor.

    A gathered view is refreshed first, and its target gets a `GatheredLender`.
    """
    target, block = dtensors.local_block(dtensor)
    if refresh(dtensor):
        target.owner = GatheredLender(target.owner, target)
    return target, block


@functools.cache  # there is just one, made once torch is loaded
def _origins() -> Any:
    """Return the views taken under the patch, each with its `Origin`, or None for a true view."""
    from torch.utils.weak import WeakIdKeyDictionary

    return WeakIdKeyDictionary()


def origin_of(tensor: Any) -> Origin | None:
    """Return where a gathered view came from, or None for any other tensor."""
    if not dtensors.is_dtensor(tensor):
        return None
    if noted := _origins().get(tensor):
        return noted
    base, view = torch_internals.base_and_view(tensor)
    is_gathered = dtensors.is_dtensor(base) and _is_copy(tensor, base)
    return Origin(torch_internals.without_autograd(base), view) if is_gathered else None


def note_view(result: Any, tensor: Any, view: Callable[[Any], Any]) -> None:
    """Remember that `result` is `view(tensor)`. torch forgets at `.data`, and in inference mode."""
    if origin := origin_of(tensor):
        _origins()[result] = Origin(origin.base, lambda base: view(origin.view(base)))
    elif _is_copy(result, tensor):
        _origins()[result] = Origin(torch_internals.without_autograd(tensor), view)
    elif torch_internals.is_part_of_its_storage(result) and not _may_be_copy(tensor):
        # A view of the whole tensor needs no note. It must not get one either, since a module's
        # cast cannot swap a parameter that has a weak reference.
        _origins()[result] = None


def _is_copy(view: Any, base: Any) -> bool:
    return not torch_internals.share_local_memory(view, base) and _has_memory(base)


def _has_memory(tensor: Any) -> bool:
    """Return whether this rank holds real values of a `DTensor`."""
    is_held_here = tensor.device_mesh.get_coordinate() is not None
    return is_held_here and not tensor.is_meta and not torch_internals.is_fake(tensor)


def _may_be_copy(tensor: Any) -> bool:
    """Return whether a `DTensor` with no known origin might still be a gathered view.

    There is no way to be sure, since a gathered view looks just like a view of a replicated tensor.
    """
    base, _ = torch_internals.base_and_view(tensor)
    root = base if dtensors.is_dtensor(base) else tensor
    is_true_view = root in _origins() and _origins()[root] is None
    if is_true_view or not any(placement.is_replicate() for placement in root.placements):
        return False
    return _has_memory(root) and torch_internals.has_lost_its_base(root)


def refresh(tensor: Any) -> bool:
    """Gather a view again if its base has changed since it was taken. Call this before a write.

    Any `DTensor` may be passed, and the result says whether it is a gathered view. If it is, this
    issues collectives, so all ranks must make the same calls in the same order.
    """
    origin = origin_of(tensor)
    if origin is None:
        if _may_be_copy(tensor):
            raise ValueError(
                "this no longer says which DTensor it is part of, and if it is a gathered copy the "
                "write would be lost; index last, as in `w.data[1]`, and outside inference mode, "
                "or take the view inside patch_torch()"
            )
        return False
    is_stale = not all(_has_same_bits(*pair) for pair in _matching_pieces(tensor, origin))
    if _on_any_rank(is_stale, tensor):
        fresh = origin.view(origin.base).redistribute(placements=tensor.placements)
        local_tensor(tensor).detach().copy_(local_tensor(fresh))
    return True


def write_back(tensor: Any) -> None:
    """Copy a gathered view's values into its base, after a write. Any other tensor is ignored.

    Like `refresh`, this may issue collectives.
    """
    if origin := origin_of(tensor):
        for base_piece, copy_piece in _matching_pieces(tensor, origin):
            base_piece.copy_(copy_piece)


def _has_same_bits(first: Any, second: Any) -> bool:
    """Compare two tensors as integers where one is wide enough, so that NaN equals itself."""
    torch = sys.modules["torch"]
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    dtype = integers.get(first.itemsize, first.dtype)
    return torch.equal(first.view(dtype), second.view(dtype))


def _on_any_rank(flag: bool, tensor: Any) -> bool:
    """Return whether the flag is true on any rank of the tensor's mesh. This is a collective."""
    torch = sys.modules["torch"]
    flags = torch.tensor([int(flag)], device=tensor.device)
    for group in tensor.device_mesh.get_all_groups():
        torch.distributed.all_reduce(flags, group=group)
    return bool(flags)


def _matching_pieces(tensor: Any, origin: Origin) -> Iterator[tuple[Any, Any]]:
    """Yield pieces of this rank's shard of the base, each with its piece of the gathered view.

    The shard and the view are both placed in a dense meta tensor that stands for the whole base.
    The pieces are where the two meet in it.
    """
    torch = sys.modules["torch"]
    base = origin.base
    meta_base = torch.empty_like(torch.empty_strided(base.shape, base.stride(), device="meta"))
    values, values_place = _values_in_base(tensor, origin, meta_base)
    shard = local_tensor(base)
    if not values.numel() or not shard.numel():
        return

    region, shard_strides = _shard_as_region(base, meta_base)
    for corner, place in pieces(region, values_place, shard_strides):
        start = shard.storage_offset() + place.offset
        base_piece = shard.as_strided(place.shape, place.strides, start)
        copy_piece = values.as_strided(*place_of(values).part(corner, place.shape))
        yield base_piece, copy_piece


def _values_in_base(tensor: Any, origin: Origin, meta_base: Any) -> tuple[Any, Place]:
    """Return the values of a gathered view that this rank needs, and their place in `meta_base`.

    This may issue a collective.
    """
    base = origin.base
    meta_view = origin.view(meta_base.to(base.dtype))
    if (meta_view.shape, meta_view.dtype) != (tensor.shape, base.dtype):
        raise ValueError("cannot write to a gathered view of a DTensor as another dtype or shape")
    view_place = place_of(meta_view)

    is_cut_as_base_is = _cuts_in_memory(tensor, meta_view) <= _cuts_in_memory(base, meta_base)
    if not is_cut_as_base_is:  # other ranks hold what this one needs
        return torch_internals.without_autograd(tensor).full_tensor(), view_place
    values = local_tensor(tensor).detach()
    return values, view_place.part(dtensors.block_of_shard(tensor).offset, tuple(values.shape))


def _shard_as_region(base: Any, meta_base: Any) -> tuple[Place, Shape]:
    """Return this rank's shard as a region of `meta_base`, and its own strides along those axes.

    A region's axes are those longer than 1, from the largest stride down.
    """
    shard = local_tensor(base)
    place = place_of(meta_base).part(dtensors.block_of_shard(base).offset, tuple(shard.shape))
    long_axes = [axis for axis in range(base.ndim) if place.shape[axis] > 1]
    axes = sorted(long_axes, key=meta_base.stride)[::-1]
    region = Place(tuple(map(shard.size, axes)), tuple(map(meta_base.stride, axes)), place.offset)
    return region, tuple(map(shard.stride, axes))


def _cuts_in_memory(tensor: Any, meta: Any) -> set[tuple[int, ...]]:
    """Describe each sharded axis by its size and stride in `meta`, and the mesh axes that cut it.

    Unlike the numbers of the axes, these can be compared between a view and its base.
    """
    cuts = dtensors.cuts_of(tensor).items()
    return {(meta.shape[axis], meta.stride(axis), *mesh_axes) for axis, mesh_axes in cuts}
