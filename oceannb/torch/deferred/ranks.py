"""What the ranks of a mesh compare, so that their shards are those of one model.

They compare marks, the checksums of histories. One all-reduce of the maximum, over each mark and
its negative, gives every rank both the greatest and the least.
"""

from typing import Any

import torch
import torch.distributed as dist

from . import hooks
from .history import mark_of
from .storages import contents_of, source_of
from .tensors import is_deferred, local_part

_SEEDED_APART = (
    "the ranks of a mesh were seeded differently, so their shards would not be of one model; "
    "seed them alike before deferred_init"
)
_ABOVE_ALL_MARKS = 1 << 32


def hold_the_same(tensors: list[Any], mesh: Any, axis: int) -> bool:
    """Return whether the ranks along a mesh's axis have equal records of these tensors.

    If not, torch must send the values. A GPU's backend cannot send from the CPU, so that raises.
    """
    with hooks.unobserved():
        mark = mark_of([source_of(x) if is_deferred(x) else x for x in tensors])
        extremes = torch.tensor([mark, -mark], device=mesh.device_type)
        dist.all_reduce(extremes, dist.ReduceOp.MAX, mesh.get_group(axis))
    is_same = extremes.tolist() == [mark, -mark]
    if not is_same and mesh.device_type != "cpu":
        raise ValueError(_SEEDED_APART)
    return is_same


def compare_builds(named: list[tuple[str, Any]]) -> None:
    """Raise on all ranks if their builds gave any of these `DTensor`s different values.

    A shard that has been overwritten since, as by a checkpoint, has no mark and agrees with any.
    """
    by_mesh: dict[Any, dict[str, int]] = {}
    for name, tensor in named:
        if tensor.device_mesh.get_coordinate() is not None:
            mark = contents_of(local_part(tensor)).build_mark
            by_mesh.setdefault(tensor.device_mesh, {})[name] = mark
    differing: list[str] = []
    for mesh, marks in by_mesh.items():
        # A missing mark, which is 0, must count as neither the greatest nor the least.
        rows = [(mark, -(mark or _ABOVE_ALL_MARKS)) for mark in marks.values()]
        # One more row tells the ranks of this mesh what was found on an earlier one.
        names = [*marks, "a tensor of another mesh"]
        rows.append((1 if differing else 0, 0))
        extremes = torch.tensor(rows, device=mesh.device_type)
        for group in mesh.get_all_groups():
            dist.all_reduce(extremes, dist.ReduceOp.MAX, group)
        for name, (greatest, negated_least) in zip(names, extremes.tolist(), strict=True):
            if greatest > -negated_least:
                differing.append(name)
    if differing:
        raise ValueError(f"cannot materialize {differing[0]}: {_SEEDED_APART}")
