"""Print the table of ratios: the fastest peer's time over oceannb's."""

import argparse
import re
import statistics
import sys
from collections.abc import Callable, Iterator

from .benchmarks import gpu, instructions, memory, processes, sweep
from .benchmarks.method import Call, Result, measure, seconds_per_call, threads_limited
from .benchmarks.targets import TARGETS, Target


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def _times(result: Result) -> str:
    return f"{_duration(result.ours)} | {result.peer_name}, {_duration(result.peer)}"


def lines(
    targets: dict[str, Target],
    clock: Callable[[Call, int], float] = seconds_per_call,
    details: bool = False,
) -> Iterator[str]:
    """Measure each row, and yield the table as Markdown. `details` adds a line for each case."""
    yield "| Work | Ratio | Must | Aim | oceannb | Fastest peer |"
    yield "|---|---|---|---|---|---|"
    for name, target in targets.items():
        try:
            with threads_limited(target.threads):
                results = {case: measure(make(), clock) for case, make in target.contests.items()}
        except NotImplementedError as reason:
            yield f"| {name} | skipped | {target.must} | {target.aim} | | {reason} |"
            continue
        mean = statistics.geometric_mean(result.ratio for result in results.values())
        case, worst = min(results.items(), key=lambda item: item[1].ratio)
        mark = " (short)" if mean < target.must or worst.ratio < target.floor else ""
        has_cases = case != ""  # the contest of a row that has only one is not named
        if has_cases:
            note = f"mean of {len(results)} | least: {case}, {worst.ratio:.2f}"
        else:
            note = _times(worst)
        yield f"| {name} | {mean:.2f}{mark} | {target.must} | {target.aim} | {note} |"
        if details and has_cases:
            yield from (f"| - {k} | {r.ratio:.2f} | | | {_times(r)} |" for k, r in results.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="parts of the names of rows")
    parser.add_argument("--details", action="store_true", help="list the members of each mean")
    parser.add_argument("--gpu", action="store_true", help="measure the GPU's rows instead")
    parser.add_argument("--launch", action="store_true", help="measure the host's time on a GPU")
    parser.add_argument("--count", action="store_true", help="count the GPU's instructions")
    parser.add_argument("--sweep", action="store_true", help="look for cliffs instead")
    options = parser.parse_args()
    if options.sweep:
        found = sweep.points(options.names)
        return print(*sweep.lines(found, len(found) if options.details else 10), sep="\n")
    if options.count:
        return print(*instructions.lines(), sep="\n")

    def wanted(name: str) -> bool:
        return any(part in name for part in options.names)

    if options.gpu:
        targets, clock = gpu.GPU_TARGETS, gpu.device_seconds_per_call
    elif options.launch:
        targets, clock = gpu.LAUNCH_TARGETS, seconds_per_call
    else:
        targets, clock = TARGETS, seconds_per_call
    lacking = []
    for line in lines({k: v for k, v in targets.items() if wanted(k)}, clock, options.details):
        print(line, flush=True)
        if re.search(r"\(short\)|\| skipped", line):
            lacking.append(line)
    if wanted("first runs") and targets is TARGETS:
        print("", *processes.lines(), sep="\n")
    if wanted("memory and growth") and targets is TARGETS:
        print(f"\n{memory.report()}")
    if lacking and targets is not TARGETS:
        sys.exit(f"{len(lacking)} of these rows are short or skipped")


if __name__ == "__main__":
    main()
