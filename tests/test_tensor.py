import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import oceannb as onb
from oceannb import Layout, Tensor

from .support.arrays import ALL, Guarded, arrangements, assert_same_bits, shapes


def test_constructors(device):
    assert Tensor().shape == (0,) and Tensor().is_empty
    for tensor in (Tensor(3, 4, device=device), Tensor(shape=[3, 4]), Tensor(torch.Size([3, 4]))):
        assert_same_bits(tensor, np.zeros((3, 4), "f4"))
    assert_same_bits(Tensor((3, 4), device=device), np.array([3, 4], "f4"))
    assert Tensor(np.int64(3)).shape == (3,)
    data = np.arange(3.0)
    assert Tensor(data).dtype == onb.float32 and not np.shares_memory(
        Tensor(data, dtype="f8"), data
    )
    first = onb.arange(3, device=device)
    assert Tensor(first).data_ptr() == first.data_ptr()


@pytest.mark.parametrize("name", [name for name in onb.__all__ if name.endswith("Tensor")])
def test_typed_constructors_match_torch(name):
    ours, theirs = getattr(onb, name), getattr(torch, name)
    assert torch.equal(ours([1, 0]).to_torch(), theirs([1, 0]))
    assert ours(2, 3).to_torch().dtype == theirs(2, 3).dtype


@pytest.mark.parametrize(
    "data",
    [
        7,
        1.5,
        True,
        1j,
        [],
        [[]],
        [1, 2.5],
        [True, 2],
        range(3),
        np.arange(2.0),
        [np.ones(2)],
        np.int8(3),
        [2**63 - 1],
    ],
)
@pytest.mark.filterwarnings("ignore:Creating a tensor")
def test_data_gets_torchs_dtype(data):
    ours, theirs = onb.tensor(data).to_torch(), torch.tensor(data)
    assert ours.dtype == theirs.dtype and torch.equal(ours, theirs)


def test_large_integers_stay_exact():
    assert onb.tensor([2**63 + 1, 1], "uint64").tolist() == [2**63 + 1, 1]
    assert onb.tensor([2**70], "float64").tolist() == [2.0**70]


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("zeros", (2, 3)),
        ("ones", ([2],)),
        ("ones", ((),)),
        ("full", ((2,), 3)),
        ("full", ((2,), True)),
        ("full", ((2,), 0.5)),
        ("arange", (4,)),
        ("arange", (0, 1, 0.25)),
        ("linspace", (1, 10, 3)),
        ("eye", (2, 3)),
        ("randint", (1, (2,))),
        ("randint", (4, 5, [2])),
    ],
)
def test_creation_matches_torch(name, arguments, device):
    ours, theirs = getattr(onb, name)(*arguments, device=device), getattr(torch, name)(*arguments)
    assert_same_bits(ours, theirs)
    out = np.full(theirs.shape, 9, "f8")
    getattr(onb, name)(*arguments, out=out)
    assert (out == theirs.numpy()).all()


@pytest.mark.parametrize("name", [name for name in onb.__all__ if name.endswith("_like")])
def test_like(name, device):
    model = onb.ones(2, 3, 4, dtype="float16", layout="TYXZ", device=device)
    arguments = (model, 5) if name in ("full_like", "randint_like") else (model,)
    made = getattr(onb, name)(*arguments)
    assert (made.strides, made.dtype, made.device) == (model.strides, model.dtype, model.device)
    assert getattr(onb, name)(*arguments, dtype=torch.double).dtype == onb.float64


def test_torchs_own_keywords():
    made = onb.ones_like(onb.zeros(2, 3, 4, 5, pin_memory=False), memory_format=torch.channels_last)
    assert made.to_torch().is_contiguous(memory_format=torch.channels_last)
    with pytest.raises(ValueError, match="pinned"):
        onb.zeros(2, pin_memory=True)


def test_layouts():
    strides = {Layout.TZYX: (60, 20, 5, 1), Layout.XYZT: (1, 2, 6, 24), Layout.TYXZ: (60, 1, 15, 3)}
    plain = onb.arange(120, dtype="int8").reshape(2, 3, 4, 5)
    for layout, expected in strides.items():
        tensor = plain.to_layout(layout)
        assert (tensor.strides, tensor.layout) == (expected, layout)
        assert (
            tensor.clone().layout is tensor.create_like().layout is tensor.float().layout is layout
        )
        assert tensor.tolist() == plain.tolist() and list(tensor.flat) == list(range(120))
    assert (
        plain[..., ::2].layout is None
        and onb.zeros(2, 3, layout=torch.strided).layout is Layout.TZYX
    )


