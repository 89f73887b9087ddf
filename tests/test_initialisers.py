import pickle

import numpy as np
import pytest

import oceannb as onb

from .support.arrays import assert_same_bits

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
