"""Contexts, streams, transfers, memory and capture. These run only on the stand-in."""

import contextlib
import sys
import threading
import types

import numpy as np
import pytest
import torch
from cuda.bindings import driver

import oceannb as onb
from oceannb.backends.cuda.driver.contexts import checked

from ..support.arrays import assert_same_bits
from ..support.processes import DEADLINE
from .plugin import Counts, counts

F = onb.Filler
NORMAL = F.normal(seed=1)
EXPECTED = NORMAL.new(64)


def choose(card):
    """As `torch.cuda.set_device` does."""
    context = 0 if card is None else checked(driver.cuDevicePrimaryCtxRetain(card))
    checked(driver.cuCtxSetCurrent(context))


@pytest.fixture(autouse=True)
def _on_the_first_card():
    assert onb.cuda.device_count() == 2
    choose(0)
    yield
    assert counts.faults == 0


def new_stream(is_blocking=False):
    return int(checked(driver.cuStreamCreate(int(not is_blocking))))


class Foreign:
    """Another library's 64 floats, on the current card."""

    def __init__(self, stream):
        self.stream, self.address = stream, int(checked(driver.cuMemAlloc(256)))

    @property
    def __cuda_array_interface__(self):
        described = {"version": 3, "shape": (64,), "typestr": "<f4", "data": (self.address, False)}
        return described | {"stream": self.stream}

    def clear(self):
        checked(driver.cuMemsetD8Async(self.address, 0, 256, self.stream))

    def get(self):
        return read(self.address, self.stream)


def read(address, stream):
    values = np.empty(64, "f4")
    checked(driver.cuMemcpyDtoHAsync(values.ctypes.data, address, 256, stream))
    checked(driver.cuStreamSynchronize(stream))
    return values


@contextlib.contextmanager
def counting():
    before, change = Counts.from_buffer_copy(counts), types.SimpleNamespace()
    yield change
    vars(change).update({k: getattr(counts, k) - getattr(before, k) for k, _ in Counts._fields_})


@pytest.mark.parametrize("card", [1, None])
def test_the_callers_context_is_kept(card):
    choose(card)
    before = int(checked(driver.cuCtxGetCurrent()))
    halves = F.from_function(lambda index: index / 2).new(4, device="cuda:0")
    assert halves.cuda(1).tolist() == [0, 0.5, 1, 1.5]
    del halves
    with pytest.raises(MemoryError, match="cuda:0"):
        onb.empty(2**45, device="cuda:0")
    assert int(checked(driver.cuCtxGetCurrent())) == before
    assert onb.empty(1, device="cuda").device == f"cuda:{card or 0}"


def test_another_thread_needs_no_context():
    made = []
    thread = threading.Thread(target=lambda: made.append(NORMAL.new(64, device="cuda:1")))
    thread.start()
    thread.join(DEADLINE)
    assert_same_bits(made[0], EXPECTED)


@pytest.mark.parametrize("kind", ["legacy", "per thread", "side"])
def test_a_fill_is_in_order_on_its_targets_stream_and_does_not_wait(kind):
    target = Foreign({"legacy": 1, "per thread": 2}.get(kind) or new_stream())
    target.clear()
    with counting() as change:
        NORMAL.fill(target)
    assert change.waits == 0
    assert_same_bits(target.get(), EXPECTED)


@pytest.mark.parametrize("first_read", [0, 1])
def test_a_copy_is_in_order_on_both_streams(first_read):
    pair = target, source = Foreign(new_stream()), Foreign(new_stream())
    onb.copy(target, NORMAL.fill(source))
    source.clear()
    pair[first_read].get()
    assert_same_bits(target.get(), EXPECTED)


def test_the_stream_is_that_of_the_arrays_card():
    streams = [new_stream()]
    choose(1)
    streams.append(new_stream())

    class LikeCuPy(Foreign):
        stream = property(lambda _: streams[int(checked(driver.cuCtxGetDevice()))], lambda *_: None)

    target = LikeCuPy(None)
    choose(0)
    assert NORMAL.fill_async(target).result(DEADLINE) is target
    assert_same_bits(read(target.address, streams[1]), EXPECTED)


