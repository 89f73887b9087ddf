"""The replacements for plain tensors. torch builds its other random operations from these."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from ..core import dtypes
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.rounding import float_format, integer_limits
from ..core.shapes import MAX_DIMENSIONS, Block
from ..core.view import View
from ..distributions.draws import Draw
from ..distributions.indices import PERMUTATION, whole_numbers
from ..distributions.parameters import Varying
from ..distributions.table import DISTRIBUTIONS, Distribution
from ..engine import pending
from ..engine.calls import run
from ..engine.recipes import Constant, Recipe
from ..interop import torch_internals, torch_views
from ..interop.torch_internals import own_kernel
from .dispatch import Replacement

REFUSALS = TypeError, ValueError, OverflowError


def is_on_our_devices(tensor: Any) -> bool:
    """In a CUDA graph, only torch's own kernels can draw afresh at each replay."""
    if tensor.is_cuda:
        cuda = sys.modules["torch"].cuda
        return not (cuda.is_initialized() and cuda.is_current_stream_capturing())
    return tensor.is_cpu


def is_dense(tensor: Any) -> bool:
    is_special = tensor.is_nested or tensor.is_quantized or tensor.ndim > MAX_DIMENSIONS
    return tensor.layout == sys.modules["torch"].strided and not is_special


def generator_for(tensor: Any, given: Any) -> Any:
    torch = sys.modules["torch"]
    if given is not None or not tensor.is_cuda:
        return given or torch.default_generator
    return torch.cuda.default_generators[tensor.device.index]


def source_view(tensor: Any) -> View:
    """Autograd has seen the operation, so it may be read."""
    view = torch_views.view_of_tensor(tensor, for_reading=True).already_announced()
    pending.begin_read(view)
    return view


def as_varying(tensor: Any) -> Varying:
    """A parameter, which is checked where it is, and not copied."""
    view, sizes = source_view(tensor), zip(tensor.shape, tensor.stride(), strict=True)
    own = tensor.detach().as_strided(
        [n if step else min(n, 1) for n, step in sizes], tensor.stride()
    )
    return Varying(view, tuple([x.item() for x in own.aminmax()]) if view.size else ())


@entry
def fill(
    tensor: Any,
    block: Block | None,
    generator: Any,
    make: Callable[[DType], Recipe],
    is_left_to_torch: Callable[[], bool],
) -> Any:
    """Gives the tensor, or None with nothing written and no key taken.

    What oceannb refuses is an error, unless `is_left_to_torch` then says that the call is left to torch.
    """
    if block is None and hasattr(tensor, torch_internals.FLATTENED):
        torch_internals.refuse_flat_shard(tensor)
    try:
        view = torch_views.view_of_tensor(
            tensor
        ).already_announced()  # torch has told autograd of the write
        if 0 in (block.global_shape if block else view.shape):
            return None  # torch draws nothing for it
        recipe = make(view.dtype)
        if view.dtype.kind == "c":
            view, block = _by_parts(view, block)
        run(recipe.program(view.dtype, view, block), view, block, generator_for(tensor, generator))
    except REFUSALS:
        if not is_dense(tensor) or is_left_to_torch():
            return None
        raise
    return tensor


def _by_parts(view: View, block: Block | None) -> tuple[View, Block | None]:
    """torch draws real and imaginary parts alike."""
    part = dtypes.real_part(view.dtype)
    shape, strides = (*view.shape, 2), (*view.strides, part.itemsize)
    parts = View(view.address, shape, strides, part, view.owner, view.device)
    return parts, block and Block((*block.global_shape, 2), (*block.offset, 0))


