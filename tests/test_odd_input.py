"""Parameters at the edge of a dtype, unusual spellings, and messages that name what was written."""

import copy
import math
import pickle
import random
import sys
import threading

import numba
import numpy as np
import pytest
import torch

import oceannb as onb
from oceannb.engine import calls
from oceannb.random import at, fill_at, fold

from .support import processes
from .support.arrays import assert_same_bits

F = onb.Filler


def rng():
    return onb.random.default_rng(1)


@pytest.mark.parametrize("scale", [1e-309, [1e-309] * 5000])
def test_an_exponential_of_subnormal_scale(scale):
    assert rng().exponential(scale, 5000).mean() == pytest.approx(1e-309, rel=0.05, abs=0)


@pytest.mark.parametrize("a", [1e-50, np.full(5000, 1e-50)])
def test_a_weibull_whose_shape_underflows_in_float32(a, device):
    drawn = F.weibull(a, seed=1).new(5000, device=device).cpu().numpy()
    assert set(drawn) == {0, np.finfo("f4").max}
    assert (drawn > 0).mean() == pytest.approx(math.exp(-1), abs=0.03)


@pytest.mark.parametrize("scale", [1e-50, 1e-45])
def test_a_gamma_whose_scale_underflows_in_float32(scale, device):
    drawn = F.gamma(1e30, scale, seed=1).new(9, device=device).cpu().numpy()
    np.testing.assert_allclose(drawn, 1e30 * scale, rtol=1e-6)
    assert at("gamma", "float32")(1, 0, 4, 1e30, scale) == drawn[4]


def test_subnormal_weights_under_the_patch():
    weights = torch.tensor([5e-324, 1.5e-323], dtype=torch.float64)
    with onb.patch_torch():
        torch.manual_seed(1)
        assert torch.multinomial(weights, 9999, True).double().mean() == pytest.approx(0.75, 0.03)
        with pytest.raises(ValueError, match="too small"):
            torch._sample_dirichlet(weights)
        assert torch._sample_dirichlet(weights + torch.tensor([0, 1]))[1] > 0.99


@numba.njit
def _noise():
    return np.random.rand()


@pytest.mark.parametrize(
    "f", [lambda i: np.random.normal(), lambda i: random.random(), lambda i: i + _noise()]
)
def test_a_function_with_a_random_state_is_refused(f):
    with pytest.raises(TypeError, match=r"random\.at"):
        F.from_function(f)


class Labelled(onb.random.Generator):
    __slots__ = ("uses",)

    def __init__(self, label, seed):
        super().__init__(np.random.PCG64(seed))
        self.label, self.uses = [label], 3


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_generator_keeps_its_class_and_attributes(clone):
    original, plain = Labelled("noise", 1), rng()
    original.label.append("changed")
    plain.note = 5
    twin = clone(original)
    assert (type(twin), twin.label, twin.uses) == (Labelled, ["noise", "changed"], 3)
    assert twin.normal() == rng().normal() and clone(plain).note == 5


class Index:
    def __index__(self):
        return 5


class Real:
    def __float__(self):
        return 2.5


@pytest.mark.parametrize(
    "method, odd, clean",
    [
        ("integers", [Index()], [5]),
        ("integers", [1, [Index(), 9]], [1, [5, 9]]),
        ("integers", [np.longdouble(5)], [5]),
        ("normal", [Index(), Real()], [5, 2.5]),
        ("normal", [np.longdouble(1), np.longdouble(2)], [1, 2]),
        ("poisson", [Index()], [5]),
    ],
)
def test_whatever_numpy_takes_for_a_number(method, odd, clean):
    assert_same_bits(*(np.asarray(getattr(rng(), method)(*given)) for given in (odd, clean)))


@pytest.mark.parametrize(
    "method, given",
    [
        ("integers", [math.inf]),
        ("integers", [[3, -math.inf], 9]),
        ("integers", [math.nan]),
        ("binomial", [math.inf, 0.5]),
        ("hypergeometric", [[math.inf], 3, 1]),
        ("multinomial", [math.inf, [0.5, 0.5]]),
        ("normal", [0, [1, -0.0]]),
        ("normal", [np.ones(2, np.longdouble)]),
        ("gamma", [[1, -0.0]]),
        ("vonmises", [0, np.array([-0.0, 1], "f4")]),
    ],
)
def test_numpys_errors(method, given):
    with pytest.raises((ValueError, OverflowError, TypeError)) as theirs:
        getattr(np.random.default_rng(1), method)(*given)
    with pytest.raises(theirs.type):
        getattr(rng(), method)(*given)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: rng().normal(0, -1), "^scale must"),
        (lambda: rng().lognormal(0, [1, -1]), r"^sigma\[1\] must"),
        (lambda: rng().standard_t(3, dtype="int8"), "standard_t"),
        (lambda: rng().beta(1, 2, sise=3), r"^beta\(\) .* 'sise'"),
        (lambda: at("categorical", "int64"), "^single elements of categorical"),
        (lambda: F.from_function(abs, seed=1), r"^Filler.from_function\(\) .* 'seed'"),
        (lambda: F.normal(1, 2, 3), r"^Filler.normal\(\)"),
        (lambda: onb.zeros(1).numpy(1, 2, 3), r"^Tensor.numpy\(\)"),
        (lambda: rng().multivariate_hypergeometric(np.broadcast_to(0, 2**40), 0), "too many"),
    ],
)
def test_a_message_names_what_was_written(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_an_unhashable_dtype_gives_only_its_error(monkeypatch):
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    with pytest.raises(TypeError, match="unsupported dtype"):
        rng().random(dtype=[])
    assert not ignored


@pytest.mark.parametrize("change", ["sys.maxsize = 2**31 - 1", "sys.byteorder = 'big'"])
def test_other_kinds_of_python_are_refused(change):
    source = f"""
        {change}
        for name in [name for name in sys.modules if name.startswith("oceannb")]:
            del sys.modules[name]
        try:
            import oceannb
        except ImportError as error:
            print(error)
    """
    assert "needs a 64-bit, little-endian Python" in processes.run(source)


def test_a_plan_may_be_dropped_while_it_is_in_use():
    done, target = threading.Event(), np.zeros((300, 1000), "f4")[:, ::2]

    def drop_plans():
        while not done.wait(1e-4):
            calls.plans.clear()

    dropper = threading.Thread(target=drop_plans)
    dropper.start()
    try:
        for value in range(300):
            assert (F.constant(value).fill(target) == value).all()
    finally:
        done.set()
        dropper.join(60)


normal_at, normal_run = at("normal", "float64"), fill_at("normal", "float64")


def test_a_tuple_is_a_stream_in_compiled_code():
    def draws(step):
        out = np.empty(3)
        normal_run(out, 1, ("noise", step), 0)
        return out[2], normal_at(1, (7, step, 2), 5), normal_at(1, fold(("noise",), step), 2)

    assert numba.njit(draws)(4) == draws(4)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda name: normal_at(1, 0, 5, std=2.0), "by position"),
        (lambda name: normal_at(1, name, 5), "stream_id"),
        (lambda name: normal_at(1.5, 0, 5), "must be integers"),
        (lambda name: normal_at(1, 0, 5, 1, 2, 3), "not 3 of them"),
        (lambda name: normal_run(np.empty((2, 2)), 1, 0, 0), r"reshape\(-1\)"),
        (lambda name: fold(name, 2), "stream_id"),
    ],
)
def test_compiled_code_gets_one_line_that_says_what_to_write(call, words):
    with pytest.raises(TypeError, match=f"^[^\n]*{words}[^\n]*$"):
        numba.njit(call)("noise")
