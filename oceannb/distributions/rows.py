"""Dirichlet rows, and categories from rows of weights, on any device. A row is the last axis.

A block must hold whole rows.
"""

import math
from collections.abc import Iterator
from typing import Any

from ..core.dtypes import float64, int64
from ..core.indexing import block_of
from ..core.shapes import Block, Shape
from ..core.view import View
from ..engine.allocation import allocate
from ..engine.calls import run
from ..formulas import rows as formulas
from ..formulas.formula import Formula, Operand, Program
from ..formulas.rows import RADIX
from . import uniform

_AT_ONCE = 1 << 18  # elements, which keeps the temporaries small and in a cache


def tree_of(rows: View, is_sum: bool = True) -> list[View]:
    """Its levels, from the one that has a single column down to the rows themselves."""
    levels = [rows]
    while len(levels) == 1 or levels[0].shape[-1] > 1:
        *outer, width = levels[0].shape
        *pitches, stride = levels[0].strides
        level = allocate((*outer, -(-width // RADIX)), float64, device=rows.device)
        below = Operand(levels[0].restrided(level.shape, (*pitches, stride * RADIX)), None, True)
        formula, columns = Formula(formulas.joined, (is_sum,)), (*[0] * len(outer), 1)
        run(Program(formula, (below, width, stride), columns), level)
        levels.insert(0, level)
    return levels


def write_categories(target: View, tree: list[View], block: Block | None, key: Any) -> None:
    """With replacement. Each row of the int64 target gets draws from its own weights."""
    units = View(target.address, target.shape, target.strides, float64, target.owner, target.device)
    run(uniform.floats(float64, 0, 1), units, block, key)
    arguments: list[Any] = [Operand(units, float64), Operand(tree[0], float64)]
    for level in tree[1:]:
        starts = level.restrided(target.shape, (*level.strides[:-1], 0))
        arguments += Operand(starts, is_anchor=True), level.shape[-1], level.strides[-1]
    run(Program(Formula(formulas.category), tuple(arguments)), target)


def write_arrivals(
    target: View, tree: list[View], columns: View, block: Block | None, key: Any
) -> None:
    """An int64 for each weight. The least of a row are a sample without replacement, in order."""
    mask = (1 << (target.shape[-1] - 1).bit_length()) - 1
    operands = Operand(tree[-1], float64), Operand(tree[0], float64), Operand(columns, int64)
    run(Program(Formula(formulas.arrival), (*operands, mask)), target, block, key)


def write_dirichlet(
    target: View, shapes: View, any_small: bool, block: Block | None, key: tuple[int, int]
) -> None:
    """Gammas over their sum. They are made as logarithms, which a tiny shape cannot underflow."""
    whole, corner = block or (target.shape, (0,) * len(target.shape))
    for shape, offset in _pieces(target.shape):
        own, alpha = (block_of(x, shape, Block(target.shape, offset)) for x in (target, shapes))
        parts = allocate(shape, float64, device=target.device)
        place = Block(whole, tuple([a + b for a, b in zip(corner, offset, strict=True)]))
        logarithms = Formula(formulas.log_gamma, (any_small,))
        run(Program(logarithms, (Operand(alpha, float64),)), parts, place, key)
        for formula, is_sum, result in (
            (Formula(formulas.over_greatest), False, parts),
            (Formula(formulas.share, (target.dtype,)), True, own),
        ):
            operands = Operand(parts, float64), Operand(tree_of(parts, is_sum)[0], float64)
            run(Program(formula, operands), result)


def _pieces(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """The shapes and offsets of boxes of whole rows."""
    first, *others = shape
    step, origin = _AT_ONCE // max(math.prod(others), 1), (0,) * len(others)
    if not others:
        yield shape, (0,)
    elif step:
        yield from (((min(step, first - k), *others), (k, *origin)) for k in range(0, first, step))
    else:
        for k in range(first):
            yield from (((1, *own), (k, *offset)) for own, offset in _pieces(shape[1:]))
