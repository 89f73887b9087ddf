"""Contests of `deferred_init` and `materialize`, and the memory that they take."""

import contextlib
import copy
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .method import SMALL, Contest, feature, need

_RANKS = 8


def gpt2_medium() -> Contest:
    hf, defer, materialize = need("transformers"), feature("deferred_init"), feature("materialize")
    config = hf.GPT2Config(n_embd=16 if SMALL else 1024, n_layer=1 if SMALL else 24, n_head=16)
    return Contest(
        lambda: materialize(defer(hf.GPT2LMHeadModel, config)),
        {"torch": lambda: hf.GPT2LMHeadModel(config)},
    )


def _llama_config() -> Any:
    """Describe a Llama of about 540 million parameters, whose embedding has a padding row."""
    width = 64 if SMALL else 2048
    sizes = {"hidden_size": width, "intermediate_size": width * 11 // 4, "num_hidden_layers": 8}
    return need("transformers").LlamaConfig(**sizes, pad_token_id=0)


def _llama() -> Any:
    return feature("deferred_init")(need("transformers").LlamaForCausalLM, _llama_config())


@contextlib.contextmanager
def _as_the_first_rank() -> Iterator[Any]:
    """Yield a mesh whose other ranks do not exist, so that they take no cores."""
    distributed, fake = (
        need("torch.distributed"),
        need("torch.testing._internal.distributed.fake_pg"),
    )
    distributed.init_process_group("fake", store=fake.FakeStore(), rank=0, world_size=_RANKS)
    try:
        yield need("torch.distributed.tensor").init_device_mesh("cpu", (_RANKS,))
    finally:
        distributed.destroy_process_group()


def _one_rank() -> Any:
    with _as_the_first_rank() as mesh:
        model = need("torch.distributed.fsdp").fully_shard(_llama(), mesh=mesh)
        return feature("materialize")(model)


def one_rank() -> Contest:
    materialize = feature("materialize")
    return Contest(_one_rank, {"the whole": lambda: materialize(_llama())})


@functools.cache
def _checkpoints() -> tempfile.TemporaryDirectory:
    """Return a folder with a Llama, as safetensors and in `torch.distributed.checkpoint`'s form."""
    folder, state = tempfile.TemporaryDirectory(), feature("materialize")(_llama()).state_dict()
    need("safetensors.torch").save_file(state, f"{folder.name}/model.safetensors")
    need("torch.distributed.checkpoint").save(state, checkpoint_id=folder.name, no_dist=True)
    return folder


def _loaded_by_one_rank() -> Any:
    path = f"{_checkpoints().name}/model.safetensors"
    with _as_the_first_rank() as mesh:
        model = _llama()
        model.load_state_dict(need("safetensors.torch").load_file(path))
        return feature("materialize")(need("torch.distributed.fsdp").fully_shard(model, mesh=mesh))


def _loaded_by_torch() -> Any:
    with _as_the_first_rank() as mesh:
        with need("torch").device("meta"):
            model = need("transformers").LlamaForCausalLM(_llama_config())
        need("torch.distributed.fsdp").fully_shard(model, mesh=mesh).to_empty(device="cpu")
        load = need("torch.distributed.checkpoint").load
        load(model.state_dict(), checkpoint_id=_checkpoints().name, no_dist=True)
        return model


def checkpoint() -> Contest:
    _checkpoints()
    return Contest(_loaded_by_one_rank, {"torch.distributed.checkpoint": _loaded_by_torch})


def _initialised(initialise: Callable[[Any], Any]) -> Any:
    """Return a model of initialised matrices: one of 2^26 elements, one of 2^24, and 24 of 2^20."""
    torch = need("torch")
    sizes = [(64, 64)] if SMALL else [(2**16, 1024), (4096, 4096), *[(1024, 1024)] * 24]
    return torch.nn.ParameterList([initialise(torch.empty(size)) for size in sizes])


def _truncated_at_three_sigmas() -> Any:
    return _initialised(functools.partial(need("torch").nn.init.trunc_normal_, a=-3, b=3))


def truncated() -> Contest:
    defer, patch = feature("deferred_init"), feature("patch_torch")

    def patched() -> Any:
        with patch():
            return _truncated_at_three_sigmas()

    return Contest(lambda: defer(_truncated_at_three_sigmas), {"the patched build": patched})


def truncated_out_of_reach() -> Contest:
    def built(name: str) -> Any:
        initialise = functools.partial(getattr(need("torch").nn.init, name), std=0.02)
        return feature("materialize")(feature("deferred_init")(_initialised, initialise))

    return Contest(lambda: built("trunc_normal_"), {"normal_": lambda: built("normal_")})


def _many_parameters(count: int) -> Any:
    torch = need("torch")
    return torch.nn.ParameterList([torch.randn(4) for _ in range(count)])


def _copied_layers(count: int) -> Any:
    layers = [need("torch").nn.Linear(512, 512)]
    while len(layers) < count:
        layers.append(copy.deepcopy(layers[-1]))
        layers[-1].weight.data.mul_(0.99)
    return need("torch").nn.Sequential(*layers)


def _growth(build: Callable[[int], Any], count: int) -> float:
    """Return a model's time to defer and materialise, over that of one a tenth its size."""

    def seconds(size: int) -> float:
        started = time.perf_counter()
        feature("materialize")(feature("deferred_init")(build, size))
        return time.perf_counter() - started

    count = min(count, 20) if SMALL else count
    tenth = statistics.median(seconds(count // 10) for _ in range(3))
    return seconds(count) / tenth


def growth() -> tuple[float, float]:
    return _growth(_many_parameters, 10**5), _growth(_copied_layers, 500)


def _mebibytes(field: str) -> float:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _peak_of(work: Any) -> tuple[float, Any]:
    """Return the peak of resident memory that `work` adds, in MiB, and its result."""
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")  # resets the peak
    before, result = _mebibytes("VmRSS"), work()
    return _mebibytes("VmHWM") - before, result


def _private_peak_of(work: Any) -> tuple[float, Any]:
    """Return the peak of private memory that `work` adds, in MiB, and its result.

    Linux's own peak counts the pages of a mapped file, so this one is sampled.
    """
    samples, is_done = [_mebibytes("RssAnon")], threading.Event()

    def sample() -> None:
        while not is_done.wait(0.0005):
            samples.append(_mebibytes("RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    result = work()
    is_done.set()
    sampler.join()
    return max(*samples, _mebibytes("RssAnon")) - samples[0], result


def _over_the_shard(peak: float, model: Any) -> float:
    return peak * 2**20 / sum(x.to_local().nbytes for x in model.parameters())


def _print_memory() -> None:
    hf, defer = need("transformers"), feature("deferred_init")
    kind, config = hf.LlamaForCausalLM, hf.LlamaConfig(num_hidden_layers=1 if SMALL else 32)
    recorded, _ = _peak_of(lambda: defer(kind, config))
    _one_rank()  # loads the kernels, and FSDP
    searched, _ = _peak_of(lambda: defer(_truncated_at_three_sigmas))
    drawn = _over_the_shard(*_peak_of(_one_rank))
    _checkpoints()
    print(recorded, searched, drawn, _over_the_shard(*_private_peak_of(_loaded_by_one_rank)))


class Memory(NamedTuple):
    llama: float  # MiB, to defer 7 billion parameters
    truncated: float  # MiB, to defer truncated normals
    drawing: float  # one rank's peak over its shard's size, when it draws the weights
    loading: float  # the same for private memory, when it loads a checkpoint


def memory() -> Memory:
    feature("deferred_init")
    source = "from benchmarks import deferring; deferring._print_memory()"
    # With a fixed threshold, malloc keeps no large block that an earlier measurement has freed.
    variables = os.environ | {"MALLOC_MMAP_THRESHOLD_": str(1 << 17)}
    command, folder = [sys.executable, "-c", source], Path(__file__).parents[1]
    return Memory(*map(float, subprocess.check_output(command, cwd=folder, env=variables).split()))
