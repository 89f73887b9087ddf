"""The ladders of the sweep. On each rung, every turn has a shape or parameters of its own."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .contests import CLOSED_FORM_WINDOWS, generators, window_parameters
from .generator_grid import OTHERS, RANGES
from .method import OURS, SMALL, Contest, feature, need
from .rearranging import summed_by_slices


class Rung(NamedTuple):
    label: str
    elements: int
    contest_for: Callable[[int], Contest]  # takes a turn


LADDERS: dict[str, Callable[[], list[Rung]]] = {}
_SIZES = [256] if SMALL else [4**power for power in range(4, 12)]
_ROOM = 4 * _SIZES[-1] + 2**14


def by_size(name: str, contest: Callable[..., Contest], *options: Any, most: int = 2**22) -> None:
    """Add a ladder of sizes. `contest(size, turn, *options)` gets a larger size at each turn."""

    def rung(size: int) -> Rung:
        return Rung(f"{size:,}", size, lambda turn: contest(size + 2 * turn, turn, *options))

    LADDERS[name] = lambda: [rung(size) for size in _SIZES if size <= most]


@functools.lru_cache(maxsize=4)
def _memory(dtype: str, role: str) -> np.ndarray:
    return np.ones(_ROOM, dtype)


def _matrix(size: int, turn: int) -> tuple[int, int]:
    rows = math.isqrt(size) + turn % 4 - 2
    return rows, size // rows + turn // 4


def _view(layout: str, size: int, turn: int, dtype: str, role: str = "target") -> np.ndarray:
    memory, (rows, columns) = _memory(dtype, role), _matrix(size, turn)
    pixels = size // 3 + turn
    views = {
        "dense": lambda: memory[: rows * columns].reshape(rows, columns),
        "cropped": lambda: memory[: rows * (columns + 5)].reshape(rows, -1)[:, :columns],
        "every other": lambda: memory[: 2 * rows * columns : 2].reshape(rows, columns),
        "reversed": lambda: memory[: rows * columns].reshape(rows, columns)[:, ::-1],
        "transposed": lambda: memory[: rows * columns].reshape(columns, rows).T,
        "broadcast": lambda: np.broadcast_to(memory[:columns], (rows, columns)),
        "RGB": lambda: memory[: 3 * pixels].reshape(pixels, 3),
        "RGB of RGBA": lambda: memory[: 4 * pixels].reshape(pixels, 4)[:, :3],
    }
    return views[layout]()


def _tensors(*arrays: np.ndarray) -> list[Any]:
    """Return the arrays as tensors, or an empty list if torch cannot take one of them."""
    if not all(x.flags.writeable and min(x.strides) >= 0 for x in arrays):
        return []
    return list(map(need("torch").from_numpy, arrays))


def _constant(size: int, turn: int, layout: str, dtype: str) -> Contest:
    target, constant = _view(layout, size, turn, dtype), feature("Filler.constant")
    [tensor] = _tensors(target)
    peers = {"NumPy": partial(target.fill, turn + 1), "torch": partial(tensor.fill_, turn + 1)}
    return Contest(lambda: constant(turn + 1).fill(target), peers)


def _noise(size: int, turn: int, layout: str, update: str) -> Contest:
    target, normal = _view(layout, size, turn, "float32"), feature("Filler.normal")
    [tensor], std = _tensors(target), 1 + turn / 9
    theirs = {
        "fill": lambda: tensor.normal_(0, std),
        "add_to": lambda: tensor.add_(tensor.new_empty(tensor.shape).normal_(0, std)),
    }
    return Contest(lambda: getattr(normal(0, std), update)(target), {"torch": theirs[update]})


def _copy(size: int, turn: int, layout: str, source: str, target: str) -> Contest:
    src = _view(layout, size, turn, source, "source")
    dst = _view("RGB" if "RGB" in layout else "dense", size, turn, target)
    peers = {"NumPy": partial(np.copyto, dst, src, "unsafe")}
    if tensors := _tensors(dst, src):
        peers["torch"] = partial(need("torch").Tensor.copy_, *tensors)
    return Contest(partial(feature("copy"), dst, src), peers)


for _layout in ("dense", "cropped", "every other", "transposed", "RGB of RGBA"):
    for _dtype in ("uint8", "float16", "float64"):
        by_size(f"constant {_dtype}, {_layout}", _constant, _layout, _dtype)
    for _update in ("fill", "add_to"):
        by_size(f"normal {_update}, {_layout}", _noise, _layout, _update)
for _layout in ("dense", "cropped", "every other", "reversed", "transposed", "broadcast"):
    for _pair in (("uint8", "uint8"), ("float32", "float32"), ("float64", "float16")):
        by_size(f"copy {_pair[0]} to {_pair[1]}, {_layout}", _copy, _layout, *_pair)
by_size("copy uint8 to float32, RGB of RGBA", _copy, "RGB of RGBA", "uint8", "float32")

_CREATIONS: dict[str, Callable[[int], tuple[Any, ...]]] = {
    **dict.fromkeys(
        ("empty", "zeros", "ones", "arange", "rand", "randn", "randperm"), lambda n: (n,)
    ),
    "full": lambda n: ((n,), n / 7),
    "linspace": lambda n: (0, n / 7, n),
    "eye": lambda n: _matrix(n, n // 2 % 16),
    "randint": lambda n: (0, n, (n,)),
}


def _creation(size: int, turn: int, name: str) -> Contest:
    arguments, ours = _CREATIONS[name](size), feature(name)
    peers = {"torch": partial(getattr(need("torch"), name), *arguments)}
    if hasattr(np, name):
        dtype = "int64" if name == "arange" else "float32"
        peers["NumPy"] = partial(getattr(np, name), *arguments, dtype=dtype)
    return Contest(partial(ours, *arguments), peers)


for _name in _CREATIONS:
    by_size(_name, _creation, _name)


def _pad(size: int, turn: int, mode: str, rank: int) -> Contest:
    source = _view("dense", size, turn, "float32", "source")
    source, width = source.reshape(-1) if rank == 1 else source, 3 + turn % 5
    tensor, theirs = _tensors(source)[0][None], {"edge": "replicate"}.get(mode, mode)
    peers = {
        "NumPy": partial(np.pad, source, width, mode),
        "torch": partial(need("torch").nn.functional.pad, tensor, (width,) * 2 * rank, theirs),
    }
    return Contest(partial(feature("pad"), source, width, mode), peers)


def _join(size: int, turn: int, name: str, axis: int) -> Contest:
    parts = [_view("dense", size // 4 + turn, turn, "float32", "source")] * 4
    peers = {
        "NumPy": partial(getattr(np, name), parts, axis),
        "torch": partial(getattr(need("torch"), name), _tensors(*parts), axis),
    }
    return Contest(partial(feature(name), parts, axis), peers)


def _take(size: int, turn: int, axis: int) -> Contest:
    source = _view("dense", size, turn, "float32", "source")
    indices = np.random.default_rng(turn).permutation(source.shape[axis])
    tensor, places = _tensors(source, indices)
    peers = {
        "NumPy": partial(np.take, source, indices, axis),
        "torch": partial(tensor.index_select, axis, places),
    }
    return Contest(partial(feature("take"), source, indices, axis), peers)


def _frame(size: int, turn: int) -> Contest:
    signal, window = _memory("float32", "source")[: size // 2 + 64 * turn], np.ones(128, "f4")
    tensor, weights = _tensors(signal, window)
    peers = {
        "NumPy": lambda: np.lib.stride_tricks.sliding_window_view(signal, 128)[::64] * window,
        "torch": lambda: tensor.unfold(0, 128, 64) * weights,
    }
    return Contest(partial(feature("frame"), signal, 128, 64, window=window), peers)


def _overlap_add(size: int, turn: int) -> Contest:
    count, window = size // 128 + turn, np.ones(128, "f4")
    frames = _memory("float32", "source")[: count * 128].reshape(count, 128)

    def with_slices() -> np.ndarray:
        return summed_by_slices(frames * window, 64)

    return Contest(
        partial(feature("overlap_add"), frames, 64, window=window), {"NumPy": with_slices}
    )


for _rank in (1, 2):
    for _mode in ("constant", "reflect", "edge"):
        by_size(f"pad of {_rank} axes, {_mode}", _pad, _mode, _rank)
for _axis in (0, 1):
    by_size(f"concatenate along {_axis}", _join, "concatenate", _axis)
    by_size(f"stack along {_axis}", _join, "stack", _axis)
    by_size(f"take along {_axis}", _take, _axis)
by_size("frame", _frame)
by_size("overlap_add", _overlap_add)


def _window(size: int, turn: int, name: str) -> Contest:
    usual = window_parameters(name, size) | {"taylor": {"sll": 30}}.get(name, {})
    given = {
        key: (np.array(x) * (1 + (size + turn) % 997 / 1e4)).tolist() for key, x in usual.items()
    }
    theirs = partial(getattr(need("scipy.signal.windows"), name), size, **given)
    return Contest(
        partial(feature(f"windows.{name}"), size, **given, dtype="f8"), {"SciPy": theirs}
    )


def _get_window(size: int, turn: int) -> Contest:
    theirs = partial(need("scipy.signal").get_window, "hann", size)
    return Contest(partial(feature("get_window"), "hann", size), {"SciPy": theirs})


for _name in (*CLOSED_FORM_WINDOWS, "chebwin", "dpss", "kaiser_bessel_derived"):
    by_size(f"window {_name}", _window, _name, most=2**14 if _name == "dpss" else 2**18)
by_size("get_window", _get_window)

_generators = functools.cache(lambda: {OURS: feature("random.default_rng")(1), **generators()})


def _draw(method: str, arguments: dict[str, Any]) -> Contest:
    calls = {peer: partial(getattr(x, method), **arguments) for peer, x in _generators().items()}
    return Contest(calls.pop(OURS), calls)


def _by_rows(size: int, turn: int, name: str) -> Contest:
    return _draw(name.partition(" ")[0], OTHERS[name](size, turn))


def _parameters(method: str, turn: int) -> dict[str, Any]:
    """Return keywords that lie near the middle of each parameter's usual range."""
    share = 0.5 + turn / 99
    return {name: type(a)(a + (b - a) * share) for name, (a, b) in RANGES[method].items()}


