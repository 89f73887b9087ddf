"""The replacements for `DTensor`s, which torch would otherwise fill shard by shard."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..core.shapes import Block
from ..engine.recipes import Recipe
from ..interop import dtensors, gathered, torch_internals, torch_views
from ..interop.torch_internals import is_fake, local_tensor, own_kernel
from . import plain, sampling
from .dispatch import Replacement, is_composite, unhandled
from .plain import is_on_our_devices

# torch's kernels for these allocate like their input, and call an in-place operation.
_BUILT_FROM_IN_PLACE = """
    rand_like.default rand_like.generator randn_like.default randn_like.generator
    randint_like.default randint_like.generator randint_like.Tensor randint_like.Tensor_generator
    randint_like.low_dtype randint_like.low_generator_dtype
    bernoulli.default bernoulli.p native_dropout.default
"""
# Autograd takes these apart, except in inference mode.
_DROPOUTS = ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"]
_GRADIENTS = "_standard_gamma_grad.default", "_dirichlet_grad.default"


def handle(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Takes the operations that are replaced, and all that give a view or write."""
    if operation.is_view and is_composite(operation):  # such as reshape, which may give a copy
        return operation.decompose(*args, **kwargs)
    if operation.is_view or sys.modules["torch"].Tag.inplace_view in operation.tags:
        return _view(operation, *args, **kwargs)
    targets = list(filter(dtensors.is_dtensor, torch_internals.written_by(operation, args, kwargs)))
    for target in targets:
        gathered.refresh(target)
    replacement = REPLACEMENTS.get(operation.__name__)
    result = replacement(operation, *args, **kwargs) if replacement else None
    if result is None:
        result = unhandled(operation, *args, **kwargs)
    for target in targets:
        gathered.write_back(target)
    return result


