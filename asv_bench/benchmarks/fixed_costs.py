"""Contests of short calls. Their parameters, arrays or sizes change every time."""

import itertools
import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .method import SMALL, Contest, cropped, feature, need, scaled, seconds_per_call, varied
from .survey import constant_contest


def changing(low: float = 1, high: float = 2) -> Iterator[float]:
    """Return numbers that do not soon repeat, alternately Python's floats and NumPy's."""
    values = np.random.default_rng(1).uniform(low, high, 10_000)
    return itertools.cycle([x if k % 2 else float(x) for k, x in enumerate(values)])


def new_normal_filler() -> Contest:
    normal, numpys, numbers = feature("Filler.normal"), np.random.default_rng(1), changing()
    array = np.ones(16, "float32")
    tensor = need("torch").from_numpy(array)

    def twice(draw: Callable[..., object], by_keyword: Callable[..., object]) -> Callable[[], None]:
        return lambda: (draw(next(numbers), 2.0), by_keyword(next(numbers), 2.0))

    def with_numpy(mean: float, std: float) -> None:
        array[:] = numpys.normal(mean, std, 16)

    return Contest(
        twice(
            lambda m, s: normal(m, s).fill(array), lambda m, s: normal(mean=m, std=s).fill(array)
        ),
        {
            "NumPy": twice(with_numpy, with_numpy),
            "torch": twice(
                lambda m, s: tensor.normal_(m, s), lambda m, s: tensor.normal_(mean=m, std=s)
            ),
        },
    )


def new_constant_filler(kibibytes: int, dtype: str) -> Contest:
    constant, numbers = feature("Filler.constant"), changing()
    array = np.ones(scaled(kibibytes << 10), "uint8").view(dtype)
    tensor = need("torch").from_numpy(array)
    peers = {
        "NumPy": lambda: array.fill(next(numbers)),
        "torch": lambda: tensor.fill_(next(numbers)),
    }
    return Contest(lambda: constant(next(numbers)).fill(array), peers)


def new_size(call: str) -> Contest:
    """Compare calls on 2,400 different lengths with calls that repeat their mean length."""
    dst, src = np.ones((2, 2500), "float32")
    fill, copy = feature("Filler.normal")(seed=1).fill, feature("copy")
    line = {"fill": lambda a, b: fill(a), "copy": copy}[call]

    def on(lengths: Iterator[int]) -> Callable[[], object]:
        return lambda: line(dst[: (length := next(lengths))], src[:length])

    lengths = itertools.cycle(np.random.default_rng(1).permutation(range(100, 2500)).tolist())
    return Contest(on(lengths), {"repeated": on(itertools.repeat(1300))})


def ragged_join(longest: int) -> Contest:
    torch, lengths = need("torch"), np.random.default_rng(1).permutation(9 if SMALL else 3000)
    orders = [[np.ones(n % longest + 1, "float32") for n in np.roll(lengths, k)] for k in range(3)]
    arrays = itertools.cycle(orders)
    tensors = itertools.cycle([list(map(torch.from_numpy, order)) for order in orders])
    peers = {
        "NumPy": lambda: np.concatenate(next(arrays)),
        "torch": lambda: torch.cat(next(tensors)),
    }
    join = feature("concatenate")
    return Contest(lambda: join(next(arrays)), peers)


def _blocks(length: int) -> Iterator[np.ndarray]:
    signal = np.random.default_rng(1).standard_normal(64 * length, np.float32)
    return itertools.cycle(np.split(signal, 64))


def framed_block(length: int) -> Contest:
    """Cut a block of a signal into frames of a quarter of its length, which overlap by half."""
    frame, blocks, size, hop = feature("frame"), _blocks(length), length // 4, length // 8
    window = np.hanning(size).astype("float32")

    def by_hand() -> np.ndarray:
        block = next(blocks)
        return np.array([block[k : k + size] for k in range(0, length - size + 1, hop)]) * window

    return Contest(lambda: frame(next(blocks), size, hop, window=window), {"NumPy": by_hand})


def summed_block(length: int) -> Contest:
    overlap_add, size, hop = feature("overlap_add"), length // 4, length // 8
    window = np.hanning(size).astype("float32")
    blocks = itertools.cycle(np.random.default_rng(1).standard_normal((64, 7, size), np.float32))

    def by_hand() -> np.ndarray:
        signal = np.zeros(length, "float32")
        for k, row in enumerate(next(blocks) * window):
            signal[k * hop : k * hop + size] += row
        return signal

    return Contest(lambda: overlap_add(next(blocks), hop, window=window), {"NumPy": by_hand})


def few_frames() -> Contest:
    overlap_add, window = feature("overlap_add"), np.hanning(384).astype("float32")
    blocks = itertools.cycle(np.random.default_rng(1).standard_normal((64, 4, 384), np.float32))

    def by_hand() -> np.ndarray:
        signal = np.zeros(768, "float32")
        for k, row in enumerate(next(blocks) * window):
            signal[k * 128 : k * 128 + 384] += row
        return signal

    return Contest(lambda: overlap_add(next(blocks), 128, window=window), {"NumPy": by_hand})


