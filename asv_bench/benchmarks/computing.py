"""Contests of the calls that compute on arrays: updates, array parameters and scaled copies."""

import itertools
from functools import partial

import numpy as np

from .contests import generators, shared
from .method import SMALL, Contest, feature, need, scaled


def add_noise() -> Contest:
    feature("Filler.add_to")
    (weights, tensor), (_, noise) = (shared(scaled(1 << 24), "float32") for _ in range(2))
    ours = partial(feature("Filler.normal")(seed=1).add_to, weights)
    return Contest(ours, {"torch": lambda: tensor.add_(noise.normal_())})


def dropout() -> Contest:
    feature("Filler.multiply_into")
    array, tensor = shared(scaled(1 << 24), "float32")
    ours = partial(feature("Filler.bernoulli")(0.9).multiply_into, array, 1 / 0.9)
    return Contest(ours, {"torch": partial(need("torch").dropout_, tensor, 0.1, True)})


def array_parameters() -> Contest:
    feature("Filler.add_to")
    (out, torch_out), (mean, torch_mean), (std, torch_std) = (
        shared(scaled(1 << 22), "float64") for _ in range(3)
    )
    peers = {"torch": partial(need("torch").normal, torch_mean, torch_std, out=torch_out)}
    for name, generator in generators().items():
        peers[name] = lambda g=generator: np.add(
            np.multiply(g.standard_normal(out=out), std, out=out), mean, out=out
        )
    return Contest(partial(feature("Filler.normal")(mean, std, seed=1).fill, out), peers)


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
    plain = partial(feature("copy"), np.ones(src.shape, "float32"), src)
    return Contest(partial(plain, scale=term, shift=term), {"plain": plain})


def stochastic_rounding() -> Contest:
    feature("Filler.add_to")
    src = np.random.default_rng(1).standard_normal(scaled(1 << 26), np.float32)
    plain = partial(feature("copy"), np.ones(src.shape, feature("bfloat16")), src)
    return Contest(partial(plain, rounding="stochastic", seed=1), {"plain": plain})


def changing_scalars(call: str) -> Contest:
    """The same line of code, with a new scalar each time, and with the same one."""
    feature("Filler.add_to")
    (dst, src), normal, copy = (
        np.ones((2, 4096), "float32"),
        feature("Filler.normal"),
        feature("copy"),
    )
    noise = normal(seed=1)
    line = {
        "fill": lambda x: normal(0, x, seed=1).fill(dst),
        "add_to": lambda x: noise.add_to(dst, x),
        "copy": lambda x: copy(dst, src, scale=x),
    }[call]
    changing, fixed = itertools.count(1, 1e-9), itertools.repeat(1.5)
    return Contest(lambda: line(next(changing)), {"fixed": lambda: line(next(fixed))})
