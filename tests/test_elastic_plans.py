"""An elastic plan serves geometries that were never planned, so it must be right for each."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.backends.cpu import backend, planner
from oceannb.engine import calls

from .support.arrays import assert_same_bits

F = onb.Filler
NOISE = F.normal(seed=1)


@pytest.fixture
def planned(monkeypatch):
    jobs = []
    monkeypatch.setattr(backend, "plan", lambda job: jobs.append(job) or planner.plan(job))
    calls.plans.clear()
    return jobs


def layouts(rank):
    """For each axis, a step and a margin; and the order of the axes in memory."""
    axis = st.tuples(st.sampled_from([1, 1, 1, -1, 2]), st.sampled_from([0, 0, 3]))
    order = st.just(range(rank)) | st.permutations(range(rank))
    return st.tuples(st.tuples(*[axis] * rank), order)


def laid_out(shape, layout, dtype):
    """All the memory, and what takes the view from it."""
    axes, order = layout
    sizes = [n * abs(step) + margin for n, (step, margin) in zip(shape, axes, strict=True)]
    count = int(np.prod(sizes))
    memory = (np.arange(count) % 251).astype(dtype).reshape([sizes[k] for k in order])
    steps = tuple(slice(None, None, step) for step, _ in axes)
    return memory, lambda x: x.transpose(np.argsort(order))[steps][tuple(map(slice, shape))]


WORKS = {
    "copy": (onb.copy, np.copyto),
    "constant": (lambda dst, src: F.constant(7).fill(dst), lambda dst, src: dst.fill(7)),
    "noise": (
        lambda dst, src: NOISE.fill(dst),
        lambda dst, src: np.copyto(dst, NOISE.new(dst.size, dst.dtype).reshape(dst.shape)),
    ),
    "update": (lambda dst, src: F.constant(7).add_to(dst), lambda dst, src: np.add(dst, 7, dst)),
    "range": (
        lambda dst, src: F.arange().fill(dst),
        lambda dst, src: np.copyto(dst, np.arange(dst.size).reshape(dst.shape)),
    ),
}


@pytest.mark.parametrize("work", WORKS)
@settings(max_examples=25)
@given(data=st.data())
def test_neighbouring_shapes_of_one_layout(work, data):
    ours, naive = WORKS[work]
    sizes = data.draw(st.lists(st.sampled_from([1, 3, 5, 9, 18, 70]), min_size=1, max_size=3))
    sizes[-1] = data.draw(st.sampled_from([sizes[-1], 530])) if len(sizes) < 3 else sizes[-1]
    target, source = (data.draw(layouts(len(sizes))) for _ in range(2))
    dtype = data.draw(st.sampled_from(["u1", "f4"])) if work == "copy" else "f4"
    repeated = data.draw(st.sampled_from([None, None, *range(len(sizes))]))
    for growth in range(4):
        shape = [n + growth * (n > 1) for n in sizes]
        memory, view = laid_out(shape, target, dtype)
        own = [1 if axis == repeated else n for axis, n in enumerate(shape)]
        other, source_view = laid_out(own, source, dtype)
        expected = memory.copy()
        naive(view(expected), source_view(other))
        ours(view(memory), source_view(other))
        assert_same_bits(memory, expected)


@pytest.mark.parametrize(
    "call, naive",
    [
        (lambda x: onb.pad(x, 2, "reflect"), lambda x: np.pad(x, 2, "reflect")),
        (lambda x: onb.concatenate([x, x], 1), lambda x: np.concatenate([x, x], 1)),
        (lambda x: onb.take(x, np.arange(40)[::-1], 0), lambda x: x[39::-1]),
        (lambda x: onb.eye(*x.shape), lambda x: np.eye(*x.shape, dtype="f4")),
        (lambda x: onb.windows.hann(x.size), lambda x: F.window("hann").new((2, x.size))[0]),
    ],
)
@pytest.mark.parametrize("side", [40, 530])
def test_new_shapes_are_not_planned(call, naive, side, planned):
    arrays = [np.arange((side + k) ** 2, dtype="f4").reshape(side + k, -1) for k in range(9)]
    arrays = [x[:, :99].copy() if side > 99 else x for x in arrays]
    expected = [naive(x) for x in arrays]
    call(arrays[0])
    planned.clear()
    for x, wanted in zip(arrays, expected, strict=True):
        assert_same_bits(call(x), wanted)
    assert len(planned) < 4


def test_threads_share_the_rows_of_an_elastic_plan(planned):
    for rows in range(300, 320):
        target = np.zeros((rows, 3, 700), "f4")
        NOISE.fill(target[:, :2, :690])
        assert_same_bits(target[:, :2, :690], NOISE.new(rows * 1380).reshape(rows, 2, 690))
        assert not target[:, 2].any() and not target[..., 690:].any()
    assert len(planned) <= 3


def test_bad_arguments_are_refused_beside_an_elastic_plan():
    dst, src = np.zeros((2, 30, 40))
    onb.copy(dst[:20, :20], src[:20, :20])
    with pytest.raises(ValueError, match="broadcast"):
        onb.copy(dst[:21, :21], src[:21, :22])
    overlapping = np.lib.stride_tricks.as_strided(dst, (21, 21), (80, 8))
    with pytest.raises(ValueError, match="overlaps itself"):
        onb.copy(overlapping, src[:21, :21])
    dst[...] = np.arange(1200).reshape(30, 40)
    expected = dst.copy()
    expected[1:22, :21] = dst[:21, 1:22]
    onb.copy(dst[1:22, :21], dst[:21, 1:22])
    assert_same_bits(dst, expected)


def test_a_full_cache_keeps_most_of_its_plans(planned, monkeypatch):
    monkeypatch.setattr(calls, "_MOST_PLANS", 160)
    dst, src = np.zeros((2, 200, 200), "f4")
    for _ in range(3):
        planned.clear()
        for rows in range(20, 196):
            onb.copy(dst[:rows, :32], src[:32, :rows].T)
    assert len(calls.plans) <= 160 and len(planned) < 176 // 2
