"""Programs of statistical inference: samplers, filters and resampling."""

from typing import Any

import numpy as np
from numpy.random import Generator

_DATA = np.random.default_rng(0).normal(1, 2, 200)


def gibbs_for_a_normal(rng: Generator) -> Any:
    n, mean, squares, precision = _DATA.size, _DATA.mean(), _DATA.var() * _DATA.size, 1.0
    for _ in range(5000):
        mu = rng.normal(mean, (n * precision) ** -0.5)
        precision = rng.gamma(1 + n / 2, 1 / (1 + (squares + n * (mu - mean) ** 2) / 2))
    return mu, precision


def hierarchical_gibbs(rng: Generator) -> Any:
    failures, hours, rate = np.arange(10) % 7, np.linspace(1, 90, 10), 1.0
    for _ in range(1500):
        rates = rng.gamma(failures + 1.8, 1 / (hours + rate))
        rate = rng.gamma(shape=18.01, scale=1 / (1 + rates.sum()))
    return rates


def topic_model(rng: Generator) -> Any:
    words, counts = rng.integers(50, size=1000), np.ones((50, 8))
    for word in words:
        weights = counts[word] / counts.sum(axis=0)
        counts[word, rng.multinomial(1, weights / weights.sum()).argmax()] += 1
    return [rng.dirichlet(column) for column in counts.T]


def metropolis(rng: Generator) -> Any:
    x = 0.0
    for _ in range(5000):
        proposal = x + rng.normal(scale=0.8)
        if np.log(rng.uniform()) < x**4 - proposal**4:
            x = proposal
    return x


def metropolis_with_a_covariance(rng: Generator) -> Any:
    x, cov = np.zeros(4), 0.2 * np.eye(4) + 0.1
    for _ in range(400):
        proposal = rng.multivariate_normal(x, cov)
        if rng.random() < np.exp((x @ x - proposal @ proposal) / 2):
            x = proposal
    return x


def hamiltonian_monte_carlo(rng: Generator) -> Any:
    x = np.zeros(20)
    for _ in range(500):
        q, p = x, rng.standard_normal(20)
        energy = (q @ q + p @ p) / 2
        for _ in range(3):
            half = p - 0.1 * q
            q = q + 0.2 * half
            p = half - 0.1 * q
        if rng.exponential() > (q @ q + p @ p) / 2 - energy:
            x = q
    return x


def _particle_filter(rng: Generator, count: int, steps: int) -> Any:
    particles = rng.normal(size=count)
    for seen in _DATA[:steps]:
        particles = rng.normal(0.9 * particles, 1.0)
        weights = np.exp(-((seen - particles) ** 2) / 8)
        particles = rng.choice(particles, count, p=weights / weights.sum())
    return particles.mean()


def filter_of_100_particles(rng: Generator) -> Any:
    return _particle_filter(rng, 100, 200)


def filter_of_2000_particles(rng: Generator) -> Any:
    return _particle_filter(rng, 2000, 100)


def filter_of_50000_particles(rng: Generator) -> Any:
    return _particle_filter(rng, 50_000, 5)


def bootstrap_of_a_median(rng: Generator) -> Any:
    return np.std([np.median(rng.choice(_DATA, _DATA.size)) for _ in range(500)])


def bayesian_bootstrap(rng: Generator) -> Any:
    return (rng.dirichlet(np.ones(_DATA.size), 2000) * _DATA).sum(axis=1).std()


def permutation_test(rng: Generator) -> Any:
    gaps = []
    for _ in range(1000):
        mixed = rng.permutation(_DATA)
        gaps.append(mixed[:80].mean() - mixed[80:].mean())
    return np.std(gaps)


def approximate_bayes(rng: Generator) -> Any:
    kept = []
    for _ in range(1000):
        scale = rng.uniform(0.5, 4)
        if abs(np.abs(rng.laplace(0, scale, 100)).mean() - 2) < 0.2:
            kept.append(scale)
    return kept
