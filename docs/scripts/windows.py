"""Draw the gallery of windows, and measure their accuracy beside SciPy and torch."""

import matplotlib.pyplot as plt
import mpmath as mp
import numpy as np
import scipy.signal.windows
import torch

import oceannb as onb
from asv_bench.benchmarks.contests import window_parameters
from oceannb.windows.kinds import KINDS

from .pages import PAGES, replace_section

mp.mp.dps = 50
LENGTH = 4096


def cosine_sum(terms: str):
    return lambda x: sum(mp.mpf(a) * mp.cospi(k * x) for k, a in enumerate(terms.split()))


# Each is a function of the distance from the centre, in half widths.
EXACT = {
    "hann": cosine_sum("0.5 0.5"),
    "hamming": cosine_sum("0.54 0.46"),
    "blackman": cosine_sum("0.42 0.5 0.08"),
    "nuttall": cosine_sum("0.3635819 0.4891775 0.1365995 0.0106411"),
    "blackmanharris": cosine_sum("0.35875 0.48829 0.14128 0.01168"),
    "bartlett": lambda x: 1 - x,
    "bohman": lambda x: (1 - x) * mp.cospi(x) + mp.sinpi(x) / mp.pi,
    "lanczos": mp.sincpi,
    "kaiser": lambda x: mp.besseli(0, 12 * mp.sqrt(1 - x * x)) / mp.besseli(0, 12),
}


def accuracy_row(name: str) -> str:
    exact = [EXACT[name](abs(1 - mp.mpf(2 * n) / (LENGTH - 1))) for n in range(1, LENGTH - 1)]
    parameters = window_parameters(name, LENGTH)

    def error(library, **options) -> str:
        if not hasattr(library, name):
            return ""
        window = np.asarray(getattr(library, name)(LENGTH, **parameters, **options))[1:-1]
        spacing = np.spacing(np.array(exact, window.dtype)).tolist()
        worst = float(
            max(abs(w - e) / s for w, e, s in zip(window.tolist(), exact, spacing, strict=True))
        )
        return f"{worst:.2f}" if worst < 10 else f"{worst:,.0f}"

    cells = [
        error(onb.windows, dtype="float64"),
        error(scipy.signal.windows),
        error(torch.signal.windows, dtype=torch.float64),
        error(onb.windows),
        error(torch.signal.windows),
    ]
    return f"| `{name}` | {' | '.join(cells)} |"


def draw_gallery() -> None:
    figure, grid = plt.subplots(9, 6, figsize=(12, 13), layout="constrained")
    pairs = grid.reshape(-1, 2)
    for name, (shape, spectrum) in zip(KINDS, pairs, strict=False):
        parameters = window_parameters(name, 64)
        window = getattr(onb.windows, name)(64, **parameters, dtype="float64").numpy()
        response = np.abs(np.fft.rfft(window, 4096))
        shown = ", ".join(f"{k}={np.round(v, 2).tolist()}" for k, v in parameters.items())
        shape.plot(window)
        shape.set(ylim=(-0.1, 1.05), xticks=[0, 63])
        shape.set_title(name, fontsize=10, loc="left")
        spectrum.plot(
            np.arange(2049) / 64, 20 * np.log10(response / response.max() + 1e-9), "C1", lw=0.7
        )
        spectrum.set(ylim=(-130, 5), xticks=[0, 16, 32])
        spectrum.set_title(shown, fontsize=8, loc="right")
    for unused in pairs[len(KINDS) :].flat:
        unused.remove()
    figure.savefig(PAGES / "images" / "windows.png", dpi=80)


if __name__ == "__main__":
    header = (
        "| Window | oceannb float64 | SciPy | torch float64 | oceannb float32 | torch float32 |"
    )
    rows = [header, "|---|--:|--:|--:|--:|--:|", *map(accuracy_row, EXACT)]
    replace_section("windows.md", "accuracy", "\n".join(rows))
    draw_gallery()
