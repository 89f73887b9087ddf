"""Where the local shard of a torch `DTensor` lies in the global tensor."""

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
    view = torch_views.view_of_tensor(torch_internals.local_tensor(tensor))
    view.owner.array += (tensor,)
    return view, block_of_shard(tensor)


def block_of_shard(tensor: Any) -> Block:
    mesh, global_shape = tensor.device_mesh, tuple(tensor.shape)
    shape, offset = list(global_shape), [0] * len(global_shape)
    coordinate = mesh.get_coordinate()
    for axis, mesh_axes in cuts_of(tensor).items():
        for mesh_axis in mesh_axes if coordinate is not None else ():
            piece = -(-shape[axis] // mesh.size(mesh_axis))
            start = min(piece * coordinate[mesh_axis], shape[axis])
            offset[axis] += start
            shape[axis] = min(piece, shape[axis] - start)
    local_shape = tuple(torch_internals.local_tensor(tensor).shape)
    if coordinate is None or (0 in local_shape and 0 in shape):
        return Block(global_shape, tuple(offset))
    if local_shape != tuple(shape):
        raise ValueError(
            f"the DTensor's local shard has shape {local_shape}, but its placements give {tuple(shape)}"
        )
    return as_block(local_shape, global_shape, offset)


def cuts_of(tensor: Any) -> dict[int, list[int]]:
    """The mesh axes that cut each of the tensor's axes, in the order that they do.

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
        sizes = map(tensor.device_mesh.size, order)
        pieces = list(itertools.accumulate(sizes, operator.mul, initial=1))
        if pieces_before not in pieces:
            raise ValueError(
                f"cannot fill a DTensor placed as {tensor.placements!r}: its shard is not one block"
            )
        order.insert(pieces.index(pieces_before), mesh_axis)
    return cuts