def strided_cycle(call: str) -> Contest:
    """Compare a cycle of 1,300 shapes with one of 700. Each side makes 9,100 calls."""
    (dst, src), copy = np.ones((2, 128, 128), "float32"), feature("copy")
    fill = feature("Filler.normal")().fill
    line = {
        "copy": lambda rows, columns: copy(dst[:rows, :columns], src[:rows, :columns]),
        "transpose": lambda rows, columns: copy(dst[:rows, :columns], src[:columns, :rows].T),
        "fill": lambda rows, columns: fill(dst[:rows, : 2 * columns : 2]),
    }[call]
    shapes = np.random.default_rng(1).permutation(list(itertools.product(range(20, 60), repeat=2)))

    def cycle(count: int) -> Callable[[], object]:
        own = shapes[: 9 if SMALL else count].tolist()
        return lambda: [line(*shape) for shape in own]

    longer, shorter = cycle(1300), cycle(700)
    return Contest(
        lambda: [longer() for _ in range(7)], {"700": lambda: [shorter() for _ in range(13)]}
    )


def mid_constant(kibibytes: int, has_gaps: bool) -> Contest:
    """Fill dense float16 with a constant, or with gaps, 250 of each row's 256 float32 values."""
    memory = np.ones((max(scaled(kibibytes << 10) // 1024, 4), 256), "float32")
    return constant_contest(memory[:, :250] if has_gaps else memory.view("float16"))


def _line(index: int, slope: float) -> float:
    return index * slope + 1.0


def _looked_up(index: int, table: np.ndarray) -> float:
    return table[index % len(table)] * 2


def _scaled(index: int, table: np.ndarray) -> float:
    return table[index] * 2


def own_function(function: Callable[..., float], parameter: object) -> Contest:
    """Compare `from_function` with a loop in Numba.

    The filler is made once, since each new one would take a snapshot of its array.
    """
    numba, array = need("numba"), np.ones(scaled(1 << 20), "float32")
    compiled, filler = numba.njit(function), feature("Filler.from_function")(function, parameter)

    @numba.njit
    def loop(out: np.ndarray, parameter: object) -> None:
        for index in range(out.size):
            out[index] = compiled(index, parameter)

    def contest(turn: int) -> Contest:
        [out] = cropped(turn, array)
        return Contest(partial(filler.fill, out), {"Numba": partial(loop, out, parameter)})

    return varied(contest)


def after_the_patch() -> float:
    """Return the seconds that a closed patch adds to `normal_`, while another thread lives."""
    draw, done = need("torch").empty(16).normal_, threading.Event()
    before = min(seconds_per_call(draw, 2000) for _ in range(15))
    threading.Thread(target=done.wait).start()
    feature("patch_torch")().close()
    after = min(seconds_per_call(draw, 2000) for _ in range(15))
    done.set()
    return after - before


class ClosedPatch:
    unit = "seconds"

    def setup(self) -> None:
        feature("patch_torch"), need("torch")

    def track_added_time(self) -> float:
        return after_the_patch()


def quantised(row: int) -> Contest:
    """Convert float32 to int8, rounded and saturated, with a scale for each `row` elements."""
    torch, copy = need("torch"), feature("copy")
    src = np.random.default_rng(1).standard_normal(scaled(1 << 24), np.float32).reshape(-1, row)
    scales = [(top / abs(src).max(1, keepdims=True)) for top in (100, 127)]
    dst, ours = np.ones(src.shape, "int8"), itertools.cycle(scales)
    given, theirs = (
        map(torch.from_numpy, (dst, src)),
        itertools.cycle(map(torch.from_numpy, scales)),
    )

    def with_torch(dst: object, src: object, scale: object) -> None:
        dst.copy_((src * scale).round().clamp(-128, 127))

    compiled = partial(with_torch if SMALL else torch.compile(with_torch, dynamic=False), *given)
    return Contest(
        lambda: copy(dst, src, scale=next(ours), rounding="nearest"),
        {"torch.compile": lambda: compiled(next(theirs))},
    )


CONSTANTS = {
    f"{size} KiB of {dtype}": partial(new_constant_filler, size, dtype)
    for size in (100, 300, 1024)
    for dtype in ("float32", "float64")
}
STRIDED_CYCLES = {call: partial(strided_cycle, call) for call in ("copy", "transpose", "fill")}
MID_CONSTANTS = {
    f"{size} KiB of {name}": partial(mid_constant, size, has_gaps)
    for size in (512, 1024, 2048, 4096)
    for name, has_gaps in (("float16", False), ("float32 with gaps", True))
}
OWN_FUNCTIONS = {
    "a line": partial(own_function, _line, 0.5),
    "a table, over and over": partial(own_function, _looked_up, np.ones(1000, "float32")),
    "an array as long as the target": partial(own_function, _scaled, np.ones(1 << 20, "float32")),
}
NEW_SIZES = {call: partial(new_size, call) for call in ("fill", "copy")}
FRAMES, SUMS = (
    {f"{length} samples": partial(contest, length) for length in (256, 512, 1024)}
    for contest in (framed_block, summed_block)
)
QUANTISED = {f"rows of {row}": partial(quantised, row) for row in (32, 4096)}
RAGGED = {f"up to {longest} elements": partial(ragged_join, longest) for longest in (50, 3000)}
