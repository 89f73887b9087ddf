"""A copy that repeats is checked by a kernel, which must refuse all that differs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.engine.shortcuts import took_shortcut

from .support.arrays import assert_same_bits


def repeated(dst, src):
    for _ in range(2):
        onb.copy(dst, src)
    assert took_shortcut(dst, src)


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


@pytest.mark.parametrize("size", [7, 1 << 20])
def test_a_read_only_target_is_still_refused(size):
    dst, src = np.zeros((2, size))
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
