"""Contests of the distributions, and of the stand-in for NumPy's generator."""

from functools import partial

import numpy as np

from .contests import generators, shared
from .method import Contest, feature, need, scaled

CLOSED_FORMS = {
    "laplace": (), "logistic": (), "gumbel": (), "cauchy": (), "weibull": (2,), "pareto": (2,),
    "power": (2,), "rayleigh": (), "triangular": (0, 1, 3), "geometric": (0.3,),
}  # fmt: skip


def _torch_peers(kind, parameters, tensor):
    torch = need("torch")
    full = [torch.as_tensor(x, dtype=torch.float64).expand(tensor.shape) for x in parameters]
    calls = {
        "gamma": lambda: torch._standard_gamma(*full),
        "beta": lambda: torch.distributions.Beta(*full, validate_args=False).sample(),
        "poisson": lambda: torch.poisson(*full),
        "binomial": lambda: torch.binomial(*full),
        "cauchy": tensor.cauchy_,
        "geometric": lambda: tensor.geometric_(*parameters),
    }
    return {"torch": calls[kind]} if kind in calls else {}


def distribution(kind: str, *parameters: object) -> Contest:
    filler, size = feature(f"Filler.{kind}")(*parameters, seed=1), scaled(1 << 22)
    array, tensor = shared(size, "int64" if filler.new(size).dtype.kind == "i" else "float64")
    peers = _torch_peers(kind, parameters, tensor)
    for name, generator in generators().items():
        method = getattr(generator, f"standard_{kind}" if kind in ("gamma", "cauchy") else kind)
        peers[name] = partial(
            method, *parameters, **{"out": array} if kind == "gamma" else {"size": size}
        )
    return Contest(partial(filler.fill, array), peers)


def poisson_rates(most: int) -> Contest:
    return distribution("poisson", np.random.default_rng(1).uniform(0, most, scaled(1 << 22)))


def _method(name: str, *arguments: object, **keywords: object) -> Contest:
    """The same call on our generator and on NumPy's."""
    everyone = {"": feature("random.default_rng")(1), **generators()}
    calls = {k: partial(getattr(x, name), *arguments, **keywords) for k, x in everyone.items()}
    return Contest(calls.pop(""), calls)


def weighted_choice() -> Contest:
    torch, weights, size = need("torch"), np.random.default_rng(1).random(50_000), scaled(1 << 22)
    ours, peers = _method("choice", weights.size, size, p=weights / weights.sum())
    return Contest(
        ours, peers | {"torch": partial(torch.multinomial, torch.tensor(weights), size, True)}
    )


def permutation() -> Contest:
    ours, peers = _method("permutation", scaled(1 << 24))
    return Contest(ours, peers | {"torch": partial(need("torch").randperm, scaled(1 << 24))})


def generator_normal(size: int | None) -> Contest:
    torch, shape = need("torch"), () if size is None else (scaled(size),)
    ours, peers = _method("normal", size=shape or None)
    return Contest(ours, peers | {"torch": partial(torch.randn, shape, dtype=torch.float64)})
