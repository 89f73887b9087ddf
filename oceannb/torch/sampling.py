"""The replacements that draw a new tensor from tensors of parameters, on their device.

Each gives None, with no key taken, for a call that torch refuses or draws nothing for. With a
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
from ..formulas.counts import SWITCH
from ..formulas.formula import Formula, Operand, Program
from ..formulas.rows import LEAST_SHAPE
from ..interop import torch_views
from ..interop.torch_internals import aten, torchs_key
from . import plain
from .plain import as_varying, generator_for, torch_accepts, torch_refuses

_MOST_CATEGORIES = 2**24  # torch's own limit


def _is_ours(operation: Any, block: Block | None, *given: Any, **keywords: Any) -> bool:
    torch = sys.modules["torch"]
    tensors = [x for x in (*given, *keywords.values()) if isinstance(x, torch.Tensor)]
    if not all(plain.is_dense(x) and plain.is_on_our_devices(x) for x in tensors):
        return False
    has_one_device = len({x.device for x in tensors if x.ndim or not x.is_cpu}) <= 1
    is_empty = not block and any(isinstance(x, torch.Tensor) and not x.numel() for x in given)
    signature = [1.0 if type(x) is float else x for x in given]
    dtypes = {name: x.dtype for name, x in keywords.items() if x is not None}
    return has_one_device and not is_empty and torch_accepts(operation, *signature, **dtypes)


def _new(tensors: list[Any], out: Any = None) -> Any:
    """With the first one's dtype. It raises torch's error if their shapes do not broadcast."""
    shape = sys.modules["torch"].broadcast_tensors(*tensors)[0].shape
    return tensors[0].new_empty(shape) if out is None else out.resize_(shape)


def _target(tensor: Any) -> View:
    """torch has told autograd of the write."""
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
    if not _is_ours(operation, block, mean, std, out=out):
        return None
    if not all(x >= 0 for x in ([std] if type(std) is float else as_varying(std).extremes)):
        return None
    result = _new([x for x in (mean, std) if type(x) is not float], out)
    if result.is_complex():
        draw, name = plain.REPLACEMENTS["normal_.default"], aten("normal_.default")
        drawn = draw(name, result, generator=generator, block=block)
        return None if drawn is None else drawn.mul_(std).add_(mean)
    target = _target(result)
    formula = formula_of(DISTRIBUTIONS["normal"], target.dtype, ())
    given = [
        x if type(x) is float else Operand(plain.source_view(x), formula.precision)
        for x in (mean, std)
    ]
    run(Program(formula, tuple(given)), target, block, generator_for(result, generator))
    return result


@entry
def standard_gamma(
    operation: Any, shapes: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _is_ours(operation, block, shapes):
        return None
    target, (source, extremes) = _target(result := _new([shapes])), as_varying(shapes)
    formula = Formula(lenient.standard_gamma, (target.dtype, not all(x >= 1 for x in extremes)))
    program = Program(formula, (Operand(source, working_dtype(target.dtype, "gamma")),))
    run(program, target, block, generator_for(result, generator))
    return result


@entry
def binomial(
    operation: Any, trials: Any, chances: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _is_ours(operation, block, trials, chances):
        return None
    source, extremes = as_varying(trials)
    if any(map(math.isnan, extremes)):
        extremes = as_varying(trials.nan_to_num(0, math.inf)).extremes
    if (most := max(extremes, default=0)) > 2**53:
        raise ValueError(f"count is too large: the limit is 2**53, and it is {most}")
    operands = Operand(source, float64), Operand(plain.source_view(chances), float64)
    program, result = (
        Program(Formula(lenient.binomial, (most >= 2 * SWITCH,)), operands),
        _new([trials, chances]),
    )
    run(program, _target(result), block, generator_for(result, generator))
    return result


@entry
def poisson(operation: Any, rates: Any, generator: Any = None, block: Block | None = None) -> Any:
    if not _is_ours(operation, block, rates):
        return None
    return plain.fill(
        _new([rates]),
        block,
        generator,
        lambda dtype: draw_of("poisson", as_varying(rates)),
        lambda: torch_refuses(operation, rates),
    )


@entry
def dirichlet(
    operation: Any, shapes: Any, generator: Any = None, block: Block | None = None
) -> Any:
    if not _is_ours(operation, block, shapes):
        return None
    result, atleast_1d = _new([shapes]), sys.modules["torch"].atleast_1d
    source, extremes = as_varying(atleast_1d(shapes))
    if extremes and not extremes[0] >= LEAST_SHAPE:
        _refuse_vanishing_rows(atleast_1d(shapes))
    any_small, key = not all(x >= 1 for x in extremes), torchs_key(generator_for(result, generator))
    rows.write_dirichlet(
        _target(atleast_1d(result)), source, any_small, block if shapes.ndim else None, key
    )
    return result


def _refuse_vanishing_rows(shapes: Any) -> None:
    """The formula raises a tiny concentration to its least, which only a larger neighbour hides."""
    is_raised = (shapes > 0) & (shapes < LEAST_SHAPE)
    if (is_raised & (shapes.amax(-1, keepdim=True) < LEAST_SHAPE * 2**53)).any():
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
    if not _is_ours(operation, block, weights, 1, out=out) or weights.ndim not in (1, 2):
        return None
    width = weights.shape[-1]
    if count < 1 or width > _MOST_CATEGORIES or (count > width and not replacement):
        return None
    tree = rows.tree_of(plain.source_view(weights))
    if not all(0 < x < math.inf for x in extremes_in(tree[0])):
        if torch_refuses(operation, weights, count, replacement, **_scratch(out)):
            return None
        raise ValueError("each row of weights must have a finite sum above 0, and none negative")
    shape, key = (*weights.shape[:-1], count), generator_for(weights, generator)
    if replacement or count == 1:
        result = weights.new_empty(shape, dtype=torch.int64) if out is None else out.resize_(shape)
        place = block and Block((*block.global_shape[:-1], count), block.offset)
        rows.write_categories(_target(result), tree, place, key)
        return result
    if (weights.count_nonzero(-1) < count).any():
        raise RuntimeError(
            f"invalid multinomial distribution: without replacement, {count} samples need as "
            "many weights above 0 in each row"
        )
    times = weights.new_empty(weights.shape, dtype=torch.int64)
    columns = plain.source_view(torch.arange(width, device=weights.device))
    rows.write_arrivals(_target(times), tree, columns, block, key)
    chosen = times.topk(count, largest=False).indices
    return chosen if out is None else out.resize_(shape).copy_(chosen)


def _scratch(out: Any) -> dict[str, Any]:
    return {} if out is None else {"out": out.new_empty(0, device="cpu")}


_PAIRS = "Tensor_float", "float_Tensor", "Tensor_Tensor"
BY_ELEMENT: dict[str, Callable[..., Any]] = {
    **{f"normal.{pair}{suffix}": normal for pair in _PAIRS for suffix in ("", "_out")},
    "_standard_gamma.default": standard_gamma,
    "binomial.default": binomial,
    "poisson.default": poisson,
}
BY_ROW: dict[str, Callable[..., Any]] = {
    "_sample_dirichlet.default": dirichlet,
    "multinomial.default": multinomial,
    "multinomial.out": multinomial,
}
