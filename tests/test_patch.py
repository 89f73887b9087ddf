"""`patch_torch` on plain tensors. Shards and real models have files of their own."""

import contextlib
import math
import threading
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import oceannb as onb

from .support import processes
from .support.processes import DEADLINE
from .support.sweeps import sweep

F = onb.Filler
SHAPE = (6, 35)
RATES = torch.linspace(0, 1, 210).reshape(SHAPE)


def seeded(seed=1):
    return torch.Generator().manual_seed(seed)


def expected(filler, dtype=torch.float32, shape=SHAPE):
    return filler.replace(generator=seeded()).fill(torch.empty(shape, dtype=dtype))


def new(dtype=torch.float32):
    return torch.empty(SHAPE, dtype=dtype)


@pytest.fixture
def patched():
    torch.manual_seed(1)
    with onb.patch_torch():
        yield


# Each takes `generator=`, or no keyword.
CALLS = {
    "normal_": (lambda **g: new().normal_(1, 2, **g), F.normal(1, 2)),
    "normal_, half": (lambda **g: new(torch.half).normal_(std=2, **g), F.normal(0, 2)),
    "uniform_": (lambda **g: new(torch.bfloat16).uniform_(-1, 3, **g), F.uniform(-1, 3)),
    "bernoulli_": (lambda **g: new(torch.bool).bernoulli_(**g), F.bernoulli(0.5)),
    "bernoulli_, array": (lambda **g: new().bernoulli_(RATES[2], **g), F.bernoulli(RATES[2])),
    "bernoulli": (lambda **g: torch.bernoulli(RATES, **g), F.bernoulli(RATES)),
    "bernoulli, out": (
        lambda **g: torch.bernoulli(RATES, out=torch.empty(0), **g),
        F.bernoulli(RATES),
    ),
    "exponential_": (lambda **g: new().exponential_(4, **g), F.exponential(4)),
    "log_normal_": (lambda **g: new().log_normal_(**g), F.log_normal(1, 2)),
    "cauchy_": (lambda **g: new().cauchy_(sigma=3, **g), F.cauchy(0, 3)),
    "geometric_": (lambda **g: new(torch.int32).geometric_(0.2, **g), F.geometric(0.2)),
    "random_": (lambda **g: new(torch.int8).random_(**g), F.uniform(0, 128)),
    "random_, to": (lambda **g: new(torch.int64).random_(9, **g), F.uniform(0, 9)),
    "random_, from": (lambda **g: new(torch.int16).random_(-5, None, **g), F.uniform(-5, 2**15)),
    "random_, all": (
        lambda **g: new(torch.int64).random_(-(2**63), None, **g),
        F.uniform(-(2**63), 2**63),
    ),
    "poisson": (lambda **g: torch.poisson(RATES * 99, **g), F.poisson(RATES * 99)),
    "randperm": (lambda **g: torch.randperm(210, **g).view(SHAPE), F.permutation()),
    "rand": (lambda **g: torch.rand(SHAPE, dtype=torch.float64, **g), F.uniform()),
    "randn": (lambda **g: torch.randn(SHAPE, out=torch.empty(0), **g), F.normal()),
    "randn, complex": (lambda **g: torch.randn(SHAPE, dtype=torch.cfloat, **g), F.normal()),
    "randint": (lambda **g: torch.randint(3, 9, SHAPE, **g), F.uniform(3, 9)),
    "normal": (lambda **g: torch.normal(2.0, 3.0, SHAPE, **g), F.normal(2, 3)),
    "normal, means": (lambda **g: torch.normal(RATES, 3, **g), F.normal(RATES, 3)),
    "normal, stds": (lambda **g: torch.normal(2, RATES.half(), **g), F.normal(2, RATES.half())),
    "normal, both": (
        lambda **g: torch.normal(RATES[0], RATES[:, :1], out=torch.empty(0), **g),
        F.normal(RATES[0], RATES[:, :1]),
    ),
    "gamma": (lambda **g: torch._standard_gamma(RATES + 0.5, **g), F.gamma(RATES + 0.5)),
    "binomial": (
        lambda **g: torch.binomial(torch.full(SHAPE, 300.0), RATES, **g),
        F.binomial(300, RATES),
    ),
    "kaiming_normal_": (lambda **g: nn.init.kaiming_normal_(new(), **g), F.kaiming_normal()),
    "xavier_uniform_": (lambda **g: nn.init.xavier_uniform_(new(), **g), F.xavier_uniform()),
}


