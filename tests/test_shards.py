"""Sharded tensors and models, on real ranks, against one process."""

import functools
import itertools

import numpy as np
import pytest
import torch
from torch import distributions as laws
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
    onb.initialize(copies, {"*": F.normal(0, 0.02)}, seed=5)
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


def by_its_own_code(model):
    torch.manual_seed(7)
    with onb.patch_torch():
        for layer in model:
            layer.reset_parameters()
        nn.init.trunc_normal_(model[2].weight, a=-0.5, b=1)  # draws again until all ranks agree
    return model


def sharded_models(ranks):
    """torch itself cuts up the one process's weights, to say what each rank should hold."""
    for sizes in MESHES[ranks]:
        mesh = init_device_mesh("cpu", sizes, mesh_dim_names=("copies", "shards", "tensor"))
        for width, initialise in itertools.product(WIDTHS, (by_rules, by_fills, by_its_own_code)):
            with torch.device("meta"):
                model = two_layers(width)
            initialise(shard(model, mesh).to_empty(device="cpu"))
            assert_same_shards(model, shard(initialise(two_layers(width)), mesh))


@pytest.mark.parametrize("ranks", sweep(list(MESHES), 4))
def test_a_sharded_model_has_one_processs_weights(ranks, tmp_path):
    run_on_ranks(sharded_models, ranks, tmp_path)


def sharded_language_models(ranks):
    from .support.architectures import ARCHITECTURES

    def initialised(name, mesh=None):
        with torch.device("meta"):
            model = ARCHITECTURES[name]()
        if mesh:
            fully_shard(model, mesh=mesh)
        model.to_empty(device="cpu").tie_weights()
        torch.manual_seed(7)
        with onb.patch_torch(), torch.no_grad():
            return model.apply(model._init_weights)  # `init_weights` skips more once sharded

    mesh = init_device_mesh("cpu", (ranks,))
    for name in ("Llama", "GPT-2", "BERT", "Mixtral", "ViT"):
        expected = initialised(name).state_dict()
        for key, tensor in initialised(name, mesh).named_parameters():
            assert torch.equal(tensor.full_tensor(), expected[key]), (name, key)


@pytest.mark.exhaustive
def test_real_models_are_the_same_when_sharded(tmp_path):
    run_on_ranks(sharded_language_models, 3, tmp_path)


def written_through_indices(x):
    x.normal_()[1].zero_()
    x[:, -1:].uniform_()
    x.data[0][:1].fill_(2)
    x[..., 2] = 3
    return x


DRAWS = {
    "normal_": lambda x: x.normal_(1, 2),
    "uniform_, with a generator": lambda x: x.uniform_(generator=torch.Generator().manual_seed(2)),
    "random_": lambda x: x.random_(3, 99),
    "bernoulli_": lambda x: x.bernoulli_(0.3),
    "bernoulli": lambda x: torch.bernoulli(x.uniform_()),
    "poisson": lambda x: torch.poisson(x.uniform_(0, 50)),
    "normal": lambda x: torch.normal(x.uniform_(), x + 1),
    "normal, broadcast": lambda x: torch.normal(x.uniform_().sum(0) * 0, x),
    "normal, out": lambda x: torch.normal(x + 1, 2.0, out=x),
    "gamma": lambda x: torch._standard_gamma(x.uniform_(0, 3)),
    "binomial": lambda x: torch.binomial(x + 200, x.uniform_()),
    "dirichlet": lambda x: torch._sample_dirichlet(x.uniform_(0, 3)),
    "multinomial": lambda x: torch.multinomial(x.uniform_() if x.ndim == 2 else (x + 1).sum(0), 2),
    "categories": lambda x: torch.multinomial(
        x.uniform_() if x.ndim == 2 else (x + 1).sum(0), 9, True
    ),
    "randn_like": lambda x: torch.randn_like(x, dtype=torch.float64),
    "randint_like": lambda x: torch.randint_like(x, 2, 9),
    "dropout": lambda x: nn.functional.dropout(x + 1, 0.5),
    "dropout, in place": lambda x: nn.functional.dropout(x + 1, 0.5, inplace=True),
    "dropout, fused": lambda x: torch.native_dropout(x + 1, 0.5, True)[0],
    "dropout of channels": lambda x: torch.feature_dropout(x + 1, 0.5, True),
    "transposed": lambda x: x.transpose(0, 1).exponential_(),
}


