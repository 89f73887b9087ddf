"""Deferred models on real ranks, against one process."""

import itertools

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, init_device_mesh

import oceannb as onb
from oceannb.torch import plain

from .support.deferring import assert_same_values, deferred, patched, seed_everything, tensors_of
from .support.ranks import run_on_ranks
from .support.sweeps import sweep
from .test_shards import MESHES, WIDTHS, assert_same_shards, shard


def layers(width):
    model = nn.Sequential(nn.Linear(700, width), nn.Linear(width, 700), nn.Embedding(width, 700, 1))
    nn.init.trunc_normal_(model[0].weight)
    model[1].weight.data[100:600].normal_().mul_(0.1)
    model[1].weight.data[:, :2].sin_()
    return model


def on_every_mesh(ranks):
    for sizes, width in itertools.product(MESHES[ranks], WIDTHS):
        mesh = init_device_mesh("cpu", sizes, mesh_dim_names=("copies", "shards", "tensor"))
        model, expected = (shard(way(lambda: layers(width)), mesh) for way in (deferred, patched))  # noqa: B023
        assert_same_shards(onb.materialize(model), expected)
        assert not any(x.is_meta for x in model.parameters())


@pytest.mark.parametrize("ranks", sweep([3, 4, 6]))
def test_each_rank_gets_its_shard(ranks, tmp_path):
    run_on_ranks(on_every_mesh, ranks, tmp_path)


def table():
    model = nn.Sequential(nn.Embedding(101, 64, padding_idx=70), nn.Linear(64, 101, bias=False))
    model[0].weight.data.mul_(0.02)
    model[1].weight = model[0].weight
    return model


def assert_gathers_to(model, expected):
    for name, tensor in tensors_of(model).items():
        whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        assert torch.equal(whole, tensors_of(expected)[name]), name


def two_ranks(ranks):
    rank, mesh = torch.distributed.get_rank(), init_device_mesh("cpu", (ranks,))
    model, drawn, draw = fully_shard(deferred(table), mesh=mesh), [], plain.in_place
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plain, "in_place", lambda *a, **k: drawn.append(draw(*a, **k).numel()))
        onb.materialize(model)
    assert sum(drawn) == (51, 50)[rank] * 64
    whole = patched(table)
    assert_gathers_to(model, whole)
    for each in (model, whole):
        each(torch.tensor([1, 99])).square().sum().backward()
        torch.optim.SGD(each.parameters(), 0.5).step()
    torch.testing.assert_close(model[1].weight.full_tensor(), whole[1].weight)

    stage = onb.materialize(deferred(lambda: layers(7))[rank::2])
    assert_same_values(stage, patched(lambda: layers(7))[rank::2])

    seed_everything(rank)
    model = fully_shard(onb.deferred_init(table), mesh=mesh)
    with pytest.raises(ValueError, match="seeded differently"):
        onb.materialize(model)
    assert model[0].weight.is_meta


@pytest.mark.exhaustive
def test_training_pipeline_stages_and_ranks_seeded_apart(tmp_path):
    run_on_ranks(two_ranks, 2, tmp_path)


def real_models(ranks):
    from .support.architectures import ARCHITECTURES, MORE_ARCHITECTURES

    mesh = init_device_mesh("cpu", (ranks,))
    for name in ("Llama", "GPT-2", "Mixtral", "Mamba", "Whisper", "ViT with GPT-2"):
        build = (ARCHITECTURES | MORE_ARCHITECTURES)[name]
        model = onb.materialize(fully_shard(deferred(build).bfloat16(), mesh=mesh))
        assert_gathers_to(model, patched(build).bfloat16())


@pytest.mark.exhaustive
def test_real_models_are_the_same_when_sharded(tmp_path):
    run_on_ranks(real_models, 3, tmp_path)