@pytest.mark.parametrize("name", CALLS)
def test_an_operation_is_the_filler_keyed_by_its_generator(name, patched):
    call, filler = CALLS[name]
    own = call(generator=seeded())
    assert torch.equal(own, expected(filler, own.dtype))
    assert torch.equal(call(), own) and not torch.equal(call(), own)


def test_a_filler_takes_the_same_key_from_torch_with_or_without_the_patch():
    outside = expected(F.normal())
    with onb.patch_torch():
        assert torch.equal(expected(F.normal()), outside)


@given(st.lists(st.integers(1, 6), max_size=4), st.randoms(), st.integers(1, 3))
def test_the_values_do_not_depend_on_the_strides(shape, random, step):
    order = random.sample(range(len(shape)), len(shape))
    memory = torch.full([shape[axis] * step for axis in order], math.inf)
    view = memory[(slice(None, None, step),) * len(shape)].permute(np.argsort(order).tolist())
    with onb.patch_torch():
        view.normal_(generator=seeded())
    assert torch.equal(view, expected(F.normal(), shape=shape))
    assert memory.isfinite().sum() == view.numel()


NUMBERS = st.floats(-2, 2) | st.floats(-1e5, 1e5) | st.sampled_from([0.0, 1.0, 1e-40, math.nan])
QUICK = {
    "normal_": st.tuples(NUMBERS, NUMBERS),
    "uniform_": st.tuples(NUMBERS, NUMBERS) | NUMBERS.map(lambda x: (x, x + abs(x) / 60 + 2e-6)),
    "exponential_": st.tuples(NUMBERS),
    "bernoulli_": st.tuples(NUMBERS),
    "random_": st.tuples(st.integers(-9, 9), st.integers(-9, 2**32)),
}


@pytest.mark.filterwarnings("ignore:.*out of bounds")
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("dtype", sweep(["float32", "float16", "bfloat16", "float64"], "float32"))
@given(data=st.data())
def test_the_short_way_gives_what_the_general_one_does(name, dtype, data):
    dtype = (
        {"float32": "int64", "float16": "int32"}.get(dtype, dtype) if name == "random_" else dtype
    )
    numbers, dense = data.draw(QUICK[name]), torch.zeros(300, dtype=getattr(torch, dtype))

    def outcome(tensor):
        try:
            return str(getattr(tensor, name)(*numbers, generator=seeded()).tolist())
        except (RuntimeError, ValueError) as error:
            return str(error)

    with onb.patch_torch():
        ours = outcome(dense), outcome(dense.repeat(2)[::2])
    assert ours[0] == ours[1] or ours[0] == outcome(dense)  # the latter if it is left to torch


def test_a_tensor_whose_memory_was_freed_is_refused(patched):
    tensor = torch.empty(99)
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="no memory"):
        tensor.normal_()


def test_like_keeps_channels_last(patched):
    drawn = torch.rand_like(torch.empty(2, 3, 4, 5, memory_format=torch.channels_last))
    assert drawn.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(drawn, expected(F.uniform(), shape=drawn.shape))