def torch_accepts(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Whether torch takes these dtypes and numbers. Its rules are tried, so as not to be copied."""
    torch = sys.modules["torch"]
    signature = [_as_on_the_cpu(x) if isinstance(x, torch.Tensor) else x for x in arguments]
    return _works_on_one_element(operation, *signature, **keywords)


def _as_on_the_cpu(tensor: Any) -> Any:
    """Its dtype. Some of torch's kernels take half precision on a card alone."""
    is_half = tensor.is_cuda and tensor.is_floating_point() and tensor.itemsize == 2
    return sys.modules["torch"].float32 if is_half else tensor.dtype


@functools.lru_cache(maxsize=1024)
def _works_on_one_element(operation: Any, *signature: Any, **keywords: Any) -> bool:
    torch = sys.modules["torch"]

    def example(x: Any) -> Any:
        return torch.ones(1, dtype=x, device="cpu") if isinstance(x, torch.dtype) else x

    named = {name: example(x) for name, x in keywords.items()}
    return not torch_refuses(operation, *map(example, signature), **named)


def torch_refuses(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Tries torch's own kernel, on the CPU. What that writes to must be a scratch tensor."""
    torch = sys.modules["torch"]
    moved = [x.cpu() if isinstance(x, torch.Tensor) else x for x in arguments]
    try:
        own_kernel(operation, "cpu", *moved, **keywords, generator=torch.Generator())
    except RuntimeError:
        return True
    return False


def _drawn(row: Distribution, operation: str, dtype: DType, *given: Any) -> Recipe:
    values = [*given, *torch_internals.defaults_of(operation)[len(given) :]]
    if row.kind == "normal" and dtype.kind == "c":
        values[1] *= math.sqrt(0.5)
    if row.kind == "uniform" and values[0] == values[1]:
        return Constant(values[0])
    return Draw(row, tuple(values))


def _random(dtype: DType, low: int = 0, high: int | None = None) -> Recipe:
    """Without `high`, as far as the dtype holds every integer."""
    if high is None and dtypes.is_float(dtype):
        high = 2 ** (float_format(dtype)[0] + 1) + 1
    return whole_numbers(low, integer_limits(dtype)[1] + 1 if high is None else high)


RECIPES: dict[str, Callable[..., Recipe]] = {
    **{
        operation: functools.partial(_drawn, row, operation)
        for row in DISTRIBUTIONS.values()
        for operation in row.torch
    },
    "random_.default": _random,
    "random_.from": _random,
    "random_.to": lambda dtype, high: _random(dtype, 0, high),
}
"""Each takes the target's dtype, and then the parameters that the operation was given."""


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
    if varies and parameters[0].ndim > tensor.ndim:
        return None  # oceannb lets spare axes of size 1 lead, and torch raises

    def recipe(dtype: DType) -> Recipe:
        return make(dtype, *map(as_varying, parameters) if varies else parameters)

    def is_left_to_torch() -> bool:
        if not varies and _has_no_recipe(make, tensor.dtype, parameters):
            return True
        if block and varies:  # only this rank may have met it, so the others cannot join in
            return False
        scratch = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu"
        )
        return torch_refuses(operation, scratch, *parameters)

    return fill(tensor, block, generator, recipe, is_left_to_torch)


def takes_a_key(make: Callable[..., Recipe], operation: Any, tensor: Any, numbers: Any) -> bool:
    """Whether `in_place` would draw for a dense tensor that has elements."""
    is_left_to_torch = _has_no_recipe(make, tensor.dtype, numbers)
    return not is_left_to_torch and torch_accepts(operation, tensor, *numbers)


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


def _randperm(operation: Any, count: int, *, generator: Any, out: Any) -> Any:
    if not is_on_our_devices(out) or count < 0 or not torch_accepts(operation, 1, out=out.dtype):
        return None

    def is_left_to_torch() -> bool:
        return torch_refuses(operation, count, out=out.new_empty(0, device="cpu"))

    return fill(out.resize_(count), None, generator, lambda dtype: PERMUTATION, is_left_to_torch)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(in_place, make) for name, make in RECIPES.items()},
    "bernoulli.out": _bernoulli_out,
    "native_dropout.default": _native_dropout,
    "randperm.generator_out": _randperm,
}
