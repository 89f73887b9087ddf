"""Deferred models on real ranks, against one process."""

import copy
import itertools
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch import nn
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.tensor import DTensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import oceannb as onb
from oceannb.torch.deferred import replay

from .support.deferring import (
    assert_deferred_alike,
    assert_same_values,
    bytes_held,
    deferred,
    patched,
    running,
    seed_everything,
    tensors_of,
    watch_draws,
)
from .support.ranks import run_on_ranks
from .support.sweeps import sweep
from .test_deferred_programs import check_programs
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
    rank = dist.get_rank()
    mesh = init_device_mesh("cpu", (ranks,))
    model = fully_shard(deferred(table), mesh=mesh)
    with pytest.MonkeyPatch.context() as patch:
        draws = watch_draws(patch)
        onb.materialize(model)
    assert sum(draw.size for draw in draws) == (51, 50)[rank] * 64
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


def pair():
    return nn.Sequential(nn.Linear(64, 101), nn.Linear(101, 64))


def in_parallel(model, mesh):
    return parallelize_module(model, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})


def fully_sharded(model, mesh):
    return fully_shard(model, mesh=mesh)


CHANGES_TO_SHARDS = [
    "nn.init.zeros_(m[0].weight), nn.init.normal_(m[1].weight), m[0].bias.data.uniform_()",
    "nn.init.trunc_normal_(m[0].weight, a=-1, b=1), nn.init.eye_(m[1].weight)",
    "m[0].weight.data[40:60].normal_(); m[1].weight.data[:, 3].zero_()",
    "m.state_dict()['0.weight'].mul_(2); m.bfloat16().float()",
    "m[0].weight.data.add_(torch.randn_like(m[0].weight))",
    "m[0].weight.data.to_local().fill_(torch.distributed.get_rank())",
]


def changes_to_shards(mesh):
    for split, code in itertools.product((fully_sharded, in_parallel), CHANGES_TO_SHARDS):
        assert_deferred_alike(pair, lambda x: running(code)(split(x, mesh)))  # noqa: B023
    change = running(CHANGES_TO_SHARDS[0])
    model, _ = assert_deferred_alike(pair, lambda x: change(copy.deepcopy(in_parallel(x, mesh))))
    model = deferred(lambda: fully_sharded(table(), mesh))
    assert model[0].weight.is_meta
    assert_gathers_to(onb.materialize(model), patched(table))
    for move in ("m.cpu()", "m.to('cpu')", "m.to_empty(device='cpu')"):
        model = running(move)(fully_sharded(deferred(table), mesh))
        assert_gathers_to(model, patched(table))


def loads_into_shards(mesh, folder):
    def seeded_apart(build):
        seed_everything(10 + dist.get_rank())
        return onb.deferred_init(build)

    stored = patched(pair)
    if not dist.get_rank():
        save_file(stored.state_dict(), folder / "file")
    dcp.save(stored.state_dict(), checkpoint_id=folder / "dcp")
    for split in (fully_sharded, in_parallel):
        model = seeded_apart(pair)
        model.load_state_dict(load_file(folder / "file"))
        assert bytes_held(split(model, mesh)) < 1000
        assert_gathers_to(onb.materialize(model), stored)

        model = split(seeded_apart(pair), mesh)
        dcp.load(state := states.get_model_state_dict(model), checkpoint_id=folder / "dcp")
        states.set_model_state_dict(model, state)
        assert_gathers_to(onb.materialize(model), stored)

        model = split(seeded_apart(pair), mesh)
        options = states.StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        state = {} if dist.get_rank() else stored.state_dict()
        states.set_model_state_dict(model, state, options=options)
        assert_gathers_to(onb.materialize(model), stored)

    def loaded_on_the_first_rank(model):
        if not dist.get_rank():
            model.load_state_dict({k: x + 1 for k, x in stored.state_dict().items()})
        return in_parallel(model, mesh)

    assert_deferred_alike(pair, loaded_on_the_first_rank)


def trained(model):
    model(torch.full((2, 64), dist.get_rank() + 1.0)).sum().backward()
    torch.optim.SGD(model.parameters(), 0.5).step()
    return model


def training_of_shards(mesh):
    for cast in (torch.float32, torch.float64):
        model = onb.materialize(fully_sharded(deferred(pair), mesh).to(cast).float())
        expected = fully_sharded(patched(pair), mesh).to(cast).float()
        state, real_state = model.state_dict(), expected.state_dict()
        assert_same_values(trained(model), trained(expected))
        assert all(torch.equal(x.to_local(), real_state[k].to_local()) for k, x in state.items())
    wrap = nn.parallel.DistributedDataParallel
    assert_same_values(trained(wrap(deferred(pair))), trained(wrap(patched(pair))))
    flat = [
        FullyShardedDataParallel(way(pair), device_id=torch.device("cpu"))
        for way in (deferred, patched)
    ]
    assert_same_values(*flat)


def fine_tuning(ranks):
    """Run the manual's example of fine-tuning, on a small checkpoint that is made here."""
    import peft
    import transformers as hf

    folder = Path(os.environ["FOLDER"])
    mesh = init_device_mesh("cpu", (ranks,))
    config = hf.GPT2Config(n_embd=64, n_layer=2, n_head=4, vocab_size=301, pad_token_id=3)
    patched(lambda: hf.GPT2LMHeadModel(config)).save_pretrained(folder)
    dist.barrier()
    model = deferred(lambda: hf.GPT2ForSequenceClassification(config))
    model.load_state_dict(stored := load_file(folder / "model.safetensors"), strict=False)
    adapters = peft.LoraConfig(task_type="SEQ_CLS", fan_in_fan_out=True)
    model = fully_shard(onb.deferred_init(peft.get_peft_model, model, adapters), mesh=mesh)

    read = []
    run_call = replay._run_call

    def counting_loans(call, tensors):
        if call.loan:
            read.append(tensors[1].nbytes)
        return run_call(call, tensors)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_run_call", counting_loans)
        onb.materialize(model)
    assert 0.47 < sum(read) / sum(x.nbytes for x in stored.values()) < 0.51
    expected = hf.GPT2ForSequenceClassification.from_pretrained(folder)
    expected.score.weight.data = model.score.weight.full_tensor()
    tokens = torch.arange(9).view(1, 9)
    assert torch.equal(model.eval()(tokens).logits, expected(tokens).logits)


@pytest.mark.exhaustive
def test_fine_tuning_reads_only_each_ranks_part(tmp_path):
    run_on_ranks(fine_tuning, 2, tmp_path)


def later_changes(ranks):
    mesh = init_device_mesh("cpu", (ranks,))
    changes_to_shards(mesh)
    loads_into_shards(mesh, Path(os.environ["FOLDER"]))
    training_of_shards(mesh)
    check_programs(range(40), mesh)


@pytest.mark.parametrize("ranks", sweep([2, 3], 2))
def test_writes_loads_and_moves_of_a_sharded_model(ranks, tmp_path):
    run_on_ranks(later_changes, ranks, tmp_path)
