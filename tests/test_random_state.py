"""`random.RandomState` and the module's functions, in place of NumPy's."""

import copy
import hashlib
import inspect
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import oceannb as onb
from oceannb.random import Generator, RandomState

from .support import numpy_suite
from .support.arrays import assert_same_bits
from .support.sweeps import sweep
from .test_compiled_methods import described

STORED = Path(__file__).parent / "stored"
NAMES = [name for name in vars(np.random.RandomState) if name[0] != "_"]
KEPT = ["seed", "get_state", "set_state"]

SAME_SPELLING = {
    **dict.fromkeys(["random", "standard_normal", "standard_exponential", "standard_cauchy"], ()),
    **dict.fromkeys(["exponential", "rayleigh", "weibull", "pareto", "power", "zipf"], (2.5,)),
    **dict.fromkeys(["standard_gamma", "standard_t", "chisquare", "poisson"], (3,)),
    **dict.fromkeys(["uniform", "normal", "lognormal", "gamma", "beta", "f", "wald"], (2, 3)),
    **dict.fromkeys(["laplace", "logistic", "gumbel", "vonmises", "noncentral_chisquare"], (2, 3)),
    **dict.fromkeys(["geometric", "logseries"], (0.3,)),
    **dict.fromkeys(["binomial", "negative_binomial"], (9, 0.3)),
    **dict.fromkeys(["triangular", "noncentral_f", "hypergeometric"], (2, 3, 4)),
    "choice": (9,),
    "dirichlet": ([1, 2],),
    "multinomial": (9, [0.3, 0.7]),
    "multivariate_normal": ([1, 2], np.eye(2)),
}
OTHER_SPELLING = {
    "rand": (lambda x: x.rand(2, 3), lambda x: x.random((2, 3))),
    "randn": (lambda x: x.randn(2, 3), lambda x: x.standard_normal((2, 3))),
    "random_sample": (lambda x: x.random_sample(5), lambda x: x.random(5)),
    "randint": (lambda x: x.randint(3, 99, 5, "u1"), lambda x: x.integers(3, 99, 5, "u1")),
    "random_integers": (lambda x: x.random_integers(6, size=50), lambda x: x.integers(1, 7, 50)),
    "tomaxint": (lambda x: x.tomaxint(5), lambda x: x.integers(2**63 - 1, size=5)),
    "bytes": (
        lambda x: [*x.bytes(7)],
        lambda x: [*x.integers(2**32, size=2, dtype="u4").tobytes()[:7]],
    ),
    "permutation": (lambda x: x.permutation(9), lambda x: x.permutation(9)),
    "shuffle": (lambda x: x.shuffle(a := [*range(9)]) or a, lambda x: x.permutation(9)),
    "uniform": (lambda x: x.uniform(5, 1, 9), lambda x: -x.uniform(-5, -1, 9)),
}


def on_its_bits(seed):
    return Generator(np.random.RandomState(seed)._bit_generator)


def test_every_method_is_ours_with_numpys_signature():
    assert {*SAME_SPELLING, *OTHER_SPELLING} == set(NAMES) - set(KEPT) <= set(vars(RandomState))
    for name in NAMES:
        try:
            theirs = inspect.signature(getattr(np.random.RandomState(), name))
        except ValueError:  # an older NumPy does not tell
            continue
        ours = inspect.signature(getattr(RandomState(), name)).parameters.values()
        described = [
            [(p.name, p.kind, p.default) for p in x] for x in (ours, theirs.parameters.values())
        ]
        assert described[0] == described[1], name


