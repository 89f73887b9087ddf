"""Fast, reproducible tensor fills, copies and signal windows for CPUs and NVIDIA GPUs."""

import importlib as _importlib
import typing as _typing

from . import backends as _backends  # noqa: F401 (it hashes the sources as they are imported)
from .core import dtypes as _dtypes
from .core.dtypes import bool_ as bool
from .core.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from .core.threads import get_num_threads, set_num_threads

if _typing.TYPE_CHECKING:
    from . import cuda, windows
    from . import random as random
    from .core.layouts import Layout
    from .engine.generator import Generator, initial_seed, manual_seed
    from .fillers.filler import Filler
    from .fillers.kinds import FillerType
    from .ops.copying import copy
    from .ops.creation import (
        arange,
        empty,
        empty_like,
        eye,
        full,
        full_like,
        linspace,
        ones,
        ones_like,
        rand,
        rand_like,
        randint,
        randint_like,
        randn,
        randn_like,
        randperm,
        zeros,
        zeros_like,
    )
    from .ops.framing import frame
    from .ops.joining import concatenate, stack
    from .ops.overlapping import overlap_add
    from .ops.padding import pad
    from .ops.taking import take
    from .random.patch import patch_numpy
    from .tensors.constructors import (
        BFloat16Tensor,
        BoolTensor,
        ByteTensor,
        CharTensor,
        DoubleTensor,
        FloatTensor,
        HalfTensor,
        IntTensor,
        LongTensor,
        ShortTensor,
        as_tensor,
        from_dlpack,
        from_numpy,
        tensor,
    )
    from .tensors.tensor import Tensor
    from .torch.deferred import deferred_init, materialize
    from .torch.initialization import initialize
    from .torch.patch import patch_torch
    from .windows import get_window
    from .windows.functions import (
        bartlett_window,
        blackman_window,
        hamming_window,
        hann_window,
        kaiser_window,
    )

__version__ = "0.3.0"

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "Filler",
    "FillerType",
    "FloatTensor",
    "Generator",
    "HalfTensor",
    "IntTensor",
    "Layout",
    "LongTensor",
    "ShortTensor",
    "Tensor",
    "arange",
    "as_tensor",
    "bartlett_window",
    "bfloat16",
    "blackman_window",
    "bool",
    "complex64",
    "complex128",
    "concatenate",
    "copy",
    "cuda",
    "deferred_init",
    "empty",
    "empty_like",
    "eye",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "frame",
    "from_dlpack",
    "from_numpy",
    "full",
    "full_like",
    "get_num_threads",
    "get_window",
    "hamming_window",
    "hann_window",
    "initial_seed",
    "initialize",
    "int8",
    "int16",
    "int32",
    "int64",
    "kaiser_window",
    "linspace",
    "manual_seed",
    "materialize",
    "ones",
    "ones_like",
    "overlap_add",
    "pad",
    "patch_numpy",
    "patch_torch",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "set_num_threads",
    "stack",
    "take",
    "tensor",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "windows",
    "zeros",
    "zeros_like",
]

# `__getattr__` supplies these on first use.
bfloat16: _dtypes.DType
float8_e4m3fn: _dtypes.DType
float8_e5m2: _dtypes.DType


def __dir__() -> list[str]:
    return [*__all__, "random"]


# These public names are imported on first use, so that a short script starts sooner. Each key is a
# module, and its value lists the names that come from it.
_MODULES = {
    "core.layouts": "Layout",
    "engine.generator": "Generator initial_seed manual_seed",
    "fillers.filler": "Filler",
    "fillers.kinds": "FillerType",
    "ops.copying": "copy",
    "ops.creation": "arange empty empty_like eye full full_like linspace ones ones_like "
    "rand rand_like randint randint_like randn randn_like randperm zeros zeros_like",
    "ops.framing": "frame",
    "ops.joining": "concatenate stack",
    "ops.overlapping": "overlap_add",
    "ops.padding": "pad",
    "ops.taking": "take",
    "random.patch": "patch_numpy",
    "tensors.constructors": "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor "
    "FloatTensor HalfTensor IntTensor LongTensor ShortTensor as_tensor from_dlpack from_numpy "
    "tensor",
    "tensors.tensor": "Tensor",
    "torch.deferred": "deferred_init materialize",
    "torch.initialization": "initialize",
    "torch.patch": "patch_torch",
    "windows": "get_window",
    "windows.functions": "bartlett_window blackman_window hamming_window hann_window kaiser_window",
}


def __getattr__(name: str) -> _typing.Any:
    if name in _dtypes.ML_NAMES:  # ml_dtypes is slow to import too
        return _dtypes.named(name)
    if name in ("cuda", "random", "windows"):
        return _importlib.import_module(f"{__name__}.{name}")
    for module, names in _MODULES.items():
        if name in names.split():
            found = getattr(_importlib.import_module(f"{__name__}.{module}"), name)
            return globals().setdefault(name, found)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
