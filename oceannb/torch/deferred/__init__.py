"""Deferred initialisation: record how a model's tensors get their values, and compute them later.

A *deferred* tensor views a storage that has no memory. The storage carries its *contents*: a
history of its writes, or else real memory with the values. Any other tensor is *plain*. Each of
torch's operations on a deferred tensor comes to a *recorder*, which adds it to a history or, if it
could not be replayed to the same bits, runs it at once. `materialize` replays only those parts of a
history that a tensor needs, and makes that tensor plain in place.

The modules are best read in this order. `core/places.py` has their geometry, and `hooks` has the
private names of torch that they use.

1. The record
   `history`        versions of a storage, and the recorded calls that made them
   `storages`       a storage's contents
   `tensors`        the subclass `DeferredTensor`
2. Recording
   `building`       `deferred_init`, from start to end
   `recording`      the recorders, which send each operation on its way
   `operations`     the kinds of operation, which decide that way
   `capturing`      whether one call is recorded, and how
   `predicting`     a result's geometry, without its values
   `settings`       torch's settings that are recorded with a call
   `loans`          a checkpoint's tensors, which are recorded without a copy
3. Computing
   `replay`         the values of any part of a version
   `materializing`  `materialize`, from start to end
   `searching`      `mask.any()`, a piece at a time
   `ranks`          the check that all ranks have recorded one model
4. Passing for a real tensor, where the dispatcher is not enough
   `methods`        the methods of `DeferredTensor`
   `functions`      whole functions that must be caught before the dispatcher
   `callers`        who is told that a tensor is on `meta`
   `overrides`      replacements on torch's own classes, with those for `DTensor` in `shards`
   `leases`         how long those replacements last
5. Pickles
   `pickling`       the present format
   `format_1`       the format of oceannb 0.2

Importing torch is slow, so these modules are loaded at the first call.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from ...core.arguments import as_flag
from ...core.entry import hidden_from_dynamo

Module = TypeVar("Module")


@hidden_from_dynamo
def deferred_init(build: Callable[..., Module], /, *args: Any, **kwargs: Any) -> Module:
    """Call `build`, which returns a torch module, and give that module no memory for its weights.

    Its parameters and buffers come back on the `meta` device, and `materialize` gives them the
    values that they would have had under `patch_torch`. torch's generators end where they would
    have. Whatever is done to the model meanwhile, such as loading a checkpoint, is recorded too.
    `build` may take a deferred model, and extend it.
    """
    from .building import build_deferred

    return build_deferred(lambda: build(*args, **kwargs))


@hidden_from_dynamo
def materialize(module: Module, device: Any = None, *, progress: bool = False) -> Module:
    """Give memory and values to what `deferred_init` left on `meta`, and return the module.

    It may be any part of the model, and may have been written to, sharded or cast. A rank
    computes only what it holds, and every rank of a mesh must make the call. What already has
    memory is left alone. If any values cannot be known, it raises before anything is allocated.

    Args:
        module: A `torch.nn.Module`.
        device: By default a `DTensor`'s mesh's, or else torch's default device. The shards of
            a CUDA mesh may be put on the CPU.
        progress: Show a tqdm bar, in bytes.
    """
    from .materializing import materialize_module

    materialize_module(module, device, progress=as_flag(progress, "progress"))
    return module