@given(data=st.data())
def test_indexing_follows_numpy(data, device):
    shape = data.draw(array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    key = data.draw(basic_indices(shape, allow_newaxis=True))
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    tensor = onb.tensor(array, device=device)
    assert_same_bits(tensor[key], array[key])
    tensor[key], array[key] = -1, -1
    assert_same_bits(tensor, array)


@given(data=st.data())
def test_reshape_is_a_view_exactly_when_numpys_is(data):
    shape = data.draw(shapes(600))
    tensor = onb.Filler.arange().fill(
        Guarded(shape, "int32", data.draw(arrangements(shape))).tensor
    )
    divisor = data.draw(st.sampled_from([d for d in range(1, 40) if tensor.total() % d == 0]))
    wanted = data.draw(st.permutations([divisor, 1, -1]))
    array, result = tensor.numpy(), tensor.reshape(wanted)
    assert_same_bits(result, array.reshape(wanted))
    assert np.shares_memory(result, array) == np.shares_memory(array.reshape(wanted), array)


def test_views_and_elements(device):
    tensor = onb.arange(6, device=device).reshape(2, 3)
    assert tensor.transpose(0, -1).tolist() == tensor.permute(1, 0).tolist() == tensor.T.tolist()
    assert tensor.contiguous() is tensor and tensor.T.contiguous().strides == (16, 8)
    tensor.T.flat[1] = 9
    tensor[0] = [7, 8, 9]
    tensor[1, 1:] = onb.Filler.constant(2)
    assert [row.tolist() for row in tensor] == [[7, 8, 9], [9, 2, 2]] and tensor.flat[-3] == 9
    assert (int(tensor[0, 0]), float(tensor[0, 1]), f"{tensor[0, 2]:.1f}", len(tensor)) == (
        7,
        8.0,
        "9.0",
        2,
    )


def test_outside_memory():
    memory = bytearray(range(6))
    tensor = Tensor.from_buffer(memory, (2, 3), dtype="uint8", layout=Layout.XYZT)
    assert tensor.tolist() == [[0, 2, 4], [1, 3, 5]]
    Tensor.from_pointer(tensor.data_ptr(), 2, "uint8", owner=tensor).fill(9)
    assert memory[:3] == b"\x09\x09\x02"
    with pytest.raises(BufferError):
        memory.clear()


def test_arithmetic_goes_to_numpy():
    tensor = onb.tensor([1.0, 2.0])
    assert_same_bits(2 * tensor - tensor / tensor, np.array([1, 3], "f4"))
    assert (np.ones(2) * tensor).tolist() == [1, 2] and (tensor > 1).tolist() == [False, True]
    same = tensor
    tensor += torch.ones(2)
    assert tensor is same and np.sum(tensor) == 5 and (-tensor).tolist() == [-2, -3]


@pytest.mark.parametrize(
    "theirs",
    [
        torch.tensor(7),
        torch.tensor([1, 2], dtype=torch.int32),
        torch.tensor([[1.0], [2.0]]),
        torch.linspace(1, 10, 3),
        torch.tensor([True, False]),
        torch.tensor([]),
        torch.zeros(2, 0, dtype=torch.int64),
        torch.arange(5000),
        torch.tensor([1e-9, 1.0]),
        torch.tensor([1 + 2j]),
        torch.arange(4000.0).reshape(2, 2, 1000) + 1000,
        torch.tensor([0.5, torch.nan], dtype=torch.bfloat16),
        torch.ones(1, requires_grad=True),
    ],
)
def test_repr_reads_like_torch(theirs):
    assert repr(onb.as_tensor(theirs)) == repr(theirs).replace("torch.", "oceannb.")


def test_repr_of_a_huge_view_reads_only_its_edges():
    assert "..." in repr(onb.as_tensor(np.broadcast_to(1, (10**6,) * 3)))


@pytest.mark.parametrize("dtype", ALL)
def test_pickling(dtype, device):
    tensor = onb.Filler.eye().new((3, 4), dtype, layout=Layout.XYZT, device=device)
    for twin in (pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor)):
        assert_same_bits(twin, tensor)
        assert (twin.layout, twin.device) == (Layout.XYZT, tensor.device)
        assert twin.data_ptr() != tensor.data_ptr()


@pytest.mark.parametrize(
    "make, error, message",
    [
        (lambda: Tensor([[1], [2, 3]]), ValueError, "ragged"),
        (lambda: Tensor(["a"]), TypeError, "numbers"),
        (lambda: Tensor(2, -1), ValueError, "negative"),
        (lambda: Tensor(2.5), TypeError, "integer"),
        (lambda: Tensor(2, shape=3), TypeError, "either"),
        (lambda: Tensor(2**40, 2**40), ValueError, "too large"),
        (lambda: Tensor(2**61, dtype="f8"), ValueError, "overflows"),
        (lambda: Tensor(2**55), MemoryError, "allocate"),
        (lambda: Tensor(2, dtype="float31"), TypeError, "dtype"),
        (lambda: Tensor(2, device="gpu"), ValueError, "device"),
        (lambda: Tensor(2, layout=torch.sparse_coo), ValueError, "layout"),
        (lambda: onb.tensor([300], "uint8"), ValueError, "out of range"),
        (lambda: onb.tensor([2**63, -1]), ValueError, "out of range"),
        (lambda: onb.tensor([10**400], "f8"), ValueError, "too large"),
        (lambda: onb.tensor([1], requires_grad=True), TypeError, "gradients"),
        (lambda: onb.rand(2, dtype="int32"), TypeError, "floating"),
        (lambda: onb.zeros(2, out=np.ones(3)), ValueError, "shape"),
        (lambda: Tensor(6).reshape(4), ValueError, "cannot reshape"),
        (lambda: Tensor(6).reshape(-1, -1), ValueError, "more than one"),
        (lambda: Tensor(2, 3).permute(0, 0), ValueError, "permutation"),
        (lambda: Tensor(2, 3).transpose(0, 2), IndexError, "out of range"),
        (lambda: Tensor(2, 3)[2], IndexError, "out of range"),
        (lambda: Tensor(2, 3)[0, 0, 0], IndexError, "too many"),
        (lambda: Tensor(2, 3).flat[6], IndexError, "out of range"),
        (lambda: Tensor(2).item(), ValueError, "single"),
        (lambda: Tensor.from_buffer(bytes(7), 2), ValueError, "too short"),
        (lambda: Tensor.from_pointer(0, 2), ValueError, "null"),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=message):
        make()
