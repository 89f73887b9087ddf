"""Everything that needs more of torch than a tensor's geometry, mostly through its private names.

They are kept together so that a new release of torch breaks few files. This module never imports
torch: each function is called only once the program has loaded it.
"""

import functools
import operator
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import forks
from ..core.view import View

# --- Tracers and autograd ---


def refuse_tracing() -> None:
    """Raise under a tracer. It records only torch's operations, so it would miss our writes."""
    native = sys.modules["torch._C"]
    if native._is_tracing() or (
        native._len_torch_dispatch_stack()  # make_fx is a dispatch mode
        and native._get_dispatch_mode(native._TorchDispatchModeKey.PROXY) is not None
    ):
        raise RuntimeError(
            "torch.jit.trace and make_fx cannot record oceannb; call it outside the traced code"
        )


def is_fake(tensor: Any) -> bool:
    """Return whether this is a tracer's `FakeTensor`, whatever it is wrapped in."""
    return sys.modules["torch"]._subclasses.fake_tensor.is_fake(tensor)


def is_recorded(tensor: Any) -> bool:
    """Return whether autograd is recording this tensor: it is neither a leaf nor a view of one."""
    if not tensor.requires_grad:  # this is the quickest thing to ask
        return False
    base = tensor if tensor._base is None else tensor._base
    # The tensor is asked last: a part from `chunk` raises at this once another has been written.
    return not base.is_leaf and sys.modules["torch"].is_grad_enabled() and not tensor.is_leaf


def count_write(tensors: tuple[Any, ...]) -> None:
    """Advance the tensors' version counters, by which autograd notices writes in place."""
    sys.modules["torch._C"]._increment_version(tensors)  # its wrapper takes twice as long


