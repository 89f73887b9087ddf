"""Deferred models, beside the patched constructor's."""

import copy
import io
import pickle

import numpy as np
import torch
from torch import nn
from torch.nn.utils import prune

import oceannb as onb
from oceannb.torch.deferred.storages import contents_of
from oceannb.torch.deferred.tensors import local_part


class Holder(nn.Module):
    def __init__(self, **tensors):
        super().__init__()
        for name, tensor in tensors.items():
            self.register_parameter(name, nn.Parameter(tensor, tensor.is_floating_point()))


def tensors_of(model):
    return dict(model.named_parameters(remove_duplicate=False)) | dict(
        model.named_buffers(remove_duplicate=False)
    )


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
    """A change to a model, which the code knows as `m`."""

    def change(model):
        names = {"m": model, "nn": nn, "onb": onb, "prune": prune, "torch": torch}
        exec(code, names)
        return names["m"]

    return change


def bytes_held(model):
    """The memory that a deferred model's tensors have already."""
    contents = {contents_of(local_part(x)) for x in tensors_of(model).values()}
    return sum(x.nbytes for x in contents if not x.version)


def described(model):
    """All but the values."""
    tensors = tensors_of(model)
    firsts = {id(x): name for name, x in reversed(tensors.items())}
    return {
        k: (type(x), x.shape, x.dtype, x.requires_grad, firsts[id(x)]) for k, x in tensors.items()
    }


def assert_same_values(model, expected):
    ours = tensors_of(model)
    for name, tensor in tensors_of(expected).items():
        pair = local_part(ours[name]), local_part(tensor)
        torch.testing.assert_close(*pair, rtol=0, atol=0, equal_nan=True, msg=name)


def assert_deferred_alike(build, change=lambda model: model):
    """`change` is made under the patch to the real model, and with no patch to the deferred one."""
    expected, state = patched(lambda: change(build())), torch.get_rng_state()
    model = change(deferred(build))
    assert torch.equal(torch.get_rng_state(), state)
    assert all(x.is_meta for x in tensors_of(model).values())
    assert onb.materialize(model) is model and torch.equal(torch.get_rng_state(), state)
    assert described(model) == described(expected)
    assert_same_values(model, expected)
    return model, expected
