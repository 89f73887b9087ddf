"""What `deferred_init` and `materialize` keep, skip and refuse."""

import copy
import io
import operator
import pickle
import threading

import numpy as np
import pytest
import torch
from torch import nn

import oceannb as onb
from oceannb.torch.deferred import searching

from .support import processes
from .support.deferring import (
    COPIES,
    Holder,
    assert_deferred_alike,
    assert_same_values,
    bytes_held,
    deferred,
    described,
    patched,
    tensors_of,
    watch_draws,
)
from .support.processes import DEADLINE
from .test_patch import is_patched, seeded

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("scribbled_memory")]
STORED = processes.ROOT / "tests/stored"


def tied():
    """Build a model with a tie, a frozen bias, an attribute on a weight, and a buffer."""
    model = nn.Sequential(nn.Embedding(99, 64, padding_idx=3), nn.Linear(64, 64), nn.Linear(64, 99))
    model[2].weight = model[0].weight
    model[1].weight.tag, model[1].bias.requires_grad = "kept", False
    model[1].register_buffer("mask", torch.ones(64, 64).tril(), persistent=False)
    return model


def saved_and_loaded(x):
    torch.save(x, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def changed_through_numpy(x):
    np.asarray(x)[3] = 7
    return x.mul_(2)


def changed_afterwards(x):
    values = np.random.rand(64).astype("f4")
    x.copy_(torch.from_numpy(values))
    values[:] = 0
    return x


def in_a_long_loop(x):
    for k in range(200):
        x[k % 64] = x[(k + 1) % 64] / x.norm()
    return x


def with_another_default_dtype(x):
    torch.set_default_dtype(torch.float64)
    try:
        return torch.arange(2000, dtype=torch.int32) * 0.1 + torch.linspace(0, 1, 2000)
    finally:
        torch.set_default_dtype(torch.float32)


def after_an_error(fail, x):
    with pytest.raises((RuntimeError, IndexError)):
        fail()
    return x


def running_means(x):
    norm = nn.BatchNorm1d(2048)
    norm(x.view(2, 2048))
    return norm.running_mean


@pytest.mark.parametrize(
    "code",
    [
        "nn.init.orthogonal_(x)",
        "nn.init.trunc_normal_(x, a=0.5, b=0.6)",
        "nn.init.sparse_(x, 0.3)",
        "nn.init.eye_(x)",
        "x.uniform_(generator=torch.Generator().manual_seed(5))",
        "x.normal_(float('inf'), 1)",
        "torch.randn(64, 64, dtype=torch.cfloat).conj().mul(x)",
        "torch.normal(x, 1.0)[torch.randperm(64)]",
        "torch.nn.functional.rrelu(x, training=True)",
        "x[x > 0]",
        "x.to_sparse().to_dense()",
        "x.resize_(70, 70)[:5]",
        "torch.empty(0).set_(x).add_(1)",
        "x.unfold(0, 5, 2) * 2",
        "x.to(torch.int8)",
        "torch.tensor([len(str(x)), len(f'{x}')])",
        "torch.from_dlpack(x) + 0",
        "x.share_memory_()",
        "pickle.loads(pickle.dumps(x))",
        "saved_and_loaded(x)",
        "onb.Filler.arange().add_to(x)",
        "changed_through_numpy(x)",
        "changed_afterwards(x)",
        "in_a_long_loop(x)",
        "with_another_default_dtype(x)",
        "running_means(x)",
        "onb.materialize(onb.deferred_init(nn.Linear, 64, 64)).weight + x",
        "torch.tensor([x[0, 0], x[63, 63]])",
        "torch.as_tensor([x[0, 0] > 0, x[63, 63] > 0])",
        "x.new_tensor([[x[0, 0]], [x[63, 63]]])",
        "torch.Tensor([x[0, 0], x[63, 63]])",
        "x.div_(torch.linalg.matrix_norm(x, 2))",
        "torch.linalg.svdvals(x[:9, :9].clone())",
        "torch.linalg.eigvalsh(x)",
        "torch.norm(x, 'nuc')",
        "torch.linalg.svd(x).Vh.reshape(-1).normal_()",
        "torch.fft.rfftn(x.view(16, 16, 16)).real.sum(0)",
        "x[9:].as_strided_scatter(torch.ones(2, 2), (2, 2), (64, 1))",
        "torch.quasirandom.SobolEngine(2).draw(1024)",
        "torch.quantize_per_tensor(x, 0.1, 0, torch.qint8).dequantize()",
        "torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(64, 64)))(x)",
        "after_an_error(lambda: x.half().fill_(-1e9), x)",
        "after_an_error(lambda: x.half().masked_fill_(x > 0, -1e9), x)",
        "after_an_error(lambda: x.int() // x.int(), x)",
        "after_an_error(lambda: torch.linalg.cholesky(x), x)",
        "after_an_error(lambda: x.index_fill_(0, torch.tensor([64]), 1), x)",
        "after_an_error(lambda: x @ x.double(), x)",
    ],
)
def test_whatever_a_constructor_does(code):
    assert_deferred_alike(lambda: Holder(w=eval(code, globals() | {"x": torch.randn(64, 64)})))


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.autocast("cpu")])
def test_modes_around_the_build_or_around_materialize(mode):
    def build():
        return Holder(w=(torch.randn(64, 64) @ torch.randn(64, 64)).T.reshape(-1).contiguous())

    with mode():
        model, expected = deferred(build), patched(build)
    assert_same_values(onb.materialize(model), expected)
    model = deferred(build)
    with mode():
        onb.materialize(model)
    assert_same_values(model, patched(build))


