"""`initialize`, which checks and plans the fills of a whole model, and only then runs them."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from ..core.arguments import as_flag
from ..core.entry import entry
from ..core.seeds import as_seed, stream_id
from ..core.shapes import Block
from ..core.view import View, view_of
from ..engine import calls
from ..engine.arrays import locate
from ..fillers.filler import Filler
from ..formulas.formula import Program
from .rules import match, named_arrays, unwrapped_names


class _Fill(NamedTuple):
    """The fill of one array, checked and ready to run."""

    name: str  # the first of its tied names, which names its stream
    pattern: str
    view: View
    block: Block | None
    program: Program
    seed: int


@entry
def initialize(
    model: Any,
    rules: Mapping[str, Filler],
    *,
    seed: int,
    progress: bool = False,
    prefix: str = "",
    buffers: bool = False,
    unwrap: bool = True,
) -> dict[str, str]:
    """Fill a torch module's parameters, or a mapping of names to arrays.

    Each array's name is its stream, so adding a layer changes no other. Tied parameters are
    filled once, under their first name. A `DTensor` gets its shard of the global values.
    Everything is checked before anything is written.

    Args:
        model: A `torch.nn.Module`, or a mapping of names to arrays.
        rules: Glob patterns and their fillers. The first match wins, and arrays that match
            none are left alone. A pattern that matches no name raises, and so does one that
            a wider, earlier one hides. A filler may not have `stream=` or `generator=`.
        seed: The seed of every filler that has none of its own.
        progress: Show a tqdm bar, in bytes.
        prefix: Goes before each name to make its stream, so that a pipeline stage gets the
            weights that it has in the whole model. The rules and the result go without it.
        buffers: Fill the module's buffers too.
        unwrap: Leave out the parts of names that `torch.compile`, DDP, `DataParallel` and
            checkpoint wrappers add, so that wrapping changes no weight. In a mapping, `module.`
            counts as one only if every name starts with it. False keeps them.

    Returns:
        The pattern that filled each name.
    """
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string, not {prefix!r}")
    arrays = _arrays_by_name(model, as_flag(buffers, "buffers"), as_flag(unwrap, "unwrap"))
    patterns = match(list(arrays), rules)
    fills = _plan(arrays, rules, patterns, as_seed(seed))
    with contextlib.ExitStack() as stack:
        bar = None
        if progress:
            from tqdm.auto import tqdm

            total = sum(fill.view.nbytes for fill in fills)
            bar = stack.enter_context(
                tqdm(total=total, unit="B", unit_scale=True, desc="initialize")
            )
        for fill in fills:
            key = fill.seed, stream_id(prefix + fill.name)
            calls.run(fill.program, fill.view, fill.block, key)
            if bar is not None:
                bar.update(fill.view.nbytes)
    return {fill.name: fill.pattern for fill in fills}


def _arrays_by_name(model: Any, buffers: bool, unwrap: bool) -> Mapping[str, Any]:
    arrays = named_arrays(model, buffers)
    if not unwrap:
        return arrays
    bare = unwrapped_names(model, list(arrays))
    if len(set(bare)) < len(bare):
        raise ValueError("two arrays have the same name once it is unwrapped")
    return dict(zip(bare, arrays.values(), strict=True))


@contextlib.contextmanager
def _naming_errors(name: str) -> Iterator[None]:
    """Put the array's name into any `TypeError` or `ValueError` that is raised."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error_type = TypeError if isinstance(error, TypeError) else ValueError
        raise error_type(f"cannot initialize {name!r}: {error}") from error


def _plan(
    arrays: Mapping[str, Any], rules: Mapping[str, Filler], patterns: Mapping[str, str], seed: int
) -> list[_Fill]:
    """Return a fill for each array that has a pattern, and just one for arrays that are tied."""
    first_names: dict[Hashable, str] = {}  # by memory, which is how tied arrays are recognised
    fills: dict[str, _Fill] = {}
    for name, array in arrays.items():
        filler = rules[patterns[name]] if name in patterns else None
        # An array that no rule wants need not be fillable, but may give its name to a tied one.
        with contextlib.suppress(TypeError, ValueError) if filler is None else _naming_errors(name):
            is_random = filler is not None and filler._recipe.random
            target, block = locate(array, None, None, is_random)
            view = view_of(target)
            memory: Hashable = (view.device, view.address, view.shape, view.strides, view.dtype)
            if 0 in view.shape:  # empty arrays may share an address without being tied
                memory = id(array)
            first_name = first_names.setdefault(memory, name)
            if filler is None or first_name in fills:
                continue
            program = filler._recipe.program(view.dtype, view, block)
            calls.prepare(program, view, block)  # this makes the checks, and compiles
            _, filler_seed, _, _ = filler._options
            if filler_seed is None:
                filler_seed = seed
            fills[first_name] = _Fill(
                first_name, patterns[name], view.lasting(), block, program, filler_seed
            )
    return list(fills.values())
