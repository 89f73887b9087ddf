"""What is done to a deferred model after its build gives what it gives on the real model."""

import pickle
import warnings

import accelerate
import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import nn

import oceannb as onb
from oceannb.torch import plain

from .support.architectures import ARCHITECTURES
from .support.deferring import (
    COPIES,
    assert_deferred_alike,
    assert_same_values,
    bytes_held,
    deferred,
    described,
    patched,
    running,
    seed_everything,
    tensors_of,
)
from .test_deferred import tied

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("scribbled_memory")]


def assorted():
    model = nn.Linear(64, 64)
    model.register_buffer("table", torch.rand(64, 64))
    model.conv, model.norm = nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16)
    return model


CHANGES = [
    "nn.init.zeros_(m.weight)",
    "nn.init.normal_(m.weight), nn.init.uniform_(m.bias)",
    "nn.init.trunc_normal_(m.weight, a=-1, b=1), nn.init.trunc_normal_(m.bias, a=1, b=1.5)",
    "nn.init.orthogonal_(m.weight), nn.init.dirac_(m.conv.weight), nn.init.sparse_(m.table, 0.5)",
    "m.reset_parameters(), m.conv.reset_parameters()",
    "m.weight.data.zero_(); m.table[3] = 1; m.table[m.table > 0.5] = 2; m.table[[1, 2]] = 3",
    "m.weight.data = m.weight.data * 2",
    "m.state_dict()['weight'][5:].mul_(3)",
    "m.weight = nn.Parameter(torch.zeros_like(m.weight))",
    "m.table = m.table * 2 + torch.randn_like(m.table) + torch.normal(m.table, 1.0)",
    "m.table = torch.zeros_like(m.table, device=m.table.device) + m.table.new_tensor([1.5])",
    "m.weight = nn.Parameter(m.weight / torch.linalg.matrix_norm(m.weight.data, 2))",
    "m.conv.moved, m.weight = m.weight, None",
    "x = [*m.parameters()]; nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(x) * 2, x)",
    "m.bfloat16().float()",
    "m.half().to(memory_format=torch.channels_last).double()",
    "m.conv = nn.utils.fuse_conv_bn_eval(m.conv.eval(), m.norm.eval())",
    "prune.remove(prune.ln_structured(m, 'weight', 0.5, 1, 0), 'weight')",
    "prune.remove(prune.l1_unstructured(m, 'weight', 0.3), 'weight')",
    "nn.utils.parametrizations.weight_norm(m), nn.utils.parametrizations.spectral_norm(m.conv)",
    "nn.utils.parametrizations.orthogonal(m)",
    "m = nn.SyncBatchNorm.convert_sync_batchnorm(m).bfloat16()",
    "m.norm(m.conv(torch.ones(2, 16, 5, 5)))",
    "m(torch.ones(64)).square().sum().backward(); torch.optim.SGD(m.parameters(), 0.1).step()",
    "m.table.tensor_split((m.table[0, :1] * 60).long())[0].zero_()",
    "m.table.numpy()[3] = 7",
    "onb.Filler.arange().add_to(m.table)",
    "with torch.autocast('cpu'): m.table = m.table @ m.table",
    "with torch.inference_mode(): m.table[:9].T.mul_(2)",
]


@pytest.mark.parametrize("code", CHANGES)
def test_a_change_is_kept(code):
    assert_deferred_alike(assorted, running(code))


@pytest.mark.parametrize("name", list(COPIES)[1:])
def test_changes_to_a_copy_are_kept(name):
    change = running("\n".join(CHANGES[:8]))
    assert_deferred_alike(assorted, lambda model: change(COPIES[name](change(model))))


def test_the_usual_changes_take_no_memory():
    model = deferred(assorted)
    before = bytes_held(model)
    running("\n".join([CHANGES[1], *CHANGES[6:9], "m.bfloat16().to('meta').float()"]))(model)
    assert bytes_held(model) == before


def test_casts_that_swap_tensors():
    torch.__future__.set_swap_module_params_on_conversion(True)
    try:
        model, expected = deferred(tied).half().float(), patched(tied).half().float()
        assert_same_values(onb.materialize(model), expected)
    finally:
        torch.__future__.set_swap_module_params_on_conversion(False)


def each_to_empty(model):
    for part in model.modules():
        part.to_empty(device="cpu", recurse=False)


@pytest.mark.parametrize(
    "move",
    [
        lambda model: model.to("cpu"),
        lambda model: model.to(torch.ones(1)),
        lambda model: model.cpu(),
        lambda model: model.to_empty(device="cpu"),
        lambda model: nn.Sequential(model).to(device="cpu", dtype=torch.float32),
        lambda model: [x.cpu() for x in tensors_of(model).values()],
        each_to_empty,
    ],
)
def test_a_move_gives_memory_and_values(move):
    def build():
        model = tied()
        model[2].bias = None
        return model

    move(model := deferred(build))
    assert described(model) == described(patched(build))
    assert_same_values(model, patched(build))


def test_a_saved_state_dict_has_values(tmp_path):
    torch.save(deferred(tied).state_dict(), tmp_path / "file")
    stored = torch.load(tmp_path / "file", weights_only=True)
    assert all(torch.equal(stored[name], x) for name, x in patched(tied).state_dict().items())