def test_torchs_meanings_at_the_edges(patched):
    state = torch.get_rng_state()
    assert torch.randn(0, 3).shape == (0, 3) and torch.randperm(0).tolist() == []
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.empty(2).uniform_(3, 3).tolist() == torch.empty(2).normal_(3, 0).tolist() == [3, 3]
    assert set(torch.empty(9999, dtype=torch.bfloat16).random_().tolist()) == set(range(257))
    assert set(torch.empty(99, dtype=torch.bool).random_().tolist()) == {False, True}
    parts = torch.view_as_real(torch.empty(99_999, dtype=torch.cdouble).normal_(5, 2))
    torch.testing.assert_close(parts.mean(0), torch.tensor([5.0, 5]).double(), atol=0.03, rtol=0)
    torch.testing.assert_close(parts.var(0), torch.tensor([2.0, 2]).double(), atol=0.05, rtol=0)
    parts = torch.view_as_real(torch.empty(99, dtype=torch.cfloat).uniform_(2, 3))
    assert parts.min() >= 2 and parts.max() < 3


LEFT_TO_TORCH = [
    "new().normal_(0, -1)",
    "new().normal_(math.inf, 1)",
    "new(torch.int32).normal_()",
    "new(torch.int32).uniform_()",
    "new(torch.float8_e5m2).exponential_()",
    "new().exponential_(math.inf)",
    "new(torch.half).normal_(1e6, 1)",
    "new().uniform_(2, 1)",
    "new().uniform_(-3e38, 3e38)",
    "new(torch.half).uniform_(0, 1e6)",
    "new().log_normal_(0, 0)",
    "new().cauchy_(0, 0)",
    "new().geometric_(1)",
    "new().exponential_(0)",
    "new().bernoulli_(1.5)",
    "new().bernoulli_(RATES + 1)",
    "new().bernoulli_(RATES[None])",
    "new().bernoulli_(RATES.T)",
    "new().bernoulli_(RATES.int())",
    "new(torch.cfloat).bernoulli_(0.5)",
    "new(torch.uint8).random_(0, 300)",
    "new().random_(3, 3)",
    "new().random_(0, 2**40)",
    "new(torch.chalf).normal_().cfloat()",
    "torch.empty(1).expand(4).uniform_()",
    "torch.poisson(-RATES)",
    "torch.poisson(RATES.long())",
    "torch.randperm(-1)",
    "torch.randperm(3000, dtype=torch.half)",
    "torch.ones(3, requires_grad=True).normal_()",
    "torch.ones(3).to_sparse().normal_().to_dense()",
    "torch.multinomial(RATES - 0.5, 3, replacement=True)",
    "torch.multinomial(RATES * 0, 1)",
    "torch.multinomial(RATES / 0, 1)",
    "torch.multinomial(RATES, 36)",
    "torch.multinomial(RATES, 0)",
    "torch.multinomial(RATES[None], 1)",
    "torch.multinomial(RATES.int(), 1)",
    "torch.multinomial(RATES, 1, out=new())",
    "torch.multinomial(RATES[:0], 1)",
    "torch.normal(RATES, -1.0)",
    "torch.normal(0.0, RATES - 0.5)",
    "torch.normal(RATES, RATES.T)",
    "torch.normal(RATES.int(), 1.0)",
    "torch.binomial(RATES, RATES.double())",
    "torch._standard_gamma(RATES.int())",
    "torch._sample_dirichlet(RATES[:0])",
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("code", LEFT_TO_TORCH)
def test_torch_raises_or_fills_what_oceannb_does_not(code):
    def outcome():
        torch.manual_seed(1)
        try:
            return eval(code).tolist()
        except RuntimeError as error:
            return type(error), str(error)[:80]

    with onb.patch_torch():
        inside = outcome()
    assert inside == outcome()


@pytest.mark.parametrize(
    "code, message",
    [
        ("torch.poisson(torch.tensor([1e20]))", "too large"),
        ("torch.poisson(torch.tensor([math.inf]))", "finite"),
        ("torch.binomial(torch.tensor([1e17, math.nan]), torch.tensor(0.5))", "too large"),
        ("torch.multinomial(torch.full([2], 1e308, dtype=torch.double), 1)", "finite sum"),
        ("torch.randperm(300, dtype=torch.bfloat16)", "cannot hold"),
        ("torch.empty(9).as_strided((4, 4), (1, 1)).normal_()", "overlaps itself"),
    ],
)
def test_what_oceannb_refuses_is_not_drawn_by_torch(code, message, patched):
    state = torch.get_rng_state()
    with pytest.raises(ValueError, match=message):
        eval(code)
    assert torch.equal(torch.get_rng_state(), state)


def test_parameters_may_need_gradients(patched):
    rates = RATES.clone().requires_grad_()
    assert torch.equal(torch.poisson(rates), expected(F.poisson(RATES)))
    assert torch.equal(torch.bernoulli(rates, generator=seeded()), expected(F.bernoulli(RATES)))


def is_patched():
    return torch.equal(torch.rand(SHAPE, generator=seeded()), expected(F.uniform()))


def test_patches_nest_and_end_in_any_order_or_by_an_exception():
    before = torch.randn(9, generator=seeded())
    with warnings.catch_warnings(action="error"):
        first, second = onb.patch_torch(), onb.patch_torch()
    first.close()
    first.close()
    assert is_patched()
    with pytest.raises(KeyError), second:
        with onb.patch_torch():
            pass
        assert is_patched()
        raise KeyError
    assert not is_patched() and torch.equal(torch.randn(9, generator=seeded()), before)


def test_saved_states_and_checkpoints_replay(patched):
    with torch.random.fork_rng():
        first = torch.randn(5)
    assert torch.equal(torch.randn(5), first)
    for reentrant in (False, True):
        x = torch.ones(1000, requires_grad=True)
        y = checkpoint(nn.Dropout(0.5), x, use_reentrant=reentrant)
        y.sum().backward()
        assert torch.equal(x.grad, y) and 0.9 < y.mean() < 1.1


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("forward", [onb.patch_torch, contextlib.nullcontext])
@pytest.mark.parametrize("backward", [onb.patch_torch, contextlib.nullcontext])
@pytest.mark.parametrize("within", [onb.patch_torch, contextlib.nullcontext])
def test_a_checkpoint_draws_again_as_it_first_did(reentrant, forward, backward, within):
    def block(x):
        with within():
            x = nn.functional.dropout(x)
        return checkpoint(nn.Dropout(), x, use_reentrant=reentrant)

    x, seen = torch.ones(1000, requires_grad=True), []
    x.register_hook(lambda gradient: seen.append(is_patched()))
    with forward():
        y = checkpoint(block, x, use_reentrant=reentrant)
    with backward():
        y.sum().backward()
    assert torch.equal(x.grad, y) and y.any()
    assert seen == [backward is onb.patch_torch] and not is_patched()


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_dropout_is_a_bernoulli_mask(mode, patched):
    with mode():
        assert torch.equal(nn.Dropout(0.75)(torch.ones(SHAPE)), expected(F.bernoulli(0.25)) * 4)


def test_autograd_sees_the_write_once(patched):
    x = torch.ones(3, requires_grad=True)
    y = x * 2
    y[:2].normal_()
    y.sum().backward()
    assert x.grad.tolist() == [0, 0, 2] and y._version == 1


def test_tensors_without_memory_take_no_key(patched):
    state = torch.get_rng_state()
    with torch.device("meta"):
        assert nn.Linear(3, 4).weight.is_meta and torch.randperm(3).is_meta
    with FakeTensorMode():
        assert nn.Dropout()(nn.Linear(3, 4)(torch.randn(2, 3))).shape == (2, 4)
        assert torch.poisson(torch.randperm(3).float()).shape == (3,)
    assert torch.equal(torch.get_rng_state(), state)
    with torch.device("meta"):
        assert torch.equal(torch.randn(SHAPE, device="cpu"), expected_on_cpu())


def expected_on_cpu():
    with torch.device("cpu"):
        return expected(F.normal())


def noisy(x):
    return x + torch.randn_like(x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "transform",
    [
        lambda: torch.compile(noisy, backend="aot_eager", fullgraph=True),
        lambda: torch.compile(
            lambda x: x + torch.randn(SHAPE, generator=torch.default_generator), backend="eager"
        ),
        pytest.param(
            lambda: torch.jit.trace(noisy, torch.zeros(SHAPE), check_trace=False),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="gone in torch 2.16"),
        ),
        lambda: make_fx(noisy)(torch.zeros(SHAPE)),
        lambda: torch.vmap(noisy, randomness="different"),
        lambda: torch.func.grad(lambda x: (noisy(x * 0) * x).sum()),
    ],
)
def test_tracers_and_transforms_work_inside(transform, patched):
    function = transform()
    torch.manual_seed(1)
    assert torch.equal(function(torch.zeros(SHAPE)), expected(F.normal()))