def test_ties_attributes_and_hooks_are_kept_in_any_order():
    def build():
        model = tied()
        model[1].weight.register_hook(seen.append)
        model.listed = [model[1].weight]
        return model

    seen = []
    model = deferred(build)
    for part in reversed(model):
        assert not any(x.is_meta for x in tensors_of(onb.materialize(part)).values())
    assert_same_values(model, patched(tied))
    assert model[2].weight is model[0].weight and model.listed[0] is model[1].weight
    assert vars(model[1].weight) == {"tag": "kept"} and not model[1].bias.requires_grad
    model(torch.tensor([1])).sum().backward()
    assert len(seen) == 1 and b"oceannb" not in pickle.dumps(model[2])


@pytest.mark.parametrize("size", [4, 64])
def test_views_of_one_storage_stay_so(size):
    def build():
        whole = torch.randn(size, size)
        return nn.Sequential(Holder(w=whole.T), Holder(w=whole[1]))

    model = deferred(build)
    onb.materialize(model[1])
    onb.materialize(model[0])
    assert_same_values(model, patched(build))
    model[1].w.data.zero_()
    assert not model[0].w[:, 1].any()


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: model.to(torch.bfloat16),
        lambda model: model[1:],
        lambda model: nn.ModuleDict({"wrapped": torch.compile(model)}),
        lambda model: setattr(model[1], "weight", model[0].weight) or model,
    ],
)
def test_changes_in_between(change):
    assert_same_values(onb.materialize(change(deferred(tied))), change(patched(tied)))


def test_what_has_memory_is_left_alone():
    earlier = nn.Linear(64, 64)
    weight = earlier.weight.detach().clone()
    address = earlier.weight.data_ptr()
    model = onb.deferred_init(lambda: nn.Sequential(earlier, nn.Linear(64, 64), nn.LazyLinear(3)))
    model[1].bias = nn.Parameter(torch.ones(64))
    onb.materialize(onb.materialize(model, progress=True))
    assert torch.equal(earlier.weight, weight) and earlier.weight.data_ptr() == address
    assert model[1].bias.all() and model(torch.ones(64)).shape == (3,)


def test_a_lazy_module_that_runs_in_the_build():
    def build():
        layer = nn.LazyLinear(64)
        layer(torch.ones(64))
        return layer

    assert_deferred_alike(build)


def test_other_tensors_have_their_values():
    def build():
        model = nn.Linear(64, 64)
        model.register_buffer("table", table := torch.rand(64, 64))
        model.others = [table, model.weight[:40].detach(), torch.randn(64, 64) * 2]
        return model

    for ours, expected in zip(deferred(build).others, patched(build).others, strict=True):
        assert torch.equal(ours, expected)


def test_only_the_draws_that_last_are_made(monkeypatch):
    def build():
        layer = nn.Linear(64, 96, bias=False)
        fused = torch.randn(96, 64)
        for part in (*fused.chunk(3), layer.weight.data[:, ::2], layer.weight.data[:, 1::2]):
            part.uniform_()
        return nn.Sequential(layer, Holder(w=fused))

    draws = watch_draws(monkeypatch)
    model = deferred(build)
    assert draws == []
    onb.materialize(model)
    assert sum(draw.size for draw in draws) == 2 * 96 * 64


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda m: m.append(nn.Linear(2, 2, device="meta")), "3.weight is on meta"),
        (lambda m: m[1].weight.data.add_(torch.ones(64, device="meta")), "1.weight.*no values"),
        (lambda m: m[2].bias.data[:2].copy_(torch.ones(2, device="meta")), "2.bias.*no values"),
        (
            lambda m: setattr(m[1], "mask", m[1].mask * torch.ones(1).to("meta")),
            "1.mask is on meta",
        ),
        (lambda m: setattr(m[2].bias, "data", torch.ones(99).to("meta")), "2.bias is on meta"),
    ],
)
def test_what_has_no_record_raises_before_anything_is_allocated(spoil, message):
    spoil(model := deferred(tied))
    with pytest.raises(ValueError, match=message):
        onb.materialize(model)
    assert all(x.is_meta for x in tensors_of(model).values())