def _view(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    def view(index: int | None, base: Any) -> Any:
        again = operation(base, *args, **kwargs)
        return again if index is None else again[index]

    result = unhandled(operation, tensor, *args, **kwargs)
    parts: Any = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
    for index, part in parts:
        if dtensors.is_dtensor(part) and dtensors.is_dtensor(tensor):
            gathered.note_view(part, tensor, functools.partial(view, index))
    return result


def _has_values(tensor: Any) -> bool:
    return dtensors.is_dtensor(tensor) and is_on_our_devices(tensor) and not is_fake(tensor)


def _is_partial(tensor: Any) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def _without_partial(tensor: Any) -> list[Any]:
    whole = sys.modules["torch.distributed.tensor"].Replicate()
    return [whole if placement.is_partial() else placement for placement in tensor.placements]


@contextlib.contextmanager
def overwriting(tensor: Any) -> Iterator[tuple[Any, Block]]:
    """The local shard, and where it lies. Of ranks whose shards are summed, the first keeps it."""
    kind, local = sys.modules["torch.distributed.tensor"].Partial, local_tensor(tensor)
    partials = {axis: p for axis, p in enumerate(tensor.placements) if p.is_partial()}
    if any(type(p) is not kind or p.reduce_op == "product" for p in partials.values()):
        raise ValueError(f"cannot fill a DTensor placed as {tensor.placements!r}")
    placed = torch_internals.unrecorded(tensor, _without_partial(tensor)) if partials else tensor
    yield local, dtensors.block_of_shard(placed)
    place = tensor.device_mesh.get_coordinate()
    if place and any(place[axis] and p.reduce_op == "sum" for axis, p in partials.items()):
        local.zero_()


def _in_place(
    make: Callable[..., Recipe], operation: Any, tensor: Any, *parameters: Any, **keywords: Any
) -> Any:
    if not _has_values(tensor):
        return None
    torch = sys.modules["torch"]
    parts = [_part_for(tensor, x) if dtensors.is_dtensor(x) else x for x in parameters]
    with overwriting(tensor) as (local, block):
        target = local
        if not torch_views.is_plain(type(local)):  # a wrapper, which has no memory of its own
            target = torch.empty(local.shape, dtype=local.dtype, device=local.device)
        if plain.in_place(make, operation, target, *parts, block=block, **keywords) is None:
            _refuse(operation, tensor, parts)
        if target is not local:
            local.copy_(target)
    return tensor


def _refuse(operation: Any, tensor: Any, parameters: list[Any]) -> None:
    """One process would leave this call to torch, whose shards would not be those of the whole."""
    torch = sys.modules["torch"]
    if not any(map(torch.is_tensor, parameters)):  # torch's own error goes first, if it has one
        scratch = torch.empty(min(1, tensor.numel()), dtype=tensor.dtype, device="cpu")
        own_kernel(operation, "cpu", scratch, *parameters, generator=torch.Generator())
    if tensor.numel():
        raise ValueError(
            f"oceannb has no {operation} for {tensor.dtype} with these parameters, "
            "and torch's would depend on how the DTensor is sharded"
        )


def cut(whole: Any, local: Any, block: Block) -> Any:
    if not local.numel():  # which, off the mesh, has another number of axes
        return local
    spans = zip(block.offset, local.shape, strict=True)
    return whole[tuple(slice(start, start + size) for start, size in spans)]


def _constant(operation: Any, tensor: Any, *values: Any) -> Any:
    if not _has_values(tensor) or _is_partial(tensor) or any(map(dtensors.is_dtensor, values)):
        return None
    operation(local_tensor(tensor), *values)
    return tensor


def _copy(operation: Any, tensor: Any, source: Any, *args: Any) -> Any:
    """A plain source is taken to be the whole, and the same on all ranks."""
    if not _has_values(tensor) or dtensors.is_dtensor(source):
        return None
    if source.requires_grad and sys.modules["torch"].is_grad_enabled():
        return None  # its gradient would be a DTensor, so torch's error stands
    whole = source.expand(tensor.shape)
    with overwriting(tensor) as (local, block):
        operation(local, cut(whole, local, block), *args)
    return tensor


def _eye(operation: Any, *sizes: int, out: Any) -> Any:
    """torch would make each shard as large as the whole."""
    if not _has_values(out):
        return None
    if out.shape != (sizes[0], sizes[-1]):
        raise ValueError(f"a DTensor of shape {tuple(out.shape)} cannot be resized for eye{sizes}")
    with overwriting(out) as (local, block):
        if local.numel():
            local.zero_().diagonal(block.offset[0] - block.offset[1]).fill_(1)
    return out


def _bernoulli_out(operation: Any, chances: Any, *, out: Any, generator: Any = None) -> Any:
    if not _has_values(out):
        return None
    if out.shape != chances.shape:
        raise ValueError(f"a DTensor of shape {tuple(out.shape)} cannot be resized for bernoulli")
    return out.bernoulli_(chances, generator=generator)


def _part_for(tensor: Any, parameter: Any) -> Any:
    """As a plain tensor that holds at least what this rank's shard reads."""
    is_alike = (parameter.shape, parameter.placements) == (tensor.shape, tensor.placements)
    parameter = torch_internals.unrecorded(parameter)
    is_local = is_alike and not _is_partial(parameter)
    return (local_tensor(parameter) if is_local else parameter.full_tensor()).clone()


def _summed(tensor: Any) -> Any:
    """With each `Partial` placement reduced."""
    if not _is_partial(tensor):
        return tensor
    return tensor.detach().redistribute(placements=_without_partial(tensor))


def _truth(operation: Any, tensor: Any) -> bool | None:
    """`trunc_normal_` draws again while `mask.any()`, which torch answers from one shard alone."""
    if not _has_values(tensor) or tensor.dtype != sys.modules["torch"].bool:
        return None
    return bool(tensor.full_tensor())


def _either(operation: Any, *masks: Any) -> Any:
    """Met in inference mode, where torch takes `__or__` to be in place and gives the first mask."""
    return operation.decompose(*masks)


def _through_in_place(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not _has_values(tensor):
        return None
    return own_kernel(operation, "cpu", _summed(tensor), *args, **kwargs)


def _dropout(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    return own_kernel(operation, "cpu", tensor, *args, **kwargs) if _has_values(tensor) else None


def _drawn_from(
    function: Replacement,
    is_by_row: bool,
    operation: Any,
    *args: Any,
    out: Any = None,
    **kwargs: Any,
) -> Any:
    """A new tensor from tensors of parameters, placed like the first `DTensor` among them."""
    torch, api = sys.modules["torch"], sys.modules["torch.distributed.tensor"]
    tensors = list(filter(torch.is_tensor, args))
    first = next(filter(dtensors.is_dtensor, [*tensors, out]))
    if not _has_values(first):
        return None
    shape = torch.broadcast_shapes(*[x.shape for x in tensors])
    like = torch_internals.unrecorded(_summed(first)).expand(shape)
    if is_by_row and (cuts := dtensors.cuts_of(like).get(like.ndim - 1)):
        whole_rows = [api.Replicate() if k in cuts else x for k, x in enumerate(like.placements)]
        like = like.redistribute(placements=whole_rows)
    is_held_here = like.device_mesh.get_coordinate() is not None
    block = dtensors.block_of_shard(like) if is_held_here and like.numel() else None

    def part(x: Any) -> Any:
        if not is_held_here:  # any row will do, to keep this rank's generator in step
            return local_tensor(like).new_ones(shape[-1:], dtype=x.dtype)
        if dtensors.is_dtensor(x):
            x = torch_internals.unrecorded(x).expand(shape).redistribute(placements=like.placements)
            return local_tensor(x).clone()  # which also waits for a collective
        return cut(x.expand(shape), local_tensor(like), dtensors.block_of_shard(like))

    parts = [part(x) if torch.is_tensor(x) else x for x in args]
    functional = torch_internals.aten(
        operation.__name__.replace("_out", "").replace(".out", ".default")
    )
    local = function(functional, *parts, block=block, **kwargs)
    if local is None:
        local = own_kernel(functional, like.device.type, *parts, **kwargs)  # an error, or empty
    meta = torch.empty((*shape[:-1], local.shape[-1]) if is_by_row else shape, device="meta")
    place = {"shape": meta.shape, "stride": meta.stride()}
    result = api.DTensor.from_local(local, like.device_mesh, like.placements, **place)
    return result if out is None else out.copy_(result)


def _gradient(operation: Any, *tensors: Any, block: Block | None) -> Any:
    """torch has no rule for these, which work element by element."""
    return operation(*tensors)


REPLACEMENTS: dict[str, Replacement] = {
    **{name: functools.partial(_in_place, make) for name, make in plain.RECIPES.items()},
    **dict.fromkeys(_BUILT_FROM_IN_PLACE.split(), _through_in_place),
    **{f"{name}{suffix}.default": _dropout for name in _DROPOUTS for suffix in ("", "_")},
    **dict.fromkeys(["zero_.default", "fill_.Scalar", "fill_.Tensor"], _constant),
    **dict.fromkeys(["eye.out", "eye.m_out"], _eye),
    **dict.fromkeys(["_local_scalar_dense.default", "is_nonzero.default"], _truth),
    "__or__.Tensor": _either,
    "bernoulli.out": _bernoulli_out,
    "copy_.default": _copy,
    **{name: functools.partial(_drawn_from, f, False) for name, f in sampling.BY_ELEMENT.items()},
    **{name: functools.partial(_drawn_from, f, True) for name, f in sampling.BY_ROW.items()},
    **dict.fromkeys(_GRADIENTS, functools.partial(_drawn_from, _gradient, False)),
}
