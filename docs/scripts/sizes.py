"""Measure the two swaps from one value to ten million, and draw the manual's chart of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import torch

import oceannb as onb
from asv_bench.benchmarks import generator_grid as grid
from asv_bench.benchmarks.method import Contest, measure

from .pages import PAGES

SIZES = [10**k for k in range(8)]
METHODS = "normal", "random", "integers", "gamma", "poisson of arrays"
OPERATIONS: dict[str, Callable[[Any], Any]] = {
    "normal_": torch.Tensor.normal_,
    "uniform_": torch.Tensor.uniform_,
    "bernoulli_": lambda tensor: tensor.bernoulli_(0.9),
    "exponential_": torch.Tensor.exponential_,
}


def generator_ratio(method: str, size: int) -> float:
    own = None if size == 1 else size
    return measure(grid.cases(own)[f"{method}, {own or 'one'}"]()).ratio


def patch_ratio(operation: str, size: int) -> float:
    """Enough calls go inside one patch to hide its opening."""
    tensor, calls = torch.empty(size), range(min(10**7 // size, 5000))

    def plain() -> None:
        for _ in calls:
            OPERATIONS[operation](tensor)

    def patched() -> None:
        with onb.patch_torch():
            plain()

    return measure(Contest(patched, {"torch": plain})).ratio


def draw(axes: Any, title: str, ratio: Callable[[str, int], float], names: Any) -> None:
    for name in names:
        ratios = list(map(partial(ratio, name), SIZES))
        print(title, name, *(f"{x:.2f}" for x in ratios), flush=True)
        axes.plot(SIZES, ratios, marker="o", markersize=3, label=name)
    axes.set(title=title, xscale="log", yscale="log", xlabel="values in a call", ylim=(0.05, 60))
    axes.set_yticks([0.1, 0.3, 1, 3, 10, 30], ["0.1×", "0.3×", "1×", "3×", "10×", "30×"])
    axes.axhspan(0.05, 1, color="#d62728", alpha=0.08, linewidth=0)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize=8)


if __name__ == "__main__":
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained", sharey=True)
    draw(left, "onb.random against NumPy", generator_ratio, METHODS)
    draw(right, "patch_torch against torch", patch_ratio, OPERATIONS)
    left.set_ylabel("their time / oceannb's")
    figure.savefig(PAGES / "images" / "sizes.png", dpi=100)
