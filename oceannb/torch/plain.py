"""The replacements that fill a plain tensor, as opposed to a `DTensor`, in place.

torch builds `rand`, `dropout` and most of its other random operations from these. A replacement
returns None to leave a call to torch, which then raises its own error or draws its own values.
"""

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
from ..interop.torch_internals import call_torch_kernel
from .dispatch import Replacement

_REFUSALS = TypeError, ValueError, OverflowError  # what oceannb raises for a call it cannot serve


def is_on_our_devices(tensor: Any) -> bool:
    """Whether a tensor is on the CPU, or on a GPU while no CUDA graph is being captured.

    In a CUDA graph, only torch's own kernels can draw afresh at each replay.
    """
    if tensor.is_cuda:
        cuda = sys.modules["torch"].cuda
        return not (cuda.is_initialized() and cuda.is_current_stream_capturing())
    return tensor.is_cpu


def is_dense(tensor: Any) -> bool:
    """Whether a view can describe a tensor: it is strided, and not nested or quantised.

    It need not be contiguous, but may have no more axes than a view.
    """
    is_special = tensor.is_nested or tensor.is_quantized or tensor.ndim > MAX_DIMENSIONS
    return tensor.layout == sys.modules["torch"].strided and not is_special


def generator_for(tensor: Any, generator: Any) -> Any:
    """Return `generator`, or if that is None, torch's default one for the tensor's device."""
    torch = sys.modules["torch"]
    if generator is not None or not tensor.is_cuda:
        return generator or torch.default_generator
    return torch.cuda.default_generators[tensor.device.index]


def source_view(tensor: Any) -> View:
    """Return a view for reading an operation's input, once pending fills of it have ended.

    Autograd has seen the operation already, so it needs no notice of the read.
    """
    view = torch_views.view_of_tensor(tensor, for_reading=True).already_announced()
    pending.begin_read(view)
    return view


def as_varying(tensor: Any) -> Varying:
    """Return a tensor as a parameter's value. It is not copied, and torch finds its extremes."""
    view = source_view(tensor)
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    unbroadcast_shape = [size if stride else min(size, 1) for size, stride in axes]
    unbroadcast = tensor.detach().as_strided(unbroadcast_shape, tensor.stride())
    extremes = tuple([x.item() for x in unbroadcast.aminmax()]) if view.size else ()
    return Varying(view, extremes)


@entry
def fill(
    tensor: Any,
    block: Block | None,
    generator: Any,
    make_recipe: Callable[[DType], Recipe],
    is_left_to_torch: Callable[[], bool],
) -> Any:
    """Fill a tensor by the recipe `make_recipe(dtype)`, and return the tensor.

    Return None, with nothing written and no key taken, to leave the call to torch, as for an empty
    tensor. If oceannb refuses the call, its error is raised, unless the tensor is not dense or
    `is_left_to_torch()` is true.
    """
    if block is None and hasattr(tensor, torch_internals.FLATTENED):
        torch_internals.refuse_flat_shard(tensor)
    try:
        # torch has told autograd of the write.
        view = torch_views.view_of_tensor(tensor).already_announced()
        if 0 in (block.global_shape if block else view.shape):
            return None  # torch draws nothing for it
        recipe = make_recipe(view.dtype)
        if view.dtype.kind == "c":
            view, block = _by_parts(view, block)
        run(recipe.program(view.dtype, view, block), view, block, generator_for(tensor, generator))
    except _REFUSALS:
        if not is_dense(tensor) or is_left_to_torch():
            return None
        raise
    return tensor


def _by_parts(view: View, block: Block | None) -> tuple[View, Block | None]:
    """Return a complex view and its block as real ones, with a last axis for the two parts.

    torch draws real and imaginary parts alike.
    """
    part = dtypes.real_part(view.dtype)
    shape, strides = (*view.shape, 2), (*view.strides, part.itemsize)
    parts = View(view.address, shape, strides, part, view.owner, view.device)
    return parts, block and Block((*block.global_shape, 2), (*block.offset, 0))


