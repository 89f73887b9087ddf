"""Contests of `patch_torch` against torch alone."""

from collections.abc import Callable
from typing import Any

from .method import SMALL, Contest, feature, need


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
    """Enough calls to hide the cost of opening the patch."""
    tensor = need("torch").empty(size)
    return _patched_or_not(lambda: [tensor.normal_() for _ in range(2 if SMALL else 10_000)])
