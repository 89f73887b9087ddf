import fnmatch

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import oceannb as onb

from .support.arrays import assert_same_bits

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
    assert_same_bits(onb.as_tensor(model.b.weight.detach()), expected)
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


def test_many_rules_do_not_each_try_every_name(monkeypatch):
    tried, match = [], fnmatch.fnmatchcase
    monkeypatch.setattr(fnmatch, "fnmatchcase", lambda *pair: tried.append(pair) or match(*pair))
    arrays = {f"layers.{k}.weight": np.zeros(1) for k in range(4000)}
    onb.initialize(arrays, {f"*s.{k}.w[de]*": onb.Filler(k) for k in range(4000)}, seed=1)
    assert [array[0] for array in arrays.values()] == list(range(4000)) and len(tried) < 40_000


def assert_same_weights(model, expected):
    for pair in zip(model.parameters(), expected.parameters(), strict=True):
        assert torch.equal(*pair)


def test_a_prefix_gives_a_stage_its_weights_in_the_whole_model():
    whole, stage = small_model(), nn.Linear(5, 7)
    onb.initialize(whole, RULES, seed=1)
    assert onb.initialize(stage, {"w*": RULES["*"]}, seed=1, prefix="b.") == {"weight": "w*"}
    assert torch.equal(stage.weight, whole.b.weight)
    with pytest.raises(TypeError, match="prefix"):
        onb.initialize(stage, RULES, seed=1, prefix=3)


def test_buffers_are_filled_only_when_asked_for():
    norm = nn.BatchNorm1d(3)
    assert list(onb.initialize(norm, {"*": F(2)}, seed=1)) == ["weight", "bias"]
    assert norm.running_var.tolist() == [1, 1, 1]
    onb.initialize(norm, {"*": F(2)}, seed=1, buffers=True)
    assert norm.running_var.tolist() == [2, 2, 2] and norm.num_batches_tracked == 2


WRAPPERS = {
    "compile": lambda module: torch.compile(module, backend="eager"),
    "DataParallel": nn.DataParallel,
    "checkpoint": checkpoint_wrapper,
}


@pytest.mark.parametrize("inner", WRAPPERS)
@pytest.mark.parametrize("outer", WRAPPERS)
def test_wrapping_changes_no_weight(inner, outer):
    bare, model = (nn.ModuleDict({"module": small_model()}) for _ in range(2))
    model.module.a = WRAPPERS[inner](model.module.a)
    report = onb.initialize(WRAPPERS[outer](model), RULES, seed=1)
    assert report == onb.initialize(bare, RULES, seed=1) and "module.a.weight" in report
    assert_same_weights(model, bare)


@pytest.mark.parametrize("as_mapping", [False, True])
def test_a_wrappers_names_stay_only_if_asked(as_mapping):
    model = small_model()
    wrapped = nn.DataParallel(model).state_dict() if as_mapping else nn.DataParallel(model)
    for options, name in (({}, "a.weight"), ({"unwrap": False}, "module.a.weight")):
        assert name in onb.initialize(wrapped, RULES, seed=1, **options)
        expected = F.normal(0, 0.02, seed=1, stream=name).new((7, 5))
        assert_same_bits(model.a.weight.detach(), expected)
    with pytest.raises(TypeError, match="unwrap"):
        onb.initialize(wrapped, RULES, seed=1, unwrap=None)


@pytest.mark.parametrize(
    "rules, message",
    [
        ({"*": F(2), "*.bias": F(0)}, "'\\*.bias' fills nothing.*before '\\*'"),
        ({"*.weight": F(2), "norm*": F(0)}, "'norm\\*' fills nothing"),
        ({"n*": F(2), "norm*": F(0)}, "'norm\\*' fills nothing"),
        ({"*": F.normal(seed=1, stream=2)}, "cannot have stream="),
        ({"*": F.normal(generator=onb.Generator(1))}, "cannot have generator="),
    ],
)
def test_a_rule_that_would_not_be_followed_is_refused(rules, message):
    arrays = {name: np.ones(2) for name in ("a.weight", "a.bias", "norm.weight")}
    with pytest.raises(ValueError, match=message):
        onb.initialize(arrays, rules, seed=1)
    assert all((array == 1).all() for array in arrays.values())


@pytest.mark.filterwarnings("error")
def test_a_fallback_may_have_nothing_left_to_fill():
    rules = {"*bias": F(0), "*weight": F(1), "*": F.normal()}
    assert onb.initialize(nn.LayerNorm(3), rules, seed=1) == {"weight": "*weight", "bias": "*bias"}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("cut", [lambda p: p.chunk(3), lambda p: p.split(2), torch.unbind])
def test_the_parts_of_a_fused_parameter_are_filled_in_turn(cut, mode):
    parameter = nn.Parameter(torch.zeros(6, 4))
    with mode():
        parts = cut(parameter)
        for k, part in enumerate(parts):
            F(1).add_to(F(k).fill(part))
    expected = torch.arange(1.0, len(parts) + 1).repeat_interleave(24 // len(parts))
    assert torch.equal(parameter.detach().flatten(), expected) and parameter.is_leaf
