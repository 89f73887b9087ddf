"""Programs of machine learning and search."""

from typing import Any

import numpy as np
from numpy.random import Generator

_INPUTS = np.random.default_rng(0).normal(size=(5000, 20))
_LABELS = _INPUTS[:, 0] > 0


def minibatches(rng: Generator) -> Any:
    weights = rng.normal(0, 0.1, 20)
    for _ in range(500):
        batch = rng.choice(5000, size=32, replace=False)
        inputs = _INPUTS[batch] * (rng.random((32, 20)) > 0.1)
        weights -= 0.01 * inputs.T @ (1 / (1 + np.exp(-inputs @ weights)) - _LABELS[batch])
    return weights


def augmented_images(rng: Generator) -> Any:
    image, total = rng.random((40, 40, 3), dtype=np.float32), 0.0
    for _ in range(300):
        top, left = rng.integers(0, 9, size=2)
        crop = image[top : top + 32, left : left + 32][:, :: rng.choice([1, -1])]
        total += (crop * rng.uniform(0.8, 1.2) + rng.normal(0, 0.02, crop.shape)).mean()
    return total


def thompson_sampling(rng: Generator) -> Any:
    chances, wins, losses = np.linspace(0.1, 0.6, 10), np.ones(10), np.ones(10)
    for _ in range(1500):
        arm = rng.beta(wins, losses).argmax()
        (wins if rng.random() < chances[arm] else losses)[arm] += 1
    return wins


def q_learning(rng: Generator) -> Any:
    values, state = np.zeros((20, 2)), 0
    for _ in range(3000):
        action = rng.integers(2) if rng.random() < 0.3 else values[state].argmax()
        following = (state + 2 * action - 1) % 20
        goal = (following == 10) + 0.9 * values[following].max()
        values[state, action] += 0.1 * (goal - values[state, action])
        state = following
    return values


def genetic_algorithm(rng: Generator) -> Any:
    genes = rng.integers(2, size=(40, 64))
    for _ in range(300):
        fitness = genes.sum(axis=1)
        mother, father = genes[rng.choice(40, 2, replace=False, p=fitness / fitness.sum())]
        child = np.where(rng.random(64) < 0.5, mother, father)
        genes[fitness.argmin()] = child ^ rng.binomial(1, 0.01, 64)
    return genes
