"""The replacements for `DTensor`s, which torch would otherwise fill shard by shard.

Each rank gets its shard of the values that one process would write. A replacement returns None to
leave a call to torch.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..core.shapes import Block
from ..engine.recipes import Recipe
from ..interop import dtensors, gathered, torch_internals, torch_views
from ..interop.torch_internals import call_torch_kernel, is_fake, local_tensor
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
# Autograd decomposes these, except in inference mode.
_DROPOUTS = ["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"]
_GRADIENTS = "_standard_gamma_grad.default", "_dirichlet_grad.default"


def handle(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run an operation on `DTensor`s: one that is replaced, or any that writes or returns a view.

    A view may be a gathered copy. So views are noted, and a write to one is copied to its base.
    """
    if operation.is_view and is_composite(operation):  # such as reshape, which may return a copy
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
    """Let torch take a view, or a list of them, and note how each can be taken again."""

    def take_again(index: int | None, base: Any) -> Any:
        again = operation(base, *args, **kwargs)
        return again if index is None else again[index]

    result = unhandled(operation, tensor, *args, **kwargs)
    views: Any = enumerate(result) if isinstance(result, list | tuple) else [(None, result)]
    for index, view in views:
        if dtensors.is_dtensor(view) and dtensors.is_dtensor(tensor):
            gathered.note_view(view, tensor, functools.partial(take_again, index))
    return result


def _is_real_dtensor(tensor: Any) -> bool:
    """Whether this is a `DTensor` on one of our devices, and not a tracer's fake."""
    return dtensors.is_dtensor(tensor) and is_on_our_devices(tensor) and not is_fake(tensor)


def _is_partial(tensor: Any) -> bool:
    return any(placement.is_partial() for placement in tensor.placements)


def _reduced_placements(tensor: Any) -> list[Any]:
    """Return the tensor's placements, with `Replicate` in the place of each `Partial`."""
    replicate = sys.modules["torch.distributed.tensor"].Replicate()
    return [replicate if placement.is_partial() else placement for placement in tensor.placements]


@contextlib.contextmanager
def overwriting(tensor: Any) -> Iterator[tuple[Any, Block]]:
    """Yield this rank's shard of a `DTensor`, and its block, for the caller to overwrite.

    Under a `Partial` placement, several ranks write the same values. If those are to be summed,
    only the first rank keeps them, and the others' shards are zeroed afterwards.
    """
    partial_type = sys.modules["torch.distributed.tensor"].Partial
    local = local_tensor(tensor)
    partials = {axis: p for axis, p in enumerate(tensor.placements) if p.is_partial()}
    if any(type(p) is not partial_type or p.reduce_op == "product" for p in partials.values()):
        raise ValueError(f"cannot fill a DTensor placed as {tensor.placements!r}")
    placed = (
        torch_internals.without_autograd(tensor, _reduced_placements(tensor))
        if partials
        else tensor
    )
    yield local, dtensors.block_of_shard(placed)
    coordinate = tensor.device_mesh.get_coordinate()  # None for a rank outside the mesh
    if coordinate and any(
        p.reduce_op == "sum" and coordinate[axis] > 0 for axis, p in partials.items()
    ):
        local.zero_()


def _in_place(
    make_recipe: Callable[..., Recipe],
    operation: Any,
    tensor: Any,
    *parameters: Any,
    **keywords: Any,
) -> Any:
    """Run one of `plain.RECIPES` on this rank's shard, as a block of the whole."""
    if not _is_real_dtensor(tensor):
        return None
    torch = sys.modules["torch"]
    parts = [_local_parameter(tensor, x) if dtensors.is_dtensor(x) else x for x in parameters]
    with overwriting(tensor) as (local, block):
        target = local
        if not torch_views.is_base_tensor_type(type(local)):
            # The shard is a wrapper, which has no memory of its own.
            target = torch.empty(local.shape, dtype=local.dtype, device=local.device)
        if plain.in_place(make_recipe, operation, target, *parts, block=block, **keywords) is None:
            _refuse(operation, tensor, parts)
        if target is not local:
            local.copy_(target)
    return tensor


