"""The replacements for plain tensors. torch builds its other random operations from these."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from ..core import dtypes
from ..core.shapes import Block
from ..distributions.indices import PERMUTATION
from ..engine.recipes import Recipe
from . import recipes
from .dispatch import Replacement
from .filling import REFUSALS, fill, is_on_our_devices, torch_accepts, torch_refuses
from .internals import own_kernel


def in_place(
    make: Callable[..., Recipe],
    operation: Any,
    tensor: Any,
    *parameters: Any,
    generator: Any = None,
    block: Block | None = None,
) -> Any:
    if not is_on_our_devices(tensor) or not torch_accepts(operation, tensor, *parameters):
        return None
    torch = sys.modules["torch"]
    varies = bool(parameters) and isinstance(parameters[0], torch.Tensor)
    if varies:
        parameters = (parameters[0].detach(),)
        if parameters[0].ndim > tensor.ndim:
            return None  # oceannb lets spare axes of size 1 lead, and torch raises

    def is_torchs() -> bool:
        if not varies and _has_no_recipe(make, tensor.dtype, parameters):
            return True
        if block and varies:  # only this rank may have met it, so the others cannot join in
            return False
        scratch = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu"
        )
        return torch_refuses(operation, scratch, *parameters)

    return fill(tensor, block, generator, make, parameters, is_torchs)


def _has_no_recipe(make: Callable[..., Recipe], torch_dtype: Any, numbers: Any) -> bool:
    """For a dtype that oceannb lacks, or numbers that are infinite or more than the dtype holds."""
    try:
        dtype = dtypes.as_dtype(torch_dtype)
        make(dtype, *numbers).bind(dtypes.real_part(dtype), (1,))
    except REFUSALS:
        return True
    return False


def _bernoulli_out(operation: Any, chances: Any, *, out: Any, generator: Any = None) -> Any:
    if not is_on_our_devices(out):
        return None
    return out.resize_(chances.shape).bernoulli_(chances, generator=generator)


def _native_dropout(operation: Any, tensor: Any, *parameters: Any) -> Any:
    """The CPU's kernel calls `bernoulli_`, where the GPU's draws for itself."""
    is_dense = tensor.is_cuda and not tensor.is_nested
    return own_kernel(operation, "cpu", tensor, *parameters) if is_dense else None


def _poisson(operation: Any, rates: Any, generator: Any = None) -> Any:
    if not is_on_our_devices(rates) or not torch_accepts(operation, rates):
        return None
    counts, is_torchs = rates.new_empty(rates.shape), lambda: torch_refuses(operation, rates)
    return fill(counts, None, generator, recipes.poisson, [rates.detach()], is_torchs)


def _randperm(operation: Any, count: int, *, generator: Any, out: Any) -> Any:
    if not is_on_our_devices(out) or count < 0 or not torch_accepts(operation, 1, out=out.dtype):
        return None

    def is_torchs() -> bool:
        return torch_refuses(operation, count, out=out.new_empty(0, device="cpu"))

    return fill(out.resize_(count), None, generator, lambda dtype: PERMUTATION, [], is_torchs)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(in_place, make) for name, make in recipes.RECIPES.items()},
    "bernoulli.out": _bernoulli_out,
    "native_dropout.default": _native_dropout,
    "poisson.default": _poisson,
    "randperm.generator_out": _randperm,
}
