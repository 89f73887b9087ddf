import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oceannb as onb

from .support import processes
from .support.arrays import assert_same_bits
from .support.processes import DEADLINE

F = onb.Filler


def test_unseeded_fills_take_streams_in_turn():
    onb.manual_seed(9)
    filler = F.normal()
    drawn = [filler.new(5), onb.randn(5), filler.fill_async(np.empty(5, "f4")).result(DEADLINE)]
    for stream, values in enumerate(drawn):
        assert_same_bits(values, F.normal(seed=9, stream=stream).new(5))
    assert onb.initial_seed() == 9


def test_a_generator_is_its_own():
    generator = onb.Generator(4)
    assert_same_bits(onb.rand(5, generator=generator), F.uniform(seed=4).new(5))
    assert_same_bits(F.uniform(generator=generator).new(5), F.uniform(seed=4, stream=1).new(5))
    assert_same_bits(onb.randint(9, (5,)), F.uniform(0, 9, seed=0).new(5, "int64"))


@pytest.mark.parametrize("algorithm", ["philox", "mt19937"])
def test_a_pickled_generator_carries_on(algorithm):
    generator = onb.Generator(4, algorithm)
    onb.randn(3, generator=generator)
    twin = pickle.loads(pickle.dumps(generator))
    assert_same_bits(onb.randn(3, generator=twin), onb.randn(3, generator=generator))


def test_threads_never_share_a_stream():
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda _: onb.rand(1, dtype="float64").item(), range(2000)))
    assert sorted(values) == sorted(onb.random.uniform64_at(0, k, 0) for k in range(2000))


def test_unseeded_processes_differ():
    assert len({processes.run("print(onb.initial_seed())") for _ in range(2)}) == 2


def test_the_tutorials_numbers():
    onb.manual_seed(33, algorithm="mt19937")
    np.testing.assert_allclose(onb.rand(3, 4)[0], [0.6186, 0.5587, 0.1937, 0.3360], atol=5e-5)
    assert onb.randn(2, 3).int().tolist() == [[0, 0, -1], [0, -1, 1]]
    assert_same_bits(F.normal().new(4), F.normal(seed=33).new(4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("seed", [0, 2**40 + 5])
def test_mt19937_follows_torch(seed, dtype):
    onb.manual_seed(seed, algorithm="mt19937")
    torch.manual_seed(seed)
    tolerance = max(1e-5, torch.finfo(dtype).eps)
    for size in (1, 5, 15, 16, 17, 3, 100, 300_001, 2):
        assert torch.equal(onb.rand(size, dtype=dtype).to_torch(), torch.rand(size, dtype=dtype))
        ours, theirs = onb.randn(size, dtype=dtype).to_torch(), torch.randn(size, dtype=dtype)
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=tolerance)


def test_bad_generators():
    with pytest.raises(ValueError, match="algorithm"):
        onb.manual_seed(1, algorithm="pcg")
    with pytest.raises(TypeError, match="oceannb.Generator"):
        onb.rand(3, generator=5)
