"""Sharded tensors and models, on real ranks, against one process."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh, zeros
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import oceannb as onb

from .support.ranks import run_on_ranks
from .support.sweeps import sweep

F = onb.Filler


def every_placement(ranks):
    line = init_device_mesh("cpu", (ranks,))
    grid = init_device_mesh("cpu", (2, 2) if ranks == 4 else (1, ranks))
    for mesh, shape in itertools.product((line, grid), ((7, 10), (2, 1, 5))):
        for placements in itertools.product((Shard(0), Shard(1), Replicate()), repeat=mesh.ndim):
            yield zeros(shape, device_mesh=mesh, placements=placements)


def fills_and_copies(ranks):
    filler = F.kaiming_normal(seed=1)
    for tensor in every_placement(ranks):
        expected = filler.new(tensor.shape).to_torch()
        assert torch.equal(filler.fill(tensor).full_tensor(), expected), tensor.placements

    line = init_device_mesh("cpu", (ranks,))
    copies = nn.parallel.DistributedDataParallel(two_layers(3))
    onb.initialize(copies, {"*": F.normal(0, 0.02)}, seed=5, unwrap=True)
    assert_same_shards(copies, by_rules(two_layers(3)))
    with pytest.raises(ValueError, match="needs a seed"):
        F.normal().fill(tensor)
    with pytest.raises(ValueError, match="Partial"):
        filler.fill(DTensor.from_local(torch.ones(2, 2), line, [Partial()]))
    with pytest.raises(ValueError, match="not one block"):
        filler.fill(DTensor.from_local(torch.ones(2, 2), line, [_StridedShard(0, split_factor=2)]))
    with pytest.raises(TypeError, match="DTensor"):
        onb.copy(np.empty(tensor.shape), tensor)
    checkpoint = np.arange(70.0).reshape(7, 10)
    tensor = onb.copy(zeros(7, 10, device_mesh=line, placements=[Shard(0)]), checkpoint, scale=2)
    F.arange().add_to(tensor)
    assert tensor.full_tensor().tolist() == (3 * checkpoint).tolist()
    rows = F.orthogonal(seed=1).fill(tensor).full_tensor()
    torch.testing.assert_close(rows @ rows.T, torch.eye(7))


@pytest.mark.parametrize("ranks", sweep([1, 2, 3, 4], 3))
def test_ranks_gather_to_the_same_bits(ranks, tmp_path):
    run_on_ranks(fills_and_copies, ranks, tmp_path)


# The sizes of the mesh's axes: copies, FSDP2's shards, and tensor parallelism's.
MESHES = {
    3: [(1, 3, 1), (1, 1, 3)],
    4: [(1, 2, 2), (2, 2, 1)],
    6: [(1, 3, 2), (1, 2, 3)],
    8: [(2, 2, 2)],
}
WIDTHS = [12, 7, 3]  # which give even, uneven and empty shards


def two_layers(width):
    return nn.Sequential(nn.Linear(5, width), nn.Linear(width, 5), nn.LayerNorm(5))


def shard(model, mesh):
    if mesh["tensor"].size() > 1:
        parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    if mesh["shards"].size() > 1:
        fully_shard(model, mesh=mesh["copies", "shards"] if mesh.size(0) > 1 else mesh["shards"])
    return model


def assert_same_shards(model, expected):
    for pair in zip(model.parameters(), expected.parameters(), strict=True):
        assert torch.equal(*(p.to_local() if isinstance(p, DTensor) else p for p in pair))


def by_rules(model):
    onb.initialize(model, {"*": F.normal(0, 0.02)}, seed=5)
    return model


def by_fills(model):
    for name, parameter in model.named_parameters():
        F.uniform(seed=2, stream=name).fill(parameter)
    return model


def sharded_models(ranks):
    """torch itself cuts up the one process's weights, to say what each rank should hold."""
    for sizes in MESHES[ranks]:
        mesh = init_device_mesh("cpu", sizes, mesh_dim_names=("copies", "shards", "tensor"))
        for width, initialise in itertools.product(WIDTHS, (by_rules, by_fills)):
            with torch.device("meta"):
                model = two_layers(width)
            initialise(shard(model, mesh).to_empty(device="cpu"))
            assert_same_shards(model, shard(initialise(two_layers(width)), mesh))


@pytest.mark.parametrize("ranks", sweep(list(MESHES), 4))
def test_a_sharded_model_has_one_processs_weights(ranks, tmp_path):
    run_on_ranks(sharded_models, ranks, tmp_path)


def flat_shards(ranks):
    for originals in (False, True):
        model = FullyShardedDataParallel(
            two_layers(7), device_id=torch.device("cpu"), use_orig_params=originals
        )
        for initialise in (by_rules, by_fills):
            with pytest.raises(ValueError, match="FSDP1"):
                initialise(model)
        onb.initialize(model, {"*": F.constant(2)}, seed=1)
        with FullyShardedDataParallel.summon_full_params(model):
            assert all((parameter == 2).all() for parameter in model.parameters())
            assert_same_shards(by_rules(model), by_rules(two_layers(7)))


def test_flat_shards_are_refused_until_they_are_gathered(tmp_path):
    run_on_ranks(flat_shards, 2, tmp_path)