@pytest.mark.parametrize("name", sweep(SAME_SPELLING, "normal", "poisson", "choice", "dirichlet"))
@pytest.mark.parametrize("size", [None, (), 3, (40, 2)])
def test_values_are_the_generators_and_types_are_numpys(name, size):
    ours, generators, numpys = (
        getattr(x, name)(*SAME_SPELLING[name], size=size)
        for x in (RandomState(7), on_its_bits(7), np.random.RandomState(7))
    )
    assert described(ours) == described(generators)
    assert (type(ours), np.shape(ours)) == (type(numpys), np.shape(numpys))
    assert np.asarray(ours).dtype == np.asarray(numpys).dtype


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", OTHER_SPELLING)
def test_other_spellings(name):
    legacy, modern = OTHER_SPELLING[name]
    assert_same_bits(
        np.asarray(legacy(RandomState([1, 2]))), np.asarray(modern(on_its_bits([1, 2])))
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_seeds_keep_their_bits():
    drawn = {name: legacy(RandomState(1)) for name, (legacy, _) in OTHER_SPELLING.items()}
    drawn["a seed that is an array"] = RandomState([1, 2, 3]).normal(size=9)
    drawn["a large urn"] = RandomState(1).hypergeometric(2**40, 2**41, 2**39, 9)
    digests = {
        k: hashlib.sha256(np.asarray(x).tobytes()).hexdigest()[:16] for k, x in drawn.items()
    }
    assert digests == json.loads((STORED / "legacy_checksums.json").read_text())


def test_a_stored_pickle_opens():
    state = pickle.loads((STORED / "format_1_random_state.pickle").read_bytes())
    assert type(state) is RandomState and state.rand() == RandomState(1).rand()


def test_single_integers_have_numpys_types():
    for dtype in (int, bool, np.int64, np.uint8, np.bool_, "i4"):
        ours, numpys = (
            x.randint(2, dtype=dtype) for x in (RandomState(1), np.random.RandomState(1))
        )
        assert type(ours) is type(numpys)
    assert type(RandomState(1).randint(5)) is type(RandomState(1).tomaxint()) is int


def test_a_uniform_whose_ends_are_reversed():
    drawn = RandomState(1).uniform([5, 1], [1, 5], (9999, 2))
    assert all(stats.kstest(column, stats.uniform(1, 4).cdf).pvalue > 1e-3 for column in drawn.T)
    assert 1 < RandomState(1).uniform(5, 1) <= 5


def test_a_large_urn():
    drawn = RandomState(1).hypergeometric(2**46, 2**47, 2**45, 9999)
    law = stats.norm(2**45 / 3, (2**45 * 2 / 9 * 5 / 6) ** 0.5)
    assert stats.kstest(drawn, law.cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.choice(np.eye(2)),
        lambda x: x.dirichlet([1, 0]),
        lambda x: x.dirichlet(1),
        lambda x: x.hypergeometric(3, 3, 0),
        lambda x: x.multinomial([3, 4], [0.5, 0.5]),
        lambda x: x.multinomial(3, [[0.5, 0.5]]),
        lambda x: x.normal(dtype="f4"),
        lambda x: x.permutation(1.5),
        lambda x: x.rand((2, 3)),
        lambda x: x.randn(2.0),
        lambda x: x.rand(size=2),
        lambda x: x.randint(5, dtype=None),
        lambda x: x.randint(5, 5),
        lambda x: x.seed(-1),
        lambda x: x.shuffle([1, 2], 0),
        lambda x: x.uniform(np.inf, 0),
    ],
)
def test_numpys_errors_take_no_key(call):
    with pytest.raises((TypeError, ValueError, IndexError, OverflowError)) as theirs:
        call(np.random.RandomState(1))
    with pytest.raises(theirs.type):
        call(state := RandomState(1))
    assert state.rand() == RandomState(1).rand()


def test_a_state_tuple_goes_both_ways_with_its_cached_normal():
    numpys, ours = np.random.RandomState(1), RandomState()
    numpys.randn()
    ours.set_state(state := numpys.get_state())
    assert ours.get_state()[3:] == state[3:] == copy.deepcopy(ours).get_state()[3:] != (0, 0.0)
    first = ours.randn()
    ours.set_state(state[:3])
    assert ours.randn() == first != state[4]
    ours.seed(3)
    assert ours.randn() == RandomState(3).randn()


class Labelled(RandomState):
    def __init__(self, label):
        super().__init__(1)
        self.label = label


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_ours_too(clone):
    for original in (RandomState(1), Labelled("a"), RandomState(np.random.PCG64(1))):
        expected, twin = copy.deepcopy(original).rand(), clone(original)
        assert (type(twin), twin.rand()) == (type(original), expected)
    assert clone(Labelled("a")).label == "a"


def test_repr_names_oceannb():
    assert re.fullmatch(r"RandomState\(MT19937\) at \w+, of oceannb", repr(RandomState(1)))
    assert re.fullmatch(r"Generator\(PCG64\) at \w+, of oceannb", repr(onb.random.default_rng(1)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_functions_draw_from_numpys_global_state():
    assert set(np.random.mtrand.__all__) <= set(onb.random.__all__)
    draws = {name: lambda x, name=name: getattr(x, name)(3) for name in ("exponential", "choice")}
    draws |= {name: legacy for name, (legacy, _) in OTHER_SPELLING.items() if name != "tomaxint"}
    draws["weighted"] = lambda x: x.choice(3, 2, False, [0.2, 0.3, 0.5])
    draws["vector"] = lambda x: x.multivariate_normal([1, 2], np.eye(2))
    for draw in draws.values():
        np.random.seed(4)
        assert described(draw(onb.random)) == described(draw(state := RandomState(4)))
        assert np.random.get_state()[2] == onb.random.get_state()[2] == state.get_state()[2]
    onb.random.seed(4)
    assert [onb.random.ranf(), onb.random.sample()] == [(x := RandomState(4)).rand(), x.rand()]


def test_the_functions_follow_a_new_bit_generator():
    before = np.random.get_bit_generator()
    try:
        onb.random.set_bit_generator(np.random.PCG64(1))
        assert onb.random.normal() == onb.random.default_rng(1).normal()
    finally:
        np.random.set_bit_generator(before)


@pytest.mark.exhaustive
def test_numpys_own_tests_pass():
    numpy_suite.assert_passes("legacy_plugin", "test_randomstate*.py", "test_random.py")
