"""Draws that depend on a whole row of parameters: Dirichlet's, and categories from weights.

Here a *row* runs along an array's last axis, and a block must hold whole rows. Each draw is a few
maps in turn, so it works on any device. `formulas/rows.py` defines a row's *tree*.
"""

import math
from collections.abc import Iterator
from typing import Any

from ..core.dtypes import float64, int64
from ..core.indexing import broadcast_to_block
from ..core.shapes import Block, Shape
from ..core.view import View
from ..engine.allocation import allocate
from ..engine.calls import run
from ..formulas import rows as formulas
from ..formulas.formula import Formula, Operand, Program
from ..formulas.rows import RADIX
from . import uniform

_PIECE_SIZE = 1 << 18  # in elements. It keeps the temporaries small, and in a cache.


def tree_of(rows: View, is_sum: bool = True) -> list[View]:
    """Reduce each row in a tree of sums, or else of maxima, and return the levels.

    The first level is the root, which has a single column, and the last is `rows` itself.
    """
    levels = [rows]
    while len(levels) == 1 or levels[0].shape[-1] > 1:
        below = levels[0]
        *outer_shape, width = below.shape
        *outer_strides, stride = below.strides
        level = allocate((*outer_shape, -(-width // RADIX)), float64, device=rows.device)
        first_children = below.restrided(level.shape, (*outer_strides, stride * RADIX))
        arguments = Operand(first_children, is_anchor=True), width, stride
        position_strides = (0,) * len(outer_shape) + (1,)  # so a node's position is its column
        run(Program(Formula(formulas.joined, (is_sum,)), arguments, position_strides), level)
        levels.insert(0, level)
    return levels


def write_categories(target: View, tree: list[View], block: Block | None, key: Any) -> None:
    """Fill each row of an int64 target with draws, with replacement, from its row of weights.

    `tree` is the `tree_of` the weights.
    """
    # The uniforms are drawn into the target's own memory, and then replaced by their categories.
    units = View(target.address, target.shape, target.strides, float64, target.owner, target.device)
    run(uniform.floats(float64, 0, 1), units, block, key)
    totals = tree[0]
    arguments: list[Any] = [Operand(units, float64), Operand(totals, float64)]
    for level in tree[1:]:
        row_starts = level.restrided(target.shape, (*level.strides[:-1], 0))
        arguments += Operand(row_starts, is_anchor=True), level.shape[-1], level.strides[-1]
    run(Program(Formula(formulas.category), tuple(arguments)), target)


def write_arrivals(
    target: View, tree: list[View], columns: View, block: Block | None, key: Any
) -> None:
    """Write a random arrival time for each weight, as an int64.

    The earliest arrivals of a row, in order, are a sample without replacement. `tree` is the
    `tree_of` the weights, and `columns` holds 0, 1, 2… for breaking ties.
    """
    weights, totals = tree[-1], tree[0]
    column_bits = (target.shape[-1] - 1).bit_length()
    column_mask = (1 << column_bits) - 1
    operands = Operand(weights, float64), Operand(totals, float64), Operand(columns, int64)
    run(Program(Formula(formulas.arrival), (*operands, column_mask)), target, block, key)


def write_dirichlet(
    target: View, concentrations: View, any_small: bool, block: Block | None, key: tuple[int, int]
) -> None:
    """Fill each row with a Dirichlet draw, which is gammas divided by their sum.

    The gammas are made as logarithms, which a tiny concentration cannot underflow. `any_small` says
    that some concentration may be under 1.
    """
    global_shape, corner = block or (target.shape, (0,) * len(target.shape))
    log_gamma = Formula(formulas.log_gamma, (any_small,))
    share = Formula(formulas.share, (target.dtype,))
    for shape, offset in _pieces(target.shape):
        in_target = Block(target.shape, offset)
        piece = broadcast_to_block(target, shape, in_target)
        alpha = broadcast_to_block(concentrations, shape, in_target)
        global_offset = tuple([a + b for a, b in zip(corner, offset, strict=True)])
        in_whole = Block(global_shape, global_offset)

        gammas = allocate(shape, float64, device=target.device)
        operand = Operand(gammas, float64)
        run(Program(log_gamma, (Operand(alpha, float64),)), gammas, in_whole, key)
        # Each logarithm becomes its gamma, divided by the greatest of its row.
        greatest = Operand(tree_of(gammas, is_sum=False)[0], float64)
        run(Program(Formula(formulas.over_greatest), (operand, greatest)), gammas)
        totals = Operand(tree_of(gammas)[0], float64)
        run(Program(share, (operand, totals)), piece)


def _pieces(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Cut a shape into boxes of whole rows, and yield the shape and the offset of each.

    A box has at most `_PIECE_SIZE` elements, unless it is a single row.
    """
    length, *inner_shape = shape
    if not inner_shape:
        yield shape, (0,)
        return
    step = _PIECE_SIZE // max(math.prod(inner_shape), 1)
    if step:
        inner_offset = (0,) * len(inner_shape)
        for start in range(0, length, step):
            yield (min(step, length - start), *inner_shape), (start, *inner_offset)
    else:  # even one index along the first axis is too much
        for start in range(length):
            for piece_shape, piece_offset in _pieces(shape[1:]):
                yield (1, *piece_shape), (start, *piece_offset)