def _by_elements(size: int, turn: int, method: str) -> Contest:
    return _draw(method, {**_parameters(method, turn), "size": size})


def _by_parameter(method: str, name: str) -> list[Rung]:
    """Return a ladder of one parameter's values, from tiny to huge, as far as NumPy takes them."""
    is_whole, size = isinstance(RANGES[method][name][0], int), _SIZES[0] if SMALL else 20_000

    def contest(value: float, turn: int) -> Contest:
        own = int(value) + turn if is_whole else value * (1 - turn * 1e-9)
        return _draw(method, {**_parameters(method, turn), name: own, "size": size})

    rungs = []
    fractions = () if is_whole else (1e-9, 1e-3, 0.3, 0.999)
    for value in (*fractions, 1.001, 3, 40, 99, 1e4, 1e8, 1e15):
        try:
            [next(iter(contest(value, turn).peers.values()))() for turn in (0, 15)]
        except ValueError:
            continue
        rungs.append(Rung(f"{value:g}", size, partial(contest, value)))
    return rungs[:1] if SMALL else rungs


_ONLY_MOVE_VALUES = {"loc", "scale", "low", "left", "mode", "right", "sigma"}
for _name in OTHERS:
    by_size(f"rng.{_name}", _by_rows, _name, most=2**18)
for _name, _ranges in RANGES.items():
    by_size(f"rng.{_name}", _by_elements, _name, most=2**22 if len(_ranges) == 0 else 2**16)
    for _parameter in sorted(_ranges.keys() - _ONLY_MOVE_VALUES):
        LADDERS[f"rng.{_name} by {_parameter}"] = partial(_by_parameter, _name, _parameter)
