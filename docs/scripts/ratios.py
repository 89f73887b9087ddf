"""Measure the table of ratios, and write it and its chart into the manual."""

import matplotlib.pyplot as plt

from asv_bench import table
from asv_bench.benchmarks import memory, processes, sweep
from asv_bench.benchmarks.targets import FIXED_COSTS, GENERATOR, SPECIALISTS, TARGETS, TORCH

from .pages import PAGES, replace_section

AGAINST_ITSELF = (
    "large random fills against cached ones",
    "scaled copies against plain ones",
    "stochastic rounding against our cast",
    "changing scalars against fixed ones",
    "column shard",
    "transposed target",
    "permutations against our copy",
    "2 threads against 1",
    "fills elsewhere against the main thread's",
    "our own threads against TBB's",
)
SURVEYS = "survey, all threads", "survey, one thread"
CHARTED = (
    "normal float32", "uniform float32", "normal float64", "truncated normal", "gamma(2.5)",
    "Poisson(10)", "closed-form distributions", "permutation of 2^24", "dropout",
    "building GPT-2 small, patched", "rng.normal, 2^24 values", "rng.normal, one value",
    "whole programs with rng", "every rng method, up to 100 values",
    "normal, 16 elements of torch's", "10,000 patched normal_ of 16 elements", "windows of 2^20",
    "transpose 8192 x 8192", "contiguous copy", "cast float32 to bfloat16", "copy of 32 x 32",
    "centred STFT", *SURVEYS, *SPECIALISTS,
)  # fmt: skip

Row = list[str]


def draw(rows: dict[str, Row]) -> None:
    ratios = {name: float(rows[name][1]) for name in CHARTED}
    ratios |= {f"{name}: worst case": float(rows[name][-1].split()[-1]) for name in SURVEYS}
    names = sorted(ratios, key=ratios.__getitem__)
    values = [ratios[name] for name in names]
    figure, axes = plt.subplots(figsize=(8, 7), layout="constrained")
    colours = ["#1f77b4" if value >= 1 else "#d62728" for value in values]
    bars = axes.barh(names, [value - 1 for value in values], left=1, color=colours)
    labels = [f"{value:.0f}×" if value >= 10 else f"{value:.2g}×" for value in values]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(0.01, 400), xlabel="fastest peer's time / oceannb's (log scale)")
    axes.set_xticks([0.1, 1, 10, 100], ["0.1×", "1×", "10×", "100×"])
    axes.tick_params(axis="y", labelsize=8)
    axes.margins(y=0.01)
    axes.axvline(1, color="black", linewidth=0.8)
    figure.savefig(PAGES / "images" / "ratios.png", dpi=100)


def without_columns(lines: list[str], *dropped: int) -> list[Row]:
    """The targets belong to the benchmarks; the manual gives what was measured."""
    rows = [line.replace(" (short)", "").split("|")[1:-1] for line in lines]
    return [[cell.strip() for k, cell in enumerate(row) if k not in dropped] for row in rows]


def write_table(section: str, rows: list[Row]) -> None:
    replace_section("performance.md", section, "\n".join(f"| {' | '.join(r)} |" for r in rows))


def write_ratios(lines: list[str]) -> None:
    heading, rule, *body = without_columns(lines, 2, 3)
    rows = {row[0]: row for row in body}
    sections = {"generator": GENERATOR, "torch": TORCH, "fixed": FIXED_COSTS}
    sections |= {"specialists": SPECIALISTS, "itself": AGAINST_ITSELF}
    sections["ratios"] = [name for name in rows if not any(name in x for x in sections.values())]
    for section, names in sections.items():
        write_table(section, [heading, rule, *(rows[name] for name in names)])
    draw(rows)


if __name__ == "__main__":
    lines = []
    for line in table.lines(TARGETS):
        print(line, flush=True)
        lines.append(line)
    write_ratios(lines)
    write_table("processes", without_columns(list(processes.lines()), 2))
    write_table("memory", without_columns(memory.report().splitlines(), 2))
    write_table("sweep", without_columns(list(sweep.lines(sweep.points()))))
