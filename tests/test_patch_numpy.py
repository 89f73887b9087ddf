"""`patch_numpy`, and the libraries that rely on what it replaces."""

import abc
import copy
import multiprocessing
import pickle
import threading

import numpy as np
import pytest
from numpy.random import mtrand
from scipy import stats

import oceannb as onb
from oceannb.random import RandomState

from .support import processes
from .support.arrays import assert_same_bits
from .support.sweeps import sweep

OURS, NUMPYS = RandomState(1).normal(), np.random.RandomState(1).normal()


def seeded_normal():
    np.random.seed(1)
    return np.random.normal()


@pytest.fixture
def patched():
    with onb.patch_numpy():
        yield


def test_it_nests_and_leaves_numpy_as_it_was():
    def snapshot():
        names = [{k: id(x) for k, x in vars(module).items()} for module in (np.random, mtrand)]
        return names, type(mtrand._rand)

    before, outer, inner = snapshot(), onb.patch_numpy(), onb.patch_numpy()
    outer.close(), outer.close()
    assert seeded_normal() == OURS
    with pytest.raises(KeyError), inner:
        raise KeyError
    assert snapshot() == before and seeded_normal() == NUMPYS


def test_what_is_made_inside_stays_ours_and_all_else_numpys():
    early = np.random.RandomState(1), np.random.default_rng(1)
    numpys = np.random.default_rng(1).normal()
    with onb.patch_numpy():
        inside = np.random.RandomState(seed=1), np.random.default_rng(1)
        assert np.random.default_rng(early[1]) is early[1]
        assert [pickle.loads(pickle.dumps(x)).normal() for x in early] == [NUMPYS, numpys]
        assert [x.normal() for x in early] == [NUMPYS, numpys]
        for state in (early[0], inside[0], mtrand._rand):
            assert isinstance(state, np.random.RandomState | np.random.Generator)
            assert issubclass(type(state), mtrand.RandomState)
        assert not isinstance(early[1], np.random.RandomState)
    assert [x.normal() for x in inside] == [OURS, onb.random.default_rng(1).normal()]
    assert not isinstance(early[0], RandomState) and isinstance(inside[0], np.random.RandomState)


def test_names_that_are_imported_inside_follow_the_patch():
    with onb.patch_numpy():
        from numpy.random import RandomState as State
        from numpy.random import default_rng, normal

        assert pickle.loads(pickle.dumps(State)) is State
        np.random.seed(1)
        assert pickle.loads(pickle.dumps(normal))() == copy.deepcopy(normal)() == normal() == OURS
    np.random.seed(1)
    assert normal() == State(1).normal() == NUMPYS and type(default_rng(1)) is np.random.Generator


def test_a_subclass_that_is_defined_inside(patched):
    class Counted(np.random.RandomState, abc.ABC):
        def __init__(self, seed):
            super().__init__(seed)
            self.count = 0

    state = copy.deepcopy(Counted(1))
    assert (state.normal(), state.count) == (OURS, 0) and isinstance(state, np.random.RandomState)
    assert not isinstance(RandomState(1), Counted)


def test_the_global_state_is_numpys_own():
    np.random.seed(1)
    np.random.randn()  # leaves a cached normal
    state = np.random.get_state()
    expected = np.random.randn(3)
    with onb.patch_numpy():
        np.random.randn(5)
        np.random.set_state(state)
    assert_same_bits(np.random.randn(3), expected)


def test_threads_and_forked_children(patched):
    drawn = []
    thread = threading.Thread(target=lambda: drawn.append(seeded_normal()), daemon=True)
    thread.start()
    thread.join(60)
    assert drawn == [OURS]
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as children:
            assert children.apply_async(seeded_normal).get(60) == OURS


def test_scipy_that_was_imported_before():
    frozen = stats.norm()
    with onb.patch_numpy():
        for law in (stats.norm, frozen):
            np.random.seed(1)
            assert law.rvs() == law.rvs(random_state=1) == OURS
        assert (
            stats.bootstrap(([1, 2, 4],), np.mean, n_resamples=9, method="basic").standard_error > 0
        )
    np.random.seed(1)
    assert frozen.rvs() == NUMPYS


def test_networkx_knows_the_global_state(patched):
    utils = pytest.importorskip("networkx").utils
    for given in (np.random, mtrand._rand):
        np.random.seed(1)
        wrapped = utils.create_py_random_state(given)
        assert type(wrapped) is utils.PythonRandomViaNumpyBits
        assert wrapped.random() == RandomState(1).random()


def test_scikit_learn_with_an_integer_seed(patched):
    resample = pytest.importorskip("sklearn.utils").resample
    assert_same_bits(resample(np.arange(99), random_state=1), RandomState(1).randint(99, size=99))


def test_emcee_resumes_from_a_state_tuple(patched):
    emcee = pytest.importorskip("emcee")

    def sampler():
        return emcee.EnsembleSampler(8, 2, lambda x: -(x @ x))

    np.random.seed(1)
    halfway = (first := sampler()).run_mcmc(np.random.randn(8, 2), 5)
    resumed = sampler().run_mcmc(copy.deepcopy(halfway), 5)
    assert_same_bits(resumed.coords, first.run_mcmc(halfway, 5).coords)
    assert type(first._random) is RandomState


@pytest.mark.parametrize(
    "order",
    sweep(
        [
            "import numba; use(); open_(); use(); close(); use()",
            "open_(); use(); close(); use()",
            "open_(); import numba; close(); use()",
            "open_(); close(); use()",
        ],
        "open_(); use(); close(); use()",
    ),
)
def test_numba_compiles_np_random_whenever_it_is_imported(order):
    source = f"""
        patches, expected = [], np.random.RandomState(1)
        expected = expected.normal(1, 2), expected.randint(9), expected.rand(2).sum()
        open_ = lambda: patches.append(onb.patch_numpy())
        close = lambda: patches.pop().close()
        def use():
            import numba
            from numpy.random import randint
            def draws():
                np.random.seed(1)
                return np.random.normal(1, 2), randint(9), np.random.rand(2).sum()
            assert numba.njit(draws)() == expected
            assert 0 < numba.njit(lambda: np.random.ranf(99).mean(), parallel=True)() < 1
        {order}
        print("done")
    """
    assert processes.run(source) == "done"


def test_a_legacy_program_needs_only_the_usual_kernels(tmp_path):
    source = """
        onb.patch_numpy()
        from scipy import stats
        for size in (None, 9, 999):
            np.random.normal(size=size), np.random.randint(9, size=size), stats.t.rvs(5, size=size)
            np.random.choice([1, 2], size, p=[0.5, 0.5])
            np.random.RandomState(1).uniform(size=size)
        np.random.rand(3), np.random.randn(), np.random.shuffle([1, 2]), np.random.permutation(999)
        print("numba" in sys.modules)
    """
    assert processes.run(source, NUMBA_CACHE_DIR=tmp_path) == "False"
