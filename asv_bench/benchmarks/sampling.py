"""Contests of the distributions, and of the stand-in for NumPy's generator."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .contests import generators, new_fill, on_shared
from .method import OURS, Contest, feature, need, scaled, varied

_SIZE = scaled(1 << 22)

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
    numpys, dtype = generators(), feature(f"Filler.{kind}")(*parameters).new(_SIZE).dtype

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        own = [_nudged(x, turn, len(array)) for x in parameters]
        peers = _torch_peers(kind, own, tensor)
        place = {"out": array} if kind == "gamma" else {"size": len(array)}
        for name, generator in numpys.items():
            method = getattr(generator, f"standard_{kind}" if kind in ("gamma", "cauchy") else kind)
            peers[name] = partial(method, *own, **place)
        return Contest(new_fill(kind, array, *own), peers)

    return on_shared(1 << 22, "int64" if dtype.kind == "i" else "float64", contest)


def _nudged(parameter: Any, turn: int, size: int) -> Any:
    if isinstance(parameter, np.ndarray):
        return parameter[:size]
    return parameter * (1 + turn / 9999) if isinstance(parameter, float) else parameter


def poisson_rates(most: int) -> Contest:
    return distribution("poisson", np.random.default_rng(1).uniform(0, most, scaled(1 << 22)))


def _method(name: str, torchs: Callable[..., Any], arguments: Callable[[int], Any]) -> Contest:
    """Compare a method of our generator with NumPy's, and with the function `torchs`.

    `arguments(turn)` returns the method's keywords. `torchs` gets their values by position.
    """
    everyone = {OURS: feature("random.default_rng")(1), **generators()}

    def contest(turn: int) -> Contest:
        given = arguments(turn)
        calls = {peer: partial(getattr(x, name), **given) for peer, x in everyone.items()}
        return Contest(calls.pop(OURS), calls | {"torch": partial(torchs, *given.values())})

    return varied(contest)


def weighted_choice() -> Contest:
    torch = need("torch")

    def arguments(turn: int) -> dict[str, Any]:
        weights = np.random.default_rng(turn).random(50_000)
        return {"a": weights.size, "size": _SIZE - turn, "p": weights / weights.sum()}

    def with_torch(count: int, size: int, p: np.ndarray) -> Any:
        return torch.multinomial(torch.from_numpy(p), size, True)

    return _method("choice", with_torch, arguments)


def permutation() -> Contest:
    return _method("permutation", need("torch").randperm, lambda k: {"x": scaled(1 << 24) - k})


def generator_normal(size: int | None) -> Contest:
    torch = need("torch")

    def with_torch(loc: float, size: int | None) -> Any:
        return torch.normal(loc, 1.0, (size,) if size else (), dtype=torch.float64)

    return _method(
        "normal", with_torch, lambda k: {"loc": k / 9, "size": size and scaled(size) - k}
    )
