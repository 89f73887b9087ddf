"""What is asked of torch beyond reading a tensor's geometry, mostly through private names."""

import functools
import gc
import operator
import sys
import weakref
from typing import Any

from ..core import forks
from ..core.view import View


def refuse_tracing() -> None:
    """A tracer records torch's operations only, so its graph would leave our writes out."""
    native = sys.modules["torch._C"]
    if native._is_tracing() or (
        native._len_torch_dispatch_stack()
        and native._get_dispatch_mode(native._TorchDispatchModeKey.PROXY) is not None
    ):
        raise RuntimeError(
            "torch.jit.trace and make_fx cannot record oceannb; call it outside the traced code"
        )


def is_recorded(tensor: Any) -> bool:
    """Whether autograd is recording this tensor: it is neither a leaf nor a view of one."""
    base = tensor if tensor._base is None else tensor._base
    # The tensor is asked last: a part from `chunk` raises at this once another has been written.
    return not base.is_leaf and sys.modules["torch"].is_grad_enabled() and not tensor.is_leaf


def record_overwrite(tensors: tuple[Any, ...], view: View) -> None:
    """Give the overwritten elements of a recorded tensor no gradient, as `zero_` does."""
    region = tensors[-1]
    if view.size != tensors[0].numel():
        size = view.dtype.itemsize
        offset = (view.span()[0] - region.untyped_storage().data_ptr()) // size
        region = region.as_strided(view.shape, [abs(step) // size for step in view.strides], offset)
    _overwrite().apply(region)


@functools.cache
def _overwrite() -> Any:
    torch = sys.modules["torch"]

    class Overwrite(torch.autograd.Function):  # type: ignore[name-defined]
        @staticmethod
        def forward(context: Any, tensor: Any) -> Any:
            context.mark_dirty(tensor)
            return tensor

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return torch.zeros_like(gradient)

    return Overwrite


def local_tensor(dtensor: Any) -> Any:
    """`to_local` would be recorded by autograd."""
    return dtensor._local_tensor


def base_of_gathered(dtensor: Any) -> Any:
    """An index on a sharded axis gives a copy that passes for a view. This is what it came from."""
    base = dtensor._base
    if type(base) is not type(dtensor):
        return None
    is_alias = sys.modules["torch._C"]._is_alias_of(base._local_tensor, dtensor._local_tensor)
    return None if is_alias else base


def viewed_like(view: Any, tensor: Any) -> Any:
    """What made `view` from its base, done to `tensor`."""
    return view._view_func_unsafe(tensor)


def pieces_before(placement: Any) -> int | None:
    """How many pieces an axis is already in when this placement cuts it. None if it does not."""
    if type(placement) is sys.modules["torch.distributed.tensor"].Shard:
        return 1
    return placement.split_factor if type(placement).__name__ == "_StridedShard" else None


WRAPPER_NAMES = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
"""What `torch.compile`, checkpoint wrappers and FSDP1 call the module that they wrap."""

FLATTENED = "_fsdp_flattened"
"""An attribute of FSDP1's flat parameters, and of the parameters that they hold."""

_flat_parameters: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def refuse_flat_shard(tensor: Any) -> None:
    """For a `FLATTENED` tensor. It does not say where it lies, so all ranks would draw alike."""
    # Only its flat parameter knows whether it is sharded just now, or gathered, or was never cut.
    # Nothing leads from a parameter to that, and FSDP1 keeps no list, so the heap is searched once.
    if id(tensor) not in _flat_parameters:
        for flat in gc.get_objects():
            if type(flat) is type(tensor) and hasattr(flat, "_is_flat_param"):
                _flat_parameters.update(dict.fromkeys(map(id, [flat, *(flat._params or ())]), flat))
    flat = _flat_parameters.get(id(tensor))
    if flat is not None and flat.numel() < flat._unpadded_unsharded_size.numel():
        raise ValueError(
            "this is one of FSDP1's flat shards, and every rank would get the same values; "
            "initialise the model before wrapping it, or use fully_shard"
        )


class _Pin:
    """Takes a storage's memory from it, and lends it back.

    While this lives, the storage cannot be resized, and `share_memory_` frees nothing.
    """

    _owner: Any = None

    def __init__(self, storage: Any) -> None:
        torch, start, size = sys.modules["torch"], storage.data_ptr(), storage.nbytes()
        owner = torch._C._construct_storage_from_data_pointer(start, storage.device, size)
        # A slice keeps its whole alive. Both swaps are in one built-in call, to be uninterrupted.
        list(map(storage._swap_data_ptr_, (owner, owner[:size])))
        self._storage, self._blank, self._owner = storage, torch.UntypedStorage(), owner

    def __del__(self) -> None:
        if self._owner is not None and self._storage.data_ptr() == self._owner.data_ptr():
            self._storage._swap_data_ptr_(self._owner)
            self._owner._swap_data_ptr_(self._blank)  # it held the slice, and so itself


_pins: "weakref.WeakValueDictionary[int, _Pin]" = weakref.WeakValueDictionary()


def pin(storage: Any) -> object | None:
    # Shared memory cannot move, and a GPU's is reused only in the order of its stream.
    if storage.is_shared() or not storage.nbytes():
        return storage
    if not hasattr(storage, "_swap_data_ptr_") or storage.is_pinned():
        return None
    start = storage.data_ptr()
    with forks.state:
        return _pins.get(start) or _pins.setdefault(start, _Pin(storage))


def own_kernel(operation: Any, device: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call torch's own kernel for a type of device, whether or not it is replaced."""
    return operation.redispatch(_keys_of(device), *args, **kwargs)


@functools.cache
def _keys_of(device: str) -> Any:
    native = sys.modules["torch._C"]
    return native.DispatchKeySet(
        getattr(native.DispatchKey, native._dispatch_key_for_device(device))
    )


def is_fake(tensor: Any) -> bool:
    """Whether a tracer has made it up, whatever it is wrapped in."""
    return sys.modules["torch"]._subclasses.fake_tensor.is_fake(tensor)


@functools.cache
def aten(name: str) -> Any:
    """An operation, such as `normal_.default`."""
    return operator.attrgetter(name)(sys.modules["torch"].ops.aten)
