"""Contests of `patch_torch` against torch alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .method import SMALL, Contest, feature, need, scaled

_CALLS = 2 if SMALL else 10_000


def _patched_or_not(call: Callable[[], Any]) -> Contest:
    patch = feature("patch_torch")

    def patched() -> None:
        with patch():
            call()

    return Contest(patched, {"torch": call})


def gpt2() -> Contest:
    hf = need("transformers")
    config = hf.GPT2Config(n_embd=12, n_layer=1) if SMALL else hf.GPT2Config()
    return _patched_or_not(lambda: hf.GPT2LMHeadModel(config))


def resnet() -> Contest:
    hf = need("transformers")
    config = hf.ResNetConfig(num_labels=1000)  # ResNet-50
    if SMALL:
        config.hidden_sizes, config.depths = [8], [1]
    return _patched_or_not(lambda: hf.ResNetForImageClassification(config))


def small_draws(size: int) -> Contest:
    """Call `normal_` on a small tensor, often enough to hide the cost of opening the patch."""
    tensor = need("torch").empty(size)
    return _patched_or_not(lambda: [tensor.normal_(0, 1 + k / 1e4) for k in range(_CALLS)])


def small_tensors(name: str) -> Contest:
    torch = need("torch")
    call = {
        "randn(16)": lambda k: torch.randn(16),
        "rand(1)": lambda k: torch.rand(1),
        "randint(n, (1,))": lambda k: torch.randint(k + 2, (1,)),
    }[name]
    return _patched_or_not(lambda: [call(k) for k in range(_CALLS)])


SMALL_TENSORS = {x: partial(small_tensors, x) for x in ("randn(16)", "rand(1)", "randint(n, (1,))")}


def samples(name: str, has_batch: bool) -> Contest:
    """Sample one of `torch.distributions`.

    With a batch, it draws one value for each of many parameters, and otherwise many for a few.
    """
    torch, size = need("torch"), scaled(1 << 22)
    first, second = torch.rand(2, size if has_batch else 8, generator=torch.Generator()) * 5 + 0.2
    parameters = [first.view(-1, 8)] if name in ("Dirichlet", "Categorical") else [first, second]
    if name == "Categorical" and has_batch:
        parameters = [first.view(-1, 8).repeat(8, 1)]
    law = getattr(torch.distributions, name)(*parameters)
    count = size // (law.batch_shape + law.event_shape).numel()
    return _patched_or_not(lambda: law.sample([count]))


SAMPLES = {
    f"{name}, a batch" if has_batch else name: partial(samples, name, has_batch)
    for name in ("Normal", "Gamma", "Beta", "Dirichlet", "Categorical")
    for has_batch in (False, True)
}
