"""Other libraries' arrays, in both directions."""

import array
import ctypes
import gc
import mmap
import weakref

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided

import oceannb as onb

from .support.arrays import ALL, assert_same_bits

F = onb.Filler
NORMAL = F.normal(seed=1)


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__()


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.empty(12, "f4")[::-2],
        lambda: np.zeros(25, "u1")[1:].view("f4"),
        lambda: np.zeros(6, "u1,f4")["f1"],
        lambda: torch.empty(12)[::2],
        lambda: torch.nn.Parameter(torch.empty(6)),
        lambda: array.array("f", range(6)),
        lambda: (ctypes.c_float * 6)(),
        lambda: memoryview(mmap.mmap(-1, 24)).cast("f"),
        lambda: OnlyDLPack(np.empty(12, "f4")[::2]),
        lambda: OldDLPack(torch.empty(8)[2:]),
    ],
)
def test_kinds_of_target(make):
    target = make()
    assert NORMAL.fill(target) is target
    with torch.no_grad():
        assert_same_bits(onb.as_tensor(target), NORMAL.new(6))


def test_thirty_two_dimensions():
    target = np.empty((2,) * 12 + (1,) * 20).T
    assert_same_bits(NORMAL.fill(target).ravel(), NORMAL.new(4096, "f8"))


def test_interleaved_strides_that_do_not_overlap():
    target = as_strided(np.zeros(8), (3, 2), (16, 24))
    assert F.arange().fill(target).tolist() == [[0, 1], [2, 3], [4, 5]]


def freed():
    tensor = torch.ones(8)[2:]
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: np.frombuffer(bytes(8), "f4"), ValueError, "read-only"),
        (lambda: bytes(8), ValueError, "read-only"),
        (lambda: OnlyDLPack(np.frombuffer(bytes(8), "f4")), ValueError, "read-only"),
        (lambda: torch.ones(3).expand(2, 3), ValueError, "overlaps"),
        (lambda: as_strided(np.zeros(8), (3, 3), (8, 16)), ValueError, "overlaps"),
        (lambda: np.zeros(3, ">f4"), TypeError, "byte-swapped"),
        (lambda: np.zeros(3, object), TypeError, "object"),
        (lambda: np.zeros((1,) * 33), ValueError, "32"),
        (lambda: torch.empty(3, device="meta"), ValueError, "meta"),
        (lambda: torch.ones(3).to_sparse(), TypeError, "dense"),
        (lambda: torch.eye(3).to_sparse_csr(), TypeError, "dense"),
        (lambda: torch.ones(3)._neg_view(), ValueError, "negative"),
        (lambda: torch.nn.LazyLinear(2).weight, ValueError, "lazy"),
        (freed, ValueError, "no memory"),
        (lambda: [1.0, 2.0], TypeError, "list"),
        (lambda: np.float32(1), TypeError, "float32"),
    ],
)
@pytest.mark.parametrize("write", [F(1).fill, lambda target: onb.copy(target, 1)])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_refused_targets(write, make, error, message):
    with pytest.raises(error, match=message):
        write(make())


@pytest.mark.parametrize(
    "write", [NORMAL.fill, lambda p: onb.copy(p, 2), lambda p: onb.as_tensor(p)[1:].fill(0)]
)
def test_autograd_notices_a_write(write):
    parameter = torch.nn.Parameter(torch.ones(3))
    loss = (parameter * parameter).sum()
    write(parameter)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_lazy_signs_are_read_as_values():
    assert onb.tensor(torch.ones(2)._neg_view()).tolist() == [-1, -1]
    assert onb.tensor(torch.tensor([1 + 2j]).conj()).tolist() == [1 - 2j]


@pytest.mark.parametrize("dtype", ALL)
def test_exchange_shares_memory(dtype):
    tensor = onb.ones(3, 4, dtype=dtype).T[1:]
    theirs = tensor.to_torch()
    assert theirs.dtype == getattr(torch, dtype) and theirs.stride() == (1, 4)
    for back in (
        onb.as_tensor(theirs),
        onb.from_dlpack(OnlyDLPack(theirs)),
        onb.from_numpy(tensor.numpy()),
    ):
        assert (back.data_ptr(), back.strides, back.dtype) == (
            tensor.data_ptr(),
            tensor.strides,
            tensor.dtype,
        )


def test_what_torch_cannot_share_raises():
    with pytest.raises(ValueError, match="negative"):
        onb.as_tensor(np.ones((3, 3))[:, ::-1]).to_torch()
    with pytest.raises(ValueError, match="read-only"):
        onb.Tensor.from_buffer(bytes(4), 1).to_torch()


def test_requires_grad_makes_a_leaf():
    leaf = onb.ones(3, requires_grad=True)[1:].to_torch()
    assert leaf.requires_grad and leaf.is_leaf


@pytest.mark.parametrize("export", [lambda t: t[1:], lambda t: t.numpy(), lambda t: t.to_torch()])
def test_a_view_keeps_its_owner_alive(export):
    owner = np.ones(4)
    alive, view = weakref.ref(owner), export(onb.as_tensor(owner))
    del owner
    gc.collect(1)  # a full collection takes seconds, once torch and Numba are loaded
    assert alive() is not None
    del view
    gc.collect(1)
    assert alive() is None


def test_empty_arrays_pass_through():
    assert NORMAL.fill(torch.empty(0, 3)).shape == onb.as_tensor(torch.empty(0, 3)).numpy().shape
    assert onb.empty(2, 0).to_torch().shape == (2, 0)
