"""oceannb beside its peers. Each function sets up one contest, on seeded input."""

import ctypes
from functools import partial
from typing import Any

import numpy as np

from .method import SMALL, Contest, feature, need, scaled


def shared(shape: Any, dtype: str) -> tuple[np.ndarray, Any]:
    """One touched block of memory, as a NumPy array and a torch tensor."""
    torch = need("torch")
    array = np.ones(shape, feature(dtype))
    raw = torch.from_numpy(array.view(np.uint8))
    return array, raw.view(getattr(torch, dtype))


def generators() -> dict[str, np.random.Generator]:
    kinds = np.random.PCG64, np.random.SFC64
    return {f"NumPy {kind.__name__}": np.random.Generator(kind(1)) for kind in kinds}


def random_fill(kind: str, dtype: str, size: int = 1 << 24, into_torch: bool = False) -> Contest:
    array, tensor = shared(scaled(size), dtype)
    peers = {"torch": getattr(tensor, f"{kind}_")}
    if dtype in ("float32", "float64"):
        method = "random" if kind == "uniform" else "standard_normal"
        for name, generator in generators().items():
            peers[name] = partial(getattr(generator, method), dtype=array.dtype, out=array)
    filler = feature(f"Filler.{kind}")(seed=1)
    return Contest(partial(filler.fill, tensor if into_torch else array), peers)


def tiny_normal(into_torch: bool) -> Contest:
    ours, peers = random_fill("normal", "float32", 16, into_torch)
    return Contest(ours, {"torch": peers["torch"]})


def truncated_normal() -> Contest:
    array, tensor = shared(scaled(1 << 24), "float32")
    ours = partial(feature("Filler.truncated_normal")(seed=1).fill, array)
    return Contest(ours, {"torch": partial(need("torch").nn.init.trunc_normal_, tensor)})


def log_normal() -> Contest:
    array, tensor = shared(scaled(1 << 24), "float32")
    peers = {
        "torch": partial(tensor.log_normal_, 0, 1),
        "torch exp_": lambda: tensor.normal_().exp_(),
    }
    for name, generator in generators().items():
        peers[name] = lambda g=generator: np.exp(
            g.standard_normal(dtype="f4", out=array), out=array
        )
    return Contest(partial(feature("Filler.log_normal")(seed=1).fill, array), peers)


def integers() -> Contest:
    array, tensor = shared(scaled(1 << 24), "int64")
    peers = {name: partial(g.integers, 0, 1000, array.size) for name, g in generators().items()}
    peers["torch"] = partial(tensor.random_, 0, 1000)
    return Contest(partial(feature("Filler.uniform")(0, 1000, seed=1).fill, array), peers)


