"""Programs that hand the generator to other libraries."""

from typing import Any

import numpy as np
from numpy.random import Generator

from ..method import need

_DATA = np.random.default_rng(0).normal(1, 2, 200)


def scipy_distributions(rng: Generator) -> Any:
    stats = need("scipy.stats")
    return [stats.t.rvs(df, size=1000, random_state=rng).std() for df in range(3, 103)]


def scipy_bootstrap(rng: Generator) -> Any:
    return need("scipy.stats").bootstrap((_DATA,), np.mean, n_resamples=2000, rng=rng)


def scipy_permutation_test(rng: Generator) -> Any:
    def gap(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        return x.mean(axis) - y.mean(axis)

    samples = _DATA[:20], _DATA[20:50]
    return need("scipy.stats").permutation_test(samples, gap, n_resamples=2000, rng=rng)


def scipy_differential_evolution(rng: Generator) -> Any:
    optimize = need("scipy.optimize")
    options = {"maxiter": 8, "tol": 0, "polish": False, "rng": rng}
    return optimize.differential_evolution(optimize.rosen, [(-2, 2)] * 4, **options)


def pandas_samples(rng: Generator) -> Any:
    table = need("pandas").DataFrame({"x": _DATA, "weight": np.abs(_DATA)})
    draw = {"n": 200, "replace": True, "weights": "weight", "random_state": rng}
    return [table.sample(**draw)["x"].mean() for _ in range(50)]


def networkx_graphs(rng: Generator) -> Any:
    networkx = need("networkx")
    return networkx.gnp_random_graph(120, 0.05, rng), networkx.barabasi_albert_graph(500, 3, rng)


def gymnasium_episodes(rng: Generator) -> Any:
    world = need("gymnasium").make("CartPole-v1")
    world.unwrapped.np_random = rng
    actions = need("gymnasium.spaces").Discrete(2, seed=rng)
    world.reset()
    for _ in range(1000):
        if world.step(actions.sample())[2]:
            world.reset()
    return world
