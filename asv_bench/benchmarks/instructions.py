"""Counts of the sm_90 machine instructions in the GPU's kernels. They need no card.

A count is of the usual way through a kernel: the one that stores the most bytes, in the fewest
instructions, without calling a slow path. It includes each thread's start. It is not a time.
"""

import contextlib
import functools
import importlib
import importlib.metadata
import math
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

from .method import SMALL, feature, need

HOPPER = 9, 0
_CUBINS = "backends.cuda.driver.cubins"


class Count(NamedTuple):
    instructions: float  # for each element
    registers: int  # of a thread, in the kernel that takes the most


def inspect_cubin(tool: str, cubin: bytes, *flags: str) -> str:
    try:
        files = importlib.metadata.files(f"nvidia-cuda-{tool}") or ()
    except importlib.metadata.PackageNotFoundError:
        raise NotImplementedError(f"{tool} is not installed") from None
    program = next(file for file in files if file.stem == tool and "bin" in file.parts).locate()
    with tempfile.NamedTemporaryFile(suffix=".cubin") as stored:
        stored.write(cubin)
        stored.flush()
        return subprocess.check_output([program, *flags, stored.name], text=True)


def start_and_turn(listing: str) -> tuple[int, int]:
    """Count the instructions that a thread runs once, and those in a turn of its outermost loop."""
    lines, labels = [], {}
    for label, line in re.findall(r"(?m)^(\.L_x_\d+):|^\s+/\*[0-9a-f]{4,}\*/\s+(.*?) *;", listing):
        if label:
            labels[label] = len(lines)
        else:
            lines.append(line)
    jumps = {
        at: labels[found[1]]
        for at, line in enumerate(lines)
        if (found := re.search(r"BRA\b.*\((\.L_x_\d+)\)", line))
    }
    # `best[at]` is the usual way from line `at` to the end: the bytes that it stores, negated, and
    # the lines that it runs. It takes no jump back.
    best: list[tuple[float, list[int]]] = [(math.inf, [])] * (len(lines) + 1)
    for at, line in reversed(list(enumerate(lines))):
        is_certain = not re.match(r"@|BRA\S* !?U?P\d", line)
        ways = [] if is_certain and (at in jumps or "EXIT" in line) else [best[at + 1]]
        ways += [best[jumps[at]]] if jumps.get(at, 0) > at else []
        ways += [(0, [])] if "EXIT" in line or (is_certain and jumps.get(at, at) < at) else []
        stored, run = min(ways, key=lambda way: (way[0], len(way[1])), default=(math.inf, []))
        if store := re.search(r"\bST[GS]\S*?(?:\.[US]?(\d+))? ", line):
            stored -= int(store[1] or 32) // 8
        best[at] = math.inf if "CALL" in line else stored, [at, *run]
    run = best[0][1]
    loops = [range(jumps[at], at + 1) for at in run if jumps.get(at, at) < at]
    loop = max(loops, key=len, default=range(len(lines)))
    turn = sum(at in loop for at in run)
    return len(run) - turn, turn


@contextlib.contextmanager
def _counting(counts: list[Count]) -> Iterator[None]:
    """Make `device="cuda"` append each launch's instructions to `counts`, and run nothing."""
    need("numba_cuda")
    backend, simulator, cubins, calls = (
        importlib.import_module(f"oceannb.{name}")
        for name in ("backends.cuda", "backends.cuda.simulator", _CUBINS, "engine.calls")
    )

    def load(device: str, kernel: Any, blocks: int) -> Callable[..., None]:
        name, _, cubin = cubins.compile_cubin(kernel, HOPPER).partition(b"\n")
        listing = inspect_cubin("nvdisasm", cubin, "-c").split(f"\n.text.{name.decode()}:")[1]
        start, turn = start_and_turn(listing.split(".section")[0])
        usage = inspect_cubin("cuobjdump", cubin, "--dump-resource-usage")
        registers = max(map(int, re.findall(r"REG:(\d+)", usage)))
        threads = math.prod(kernel.threads)

        def launch(stream: Any, *words: int) -> None:
            # A block of two axes takes a tile at a turn.
            turns = words[kernel.groups[0]] * (threads if kernel.threads[1] > 1 else 1)
            counts.append(Count(blocks * threads * start + turns * turn, registers))

        return launch

    own = {"load": load, "capability": lambda _: HOPPER}
    runtime = type("Counting", (), vars(simulator) | own)
    with (
        mock.patch.object(backend, "runtime", lambda: runtime),
        mock.patch.dict(calls.plans, clear=True),
    ):
        yield


def _nowhere(number: int, shape: tuple[int, ...], dtype: str = "float32") -> Any:
    return feature("Tensor.from_pointer")(number << 40, shape, dtype, device="cuda")


def _fill(kind: str, dtype: str, *parameters: Any) -> Any:
    seed = {} if kind == "constant" else {"seed": 1}
    return feature(f"Filler.{kind}")(*parameters, **seed).fill(_nowhere(1, (1 << 28,), dtype))


def _shard(columns: int) -> Any:
    """Fill the second of four shards that lie side by side."""
    place = {"global_shape": (1 << 16, 4 * columns + columns % 2), "offset": (0, columns)}
    return feature("Filler.normal")(seed=1).fill(_nowhere(1, (1 << 16, columns)), **place)


def _copy(dtype: str, is_transposed: bool = False, side: int = 1 << 14) -> Any:
    source = _nowhere(2, (side, side))
    return feature("copy")(_nowhere(1, source.shape, dtype), source.T if is_transposed else source)


def _window(name: str, *beta: float) -> Any:
    return feature(f"windows.{name}")(1 << 24, *beta, out=_nowhere(1, (1 << 24,), "float64"))


WORK: dict[str, Callable[[], Any]] = {
    "constant": functools.partial(_fill, "constant", "float32", 1.5),
    **{
        f"{kind} {dtype}": functools.partial(_fill, kind, dtype)
        for kind in ("uniform", "normal")
        for dtype in ("float32", "bfloat16")
    },
    "normal shard, rows of 4,096": functools.partial(_shard, 4096),
    "normal shard, rows of 4,097": functools.partial(_shard, 4097),
    "contiguous copy": functools.partial(_copy, "float32"),
    "cast to bfloat16": functools.partial(_copy, "bfloat16"),
    "cast to float16": functools.partial(_copy, "float16"),
    "transposing copy": functools.partial(_copy, "float32", True),
    "transposing copy, ragged": functools.partial(_copy, "float32", True, 16001),
    **{f"{name} window": functools.partial(_window, name) for name in ("hann", "bartlett")},
}


def count(work: str) -> Count:
    launches: list[Count] = []
    with _counting(launches):
        elements = WORK[work]().numel()
    total = sum(launch.instructions for launch in launches)
    return Count(total / elements, max(launch.registers for launch in launches))


def lines() -> Iterator[str]:
    yield "| Work | Instructions for each element | Registers |"
    yield "|---|---|---|"
    for work in WORK:
        yield "| {} | {:.1f} | {} |".format(work, *count(work))


class Instructions:
    params = [["normal float32", "transposing copy", "hann window"] if SMALL else list(WORK)]
    param_names = ["work"]

    def setup(self, work: str) -> None:
        self.count = count(work)

    def track_instructions(self, work: str) -> float:
        return self.count.instructions

    def track_registers(self, work: str) -> int:
        return self.count.registers

    track_instructions.unit = "sm_90 instructions for each element"
    track_registers.unit = "registers of a thread"