def test_a_temporary_outlives_its_use_on_another_stream():
    target = Foreign(new_stream())
    onb.copy(target, NORMAL.new(64, device="cuda"))
    onb.zeros(1, device="cuda").item()  # runs the legacy stream, on which it was freed
    assert_same_bits(target.get(), EXPECTED)


def test_dlpack_orders_the_consumers_stream_and_keeps_the_memory_for_it():
    stream, tensor, values = new_stream(), NORMAL.new(64, device="cuda"), np.empty(64, "f4")
    capsule = tensor.__dlpack__(stream=stream)
    checked(driver.cuMemcpyDtoHAsync(values.ctypes.data, tensor.data_ptr(), 256, stream))
    del tensor, capsule
    onb.zeros(1, device="cuda").item()
    checked(driver.cuStreamSynchronize(stream))
    assert_same_bits(values, EXPECTED)


@pytest.mark.parametrize(
    "export",
    [
        lambda tensor: tensor.data_ptr(),
        lambda tensor: tensor[3:].__cuda_array_interface__,
        lambda tensor: tensor.__dlpack__(),
        lambda tensor: tensor.__dlpack__(stream=1),
        lambda tensor: tensor.__dlpack__(stream=-1),
    ],
    ids=["data_ptr", "interface", "DLPack", "DLPack on our stream", "DLPack with no stream"],
)
def test_memory_outlives_any_streams_use_after_any_export(export):
    stream, tensor, values = new_stream(), NORMAL.new(64, device="cuda"), np.empty(64, "f4")
    exported = export(tensor)
    onb.cuda.synchronize()
    checked(driver.cuMemcpyDtoHAsync(values.ctypes.data, tensor._view.address, 256, stream))
    del tensor, exported
    onb.zeros(1, device="cuda").item()
    checked(driver.cuStreamSynchronize(stream))
    assert_same_bits(values, EXPECTED)


def test_only_a_function_that_may_raise_is_waited_for():
    target, table = Foreign(new_stream()), np.arange(63.0)
    with counting() as change:
        F.from_function(lambda index: index / 2).fill(target)
    assert change.waits == 0
    with pytest.raises(IndexError, match="out of bounds"):
        F.from_function(lambda index, table: table[index], table).fill(target)


@pytest.mark.parametrize(
    "work",
    [
        "F.bernoulli(chances, seed=1).fill(target)",
        "F.uniform(-1, chances, seed=1).fill(target)",
        "F.binomial(indices, chances, seed=1).fill(target)",
        "onb.random.default_rng(1).uniform(chances, 2, out=target)",
        "onb.take(chances, indices, out=target)",
    ],
)
def test_arrays_on_a_card_are_checked_there(work):
    def made(device):
        names = {
            "chances": F.uniform(seed=2).new(20_000, device=device),
            "indices": F.uniform(0, 99, seed=3).new(20_000, "int64", device=device),
            "target": onb.empty(20_000, device=device),
        }
        with counting() as change:
            result = eval(work, globals(), names)
        assert change.uploaded == 0 and change.downloaded < 2000
        return result

    assert_same_bits(made("cuda"), made("cpu"))


def test_dlpack_copies_to_the_cpu_if_it_may():
    tensor = NORMAL.new(64, device="cuda")
    assert_same_bits(np.from_dlpack(tensor, device="cpu"), EXPECTED)
    with pytest.raises(BufferError, match="cuda:0"):
        np.from_dlpack(tensor, device="cpu", copy=False)


ROW = np.arange(90, dtype="u1")


@pytest.mark.parametrize(
    "source, uploaded",
    [(0.5, 4), (ROW, 90), (np.tile(ROW, (9, 1)), 810), (np.ones((90, 9), ">f8").T, 3240)],
)
def test_only_the_compact_source_is_uploaded(source, uploaded):
    target = onb.empty(9, 90, device="cuda")
    with counting() as change:
        onb.copy(target, source)
    assert (change.uploaded, change.waits) == (uploaded, 1)
    with counting() as change:
        back = onb.copy(np.empty((5, 9, 90)), target)
    assert change.downloaded == 3240 and (back == source).all()


