"""The names of a model's arrays, with or without the parts that wrappers add."""

import sys
from collections.abc import Mapping
from typing import Any

from .internals import WRAPPER_NAMES


def named_arrays(model: Any, buffers: bool) -> Mapping[str, Any]:
    if hasattr(model, "named_parameters"):
        parameters = dict(model.named_parameters(remove_duplicate=False))
        return parameters | dict(model.named_buffers(remove_duplicate=False) if buffers else ())
    if not isinstance(model, Mapping) or not all(isinstance(name, str) for name in model):
        raise TypeError("model must be a torch module, or a mapping of names to arrays")
    return model


def unwrapped_names(model: Any, names: list[str]) -> list[str]:
    wrapped = _wrapped_by_data_parallel(model, names)
    unwrapped = []
    for parts in map(_parts, names):
        kept = [part for k, part in enumerate(parts) if parts[: k + 1] not in wrapped]
        unwrapped.append(".".join(kept))
    return unwrapped


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split(".") if part not in WRAPPER_NAMES)


def _wrapped_by_data_parallel(model: Any, names: list[str]) -> set[tuple[str, ...]]:
    """Those wrappers add `module`, which is also a name that authors choose."""
    if isinstance(model, Mapping):
        is_wrapped = all(_parts(name)[:-1][:1] == ("module",) for name in names)
        return {("module",)} if is_wrapped else set()
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return set()
    wrappers = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
    return {
        _parts(f"{path}.module".lstrip("."))
        for path, module in model.named_modules(remove_duplicate=False)
        if isinstance(module, wrappers)
    }
