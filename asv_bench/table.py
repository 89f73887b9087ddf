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
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _times(result: Result) -> str:
    return f"{_duration(result.ours)} | {result.peer_name}, {_duration(result.peer)}"


def lines(
    targets: dict[str, Target],
    clock: Callable[[Call, int], float] = seconds_per_call,
    details: bool = False,
) -> Iterator[str]:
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
        note = (
            f"mean of {len(results)} | least: {case}, {worst.ratio:.2f}" if case else _times(worst)
        )
        yield f"| {name} | {mean:.2f}{mark} | {target.must} | {target.aim} | {note} |"
        if details and case:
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

    targets = gpu.GPU_TARGETS if options.gpu else gpu.LAUNCH_TARGETS if options.launch else TARGETS
    clock = gpu.device_seconds_per_call if options.gpu else seconds_per_call
    lacking = []
    for line in lines({k: v for k, v in targets.items() if wanted(k)}, clock, options.details):
        print(line, flush=True)
        lacking += [line] if re.search(r"\(short\)|\| skipped", line) else []
    if wanted("first runs") and targets is TARGETS:
        print("", *processes.lines(), sep="\n")
    if wanted("memory and growth") and targets is TARGETS:
        print(f"\n{memory.report()}")
    if lacking and targets is not TARGETS:
        sys.exit(f"{len(lacking)} of these rows are short or skipped")


if __name__ == "__main__":
    main()