def awkward_target(transposed: bool, columns: int) -> Contest:
    array = np.ones((max(scaled(1 << 24) // columns, 2), columns), np.float32)
    fill = feature("Filler.normal")(seed=1).fill
    shard = partial(fill, array, global_shape=(len(array), 4 * columns), offset=(0, 2 * columns))
    return Contest(
        partial(fill, array.T) if transposed else shard, {"contiguous": partial(fill, array)}
    )


def out_of_cache(kind: str, dtype: str, misalignment: int) -> Contest:
    """128 MiB at this many bytes past a cache line, against 4 MiB filled over and over."""
    size, cached = scaled(128 << 20), scaled(4 << 20)
    memory = np.ones(size + 128, np.uint8)
    start = -memory.ctypes.data % 64
    large = memory[start + misalignment :][:size].view(feature(dtype))
    small = memory[start:][:cached].view(large.dtype)
    fill = feature(f"Filler.{kind}")(seed=1).fill

    def in_cache() -> None:
        for _ in range(size // cached):
            fill(small)

    return Contest(partial(fill, large), {"in cache": in_cache})


def constant(value: float, against_memset: bool = False) -> Contest:
    array, tensor = shared(scaled(1 << 26), "float32")
    peers = {"NumPy": partial(array.fill, value), "torch": partial(tensor.fill_, value)}
    if against_memset:
        peers = {"memset": partial(ctypes.memset, array.ctypes.data, int(value), array.nbytes)}
    return Contest(partial(feature("Filler.constant")(value).fill, array), peers)


def ranges(kind: str, dtype: str) -> Contest:
    torch, size = need("torch"), scaled(1 << 26)
    arguments = (size,) if kind == "arange" else (0, 1, size)
    peers = {
        "NumPy": partial(getattr(np, kind), *arguments, dtype=dtype),
        "torch": partial(getattr(torch, kind), *arguments, dtype=getattr(torch, dtype)),
    }
    return Contest(partial(feature(kind), *arguments, dtype=dtype), peers)


def permutation(
    shape: tuple[int, ...], order: tuple[int, ...], dtype: str, against_own: bool = False
) -> Contest:
    shape = tuple(min(size, 6) for size in shape) if SMALL else shape
    src, torch_src = shared(shape, dtype)
    src[...] = np.random.default_rng(1).integers(0, 100, shape, np.uint8)
    dst, torch_dst = shared([shape[axis] for axis in order], dtype)
    copy = feature("copy")
    peers = {
        "NumPy": partial(np.copyto, dst, src.transpose(order)),
        "torch": partial(torch_dst.copy_, torch_src.permute(order)),
    }
    if against_own:
        peers = {"contiguous": partial(copy, dst.reshape(-1), src.reshape(-1))}
    return Contest(partial(copy, dst, src.transpose(order)), peers)


def cast(source: str, target: str) -> Contest:
    (src, torch_src), (dst, torch_dst) = (shared(scaled(1 << 26), d) for d in (source, target))
    src[:] = np.random.default_rng(1).standard_normal(src.size, np.float32)
    peers = {
        "NumPy": partial(np.copyto, dst, src, "unsafe"),
        "torch": partial(torch_dst.copy_, torch_src),
    }
    return Contest(partial(feature("copy"), dst, src), peers)


def window_parameters(name: str, length: int) -> dict[str, Any]:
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


def window(name: str, length: int) -> Contest:
    torch, length = need("torch"), scaled(length)
    parameters = window_parameters(name, length)
    peers = {"SciPy": partial(getattr(need("scipy.signal.windows"), name), length, **parameters)}
    if hasattr(torch.signal.windows, name):
        function = getattr(torch.signal.windows, name)
        peers["torch.signal"] = partial(function, length, **parameters, dtype=torch.float64)
    if hasattr(torch, f"{name}_window"):
        function = getattr(torch, f"{name}_window")
        peers["torch"] = partial(function, length, False, *parameters.values(), dtype=torch.float64)
    ours = partial(feature(f"windows.{name}"), length, **parameters, dtype=np.float64)
    return Contest(ours, peers)


def frames(samples: int = 600 * 16_000, size: int = 400, hop: int = 160) -> Contest:
    torch = need("torch")
    signal = np.random.default_rng(1).standard_normal(scaled(samples), np.float32)
    weights = np.hanning(size).astype(np.float32)
    views = np.lib.stride_tricks.sliding_window_view(signal, size)[::hop]
    out, torch_out = shared(views.shape, "float32")
    unfolded = torch.from_numpy(signal).unfold(0, size, hop)
    peers = {
        "NumPy": partial(np.multiply, views, weights, out=out),
        "torch": partial(torch.mul, unfolded, torch.from_numpy(weights), out=torch_out),
    }
    return Contest(partial(feature("frame"), signal, size, hop, window=weights, out=out), peers)


def gpt2() -> Contest:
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

    return Contest(partial(feature("initialize"), model, rules, seed=1), {"torch": with_torch})


def thread_scaling() -> Contest:
    array, set_threads = np.ones(scaled(1 << 24), np.float32), feature("set_num_threads")
    fill, usual = feature("Filler.normal")(seed=1).fill, feature("get_num_threads")()

    def on(threads: int) -> None:
        set_threads(threads)
        fill(array)
        set_threads(usual)

    return Contest(partial(on, 2), {"1 thread": partial(on, 1)})
