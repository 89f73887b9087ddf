"""What every layer asks of torch, if the program has loaded it. Importing it here would be slow."""

import sys
from collections.abc import Callable
from typing import Any

DYNAMO = "torch._C._dynamo.eval_frame"
"""The module that `hide_from_compile` needs."""


def hide_from_compile(function: Callable[..., Any]) -> None:
    """Make `torch.compile` skip a function's frames, and those of all that it calls.

    Otherwise it would compile the function by itself, and then each callee, Numba's included.
    """
    frames = sys.modules[DYNAMO]
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def break_graph_at(function: Callable[..., Any]) -> None:
    """Make `torch.compile` end its graph at a call of this function, and not trace into it."""
    vars(function)["_torchdynamo_disable"] = True


def refuse_gradients(tensor: Any) -> None:
    """Raise if autograd is on and this is a torch tensor that needs gradients."""
    torch = sys.modules.get("torch")
    if torch and getattr(tensor, "requires_grad", False) and torch.is_grad_enabled():
        raise ValueError(
            "this tensor needs gradients, which do not flow through oceannb; "
            "detach() it, or use torch.no_grad()"
        )


def is_generator(generator: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(generator, torch.Generator)


def worker_seed() -> int | None:
    """Return torch's seed for this process if it is a `DataLoader`'s worker, and else None."""
    module = sys.modules.get("torch.utils.data._utils.worker")
    worker = module and getattr(module, "_worker_info", None)  # its getter is several times slower
    return worker.seed if worker else None
