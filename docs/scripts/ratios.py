"""Measure the table of ratios, and write it and its chart into the manual."""

import matplotlib.pyplot as plt

from asv_bench import table
from asv_bench.benchmarks import startup
from asv_bench.benchmarks.targets import TARGETS

from .pages import PAGES, replace_section

# These rows compare oceannb with itself.
NOT_PEERS = (
    "large random fills against cached ones",
    "scaled copies against plain ones",
    "stochastic rounding against our cast",
    "changing scalars against fixed ones",
    "column shard",
    "transposed target",
    "permutations against our copy",
    "2 threads against 1",
    "fills elsewhere against the main thread's",
)


def draw(ratios: dict[str, float]) -> None:
    names = sorted(ratios, key=ratios.__getitem__)
    values = [ratios[name] for name in names]
    figure, axes = plt.subplots(figsize=(8, 9), layout="constrained")
    colours = ["#1f77b4" if value >= 1 else "#d62728" for value in values]
    bars = axes.barh(names, [value - 1 for value in values], left=1, color=colours)
    axes.bar_label(bars, [f"{value:.2g}×" for value in values], padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(0.09, 150), xlabel="fastest peer's time / oceannb's (log scale)")
    axes.set_xticks([0.1, 1, 10, 100], ["0.1×", "1×", "10×", "100×"])
    axes.tick_params(axis="y", labelsize=8)
    axes.margins(y=0.01)
    axes.axvline(1, color="black", linewidth=0.8)
    figure.savefig(PAGES / "images" / "ratios.png", dpi=100)


def without_columns(lines: list[str], *dropped: int) -> str:
    """The targets belong to the benchmarks; the manual gives what was measured."""
    rows = [line.replace(" (short)", "").split("|")[1:-1] for line in lines]
    kept = [[cell for k, cell in enumerate(row) if k not in dropped] for row in rows]
    return "\n".join(f"|{'|'.join(row)}|" for row in kept)


if __name__ == "__main__":
    lines = []
    for line in table.lines(TARGETS):
        print(line, flush=True)
        lines.append(line)
    replace_section("performance.md", "ratios", without_columns(lines, 2, 3))
    replace_section("performance.md", "startup", without_columns(startup.report().splitlines(), 2))
    cells = [line.split(" | ") for line in lines[2:]]
    draw({c[0][2:]: float(c[1].split()[0]) for c in cells if c[0][2:] not in NOT_PEERS})