@pytest.mark.exhaustive
def test_inductor_works_inside(patched):
    assert 0.8 < torch.compile(noisy)(torch.zeros(999)).std() < 1.2


def test_other_threads_are_patched_too(patched):
    found = []
    thread = threading.Thread(target=lambda: found.append(is_patched()), daemon=True)
    thread.start()
    thread.join(DEADLINE)
    assert found == [True]


@pytest.mark.parametrize("cycles", sweep([50, 2000], 50))
def test_a_patch_may_end_while_other_threads_draw(cycles):
    source = """
        import threading, torch
        sys.setswitchinterval(1e-5)
        def draw():
            torch.randn(3)
            all_drawing.wait()
            while not stop:
                torch.randn(3)
        all_drawing = threading.Barrier(4)
        stop, threads = False, [threading.Thread(target=draw) for _ in range(3)]
        with onb.patch_torch():
            [thread.start() for thread in threads]
            all_drawing.wait()
        for _ in range(int(sys.argv[1])):
            onb.patch_torch().close()
        alive, stop = [thread.is_alive() for thread in threads], True
        print(all(alive))
    """
    assert processes.run(source, cycles) == "True"


def test_the_kernels_pass_calls_on_until_other_threads_have_ended():
    """Even one that has yet to draw: it may be on its way into a kernel."""
    source = """
        import threading, torch
        def draws():
            torch.manual_seed(1)
            has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
            return torch.rand(1).item(), has_kernel("aten::uniform_", "BackendSelect")
        theirs, _ = draws()
        onb.Filler(1).fill_async(np.empty(9)).result()  # starts a thread of oceannb's
        done = threading.Event()
        thread = threading.Thread(target=done.wait, daemon=True)
        thread.start()
        with onb.patch_torch():
            assert draws()[0] != theirs
        assert draws() == (theirs, True)
        done.set()
        thread.join()
        print(draws() == (theirs, False))
    """
    assert processes.run(source) == "True"


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.randn(2).tolist(), is_patched()