def torch_accepts(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Whether torch accepts a call with these tensors' dtypes, and these numbers.

    torch's rules are not copied here. Its kernel is tried on tensors of one element instead. Among
    the keywords, a dtype stands for a tensor.
    """
    torch = sys.modules["torch"]
    signature = [_dtype_to_try(x) if isinstance(x, torch.Tensor) else x for x in arguments]
    return _works_on_one_element(operation, *signature, **keywords)


def _dtype_to_try(tensor: Any) -> Any:
    """Return the dtype that stands for a tensor in a trial on the CPU.

    Some of torch's kernels take half precision only on a GPU, so there it is tried as float32.
    """
    is_half = tensor.is_cuda and tensor.is_floating_point() and tensor.itemsize == 2
    return sys.modules["torch"].float32 if is_half else tensor.dtype


@functools.lru_cache(maxsize=1024)  # every call asks
def _works_on_one_element(operation: Any, *signature: Any, **keywords: Any) -> bool:
    """Try a call whose `signature` is its arguments, with a dtype in the place of each tensor."""
    torch = sys.modules["torch"]

    def example(x: Any) -> Any:
        return torch.ones(1, dtype=x, device="cpu") if isinstance(x, torch.dtype) else x

    named = {name: example(x) for name, x in keywords.items()}
    return not torch_refuses(operation, *map(example, signature), **named)


def torch_refuses(operation: Any, *arguments: Any, **keywords: Any) -> bool:
    """Whether torch's own CPU kernel raises for a call.

    The kernel really runs, so any tensor that it writes to must be a scratch one.
    """
    torch = sys.modules["torch"]
    moved = [x.cpu() if isinstance(x, torch.Tensor) else x for x in arguments]
    try:
        call_torch_kernel(operation, "cpu", *moved, **keywords, generator=torch.Generator())
    except RuntimeError:
        return True
    return False


def _recipe_from_row(row: Distribution, operation: str, dtype: DType, *parameters: Any) -> Recipe:
    """Return the recipe for one of a row's torch operations, with torch's defaults and meanings."""
    values = [*parameters, *torch_internals.defaults_of(operation)[len(parameters) :]]
    if row.kind == "normal" and dtype.kind == "c":
        values[1] *= math.sqrt(0.5)  # each part has half of the variance
    if row.kind == "uniform" and values[0] == values[1]:
        return Constant(values[0])
    return Draw(row, tuple(values))


def _random(dtype: DType, low: int = 0, high: int | None = None) -> Recipe:
    """Return the recipe of `random_`. Without `high`, it goes as far as every integer is exact."""
    if high is None:
        if dtypes.is_float(dtype):
            fraction_bits = float_format(dtype)[0]
            greatest = 2 ** (fraction_bits + 1)
        else:
            greatest = integer_limits(dtype)[1]
        high = greatest + 1
    return whole_numbers(low, high)


RECIPES: dict[str, Callable[..., Recipe]] = {
    **{
        operation: functools.partial(_recipe_from_row, row, operation)
        for row in DISTRIBUTIONS.values()
        for operation in row.torch
    },
    "random_.default": _random,
    "random_.from": _random,
    "random_.to": lambda dtype, high: _random(dtype, 0, high),
}
"""For each in-place operation, a function of the target's dtype and the call's parameters."""


def in_place(
    make_recipe: Callable[..., Recipe],
    operation: Any,
    tensor: Any,
    *parameters: Any,
    generator: Any = None,
    block: Block | None = None,
) -> Any:
    """Run an operation in `RECIPES`. Return the tensor, or None to leave the call to torch.

    With a `block`, the tensor is one rank's shard of a larger draw.
    """
    if not is_on_our_devices(tensor) or not torch_accepts(operation, tensor, *parameters):
        return None
    torch = sys.modules["torch"]
    varies = bool(parameters) and isinstance(parameters[0], torch.Tensor)  # only in `bernoulli_`
    if varies and parameters[0].ndim > tensor.ndim:
        return None  # oceannb would allow extra leading axes of size 1, but torch raises

    def recipe(dtype: DType) -> Recipe:
        values = map(as_varying, parameters) if varies else parameters
        return make_recipe(dtype, *values)

    def is_left_to_torch() -> bool:
        if not varies and _has_no_recipe(make_recipe, tensor.dtype, parameters):
            return True
        if block and varies:
            # Perhaps only this rank's part is bad, and the others would not follow it into torch.
            return False
        scratch = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu"
        )
        return torch_refuses(operation, scratch, *parameters)

    return fill(tensor, block, generator, recipe, is_left_to_torch)


def takes_a_key(
    make_recipe: Callable[..., Recipe], operation: Any, tensor: Any, numbers: Any
) -> bool:
    """Whether `in_place` would draw for a dense tensor that has elements."""
    if _has_no_recipe(make_recipe, tensor.dtype, numbers):
        return False
    return torch_accepts(operation, tensor, *numbers)


def _has_no_recipe(make_recipe: Callable[..., Recipe], torch_dtype: Any, numbers: Any) -> bool:
    """Whether oceannb lacks the dtype, or refuses numbers that are infinite or too large for it."""
    try:
        dtype = dtypes.as_dtype(torch_dtype)
        make_recipe(dtype, *numbers).bind(dtypes.real_part(dtype), (1,))
    except _REFUSALS:
        return True
    return False


def _bernoulli_out(operation: Any, chances: Any, *, out: Any, generator: Any = None) -> Any:
    if not is_on_our_devices(out):
        return None
    return out.resize_(chances.shape).bernoulli_(chances, generator=generator)


def _native_dropout(operation: Any, tensor: Any, *parameters: Any) -> Any:
    """Run torch's CPU kernel on a GPU's tensor, so that the mask is drawn by `bernoulli_`.

    The GPU's kernel draws for itself, which the patch would not see.
    """
    if not tensor.is_cuda or tensor.is_nested:
        return None
    return call_torch_kernel(operation, "cpu", tensor, *parameters)


def _randperm(operation: Any, count: int, *, generator: Any, out: Any) -> Any:
    if not is_on_our_devices(out) or count < 0 or not torch_accepts(operation, 1, out=out.dtype):
        return None

    def is_left_to_torch() -> bool:
        return torch_refuses(operation, count, out=out.new_empty(0, device="cpu"))

    return fill(out.resize_(count), None, generator, lambda dtype: PERMUTATION, is_left_to_torch)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(in_place, make_recipe) for name, make_recipe in RECIPES.items()},
    "bernoulli.out": _bernoulli_out,
    "native_dropout.default": _native_dropout,
    "randperm.generator_out": _randperm,
}
