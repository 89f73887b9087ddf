"""The replacements that draw a new tensor from tensors of parameters, on their device.

Each returns None, with no key taken, for a call that torch refuses or draws nothing for. With a
`block`, the tensors are one rank's parts of a larger draw.
"""

import math
import sys
from collections.abc import Callable
from typing import Any

from ..core.dtypes import float64, working_dtype
from ..core.entry import entry
from ..core.shapes import Block
from ..core.view import View
from ..distributions import rows
from ..distributions.draws import draw_of, formula_of
from ..distributions.table import DISTRIBUTIONS
from ..engine.calls import run
from ..engine.extremes import extremes_in
from ..formulas import lenient
from ..formulas.counts import REJECTION_FROM
from ..formulas.formula import Formula, Operand, Program
from ..formulas.rows import LEAST_SHAPE
from ..interop import torch_views
from ..interop.torch_internals import aten, torchs_key
from . import plain
from .plain import as_varying, generator_for, torch_accepts, torch_refuses

_MOST_CATEGORIES = 2**24  # torch's own limit


def _can_replace(operation: Any, block: Block | None, *arguments: Any, **keywords: Any) -> bool:
    """Whether a call has dense tensors on one of our devices, draws something, and suits torch.

    Each keyword is a tensor or None.
    """
    torch = sys.modules["torch"]
    tensors = [x for x in (*arguments, *keywords.values()) if isinstance(x, torch.Tensor)]
    if not all(plain.is_dense(x) and plain.is_on_our_devices(x) for x in tensors):
        return False
    # torch lets a 0-d tensor on the CPU mix with those of any device.
    has_one_device = len({x.device for x in tensors if x.ndim or not x.is_cpu}) <= 1
    # An empty shard must still take its key, to keep in step with the other ranks.
    is_empty = not block and any(isinstance(x, torch.Tensor) and not x.numel() for x in arguments)
    # Only the dtypes are tried, so any float will do, and 1.0 lets all calls share a cached answer.
    to_try = [1.0 if type(x) is float else x for x in arguments]
    dtypes = {name: x.dtype for name, x in keywords.items() if x is not None}
    return has_one_device and not is_empty and torch_accepts(operation, *to_try, **dtypes)


def _result_for(tensors: list[Any], out: Any = None) -> Any:
    """Return `out`, or a new tensor like the first, in the shape that the tensors broadcast to.

    If they do not broadcast, torch's error is raised.
    """
    shape = sys.modules["torch"].broadcast_tensors(*tensors)[0].shape
    return tensors[0].new_empty(shape) if out is None else out.resize_(shape)


def _target_view(tensor: Any) -> View:
    """Return a view for writing an operation's result. torch has told autograd of the write."""
    return torch_views.view_of_tensor(tensor).already_announced()


@entry
def normal(
    operation: Any,
    mean: Any,
    std: Any = 1.0,
    *,
    generator: Any = None,
    out: Any = None,
    block: Block | None = None,
) -> Any:
    if not _can_replace(operation, block, mean, std, out=out):
        return None
    std_extremes = [std] if type(std) is float else as_varying(std).extremes
    if not all(x >= 0 for x in std_extremes):
        return None
    result = _result_for([x for x in (mean, std) if type(x) is not float], out)
    if result.is_complex():
        fill_normal = plain.REPLACEMENTS["normal_.default"]
        drawn = fill_normal(aten("normal_.default"), result, generator=generator, block=block)
        return None if drawn is None else drawn.mul_(std).add_(mean)
    target = _target_view(result)
    formula = formula_of(DISTRIBUTIONS["normal"], target.dtype, ())
    arguments = [
        x if type(x) is float else Operand(plain.source_view(x), formula.precision)
        for x in (mean, std)
    ]
    run(Program(formula, tuple(arguments)), target, block, generator_for(result, generator))
    return result


