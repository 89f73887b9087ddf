"""`random.fill_at`, and the truncated normal in compiled code."""

import math

import numba
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.distributions.table import DISTRIBUTIONS
from oceannb.random import at, fill_at

from .support import processes
from .support.arrays import assert_same_bits
from .support.sweeps import sweep
from .test_fits import LAWS

F = onb.Filler

# Each has parameters on all sides of its formula's switches.
RUNS = {
    ("normal", "float64"): [(1.0, 2.0)],
    ("gamma", "float32"): [(0.4, 2.0), (3.0, 1.0)],
    ("normal", "float32"): [()],
    ("uniform", "float32"): [(-1.0, 3.0), (-3e38, 3e38)],
    ("uniform", "float64"): [()],
    ("uniform", "int64"): [(-5, 9), (0, 2**31), (-5, 2**40), (-(2**63), 2**63 - 1)],
    ("uniform", "uint8"): [(0, 9.5)],
    ("bernoulli", "bool"): [(0.4,), (1e-5,)],
    ("exponential", "float32"): [(3,)],
    ("log_normal", "float64"): [(0.5,)],
    ("truncated_normal", "float32"): [(1.0, 0.02)],
}
for _kind, (_, _listed) in LAWS.items():
    _dtype = "int64" if DISTRIBUTIONS[_kind].gives.name == "COUNTS" else "float64"
    RUNS[_kind, _dtype] = [tuple(map(float, parameters)) for parameters in _listed]


def test_every_distribution_has_a_run():
    assert {kind for kind, _ in RUNS} == set(DISTRIBUTIONS)


@pytest.mark.parametrize("case", sweep(RUNS, *list(RUNS)[:1]), ids=str)
def test_a_run_is_part_of_the_bulk_fill(case):
    (kind, dtype), f = case, fill_at(*case)
    compiled = numba.njit(fastmath=True)(lambda out, start, given: f(out, 3, 4, start, *given))

    @settings(max_examples=25)
    @given(
        st.sampled_from(RUNS[case]),
        st.sampled_from([0, 1, 7, 2**33 - 50, 2**34 - 3, 2**61 + 1]),
        st.sampled_from([0, 1, 3, 64, 300, 4099, 9000]),
    )
    def check(parameters, start, length):
        filler = getattr(F, kind)(*parameters, seed=3, stream=4)
        expected = np.ones(length + 2, dtype)
        filler.fill(expected[1:-1], global_shape=2**62, offset=start)
        ours, pythons = np.ones((2, length + 2), dtype)
        compiled(ours[1:-1], start, parameters)
        f(pythons[1:-1], 3, 4, start, *parameters)
        assert_same_bits(ours, expected)
        assert_same_bits(pythons, expected)

    check()


@pytest.mark.exhaustive
def test_runs_in_prange_and_in_a_cached_function(tmp_path):
    (tmp_path / "own_kernels.py").write_text(
        "import numba, numpy as np, oceannb as onb\n"
        "normals = onb.random.fill_at('normal', 'float32')\n"
        "@numba.njit(parallel=True, cache=True)\n"
        "def rows(out):\n"
        "    for row in numba.prange(len(out)):\n"
        "        normals(out[row], 1, 'a', np.int64(row) * out.shape[1])\n"
    )
    source = """
        sys.path.append(sys.argv[1])
        from own_kernels import rows
        rows(out := np.empty((50, 333), "f4"))
        print((out == onb.Filler.normal(seed=1, stream="a").new(out.shape)).all().item())
        print(len(rows.stats.cache_hits))
    """
    assert [processes.run(source, tmp_path).split() for _ in "ab"] == [["True", "0"], ["True", "1"]]


def test_bad_input_in_compiled_code_leaves_no_plausible_number():
    f = fill_at("geometric", "int32")
    compiled = numba.njit(lambda out, start, p: f(out, 1, 2, start, p))
    for start, p in [(0, math.nan), (0, 2.0), (-1, 0.5), (np.uint64(2**64 - 3), 0.5)]:
        compiled(out := np.zeros(4, "i4"), start, p)
        assert (out == -(2**31)).all()
    with pytest.raises(ValueError, match="contiguous"):
        compiled((out := np.zeros(4, "i4"))[::2], 0, 0.5)
    assert out.tolist() == [-(2**31), 0] * 2
    for wrong in (np.zeros(4), np.zeros((2, 2), "i4"), np.frombuffer(bytes(8), "i4")):
        with pytest.raises(TypeError, match="^out must be a writable, one-dim[^\n]*$"):
            compiled(wrong, 0, 0.5)


def test_bad_input_from_python_writes_nothing():
    f, out = fill_at("gamma", "float64"), np.zeros(4)
    for error, word, call in [
        (ValueError, "shape", (out, 1, 2, 0, -1)),
        (ValueError, "start", (out, 1, 2, -1, 1)),
        (ValueError, "ends", (out, 1, 2, 2**64 - 3, 1)),
        (TypeError, "shape, scale", (out, 1, 2, 0)),
        (TypeError, "dtype", (out.view("f4"), 1, 2, 0, 1)),
        (ValueError, "contiguous", (out[::2], 1, 2, 0, 1)),
        (ValueError, "one-dimensional", (out.reshape(2, 2), 1, 2, 0, 1)),
    ]:
        with pytest.raises(error, match=word):
            f(*call)
    assert not out.any()
    f(tensor := torch.empty(4, dtype=torch.float64), 1, 2, 0, 3)
    assert_same_bits(tensor, F.gamma(3, seed=1, stream=2).new(4, "float64"))


_STDS = st.sampled_from([-5.0, -3.0, 0.0, 3.0, 5.0]) | st.floats(-8, 8) | st.floats(-1e6, 1e6)
_WIDTHS = st.sampled_from([0.25, 1e-9, math.inf, -1.0]) | st.floats(0, 12)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_truncated_normals_constants_are_those_of_the_filler(dtype):
    f = fill_at("truncated_normal", dtype)
    compiled = numba.njit(lambda out, given: f(out, 3, 4, 0, *given))

    @settings(max_examples=400)
    @given(
        st.floats(-10, 10) | st.sampled_from([0.0, 1e30, -1e39, 1e308, math.nan]),
        st.floats(1e-3, 50) | st.sampled_from([1.0, 1e-30, 1e-300, 1e40, 0.0, math.inf]),
        _STDS,
        _WIDTHS,
        st.booleans(),
    )
    @example(0.0, 1.0, 4.9, 0.3, False)
    def check(mean, std, start, width, is_mirrored):
        bounds = mean + start * std, mean + (start + width) * std
        parameters = (-mean, std, -bounds[1], -bounds[0]) if is_mirrored else (mean, std, *bounds)
        compiled(out := np.zeros(200, dtype), parameters)
        try:
            expected = F.truncated_normal(*parameters, seed=3, stream=4).new(200, dtype)
        except ValueError:
            assert np.isnan(out).all()
        else:
            assert_same_bits(out, expected)

    check()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "parameters", [(), (1e9, 1e-9), (0.1, 2, 0), (0, 1, None, 7.0), (0, 1, 9.0, math.inf)], ids=str
)
def test_single_truncated_normals_with_default_bounds(parameters):
    f = at("truncated_normal", "float32")
    compiled = numba.njit(lambda index, given: f(3, 4, index, *given))
    expected = F.truncated_normal(*parameters, seed=3, stream=4).new(50).tolist()
    assert [compiled(k, parameters) for k in range(50)] == expected
    assert f(3, 4, 7, *parameters) == expected[7]
