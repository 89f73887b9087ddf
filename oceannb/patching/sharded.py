"""The replacements for `DTensor`s, which torch would otherwise fill shard by shard."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..engine.recipes import Recipe
from ..interop import dtensors, torch_internals, torch_tensors
from ..interop.torch_dispatch import Replacement
from ..interop.torch_internals import is_fake, local_tensor, own_kernel
from . import plain, recipes
from .filling import is_on_our_devices

# torch's kernels for these allocate like their input, and call an in-place operation.
_BUILT_FROM_IN_PLACE = """
    rand_like.default rand_like.generator randn_like.default randn_like.generator
    randint_like.default randint_like.generator randint_like.Tensor randint_like.Tensor_generator
    randint_like.low_dtype randint_like.low_generator_dtype
    bernoulli.default bernoulli.p native_dropout.default
"""
# Autograd takes these apart, except in inference mode.
_DROPOUTS = ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"]


def _has_values(tensor: Any) -> bool:
    return dtensors.is_dtensor(tensor) and is_on_our_devices(tensor) and not is_fake(tensor)


def _is_partial(tensor: Any) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def _in_place(
    make: Callable[..., Recipe], operation: Any, tensor: Any, *parameters: Any, **keywords: Any
) -> Any:
    if not _has_values(tensor) or _is_partial(tensor):
        return None
    block, local = dtensors.block_of_shard(tensor), local_tensor(tensor)
    parts = [_part_for(tensor, x) if dtensors.is_dtensor(x) else x for x in parameters]
    target = local
    if not torch_tensors.is_plain(type(local)):  # a wrapper, which has no memory of its own
        target = sys.modules["torch"].empty(local.shape, dtype=local.dtype, device=local.device)
    if plain.in_place(make, operation, target, *parts, block=block, **keywords) is None:
        return None
    if target is not local:
        local.copy_(target)
    return _written_back(tensor)


def _constant(operation: Any, tensor: Any, *values: Any) -> Any:
    if not _has_values(tensor) or _is_partial(tensor) or any(map(dtensors.is_dtensor, values)):
        return None
    operation(local_tensor(tensor), *values)
    return _written_back(tensor)


def _written_back(tensor: Any) -> Any:
    """Init code writes through indices, as in `weight[padding].zero_()`, which torch would lose."""
    base = torch_internals.base_of_gathered(tensor)
    if base is None or _is_partial(base):
        return tensor
    torch, local = sys.modules["torch"], local_tensor(base)
    spans = zip(dtensors.block_of_shard(base).offset, local.shape, strict=True)
    with torch.no_grad():
        whole = torch.empty_strided(base.shape, base.stride(), dtype=base.dtype, device=base.device)
        shard = whole[tuple(slice(start, start + size) for start, size in spans)].copy_(local)
        torch_internals.viewed_like(tensor, whole).copy_(tensor.detach().full_tensor())
        local.copy_(shard)
    return tensor


def _part_for(tensor: Any, parameter: Any) -> Any:
    """As a plain tensor that holds at least what this rank's shard reads."""
    is_alike = (parameter.shape, parameter.placements) == (tensor.shape, tensor.placements)
    with sys.modules["torch"].no_grad():
        return (local_tensor(parameter) if is_alike else parameter.detach().full_tensor()).clone()


def _summed(tensor: Any) -> Any:
    """With each `Partial` placement reduced."""
    if not _is_partial(tensor):
        return tensor
    whole = sys.modules["torch.distributed.tensor"].Replicate()
    placements = [whole if placement.is_partial() else placement for placement in tensor.placements]
    return tensor.detach().redistribute(placements=placements)


def _through_in_place(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not _has_values(tensor):
        return None
    return own_kernel(operation, "cpu", _summed(tensor), *args, **kwargs)


def _dropout(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return own_kernel(operation, "cpu", tensor, *args, **kwargs) if _has_values(tensor) else None


def _poisson(operation: Any, rates: Any, generator: Any = None) -> Any:
    if not _has_values(rates):
        return None
    rates = _summed(rates)
    counts = sys.modules["torch"].empty_like(rates)

    def make(dtype: Any) -> Recipe:
        return recipes.poisson(dtype, _part_for(rates, rates))

    return _in_place(make, operation, counts, generator=generator)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(_in_place, make) for name, make in recipes.RECIPES.items()},
    **dict.fromkeys(_BUILT_FROM_IN_PLACE.split(), _through_in_place),
    **{f"{name}{suffix}.default": _dropout for name in _DROPOUTS for suffix in ("", "_")},
    **dict.fromkeys(["zero_.default", "fill_.Scalar", "fill_.Tensor"], _constant),
    "poisson.default": _poisson,
}
