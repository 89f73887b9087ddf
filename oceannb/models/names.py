"""The names of a model's arrays."""

from collections.abc import Mapping
from typing import Any


def named_arrays(model: Any) -> Mapping[str, Any]:
    if hasattr(model, "named_parameters"):
        return dict(model.named_parameters(remove_duplicate=False))
    if not isinstance(model, Mapping) or not all(isinstance(name, str) for name in model):
        raise TypeError("model must be a torch module, or a mapping of names to arrays")
    return model