def _refuse(operation: Any, tensor: Any, parameters: list[Any]) -> None:
    """Raise for a call that one process would leave to torch, unless the tensor is empty.

    Here torch would draw each shard by itself, and the values would depend on the sharding.
    """
    torch = sys.modules["torch"]
    if not any(map(torch.is_tensor, parameters)):  # torch's own error goes first, if it has one
        scratch = torch.empty(min(1, tensor.numel()), dtype=tensor.dtype, device="cpu")
        call_torch_kernel(operation, "cpu", scratch, *parameters, generator=torch.Generator())
    if tensor.numel():
        raise ValueError(
            f"oceannb has no {operation} for {tensor.dtype} with these parameters, "
            "and torch's would depend on how the DTensor is sharded"
        )


def cut(whole: Any, local: Any, block: Block) -> Any:
    """Return the part of the plain tensor `whole` that the shard `local` covers, at `block`."""
    if not local.numel():  # outside the mesh, an empty shard may have another number of axes
        return local
    spans = zip(block.offset, local.shape, strict=True)
    return whole[tuple(slice(start, start + size) for start, size in spans)]


def _constant(operation: Any, tensor: Any, *values: Any) -> Any:
    """Run `zero_` or `fill_` straight on this rank's shard."""
    if not _is_real_dtensor(tensor) or _is_partial(tensor) or any(map(dtensors.is_dtensor, values)):
        return None
    operation(local_tensor(tensor), *values)
    return tensor


def _copy(operation: Any, tensor: Any, source: Any, *args: Any) -> Any:
    """Copy this rank's part of a plain source, which must be the whole, and alike on all ranks."""
    if not _is_real_dtensor(tensor) or dtensors.is_dtensor(source):
        return None
    if source.requires_grad and sys.modules["torch"].is_grad_enabled():
        return None  # its gradient would be a DTensor, so torch's error stands
    whole = source.expand(tensor.shape)
    with overwriting(tensor) as (local, block):
        operation(local, cut(whole, local, block), *args)
    return tensor


def _eye(operation: Any, *sizes: int, out: Any) -> Any:
    """Write this rank's shard of an identity matrix. torch would make it as large as the whole."""
    if not _is_real_dtensor(out):
        return None
    if out.shape != (sizes[0], sizes[-1]):
        raise ValueError(f"a DTensor of shape {tuple(out.shape)} cannot be resized for eye{sizes}")
    with overwriting(out) as (local, block):
        if local.numel():
            local.zero_().diagonal(block.offset[0] - block.offset[1]).fill_(1)
    return out


def _bernoulli_out(operation: Any, chances: Any, *, out: Any, generator: Any = None) -> Any:
    if not _is_real_dtensor(out):
        return None
    if out.shape != chances.shape:
        raise ValueError(f"a DTensor of shape {tuple(out.shape)} cannot be resized for bernoulli")
    return out.bernoulli_(chances, generator=generator)


def _local_parameter(tensor: Any, parameter: Any) -> Any:
    """Return a `DTensor` parameter as a plain tensor, with at least what `tensor`'s shard reads."""
    is_alike = (parameter.shape, parameter.placements) == (tensor.shape, tensor.placements)
    parameter = torch_internals.without_autograd(parameter)
    is_local = is_alike and not _is_partial(parameter)
    return (local_tensor(parameter) if is_local else parameter.full_tensor()).clone()


def _reduced(tensor: Any) -> Any:
    """Return the tensor with each `Partial` placement reduced across its ranks."""
    if not _is_partial(tensor):
        return tensor
    return tensor.detach().redistribute(placements=_reduced_placements(tensor))


def _truth_value(operation: Any, tensor: Any) -> bool | None:
    """Return the truth of a whole boolean `DTensor`, where torch would answer from one shard alone.

    `trunc_normal_` needs this, since it draws again while `mask.any()`.
    """
    if not _is_real_dtensor(tensor) or tensor.dtype != sys.modules["torch"].bool:
        return None
    return bool(tensor.full_tensor())


def _bitwise_or(operation: Any, *masks: Any) -> Any:
    """Run `a | b`, which reaches a handler only in inference mode.

    There torch takes `__or__` to be in place, and would return the first mask.
    """
    return operation.decompose(*masks)


