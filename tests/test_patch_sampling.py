"""`multinomial`, `_sample_dirichlet` and `torch.distributions`, under the patch."""

import fnmatch
import math
import re

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats
from torch import distributions as laws

import oceannb as onb
from oceannb.torch.dispatch import aten_operations

from .support import processes
from .support.fits import fit
from .support.sweeps import sweep
from .test_patch import expected, patched, seeded  # noqa: F401

F = onb.Filler
pytestmark = pytest.mark.usefixtures("patched")


@given(st.integers(1, 3), st.integers(1, 40), st.integers(1, 9), st.booleans())
@example(2, 300, 500, True)
def test_multinomial_inverts_each_rows_sums(rows, width, count, is_transposed):
    weights = torch.tensor(np.random.default_rng(width).integers(4, size=(rows, width))).float()
    weights[:, width // 2] = 2  # sums of such weights are exact, in any order
    weights = weights.T.contiguous().T if is_transposed else weights
    units, sums = expected(F.uniform(), torch.double, (rows, count)), weights.double().cumsum(1)
    naive = torch.searchsorted(sums, units * sums[:, -1:], right=True)
    assert torch.equal(torch.multinomial(weights, count, True, generator=seeded()), naive)
    assert torch.equal(torch.multinomial(weights[0], count, True, generator=seeded()), naive[0])


def test_multinomial_loses_no_small_weight():
    weights = torch.cat([torch.ones(1), torch.full([2**22], 2e-9)])
    assert (torch.multinomial(weights, 100_000, True) > 0).float().mean() == pytest.approx(
        0.0083, abs=0.001
    )
    singles = torch.multinomial(weights[:1025].double().pow(0.55).expand(20_000, -1), 1)
    assert (singles > 0).float().mean() == pytest.approx(0.0165, abs=0.003)
    tiny = torch.tensor([5e-324, 0, 1e300, 1e-200], dtype=torch.double)
    assert set(torch.multinomial(tiny, 3).tolist()) == {0, 2, 3}


def test_multinomial_never_draws_a_weight_of_0():
    one_hot = torch.zeros(10**5, dtype=torch.half).index_fill_(0, torch.tensor(77), 1)
    assert (torch.multinomial(one_hot.expand(256, -1), 1) == 77).all()
    assert (torch.multinomial(one_hot, 10**5, True) == 77).all()
    state = torch.get_rng_state()
    with pytest.raises(RuntimeError, match="above 0"):
        torch.multinomial(one_hot, 2)
    assert torch.equal(torch.get_rng_state(), state)


def test_multinomial_without_replacement():
    p = np.array([0.5, 0, 0.3, 0.2])
    out = torch.empty(0, dtype=torch.int64)
    pairs = torch.multinomial(torch.tensor(p * 7).expand(40_000, 4), 2, out=out).numpy()
    chances = (np.outer(p / (1 - p), p) * (1 - np.eye(4))).ravel()
    counts = np.bincount(pairs @ [4, 1], minlength=16)
    assert stats.chisquare(counts[chances > 0], 40_000 * chances[chances > 0]).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(), (5,), (3, 40), (2, 9000, 35), (70_000, 4)], ids=str)
def test_a_dirichlet_is_gammas_over_their_sum(shape):
    alpha = torch.linspace(0.2, 5, math.prod(shape), dtype=torch.double).reshape(shape)
    gammas = expected(F.gamma(alpha), torch.double, shape)
    drawn = torch._sample_dirichlet(alpha, seeded())
    torch.testing.assert_close(drawn, gammas / gammas.sum(-1, True), rtol=1e-13, atol=0)


def test_torchs_answers_at_the_edges():
    tiny, nan, inf = torch.finfo().tiny, math.nan, math.inf
    assert str(torch._standard_gamma(torch.tensor([0, 1e-30, inf, nan, -1])).tolist()) == str(
        [tiny, tiny, inf, nan, nan]
    )
    counts = torch.binomial(torch.tensor([-1.0, 5, 5, 5]), torch.tensor([0.5, -1, 2, nan]))
    assert str(counts.tolist()) == "[0.0, 0.0, 5.0, nan]"
    assert str(torch.normal(torch.tensor([inf, nan, 2]), 0).tolist()) == "[inf, nan, 2.0]"
    rows = torch._sample_dirichlet(torch.tensor([[1e-9, 3e-9]] * 9999 + [[1, nan]]))
    assert rows[-1].isnan().all() and rows[:-1].unique().tolist() == [tiny, 1 - 2**-24]
    assert rows[:-1, 1].mean() == pytest.approx(0.75, abs=0.02)
    parts = torch.view_as_real(torch.normal(torch.full([99_999], 1j), 2))
    torch.testing.assert_close(parts.var(0), torch.tensor([2.0, 2]), atol=0.05, rtol=0)


