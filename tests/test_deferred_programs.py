"""Random constructors, and then random later changes, against the same on the real model."""

import copy
import random
import warnings

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel as tp

import oceannb as onb
from oceannb.torch.deferred.tensors import local_part

from .support import processes
from .support.deferring import COPIES, assert_same_values, deferred, described, patched, tensors_of

# In these, `m` is the model, `a` and `b` are two of its layers, `v` is a view of one of a's
# tensors, and `w` is the same view of one of b's.
VIEWS = [
    "{}.weight.data", "{}.state_dict()['weight']", "{}.weight.detach().T", "{}.weight.data[3:20]",
    "{}.weight.data[:, 1::3]", "{}.weight.data[7]", "{}.bias.data", "{}.bias.data[2:9]",
]  # fmt: skip
WRITES = [
    "v.normal_()", "v.uniform_(-2, 2)", "v.zero_()", "v.fill_(0.1)", "v.mul_(0.3)", "v.div_(3)",
    "v.add_(w)", "v.copy_(w)", "v.clamp_(-0.05, 0.05)", "nn.init.trunc_normal_(v, a=-2.5, b=2.5)",
    "v.copy_(torch.where(w < 0, v, w * 2))", "v.add_(torch.rand_like(v))", "a.reset_parameters()",
    "m.bfloat16()", "m.float()", "a.double()",
    "m.load_state_dict(last_layers_checkpoint(m), strict=False)",
]  # fmt: skip
UNSHARDED = [
    "v.sin_()", "v.sub_(w.mean())", "v.mul_(w.flatten()[0].item())", "v[v > 0.1] = 1",
    "v[1] = 2", "nn.init.orthogonal_(a.table)", "v.add_(torch.ones(v.shape[-1]))",
    "a.weight = b.weight", "a.weight = nn.Parameter(b.weight.detach().T)", "a.table = b.table",
    "a.weight = nn.Parameter(a.weight @ b.table.to(a.weight.dtype))", "a.table = a.table * 2",
    "a.weight.data = b.weight.data", "a.weight.data = (b.weight * 2).T", "a.table = b.weight.data",
    "a.bias = nn.Parameter(b.weight.data[5])", "a.bias = nn.Parameter(torch.zeros_like(b.bias))",
    "a.weight = nn.Parameter(torch.cat([a.weight[:6], b.weight[6:]]))", "m[0] = copy.deepcopy(b)",
    "a.table.copy_(b.weight.data.tril())", "a.load_state_dict(b.state_dict())",
    "a.table.view(torch.int16).bitwise_and_(-16)", "a.weight.requires_grad_(False)",
]  # fmt: skip
AFTER_THE_BUILD = [
    *[f"m = COPIES[{name!r}](m)" for name in COPIES],
    "m = extended(m)",
    "materialize(a)",
]
SHARDINGS = [
    lambda model, mesh: fully_shard(model, mesh=mesh),
    lambda model, mesh: tp.parallelize_module(
        model, mesh, {"0": tp.ColwiseParallel(), "1": tp.RowwiseParallel()}
    ),
]


def last_layers_checkpoint(model):
    """Return plain values for one weight, or none if the model is sharded."""
    is_whole = local_part(model[2].weight) is model[2].weight
    values = torch.arange(model[2].weight.numel()).view(model[2].weight.shape).sin()
    return {"2.weight": values} if is_whole else {}


def layers(size):
    model = nn.Sequential(*[nn.Linear(size, size) for _ in range(3)])
    for layer in model:
        layer.register_buffer("table", torch.rand(size, size))
    return model


def with_one_more(model):
    model[0].bias.data.add_(model[1].weight.data[0].to(model[0].bias.dtype))
    return model.append(copy.deepcopy(model[1]))


def statements(rng, count, choices):
    """Return up to `count` random pieces of code. Each first picks its layers and views."""

    def statement():
        view, (i, j) = rng.choice(VIEWS), rng.choices(range(3), k=2)
        code = rng.choice(choices)
        views = f"v, w = {view.format('a')}, {view.format('b')}\n" if "v" in code else ""
        return f"a, b = m[{i}], m[{j}]\n{views}{code}"

    return [statement() for _ in range(rng.randint(0, count))]


def run(program, model, errors, **names):
    """Run a program on a model, and return the model that it leaves. Its errors go in `errors`."""
    names |= {**globals(), "m": model}
    for code in program:
        try:
            with torch.no_grad():
                exec(code, names)
        except (RuntimeError, ValueError) as error:  # as for overlaps, or mixed dtypes
            errors.append((code, type(error)))
    return names["m"]


def check_program(seed, mesh):
    """Run one random program on a deferred model and on a real one, sharded if there is a mesh."""
    rng = random.Random(seed)
    size = rng.choice([24, 36, 37])  # a matrix of the first size is too small to defer
    constructor = statements(rng, 6, WRITES + UNSHARDED)
    later = statements(rng, 8, WRITES + UNSHARDED + 2 * AFTER_THE_BUILD)
    if mesh:
        later = ["m.float()", *[x for x in later if "materialize" not in x], "m.float()"]
        later += [f"SHARDINGS[{rng.randrange(2)}](m, mesh)", *statements(rng, 4, WRITES)]
    real_errors, errors = [], []

    def build(errors):
        return run(constructor, layers(size), errors)

    def real_model():
        functions = {"extended": with_one_more, "materialize": lambda part: part}
        return run(later, build(real_errors), real_errors, mesh=mesh, **functions)

    expected = patched(real_model)
    state = torch.get_rng_state()
    functions = {
        "extended": lambda x: onb.deferred_init(with_one_more, x),
        "materialize": onb.materialize,
    }
    model = deferred(lambda: build(errors))
    with onb.patch_torch():  # draws into parts that have memory need the patch
        model = onb.materialize(run(later, model, errors, mesh=mesh, **functions))
    try:
        assert errors == real_errors and torch.equal(torch.get_rng_state(), state)
        assert described(model) == described(expected)
        assert_same_values(model, expected)
        for each in (model, expected):  # these writes show what shares memory with what
            for k, tensor in enumerate(tensors_of(each).values()):
                local_part(tensor).data.add_(k)
        assert_same_values(model, expected)
    except AssertionError as error:
        error.add_note("\n\n".join([f"seed {seed}", *constructor, "# later", *later]))
        raise


def check_programs(seeds, mesh=None):
    with warnings.catch_warnings(action="ignore"):
        for seed in seeds:
            check_program(seed, mesh)


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", [0, 150, 300])
def test_generated_programs(first):
    """Freed memory is scribbled on, or the real model's values would hide a read of it."""
    source = f"from {__name__} import check_programs; check_programs(range({first}, {first + 150}))"
    processes.run(source, MALLOC_PERTURB_=85)
