"""What counts as an array, and whose values may be read."""

import itertools
import pickle
import sys
import tracemalloc
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
import xarray

import oceannb as onb
from oceannb.random import default_rng

from .support.arrays import assert_same_bits
from .test_async import stalled  # noqa: F401 (a fixture)

F = onb.Filler
dask_array = pytest.importorskip("dask.array")


class Convertible:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


USES = {
    "rng.poisson": lambda x: default_rng(1).poisson(x),
    "rng.normal": lambda x: default_rng(1).normal(0, x),
    "rng.uniform": lambda x: default_rng(1).uniform(0, x),
    "rng.binomial": lambda x: default_rng(1).binomial(x, 0.5),
    "rng.integers": lambda x: default_rng(1).integers(x),
    "a parameter": lambda x: F.gamma(x, seed=1).new(3),
    "weights": lambda x: F.categorical(x, seed=1).new(9),
    "a function's table": lambda x: F.from_function(lambda i, table: table[i], x).new(3),
    "scale": lambda x: onb.copy(np.empty(3), np.ones(3), scale=x),
    "window": lambda x: onb.frame(np.ones(5), 3, 1, window=x),
    "coefficients": lambda x: onb.windows.general_cosine(5, x),
    "copy": lambda x: onb.copy(np.empty(3), x),
    "scaled copy": lambda x: onb.copy(np.empty(3), x, scale=2),
    "copy_of": lambda x: F.copy_of(x).new(3, "f8"),
    "tensor": lambda x: onb.tensor(x, "f8"),
    "nested": lambda x: onb.tensor([x, x], "f8"),
    "frame": lambda x: onb.frame(x, 2, 1, center=True, dtype="f8"),
    "pad": lambda x: onb.pad(x, 1, dtype="f8"),
    "take": lambda x: onb.take(x, [1], dtype="f8"),
    "stack": lambda x: onb.stack([x, x], dtype="f8"),
}
VALUES = np.array([1.0, 50, 900])


@pytest.mark.parametrize("use", USES)
def test_any_librarys_array_is_its_numpy_array(use):
    for kind in (pd.Series, xarray.DataArray, dask_array.from_array, deque, Convertible):
        assert_same_bits(USES[use](kind(VALUES)), USES[use](VALUES))


def test_tables_and_lazy_numbers_as_parameters():
    table = np.array([[1.0, 2], [3, 4]])
    assert_same_bits(default_rng(1).poisson(pd.DataFrame(table)), default_rng(1).poisson(table))
    for number in (dask_array.ones(3).sum(), xarray.DataArray(3.0), Convertible(np.array(3.0))):
        assert default_rng(1).normal(number) == default_rng(1).normal(3)


@pytest.mark.parametrize("use", USES)
def test_a_mask_is_refused_except_by_numpys_stand_in(use):
    hidden = np.ma.array(VALUES, mask=[0, 1, 0])
    assert_same_bits(USES[use](np.ma.array(VALUES, mask=False)), USES[use](VALUES))
    if use.startswith("rng"):
        assert_same_bits(USES[use](hidden), USES[use](VALUES))
    else:
        with pytest.raises(ValueError, match=r"filled\(\)"):
            USES[use](hidden)


@pytest.mark.parametrize(
    "call",
    [
        F(7).fill,
        F(7).add_to,
        onb.as_tensor,
        lambda x: onb.copy(x, 7),
        lambda x: onb.ones(3, out=x),
        lambda x: F.normal(x[1]),
        lambda x: onb.tensor([7, x[1]]),
    ],
)
def test_a_masked_target_or_number_is_refused(call):
    hidden = np.ma.array(VALUES, mask=[0, 1, 0], copy=True)
    with pytest.raises(ValueError, match=r"filled\(\)"):
        call(hidden)
    assert_same_bits(hidden.data, VALUES)
    assert onb.zeros_like(hidden).shape == (3,)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("wrap", [lambda x: x, onb.as_tensor], ids=["torch", "as_tensor"])
def test_a_source_that_needs_gradients_is_refused_in_grad_mode(use, wrap):
    source = wrap(torch.tensor(VALUES / 2, requires_grad=True) * 2)
    with pytest.raises((ValueError, RuntimeError), match=r"detach\(\)"):
        USES[use](source)
    with torch.no_grad():
        assert_same_bits(USES[use](source), USES[use](VALUES))


