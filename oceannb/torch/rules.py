"""Names a model's arrays for `initialize`, and chooses the rule that fills each.

A *rule* is a glob pattern, with the `Filler` for the names that it matches.
"""

import fnmatch
import re
import sys
from collections.abc import Mapping
from typing import Any

from ..fillers.filler import Filler
from ..interop.torch_internals import WRAPPER_NAMES


def match(names: list[str], rules: Mapping[str, Filler]) -> dict[str, str]:
    """Return the first pattern that matches each name. Names that match none are left out.

    Raise for a rule that matches nothing, or that is hidden by an earlier one.
    """
    if not isinstance(rules, Mapping):
        raise TypeError("rules must be a mapping of glob patterns to fillers")
    chosen: dict[str, str] = {}
    matches: dict[str, set[str]] = {}
    for pattern, filler in rules.items():
        _check_rule(pattern, filler)
        matched = matches[pattern] = _matching(names, pattern)
        if not matched:
            raise ValueError(f"the pattern {pattern!r} matches no name")
        if matched <= chosen.keys():
            # The rule fills nothing. That is fine for a fallback, such as "*", which is wider than
            # each rule that took its names.
            for earlier in sorted({chosen[name] for name in matched}):
                covers_earlier = matches[earlier] <= matched
                is_narrower = fnmatch.fnmatchcase(pattern, earlier)
                if not covers_earlier or is_narrower:
                    raise ValueError(
                        f"the rule {pattern!r} fills nothing, since the first match wins; "
                        f"put it before {earlier!r}, or leave it out"
                    )
        for name in matched:
            chosen.setdefault(name, pattern)
    return chosen


def _check_rule(pattern: str, filler: Filler) -> None:
    if not isinstance(pattern, str) or not isinstance(filler, Filler):
        raise TypeError(f"the rule {pattern!r} must map a glob pattern to a Filler")
    _, _, stream, generator = filler._options
    if stream != 0 or generator is not None:
        keyword = "stream" if generator is None else "generator"
        raise ValueError(
            f"the rule {pattern!r} cannot have {keyword}=, since each name is its own stream"
        )


def _matching(names: list[str], pattern: str) -> set[str]:
    # With thousands of rules, it pays to look for a pattern's longest literal text first.
    text = max(re.split(r"[*?]|\[.*\]", pattern), key=len)
    return {name for name in names if text in name and fnmatch.fnmatchcase(name, pattern)}


def named_arrays(model: Any, buffers: bool) -> Mapping[str, Any]:
    """Return a module's parameters by name, and optionally its buffers, or a mapping as it is."""
    if hasattr(model, "named_parameters"):
        arrays = dict(model.named_parameters(remove_duplicate=False))
        if buffers:
            arrays.update(model.named_buffers(remove_duplicate=False))
        return arrays
    if not isinstance(model, Mapping) or not all(isinstance(name, str) for name in model):
        raise TypeError("model must be a torch module, or a mapping of names to arrays")
    return model


def unwrapped_names(model: Any, names: list[str]) -> list[str]:
    """Return the names without the parts that `torch.compile`, DDP and other wrappers add."""
    wrapped = _wrapped_by_data_parallel(model, names)
    unwrapped = []
    for parts in map(_parts, names):
        kept = [part for k, part in enumerate(parts) if parts[: k + 1] not in wrapped]
        unwrapped.append(".".join(kept))
    return unwrapped


def _parts(name: str) -> tuple[str, ...]:
    """Split a dotted name, and drop the parts that only a wrapper could have added."""
    return tuple(part for part in name.split(".") if part not in WRAPPER_NAMES)


def _wrapped_by_data_parallel(model: Any, names: list[str]) -> set[tuple[str, ...]]:
    """Return the path, in parts, of each module that `DataParallel` or DDP wraps.

    Those wrappers call it `module`. Authors choose that name too, so it cannot always be dropped.
    """
    if isinstance(model, Mapping):
        is_wrapped = all(len(parts) > 1 and parts[0] == "module" for parts in map(_parts, names))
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
