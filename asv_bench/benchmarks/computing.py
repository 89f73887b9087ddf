"""Contests of the calls that compute on arrays: updates, array parameters and scaled copies."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from .contests import generators, new_fill, on_shared, shared
from .method import SMALL, Contest, cropped, feature, need, scaled, varied


def add_noise() -> Contest:
    feature("Filler.add_to")
    normal, (_, noise) = feature("Filler.normal"), shared(scaled(1 << 24), "float32")

    def contest(weights: np.ndarray, tensor: Any, turn: int) -> Contest:
        std, room = 1 + turn / 999, noise[: len(weights)]
        theirs = {"torch": lambda: tensor.add_(room.normal_(0, std))}
        return Contest(lambda: normal(0, std).add_to(weights), theirs)

    return on_shared(1 << 24, "float32", contest)


def dropout() -> Contest:
    feature("Filler.multiply_into")
    bernoulli = feature("Filler.bernoulli")

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        kept = 0.9 - turn / 9999
        theirs = {"torch": partial(need("torch").dropout_, tensor, 1 - kept, True)}
        return Contest(lambda: bernoulli(kept).multiply_into(array, 1 / kept), theirs)

    return on_shared(1 << 24, "float32", contest)


def array_parameters() -> Contest:
    """Draw normals from arrays of parameters. Our time includes copying and checking those."""
    feature("Filler.add_to")
    arrays, numpys = np.ones((3, scaled(1 << 22))), generators()

    def contest(turn: int) -> Contest:
        out, mean, std = parts = cropped(turn, *arrays)
        torch_out, *given = map(need("torch").from_numpy, parts)
        peers = {"torch": partial(need("torch").normal, *given, out=torch_out)}
        for name, generator in numpys.items():
            peers[name] = lambda g=generator: np.add(
                np.multiply(g.standard_normal(out=out), std, out=out), mean, out=out
            )
        return Contest(new_fill("normal", out, mean, std), peers)

    return varied(contest)


# The source's dtype, the order of the image's axes, and whether each channel has its own terms.
SCALED_COPIES = {
    "float32": ("float32", (0, 1, 2), False),
    "uint8 to float32": ("uint8", (0, 1, 2), False),
    "uint8 to float32, by channel": ("uint8", (0, 1, 2), True),
    "uint8 HWC to float32 CHW, by channel": ("uint8", (2, 0, 1), True),
}


def scaled_copy(case: str) -> Contest:
    feature("Filler.add_to")
    dtype, order, by_channel = SCALED_COPIES[case]
    src = np.ones((8, 8, 3) if SMALL else (1024, 1365, 3), dtype).transpose(order)
    term = np.array([[[0.5, 2, 3]]], "float32").transpose(order) if by_channel else 0.5
    dst = np.ones(src.shape, "float32")

    def contest(turn: int) -> Contest:
        source, target = cropped(turn, src, dst)
        plain = partial(feature("copy"), target, source)
        terms = term + turn
        return Contest(partial(plain, scale=terms, shift=terms), {"plain": plain})

    return varied(contest)


def stochastic_rounding() -> Contest:
    feature("Filler.add_to")
    src = np.random.default_rng(1).standard_normal(scaled(1 << 26), np.float32)
    dst = np.ones(src.shape, feature("bfloat16"))

    def contest(turn: int) -> Contest:
        plain = partial(feature("copy"), *cropped(turn, dst, src))
        return Contest(partial(plain, rounding="stochastic", seed=turn), {"plain": plain})

    return varied(contest)


def changing_scalars(call: str) -> Contest:
    """Compare a call that gets a new scalar each time with the same call on a fixed one."""
    feature("Filler.add_to")
    normal, copy = feature("Filler.normal"), feature("copy")
    dst, src = np.ones((2, 4096), "float32")
    noise = normal(seed=1)
    line = {
        "fill": lambda x: normal(0, x, seed=1).fill(dst),
        "add_to": lambda x: noise.add_to(dst, x),
        "copy": lambda x: copy(dst, src, scale=x),
    }[call]
    changing, fixed = itertools.count(1, 1e-9), itertools.repeat(1.5)
    return Contest(lambda: line(next(changing)), {"fixed": lambda: line(next(fixed))})
