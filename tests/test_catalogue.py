"""Every kind of filler gives the same bits on every path, and the same as when it was released."""

import importlib
import inspect
import json
import pickle
import pkgutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oceannb as onb
from oceannb.engine import calls
from oceannb.formulas import formula

from .support import processes
from .support.arrays import Guarded, arrangements, assert_same_bits, shapes
from .support.catalogue import CALLS, CASES, SHAPE, UNPINNED, checksum
from .support.sweeps import sweep

PINNED = json.loads((Path(__file__).parent / "stored" / "checksums.json").read_text())
F = onb.Filler


@pytest.mark.parametrize("name", sweep(CASES, *list(CASES)[::6]))
def test_same_bits_on_every_path(name, device):
    check_every_path(name, device)


@pytest.mark.parametrize(
    "name",
    sweep(
        CASES,
        "normal, float32",
        "far truncation, float64",
        "long taylor, float64",
        "varying poisson, uint8",
    ),
)
def test_same_bits_on_the_emulated_gpu(name, emulated_gpu):
    check_every_path(name, emulated_gpu)


def check_every_path(name, device):
    filler = CASES[name]
    whole = filler.new(SHAPE).numpy()
    if name not in UNPINNED:
        assert checksum(whole) == PINNED[name]
    for arrangement, (top, left), shape in [
        (None, (0, 0), SHAPE),
        (((1, 0), (1, 1), (0, 0)), (0, 0), SHAPE),
        (((0, 1), (1, 1), (0, 1)), (3, 5), (9, 35)),
        (((0, 1), (-1, 2), (1, 0)), (7, 2), (13, 3)),
    ]:
        target = Guarded(shape, filler.dtype, arrangement, device)
        filler.fill(target.tensor, global_shape=SHAPE, offset=(top, left))
        target.assert_holds(whole[top : top + shape[0], left : left + shape[1]])


@pytest.mark.parametrize("name", sweep(CASES, *list(CASES)[::3]))
def test_pinned_bits_survive_a_pickle(name):
    filler = CASES[name]
    restored = pickle.loads(pickle.dumps(filler))
    assert restored == filler and hash(restored) == hash(filler)
    assert name in UNPINNED or checksum(restored.new(SHAPE)) == PINNED[name]


@pytest.mark.exhaustive
def test_the_examples_reach_every_formula():
    modules = pkgutil.walk_packages(onb.formulas.__path__, "oceannb.formulas.")
    defined = {
        function.__code__
        for module in [importlib.import_module(found.name) for found in modules]
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if name[0] != "_" and list(inspect.signature(function).parameters)[:1] == ["sample"]
    }
    reached = set()
    formula.record.cache_clear()
    calls.plans.clear()
    sys.setprofile(lambda frame, *_: reached.add(frame.f_code))
    try:
        for filler in CASES.values():
            filler.new(SHAPE)
        for call in CALLS.values():
            call("cpu")
    finally:
        sys.setprofile(None)
    assert {code.co_name for code in defined - reached} == {
        "bits",
        "extreme",
        "surely_holds",
    }  # for a card


@pytest.mark.parametrize("name", CALLS)
def test_other_calls_keep_their_bits(name, device):
    assert checksum(CALLS[name](device)) == PINNED[name]


@pytest.mark.parametrize("name", sweep(CALLS, "add_to"))
def test_other_calls_on_the_emulated_gpu(name, emulated_gpu):
    assert checksum(CALLS[name](emulated_gpu)) == PINNED[name]


@pytest.mark.exhaustive
def test_a_cpu_without_vectors_or_fma_gives_the_same_bits():
    source = (
        "import json; from tests.support.catalogue import checksums; print(json.dumps(checksums()))"
    )
    printed = processes.run(source, NUMBA_CPU_NAME="generic", NUMBA_NUM_THREADS=3)
    assert json.loads(printed) == PINNED


@pytest.mark.exhaustive
def test_the_batches_of_a_cpu_with_avx2_give_the_same_bits():
    source = """
        import json
        from tests.support.catalogue import CASES, SHAPE, checksum
        print(json.dumps({name: checksum(CASES[name].new(SHAPE)) for name in sys.argv[1:]}))
    """
    names = ["normal, float32", "normal, float64", "uniform, float32", "large integers, uint64"]
    printed = processes.run(source, *names, NUMBA_CPU_NAME="x86-64-v3")
    assert json.loads(printed) == {name: PINNED[name] for name in names}


@pytest.mark.parametrize("dtype", ["float8_e5m2", "bfloat16", "float32", "float64"])
@given(data=st.data())
def test_any_block_in_any_strides(data, dtype, device):
    shape = data.draw(shapes(20_000 if device == "cpu" else 2000))
    offset = [data.draw(st.sampled_from([0, 0, 1, 4])) for _ in shape]
    outer = [
        n + o + data.draw(st.sampled_from([0, 0, 3])) for n, o in zip(shape, offset, strict=True)
    ]
    filler = F.normal(seed=3, dtype=dtype)
    target = Guarded(shape, dtype, data.draw(arrangements(shape)), device)
    filler.fill(target.tensor, global_shape=outer, offset=offset)
    inside = tuple(slice(o, o + n) for n, o in zip(shape, offset, strict=True))
    target.assert_holds(filler.new(outer).numpy()[inside])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
@given(data=st.data())
def test_a_constant_in_any_strides(data, dtype, device):
    shape = data.draw(shapes())
    target = Guarded(shape, dtype, data.draw(arrangements(shape)), device)
    target.tensor.fill(7)
    target.assert_holds(np.full(shape, 7, dtype))


@pytest.mark.parametrize(
    "shape, order",
    [
        ((2503, 2701), (1, 0)),
        ((3, 1500, 1501), (1, 2, 0)),
        ((1500, 1501, 3), (2, 0, 1)),
        ((700_001, 10), (1, 0)),
        ((30, 70, 57, 56), (0, 2, 3, 1)),
        ((7_000_003,), (0,)),
    ],
)
def test_targets_large_enough_to_stream(shape, order):
    filler = F.uniform(seed=5)
    target = Guarded(shape, "float32", (order, [1] * len(shape), [0] * len(shape)))
    filler.fill(target.tensor)
    pieces = [filler.new(10**6, global_shape=10**7, offset=k * 10**6) for k in range(8)]
    target.assert_holds(np.concatenate(pieces)[: np.prod(shape)].reshape(shape))


@pytest.mark.parametrize("boundary", [2**32, 2**33, 2**34, 2**62 - 150])
@pytest.mark.parametrize("name", ["normal, float32", "uniform, float64", "large integers, uint64"])
def test_far_positions(name, boundary, every_device):
    where = {"global_shape": 2**62, "offset": boundary - 144}
    one_by_one = np.empty(600, CASES[name].dtype)[::2][:290]
    CASES[name].fill(one_by_one[None].T, global_shape=(2**62, 1), offset=(boundary - 144, 0))
    values = CASES[name].new(290, device=every_device, **where)
    assert_same_bits(values, one_by_one)
    assert np.unique(np.r_[one_by_one, CASES[name].new(290)]).size == 580
