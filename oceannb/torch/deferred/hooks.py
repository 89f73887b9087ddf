"""The private names of torch that deferred initialisation needs, each behind a name of ours.

A new release of torch may change any of these, so no other module here uses them.
"""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ...core.entry import hidden_from_dynamo
from ...core.places import Place, place_of

# These are context managers. Two turn off `__torch_function__`, for all or for subclasses alone.
without_function_modes = torch._C.DisableTorchFunction
without_subclass_functions = torch._C.DisableTorchFunctionSubclass
# Two turn off `__torch_dispatch__`, for modes alone or for all.
without_dispatch_modes = _disable_current_modes
without_python_dispatch = torch._C._DisableTorchDispatch

NativeTensor = torch._C.TensorBase
"""The class that has a tensor's methods as torch wrote them in C++, with no override."""

MAKE_SUBCLASS = "_make_subclass"
SAVE_TO_STATE_DICT = "_save_to_state_dict"
make_subclass = NativeTensor._make_subclass
METHODS_ON_STORAGES = "storage", "untyped_storage", "_typed_storage"


class DispatchMode(TorchDispatchMode):
    """A dispatch mode that passes each operation to `handle`, out of `torch.compile`'s sight."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Decline torch's own guard against its compiler. `hidden_from_dynamo` does that job."""
        return False

    @hidden_from_dynamo
    def __torch_dispatch__(
        self, operation: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with without_function_modes():
            return self.handle(operation, types, args, kwargs or {})

    def handle(self, operation: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Turn off all modes, autograd and autocast.

    Calls are recorded below all of those, so this is how they are replayed.
    """
    with without_function_modes(), without_dispatch_modes(), torch._C._DisableAutocast():  # noqa: SIM117
        with torch.inference_mode(False), torch.no_grad():
            yield


def view_on(
    storage: Any, dtype: Any, place: Place, is_conj: bool = False, is_neg: bool = False
) -> Any:
    """Return a plain tensor on a storage. No mode sees it being made."""
    with without_python_dispatch(), without_function_modes():
        tensor = torch.empty(0, dtype=dtype, device=storage.device)
        tensor.set_(storage, place.offset, place.shape, place.strides)
    torch._C._set_conj(tensor, is_conj)
    torch._C._set_neg(tensor, is_neg)
    return tensor


def view_like(tensor: Any, storage: Any) -> Any:
    """Return a plain tensor that views `storage` just as `tensor` views its own."""
    with without_function_modes():
        return view_on(storage, tensor.dtype, place_of(tensor), tensor.is_conj(), tensor.is_neg())


def flat_view(storage: Any, dtype: Any = torch.uint8) -> Any:
    """Return a plain tensor with one axis that covers a whole storage."""
    return view_on(storage, dtype, Place((storage.nbytes() // dtype.itemsize,), (1,), 0))


def storage_without_memory(nbytes: int) -> Any:
    """Return a CPU storage that raises when its address is asked for, as by an extension."""
    storage = torch._C._construct_storage_from_data_pointer(0, torch.device("cpu"), nbytes)
    torch._C._set_throw_on_mutable_data_ptr(view_on(storage, torch.uint8, Place((0,), (1,), 0)))
    return storage


def storage_of(tensor: Any) -> Any:
    """Return a tensor's storage. Unlike `untyped_storage`, this gives a deferred one no memory."""
    with without_function_modes():
        return NativeTensor.untyped_storage(tensor)


def tensors_on(storage: Any) -> int:
    """Return how many tensors view a storage."""
    return torch._C._storage_Use_Count(storage._cdata) - 1  # its Python object is a user too


def argument_names(operation: Any) -> list[str]:
    return [argument.name for argument in operation._schema.arguments]


def is_only_composite(operation: Any) -> bool:
    """Return whether an operation is written only in terms of others.

    Autograd takes such an operation apart, so a recorder meets it only in inference mode.
    """
    has_kernel = operation.has_kernel_for_dispatch_key
    keys = torch._C.DispatchKey
    return has_kernel(keys.CompositeImplicitAutograd) and not has_kernel(keys.CPU)


def parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
    """Return the device, the dtype and the memory format in a call of `to`. Each may be None."""
    # torch's parser refuses `copy`, whether it is named or is one of the positional flags.
    kwargs.pop("copy", None)
    args = args[:1] + tuple(x for x in args[1:] if not isinstance(x, bool))
    with without_function_modes():
        device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    return device, dtype, memory_format


def own_tensors(module: Any) -> dict[str, Any]:
    """Return a module's parameters and buffers by name, without its submodules'."""
    named = [*module._parameters.items(), *module._buffers.items()]
    return {name: tensor for name, tensor in named if tensor is not None}


def set_own_tensor(module: Any, name: str, tensor: Any) -> None:
    table = module._buffers if name in module._buffers else module._parameters
    table[name] = tensor


def write_count(tensor: Any) -> int:
    """Return autograd's count of writes to a tensor, or 0 for an inference tensor."""
    return 0 if tensor.is_inference() else tensor._version


def base_of(tensor: Any) -> Any:
    """Return the tensor that autograd holds this one to be a view of, or None."""
    return tensor._base


def keep_alive(tensor: Any) -> Any:
    """Tell torch that a tensor was found through a weak reference, as older torches need.

    Return the tensor.
    """
    tensor._fix_weakref()
    return tensor


def become(tensor: Any, other: Any, cls: type) -> None:
    """Give a tensor the class `cls`, and the memory, geometry and graph of `other`.

    It stays the same object, so that ties hold. `other` is left with what the tensor had.
    """
    backward_hooks = tensor._backward_hooks
    accumulation_hooks = tensor._post_accumulate_grad_hooks
    other.__class__ = type(tensor)
    tensor.__class__ = cls
    torch._C._swap_tensor_impl(tensor, other)
    if backward_hooks:  # assigning these registers them again
        tensor._backward_hooks = backward_hooks
    if accumulation_hooks:
        tensor._post_accumulate_grad_hooks = accumulation_hooks
    # A graph that still holds the old leaf would send its gradient there, unnoticed.
    if other.requires_grad and other.is_leaf and other._use_count() > 1:
        other.register_hook(_refuse_gradient)


def _refuse_gradient(gradient: Any) -> None:
    raise RuntimeError(
        f"a deferred parameter of shape {tuple(gradient.shape)} got its memory after this graph "
        "was made, so the gradient cannot reach it; run the computation again"
    )


def with_shard(dtensor: Any, local: Any) -> Any:
    """Return a `DTensor` that is placed as this one is, and has `local` as its shard."""
    return type(dtensor)(local, dtensor._spec, requires_grad=dtensor.requires_grad)


def reset_fsdp(module: Any, changed: set[int]) -> None:
    """Have FSDP2 pad, pin and note the shards whose `id`s are given, as `to_empty` has it do."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    if not fsdp or not isinstance(module, fsdp.FSDPModule):
        return
    state = module._get_fsdp_state()
    has_several = hasattr(state, "_fsdp_param_groups")  # older torches have one at most
    groups = state._fsdp_param_groups if has_several else [state._fsdp_param_group]
    for group in filter(None, groups):
        for parameter in group.fsdp_params:
            if id(parameter.sharded_param) in changed:
                parameter.reset_sharded_param()


def apply_to_tensors(module: Any, function: Any, recurse: bool) -> Any:
    return module._apply(function, recurse=recurse)
