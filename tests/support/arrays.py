"""Dtypes, bitwise comparison, and arrays with odd strides inside guard bytes."""

import numpy as np
from hypothesis import strategies as st

import oceannb as onb
from oceannb.core import dtypes

ALL = list(dtypes.NAMES)
FLOATS = [name for name in ALL if "float" in name]
NARROW = [name for name in FLOATS if name not in ("float32", "float64")]
INTEGERS = [name for name in ALL if "int" in name]
GUARD = 0xA5


def host(tensor):
    return tensor.cpu().numpy() if isinstance(tensor, onb.Tensor) else np.asarray(tensor)


def assert_same_bits(actual, expected):
    actual, expected = host(actual), host(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        rows = [
            np.frombuffer(x.tobytes(), np.uint8).reshape(x.size, -1) for x in (actual, expected)
        ]
        wrong = np.flatnonzero((rows[0] != rows[1]).any(axis=1))
        first = wrong[0]
        raise AssertionError(
            f"{wrong.size} of {actual.size} differ; at {first}, "
            f"{actual.flat[first]!r} should be {expected.flat[first]!r}"
        )


def shapes(most=2000):
    sides = st.one_of(
        st.integers(0, 5), st.integers(1, 5), st.sampled_from([8, 16, 17, 33, 70, 130])
    )
    return st.lists(sides, max_size=4).map(tuple).filter(lambda shape: np.prod(shape) <= most)


@st.composite
def arrangements(draw, shape):
    """How to lay `shape` out: an order of axes in memory, and each one's step and padding."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, -1, 2, -3])) for _ in shape]
    pads = [draw(st.sampled_from([0, 0, 1, 4])) for _ in shape]
    return order, steps, pads


class Guarded:
    """A strided view into a larger block whose other bytes must not change."""

    def __init__(self, shape, dtype, arrangement=None, device="cpu"):
        order, steps, pads = arrangement or (range(len(shape)), [1] * len(shape), [0] * len(shape))
        self._outer = [abs(steps[k]) * shape[k] + pads[k] for k in order]
        self._back = tuple(np.argsort(list(order)).tolist())
        self._steps = tuple(slice(None, None, step) for step in steps)
        self._inner = tuple(
            slice(pad // 2, pad // 2 + n) for n, pad in zip(shape, pads, strict=True)
        )
        self._inner = tuple(
            slice(0, n) if abs(step) > 1 else piece
            for n, step, piece in zip(shape, steps, self._inner, strict=True)
        )
        dtype = dtypes.as_dtype(dtype)
        size = (int(np.prod(self._outer)) + 32) * dtype.itemsize
        self._blank = np.full(size, GUARD, np.uint8).view(dtype)
        self._block = onb.tensor(self._blank, device=device)
        self.tensor = self._block[16:-16].reshape(self._outer).permute(self._back)
        self.tensor = self.tensor[self._steps][self._inner]

    def assert_holds(self, expected):
        """The view is `expected`, as NumPy would place it, and nothing else was written."""
        whole = self._blank.copy()
        inside = whole[16:-16].reshape(self._outer).transpose(self._back)
        inside[(*self._steps, ...)][(*self._inner, ...)] = host(expected)
        assert_same_bits(self._block, whole)


def placed(data, values, device="cpu"):
    """`values` in strides that Hypothesis draws, inside guard bytes."""
    guarded = Guarded(values.shape, values.dtype, data.draw(arrangements(values.shape)), device)
    onb.copy(guarded.tensor, values)
    return guarded


@st.composite
def blocks(draw, most=600):
    """A block's shape, the keywords that place it, and its slices of the global shape."""
    shape = draw(shapes(most))
    offset = [draw(st.sampled_from([0, 0, 1, 4])) for _ in shape]
    whole = [n + o + draw(st.sampled_from([0, 0, 3])) for n, o in zip(shape, offset, strict=True)]
    inside = (*(slice(o, o + n) for n, o in zip(shape, offset, strict=True)), ...)
    return shape, {"global_shape": whole, "offset": offset}, inside


def broadcasting(data, make, block):
    """An array from `make(shape)` with axes of size 1, global or local, and the block's values."""
    shape, where, inside = block
    sizes = zip(shape, where["global_shape"], strict=True)
    own = [data.draw(st.sampled_from([whole, local, 1])) for local, whole in sizes]
    missing = data.draw(st.integers(0, len(own)))
    array = make(own[missing:] or [1])
    axes = list(zip(own, where["global_shape"], inside, strict=False))[missing:]
    part = array[tuple(piece if n == whole != 1 else slice(None) for n, whole, piece in axes)]
    return array, np.broadcast_to(part if axes else array[0], shape)
