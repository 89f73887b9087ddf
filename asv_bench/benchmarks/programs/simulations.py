"""Simulations in chemistry, physics, epidemics, genetics and finance."""

from typing import Any

import numpy as np
from numpy.random import Generator


def gillespie(rng: Generator) -> Any:
    time, mrna, protein = 0.0, 0, 0
    for _ in range(5000):
        rates = 2.0, 0.2 * mrna, 5.0 * mrna, 0.1 * protein
        total = sum(rates)
        time += rng.exponential(1 / total)
        u = rng.random() * total
        if u < rates[0]:
            mrna += 1
        elif u < rates[0] + rates[1]:
            mrna -= 1
        else:
            protein += 1 if u < total - rates[3] else -1
    return time, protein


def gillespie_by_choice(rng: Generator) -> Any:
    time, state, changes = 0.0, np.array([50, 20]), np.array([[1, 0], [-1, 1], [0, -1]])
    for _ in range(1000):
        rates = np.array([10, 0.01 * state[0] * state[1], 0.5 * state[1]])
        time += rng.exponential(scale=1 / rates.sum())
        state += changes[rng.choice(3, p=rates / rates.sum())]
    return time, state


def tau_leaping(rng: Generator) -> Any:
    state, changes = np.array([900, 300, 0]), np.array([[-1, -1, 1], [1, 1, -1], [0, 1, -1]])
    for _ in range(1000):
        rates = np.array([1e-3 * state[0] * state[1], 0.1 * state[2], 0.05 * state[2]])
        state = np.maximum(state + rng.poisson(0.01 * rates) @ changes, 0)
    return state


def chain_binomial_epidemic(rng: Generator) -> Any:
    sizes = []
    for _ in range(20):
        susceptible, infected = 100_000, 20
        for _ in range(150):
            cases = rng.binomial(susceptible, 1 - np.exp(-0.3 * infected / 100_000))
            infected += cases - rng.binomial(infected, 0.1)
            susceptible -= cases
        sizes.append(susceptible)
    return sizes


def epidemic_in_towns(rng: Generator) -> Any:
    people = rng.integers(1000, 50_000, 200)
    susceptible, infected = people.copy(), rng.poisson(2, 200)
    for _ in range(200):
        force = 0.3 * (0.9 * infected / people + 0.1 * infected.sum() / people.sum())
        cases = rng.binomial(susceptible, -np.expm1(-force))
        susceptible, infected = susceptible - cases, infected + cases - rng.binomial(infected, 0.1)
    return susceptible


def branching_outbreaks(rng: Generator) -> Any:
    cases = 0
    for _ in range(2000):
        delays = rng.gamma(2.3, 2.0, size=rng.negative_binomial(0.5, 0.2))
        cases += (delays < 5).sum()
    return cases


def wright_fisher(rng: Generator) -> Any:
    frequencies = np.full(8, 1 / 8)
    for _ in range(2000):
        frequencies = rng.multinomial(1000, 0.99 * frequencies + 0.01 / 8) / 1000
    return frequencies


def drift_at_many_loci(rng: Generator) -> Any:
    p = rng.beta(2, 2, 2000)
    for _ in range(100):
        p = rng.binomial(2000, p * 1.001 / (1 + 0.001 * p)) / 2000
    return p


def moran_process(rng: Generator) -> Any:
    types = list(range(100))
    for _ in range(2000):
        parent, dead = rng.choice(100, 2, replace=False)
        types[dead] = types[parent]
    return len(set(types))


def ising(rng: Generator) -> Any:
    spins = rng.choice([-1, 1], (16, 16))
    for _ in range(3000):
        i, j = rng.integers(16), rng.integers(16)
        around = spins[i - 1, j] + spins[i - 15, j] + spins[i, j - 1] + spins[i, j - 15]
        if rng.random() < np.exp(-0.88 * spins[i, j] * around):
            spins[i, j] *= -1
    return spins.mean()


def scalar_sde(rng: Generator) -> Any:
    x = 0.0
    for _ in range(10_000):
        x = rng.normal(x - 0.01 * x, 0.1)
    return x


def sde_with_array_scales(rng: Generator) -> Any:
    x = np.ones(100)
    for _ in range(1000):
        x += 0.01 * (1 - x) + rng.normal(0, 0.03 * np.sqrt(np.abs(x)))
    return x


def heston_paths(rng: Generator) -> Any:
    log_price, variance = np.zeros(50_000), np.full(50_000, 0.04)
    for _ in range(20):
        first, second = rng.standard_normal((2, 50_000))
        shock = np.sqrt(variance * 0.05)
        log_price += shock * first - variance * 0.025
        variance = np.abs(variance + 0.1 * (0.04 - variance) + shock * (0.2 * second - 0.2 * first))
    return np.maximum(np.exp(log_price) - 1, 0).mean()


def interest_rates(rng: Generator) -> Any:
    rates = np.full(1000, 0.03)
    for _ in range(200):
        rates = 1e-4 * rng.noncentral_chisquare(4, rates * 0.98 / 1e-4)
    return rates.mean()


def flocking(rng: Generator) -> Any:
    headings = rng.uniform(-np.pi, np.pi, 300)
    for _ in range(300):
        headings = rng.vonmises(0.9 * headings + 0.1 * np.roll(headings, 1), 8)
    return headings


def queue(rng: Generator) -> Any:
    wait = longest = 0.0
    for _ in range(5000):
        wait = max(wait + rng.lognormal(-0.5, 0.6) - rng.exponential(1.0), 0)
        longest = max(longest, wait)
    return longest


def insurance_losses(rng: Generator) -> Any:
    return np.percentile([rng.pareto(2.5, rng.poisson(40)).sum() for _ in range(2000)], 99)


def card_games(rng: Generator) -> Any:
    deck, flushes = list(range(52)), 0
    for _ in range(3000):
        rng.shuffle(deck)
        flushes += len({card // 13 for card in deck[:5]}) == 1
    return flushes


def photon_noise(rng: Generator) -> Any:
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    flux = 2 + 400 * np.exp(-20 * (x * x + y * y))
    return sum(rng.poisson(flux * t) + rng.normal(0, 2, flux.shape) for t in (0.1, 0.5, 1, 2))
