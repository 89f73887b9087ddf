"""Which path a geometry takes, and that every path is right on a CPU's threads."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import oceannb as onb
from oceannb.backends.cpu import backend, planner, transposing
from oceannb.engine import calls

from .support.arrays import Guarded, assert_same_bits, placed, shapes

F = onb.Filler


@pytest.fixture
def made(monkeypatch):
    """The plans that are made from here on, as text."""
    seen = []
    monkeypatch.setattr(backend, "plan", lambda job: seen.append(planner.plan(job)) or seen[-1])
    calls.plans.clear()
    yield seen
    calls.plans.clear()


def empty(*shape, dtype="f4"):
    return np.empty(shape, dtype)


@pytest.mark.parametrize(
    "call, expected",
    [
        (lambda: F.normal(0, 0.11).new(10**6), ["target <- position: map in batches"]),
        (lambda: F(0.11).new(10_000_000), ["target <- scalars: map in vectors, streaming"]),
        (lambda: F(0.12).fill(empty(999, 32)[:, :16]), ["map in vectors, over 128 x 16"]),
        (lambda: onb.copy(empty(1111, 999), empty(999, 1111).T), ["squares", "target <- buffer"]),
        (lambda: onb.copy(empty(999, 999), empty(999, 999).T), ["target <- operand 1: transpose"]),
        (lambda: onb.copy(empty(99, 99), empty(99, 99, dtype="f8").T), ["map in vectors"]),
        (lambda: onb.copy(empty(3, 999), empty(999, 3, dtype="u1").T), ["split 3", "map in"]),
        (lambda: onb.copy(empty(999, 3), empty(3, 999).T), ["target <- operand 1: join 3"]),
        (lambda: onb.copy(empty(999, 4)[:, :3], empty(999, 3)), ["copy in vectors, over 3 x"]),
        (lambda: onb.copy(empty(9999, 3), empty(9999, 3), scale=empty(3)), ["once", "map in"]),
        (
            lambda: onb.copy(empty(999, 3, 300), empty(300, 3, dtype="f8").T),
            ["once", "map in"],
        ),
        (
            lambda: onb.copy(empty(9999, 5, 41), empty(41, 9999, 6)[..., :5].transpose(1, 2, 0)),
            ["squares, reading on", "target <- buffer"],
        ),
        (
            lambda: F.normal(0, 0.12).fill(empty(999, 999).T),
            ["batches", "target <- buffer 1: transpose"],
        ),
        (
            lambda: F.window(("gaussian", 1.1)).new(999_999),
            ["target <- position", "image <- target"],
        ),
        (
            lambda: F.normal(0, 0.13, seed=1).new((999, 1), global_shape=(999, 9), offset=(0, 0)),
            ["strided positions"],
        ),
    ],
)
def test_the_steps_of_a_geometry(call, expected, made):
    call()
    steps = str(made[-1]).splitlines()[1:]
    assert len(steps) == len(expected) and all(map(str.__contains__, steps, expected)), steps


def test_a_streamed_target_gets_longer_runs(made):
    for pixels in (1 << 20, 1 << 22):
        onb.copy(empty(3, pixels), empty(pixels, 3, dtype="u1").T)
    cached, streamed = (plan.walks[0].tile[0].extent for plan in made)
    assert "streaming" in str(made[1]) and streamed >= 4 * cached


def test_channels_that_make_one_row_cost_as_one(made):
    for scale in (0.3, empty(3)):
        onb.copy(empty(99_999, 3), empty(99_999, 3), scale=scale)
    by_scalar, by_channel = (
        plan.walks[0].tile_cost * min(plan.walks[0].tiles, 3 * 99_999) for plan in made
    )
    assert by_channel == pytest.approx(by_scalar, rel=0.1)


def test_new_scalars_and_new_blocks_need_no_new_plan(made):
    for k in range(1, 9):
        where = {"global_shape": 999, "offset": k}
        F.normal(0, k / 7, seed=k).fill(empty(99), **where)
        F.normal(seed=1).add_to(np.zeros(99), k, **where)
        onb.copy(empty(99), np.zeros(99), scale=k)
    assert len(made) == 3


@pytest.mark.parametrize("streaming", [False, True])
@settings(max_examples=40)
@given(data=st.data())
def test_many_small_tiles_in_any_strides(data, streaming, made, monkeypatch):
    monkeypatch.setattr(planner, "_LEAST_BYTES", 256)
    monkeypatch.setattr(planner, "_MOST_BYTES", 2048)
    monkeypatch.setattr(transposing, "_CACHED_BYTES", 0 if streaming else 2**40)
    for threshold in (
        "STREAMING_BYTES",
        "_STREAMING_BYTES_IF_NARROWING",
        "_STREAMING_BYTES_IF_FILLING",
    ):
        monkeypatch.setattr(planner, threshold, 0 if streaming else 2**40)
    shape = data.draw(shapes(20_000))
    values, noise = np.arange(np.prod(shape), dtype="f4").reshape(shape), F.uniform(-1, 1, seed=1)
    src, dst = placed(data, values), placed(data, -values)
    noise.add_to(dst.tensor)
    dst.assert_holds(noise.new(shape).numpy() - values)
    onb.copy(dst.tensor, src.tensor)
    dst.assert_holds(values)
    onb.copy(dst.tensor, src.tensor, scale=2, shift=src.tensor)
    dst.assert_holds(3 * values)


def test_a_tile_stays_small_whatever_the_shape(made):
    for shape in [(3001, 3001), (2,) * 22, (5, 7, 300_001), (191, 193, 191)]:
        source = np.ones(shape, "u1").T
        assert_same_bits(onb.copy(Guarded(source.shape, "u1").tensor, source), source)
    assert max(walk.buffer_bytes for plan in made for walk in plan.walks) < 1 << 20


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
@settings(max_examples=12)
@given(data=st.data(), length=st.integers(2, 17) | st.integers(2, 150))
def test_short_rows_with_overlapping_ends(data, length, dtype):
    values = np.arange(4200 // length * length).reshape(-1, length).astype(dtype)
    src, dst = placed(data, values), placed(data, values[::-1])
    onb.copy(dst.tensor, src.tensor)
    dst.assert_holds(values)
    if dtype != "u1":
        F(3).add_to(dst.tensor)
        dst.assert_holds(values + 3)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", "f4", "i8", "c8"])
def test_long_rows_of_equal_bytes_and_of_others(dtype):
    column = np.array([[0], [-1], [1], [257], [0x01010101]]).astype(dtype)
    dst = Guarded((5, 8300), dtype, ([0, 1], [1, 1], [0, 1]))
    onb.copy(dst.tensor, column)
    dst.assert_holds(column)
    F(0).fill(dst.tensor)
    dst.assert_holds(np.zeros((), dtype))


def test_a_strided_operand_is_gathered_once_for_its_repeats(made):
    source = np.arange(300 * 50, dtype="i2").reshape(25, 1, 600).T[::2]
    result = onb.copy(empty(300, 40, 25, dtype="i2"), source)
    assert_same_bits(result, np.broadcast_to(source, result.shape))
    assert "buffer 1 <- operand 1" in str(made[-1])
