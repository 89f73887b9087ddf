"""Devices, streams and other libraries' GPU arrays."""

import os
import types

import numpy as np
import pytest
import torch

import oceannb as onb

from .support import processes
from .support.arrays import assert_same_bits

NORMAL = onb.Filler.normal(seed=1)
needs_cuda = pytest.mark.skipif(not onb.cuda.is_available(), reason="no GPU")
needs_a_card = pytest.mark.skipif(
    not (torch.cuda.is_available() and onb.cuda.is_available()), reason="no GPU"
)

ASK = """
    {setup}
    try:
        onb.zeros(1, device="cuda")
    except RuntimeError as error:
        print(onb.cuda.is_available(), onb.cuda.device_count(), onb.cuda.synchronize(), error)
"""


def test_a_missing_driver_or_card_is_named():
    pytest.importorskip("numba_cuda")
    printed = processes.run(ASK.format(setup=""), CUDA_VISIBLE_DEVICES="", NUMBA_ENABLE_CUDASIM=0)
    assert printed.startswith("False 0 None") and "nvidia-smi" in printed


def test_a_missing_package_is_named():
    printed = processes.run(
        ASK.format(setup="sys.modules['numba_cuda'] = None"), NUMBA_ENABLE_CUDASIM=0
    )
    assert printed.startswith("False 0 None") and "numba-cuda" in printed and "cuda13" in printed


def test_moving_between_devices(every_device):
    tensor = NORMAL.new((3, 5)).to(torch.device(every_device), dtype="float64")
    assert str(tensor.device) == {"cpu": "cpu", "cuda": "cuda:0"}[every_device]
    assert tensor.to(every_device) is tensor and ("device='cuda:0'" in repr(tensor)) == (
        every_device != "cpu"
    )
    assert_same_bits(tensor.T.float().cpu(), NORMAL.new((3, 5)).T)


def test_the_cuda_array_interface_both_ways(emulated_gpu):
    tensor = onb.zeros(4, 6, device="cuda")
    foreign = types.SimpleNamespace(
        __cuda_array_interface__=tensor[:, ::2].__cuda_array_interface__
    )
    assert_same_bits(onb.as_tensor(NORMAL.fill(foreign)), NORMAL.new((4, 3)))
    assert tensor[:, 1::2].tolist() == [[0] * 3] * 4 and not hasattr(
        tensor.cpu(), "__cuda_array_interface__"
    )
    with pytest.raises(TypeError, match=r"cpu\(\)"):
        np.asarray(tensor)
    with pytest.raises(RuntimeError, match="cuda:2"):
        tensor.cuda(2)
    with pytest.raises(ValueError, match="multiples of 4"):
        onb.Tensor.from_pointer(tensor.data_ptr() + 1, 2, device="cuda").fill(1)


def test_dlpack_both_ways(emulated_gpu):
    tensor = onb.zeros(4, dtype="bfloat16", device="cuda:1")
    foreign = types.SimpleNamespace(
        __dlpack__=tensor.__dlpack__, __dlpack_device__=tensor.__dlpack_device__
    )
    back = onb.from_dlpack(foreign)
    assert (back.device, back.dtype, back.data_ptr()) == ("cuda:1", onb.bfloat16, tensor.data_ptr())


@pytest.mark.parametrize("version, expected_streams", [(2, [1]), (3, [])])
def test_an_interface_with_no_stream_is_read_through_dlpack(
    emulated_gpu, version, expected_streams
):
    tensor, streams = NORMAL.new(9, device="cuda"), []

    def export(stream, **options):
        streams.append(stream)
        return tensor.__dlpack__(stream=stream, **options)

    read_only = {"version": version, "data": (tensor.data_ptr(), True)}
    like_jaxs = types.SimpleNamespace(
        dtype=tensor.dtype,
        __cuda_array_interface__=tensor.__cuda_array_interface__ | read_only,
        __dlpack__=export,
        __dlpack_device__=tensor.__dlpack_device__,
    )
    copy = onb.empty(9, device="cuda")
    onb.copy(copy, like_jaxs)
    assert_same_bits(copy, tensor)
    assert sorted(set(streams)) == expected_streams
    with pytest.raises(ValueError, match="read-only"):
        NORMAL.fill(like_jaxs)


def test_dlpack_is_preferred_where_the_dtype_is_not_numpys(emulated_gpu):
    class LikePaddles:
        """Its interface calls bfloat16 float16, and raises for a parameter, as its DLPack does."""

        def __init__(self, tensor, stop_gradient):
            self.tensor, self.stop_gradient, self.dtype = tensor, stop_gradient, "paddle.bfloat16"
            self.__dlpack_device__ = tensor.__dlpack_device__

        def detach(self):
            return LikePaddles(self.tensor, True)

        def _exported(self):
            if not self.stop_gradient:
                raise RuntimeError("detach it first")
            return self.tensor

        def __dlpack__(self, **options):
            return self._exported().__dlpack__(**options)

        @property
        def __cuda_array_interface__(self):
            return self._exported().__cuda_array_interface__ | {"typestr": "<f2"}

    for stop_gradient in (True, False):
        tensor = onb.zeros(9, dtype="bfloat16", device="cuda")
        NORMAL.fill(LikePaddles(tensor, stop_gradient))
        assert_same_bits(tensor, NORMAL.new(9, "bfloat16"))


