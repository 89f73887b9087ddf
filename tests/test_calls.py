"""Calls share a plan if a kernel finds their geometry the same. It must miss no difference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.core.rounding import Single, scalar_dtype
from oceannb.engine import calls
from oceannb.formulas.formula import Formula, Operand, Program, Table

from .support import processes
from .support.arrays import assert_same_bits


def repeated(dst, src):
    for _ in range(2):
        onb.copy(dst, src)


@settings(max_examples=30)
@given(data=st.data())
def test_views_of_one_shape_are_told_apart(data):
    views = st.sampled_from(
        [np.s_[:4, :4], np.s_[1:5, 2:6], np.s_[::2, :4], np.s_[3::-1, :4], np.s_[:4, ::2]]
    )
    sources = views | st.sampled_from([np.s_[0, :4], np.s_[:4, :1], np.s_[2, 2, ...]])
    memories = [np.arange(64, dtype=dtype).reshape(8, 8) for dtype in ("f4", "f4", "i4")]
    for _ in range(20):
        to, start = (data.draw(st.sampled_from(memories)) for _ in range(2))
        key, source = data.draw(views), start[data.draw(sources)]
        for _ in range(3):
            expected = to.copy()
            expected[key] = source
            onb.copy(to[key], source)
            assert_same_bits(to, expected)


def test_a_read_only_target_is_still_refused():
    dst, src = np.zeros((2, 7))
    repeated(dst, src)
    assert (onb.copy(dst, src + 2) == 2).all()
    dst.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        onb.copy(dst, src + 1)
    assert (dst == 2).all()


def test_a_byte_swapped_source_is_not_taken_for_a_native_one():
    dst, src = np.zeros(5, "i4"), np.arange(5, dtype="i4")
    repeated(dst, src)
    for _ in range(3):
        assert_same_bits(onb.copy(dst, src.astype(">i4")), src)


def test_a_pending_fill_is_waited_for():
    large, dst = np.zeros(1 << 23, "f4"), np.zeros(9, "f4")
    repeated(dst, large[-9:])
    noise = onb.Filler.normal(seed=1)
    noise.fill_async(large)
    assert_same_bits(onb.copy(dst, large[-9:]), noise.new(large.shape)[-9:])


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize(
    "filler", [onb.Filler(2), onb.Filler.normal(np.arange(70), seed=2**64 - 1, stream="s")]
)
def test_a_filler_that_repeats_on_different_arrays(filler, rows):
    for dtype, order in [("f4", "C"), ("f4", "F"), ("f8", "C")] * 2:
        for _ in range(4):
            target = np.zeros((rows, 70), dtype, order)
            assert_same_bits(filler.fill(target), filler.new(target.shape, dtype))
    part = filler.fill(target, global_shape=(rows + 1, 70), offset=(1, 0))
    assert_same_bits(part, filler.new((rows + 1, 70), "f8")[1:])
    target.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        filler.fill(target)


@pytest.mark.parametrize(
    "filler", [onb.Filler.window("hann"), onb.Filler.orthogonal(seed=1), onb.Filler(np.ones(9))]
)
@pytest.mark.parametrize("shape", [(0, 9), (9, 9), (1, 9)])
def test_fillers_of_other_kinds_repeat_too(filler, shape):
    for _ in range(5):
        assert_same_bits(filler.fill(np.zeros(shape)), filler.new(shape, "f8"))


def test_a_filler_without_a_seed_still_moves_on():
    filler, target = onb.Filler.normal(), np.zeros(5)
    assert len({filler.fill(target).tobytes() for _ in range(6)}) == 6


def test_a_shift_is_repeated_only_at_its_own_distance():
    array = np.arange(900.0)
    for start in [501, 501, 501, 499, 499, 499, 500, 500, 500, 0, 0, 0, 501, 499, 0]:
        expected = array.copy()
        expected[500:800] = array[start : start + 300]
        onb.copy(array[500:800], array[start : start + 300])
        assert_same_bits(array, expected)
    repeated(array[500:800], array[501:801])


def test_short_calls_are_repeated_on_threads():
    source = """
        dst, src = np.zeros((500, 400), "f4"), np.zeros((400, 500)).T
        onb.copy(dst, src), onb.copy(dst, src)
        for k in range(3000):
            src[-1] = src[0] = k
            assert onb.copy(dst, src) is dst and dst[0, 0] == dst[-1, -1] == k
        print((dst == src).all())
    """
    assert processes.run(source, NUMBA_NUM_THREADS=2) == "True"


@settings(max_examples=30)
@given(data=st.data())
def test_scaled_copies_that_repeat_wherever_their_arrays_lie(data):
    memory = np.zeros(64, "f4")
    dst, apart = memory[:12].reshape(4, 3), memory[20:32].reshape(4, 3)
    terms = [memory[40:43], memory[50:53], memory[3:6], memory[44:48, None], memory[60, ...]]
    for _ in range(10):
        src = data.draw(st.sampled_from([dst, apart, memory[1:13].reshape(4, 3)]))
        scale, shift = (data.draw(st.sampled_from(terms)) for _ in range(2))
        for k in range(4):
            memory[:] = np.arange(64) + k
            expected = src * scale + shift
            assert_same_bits(onb.copy(dst, src, scale=scale, shift=shift), expected)


def test_scaled_copies_with_other_options_are_told_apart():
    dst, src, term = np.zeros(3, "i4"), np.full(3, 2.0), np.full(3, 0.6)
    for _ in range(2):
        assert (onb.copy(dst, src, scale=term, shift=term) == 1).all()
    assert (onb.copy(dst, src, scale=term, shift=term, rounding="nearest") == 2).all()
    assert (onb.copy(dst, src, scale=term) == 1).all() and (onb.copy(dst, src) == 2).all()


@settings(max_examples=30)
@given(data=st.data())
def test_frames_that_repeat_wherever_their_arrays_lie(data):
    memory = np.zeros(64, "f4")
    windows = [memory[60:], memory[:4], memory[::16], np.arange(4.0), np.arange(4, dtype="f4")]
    for _ in range(10):
        hop, start = data.draw(st.sampled_from([(2, 0), (2, 30), (2, 40), (3, 40), (3, 2)]))
        window = data.draw(st.sampled_from(windows))
        signal, out = memory[start : start + 4 + 3 * hop], memory[:16].reshape(4, 4)
        for k in range(4):
            memory[:] = np.arange(64) + k
            expected = np.lib.stride_tricks.sliding_window_view(signal, 4)[::hop] * window
            frames = onb.frame(signal, 4, hop, window=window, out=out)
            assert (out == expected).all() and frames.data_ptr() == out.ctypes.data


def test_frames_with_other_options_are_told_apart():
    signal, window, out = np.arange(10.0), np.ones(4), np.zeros((4, 4))
    for _ in range(2):
        onb.frame(signal, 4, 2, window=window, out=out)
    for options in ({"center": True}, {"dtype": "float32"}, {"axis": 1}):
        with pytest.raises((ValueError, TypeError, IndexError)):
            onb.frame(signal, 4, 2, window=window, out=out, **options)


FLAT_CALLS = {
    "normal": lambda dst, src: onb.Filler.normal(src.size, seed=1).fill(dst),
    "gamma of an array": lambda dst, src: onb.Filler.gamma(src + 1, seed=1).fill(dst),
    "constant": lambda dst, src: onb.Filler(src.size).fill(dst),
    "copy": onb.copy,
    "cast": lambda dst, src: onb.copy(dst, src.astype("i2")),
    "one element for all": lambda dst, src: onb.copy(dst, src[-1:]),
    "update": lambda dst, src: onb.Filler.arange().add_to(dst, 3),
    "scaled in place": lambda dst, src: onb.copy(dst, dst, scale=src, shift=src[:1]),
}


@pytest.mark.parametrize("name", FLAT_CALLS)
@settings(max_examples=25)
@given(length=st.integers(1, 70) | st.integers(1, 70_000), start=st.integers(0, 17))
def test_a_flat_call_of_any_length_equals_a_strided_one(name, length, start):
    src, memory = np.arange(length, dtype="f4") % 99, np.ones((2, 2 * length + 40), "f4")
    FLAT_CALLS[name](memory[0, start : start + length], src)
    FLAT_CALLS[name](memory[1, : 2 * length : 2], src)
    assert_same_bits(memory[0, start : start + length], memory[1, : 2 * length : 2])
    assert (memory[0, :start] == 1).all() and (memory[0, start + length :] == 1).all()


def test_new_lengths_and_shapes_need_no_new_plan():
    calls.plans.clear()
    for length in range(600, 700):
        target = onb.Filler.normal(length, seed=1).fill(np.empty((length % 3 + 1, length), "f4"))
        onb.copy(np.empty_like(target), target)
    assert len(calls.plans) == 2


def test_the_plans_are_bounded(monkeypatch):
    calls.plans.clear()
    monkeypatch.setattr(calls, "_MOST_PLANS", 9)
    for length in range(2, 40):
        assert (onb.Filler(3).fill(np.zeros(2 * length)[::2]) == 3).all()
    assert 0 < len(calls.plans) <= 9


def test_an_unsupported_array_finds_no_plan_of_a_like_one():
    onb.copy(np.zeros(4, "i8"), np.zeros(4, "i8"))
    for source in (np.zeros(4, "M8[s]"), np.zeros(4, "V8"), np.array([None] * 4)):
        with pytest.raises(TypeError):
            onb.copy(np.zeros(4, "i8"), source)
    with pytest.raises(ValueError, match="too many"):
        onb.copy(*np.zeros((2, 4) + (1,) * 40, "i8"))


@np.errstate(all="ignore")
def word_of(scalar, kind=int):
    """`kind` is the type that the formula gets it as."""
    if kind is bytes:
        return scalar
    if kind is int:
        return (scalar % 2**64).to_bytes(8, "little")
    number = float(scalar) if isinstance(scalar, int) else scalar
    return np.array(number).astype(scalar_dtype(kind)).tobytes().ljust(8, b"\0")


@given(
    st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | st.booleans(),
    st.sampled_from([None, onb.float32, onb.float64]),
)
def test_the_finder_writes_the_words_that_python_does(number, precision):
    target = np.zeros((3, 4))[1:]
    scalars = number, Single(number), np.float64(number), np.uint64(2**64 - 2), b"12345678"
    arguments = *scalars, target[0], Operand(target[1]), Table(target[1, 2:])
    program = Program(Formula(print, (), precision), arguments)
    words = [word_of(7), word_of(target.ctypes.data)]
    words += [word_of(x, program.formula.type_of(x)) for x in scalars]
    words += [word_of(x.ctypes.data) for x in (target[0], target[1], target[1, 2:])]
    assert calls._finder()(program, target, 7, ..., True, True)[3] == b"".join(words)
