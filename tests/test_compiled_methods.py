"""The generator's compiled methods, held to its Python methods."""

import copy
import inspect
import math
import pickle
import pydoc
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.random import default_rng
from oceannb.random.methods import INSTALLED
from oceannb.random.recipes import METHODS

from .support.sweeps import sweep


def usually(usual, *others):
    return st.integers(0, 11).flatmap(lambda k: usual if k else st.one_of(*others))


SHAPES = st.sampled_from([(1,), (3,), (3,), (3,), (2, 1), (2, 3), (40, 3), (), (0,)])
SPELLINGS = [np.asarray] * 4 + [
    np.ndarray.tolist,
    np.asfortranarray,
    np.ma.masked_invalid,
    lambda x: x.astype(x.dtype.newbyteorder()),
    lambda x: x.astype("f4"),
    lambda x: x.astype("i2"),
    lambda x: np.flip(x),
    lambda x: pd.Series(x.ravel()),
]
_EDGES = 0, -0.0, -1, 1, True, 5e-324, 1e300, 2**53 + 1, 2**64, math.inf, math.nan
_SCALARS = None, "1", 1j, np.float32(0.5), np.uint8(3), np.uint64(2**63)
ODD = st.sampled_from([*_EDGES, *_SCALARS, [0.5, 2**60 + 1], [[1], [2, 3]], [1, -0.0]])


@st.composite
def arrays(draw, low, high, shapes=SHAPES):
    random = np.random.default_rng(draw(st.integers(0, 9)))
    values = (random.integers if type(low) is int else random.uniform)(low, high, draw(shapes))
    return draw(st.sampled_from(SPELLINGS))(values)


def numbers(low, high):
    plain = st.integers(low, high) if type(low) is int else st.floats(low, high)
    return usually(plain | plain.map(lambda x: np.array(x)[()]) | arrays(low, high), ODD)


@st.composite
def chances(draw, shapes):
    weights = np.random.default_rng(draw(st.integers(0, 9))).random(draw(shapes)) ** 9
    weights[..., 1:2] *= draw(st.sampled_from([1, 0]))
    weights *= draw(usually(st.just(1), st.sampled_from([1 + 1e-8, 1.1, -1]))) / weights.sum(
        -1, keepdims=True
    )
    return draw(st.sampled_from(SPELLINGS))(weights)


SIZES = usually(
    st.sampled_from([None, None, 3, (2, 3), [40, 3], np.int64(3), (5, 1000, 3), 1, 33, (), 0]),
    st.sampled_from([-1, 3.0, "3", (2, None), True, 2**62, np.array([3]), (1,) * 70]),
)
DTYPES = usually(st.sampled_from([None, np.float64, "float32", float]), st.just([]), st.just("i8"))
OUTS = st.sampled_from([None] * 6 + [np.zeros(3), np.zeros((2, 3), "f4"), np.zeros((3, 2)).T, [0]])
AXES = usually(st.just(0), st.sampled_from([1, -1, 5, None, 0.0]))
ITEMS = usually(
    arrays(0, 99, SHAPES | st.sampled_from([(2,), (256,), (257,), (3, 4, 5)]))
    | st.sampled_from(
        [np.array(list("abc")), np.array([None, 1, "a"]), np.ones(3, "c16").cumsum()]
    ),
    ODD,
)
_WIDTHS = st.sampled_from([(1,), (2,), (5,), (5,), (70,)])
_RANGES = {"p": (0.0, 1.0), "n": (0, 300), "lam": (0.0, 99.0), "nsample": (0, 300)}
_RANGES |= dict.fromkeys(("ngood", "nbad"), (150, 500))
_RANGES |= {"left": (-2.0, 0.0), "mode": (0.0, 0.2), "low": (-3, 1), "high": (1, 100)}
OWN = {
    "integers": {
        "high": st.none() | numbers(1, 100) | numbers(2**32 - 3, 2**32 + 3),
        "dtype": st.sampled_from([None, int, bool, np.int64, "uint8", np.dtype("i4"), ">i8", "f8"]),
        "endpoint": st.sampled_from([False, False, True, 1]),
    },
    "standard_exponential": {"method": st.sampled_from(["zig", "inv"])},
    "dirichlet": {"alpha": usually(arrays(0.0, 3.0, _WIDTHS), ODD, arrays(0, 3))},
    "multinomial": {"pvals": usually(chances(_WIDTHS | st.just((3, 4))), ODD)},
    "multivariate_hypergeometric": {
        "colors": usually(arrays(0, 400, _WIDTHS), ODD),
        "method": st.sampled_from(["marginals", "count", "other"]),
    },
    "choice": {
        "a": st.sampled_from([5, 5, np.arange(5.0), list("abcde"), np.eye(5), 2**40, 0]) | ITEMS,
        "replace": st.sampled_from([True, True, False, 0]),
        "p": st.none() | chances(usually(st.just((5,)), _WIDTHS)),
        "shuffle": st.booleans(),
    },
    "permutation": {"x": st.integers(-1, 300) | ITEMS},
    "permuted": {"axis": st.none() | AXES},
}
COMMON = {"size": SIZES, "dtype": DTYPES, "out": OUTS, "axis": AXES, "x": ITEMS}