def record_overwrite(tensors: tuple[Any, ...], view: View) -> None:
    """Give the overwritten elements of a recorded tensor no gradient, as `zero_` does.

    `tensors` is a `TorchLender`'s `array`, and `view` is the part that is overwritten.
    """
    region = tensors[-1]
    if view.size != tensors[0].numel():  # only a part was overwritten
        itemsize = view.dtype.itemsize
        offset = (view.span()[0] - region.untyped_storage().data_ptr()) // itemsize
        strides = [abs(stride) // itemsize for stride in view.strides]  # torch has none below 0
        region = region.as_strided(view.shape, strides, offset)
    _overwrite_function().apply(region)


@functools.cache  # the class cannot be defined until torch is loaded
def _overwrite_function() -> Any:
    """Return an autograd function that marks a tensor as written, and has a gradient of zero."""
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


# --- Keeping a storage's memory valid ---


class _Pin:
    """Keeps a storage's memory valid, by taking it from the storage and lending it back.

    While this lives, the storage cannot be resized, and `share_memory_` frees nothing.
    """

    _owner: Any = None

    def __init__(self, storage: Any) -> None:
        torch = sys.modules["torch"]
        size = storage.nbytes()
        owner = torch._C._construct_storage_from_data_pointer(
            storage.data_ptr(), storage.device, size
        )
        # The first swap moves the memory to `owner`. The second leaves the storage with a slice
        # of `owner`, which keeps that alive. Both are in one built-in call, safe from Ctrl-C.
        list(map(storage._swap_data_ptr_, (owner, owner[:size])))
        self._storage = storage
        self._blank = torch.UntypedStorage()
        self._owner = owner  # this is set last, since it tells `__del__` that there is work to undo

    def __del__(self) -> None:
        if self._owner is not None and self._storage.data_ptr() == self._owner.data_ptr():
            self._storage._swap_data_ptr_(self._owner)
            # The owner now holds a slice of itself, and that cycle would leak it.
            self._owner._swap_data_ptr_(self._blank)


# Keyed by the address at which the memory starts.
_pins: "weakref.WeakValueDictionary[int, _Pin]" = weakref.WeakValueDictionary()


def pin(storage: Any) -> object | None:
    """Return an object that keeps a storage's memory valid while it lives, or None if none can."""
    # Shared memory cannot move, and a GPU's is reused only in the order of its stream.
    if storage.is_shared() or not storage.nbytes():
        return storage
    if not hasattr(storage, "_swap_data_ptr_") or storage.is_pinned():
        return None
    start = storage.data_ptr()
    with forks.state_lock:
        return _pins.get(start) or _pins.setdefault(start, _Pin(storage))


# --- DTensors and their views ---


def local_tensor(dtensor: Any) -> Any:
    """Return this rank's shard. Unlike `to_local`, this is not recorded by autograd."""
    return dtensor._local_tensor


def without_autograd(dtensor: Any, placements: Any = None) -> Any:
    """Return a `DTensor` of the same memory that has no autograd history, perhaps placed anew."""
    spec = dtensor._spec
    if placements is not None:
        spec = type(spec)(spec.mesh, tuple(placements), spec.tensor_meta)
    dtensor_type = sys.modules["torch.distributed.tensor"].DTensor
    return dtensor_type(dtensor._local_tensor.detach(), spec, requires_grad=False)


def pieces_before(placement: Any) -> int | None:
    """Return how many pieces an axis is already in when this placement shards it.

    The result is None for a placement that is not a shard.
    """
    if type(placement) is sys.modules["torch.distributed.tensor"].Shard:
        return 1
    return placement.split_factor if type(placement).__name__ == "_StridedShard" else None


def base_and_view(tensor: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return the tensor's base in autograd, or None, and the function that makes the view of it."""
    return tensor._base, tensor._view_func_unsafe


def _local_memory(dtensor: Any) -> Any:
    """Return the local shard, without the wrapper that the result of a collective has."""
    return getattr(dtensor._local_tensor, "elem", dtensor._local_tensor)


def share_local_memory(first: Any, second: Any) -> bool:
    return sys.modules["torch._C"]._is_alias_of(_local_memory(first), _local_memory(second))


def has_lost_its_base(dtensor: Any) -> bool:
    """Return whether this is a view of which autograd knows nothing, such as `w[1].data`.

    A `DTensor` has a storage without memory, which its views share, so a trace is left there.
    """
    storage = dtensor.untyped_storage()
    users = sys.modules["torch._C"]._storage_Use_Count(storage._cdata)
    # This tensor is one user, and the storage's Python object is another.
    return users > 2 and is_part_of_its_storage(dtensor)


def is_part_of_its_storage(dtensor: Any) -> bool:
    """Return whether the tensor is smaller than its storage, as a view of a part is."""
    return dtensor.numel() * dtensor.itemsize < dtensor.untyped_storage().nbytes()


# --- FSDP1, and wrapped modules ---


FLATTENED = "_fsdp_flattened"
"""An attribute of FSDP1's flat parameters, and of the parameters that they hold."""


def refuse_flat_shard(tensor: Any) -> None:
    """Raise if a tensor with the `FLATTENED` attribute may be one of FSDP1's shards.

    Such a shard does not say where it lies, so all ranks would draw the same values.
    """
    if hasattr(tensor, "_unpadded_unsharded_size"):  # a flat parameter
        is_shard = tensor.numel() < tensor._unpadded_unsharded_size.numel()
    else:
        # With use_orig_params=True, a gathered bias looks just like a piece of a weight.
        is_shard = tensor.ndim == 1 and sys.modules["torch"].distributed.get_world_size() > 1
    if is_shard:
        raise ValueError(
            "this may be one of FSDP1's flat shards, and every rank would get the same values; "
            "initialise the model before wrapping it, or use fully_shard"
        )


WRAPPER_NAMES = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
"""What `torch.compile`, checkpoint wrappers and FSDP1 call the module that they wrap."""


# --- Keys from torch's generators ---


_ALL_INT64 = -(2**63), None
"""The bounds with which `random_` draws all 64 bits."""


class _KeyBuffer(threading.local):
    """A tensor for each thread to draw keys into. Making one would take as long as the draw."""

    def __init__(self) -> None:
        words = np.zeros(2, np.uint64)
        tensor = sys.modules["torch"].from_numpy(words.view(np.int64))
        draw = aten("random_.from")._handle.redispatch_boxed
        draw_key = functools.partial(draw, _dispatch_keys("cpu"), tensor, *_ALL_INT64)
        # They are one attribute, since each look-up in a thread-local object takes time.
        self.draw_and_words = draw_key, words.data


_key_buffer = functools.cache(_KeyBuffer)  # there is just one, made once torch is loaded


def torchs_key(generator: Any) -> tuple[int, int]:
    """Draw a seed and a stream from a torch generator, or from the CPU's default if it is None.

    torch's own kernel draws them, even under `patch_torch`.
    """
    draw, words = _key_buffer().draw_and_words
    if generator is None:
        draw()
    elif generator.device.type == "cpu":
        draw(generator=generator)
    else:
        device = generator.device
        torch = sys.modules["torch"]
        with _side_stream(device):
            drawn = torch.empty(2, dtype=torch.int64, device=device)
            call_torch_kernel(
                aten("random_.from"), device.type, drawn, *_ALL_INT64, generator=generator
            )
            words = drawn.cpu().numpy().view(np.uint64).data
    return words[0], words[1]


def _side_stream(device: Any) -> Any:
    """Return a context with a CUDA stream of its own, so that a key need not await queued work."""
    cuda = sys.modules["torch"].cuda
    return cuda.stream(cuda.Stream(device, priority=-1) if device.type == "cuda" else None)


# --- ATen's operations, mainly for the patch and deferred models ---


# The caches below are there because the patch makes these look-ups at each operation.


@functools.cache
def aten(name: str) -> Any:
    """Return the ATen operation with a name such as `normal_.default`."""
    return operator.attrgetter(name)(sys.modules["torch"].ops.aten)


def call_torch_kernel(operation: Any, device: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call torch's own kernel for a type of device, even if the patch has replaced it."""
    return operation._handle.redispatch_boxed(_dispatch_keys(device), *args, **kwargs)


@functools.cache
def _dispatch_keys(device: str) -> Any:
    native = sys.modules["torch._C"]
    return native.DispatchKeySet(
        getattr(native.DispatchKey, native._dispatch_key_for_device(device))
    )


@functools.cache
def defaults_of(operation: str) -> list[Any]:
    """Return the defaults of an operation's positional parameters, after its first tensor."""
    return [x.default_value for x in aten(operation)._schema.arguments[1:] if not x.kwarg_only]


def written_by(operation: Any, args: Any, kwargs: Any) -> list[Any]:
    """Return the arguments that a call of an operation writes to, with lists flattened."""
    written: list[Any] = []
    for position, name in _written_parameters(operation):
        value = args[position] if position < len(args) else kwargs.get(name)
        written += value if isinstance(value, list | tuple) else [value]
    return written


@functools.cache
def _written_parameters(operation: Any) -> list[tuple[int, str]]:
    """Return the position and name of each parameter that the operation's schema marks written."""
    arguments = enumerate(operation._schema.arguments)
    return [(k, x.name) for k, x in arguments if x.alias_info and x.alias_info.is_write]
