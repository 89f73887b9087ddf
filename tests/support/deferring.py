"""Deferred models, beside the patched constructor's."""

import numpy as np
import torch
from torch import nn

import oceannb as onb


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
        torch.testing.assert_close(ours[name], tensor, rtol=0, atol=0, equal_nan=True, msg=name)


def assert_deferred_alike(build):
    expected, state = patched(build), torch.get_rng_state()
    model = deferred(build)
    assert torch.equal(torch.get_rng_state(), state)
    assert all(x.is_meta for x in tensors_of(model).values())
    assert onb.materialize(model) is model and torch.equal(torch.get_rng_state(), state)
    assert described(model) == described(expected)
    assert_same_values(model, expected)
    return model, expected