def _through_in_place(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Run torch's CPU kernel on the `DTensor` itself, so that its in-place draw comes back here."""
    if not _is_real_dtensor(tensor):
        return None
    return call_torch_kernel(operation, "cpu", _reduced(tensor), *args, **kwargs)


def _dropout(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """Decompose a dropout as autograd would, so that the draw of its mask comes back here."""
    if not _is_real_dtensor(tensor):
        return None
    return call_torch_kernel(operation, "cpu", tensor, *args, **kwargs)


def _drawn_from(
    sample: Replacement,
    is_by_row: bool,
    operation: Any,
    *args: Any,
    out: Any = None,
    **kwargs: Any,
) -> Any:
    """Draw a new `DTensor` from tensors of parameters, placed like the first `DTensor` among them.

    `sample` is the replacement for plain tensors, and gets this rank's part of each parameter.
    With `is_by_row` it needs whole rows, so the last axis is gathered first.
    """
    torch, api = sys.modules["torch"], sys.modules["torch.distributed.tensor"]
    tensors = list(filter(torch.is_tensor, args))
    first = next(filter(dtensors.is_dtensor, [*tensors, out]))
    if not _is_real_dtensor(first):
        return None

    # The template has the shape and the placements that every parameter is brought to.
    shape = torch.broadcast_shapes(*[x.shape for x in tensors])
    template = torch_internals.without_autograd(_reduced(first)).expand(shape)
    if is_by_row:
        template = _with_whole_rows(template)
    is_in_mesh = template.device_mesh.get_coordinate() is not None
    block = dtensors.block_of_shard(template) if is_in_mesh and template.numel() else None

    parts = [_local_part(x, template) if torch.is_tensor(x) else x for x in args]
    name_without_out = operation.__name__.replace("_out", "").replace(".out", ".default")
    functional = torch_internals.aten(name_without_out)
    local = sample(functional, *parts, block=block, **kwargs)
    if local is None:  # torch raises its error, or returns an empty tensor
        local = call_torch_kernel(functional, template.device.type, *parts, **kwargs)

    result_shape = (*shape[:-1], local.shape[-1]) if is_by_row else shape
    meta = torch.empty(result_shape, device="meta")  # for the strides of a contiguous whole
    result = api.DTensor.from_local(
        local, template.device_mesh, template.placements, shape=meta.shape, stride=meta.stride()
    )
    return result if out is None else out.copy_(result)


def _with_whole_rows(dtensor: Any) -> Any:
    """Return a `DTensor` whose last axis is not sharded, by gathering it if it is."""
    api = sys.modules["torch.distributed.tensor"]
    mesh_axes = dtensors.cuts_of(dtensor).get(dtensor.ndim - 1)
    if not mesh_axes:
        return dtensor
    placements = [
        api.Replicate() if mesh_axis in mesh_axes else placement
        for mesh_axis, placement in enumerate(dtensor.placements)
    ]
    return dtensor.redistribute(placements=placements)


def _local_part(parameter: Any, template: Any) -> Any:
    """Broadcast a tensor or a `DTensor` to `template`, and return the part under its shard."""
    shape, shard = template.shape, local_tensor(template)
    if template.device_mesh.get_coordinate() is None:
        # This rank is outside the mesh. Any row will do, to keep its generator in step.
        return shard.new_ones(shape[-1:], dtype=parameter.dtype)
    if dtensors.is_dtensor(parameter):
        broadcast = torch_internals.without_autograd(parameter).expand(shape)
        placed = broadcast.redistribute(placements=template.placements)
        return local_tensor(placed).clone()  # cloning also waits for a collective
    return cut(parameter.expand(shape), shard, dtensors.block_of_shard(template))


def _gradient(operation: Any, *tensors: Any, block: Block | None) -> Any:
    """Run one of `_GRADIENTS` on local parts. They are elementwise, but torch cannot shard them."""
    return operation(*tensors)


REPLACEMENTS: dict[str, Replacement] = {
    **{
        name: functools.partial(_in_place, make_recipe)
        for name, make_recipe in plain.RECIPES.items()
    },
    **dict.fromkeys(_BUILT_FROM_IN_PLACE.split(), _through_in_place),
    **{f"{name}{suffix}.default": _dropout for name in _DROPOUTS for suffix in ("", "_")},
    **dict.fromkeys(["zero_.default", "fill_.Scalar", "fill_.Tensor"], _constant),
    **dict.fromkeys(["eye.out", "eye.m_out"], _eye),
    **dict.fromkeys(["_local_scalar_dense.default", "is_nonzero.default"], _truth_value),
    "__or__.Tensor": _bitwise_or,
    "bernoulli.out": _bernoulli_out,
    "copy_.default": _copy,
    **{name: functools.partial(_drawn_from, f, False) for name, f in sampling.BY_ELEMENT.items()},
    **{name: functools.partial(_drawn_from, f, True) for name, f in sampling.BY_ROW.items()},
    **dict.fromkeys(_GRADIENTS, functools.partial(_drawn_from, _gradient, False)),
}
