"""The main contests: fills, copies, casts, windows, frames and a model's initialisation.

Most functions here set up one contest, on seeded input. At each turn the arrays have another size,
and most fillers are made anew.
"""

import ctypes
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from oceannb.windows.kinds import KINDS

from .method import (
    SMALL,
    Call,
    Contest,
    cropped,
    feature,
    need,
    scaled,
    turns_for,
    varied,
)


def shared(shape: Any, dtype: str) -> tuple[np.ndarray, Any]:
    """Return a NumPy array and a torch tensor on the same memory, whose pages are touched."""
    torch = need("torch")
    array = np.ones(shape, feature(dtype))
    raw = torch.from_numpy(array.view(np.uint8))
    return array, raw.view(getattr(torch, dtype))


def generators() -> dict[str, np.random.Generator]:
    """Return NumPy's generators that serve as peers, by name."""
    kinds = np.random.PCG64, np.random.SFC64
    return {f"NumPy {kind.__name__}": np.random.Generator(kind(1)) for kind in kinds}


def new_fill(kind: str, target: Any, *parameters: Any, **placement: Any) -> Call:
    """Return a call that makes a new filler each time, and fills the target with it."""
    make = feature(f"Filler.{kind}")
    return lambda: make(*parameters, seed=1).fill(target, **placement)


def on_shared(size: int, dtype: str, contest: Callable[[Any, Any, int], Contest]) -> Contest:
    """Vary `contest(array, tensor, turn)`. The two share memory, and are cropped for each turn."""
    array, tensor = shared(scaled(size), dtype)
    return varied(lambda turn: contest(*cropped(turn, array, tensor), turn), turns_for(size))


def random_fill(kind: str, dtype: str, size: int = 1 << 24, into_torch: bool = False) -> Contest:
    numpys = generators() if dtype in ("float32", "float64") else {}
    method = "random" if kind == "uniform" else "standard_normal"
    filler = feature(f"Filler.{kind}")()  # with no seed, so that each fill has another stream

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        peers = {"torch": getattr(tensor, f"{kind}_")}
        for name, generator in numpys.items():
            peers[name] = partial(getattr(generator, method), dtype=array.dtype, out=array)
        return Contest(partial(filler.fill, tensor if into_torch else array), peers)

    return on_shared(size, dtype, contest)


def tiny_normal(into_torch: bool) -> Contest:
    return random_fill("normal", "float32", 16, into_torch)


def truncated_normal() -> Contest:
    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        parameters = 0, 1 + turn / 999, -2, 2
        theirs = partial(need("torch").nn.init.trunc_normal_, tensor, *parameters)
        return Contest(new_fill("truncated_normal", array, *parameters), {"torch": theirs})

    return on_shared(1 << 24, "float32", contest)


def log_normal() -> Contest:
    numpys = generators()

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        peers = {
            "torch": partial(tensor.log_normal_, 0, 1),
            "torch exp_": lambda: tensor.normal_().exp_(),
        }
        for name, generator in numpys.items():
            peers[name] = lambda g=generator: np.exp(
                g.standard_normal(dtype="f4", out=array), out=array
            )
        return Contest(new_fill("log_normal", array), peers)

    return on_shared(1 << 24, "float32", contest)


def integers() -> Contest:
    numpys = generators()

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        high = 1000 - turn
        peers = {name: partial(g.integers, 0, high, array.size) for name, g in numpys.items()}
        peers["torch"] = partial(tensor.random_, 0, high)
        return Contest(new_fill("uniform", array, 0, high), peers)

    return on_shared(1 << 24, "int64", contest)