LAWS = {
    "Normal": (laws.Normal(1.0, 2.0), stats.norm(1, 2)),
    "Gamma": (laws.Gamma(0.7, 2.0), stats.gamma(0.7, scale=0.5)),
    "Beta": (laws.Beta(0.6, 3.0), stats.beta(0.6, 3)),
    "StudentT": (laws.StudentT(4.0), stats.t(4)),
    "Binomial": (laws.Binomial(200, torch.tensor(0.4)), stats.binom(200, 0.4)),
    "NegativeBinomial": (laws.NegativeBinomial(3, torch.tensor(0.6)), stats.nbinom(3, 0.4)),
    "Categorical": (laws.Categorical(torch.ones(40)), stats.randint(0, 40)),
}


@pytest.mark.parametrize("name", sweep(LAWS, "Beta"))
def test_torchs_distributions_keep_their_laws(name):
    ours, law = LAWS[name]
    values = ours.sample([100_000]).double().numpy()
    assert fit(values.astype(int) if ours.support.is_discrete else values, law) > 1e-4


def test_gradients_flow_through_rsample():
    a = torch.tensor([2.0, 5.0], requires_grad=True)
    for draw, slopes in [
        (lambda n: laws.Gamma(a[0], a[1]).rsample(n), [1 / 5, -2 / 25]),
        (lambda n: laws.Beta(a[0], a[1]).rsample(n), [5 / 49, -2 / 49]),
        (lambda n: laws.Dirichlet(a).rsample(n)[:, 1], [-5 / 49, 2 / 49]),
    ]:
        [found] = torch.autograd.grad(draw([200_000]).mean(), a)
        assert found.tolist() == pytest.approx(slopes, rel=0.02)


def manuals_table():
    """Each pattern of operations' names, with whether they are oceannb's."""
    page = (processes.ROOT / "docs" / "pages" / "torch.md").read_text()
    rows = re.findall(r"^\| (oceannb|torch)'s[^|]*\|([^|]*)\|$", page, re.MULTILINE)
    return {name: who == "oceannb" for who, cell in rows for name in re.findall("`(.*?)`", cell)}


def test_the_manual_places_every_random_operation():
    table, tag = manuals_table(), torch.Tag.nondeterministic_seeded
    names = {x.overloadpacket.__name__ for x in aten_operations() if tag in x.tags}
    places = {name: {x for key, x in table.items() if fnmatch.fnmatch(name, key)} for name in names}
    assert len(names) > 50 and [name for name in names if len(places[name]) != 1] == []


X, WIDE = torch.full((1, 40, 25), 0.5), torch.ones(40, 25)
RUNS = {
    **dict.fromkeys(["normal", "normal_functional", "uniform", "random", "exponential"], (X,)),
    **dict.fromkeys(["log_normal", "cauchy", "bernoulli", "poisson", "_standard_gamma"], (X,)),
    **dict.fromkeys(["_sample_dirichlet", "rand_like", "randn_like"], (X,)),
    **dict.fromkeys(["dropout", "feature_dropout", "alpha_dropout"], (X, 0.5, True)),
    **dict.fromkeys(["feature_alpha_dropout", "native_dropout"], (X, 0.5, True)),
    **dict.fromkeys(["rand", "randn"], ([99],)),
    "geometric": (X, 0.5), "binomial": (X * 8, X), "multinomial": (WIDE, 3), "randperm": (99,),
    "randint": (9, [99]), "randint_like": (X, 9), "rrelu": (-X, 0.1, 0.3, True),
    "_scaled_dot_product_attention_math": (X, X, X, None, 0.5),
}  # fmt: skip


@pytest.mark.parametrize("name", RUNS)
def test_the_manuals_table_is_true(name):
    """An operation of oceannb's takes one key, and nothing else, from the generator."""
    getattr(torch.ops.aten, name)(*RUNS[name])
    F.uniform(generator=(generator := seeded())).new(1)
    [is_ours] = {x for key, x in manuals_table().items() if fnmatch.fnmatch(name, key)}
    assert torch.equal(torch.get_rng_state(), generator.get_state()) == is_ours
