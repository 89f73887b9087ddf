"""`concatenate`, `stack`, `take` and `pad`, against NumPy's."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import oceannb as onb

from .support.arrays import Guarded, arrangements, assert_same_bits, placed, shapes
from .support.sweeps import sweep

CASTS = sweep(
    [
        ("float32", "float32"),
        ("uint8", "float64"),
        ("complex128", "complex128"),
        ("int16", "bfloat16"),
        ("int64", "int8"),
    ],
    ("float32", "float32"),
    ("uint8", "float64"),
)
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]


def numbered(shape, dtype, start=0):
    values = (np.arange(int(np.prod(shape))).reshape(shape) * 7 + start) % 127
    return np.asarray(values * (1 + 2j) if "complex" in dtype else values).astype(dtype)


def assert_gives(call, expected, data, dtype, device):
    expected = np.asarray(expected).astype(getattr(onb, dtype))
    assert_same_bits(call(dtype=dtype), expected)
    out = Guarded(expected.shape, dtype, data.draw(arrangements(expected.shape)), device)
    assert call(out=out.tensor) is out.tensor
    out.assert_holds(expected)


@pytest.mark.parametrize("dtypes", CASTS, ids=str)
@given(data=st.data(), shape=shapes(300), is_stack=st.booleans())
def test_any_join(data, shape, is_stack, dtypes, device):
    shape = shape if is_stack else shape or (2,)
    axis = data.draw(st.integers(-len(shape) - is_stack, len(shape) - 1 + is_stack))
    values, arrays = [], []
    for _ in range(data.draw(st.integers(1, 3))):  # groups of arrays that lie alike
        own = list(shape)
        if not is_stack:
            own[axis] = data.draw(st.integers(0, 20))
        arrangement = data.draw(arrangements(own))
        for _ in range(data.draw(st.integers(1, 4))):
            values.append(numbered(own, dtypes[0], len(values)))
            arrays.append(onb.copy(Guarded(own, dtypes[0], arrangement, device).tensor, values[-1]))
    ours, numpys = (onb.stack, np.stack) if is_stack else (onb.concatenate, np.concatenate)
    assert_gives(lambda **k: ours(arrays, axis, **k), numpys(values, axis), data, dtypes[1], device)


@pytest.mark.parametrize("dtypes", CASTS, ids=str)
@given(data=st.data(), shape=shapes(600).filter(all), chosen=shapes(40))
def test_any_take(data, shape, chosen, dtypes, device):
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1) if shape else st.none())
    values = numbered(shape, dtypes[0])
    count = values.size if axis is None else shape[axis]
    mode = data.draw(st.sampled_from(["raise", "wrap", "clip"]))
    reach = count if mode == "raise" else 3 * count
    indices = np.random.default_rng(count).integers(-reach, reach, chosen)
    indices = indices.astype(data.draw(st.sampled_from(["int64", "int16"])))
    array, given = placed(data, values, device).tensor, placed(data, indices, device).tensor
    expected, take = np.take(values, indices, axis, mode=mode), partial(onb.take, mode=mode)
    assert_gives(partial(take, array, given, axis), expected, data, dtypes[1], device)


@pytest.mark.parametrize("indices", [[-(2**63), 2**63 - 1], np.array([2**64 - 1, 2**63], "u8")])
def test_the_farthest_indices_wrap_and_clip(indices, device):
    array = onb.arange(7, device=device)
    assert onb.take(array, indices, mode="wrap").tolist() == [int(k) % 7 for k in indices]
    assert onb.take(array, indices, mode="clip").tolist() == [6 * (k > 0) for k in indices]
    with pytest.raises(IndexError, match="size 0"):
        onb.take(array[:0], indices, mode="wrap")
    with pytest.raises(ValueError, match="did you mean 'clip'"):
        onb.take(array, indices, mode="clipp")


@pytest.mark.parametrize("dtypes", CASTS, ids=str)
@given(data=st.data(), shape=shapes(60).filter(len))
def test_any_ragged_join(data, shape, dtypes):
    axis = data.draw(st.integers(0, len(shape) - 1))
    lengths = data.draw(st.lists(st.integers(0, 40), min_size=4, max_size=30))
    arrays = [numbered((*shape[:axis], n, *shape[axis + 1 :]), dtypes[0], n) for n in lengths]
    expected = np.concatenate(arrays, axis)
    assert_gives(partial(onb.concatenate, arrays, axis), expected, data, dtypes[1], "cpu")


@given(cuts=st.lists(st.integers(0, 200), min_size=4, max_size=20), start=st.integers(0, 200))
def test_ragged_members_may_lie_in_the_output(cuts, start):
    memory = np.arange(400.0)
    members = np.split(memory[100:300], sorted(cuts))[::-1]
    expected = np.concatenate(members)
    assert_same_bits(onb.concatenate(members, out=memory[start : start + 200]), expected)


def padded_by_index(values, widths, mode):
    """Some NumPy versions get a reflection wider than the array wrong."""
    for axis, ((before, after), size) in enumerate(zip(widths, values.shape, strict=True)):
        line = list(range(size))
        period = line + {"reflect": line[-2:0:-1], "symmetric": line[::-1]}.get(mode, [])
        places = range(-before, size + after)
        indices = [
            min(max(k, 0), size - 1) if mode == "edge" else period[k % len(period)] for k in places
        ]
        values = values.take(indices, axis)
    return values


@pytest.mark.parametrize("dtypes", CASTS, ids=str)
@given(data=st.data(), shape=shapes(200), mode=st.sampled_from(MODES))
def test_any_pad(data, shape, mode, dtypes, device):
    shape = (shape if mode == "constant" else tuple(n or 1 for n in shape)) or (3,)
    width = st.sampled_from([0, 1, 2, 5, 70 if len(shape) < 3 else 3])
    widths = [data.draw(st.tuples(width, width)) for _ in shape]
    values, options = numbered(shape, dtypes[0]), {}
    if mode == "constant":
        options["constant_values"] = [(2 * k + 1, 2 * k + 2) for k in range(len(shape))]
    expected = np.pad(values, widths, mode, **options)
    if mode != "constant" and any(max(w) >= n for w, n in zip(widths, shape, strict=True)):
        expected = padded_by_index(values, widths, mode)
    array = placed(data, values, device).tensor
    assert_gives(
        lambda **k: onb.pad(array, widths, mode, **options, **k), expected, data, dtypes[1], device
    )


A = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "name, arguments, options",
    [
        ("concatenate", ([A, A.astype("f4"), [[1, 2, 3]]],), {}),
        ("concatenate", ((A.astype("i1"), A.T.astype("u1")),), {"axis": None}),
        ("concatenate", (A,), {}),
        ("concatenate", ([A.astype(">f4"), A.astype(">f4")], np.int8(1)), {}),
        ("stack", ([1.5, 2],), {}),
        ("stack", ([torch.ones(2), torch.zeros(2, dtype=torch.cfloat)], -1), {}),
        ("take", (A, 4), {}),
        ("take", (A, [], 1), {}),
        ("take", (A, [True, False], 0), {}),
        ("take", (A.astype(">f8"), np.array([2], ">u8"), 1), {}),
        ("take", (np.ones((0, 3)), [1], 1), {}),
        ("take", (A, torch.tensor([[1], [0]])), {"axis": 0}),
        ("pad", (A, 1), {}),
        ("pad", (A, (1, 2)), {"constant_values": (np.nan, -0.0)}),
        ("pad", (A, np.array([[1], [2]]), "edge"), {}),
        ("pad", ([1, 2], [(0, 1)]), {"constant_values": 2**53 + 1}),
        ("pad", ([1, 2], 1), {"constant_values": 7.0}),
        ("concatenate", ([np.arange(2).reshape([1] * 31 + [2])] * 3,), {"axis": -1}),
        ("concatenate", ([np.ones([1] * 32), np.ones([2] + [1] * 31)],), {}),
        ("pad", (np.ones((0, 2)), ((0, 0), (1, 1)), "wrap"), {}),
    ],
)
def test_numpys_spellings(name, arguments, options):
    expected = np.asarray(getattr(np, name)(*arguments, **options))
    native = expected.astype(expected.dtype.newbyteorder("="))
    assert_same_bits(getattr(onb, name)(*arguments, **options), native)


def test_wide_pads_and_named_axes():
    assert onb.pad([1, 2, 3], (5, 0), "reflect").tolist() == [2, 1, 2, 3, 2, 1, 2, 3]
    assert_same_bits(onb.pad([1, 2, 3], (0, 3 * 10**6), "wrap"), np.tile([1, 2, 3], 10**6 + 1))
    assert_same_bits(onb.pad(A, {-1: (1, 2)}, "replicate"), np.pad(A, ((0, 0), (1, 2)), "edge"))


def test_the_sources_may_lie_in_the_output():
    for call in (
        lambda xp, x, **k: xp.concatenate([x[4:], x[2:4], x[:2]], **k),
        lambda xp, x, **k: xp.stack(list(x[::-1]), **k),
        lambda xp, x, **k: xp.take(x, [5, 0, 1, 1, 3, 2], 0, **k),
        lambda xp, x, **k: xp.take(x, x, **k),
        lambda xp, x, **k: xp.pad(x[:4, :3], 1, "wrap", **k),
    ):
        x = np.arange(30)[::-1].reshape(6, 5).copy()
        expected = call(np, x)
        assert_same_bits(call(onb, x, out=x), expected)


def test_large_results_are_streamed_whole():
    rows = numbered((7000, 1001), "float32")
    indices = np.random.default_rng(1).integers(0, 7000, 7000)
    assert_same_bits(onb.take(rows, indices, 0), rows[indices])
    assert_same_bits(
        onb.take(rows[:, :9], np.tile(indices, 100), 0), rows[np.tile(indices, 100), :9]
    )
    assert_same_bits(onb.concatenate(np.split(rows, 7, 1), 1), rows)


def test_a_pending_fill_ends_first():
    source = onb.zeros(1 << 22)
    array = source.numpy()
    for call in (lambda: onb.stack([array, array]), lambda: onb.take(source, [-1])):
        onb.Filler.gamma(0.5).fill_async(source.fill(-1))
        assert call().numpy().min() >= 0


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda **k: onb.take(A, [[0, 1, 6]] * 2, **k), IndexError, "index 6 is out of range"),
        (lambda **k: onb.take(A, [0, -3], 0, **k), IndexError, "index -3"),
        (lambda **k: onb.take(A, np.array([0, 2**63], "u8"), 0, **k), IndexError, "out of range"),
        (lambda **k: onb.take(A[:0], [0, 0], 0, **k), IndexError, "size 0"),
        (lambda **k: onb.take(A, [0.0, 1.0], 0, **k), TypeError, "integers"),
        (lambda **k: onb.take(A, [0], 2, **k), IndexError, "axis 2"),
        (lambda **k: onb.take(A, [0], 0, **k), ValueError, "out has shape"),
        (lambda **k: onb.concatenate([A[:1], A[:1, :2]], **k), ValueError, "differ in more"),
        (lambda **k: onb.concatenate([A[:1], A[0]], **k), ValueError, "differ in more"),
        (lambda **k: onb.concatenate([A[:1], A[:1] * 1j], **k), TypeError, "complex"),
        (lambda **k: onb.concatenate([1, 2], **k), ValueError, "0-d"),
        (lambda **k: onb.concatenate([], **k), ValueError, "at least one"),
        (lambda **k: onb.stack(iter(A), **k), TypeError, "sequence"),
        (lambda **k: onb.stack([A[0], A[0, :2]], **k), ValueError, "cannot stack"),
        (lambda **k: onb.stack(A, dtype="f4", **k), TypeError, "dtype"),
        (lambda **k: onb.pad(A[:0], ((1, 1), (0, 0)), "reflect", **k), ValueError, "empty"),
        (lambda **k: onb.pad(A, -1, **k), ValueError, "pad_width"),
        (lambda **k: onb.pad(A, 1.5, **k), TypeError, "pad_width"),
        (lambda **k: onb.pad(A, (1, 2, 3), **k), ValueError, "pad_width"),
        (lambda **k: onb.pad(A, 0, "mean", **k), ValueError, "pad mode"),
        (lambda **k: onb.pad(A, 0, "edge", 3, **k), ValueError, "constant_values"),
        (lambda **k: onb.pad(A[:1], ((0, 1), (0, 0)), "constant", 1j, **k), TypeError, "complex"),
    ],
)
def test_bad_input_writes_nothing(call, error, message):
    out = np.full((2, 3), 9.0)
    with pytest.raises(error, match=message):
        call(out=out)
    assert (out == 9).all()


@pytest.mark.parametrize(
    "dtype, value", [("int64", np.nan), ("int64", 1.7), ("uint8", -1.0), ("float16", -1e9)]
)
def test_a_border_that_the_dtype_cannot_hold_is_refused(dtype, value):
    out = np.zeros(4, dtype)
    with pytest.raises(ValueError, match=dtype):
        onb.pad(np.ones(2, dtype), 1, constant_values=value, out=out)
    assert not out.any()


@pytest.mark.parametrize("spread", [0, 5000])
def test_a_join_that_outgrows_the_caches(spread):
    lengths = 100_003 + np.arange(70) * 7919 % (spread + 1)
    members = [np.arange(n, dtype="f4") + k for k, n in enumerate(lengths)]
    for dtype in ("float32", "float64"):
        assert_same_bits(
            onb.concatenate(members, dtype=dtype), np.concatenate(members, dtype=dtype)
        )