@st.composite
def calls(draw, method):
    named, name = list(inspect.signature(method.plain).parameters.values())[1:], method.like
    if named[0].kind is named[0].VAR_POSITIONAL:
        return draw(st.lists(usually(st.integers(0, 9), SIZES), max_size=3)), {}
    values = {}
    for parameter in (p for p in named if p.kind is not p.VAR_KEYWORD):
        usual = numbers(*_RANGES.get(parameter.name, (0.2, 5.0)))
        values[parameter.name] = draw((COMMON | OWN.get(name, {})).get(parameter.name, usual))
    count = draw(st.integers(0, len(values)))
    keywords = {k: x for k, x in list(values.items())[count:] if draw(st.integers(0, 5))}
    keywords |= draw(usually(st.just({}), st.sampled_from([{"size": 2}, {"unknown": 1}])))
    return list(values.values())[:count], keywords


def described(x):
    """All that a program could tell apart."""
    if isinstance(x, np.ndarray | np.generic):
        items = x.tolist() if x.dtype == object else np.asarray(x).tobytes()
        return type(x), x.dtype.str, x.shape, x.flags.c_contiguous, items
    if isinstance(x, list | dict):
        return [described(item) for item in (x.values() if isinstance(x, dict) else x)]
    return type(x), repr(x)


def outcome(function, call):
    rng, (args, keywords) = default_rng(5), copy.deepcopy(call)
    try:
        result = described(function(rng, *args, **keywords))
    except Exception as error:
        result = type(error), str(error)
    return result, described([args, keywords]), rng.bit_generator.state


@pytest.mark.parametrize("name", sweep(INSTALLED, "normal", "shuffle"))
def test_values_types_errors_and_state_are_the_python_methods(name):
    method = INSTALLED[name]
    method.compile()

    @settings(max_examples=2 * settings.default.max_examples)
    @given(calls(method))
    def check(call):
        assert outcome(method.function, call) == outcome(method.plain, call)

    with warnings.catch_warnings(action="ignore"):
        check()


def test_ordinary_calls_run_no_python():
    rng, rates, out, entered = default_rng(1), np.arange(3.0), np.empty(5), []
    ordinary = [
        ("normal", (1, np.float64(2)), {}),
        ("normal", (rates, [1, 2, 3]), {"size": (2, 3)}),
        ("standard_normal", (), {"out": out}),
        ("integers", (9,), {"dtype": "uint8", "endpoint": True}),
        ("choice", ([4, 5],), {"p": [0.5, 0.5]}),
        ("shuffle", ([1, 2],), {}),
    ]
    for name, args, keywords in ordinary:
        INSTALLED[name].compile()
        getattr(rng, name)(*args, **keywords)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame))
    try:
        for name, args, keywords in ordinary:
            getattr(rng, name)(*args, **keywords)
    finally:
        sys.setprofile(None)
    assert entered == []


def test_every_method_but_bytes_is_ours():
    theirs = {name for name in vars(np.random.Generator) if name[0] != "_"}
    assert theirs - set(vars(onb.random.Generator)) == {"bytes", "spawn", "bit_generator"}
    assert set(METHODS) < set(INSTALLED)


def test_signatures_and_docstrings_show():
    INSTALLED["normal"].compile()
    method = default_rng().normal
    assert str(inspect.signature(method)) == "(loc=0.0, scale=1.0, size=None, **placement)"
    assert method.__doc__ == "Draw from a normal distribution, as `Filler.normal` does."
    assert method.__name__ == "normal"
    assert "loc=0.0" in pydoc.render_doc(onb.random.Generator, renderer=pydoc.plaintext)
    assert pickle.loads(pickle.dumps(default_rng(1).normal))() == default_rng(1).normal()


class Shifted(onb.random.Generator):
    def normal(self, loc=0.0, scale=1.0, size=None):
        return super().normal(loc, scale, size) + 1


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_subclasses_and_states_with_any_bit_generator(kind):
    method, bits = INSTALLED["normal"], getattr(np.random, kind)
    method.compile()
    rng, plain = Shifted(bits(1)), onb.random.Generator(bits(1))
    rng.bytes(4), plain.bytes(4)  # leaves half a draw behind
    state, expected = rng.bit_generator.state, [method.plain(plain) + 1 for _ in range(2)]
    assert [rng.normal(), copy.deepcopy(rng).normal()] == expected
    rng.bit_generator.state = state
    assert rng.normal() == expected[0] and type(rng.spawn(1)[0]) is Shifted
    rng.__init__(bits(2))
    assert rng.normal() == method.plain(onb.random.Generator(bits(2))) + 1


def test_what_is_no_generator_of_ours_goes_to_the_python_method():
    INSTALLED["normal"].compile()
    assert onb.random.Generator.normal(np.random.default_rng(1)) == default_rng(1).normal()
    for arguments in [(), ("a",)]:
        with pytest.raises((TypeError, AttributeError)):
            onb.random.Generator.normal(*arguments)
