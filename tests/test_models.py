import fnmatch

import numpy as np
import pytest
import torch
from torch import nn

import oceannb as onb

from .support import processes
from .support.arrays import assert_same_bits
from .support.sweeps import sweep

F = onb.Filler
RULES = {"*.bias": F.zero(), "*": F.normal(0, 0.02)}


def small_model(**options):
    return nn.ModuleDict({"a": nn.Linear(5, 7, **options), "b": nn.Linear(5, 7, **options)})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_each_name_is_a_stream(dtype):
    model = small_model(device="meta", dtype=dtype).to_empty(device="cpu")
    report = onb.initialize(model, RULES, seed=3)
    assert report == {"a.weight": "*", "a.bias": "*.bias", "b.weight": "*", "b.bias": "*.bias"}
    expected = F.normal(0, 0.02, seed=3, stream="b.weight").new((7, 5), dtype)
    assert_same_bits(onb.as_tensor(model.b.weight), expected)
    assert not model.a.bias.any()


def test_a_fillers_own_seed_wins_and_the_unmatched_stay():
    arrays = {"w": np.ones(3), "v": np.ones(3), "note": "not an array"}
    assert onb.initialize(arrays, {"w": F.uniform(seed=9)}, seed=1) == {"w": "w"}
    assert_same_bits(arrays["w"], F.uniform(seed=9, stream="w").new(3, "f8"))
    assert (arrays["v"] == 1).all()


@pytest.mark.parametrize("pattern", ["*weight", "b.weight"])
@pytest.mark.parametrize("as_mapping", [False, True])
def test_tied_weights_are_filled_once_under_their_first_name(pattern, as_mapping):
    model = small_model()
    model.b.weight = model.a.weight
    report = onb.initialize(
        model.state_dict() if as_mapping else model, {pattern: F.normal()}, seed=1
    )
    assert report == {"a.weight": pattern}
    assert_same_bits(model.b.weight.detach(), F.normal(seed=1, stream="a.weight").new((7, 5)))


def test_progress_counts_bytes(capsys):
    onb.initialize({"w": np.empty(125_000)}, {"*": F.zero()}, seed=1, progress=True)
    assert "1.00M/1.00M" in capsys.readouterr().err


@pytest.mark.parametrize(
    "last, rules, error, message",
    [
        (np.ones(2), {"*": F(0), "*.gamma": F(0)}, ValueError, "gamma"),
        (torch.empty(2, device="meta"), {"*": F(0)}, ValueError, "'last'.*meta"),
        (np.ones(2, int), {"*": F.normal()}, TypeError, "'last'.*floating"),
        (np.ones(2), {"*": F.xavier_normal()}, ValueError, "'last'.*fans"),
        (np.ones(2), {"*": 0.5}, TypeError, "Filler"),
    ],
)
def test_a_refusal_changes_nothing(last, rules, error, message):
    first = np.ones((2, 2))
    with pytest.raises(error, match=message):
        onb.initialize({"first": first, "last": last}, rules, seed=1)
    assert (first == 1).all()


RANK = """
    import itertools, pytest, torch, torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh, zeros
    from tests.test_models import RULES, small_model

    rank, ranks = int(sys.argv[1]), int(sys.argv[2])
    dist.init_process_group("gloo", f"file://{sys.argv[3]}", rank=rank, world_size=ranks)
    line = init_device_mesh("cpu", (ranks,))
    grid = init_device_mesh("cpu", (2, 2) if ranks == 4 else (1, ranks))
    filler = onb.Filler.kaiming_normal(seed=1)
    for mesh, shape in itertools.product((line, grid), ((7, 10), (2, 1, 5))):
        for placements in itertools.product((Shard(0), Shard(1), Replicate()), repeat=mesh.ndim):
            tensor = filler.fill(zeros(shape, device_mesh=mesh, placements=placements))
            assert torch.equal(tensor.full_tensor(), filler.new(shape).to_torch()), placements

    with pytest.raises(ValueError, match="needs a seed"):
        onb.Filler.normal().fill(tensor)
    with pytest.raises(ValueError, match="Partial"):
        filler.fill(DTensor.from_local(torch.ones(2, 2), line, [Partial()]))
    with pytest.raises(TypeError, match="DTensor"):
        onb.copy(np.empty(shape), tensor)
    checkpoint = np.arange(70.0).reshape(7, 10)
    tensor = onb.copy(zeros(7, 10, device_mesh=line, placements=[Shard(0)]), checkpoint, scale=2)
    onb.Filler.arange().add_to(tensor)
    assert tensor.full_tensor().tolist() == (3 * checkpoint).tolist()

    sharded, whole = fully_shard(small_model(device="meta").a, mesh=line), small_model().a
    for model in (sharded.to_empty(device="cpu"), whole):
        onb.initialize(model, {"*": RULES["*"]}, seed=5)
    for part, expected in zip(sharded.parameters(), whole.parameters(), strict=True):
        assert torch.equal(part.full_tensor(), expected)
    dist.destroy_process_group()
    print("equal")
"""


@pytest.mark.parametrize("ranks", sweep([1, 2, 3, 4], 3))
def test_ranks_gather_to_the_same_bits(ranks, tmp_path):
    started = [
        processes.start(RANK, rank, ranks, tmp_path / "store", GLOO_SOCKET_IFNAME="lo")
        for rank in range(ranks)
    ]
    try:
        assert [processes.finish(process, 300).split()[-1] for process in started] == [
            "equal"
        ] * ranks
    finally:
        for process in started:
            process.kill()


def test_many_rules_do_not_each_try_every_name(monkeypatch):
    tried, match = [], fnmatch.fnmatchcase
    monkeypatch.setattr(fnmatch, "fnmatchcase", lambda *pair: tried.append(pair) or match(*pair))
    arrays = {f"layers.{k}.weight": np.zeros(1) for k in range(4000)}
    onb.initialize(arrays, {f"*s.{k}.w[de]*": onb.Filler(k) for k in range(4000)}, seed=1)
    assert [array[0] for array in arrays.values()] == list(range(4000)) and len(tried) < 40_000
