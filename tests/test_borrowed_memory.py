"""Other libraries' memory that moves, is immutable, or is watched by autograd or a tracer."""

import ctypes
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from torch.fx.experimental.proxy_tensor import make_fx

import oceannb as onb

from .support import processes
from .support.arrays import assert_same_bits

F = onb.Filler
MOVES = ["t.resize_(1 << 25)", "t.share_memory_()", "t.untyped_storage().resize_(0)"]


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(
    "use",
    [
        lambda v: v.fill(1),
        lambda v: v[1:].clone(),
        lambda v: v.numpy(),
        lambda v: v.to_torch(),
        lambda v: onb.copy(np.empty(4), v),
        lambda v: v.__iadd__(1),
        F(1).fill_async,
        repr,
    ],
)
def test_a_view_of_moved_memory_raises(use, move):
    t = torch.zeros(4)
    view = onb.as_tensor(t)
    eval(move)
    with pytest.raises(ValueError, match="moved or freed"):
        use(view)


def test_what_outlives_a_call_keeps_its_memory():
    source = """
        import contextlib, torch
        for move in sys.argv[1:]:
            t = torch.zeros(1 << 24)
            futures = [onb.Filler.normal(seed=1).fill_async(t) for _ in range(3)]
            with contextlib.suppress(RuntimeError):
                eval(move)
            assert all(isinstance(f.exception(60), ValueError | None) for f in futures)
            t = torch.ones(1 << 24)
            exported = onb.as_tensor(t).numpy()
            with contextlib.suppress(RuntimeError):
                eval(move)
            assert exported.min() == 1
        print("alive")
    """
    assert processes.run(source, *MOVES) == "alive"


def test_a_tensor_can_be_resized_again_afterwards():
    t = torch.zeros(4)
    address = t.data_ptr()
    F(1).fill_async(t).result(60)
    assert onb.as_tensor(t).tolist() == [1] * 4 and t.data_ptr() == address
    assert t.resize_(9000)[:4].tolist() == [1] * 4


class Immutable(bytes):
    """Like a JAX array: its capsule has no flags, and its buffer is read-only."""

    def __dlpack__(self, stream=None):
        return np.frombuffer(bytearray(self), "u1").__dlpack__()


class Trained:
    """Like a Paddle parameter."""

    stop_gradient = False

    def __init__(self):
        self.values = np.zeros(2, "u1")

    def detach(self):
        return self.values

    def __dlpack__(self, **options):
        raise BufferError("Can't get __dlpack__ from Tensor that requires gradients")


def test_exporters_like_jaxs_and_paddles():
    with pytest.raises(ValueError, match="read-only"):
        F(1).fill(Immutable(2))
    assert onb.copy(Trained(), Immutable(b"ab")).values.tolist() == [97, 98]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays_are_only_read(dtype):
    array = pytest.importorskip("jax.numpy").ones(4, dtype)
    with pytest.raises(ValueError, match="read-only"):
        F(2).fill(array)
    assert onb.tensor(array).tolist() == [1] * 4


def test_paddle_parameters():
    layer = pytest.importorskip("paddle").nn.Linear(3, 2)
    onb.initialize(layer, {"*": F.normal()}, seed=1)
    assert_same_bits(layer.weight.numpy(), F.normal(seed=1, stream="weight").new((3, 2)))
    assert onb.tensor(F(2).fill(layer.bias)).tolist() == [2, 2]


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda y: F.zero().fill(y[:2]),
        lambda y: F.zero().fill_async(y[:2]).result(60),
        lambda y: onb.copy(y[:2], 0),
        lambda y: onb.as_tensor(y)[1::-1].fill(0),
    ],
)
def test_an_overwritten_result_gets_no_gradient(overwrite):
    x = torch.ones(3, requires_grad=True)
    y = x * 2
    overwrite(y)
    y.sum().backward()
    assert y.tolist() == x.grad.tolist() == [0, 0, 2]


def test_leaves_and_their_views_stay_leaves():
    x = torch.ones(3, requires_grad=True)
    F.zero().fill(x[:2])
    (x * 2).sum().backward()
    assert x.is_leaf and x.tolist() == [0, 0, 1] and x.grad.tolist() == [2, 2, 2]


def test_a_first_fill_inside_torch_compile():
    filler = F.normal(0, 0.37, seed=1)

    def noisy(x):
        noise = torch.empty_like(x)
        filler.fill(noise)
        return x + noise

    graphs = []
    compiled = torch.compile(noisy, backend=lambda graph, _: graphs.append(graph) or graph)
    for _ in range(2):
        assert_same_bits(compiled(torch.zeros(7)), filler.new(7))
    assert len(graphs) == 2 and sum(torch._dynamo.utils.counters["graph_break"].values()) == 1


@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(
            lambda f, x: torch.jit.trace(f, x),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="gone in torch 2.16"),
        ),
        lambda f, x: make_fx(f)(x),
    ],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracers_are_refused(trace):
    with pytest.raises(RuntimeError, match="outside the traced code"):
        trace(lambda x: x + F(1).fill(torch.empty_like(x)), torch.ones(3))


def test_overlapping_windows_of_a_reversed_array():
    with pytest.raises(ValueError, match="overlaps"):
        onb.copy(sliding_window_view(np.zeros(100)[::-1], 20, writeable=True), 1)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-12, 12)), min_size=1, max_size=3))
def test_exactly_the_overlapping_targets_are_refused(axes):
    shape, steps = zip(*axes, strict=True)
    target = as_strided(np.zeros(400)[200:], shape, [8 * step for step in steps])
    places = {np.dot(index, steps) for index in itertools.product(*map(range, shape))}
    if len(places) == target.size:
        assert (onb.copy(target, 1) == 1).all()
    else:
        with pytest.raises(ValueError, match="overlaps"):
            onb.copy(target, 1)


@pytest.mark.parametrize("copy, flags", [(True, 2), (None, 0)])
def test_dlpack_says_when_it_has_copied(copy, flags):
    capsule = onb.ones(3).__dlpack__(max_version=(1, 0), copy=copy)
    signature = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    managed = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    assert ctypes.c_uint64.from_address(managed + 24).value == flags
