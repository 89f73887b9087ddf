"""SciPy's `xp=`: a window as another library's array."""

from collections.abc import Callable
from typing import Any

from ..core.devices import CPU
from ..core.dtypes import DType
from ..core.shapes import Shape
from ..tensors.outputs import Options, output
from ..tensors.tensor import Tensor


class WindowOptions(Options, total=False):
    """The keywords of creation functions, and one more."""

    xp: Any
    """`np`, `torch`, `cupy` or another array namespace. The result is then its array."""


def window_output(
    shape: Shape, default: DType, xp: Any = None, **options: Any
) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """As `output`, with what turns it into the result."""
    if xp is None:
        return output(shape, default, **options), lambda tensor: tensor
    if not hasattr(xp, "asarray"):
        raise TypeError(f"xp must be an array library, such as np, torch or cupy, not {xp!r}")
    library = xp.__name__.rpartition(".")[2]  # SciPy passes wrappers of them
    if library == "cupy" and options.get("device") is None and options.get("out") is None:
        options["device"] = "cuda"
    result = output(shape, default, **options)
    if library == "torch":
        return result, Tensor.to_torch
    if (library == "cupy") == (result.device is CPU):
        raise ValueError(f"xp={library} has no arrays on the device {result.device}")
    return result, xp.asarray if library == "cupy" else lambda tensor: xp.asarray(tensor.numpy())