def awkward_target(transposed: bool, columns: int) -> Contest:
    """Compare a fill of a transposed target, or of a shard of columns, with a contiguous one."""
    whole = np.ones((max(scaled(1 << 24) // columns, 2), columns), np.float32)

    def contest(turn: int) -> Contest:
        [array] = cropped(turn, whole)
        place = {"global_shape": (len(array), 4 * columns), "offset": (0, 2 * columns)}
        ours = new_fill("normal", array.T) if transposed else new_fill("normal", array, **place)
        return Contest(ours, {"contiguous": new_fill("normal", array)})

    return varied(contest)


def out_of_cache(kind: str, dtype: str, misalignment: int) -> Contest:
    """Compare one fill of 128 MiB with 32 fills of the same 4 MiB, which stay in a cache.

    The large target starts `misalignment` bytes past a cache line.
    """
    size, cached = scaled(128 << 20), scaled(4 << 20)
    memory = np.ones(size + 128, np.uint8)
    start = -memory.ctypes.data % 64
    large = memory[start + misalignment :][:size].view(feature(dtype))
    small = memory[start:][:cached].view(large.dtype)
    fill = feature(f"Filler.{kind}")().fill

    def in_cache() -> None:
        for _ in range(size // cached):
            fill(small)

    return varied(lambda k: Contest(partial(fill, *cropped(k, large)), {"in cache": in_cache}))


def constant(value: float, against_memset: bool = False) -> Contest:
    make = feature("Filler.constant")

    def contest(array: np.ndarray, tensor: Any, turn: int) -> Contest:
        number = value * (1 + turn / 999)
        peers = {"NumPy": partial(array.fill, number), "torch": partial(tensor.fill_, number)}
        if against_memset:
            peers = {"memset": partial(ctypes.memset, array.ctypes.data, int(number), array.nbytes)}
        return Contest(lambda: make(number).fill(array), peers)

    return on_shared(1 << 26, "float32", contest)


def ranges(kind: str, dtype: str) -> Contest:
    torch = need("torch")

    def contest(turn: int) -> Contest:
        size = scaled(1 << 26) - turn
        arguments = (size,) if kind == "arange" else (0, 1 + turn, size)
        peers = {
            "NumPy": partial(getattr(np, kind), *arguments, dtype=dtype),
            "torch": partial(getattr(torch, kind), *arguments, dtype=getattr(torch, dtype)),
        }
        return Contest(partial(feature(kind), *arguments, dtype=dtype), peers)

    return varied(contest)


def _copies(dst: np.ndarray, src: np.ndarray, torch_dst: Any, torch_src: Any) -> Contest:
    peers = {
        "NumPy": partial(np.copyto, dst, src, "unsafe"),
        "torch": partial(torch_dst.copy_, torch_src),
    }
    return Contest(partial(feature("copy"), dst, src), peers)


def permutation(
    shape: tuple[int, ...], order: tuple[int, ...], dtype: str, against_own: bool = False
) -> Contest:
    """Copy an array with its axes in another order.

    With `against_own`, the peer is our own contiguous copy of as many elements.
    """
    shape = tuple(min(size, 6) for size in shape) if SMALL else shape
    src, torch_src = shared(shape, dtype)
    src[...] = np.random.default_rng(1).integers(0, 100, shape, np.uint8)
    dst, torch_dst = shared([shape[axis] for axis in order], dtype)

    def contest(turn: int) -> Contest:
        arrays = cropped(turn, dst, src.transpose(order), torch_dst, torch_src.permute(order))
        ours, peers = _copies(*arrays)
        if against_own:
            flat = [x.reshape(-1)[: arrays[0].size] for x in (dst, src)]
            peers = {"contiguous": partial(feature("copy"), *flat)}
        return Contest(ours, peers)

    return varied(contest)


def cast(source: str, target: str) -> Contest:
    (src, torch_src), (dst, torch_dst) = (shared(scaled(1 << 26), d) for d in (source, target))
    src[:] = np.random.default_rng(1).standard_normal(src.size, np.float32)
    return varied(lambda turn: _copies(*cropped(turn, dst, src, torch_dst, torch_src)))


CLOSED_FORM_WINDOWS = [name for name, kind in KINDS.items() if kind.pointwise]


def window_parameters(name: str, length: int) -> dict[str, Any]:
    """Return typical keywords for a window of this length."""
    return {
        "exponential": {"tau": length / 8},
        "gaussian": {"std": length / 6},
        "general_cosine": {"a": [0.42, 0.5, 0.08]},
        "general_gaussian": {"p": 1.5, "sig": length / 6},
        "general_hamming": {"alpha": 0.6},
        "kaiser": {"beta": 12.0},
        "kaiser_bessel_derived": {"beta": 12.0},
        "chebwin": {"at": 100},
        "dpss": {"NW": 3},
    }.get(name, {})


def windows(name: str, shortest: int, longest: int, with_torch: bool = True) -> Contest:
    """Make a window of another length from this range at each turn, in a shuffled order."""
    lengths = np.random.default_rng(1).permutation(np.arange(shortest, longest)).tolist()
    turns = min(len(lengths), turns_for(longest))
    return varied(lambda turn: _window(name, scaled(lengths[turn]), with_torch), turns)


def _window(name: str, length: int, with_torch: bool) -> Contest:
    torch, parameters = need("torch"), window_parameters(name, length)
    peers = {"SciPy": partial(getattr(need("scipy.signal.windows"), name), length, **parameters)}
    if with_torch and hasattr(torch.signal.windows, name):
        function = getattr(torch.signal.windows, name)
        peers["torch.signal"] = partial(function, length, **parameters, dtype=torch.float64)
    if with_torch and hasattr(torch, f"{name}_window"):
        function = getattr(torch, f"{name}_window")
        peers["torch"] = partial(function, length, False, *parameters.values(), dtype=torch.float64)
    ours = partial(feature(f"windows.{name}"), length, **parameters, dtype=np.float64)
    return Contest(ours, peers)


def frames(samples: int = 600 * 16_000, size: int = 400, hop: int = 160) -> Contest:
    torch = need("torch")
    signal = np.random.default_rng(1).standard_normal(scaled(samples), np.float32)
    weights = np.hanning(size).astype(np.float32)
    whole_out, _ = shared((1 + (len(signal) - size) // hop, size), "float32")

    def contest(turn: int) -> Contest:
        [out] = cropped(turn, whole_out, axis=0)
        part = signal[: (len(out) - 1) * hop + size]
        views = np.lib.stride_tricks.sliding_window_view(part, size)[::hop]
        tensor, torch_weights, torch_out = map(torch.from_numpy, (part, weights, out))
        peers = {
            "NumPy": partial(np.multiply, views, weights, out=out),
            "torch": partial(torch.mul, tensor.unfold(0, size, hop), torch_weights, out=torch_out),
        }
        return Contest(partial(feature("frame"), part, size, hop, window=weights, out=out), peers)

    return varied(contest, turns_for(samples))


def gpt2() -> Contest:
    """Initialise the parameters of a model that has the shapes of GPT-2 small."""
    nn = need("torch").nn
    width, words, depth = (16, 100, 2) if SMALL else (768, 50257, 12)

    def block() -> Any:
        sizes = {"qkv": (1, 3), "proj": (1, 1), "up": (1, 4), "down": (4, 1)}
        layers = {name: nn.Linear(a * width, b * width) for name, (a, b) in sizes.items()}
        return nn.ModuleDict(layers | {"ln_1": nn.LayerNorm(width), "ln_2": nn.LayerNorm(width)})

    parts = {"wte": nn.Embedding(words, width), "wpe": nn.Embedding(1024, width)}
    parts |= {"h": nn.ModuleList(block() for _ in range(depth)), "ln_f": nn.LayerNorm(width)}
    model, filler = nn.ModuleDict(parts), feature("Filler")
    rules = {"*.bias": filler.zero(), "*ln_*": filler.constant(1), "*": filler.normal(0, 0.02)}

    def with_torch() -> None:
        for name, parameter in model.named_parameters():
            if name.endswith(".bias"):
                nn.init.zeros_(parameter)
            elif "ln_" in name:
                nn.init.ones_(parameter)
            else:
                nn.init.normal_(parameter, 0, 0.02)

    initialize, seeds = feature("initialize"), itertools.count()
    return Contest(lambda: initialize(model, rules, seed=next(seeds)), {"torch": with_torch})


def thread_scaling() -> Contest:
    array, set_threads = np.ones(scaled(1 << 24), np.float32), feature("set_num_threads")
    fill, usual = feature("Filler.normal")().fill, feature("get_num_threads")()

    def on(threads: int, turn: int) -> None:
        set_threads(threads)
        fill(*cropped(turn, array))
        set_threads(usual)

    return varied(lambda turn: Contest(partial(on, 2, turn), {"1 thread": partial(on, 1, turn)}))