def test_a_large_transfer_goes_in_pieces():
    values = onb.randn(3, 600, 2000).numpy()[::-1, :, :1800]
    assert_same_bits(onb.tensor(values, device="cuda:1").cuda(0), values)


def test_freed_memory_goes_back_to_the_driver_with_no_wait():
    onb.cuda.synchronize()
    before = driver.cuMemGetInfo()[1]
    with counting() as change:
        for _ in range(9):
            onb.empty(15 << 30, dtype="uint8", device="cuda")
    onb.cuda.synchronize()
    assert change.waits == 0 and before - driver.cuMemGetInfo()[1] <= 64 << 20
    assert onb.zeros(3, device="cuda").tolist() == [0] * 3


def test_an_address_that_is_on_no_card_is_refused():
    stray = Foreign(1)
    stray.address = EXPECTED.data_ptr()
    with pytest.raises(ValueError, match="any card"):
        NORMAL.fill(stray)


@pytest.mark.parametrize("fault", ["compile", "alignment"])
def test_initialize_checks_and_compiles_before_it_launches(fault):
    first, second = onb.zeros(2, 5, device="cuda")[:, :4]
    rules = {"a": F(1), "b": F.from_function(lambda index: len(str(index)) + 0.0)}
    if fault == "alignment":
        second = onb.Tensor.from_pointer(second.data_ptr() + 1, 4, device="cuda")
        rules = {"*": F(1)}
    with counting() as change, pytest.raises((TypeError, ValueError), match="initialize 'b'"):
        onb.initialize({"a": first, "b": second}, rules, seed=1)
    assert change.launches == 0


@contextlib.contextmanager
def capturing(stream):
    """Gives a function that replays the graph. A broken capture raises as it ends."""
    mode, graphs = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL, []
    checked(driver.cuStreamBeginCapture(stream, mode))
    try:
        yield lambda: checked(driver.cuGraphLaunch(graphs[0], stream))
    finally:
        graph = checked(driver.cuStreamEndCapture(stream))
        graphs.append(checked(driver.cuGraphInstantiate(graph, 0)))


def test_a_graph_records_seeded_fills_and_copies():
    stream = new_stream()
    target, source = Foreign(stream), Foreign(stream)
    target.clear()
    with capturing(stream) as replay:
        onb.copy(target, NORMAL.fill(source))
    assert not target.get().any()
    replay()
    assert_same_bits(target.get(), EXPECTED)


@pytest.mark.parametrize("owner", ["the driver", "torch", "cupy"])
@pytest.mark.parametrize(
    "work",
    [
        "NORMAL.fill(own)",
        "onb.copy(foreign, own)",
        "onb.copy(foreign, EXPECTED)",
        "onb.empty(3, device='cuda')",
        "own.cpu()",
        "F.normal().fill(foreign)",
        "onb.random.default_rng(1).random(out=foreign)",
        "NORMAL.fill_async(foreign)",
        "F.from_function(lambda index: ROW[index]).fill(foreign)",
        "onb.cuda.synchronize()",
    ],
)
def test_what_a_graph_cannot_record_is_refused_and_leaves_it_whole(work, owner, monkeypatch):
    stream = new_stream(is_blocking=owner == "the driver")
    names = {"own": onb.zeros(64, device="cuda"), "foreign": Foreign(stream)}
    garbage = onb.zeros(64, device="cuda")
    says = {
        "is_initialized": lambda: True,
        "is_current_stream_capturing": lambda: True,
        "get_current_stream": lambda: types.SimpleNamespace(ptr=stream),
    }
    with monkeypatch.context() as patch, counting() as change, capturing(stream):
        if owner != "the driver":
            library = torch if owner == "torch" else types.ModuleType(owner)
            patch.setattr(library, "cuda", types.SimpleNamespace(**says), raising=False)
            patch.setitem(sys.modules, owner, library)
        with pytest.raises(RuntimeError, match="graph is being captured"):
            eval(work, globals(), names)
        del garbage
    assert change.launches == 0