@pytest.mark.gpu
@needs_cuda
@pytest.mark.skipif("OCEANNB_STAND_IN" in os.environ, reason="it lacks what Numba's arrays need")
def test_numba_device_arrays():
    from numba import cuda

    target = cuda.device_array((5, 7), np.float32)
    assert_same_bits(NORMAL.fill(target).copy_to_host(), NORMAL.new((5, 7)))
    onb.cuda.synchronize()


@pytest.mark.gpu
@needs_a_card
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_torch_tensors_on_a_side_stream(dtype):
    with torch.cuda.stream(torch.cuda.Stream()):
        target = torch.empty(1 << 24, dtype=dtype, device="cuda")
        for _ in range(20):
            target.zero_()
        copied = NORMAL.fill(target).clone().cpu()
    assert torch.equal(copied, NORMAL.new(1 << 24, dtype).to_torch())
    assert onb.as_tensor(target).to_torch().data_ptr() == target.data_ptr()


@pytest.mark.gpu
@needs_a_card
def test_cupy_arrays_on_a_side_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert_same_bits(NORMAL.fill(cupy.zeros((999, 70), "f4").T).get(), NORMAL.new((70, 999)))
    assert cupy.asarray(onb.arange(3, device="cuda")).get().tolist() == [0, 1, 2]


@pytest.mark.gpu
@needs_a_card
def test_running_out_of_device_memory():
    with pytest.raises(MemoryError, match="cuda:0"):
        onb.empty(2**45, device="cuda")


@pytest.mark.gpu
@needs_a_card
def test_torchs_graphs_record_seeded_fills_only():
    target, own, graph = (
        torch.zeros(999, device="cuda"),
        onb.zeros(3, device="cuda"),
        torch.cuda.CUDAGraph(),
    )
    NORMAL.fill(torch.empty_like(target)), NORMAL.fill(own)  # a capture may not load a kernel
    with torch.cuda.graph(graph):
        NORMAL.fill(target)
        for refused in (lambda: NORMAL.fill(own), lambda: onb.Filler.normal().fill(target)):
            with pytest.raises(RuntimeError, match="graph"):
                refused()
    assert not target.any()
    graph.replay()
    assert_same_bits(target.cpu(), NORMAL.new(999))


@pytest.mark.gpu
@needs_a_card
def test_the_patch_gives_cuda_tensors_the_cpus_values_for_a_generator():
    def draws(device):
        x = (torch.arange(1, 1000).reshape(27, 37) / 1024).to(device)
        own = {"generator": torch.Generator().manual_seed(1)}
        with onb.patch_torch():
            return (
                torch.empty_like(x).uniform_(**own),
                torch.empty(99, dtype=torch.int64, device=device).random_(9, **own),
                torch.bernoulli(x, **own),
                torch.poisson(x * 128, **own),
                torch.normal(x, x, **own),
                torch.binomial(x * 1024, x, **own),
                torch._standard_gamma(x, **own),
                torch._sample_dirichlet(x, **own),
                torch.multinomial(x, 5, **own),
                torch.multinomial(x, 5, True, **own),
            )

    for on_gpu, on_cpu in zip(draws("cuda"), draws("cpu"), strict=True):
        assert on_gpu.is_cuda and torch.equal(on_gpu.cpu(), on_cpu)


@pytest.mark.gpu
@needs_a_card
def test_the_patch_keys_a_cuda_tensor_by_its_cards_generator():
    def draw():
        return torch.nn.functional.dropout(torch.randn(999, device="cuda"), 0.5)

    with onb.patch_torch():
        torch.cuda.manual_seed(1)
        cpus, cards, first = torch.get_rng_state(), torch.cuda.get_rng_state(), draw()
        assert not torch.equal(draw(), first) and torch.equal(torch.get_rng_state(), cpus)
        torch.cuda.set_rng_state(cards)
        assert torch.equal(draw(), first)
        torch.cuda.manual_seed(2)
        assert not torch.equal(draw(), first)


@pytest.mark.gpu
@needs_a_card
def test_windows_for_torch_and_cupy():
    expected = onb.hann_window(99)
    assert_same_bits(onb.hann_window(99, xp=torch, device="cuda").cpu(), expected)
    assert_same_bits((torch.ones(99, device="cuda") * expected.cuda()).cpu(), expected)
    assert_same_bits(onb.hann_window(99, xp=pytest.importorskip("cupy")).get(), expected)