def test_assigning_a_deferred_tensor_to_a_real_ones_data():
    real = nn.Linear(64, 64)
    real.weight.data = deferred(tied)[1].weight.data
    assert torch.equal(real.weight, patched(tied)[1].weight)


def test_a_pass_on_meta_inputs_gives_shapes():
    model = deferred(tied)
    assert model(torch.ones(5, dtype=int, device="meta")).shape == (5, 99)
    assert "device='meta'" in repr(model[0].weight)
    assert_same_values(onb.materialize(model), patched(tied))


def with_adapters(model):
    config = peft.LoraConfig(r=16, target_modules=["q_proj"], modules_to_save=["lm_head"])
    config.init_lora_weights = False
    return peft.get_peft_model(model, config)


@pytest.mark.parametrize("finish", [lambda x: x, lambda x: x.merge_and_unload()])
def test_a_second_build_extends_a_model(finish):
    build = ARCHITECTURES["Llama"]
    model = finish(onb.deferred_init(with_adapters, deferred(build)))
    assert all(x.is_meta for x in tensors_of(model).values()) and bytes_held(model) < 2000
    assert_same_values(onb.materialize(model), patched(lambda: finish(with_adapters(build()))))


def checkpoint():
    """Return a checkpoint for `tied`, which has the tied weight once and lacks a bias."""
    seed_everything(5)
    return {k: x for k, x in tied().state_dict().items() if k[0] != "2"}


@pytest.fixture(params=["in memory", "safetensors", "torch.load"])
def stored(request, tmp_path):
    if request.param == "safetensors":
        save_file(checkpoint(), tmp_path / "file")
        return load_file(tmp_path / "file")
    torch.save(checkpoint(), tmp_path / "file")
    return torch.load(tmp_path / "file", mmap=request.param == "torch.load")


@pytest.mark.parametrize("name", COPIES)
def test_a_checkpoint_is_loaded_late(stored, name, monkeypatch):
    def load(model):
        with warnings.catch_warnings(action="error"):
            report = model.load_state_dict(stored, strict=False)
        assert report.missing_keys == ["2.weight", "2.bias"]
        return COPIES[name](model)

    model, expected = load(deferred(tied)), load(patched(tied))
    assert bytes_held(model) <= 99 * 4 + 64 * 4  # the two small biases, at most
    monkeypatch.setattr(plain, "in_place", None)  # nothing is drawn
    assert described(onb.materialize(model)) == described(expected)
    assert_same_values(model, expected)
    model[0].weight.data.zero_()
    assert stored["0.weight"].any()


@pytest.mark.parametrize("key", ["1.weight", "1.bias"])
@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.view(-1)[9].zero_(),
        lambda x: x.data.view(-1)[9].zero_(),
        lambda x: np.put(x.numpy(), 9, 0),
    ],
)
def test_a_checkpoint_that_has_been_written_to_raises(stored, write, key):
    model = deferred(tied)
    model.load_state_dict({key: stored[key]}, strict=False)
    write(stored[key])
    for use in (onb.materialize, pickle.dumps, lambda x: x.get_parameter(key).sum().item()):
        with pytest.raises(ValueError, match=f"{key} has been written to"):
            use(model)
    model.load_state_dict(stored, strict=False)
    assert torch.equal(onb.materialize(model).get_parameter(key), stored[key])


def test_a_checkpoints_file_that_has_been_written_to_raises(tmp_path):
    torch.save(checkpoint(), path := tmp_path / "file")
    model = deferred(tied)
    model.load_state_dict(torch.load(path, mmap=True), strict=False)
    torch.save(patched(tied).state_dict(), path)
    with pytest.raises(ValueError, match="0.weight has been written to"):
        onb.materialize(model)


def test_assigning_to_one_name_of_a_tie_raises():
    model = deferred(tied)
    model.load_state_dict(stored := checkpoint(), strict=False, assign=True)
    with pytest.raises(ValueError, match="2.weight.*assign=True"):
        onb.materialize(model)
    model[2].weight = model[0].weight
    assert torch.equal(onb.materialize(model)[2].weight, stored["0.weight"])
    assert torch.equal(model[2].bias, patched(tied)[2].bias)


def by_trainer(model, folder):
    options = {"max_steps": 2, "use_cpu": True, "report_to": [], "save_strategy": "no"}
    data = [{"input_ids": torch.arange(9), "labels": torch.arange(9)}] * 2
    arguments = transformers.TrainingArguments(folder, disable_tqdm=True, **options)
    transformers.Trainer(model, arguments, train_dataset=data).train()


def by_accelerate(model, folder):
    accelerate.Accelerator(cpu=True).prepare(model, torch.optim.SGD(model.parameters()))


def by_fabric(model, folder):
    fabric = pytest.importorskip("lightning_fabric").Fabric(accelerator="cpu")
    fabric.setup(model, torch.optim.SGD(model.parameters()))


@pytest.mark.exhaustive
@pytest.mark.parametrize("take", [by_trainer, by_accelerate, by_fabric])
def test_training_libraries_take_a_deferred_model_as_it_is(take, tmp_path):
    models = deferred(ARCHITECTURES["GPT-2"]), patched(ARCHITECTURES["GPT-2"])
    for model in models:
        take(model, tmp_path)
    assert described(models[0]) == described(models[1])
    assert_same_values(*models)
