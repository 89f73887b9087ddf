"""Writes through a `DTensor`'s views, and other writes that torch alone gets wrong on shards."""

import itertools
import math
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.utils._python_dispatch import TorchDispatchMode

import oceannb as onb

from .support.ranks import run_on_ranks
from .support.sweeps import sweep

F = onb.Filler
START = torch.arange(144.0).view(9, 16)
# On an older torch, some indices raise in inference mode.
MODES = [torch.no_grad, torch.inference_mode] if torch.__version__ >= "2.13" else [torch.no_grad]

BY_OCEANNB = [
    "F.normal(seed=1).fill(w[:5])",
    "F.normal(seed=1).fill(w[2:7, 3::4].t())",
    "F.normal(seed=1).fill_async(w[4]).result()",
    "F.normal(seed=1).add_to(w[3:], 2)",
    "onb.copy(w[4:6], np.arange(16))",
    "onb.copy(w[4:6], np.arange(16), scale=2)",
    "[onb.copy(w[4:6], np.full(16, k)) for k in range(3)]",  # a repeated copy is a short call
    "onb.random.default_rng(1).normal(out=w[1::3])",
    "onb.random.default_rng(1).normal(0, [1, math.inf] * 8, out=w[:2])",
    "F.orthogonal(seed=1).fill_async(w[2:6]).result()",
    "onb.initialize({'q': w[:3], 'k': w[3:6]}, {'*': F.normal()}, seed=1)",
    "[F.normal(seed=k).fill(part) for k, part in enumerate(w.chunk(3))]",
    "v = w[3:7]; F(3).fill(w); F(1).add_to(v); assert (gather(v) == 4).all()",
]
PATCHED = [
    "w[:5].normal_().mul_(0.02)",
    "nn.init.trunc_normal_(w[:6], a=-0.5, b=1)",
    "[nn.init.trunc_normal_(w) for _ in range(5)]",
    "w.add_(bool((w > 142).any()))",
    "w[3:].clamp_(60, 100)",
    "w.narrow(0, 2, 5).square_().clip_(max=9000)",
    "w.tensor_split(2)[1].swapaxes(0, 1).multiply_(2)",
    "w[1].data.zero_()",
    "w.data[5].zero_()",
    "w[2:8].detach()[1:, 3:].fill_(-1)",
    "w[:5].copy_(-START[:5])",
    "w[:4].copy_(w[5:])",
    "w.copy_(-START)",
    "w.copy_(START[0].double())",
    "w[3] = START[0]",
    "w[4, 9] = 7",
    "w[3:6] += 1",
    "w[4:4].zero_()",
    "w.t()[:, 4].neg_()",
    "torch.mul(w[:4], 2, out=w[5:])",
    "torch._foreach_mul_([w[:2], w[6:]], 3)",
    "nn.init.eye_(w)",
    "nn.init.eye_(w[3:])",
    "torch.bernoulli(w / 144, out=w)",
    "[nn.init.normal_(part) for part in w.chunk(3)]",
    "v = w[3:7]; w.normal_(); v.mul_(2)",
    "v = w[3:7]; w[6].fill_(math.nan); v.add_(1); w.nan_to_num_()",
    "w[:5].clone().zero_(); w[:5].double().zero_()",
]
# torch itself refuses these on some placements.
BY_ROWS = [
    "w[1:8].view(-1)[5:-9:3].uniform_()",
    "w[1:].view(4, 2, 4, 4)[:, 1].normal_()",
    "w[:].flatten(0, 0)[:8].diagonal().fill_(-1)",
    "w[:5].t().reshape(-1).zero_()",
]


