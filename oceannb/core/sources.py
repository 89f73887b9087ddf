"""Whether an array's values may flow into another array."""

import sys
from typing import Any

import numpy as np


def refuse_masked(array: Any) -> None:
    # `np.ma` is imported on first use, so a plain array must not reach it.
    if type(array) is not np.ndarray and isinstance(array, np.ndarray) and np.ma.is_masked(array):
        raise ValueError("the array has masked elements, which oceannb cannot hide; call filled()")


def refuse_gradients(tensor: Any) -> None:
    torch = sys.modules.get("torch")
    if torch and getattr(tensor, "requires_grad", False) and torch.is_grad_enabled():
        raise ValueError(
            "this tensor needs gradients, which do not flow through oceannb; "
            "detach() it, or use torch.no_grad()"
        )
