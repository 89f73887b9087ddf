"""What `deferred_init` and `materialize` keep, skip and refuse."""

import copy
import io
import pickle
import sys
import threading

import numpy as np
import pytest
import torch
from torch import nn

import oceannb as onb
from oceannb.torch import plain
from oceannb.torch.deferred.building import RECORDS
from oceannb.torch.deferred.replay import CPU, Replay, part_of

from .support import processes
from .support.deferring import (
    Holder,
    assert_deferred_alike,
    assert_same_values,
    deferred,
    patched,
    tensors_of,
)
from .test_patch import is_patched, seeded

pytestmark = pytest.mark.filterwarnings("ignore")


def tied():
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
    ],
)
def test_whatever_a_constructor_does(code):
    assert_deferred_alike(lambda: Holder(w=eval(code, globals(), {"x": torch.randn(64, 64)})))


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
    onb.materialize(model[1]), onb.materialize(model[0])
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
    weight, address = earlier.weight.detach().clone(), earlier.weight.data_ptr()
    model = onb.deferred_init(lambda: nn.Sequential(earlier, nn.Linear(64, 64), nn.LazyLinear(3)))
    model[1].bias = nn.Parameter(torch.ones(64))
    onb.materialize(onb.materialize(model, progress=True))
    assert torch.equal(earlier.weight, weight) and earlier.weight.data_ptr() == address
    assert model[1].bias.all() and model(torch.ones(64)).shape == (3,)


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

    drawn, draw = [], plain.in_place
    monkeypatch.setattr(plain, "in_place", lambda *a, **k: drawn.append(draw(*a, **k).numel()))
    model = deferred(build)
    assert drawn == []
    onb.materialize(model)
    assert sum(drawn) == 2 * 96 * 64


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda m: m.append(nn.Linear(2, 2, device="meta")), "3.weight is on meta"),
        (lambda m: setattr(m[2], "bias", nn.Parameter(m[2].bias[:5])), r"2.bias has shape \(5,\)"),
        (lambda m: nn.init.zeros_(m[2].bias), "2.bias was written to"),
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
        kept.append(torch.full((64, 64), 3.0))
        raise error

    kept = []
    with pytest.raises(error):
        onb.deferred_init(build)
    assert not is_patched() and (kept[0] == 3).all()
    assert torch._C._len_torch_dispatch_stack() == torch._C._len_torch_function_stack() == 0


def in_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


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
    with pytest.raises(RuntimeError, match="another thread"):
        onb.deferred_init(shares_its_work)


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


@pytest.mark.skipif(sys.platform != "linux", reason="other systems must have room for it")
def test_one_tensor_may_be_larger_than_the_machines_memory():
    record = vars(deferred(lambda: Holder(w=torch.randn(2**20, 2**18))))[RECORDS]["w"]
    expected = onb.Filler.normal(generator=seeded()).new(
        (2, 3), global_shape=record.shape, offset=(9, 7)
    )
    assert torch.equal(
        Replay(part_of(record.source, (9, 7), (2, 3)), CPU).run(), expected.to_torch()
    )


def test_drawing_again_until_all_pass_draws_each_round_once(monkeypatch):
    keys, draw = [], plain.in_place
    monkeypatch.setattr(
        plain, "in_place", lambda *a, **k: keys.append(k["generator"]) or draw(*a, **k)
    )
    deferred(lambda: Holder(w=nn.init.trunc_normal_(torch.empty(300, 300), a=-1, b=1)))
    assert len(keys) == len(set(keys))


@pytest.mark.exhaustive
def test_nothing_of_the_patch_is_left_behind():
    source = """
        import torch
        for _ in range(2):
            onb.materialize(onb.deferred_init(torch.nn.Linear, 64, 64))
        print(torch._C._dispatch_has_kernel_for_dispatch_key("aten::uniform_", "BackendSelect"))
    """
    assert processes.run(source) == "False"
