"""Deferred initialisation: record how a model's tensors get their values, and compute them later.

The other modules here import torch, which is slow, so they are loaded at the first call.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from ...core.arguments import as_flag
from ...core.entry import untraced

Module = TypeVar("Module")


@untraced
def deferred_init(build: Callable[..., Module], /, *args: Any, **kwargs: Any) -> Module:
    """Call `build`, which returns a torch module, and give that module no memory for its weights.

    Its parameters and buffers come back on the `meta` device, and `materialize` gives them the
    values that they would have had under `patch_torch`. torch's generators end where they would
    have. Whatever is done to the model meanwhile, such as loading a checkpoint, is recorded too.
    `build` may take a deferred model, and extend it.
    """
    from .building import build_deferred

    return build_deferred(lambda: build(*args, **kwargs))


@untraced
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
