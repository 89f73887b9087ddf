"""Where the local shard of a torch `DTensor` lies in the global tensor."""

import sys
from typing import Any

from ..core.shapes import Block, as_block
from ..core.view import View
from . import torch_tensors


def is_dtensor(array: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(array, module.DTensor)


def local_block(tensor: Any) -> tuple[View, Block]:
    module = sys.modules["torch.distributed.tensor"]
    mesh, whole = tensor.device_mesh, tuple(tensor.shape)
    view = torch_tensors.view_of(tensor._local_tensor)
    view.owner.array += (tensor,)
    shape, offset = list(whole), [0] * len(whole)
    coordinate = mesh.get_coordinate()
    for mesh_axis, placement in enumerate(tensor.placements):
        # Subclasses of Shard interleave their pieces.
        if type(placement) not in (module.Shard, module.Replicate):
            raise ValueError(
                f"cannot fill a DTensor placed as {placement!r}; only Shard and Replicate work"
            )
        if type(placement) is module.Shard and coordinate is not None:
            size = shape[placement.dim]
            piece = -(-size // mesh.size(mesh_axis))
            start = min(piece * coordinate[mesh_axis], size)
            offset[placement.dim] += start
            shape[placement.dim] = min(piece, size - start)
    if view.size == 0 and (coordinate is None or 0 in shape):
        return view, Block(whole, tuple(offset))
    if view.shape != tuple(shape):
        raise ValueError(
            f"the DTensor's local shard has shape {view.shape}, "
            f"but its placements give {tuple(shape)}"
        )
    return view, as_block(view.shape, whole, offset)
