"""Programs on other people's packages, each run as a process of its own.

    python process_programs.py NAME oceannb|PCG64|SFC64 SCALE

Each takes one to five seconds with NumPy, at a scale of 1. Only the generator differs.
"""

import sys
from typing import Any

import numpy as np

# These make mostly small calls.


def gymnasium_episodes(rng: Any, scale: float) -> None:
    import gymnasium

    world = gymnasium.make("Blackjack-v1")
    world.unwrapped.np_random = rng
    actions = gymnasium.spaces.Discrete(2, seed=rng)
    world.reset()
    for _ in range(int(50_000 * scale)):
        if world.step(actions.sample())[2]:
            world.reset()


def networkx_graphs(rng: Any, scale: float) -> None:
    import networkx

    networkx.gnp_random_graph(int(2000 * scale), 0.01, rng)
    networkx.barabasi_albert_graph(int(40_000 * scale), 3, rng)


def scipy_differential_evolution(rng: Any, scale: float) -> None:
    from scipy import optimize

    options = {"maxiter": int(250 * scale), "tol": 0, "polish": False, "rng": rng}
    optimize.differential_evolution(optimize.rosen, [(-2, 2)] * 8, **options)


def scipy_dual_annealing(rng: Any, scale: float) -> None:
    from scipy import optimize

    options = {"maxiter": int(1500 * scale), "no_local_search": True, "rng": rng}
    optimize.dual_annealing(optimize.rosen, [(-2, 2)] * 8, **options)


def pandas_weighted_samples(rng: Any, scale: float) -> None:
    import pandas

    table = pandas.DataFrame({"x": np.linspace(0, 1, 1000), "weight": np.linspace(1, 2, 1000)})
    for _ in range(int(5000 * scale)):
        table.sample(1000, replace=True, weights="weight", random_state=rng)["x"].mean()


def scipy_random_tables(rng: Any, scale: float) -> None:
    from scipy import stats

    for _ in range(int(10_000 * scale)):
        chances = stats.dirichlet.rvs([2, 3, 5, 1], random_state=rng)[0]
        stats.multinomial.rvs(500, chances, size=100, random_state=rng)


# These make mostly large ones.


def scipy_bootstrap(rng: Any, scale: float) -> None:
    from scipy import stats

    options = {"n_resamples": int(40_000 * scale), "batch": 200, "method": "percentile"}
    stats.bootstrap((np.linspace(0, 1, 5000),), np.mean, rng=rng, **options)


def scipy_permutation_test(rng: Any, scale: float) -> None:
    from scipy import stats

    def gap(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        return x.mean(axis) - y.mean(axis)

    samples = np.linspace(0, 1, 2000), np.linspace(0, 1.1, 3000)
    stats.permutation_test(samples, gap, n_resamples=int(20_000 * scale), batch=200, rng=rng)


def scipy_power_study(rng: Any, scale: float) -> None:
    from scipy import stats

    samples = [lambda size: rng.normal(0, 1, size), lambda size: rng.gamma(4, 0.05, size)]
    stats.power(stats.ttest_ind, samples, (1000, 1000), n_resamples=int(30_000 * scale), batch=500)


def scipy_distributions(rng: Any, scale: float) -> None:
    from scipy import stats

    laws = stats.t(5), stats.beta(2, 5), stats.poisson(30), stats.lognorm(1), stats.binom(90, 0.3)
    for law in laws * 10:
        law.rvs(int(10**6 * scale), random_state=rng).std()


def skimage_noise(rng: Any, scale: float) -> None:
    from skimage.util import random_noise

    image = np.linspace(0, 1, 512 * 512 * 3).round(2).reshape(512, 512, 3)
    for mode in ("gaussian", "poisson", "s&p", "speckle") * int(20 * scale + 1):
        random_noise(image, mode, rng=rng)


def sdeint_paths(rng: Any, scale: float) -> None:
    import sdeint

    for _ in range(int(80 * scale + 1)):
        steps = sdeint.deltaW(20_000, 4, 1e-3, generator=rng)
        sdeint.Ikpw(steps, 1e-3, generator=rng)


PROGRAMS = {
    name: x for name, x in list(globals().items()) if getattr(x, "__module__", 0) == __name__
}

if __name__ == "__main__":
    name, generator, scale = sys.argv[1:]
    if generator == "oceannb":
        import oceannb

        rng = oceannb.random.default_rng(1)
    else:
        rng = np.random.Generator(getattr(np.random, generator)(1))
    PROGRAMS[name](rng, float(scale))