def test_forked_workers_are_patched_differ_and_repeat(patched):
    def two_epochs():
        torch.manual_seed(1)
        loader = torch.utils.data.DataLoader(
            Draws(), None, num_workers=2, multiprocessing_context="fork"
        )
        return [*loader, *loader]

    items = two_epochs()
    assert all(flag for _, flag in items) and len({str(values) for values, _ in items}) == 4
    assert items == two_epochs()


def test_forked_workers_can_leave_the_patch():
    with onb.patch_torch() as patch:
        options = {"multiprocessing_context": "fork", "worker_init_fn": lambda _: patch.close()}
        loader = torch.utils.data.DataLoader(Draws(), None, num_workers=2, **options)
        assert [flag for _, flag in loader] == [False, False] and is_patched()


def test_a_pending_fill_ends_first(patched):
    tensor = torch.empty(1 << 22)
    future = F.gamma(0.5).fill_async(tensor)
    tensor.uniform_(-2, -1)
    assert future.result(DEADLINE).max() < 0


def test_a_torch_without_the_internals_is_refused_and_left_alone(monkeypatch):
    monkeypatch.delattr(torch.library, "get_kernel")
    with pytest.raises(RuntimeError, match="needs torch.library.get_kernel"):
        onb.patch_torch()
    assert not is_patched()