def assert_drawn_alike(draw, tensor, name):
    results = []
    for x in (torch.zeros(tensor.shape), torch.zeros_like(tensor)):
        torch.manual_seed(3)
        results.append((draw(x), torch.get_rng_state()))
    (whole, state), (sharded, sharded_state) = results
    assert torch.equal(sharded.full_tensor(), whole), (name, tensor.shape, tensor.placements)
    assert torch.equal(sharded_state, state)


def gradient_of(law, x):
    x.uniform_(1, 3).requires_grad_()
    law(x, validate_args=False).rsample().square().sum().backward()
    return x.grad


def patched_draws(ranks):
    line = init_device_mesh("cpu", (ranks,))
    rows = {"device_mesh": line, "placements": [Shard(0)]}
    with onb.patch_torch():
        for tensor, (name, draw) in itertools.product(every_placement(ranks), DRAWS.items()):
            assert_drawn_alike(draw, tensor, name)
        with torch.inference_mode():
            for name, draw in DRAWS.items():
                assert_drawn_alike(draw, zeros(7, 5, 2, **rows), f"{name}, in inference mode")
        # An older torch corrupts a replicated DTensor that is indexed.
        for tensor in every_placement(ranks) if torch.__version__ >= "2.13" else ():
            assert_drawn_alike(written_through_indices, tensor, "indices")
        for name in ("rand", "randn"):
            torch.manual_seed(3)
            whole = getattr(torch, name)(7, 10)
            torch.manual_seed(3)
            sharded = getattr(torch.distributed.tensor, name)(7, 10, requires_grad=True, **rows)
            assert torch.equal(sharded.full_tensor(), whole) and sharded.requires_grad
        kept = nn.functional.dropout(sharded, 0.5)
        kept.sum().backward()
        assert torch.equal(sharded.grad.full_tensor(), 2.0 * (kept.full_tensor() != 0))
        for law in (lambda x, **k: laws.Gamma(x, x, **k), laws.Dirichlet):
            assert_drawn_alike(functools.partial(gradient_of, law), zeros(7, 10, **rows), law)
        sums = DTensor.from_local(torch.ones(7, 10), line, [Partial()])
        kept = torch.native_dropout(sums, 0.5, True)[0].full_tensor()
        assert kept.unique().tolist() == [0, 2 * ranks]
        assert sharded.detach().to("meta").normal_().is_meta
        with pytest.raises(RuntimeError, match="normal"):
            zeros(7, 10, **rows).normal_(0, -1)
        assert_drawn_alike(DRAWS["normal_"], zeros(7, 10, **rows), "after an error")


@pytest.mark.parametrize("ranks", sweep([3, 4]))
def test_the_patch_gives_each_rank_its_shard_of_one_processs_draw(ranks, tmp_path):
    run_on_ranks(patched_draws, ranks, tmp_path)


def flat_shards(ranks):
    for originals in (False, True):
        model = FullyShardedDataParallel(
            two_layers(7), device_id=torch.device("cpu"), use_orig_params=originals
        )
        for initialise in (by_rules, by_fills):
            with pytest.raises(ValueError, match="FSDP1"):
                initialise(model)
        with onb.patch_torch(), pytest.raises(ValueError, match="FSDP1"):
            [nn.init.normal_(parameter) for parameter in model.parameters()]
        onb.initialize(model, {"*": F.constant(2)}, seed=1)
        with FullyShardedDataParallel.summon_full_params(model):
            assert all((parameter == 2).all() for parameter in model.parameters())
            if originals:  # a gathered bias cannot be told from a shard
                with pytest.raises(ValueError, match="FSDP1"):
                    by_rules(model)
            rules = {"[01].weight": F.normal(), "*": F.zero() if originals else F.uniform()}
            whole = two_layers(7)
            onb.initialize(model, rules, seed=5)
            onb.initialize(whole, rules, seed=5)
            assert_same_shards(model, whole)


@pytest.mark.exhaustive
def test_flat_shards_are_refused_until_they_are_gathered(tmp_path):
    run_on_ranks(flat_shards, 2, tmp_path)
