"""Programs on other people's packages that use NumPy's legacy random numbers.

    python legacy_programs.py NAME oceannb|NumPy SCALE

Each takes one to five seconds with NumPy, at a scale of 1. Only `patch_numpy()` differs.
"""

import sys

import numpy as np

# These make mostly small calls.


def emcee_ensemble(scale: float) -> None:
    import emcee

    sampler = emcee.EnsembleSampler(32, 5, lambda x: -0.5 * (x * x).sum(1), vectorize=True)
    sampler.run_mcmc(np.random.randn(32, 5), int(4000 * scale))


def networkx_legacy_graphs(scale: float) -> None:
    import networkx

    state = np.random.RandomState(1)
    networkx.gnp_random_graph(int(1500 * scale), 0.01, state)
    networkx.barabasi_albert_graph(int(40_000 * scale), 3, state)


def scipy_seeded_evolution(scale: float) -> None:
    from scipy import optimize

    options = {"maxiter": int(250 * scale), "tol": 0, "polish": False, "seed": 1}
    optimize.differential_evolution(optimize.rosen, [(-2, 2)] * 8, **options)


def pandas_samples(scale: float) -> None:
    import pandas

    column = pandas.Series(np.linspace(0, 1, 5000))
    for _ in range(int(10_000 * scale)):
        column.sample(500).mean()


def sklearn_splits(scale: float) -> None:
    from sklearn.model_selection import StratifiedShuffleSplit

    labels = np.arange(5000) % 10
    for train, _ in StratifiedShuffleSplit(int(4000 * scale), random_state=1).split(labels, labels):
        labels[train].mean()


def scipy_small_samples(scale: float) -> None:
    from scipy import stats

    for _ in range(int(8000 * scale)):
        stats.t.rvs(5, size=1000).std(), stats.poisson.rvs(20, size=1000).mean()


# These make mostly large ones.


def scipy_global_distributions(scale: float) -> None:
    from scipy import stats

    laws = stats.t(5), stats.beta(2, 5), stats.poisson(30), stats.lognorm(1), stats.binom(90, 0.3)
    for law in laws * 8:
        law.rvs(int(10**6 * scale)).std()


def scipy_monte_carlo_test(scale: float) -> None:
    from scipy import stats

    options = {"n_resamples": int(40_000 * scale), "batch": 200}
    stats.monte_carlo_test(np.linspace(-2, 2, 2000), stats.norm.rvs, np.std, **options)


def sklearn_datasets(scale: float) -> None:
    from sklearn import datasets

    for seed in range(4):
        datasets.make_classification(int(100_000 * scale), 50, random_state=seed)
        datasets.make_regression(int(100_000 * scale), 50, noise=1, random_state=seed)


def sklearn_projections(scale: float) -> None:
    from sklearn.random_projection import GaussianRandomProjection

    points = np.ones((20, int(20_000 * scale)))
    for seed in range(8):
        GaussianRandomProjection(int(500 * scale), random_state=seed).fit_transform(points)


def sklearn_bootstrap(scale: float) -> None:
    from sklearn.utils import resample

    values = np.linspace(0, 1, 100_000)
    for seed in range(int(1500 * scale)):
        resample(values, random_state=seed).mean()


def statsmodels_series(scale: float) -> None:
    from statsmodels.tsa.arima_process import arma_generate_sample

    for _ in range(int(600 * scale)):
        arma_generate_sample([1, -0.7, 0.2], [1, 0.4], 100_000).std()


PROGRAMS = {
    name: x for name, x in list(globals().items()) if getattr(x, "__module__", 0) == __name__
}

if __name__ == "__main__":
    name, library, scale = sys.argv[1:]
    if library == "oceannb":
        import oceannb

        oceannb.patch_numpy()
    np.random.seed(1)
    PROGRAMS[name](float(scale))
