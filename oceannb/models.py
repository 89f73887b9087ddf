"""Initialising all the parameters of a model by rules."""

import collections
import contextlib
import fnmatch
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from .backends import Run
from .core.entry import entry
from .core.streams import as_seed, stream_id
from .core.view import View
from .engine import fill as engine
from .engine import pending
from .fillers.filler import Filler
from .interop import locate


class _Step(NamedTuple):
    name: str
    pattern: str
    view: View
    run: Run
    seed: int


@entry
def initialize(
    model: Any, rules: Mapping[str, Filler], *, seed: int, progress: bool = False
) -> dict[str, str]:
    """Fill a torch module's parameters, or a mapping of names to arrays.

    Each array's name is its stream, so adding a layer changes no other. Tied parameters are
    filled once, under their first name. A `DTensor` gets its shard of the global values.
    Everything is checked before anything is written.

    Args:
        model: A `torch.nn.Module`, or a mapping of names to arrays.
        rules: Glob patterns and their fillers. The first match wins, and arrays that match
            none are left alone. A pattern that matches no name raises.
        seed: The seed of every filler that has none of its own.
        progress: Show a tqdm bar, in bytes.

    Returns:
        The pattern that filled each name.
    """
    steps = _plan(_named_arrays(model), rules, as_seed(seed))
    with contextlib.ExitStack() as stack:
        bar = None
        if progress:
            from tqdm.auto import tqdm

            total = sum(step.view.nbytes for step in steps)
            bar = stack.enter_context(
                tqdm(total=total, unit="B", unit_scale=True, desc="initialize")
            )
        for step in steps:
            pending.begin_write(step.view)
            step.run(step.view, step.seed, stream_id(step.name))
            if bar is not None:
                bar.update(step.view.nbytes)
    return {step.name: step.pattern for step in steps}


def _named_arrays(model: Any) -> Mapping[str, Any]:
    if hasattr(model, "named_parameters"):
        return dict(model.named_parameters(remove_duplicate=False))
    if not isinstance(model, Mapping) or not all(isinstance(name, str) for name in model):
        raise TypeError("model must be a torch module, or a mapping of names to arrays")
    return model


def _match(names: list[str], rules: Mapping[str, Filler]) -> dict[str, str]:
    if not isinstance(rules, Mapping):
        raise TypeError("rules must be a mapping of glob patterns to fillers")
    chosen: dict[str, str] = {}
    candidates = _finder(names)
    for pattern, filler in rules.items():
        if not isinstance(pattern, str) or not isinstance(filler, Filler):
            raise TypeError(f"the rule {pattern!r} must map a glob pattern to a Filler")
        matched = [name for name in candidates(pattern) if fnmatch.fnmatchcase(name, pattern)]
        if not matched:
            raise ValueError(f"the pattern {pattern!r} matches no name")
        for name in matched:
            chosen.setdefault(name, pattern)
    return chosen


def _finder(names: list[str]) -> Callable[[str], list[str]]:
    """Gives the names that a pattern might match, so that many rules do not each try them all."""
    holding: dict[str, list[str]] = collections.defaultdict(list)
    for name in names:
        for piece in _pieces(name):
            holding[piece].append(name)

    def candidates(pattern: str) -> list[str]:
        pieces = set().union(*map(_pieces, re.split(r"[*?]|\[.*\]", pattern)))
        return min((holding[piece] for piece in pieces), key=len, default=names)

    return candidates


def _pieces(text: str) -> set[str]:
    return {text[k : k + size] for size in (2, 4) for k in range(len(text) - size + 1)}


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot initialize {name!r}: {error}") from error


def _plan(arrays: Mapping[str, Any], rules: Mapping[str, Filler], seed: int) -> list[_Step]:
    patterns = _match(list(arrays), rules)
    first_names: dict[Hashable, str] = {}
    steps: dict[str, _Step] = {}
    for name, array in arrays.items():
        # An array that no rule wants need not be fillable, but may give its name to a tied one.
        with _blaming(name) if name in patterns else contextlib.suppress(TypeError, ValueError):
            random = name in patterns and rules[patterns[name]]._recipe.random
            view, block = locate(array, None, None, random)
            memory = view.device, view.address, view.shape, view.strides, view.dtype
            first = first_names.setdefault(id(array) if 0 in view.shape else memory, name)
            if name in patterns and first not in steps:
                filler = rules[patterns[name]]
                run = engine.prepare(filler._recipe, view, block)
                own_seed = seed if filler._seed is None else filler._seed
                steps[first] = _Step(first, patterns[name], view.lasting(), run, own_seed)
    return list(steps.values())
