"""`initialize`: plan every fill, then run them."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from ..backends import Run
from ..core.entry import entry
from ..core.streams import as_seed, stream_id
from ..core.view import View
from ..engine import fill as engine
from ..engine import pending
from ..fillers.filler import Filler
from ..interop import locate
from .names import named_arrays
from .rules import match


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
    steps = _plan(named_arrays(model), rules, as_seed(seed))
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


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot initialize {name!r}: {error}") from error


def _plan(arrays: Mapping[str, Any], rules: Mapping[str, Filler], seed: int) -> list[_Step]:
    patterns = match(list(arrays), rules)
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
