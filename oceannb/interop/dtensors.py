"""Works out where the local shard of a torch `DTensor` lies in the global tensor."""

import itertools
import operator
import sys
from typing import Any

from ..core.shapes import Block, as_block
from ..core.view import View
from . import torch_internals, torch_views


def is_dtensor(array: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(array, module.DTensor)


def local_block(tensor: Any) -> tuple[View, Block]:
    """Return a view of this rank's shard, and where it lies."""
    view = torch_views.view_of_tensor(torch_internals.local_tensor(tensor))
    view.owner.array += (tensor,)  # autograd must hear of a write to the `DTensor` too
    return view, block_of_shard(tensor)


def block_of_shard(tensor: Any) -> Block:
    """Return where this rank's shard lies, and raise if its shape contradicts the placements."""
    mesh = tensor.device_mesh
    coordinate = mesh.get_coordinate()  # None on a rank that is not in the mesh
    global_shape = tuple(tensor.shape)
    shape = list(global_shape)
    offset = [0] * len(global_shape)
    cuts = cuts_of(tensor)
    if coordinate is None:
        return Block(global_shape, tuple(offset))
    for axis, mesh_axes in cuts.items():
        for mesh_axis in mesh_axes:
            # As in `torch.chunk`, pieces are rounded up, so the last ones may be short or empty.
            piece = -(-shape[axis] // mesh.size(mesh_axis))
            start = min(piece * coordinate[mesh_axis], shape[axis])
            offset[axis] += start
            shape[axis] = min(piece, shape[axis] - start)
    local_shape = tuple(torch_internals.local_tensor(tensor).shape)
    if 0 in local_shape and 0 in shape:  # an empty shard need not have the expected shape
        return Block(global_shape, tuple(offset))
    if local_shape != tuple(shape):
        raise ValueError(
            f"the DTensor's local shard has shape {local_shape}, "
            f"but its placements give {tuple(shape)}"
        )
    return as_block(local_shape, global_shape, offset)


def cuts_of(tensor: Any) -> dict[int, list[int]]:
    """Return, for each sharded axis, the mesh axes that cut it, in the order that they do.

    That is left to right, except that FSDP2 cuts what tensor parallelism has cut already.
    """
    cuts: dict[int, list[int]] = {}
    for mesh_axis, placement in reversed(list(enumerate(tensor.placements))):
        if placement.is_replicate():
            continue
        pieces_before = torch_internals.pieces_before(placement)
        if pieces_before is None:
            raise ValueError(f"cannot fill a DTensor placed as {placement!r}, which is no shard")
        order = cuts.setdefault(placement.dim % tensor.ndim, [])
        # This cut goes after the cuts that together make `pieces_before` pieces.
        sizes = map(tensor.device_mesh.size, order)
        pieces = list(itertools.accumulate(sizes, operator.mul, initial=1))
        if pieces_before not in pieces:
            raise ValueError(
                f"cannot fill a DTensor placed as {tensor.placements!r}: its shard is not one block"
            )
        order.insert(pieces.index(pieces_before), mesh_axis)
    return cuts