def gather(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def assert_written_alike(code, mesh, placements):
    results = []
    for w in (START.clone(), distribute_tensor(START.clone(), mesh, placements)):
        torch.manual_seed(3)
        exec(code, globals() | {"w": w, "np": np, "nn": nn, "math": math})
        results.append((gather(w), torch.get_rng_state()))
    assert all(map(torch.equal, *results)), (code, placements, results[1][0])


class Allocations(TorchDispatchMode):
    """Sees what is done to plain tensors, and so to a `DTensor`'s shards."""

    largest = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        result = operation(*args, **(kwargs or {}))
        is_new = not operation.is_view and not operation._schema.is_mutable
        if is_new and type(result) is torch.Tensor and not result.is_meta:
            self.largest = max(self.largest, result.numel())
        return result


def views(ranks):
    line = init_device_mesh("cpu", (ranks,))
    grid = init_device_mesh("cpu", (2, 2) if ranks == 4 else (1, ranks))
    rows = line, [Shard(0)]
    places = [rows, (line, [Shard(1)]), (grid, [Shard(1), Shard(0)])]
    for code, place in itertools.product(BY_OCEANNB, places):
        assert_written_alike(code, *place)
    w = distribute_tensor(START.clone(), *rows)
    with pytest.raises(ValueError, match="would be lost"):
        F(0).fill(w[1].data)
    with torch.inference_mode(), pytest.raises(ValueError, match="would be lost"):
        F(0).fill((kept := w.clone())[:5])
    assert torch.equal(kept.full_tensor(), START)
    with pytest.raises(ValueError, match="would be lost"):
        F(0).fill(w[1].data[:2])
    copies = grid, [Replicate(), Shard(0)]
    assert_written_alike("F(0).fill(w.data[:, :4])", *copies)

    with onb.patch_torch():
        for mode in MODES:
            with mode():
                assert_written_alike("w[:, :4].data[:, 1:].normal_().mul_(2)", *copies)
                for code, place in itertools.product(BY_OCEANNB + PATCHED, places):
                    assert_written_alike(code, *place)
                for code in BY_ROWS:
                    assert_written_alike(code, *rows)
        shards_in_other_strides(line)
        row = w[5]
        with Allocations() as allocations:
            row.zero_()
        assert allocations.largest <= 16 and not w.full_tensor()[5].any()

        weight = nn.Parameter(distribute_tensor(START.clone(), *rows))
        nn.init.normal_(weight[:5]), nn.init.eye_(weight)
        weight[1].data.zero_()
        assert weight.full_tensor().sum() == 8 and weight._version and weight.is_leaf
        draws_and_errors(line)
        threads_decline_apart(line)
    with pytest.raises(RuntimeError, match="mixed"):
        w.copy_(START)


def shards_in_other_strides(line):
    rows = START[:8].chunk(line.size())[line.get_local_rank()]
    for local in (rows.t().contiguous().t(), rows.repeat_interleave(2, 1)[:, ::2]):
        whole = {"shape": (8, 16), "stride": (16, 1)}
        w, expected = DTensor.from_local(local, line, [Shard(0)], **whole), START[:8].clone()
        w[1:7, 3::4].neg_(), expected[1:7, 3::4].neg_()
        assert torch.equal(w.full_tensor(), expected)


def draws_and_errors(line):
    w = distribute_tensor(START.clone(), line, [Shard(0)])
    even = distribute_tensor(START[:8], line, [Shard(0)])  # a rank sees only its own rates
    with pytest.raises(ValueError, match="too large"):
        torch.poisson(even + 1e20)
    with pytest.raises(RuntimeError, match="Poisson"):
        torch.poisson(-1 - even)
    for left_to_torch in (lambda: w.random_(0, 2**40), lambda: w[2:].normal_(math.inf, 1)):
        with pytest.raises(ValueError, match="how the DTensor is sharded"):
            left_to_torch()
    assert w[:, :0].normal_().shape == torch.poisson(w[:, :0]).shape == (9, 0)
    with pytest.raises(RuntimeError, match="size"):
        w.copy_(START[:5])
    assert torch.equal(w.full_tensor(), START)
    for reduction in ("sum", "max"):
        torch.manual_seed(3)
        parts = DTensor.from_local(torch.ones(9, 16), line, [Partial(reduction)]).normal_()
        torch.manual_seed(3)
        assert torch.equal(parts.full_tensor(), torch.randn(9, 16))


def threads_decline_apart(line):
    """One thread draws while another is in the middle of a call that is left to torch."""
    inside, drawn = threading.Event(), threading.Event()

    class Pause(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if DTensor in types:
                return NotImplemented
            if operation is torch.ops.aten.uniform_.default:
                inside.set()
                drawn.wait()
            return operation(*args, **(kwargs or {}))

    def decline():
        with Pause():
            meta.uniform_()

    w = distribute_tensor(START.clone(), line, [Shard(0)])
    meta, thread = w.to("meta"), threading.Thread(target=decline)
    thread.start()
    try:
        assert inside.wait(60)
        assert_written_alike("w.uniform_()", line, [Shard(0)])
    finally:
        drawn.set()
        thread.join()


@pytest.mark.parametrize("ranks", sweep([2, 4], 2))
def test_a_write_through_a_view_is_as_in_one_process(ranks, tmp_path):
    run_on_ranks(views, ranks, tmp_path)
