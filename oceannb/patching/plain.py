"""The replacements for plain tensors. torch builds its other random operations from these."""

import functools
from collections.abc import Callable
from typing import Any

from ..core.shapes import Block
from ..engine.recipes import Recipe
from ..fillers.indices import PERMUTATION
from ..interop.torch_dispatch import Replacement
from ..interop.torch_internals import own_kernel
from . import recipes
from .filling import fill, is_on_our_devices, torch_accepts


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
    if parameters and getattr(parameters[0], "ndim", 0) > tensor.ndim:
        return None  # oceannb lets spare axes of size 1 lead, and torch does not
    return fill(tensor, block, generator, make, *parameters)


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
    return fill(rates.new_empty(rates.shape), None, generator, recipes.poisson, rates)


def _randperm(operation: Any, count: int, *, generator: Any, out: Any) -> Any:
    if not is_on_our_devices(out) or count < 0 or not torch_accepts(operation, 1, out=out.dtype):
        return None
    return fill(out.resize_(count), None, generator, lambda dtype: PERMUTATION)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(in_place, make) for name, make in recipes.RECIPES.items()},
    "bernoulli.out": _bernoulli_out,
    "native_dropout.default": _native_dropout,
    "poisson.default": _poisson,
    "randperm.generator_out": _randperm,
}