@entry
def standard_gamma(
    operation: Any, shapes: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _can_replace(operation, block, shapes):
        return None
    result = _result_for([shapes])
    target = _target_view(result)
    source, extremes = as_varying(shapes)
    any_small = not all(x >= 1 for x in extremes)  # true too if a NaN hides the extremes
    formula = Formula(lenient.standard_gamma, (target.dtype, any_small))
    program = Program(formula, (Operand(source, working_dtype(target.dtype, "gamma")),))
    run(program, target, block, generator_for(result, generator))
    return result


@entry
def binomial(
    operation: Any, trials: Any, chances: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _can_replace(operation, block, trials, chances):
        return None
    source, extremes = as_varying(trials)
    if any(map(math.isnan, extremes)):
        extremes = as_varying(trials.nan_to_num(0, math.inf)).extremes
    most = max(extremes, default=0)
    if most > 2**53:
        raise ValueError(f"count is too large: the limit is 2**53, and it is {most}")
    operands = Operand(source, float64), Operand(plain.source_view(chances), float64)
    any_large = most >= 2 * REJECTION_FROM  # the rarer outcome's mean is at most half of the trials
    program = Program(Formula(lenient.binomial, (any_large,)), operands)
    result = _result_for([trials, chances])
    run(program, _target_view(result), block, generator_for(result, generator))
    return result


@entry
def poisson(operation: Any, rates: Any, generator: Any = None, block: Block | None = None) -> Any:
    if not _can_replace(operation, block, rates):
        return None
    return plain.fill(
        _result_for([rates]),
        block,
        generator,
        lambda dtype: draw_of("poisson", as_varying(rates)),
        lambda: torch_refuses(operation, rates),
    )


@entry
def dirichlet(
    operation: Any, concentrations: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _can_replace(operation, block, concentrations):
        return None
    result = _result_for([concentrations])
    atleast_1d = sys.modules["torch"].atleast_1d  # a 0-d tensor is one row of one element
    source, extremes = as_varying(atleast_1d(concentrations))
    if extremes and not extremes[0] >= LEAST_SHAPE:
        _refuse_vanishing_rows(atleast_1d(concentrations))
    any_small = not all(x >= 1 for x in extremes)
    key = torchs_key(generator_for(result, generator))
    target = _target_view(atleast_1d(result))
    rows.write_dirichlet(target, source, any_small, block if concentrations.ndim else None, key)
    return result


def _refuse_vanishing_rows(concentrations: Any) -> None:
    """Raise for a row whose concentrations are too tiny to be drawn faithfully.

    The formula lifts any positive one that is below `LEAST_SHAPE` to it. That goes unnoticed only
    if another in its row is far larger.
    """
    is_lifted = (concentrations > 0) & (concentrations < LEAST_SHAPE)
    row_is_tiny = concentrations.amax(-1, keepdim=True) < LEAST_SHAPE * 2**53
    if (is_lifted & row_is_tiny).any():
        raise ValueError(f"a row of concentrations is too small: the limit is {LEAST_SHAPE}")


@entry
def multinomial(
    operation: Any,
    weights: Any,
    count: int,
    replacement: bool = False,
    *,
    generator: Any = None,
    out: Any = None,
    block: Block | None = None,
) -> Any:
    torch = sys.modules["torch"]
    if not _can_replace(operation, block, weights, 1, out=out) or weights.ndim not in (1, 2):
        return None
    width = weights.shape[-1]
    if count < 1 or width > _MOST_CATEGORIES or (count > width and not replacement):
        return None
    tree = rows.tree_of(plain.source_view(weights))
    totals = tree[0]  # a negative weight makes its row's total NaN
    if not all(0 < x < math.inf for x in extremes_in(totals)):
        if torch_refuses(operation, weights, count, replacement, **_scratch_out(out)):
            return None
        raise ValueError("each row of weights must have a finite sum above 0, and none negative")
    shape = (*weights.shape[:-1], count)
    generator = generator_for(weights, generator)
    if replacement or count == 1:
        result = weights.new_empty(shape, dtype=torch.int64) if out is None else out.resize_(shape)
        result_block = block and Block((*block.global_shape[:-1], count), block.offset)
        rows.write_categories(_target_view(result), tree, result_block, generator)
        return result
    if (weights.count_nonzero(-1) < count).any():
        raise RuntimeError(
            f"invalid multinomial distribution: without replacement, {count} samples need as "
            "many weights above 0 in each row"
        )
    times = weights.new_empty(weights.shape, dtype=torch.int64)
    columns = plain.source_view(torch.arange(width, device=weights.device))
    rows.write_arrivals(_target_view(times), tree, columns, block, generator)
    chosen = times.topk(count, largest=False).indices
    return chosen if out is None else out.resize_(shape).copy_(chosen)


def _scratch_out(out: Any) -> dict[str, Any]:
    """Return the keywords for a trial of torch's kernel, which must not write to the real `out`."""
    return {} if out is None else {"out": out.new_empty(0, device="cpu")}


_NORMAL_OVERLOADS = "Tensor_float", "float_Tensor", "Tensor_Tensor"
BY_ELEMENT: dict[str, Callable[..., Any]] = {
    **{f"normal.{name}{suffix}": normal for name in _NORMAL_OVERLOADS for suffix in ("", "_out")},
    "_standard_gamma.default": standard_gamma,
    "binomial.default": binomial,
    "poisson.default": poisson,
}
"""The operations that draw each element from its own parameters."""

BY_ROW: dict[str, Callable[..., Any]] = {
    "_sample_dirichlet.default": dirichlet,
    "multinomial.default": multinomial,
    "multinomial.out": multinomial,
}
"""The operations that need a whole row of parameters, along the last axis."""
