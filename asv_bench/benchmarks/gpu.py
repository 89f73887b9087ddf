"""Contests on the GPU, against torch and CuPy. They are timed with CUDA events."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

import numpy as np

from .method import Call, Contest, feature, measure, need, scaled
from .targets import Target, single

_BUSY_CYCLES = 2_000_000  # about a millisecond


def _torch() -> Any:
    if not feature("cuda.is_available")() or not need("torch").cuda.is_available():
        raise NotImplementedError("there is no GPU")
    return need("torch")


def _cupy() -> Any:
    """Return CuPy, or None if it is not installed. The report then names torch as the peer."""
    return need("cupy") if find_spec("cupy") else None


def device_seconds_per_call(call: Call, repeats: int) -> float:
    """Time a call on the GPU, on the legacy default CUDA stream, which all three libraries use."""
    start, end = (_torch().cuda.Event(enable_timing=True) for _ in range(2))
    # An idle card would wait for the first call's Python, and be timed as it did.
    _torch().cuda._sleep(_BUSY_CYCLES)
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / repeats


def _tensor(dtype: str = "float32") -> Any:
    torch = _torch()
    return torch.ones(scaled(1 << 28), dtype=getattr(torch, dtype), device="cuda")


def constant() -> Contest:
    tensor = _tensor()
    peers = {"torch": partial(tensor.fill_, 1.5)}
    if cupy := _cupy():
        peers["CuPy"] = partial(cupy.asarray(tensor).fill, 1.5)
    return Contest(partial(feature("Filler.constant")(1.5).fill, tensor), peers)


def random_fill(kind: str, dtype: str) -> Contest:
    tensor = _tensor(dtype)
    peers = {"torch": getattr(tensor, f"{kind}_")}
    if dtype == "float32" and (cupy := _cupy()):
        method = getattr(
            cupy.random.default_rng(1), "random" if kind == "uniform" else "standard_normal"
        )
        # Without a size, CuPy draws one value and broadcasts it.
        peers["CuPy"] = partial(method, tensor.numel(), cupy.float32, out=cupy.asarray(tensor))
    return Contest(partial(feature(f"Filler.{kind}")(seed=1).fill, tensor), peers)


def copy(transposed: bool) -> Contest:
    dst, src = (tensor.view(int(tensor.numel() ** 0.5), -1) for tensor in (_tensor(), _tensor()))
    src = src.T if transposed else src
    peers = {"torch": partial(dst.copy_, src)}
    if cupy := _cupy():
        peers["CuPy"] = partial(cupy.copyto, cupy.asarray(dst), cupy.asarray(src))
    return Contest(partial(feature("copy"), dst, src), peers)


def window(name: str, cupy_name: str, *beta: float) -> Contest:
    torch, length, out = _torch(), scaled(1 << 24), _tensor("float64")
    theirs = partial(
        getattr(torch, f"{name}_window"), length, False, *beta, dtype=out.dtype, device="cuda"
    )
    peers = {"torch": theirs}
    if cupy := _cupy():
        peers["CuPy"] = partial(getattr(cupy, cupy_name), length, *beta)
    # The peers have no in-place form, but take their memory from a pool at no cost.
    return Contest(partial(feature(f"windows.{name}"), length, *beta, out=out[:length]), peers)


def against_own(ours: Callable[[], Contest], name: str, limit: Callable[[], Contest]) -> Contest:
    return Contest(ours().ours, {name: limit().ours})


def constant_against_memset() -> Contest:
    tensor = _tensor()
    memset = tensor.zero_  # which torch leaves to the driver's memset
    return Contest(partial(feature("Filler.constant")(1.5).fill, tensor), {"memset": memset})


def launch(work: str) -> Contest:
    """Compare the host's time for a warm call on the GPU with that for a CPU fill of 8 elements."""
    if not feature("cuda.is_available")():
        raise NotImplementedError("there is no GPU")
    filler, empty = feature("Filler.normal")(seed=1), feature("empty")
    target, source = (empty(4096, device="cuda") for _ in range(2))
    calls = {
        "fill": partial(filler.fill, target),
        "unaligned fill": partial(filler.fill, empty(4099, device="cuda")[1:]),
        "copy": partial(feature("copy"), target, source),
    }
    return Contest(calls[work], {"the CPU": partial(filler.fill, np.empty(8, "float32"))})


_WINDOWS = [
    ("hann", "hanning"),
    ("blackman", "blackman"),
    ("bartlett", "bartlett"),
    ("kaiser", "kaiser", 12.0),
]

GPU_TARGETS = {
    "constant": single(0.95, 1, constant),
    "contiguous copy": single(0.95, 1, copy, False),
    **{
        f"{kind} {dtype}": single(1, 1, random_fill, kind, dtype)
        for kind in ("uniform", "normal")
        for dtype in ("float32", "bfloat16")
    },
    "transposing copy": single(1.5, 1.5, copy, True),
    "windows of 2^24": Target(2, 5, {case[0]: partial(window, *case) for case in _WINDOWS}),
    "constant against memset": single(0, 1, constant_against_memset),
    **{
        f"{kind} float32 against our constant": single(
            0, 0.9, against_own, partial(random_fill, kind, "float32"), "constant", constant
        )
        for kind in ("uniform", "normal")
    },
    "transposing against our copy": single(
        0, 0.9, against_own, partial(copy, True), "contiguous", partial(copy, False)
    ),
}
"""The last four rows have only an aim. Their ratio is the share of bandwidth that they reach."""

LAUNCH_TARGETS = {
    f"launch: {work}": single(0.1, 0.33, launch, work)
    for work in ("fill", "unaligned fill", "copy")
}


class GpuRatios:
    params = [list(GPU_TARGETS)]
    param_names = ["work"]
    unit = "our time / the fastest peer's"

    def setup(self, work: str) -> None:
        self.contests = [make() for make in GPU_TARGETS[work].contests.values()]

    def track_relative_time(self, work: str) -> float:
        return 1 / geometric_mean(measure(c, device_seconds_per_call).ratio for c in self.contests)


class Launches:
    params = [list(LAUNCH_TARGETS)]
    param_names = ["work"]
    unit = "the host's time / that of a CPU fill of 8 elements"

    def setup(self, work: str) -> None:
        self.contest = LAUNCH_TARGETS[work].contests[""]()

    def track_relative_time(self, work: str) -> float:
        return 1 / measure(self.contest).ratio