@pytest.mark.parametrize(
    "code",
    [
        "t * x",
        "x * t",
        "t[::-1] * x",
        "torch.cat([t, x])",
        "t.to_torch()",
        "t.numpy()",
        "t.clone()",
        "t.sum()",
        "t *= x",
        "t[t > 0] = 1",
        "F.normal(t[0])",
        "onb.copy(np.empty(3), 1, scale=x[0])",
        "onb.overlap_add(x[None], 1)",
    ],
)
def test_a_tensor_cannot_cut_a_graph(code):
    x = torch.ones(3, requires_grad=True)
    t = onb.as_tensor(x * 2)
    with pytest.raises(ValueError, match=r"detach\(\).*no_grad"):
        exec(code, globals(), {"t": t, "x": x})
    assert t.tolist() == [2, 2, 2]


def test_a_parameter_may_be_looked_at_and_written():
    x = torch.ones(3, requires_grad=True)
    t = onb.as_tensor(x)
    assert "1." in repr(t) and t[0].item() == t.flat[1] == 1 and (t == 1).all()
    assert t.data_ptr() == x.data_ptr() and onb.zeros_like(x).shape == (3,)
    torch.nn.init.constant_(t.fill(5), 2)
    t[[0]] = 3
    assert pickle.loads(pickle.dumps(t)).tolist() == x.tolist() == [3, 2, 2]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, a: rng.choice(a, 5),
        lambda rng, a: rng.choice([a, a]),
        lambda rng, a: rng.choice(4, 9, p=a),
        lambda rng, a: rng.permutation(a),
        lambda rng, a: rng.permutation(pd.Series(a, copy=False)),
        lambda rng, a: rng.shuffle(a) or a,
        lambda rng, a: rng.dirichlet(a),
        lambda rng, a: rng.multinomial(99, a),
        lambda rng, a: rng.normal([a, a]),
    ],
)
def test_the_generator_waits_for_a_pending_fill(draw, stalled):  # noqa: F811
    filler, pending = F.linspace(0.1, 0.4), np.array([1.0, 0, 0, 0])
    expected = draw(default_rng(1), filler.fill(np.empty(4)))
    filler.fill_async(pending)
    assert_same_bits(draw(default_rng(1), pending), expected)


class Rows:
    """A container whose items are views."""

    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index]

    def __setitem__(self, index, row):
        self.values[index] = row


@pytest.mark.filterwarnings("error")
def test_shuffling_what_hands_out_views():
    order, rows = default_rng(1).permutation(6), np.arange(12).reshape(6, 2)
    for kind, values in [(xarray.DataArray, rows), (pd.Series, rows[:, 0]), (Rows, rows)]:
        thing = kind(values.copy())
        default_rng(1).shuffle(thing)
        assert_same_bits(thing.values, values[order])
    with pytest.raises(TypeError, match="permutation"):
        default_rng(1).shuffle(pd.DataFrame(rows))


def test_threads_that_share_a_generator_get_whole_keys():
    rng, interval = default_rng(1), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            parts = list(pool.map(lambda _: [rng.random() for _ in range(5000)], range(4)))
    finally:
        sys.setswitchinterval(interval)
    alone = default_rng(1)
    assert sorted(itertools.chain(*parts)) == sorted(alone.random() for _ in range(20_000))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
def test_uniform_between_a_dtypes_extremes(dtype):
    big = np.full(99, (np.iinfo if dtype == "i1" else np.finfo)(dtype).max, dtype)
    wide = big.astype("f8")
    assert_same_bits(default_rng(1).uniform(-big, big), default_rng(1).uniform(-wide, wide))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_too_many_weights_are_refused_before_any_copy(dtype):
    weights = np.broadcast_to(np.ones((), dtype), 2**31 + 1)
    tracemalloc.start()
    for call in (F.categorical, lambda p: default_rng(1).choice(p.size, p=p)):
        with pytest.raises(ValueError, match="too many"):
            call(weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_a_broadcast_parameter_costs_only_its_own_memory():
    row = np.arange(1.0, 2**20 + 1)
    huge = np.broadcast_to(row, (2**20, 2**20))
    where = {"global_shape": huge.shape, "offset": (5, 7)}
    for make in (lambda x: F.normal(x, seed=1), lambda x: F.uniform(0, x, seed=1), F.copy_of):
        filler = pickle.loads(pickle.dumps(make(huge)))
        assert filler == make(huge) and filler.to_dask(huge.shape, 2**18).shape == huge.shape
        assert_same_bits(filler.new((2, 2), **where), make(row).new((2, 2), **where))
    for draw in (lambda rng, x: rng.integers(x, size=(2, 2), **where),
                 lambda rng, x: rng.binomial(x, 0.5, (2, 2), **where)):  # fmt: skip
        assert_same_bits(draw(default_rng(1), huge), draw(default_rng(1), row))


def test_a_function_cannot_read_past_an_array_that_it_captured():
    table = np.ones(3)
    with pytest.raises(IndexError):
        F.from_function(lambda index: table[index]).new(4)
