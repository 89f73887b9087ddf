"""Contests of `deferred_init` and `materialize`, and the memory that they take."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .method import SMALL, Contest, feature, need

_RANKS = 8


def gpt2_medium() -> Contest:
    hf, defer, materialize = need("transformers"), feature("deferred_init"), feature("materialize")
    config = hf.GPT2Config(n_embd=16 if SMALL else 1024, n_layer=1 if SMALL else 24, n_head=16)
    return Contest(
        lambda: materialize(defer(hf.GPT2LMHeadModel, config)),
        {"torch": lambda: hf.GPT2LMHeadModel(config)},
    )


def _llama() -> Any:
    """With a padding row, and about 540 million parameters."""
    hf, width = need("transformers"), 64 if SMALL else 2048
    sizes = {"hidden_size": width, "intermediate_size": width * 11 // 4, "num_hidden_layers": 8}
    return feature("deferred_init")(hf.LlamaForCausalLM, hf.LlamaConfig(**sizes, pad_token_id=0))


@contextlib.contextmanager
def _as_the_first_rank() -> Iterator[Any]:
    """Gives a mesh whose other ranks do not exist, so that they take no cores."""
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


def _mebibytes(field: str) -> float:
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _peak_of(work: Any) -> tuple[float, Any]:
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before, result = _mebibytes("VmRSS"), work()
    return _mebibytes("VmHWM") - before, result


def _print_memory() -> None:
    hf = need("transformers")
    kind, config = hf.LlamaForCausalLM, hf.LlamaConfig(num_hidden_layers=1 if SMALL else 32)
    recorded, _ = _peak_of(lambda: feature("deferred_init")(kind, config))
    _one_rank()  # loads the kernels, and FSDP
    peak, model = _peak_of(_one_rank)
    print(recorded, peak * 2**20 / sum(x.to_local().nbytes for x in model.parameters()))


def memory() -> tuple[float, float]:
    """The MiB that deferring a Llama of 7 billion takes, and one rank's peak over its shard."""
    feature("deferred_init")
    source = "from benchmarks import deferring; deferring._print_memory()"
    printed = subprocess.check_output([sys.executable, "-c", source], cwd=Path(__file__).parents[1])
    recorded, share = map(float, printed.split())
    return recorded, share
