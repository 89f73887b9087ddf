"""Helpers that build a model both deferred and under the patch, and compare the two."""

import copy
import io
import pickle
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn.utils import prune

import oceannb as onb
from oceannb.torch import plain
from oceannb.torch.deferred.storages import contents_of
from oceannb.torch.deferred.tensors import local_part


class Holder(nn.Module):
    """A module that has the given tensors as its parameters."""

    def __init__(self, **tensors):
        super().__init__()
        for name, tensor in tensors.items():
            self.register_parameter(name, nn.Parameter(tensor, tensor.is_floating_point()))


def tensors_of(model):
    """Return a model's parameters and buffers, under every name that they have."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    return parameters | dict(model.named_buffers(remove_duplicate=False))


def seed_everything(seed=1):
    torch.manual_seed(seed)
    np.random.seed(seed)


def patched(build):
    seed_everything()
    with onb.patch_torch():
        return build()


def deferred(build):
    seed_everything()
    return onb.deferred_init(build)


def _saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


COPIES = {
    "itself": lambda model: model,
    "copied": copy.deepcopy,
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
    "saved": _saved_and_loaded,
}


def running(code):
    """Return a function that runs `code` on a model named `m`, and returns what `m` then is."""

    def change(model):
        names = {"m": model, "nn": nn, "onb": onb, "prune": prune, "torch": torch}
        exec(code, names)
        return names["m"]

    return change


def bytes_held(model):
    """Return how much memory a deferred model's tensors have already."""
    contents = {contents_of(local_part(x)) for x in tensors_of(model).values()}
    return sum(x.nbytes for x in contents if not x.version)


class SeenDraw(NamedTuple):
    size: int
    key: tuple[int, int]


def watch_draws(monkeypatch):
    """Return a list to which each later draw of a replay is added."""
    draws = []
    in_place = plain.in_place

    def watched(*args, generator, **kwargs):
        target = in_place(*args, generator=generator, **kwargs)
        draws.append(SeenDraw(target.numel(), generator))
        return target

    monkeypatch.setattr(plain, "in_place", watched)
    return draws


def described(model):
    """Return all about a model's tensors but their values. Tied ones have the same first name."""
    tensors = tensors_of(model)
    first_names = {id(x): name for name, x in reversed(tensors.items())}
    return {
        k: (type(x), x.shape, x.dtype, x.requires_grad, first_names[id(x)])
        for k, x in tensors.items()
    }


def assert_same_values(model, expected):
    ours = tensors_of(model)
    for name, tensor in tensors_of(expected).items():
        pair = local_part(ours[name]), local_part(tensor)
        torch.testing.assert_close(*pair, rtol=0, atol=0, equal_nan=True, msg=name)


def assert_deferred_alike(build, change=lambda model: model):
    """Check that a deferred model materialises to the patched constructor's, and return both.

    `change` is made under the patch to the real model, and with no patch to the deferred one.
    """
    expected = patched(lambda: change(build()))
    state = torch.get_rng_state()
    model = change(deferred(build))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(x.is_meta for x in tensors_of(model).values())
    assert onb.materialize(model) is model and torch.equal(torch.get_rng_state(), state)
    assert described(model) == described(expected)
    assert_same_values(model, expected)
    return model, expected
