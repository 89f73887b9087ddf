"""Print the table of ratios: `python -m asv_bench.table [--details] [part of a row's name ...]`."""

import argparse
import statistics

from .benchmarks import startup
from .benchmarks.method import Result, measure
from .benchmarks.targets import TARGETS

HEADER = "| Work | Ratio | Must | Aim | oceannb | Fastest peer |\n|---|---|---|---|---|---|"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def row(name: str, result: Result, must: float | str = "", aim: float | str = "") -> str:
    mark = " (short)" if must and result.ratio < float(must) else ""
    times = f"{duration(result.ours)} | {result.peer_name}, {duration(result.peer)}"
    return f"| {name} | {result.ratio:.2f}{mark} | {must} | {aim} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--details", action="store_true", help="list the members of each mean")
    options = parser.parse_args()
    print(HEADER)
    for name, target in TARGETS.items():
        if not any(part in name for part in options.names):
            continue
        results = {case: measure(contest()) for case, contest in target.contests.items()}
        if len(results) == 1:
            print(row(name, results[""], target.must, target.aim), flush=True)
            continue
        mean = statistics.geometric_mean(result.ratio for result in results.values())
        worst = min(results, key=lambda case: results[case].ratio)
        mark = " (short)" if mean < target.must or results[worst].ratio < target.floor else ""
        note = f"mean of {len(results)} | least: {worst}, {results[worst].ratio:.2f}"
        print(f"| {name} | {mean:.2f}{mark} | {target.must} | {target.aim} | {note} |", flush=True)
        for case, result in results.items() if options.details else ():
            print(row(f"- {case}", result))
    if any(part in "start-up and memory" for part in options.names):
        print(f"\n{startup.report()}")


if __name__ == "__main__":
    main()
