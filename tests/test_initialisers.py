import pickle

import numpy as np
import pytest
import torch

import oceannb as onb

from .support.arrays import assert_same_bits
from .support.processes import DEADLINE

F = onb.Filler
KINDS = ["xavier_uniform", "xavier_normal", "kaiming_uniform", "kaiming_normal"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(4, 6, 5), (120,)])
def test_explicit_fans_replace_those_of_the_shape(kind, shape):
    plain = getattr(F, kind)(seed=1)
    explicit = getattr(F, kind)(fan_in=np.int64(5), fan_out=24, seed=1)
    assert_same_bits(explicit.new(shape).reshape(24, 5), plain.new((24, 5)))
    assert plain.replace(fan_in=5, fan_out=24) == pickle.loads(pickle.dumps(explicit)) != plain
    assert "fan_in" not in plain.args


def test_a_fan_that_is_left_out_comes_from_the_shape():
    mixed = F.xavier_normal(fan_in=2, seed=1).new((6, 50))
    assert_same_bits(mixed, F.normal(0, 0.5, seed=1).new((6, 50)))
    assert F.kaiming_normal(fan_in=2, seed=1).new(9).tolist() == F.normal(seed=1).new(9).tolist()
    with pytest.raises(ValueError, match="give fan_out="):
        F.kaiming_normal(mode="fan_out", fan_in=2).new(9)


@pytest.mark.parametrize("fan, error", [(0, ValueError), (-3, ValueError), (2.5, TypeError)])
def test_a_bad_fan_is_refused(fan, error):
    with pytest.raises(error, match="fan_out"):
        F.xavier_uniform(fan_out=fan)


@pytest.mark.parametrize("shape", [(7, 7), (9, 4), (4, 3, 2, 2), (1, 5), (0, 3), (3, 0)])
def test_orthogonal_is_torchs_on_our_normal_values(shape, monkeypatch, device):
    normals = F.normal(seed=2).new(shape, "float64").to_torch()
    monkeypatch.setattr(torch.Tensor, "normal_", lambda t, *_, **__: normals.reshape(t.shape))
    expected = torch.nn.init.orthogonal_(torch.empty(shape, dtype=torch.float64), -1.5)
    found = F.orthogonal(-1.5, seed=2).new(shape, "float64", device=device)
    np.testing.assert_allclose(found.cpu(), expected, atol=1e-13)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_orthogonal_fills_narrow_dtypes_channels_last_and_blocks(dtype):
    filler, shape = F.orthogonal(seed=3), (8, 4, 3, 3)
    whole = filler.fill(torch.empty(shape, dtype=dtype, memory_format=torch.channels_last))
    rows = whole.double().flatten(1)
    torch.testing.assert_close(rows @ rows.T, torch.eye(8).double(), atol=0.01, rtol=0)
    block = filler.new((3, 2, 3, 3), dtype, global_shape=shape, offset=(5, 1, 0, 0))
    assert torch.equal(block.to_torch(), whole[5:, 1:3])


def test_orthogonal_goes_wherever_a_filler_does():
    filler = F.orthogonal(2, seed=3, stream="w")
    expected = filler.new((6, 4), "float64").numpy()
    assert_same_bits(filler.add_to(np.ones((6, 4)), 0.5), expected / 2 + 1)
    assert_same_bits(filler.fill_async(np.ones((6, 4))).result(DEADLINE), expected)
    assert_same_bits(filler.to_dask((6, 4), 3, "float64").compute(), expected)
    arrays = {"w": np.ones((6, 4))}
    onb.initialize(arrays, {"w": pickle.loads(pickle.dumps(F.orthogonal(2)))}, seed=3)
    assert_same_bits(arrays["w"], expected)
    unseeded = F.orthogonal()
    assert unseeded.new((3, 3)).tolist() != unseeded.new((3, 3)).tolist()


@pytest.mark.parametrize(
    "gain, target, error, message",
    [
        (1, np.ones(4), ValueError, "2 or more"),
        (1, np.ones((2, 2), int), TypeError, "floating"),
        (1e6, np.ones((2, 2), "float16"), ValueError, "gain"),
    ],
)
def test_orthogonal_refuses_what_does_not_suit(gain, target, error, message):
    with pytest.raises(error, match=message):
        F.orthogonal(gain).fill(target)
    assert (target == 1).all()