def test_other_bad_calls():
    with pytest.raises(ValueError, match="cuda"):
        onb.deferred_init(lambda: torch.ops.aten._to_copy(torch.ones(3), device="cuda:0"))
    with pytest.raises(TypeError, match="Module"):
        onb.deferred_init(torch.ones, 3)
    with pytest.raises(TypeError, match="Module"):
        onb.materialize(torch.ones(3))
    with torch.device("meta"):
        model = deferred(tied)
        with pytest.raises(ValueError, match="not meta"):
            onb.materialize(model)
    assert_same_values(onb.materialize(model, "cpu"), patched(tied))


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_build_that_raises_leaves_torch_as_it_was(error):
    def build():
        kept.append(torch.full((70_000_000,), 3.0))
        raise error

    kept = []
    with pytest.raises(error):
        onb.deferred_init(build)
    assert not is_patched() and kept[0].is_cpu and (kept[0][-99:] == 3).all()
    assert torch._C._len_torch_dispatch_stack() == torch._C._len_torch_function_stack() == 0


def in_a_thread(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(DEADLINE)
    assert not thread.is_alive()


def test_other_threads_are_not_recorded():
    def build():
        in_a_thread(lambda: theirs.append(nn.Linear(64, 64).weight.detach().numpy().std()))
        return nn.Linear(64, 64)

    def shares_its_work():
        layer = nn.Linear(64, 64)
        in_a_thread(lambda: nn.init.zeros_(layer.weight))
        return layer

    theirs = []
    assert_deferred_alike(build)
    assert theirs[0] == theirs[1] > 0
    assert_deferred_alike(shares_its_work)


def test_another_thread_reads_the_right_values():
    def build():
        table = torch.linspace(1, 2, 2000)
        in_a_thread(lambda: seen.append((table.sum().item(), table.numpy()[-1])))
        return Holder(w=table)

    seen = []
    assert_deferred_alike(build)
    assert seen[0] == seen[1]


@pytest.mark.exhaustive
def test_a_llama_of_billions_takes_no_memory():
    source = """
        import resource, transformers as hf
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        kind, before = hf.LlamaForCausalLM, peak()
        model = onb.deferred_init(kind, hf.LlamaConfig())
        print(model.num_parameters() // 10**9, peak() - before < 100)
    """
    assert processes.run(source) == "6 True"


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_a_card_gets_the_cpus_values():
    def build():
        model = tied()
        nn.init.trunc_normal_(model[1].weight).data.div_(3).add_(0.1)
        return model.append(Holder(w=torch.randn(64, 64).bfloat16().add_(0.1).sin_()))

    model = onb.materialize(deferred(build), "cuda")
    assert all(x.is_cuda for x in tensors_of(model).values())
    assert_same_values(model.cpu(), patched(build))
    with pytest.raises(ValueError, match="cuda"):
        onb.deferred_init(lambda: tied().cuda())


def test_one_tensor_may_be_larger_than_the_machines_memory():
    model = deferred(lambda: Holder(w=torch.randn(2**20, 2**18)))
    expected = onb.Filler.normal(generator=seeded()).new(
        (2, 3), global_shape=model.w.shape, offset=(9, 7)
    )
    assert model.w[9:11, 7:10].tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("bound", [0.9, 3, 4.5, 100])
def test_a_truncated_normal_is_searched_in_pieces(bound, dtype, monkeypatch):
    def build():
        weight = torch.empty(211, 300, dtype=dtype).T
        return Holder(w=nn.init.trunc_normal_(weight, 0.1, a=-bound, b=bound))

    monkeypatch.setattr(searching, "_PIECE", 5000)
    assert_deferred_alike(build)
    draws = watch_draws(monkeypatch)
    deferred(build)
    largest = max((draw.size for draw in draws), default=0)
    assert largest <= (5000 if bound < 100 else 0)  # no draw can reach 100


def test_any_mask_is_searched_in_pieces(monkeypatch):
    def build():
        x = torch.rand(100, 100)
        return Holder(w=torch.tensor([(x > 1 - 0.1**k).any() for k in range(8)]))

    monkeypatch.setattr(searching, "_PIECE", 700)
    model, _ = assert_deferred_alike(build)
    assert model.w.any() and not model.w.all()


def test_drawing_again_until_all_pass_draws_each_round_once(monkeypatch):
    draws = watch_draws(monkeypatch)
    deferred(lambda: Holder(w=nn.init.trunc_normal_(torch.empty(300, 300), a=-1, b=1)))
    keys = [draw.key for draw in draws]
    assert len(keys) == len(set(keys))


@pytest.mark.exhaustive
def test_nothing_of_the_patch_is_left_behind():
    source = """
        import torch
        for _ in range(2):
            onb.materialize(onb.deferred_init(torch.nn.Linear, 64, 64))
        print(torch._C._dispatch_has_kernel_for_dispatch_key("aten::uniform_", "BackendSelect"))
        owners = torch.Tensor, torch.nn.Parameter, torch.nn.Module, torch.distributed.tensor.DTensor
        print([name for x in owners for name, value in vars(x).items() if is_ours(value)])
    """
    is_ours = """
        def is_ours(value):
            value = getattr(value, "fset", None) or getattr(value, "fget", None) or value
            code = getattr(getattr(value, "__func__", value), "__code__", None)
            return "oceannb" in (code.co_filename if code else type(value).__module__)
    """
    assert processes.run(is_ours + source).split() == ["False", "[]"]


class Tagged(nn.Parameter):
    def __new__(cls, data, requires_grad=True, tag="copied"):
        return super().__new__(cls, data, requires_grad)

    def __init__(self, data, requires_grad=True, tag="copied"):
        self.tag = tag


class Packed(nn.Parameter):
    def __new__(cls, data, requires_grad=False):
        return torch.Tensor._make_subclass(cls, data, requires_grad)


@pytest.mark.parametrize("size", [4, 64])
def test_subclasses_of_parameter_are_kept(size):
    def build():
        model = nn.Module()
        model.a, model.b = Tagged(torch.randn(size, size), tag="a"), Packed(torch.rand(size, size))
        return model

    model, _ = assert_deferred_alike(build)
    assert model.a.tag == "a"
    model = deferred(build)
    assert isinstance(model.a, Tagged) and not isinstance(model.a.detach(), nn.Parameter)
    assert type(type(model.a)(torch.ones(3))) is Tagged
    for change in (copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        ours, expected = onb.materialize(change(model)), patched(build)
        assert (type(ours.a), type(ours.b)) == (Tagged, Packed)
        assert_same_values(ours, expected)


@pytest.mark.parametrize("size", [4, 64])
def test_attributes_that_view_a_weight_stay_views_of_it(size):
    def build():
        model = nn.Linear(size, size)
        model.head, model.part = model.weight.T, model.weight.data[:3]
        model.weight.grad = torch.rand(size, size)
        model.normed = nn.utils.spectral_norm(nn.Linear(size, size))
        return model

    models = assert_deferred_alike(build)
    for model in models:
        model.weight.data.mul_(2)
        model.normed.weight_orig.data.mul_(2)
        (model.head * torch.arange(size)).sum().backward()
    for name in ("head", "part", "weight.grad", "normed.weight"):
        ours, expected = map(operator.attrgetter(name), models)
        assert type(ours) is torch.Tensor and torch.equal(ours, expected)


def test_a_gradient_that_cannot_reach_its_parameter_raises():
    model = deferred(tied)
    loss = model[1].weight.sum()
    onb.materialize(model)
    with pytest.raises(RuntimeError, match="run the computation again"):
        loss.backward()


@pytest.mark.parametrize("size", [4, 64])
def test_a_copy_shares_nothing_with_its_model(size):
    def build():
        whole = torch.randn(2, size, size)
        return Holder(a=whole[0], b=whole[1])

    twin = copy.deepcopy(model := deferred(build))
    onb.materialize(model).a.data.zero_()
    assert_same_values(onb.materialize(twin), patched(build))


@pytest.mark.parametrize(
    "compiled",
    [torch.jit.script, lambda x: torch.jit.trace(x, torch.ones(64))],
    ids=["script", "trace"],
)
def test_torchscript_modules(compiled):
    def build():
        layer = nn.Linear(64, 64)
        layer.register_buffer("table", torch.rand(64, 64))
        return nn.Sequential(compiled(layer))

    model, expected = assert_deferred_alike(build)
    assert torch.equal(model(torch.ones(64)), expected(torch.ones(64)))


@pytest.mark.parametrize(
    "change, usual, other",
    [
        (torch.set_default_dtype, torch.float32, torch.float64),
        (torch.set_num_threads, torch.get_num_threads(), 3),
        (torch.set_float32_matmul_precision, "highest", "medium"),
        (torch.set_flush_denormal, False, True),
        (torch.use_deterministic_algorithms, False, True),
    ],
)
def test_settings_that_change_in_the_build_or_after_it(change, usual, other):
    def tensors():
        x = torch.randn(40000, 32)
        return x.sum(0).repeat(40), x.T @ x, x.sigmoid(), x[:99] * 1e-39, x.int() * 0.1

    def build():
        change(usual)
        before = tensors()
        change(other)
        return Holder(**{f"w{k}": x for k, x in enumerate([*before, *tensors()])})

    try:
        expected, models = patched(build), [deferred(build), deferred(build)]
        onb.materialize(models[0])
    finally:
        change(usual)
    for model in models:
        assert_same_values(onb.materialize(model), expected)


def test_deterministic_algorithms_fill_no_memory():
    def build():
        return Holder(w=torch.empty(2**20, 2**18), small=torch.empty(3))

    torch.use_deterministic_algorithms(True)
    try:
        model = deferred(build)
    finally:
        torch.use_deterministic_algorithms(False)
    assert model.w[5, :9].isnan().all() and model.small.isnan().all()


def test_a_long_history_is_pickled():
    def build():
        weight = torch.zeros(1000, 300)
        for k in range(900):
            weight[k].normal_()
        return Holder(w=weight)

    stored = pickle.dumps(deferred(build))
    assert len(stored) < 300_000
    assert_same_values(onb.materialize(pickle.loads(stored)), patched(build))


@pytest.mark.parametrize("name", COPIES)
def test_a_model_that_was_pickled_in_format_1_opens(name):
    def build():
        model = nn.Sequential(nn.Embedding(40, 32, 3), nn.Linear(32, 40), nn.Linear(40, 40))
        model[1].weight = model[0].weight
        model[2].weight.data[:5].sin_().mul_(2)
        model[2].register_buffer("mask", torch.ones(40, 40).tril())
        return model

    model = COPIES[name](pickle.loads((STORED / "format_1_deferred.pickle").read_bytes()))
    expected = patched(build)
    expected[2].bfloat16()
    for each in (model, expected):
        each[0].weight.data[7].zero_()
    assert all(x.is_meta for x in tensors_of(model).values())
    assert described(onb.materialize(model)) == described(expected)
    assert_same_values(model, expected)


def build_of_0_3():
    """Build a model with draws, writes in place, views, a tie, and a tensor too small to defer."""
    model = nn.Sequential(nn.Embedding(40, 32, 3), nn.Linear(32, 40), nn.Linear(48, 48))
    model[1].weight = model[0].weight
    model[2].weight.data[:5].sin_().mul_(model[2].bias.data)
    model[2].weight.tag, model[2].bias.requires_grad = "kept", False
    model[2].register_buffer("mask", torch.ones(48, 48).tril())
    model[0].register_buffer("columns", model[0].weight.data.T[4:])
    return model


def changes_of_0_3(model):
    model[2].bfloat16()
    model[1].load_state_dict({"bias": torch.arange(40) / 8}, strict=False)
    model[0].weight.data[7].uniform_()
    return model


def test_a_model_that_was_pickled_by_0_3_opens():
    """The file holds `changes_of_0_3(deferred(build_of_0_3))`, and is never written again."""
    model = pickle.loads((STORED / "deferred_0_3.pickle").read_bytes())
    expected = patched(lambda: changes_of_0_3(build_of_0_3()))
    assert all(x.is_meta for x in tensors_of(model).values())
    assert bytes_held(model) == model[2].bias.nbytes
    assert described(onb.materialize(model)) == described(expected)
    assert_same_values(model, expected)
    assert vars(model[2].weight) == {"tag": "kept"}


def test_a_chain_of_layers_draws_its_first_once(monkeypatch):
    def build():
        layers = [nn.Linear(512, 512, bias=False)]
        for _ in range(40):
            layers.append(copy.deepcopy(layers[-1]))
            layers[-1].weight.data.mul_(1.01)
        return nn.Sequential(*reversed(layers))

    model, expected = deferred(build), patched(build)
    draws = watch_draws(monkeypatch)
    assert_same_values(onb.materialize(model), expected)
    assert len(draws) == 1
