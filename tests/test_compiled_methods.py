"""The compiled methods of `Generator` and `RandomState`, compared with their Python methods."""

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
from oceannb.random import RandomState, default_rng
from oceannb.random.methods import INSTALLED, LEGACY
from oceannb.random.recipes import METHODS

EVERY_METHOD = [
    pytest.param(new_generator, method, id=f"{label}.{name}")
    for label, new_generator, methods in [
        ("Generator", default_rng, INSTALLED),
        ("RandomState", RandomState, LEGACY),
    ]
    for name, method in methods.items()
]


def parameters_of(method):
    """Return the method's parameters, without `self`."""
    return list(inspect.signature(method.python_method).parameters.values())[1:]


def described(x):
    """Return all of a value that a program could tell apart, in a form that `==` compares."""
    if isinstance(x, np.ndarray | np.generic):
        items = x.tolist() if x.dtype == object else np.asarray(x).tobytes()
        return type(x), x.dtype.str, x.shape, x.flags.c_contiguous, items
    if isinstance(x, list | dict):
        return [described(item) for item in (x.values() if isinstance(x, dict) else x)]
    return type(x), repr(x)


def outcome(function, generator, args, keywords):
    """Return a call's result or error, and its arguments and the generator's state afterwards."""
    args, keywords = copy.deepcopy((list(args), keywords))
    try:
        result = described(function(generator, *args, **keywords))
    except Exception as error:
        result = type(error), str(error)
    return result, described([args, keywords]), described(generator._bit_generator.state)


def assert_paths_agree(new_generator, method, args, keywords):
    compiled = outcome(method.function, new_generator(5), args, keywords)
    assert compiled == outcome(method.python_method, new_generator(5), args, keywords), (
        args,
        keywords,
    )


def reaches_python(new_generator, method, args):
    """Return whether the kernel declines this call, and so passes it to the Python method."""
    generator, entered = new_generator(5), set()
    sys.setprofile(lambda frame, event, _: entered.add(frame.f_code))
    try:
        outcome(method.function, generator, args, {})
    finally:
        sys.setprofile(None)
    return method.python_method.__code__ in entered


# A kernel draws one value, up to 32 values, and more values in three different ways.
FEW, MANY = 7, 300
SIZES_OF_EACH_WAY = None, FEW, MANY
# The other parameters take any number above 1.
VALID = {"p": 0.3, "n": 9, "low": 2, "high": 9, "ngood": 8, "nbad": 9, "nsample": 5}
_P = [0.125, 0.5, 0.375]
# For each method that does not draw one value for each element: the arguments of ordinary calls,
# and those of calls that its kernel declines.
OTHER_EXAMPLES = {
    "choice": (
        [
            call
            for size in SIZES_OF_EACH_WAY
            for call in [(9, size), (np.arange(999.0), size, False), ([4, 5, 6], size, True, _P)]
        ],
        [(3, 2, False, _P), (3, 4, False)],
    ),
    "permutation": ([(1,), (FEW,), (MANY,), (np.arange(6.0).reshape(3, 2),)], [(np.int32(FEW),)]),
    "shuffle": (
        [([1],), (list(range(FEW)),), (np.arange(MANY),), (np.eye(FEW),)],
        [(bytearray(range(FEW)),)],
    ),
    "permuted": (
        [([1],), (np.arange(FEW),), (np.arange(MANY).reshape(3, -1), 1)],
        [(np.arange(6).reshape(2, 3).T, 0)],
    ),
    "dirichlet": ([([2, 3, 4], size) for size in SIZES_OF_EACH_WAY], [([2, -1],)]),
    "multinomial": ([(9, _P, size) for size in SIZES_OF_EACH_WAY], [(9.5, _P), (-1, _P)]),
    "multivariate_hypergeometric": (
        [([3, 4, 5], 6, size) for size in SIZES_OF_EACH_WAY],
        [([3, 4, 5], np.int32(6)), ([3, 4, 5], 13)],
    ),
}


def examples_of(method):
    """Return the arguments of some ordinary calls, and those of calls that the kernel declines."""
    if method.drawn_as in OTHER_EXAMPLES:
        return OTHER_EXAMPLES[method.drawn_as]
    names = [parameter.name for parameter in parameters_of(method)]
    if "size" not in names:  # as in `rand`, the arguments are the sizes
        return [(), (FEW,), (3, MANY // 3)], [(np.int32(FEW),)]

    scalars = [VALID.get(name, 2.5 + k) for k, name in enumerate(names[: names.index("size")])]
    ordinary = [(*scalars, size) for size in SIZES_OF_EACH_WAY]
    declined = [(*scalars, np.int32(FEW))]  # a kernel reads no integers but Python's and int64
    if scalars:
        ordinary += [[nearby(x, size) for x in scalars] for size in (FEW, MANY)]
        declined += [(*scalars[:-1], -1)]
    return ordinary, declined


def nearby(number, size):
    """Return an array of numbers of this type, which are close to this one but not all equal."""
    step = 1 if isinstance(number, int) else 0.01
    return number + np.arange(size) % 3 * step


@pytest.mark.parametrize(("new_generator", "method"), EVERY_METHOD)
def test_every_compiled_method_is_its_python_method(new_generator, method):
    ordinary, declined = examples_of(method)
    for args in ordinary:
        assert_paths_agree(new_generator, method, args, {})
        assert not reaches_python(new_generator, method, args), args
    for args in declined:
        assert_paths_agree(new_generator, method, args, {})
        assert reaches_python(new_generator, method, args), args


def usually(usual, *others):
    """Return a strategy that draws from `usual`, and from one of the others one time in twelve."""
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
BY_METHOD = {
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
    """Draw the arguments and keywords of a call, which is usually valid."""
    named, name = parameters_of(method), method.drawn_as
    if named[0].kind is named[0].VAR_POSITIONAL:
        return draw(st.lists(usually(st.integers(0, 9), SIZES), max_size=3)), {}
    values = {}
    for parameter in (p for p in named if p.kind is not p.VAR_KEYWORD):
        usual = numbers(*_RANGES.get(parameter.name, (0.2, 5.0)))
        values[parameter.name] = draw((COMMON | BY_METHOD.get(name, {})).get(parameter.name, usual))
    count = draw(st.integers(0, len(values)))
    keywords = {k: x for k, x in list(values.items())[count:] if draw(st.integers(0, 5))}
    keywords |= draw(usually(st.just({}), st.sampled_from([{"size": 2}, {"unknown": 1}])))
    return list(values.values())[:count], keywords


@pytest.mark.exhaustive
@pytest.mark.parametrize(("new_generator", "method"), EVERY_METHOD)
def test_values_types_errors_and_state_agree_on_any_arguments(new_generator, method):
    @settings(max_examples=2 * settings.default.max_examples)
    @given(calls(method))
    def check(call):
        assert_paths_agree(new_generator, method, *call)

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
    state, expected = rng.bit_generator.state, [method.python_method(plain) + 1 for _ in range(2)]
    assert [rng.normal(), copy.deepcopy(rng).normal()] == expected
    rng.bit_generator.state = state
    assert rng.normal() == expected[0] and type(rng.spawn(1)[0]) is Shifted
    rng.__init__(bits(2))
    assert rng.normal() == method.python_method(onb.random.Generator(bits(2))) + 1


def test_what_is_no_generator_of_ours_goes_to_the_python_method():
    INSTALLED["normal"].compile()
    assert onb.random.Generator.normal(np.random.default_rng(1)) == default_rng(1).normal()
    for arguments in [(), ("a",)]:
        with pytest.raises((TypeError, AttributeError)):
            onb.random.Generator.normal(*arguments)
