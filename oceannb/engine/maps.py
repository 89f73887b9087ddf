"""The one engine: from a program and a target to a call that is ready to run."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import Run
from ..core.layouts import dense_strides
from ..core.shapes import Block, Shape
from ..core.view import CPU, View, view_of_ndarray
from ..formulas.formula import ArgumentType, Operand, OperandType, Program
from . import pending
from .copies import converted
from .operands import block_of, safe_to_read
from .plans import planned

Update = Callable[[View, float], Run]
"""Takes the target and alpha."""


def checked(program: Program, view: View, block: Block | None) -> tuple[Any, ...]:
    """The program's arguments, with each operand cut down to the target's block."""
    arguments = tuple(
        [
            Operand(block_of(x.view, view.shape, block), *x[1:]) if type(x) is Operand else x
            for x in program.arguments
        ]
    )
    if program.check:
        program.check(*arguments)
    return arguments


def prepare(program: Program, view: View, block: Block | None = None) -> Run:
    """Check, plan and compile, for a writable target. Nothing is written."""
    formula, values, positions, mirror, _ = program
    types = tuple(map(type, values))
    if block or Operand in types or np.ndarray in types:
        types, strides, first, values, sources = _resolved(program, view, block)
        mirror = None if block and block.global_shape != view.shape else mirror
    else:  # the usual case, which is met anew whenever a scalar changes
        strides, first, sources = (view.strides, positions or dense_strides(view.shape, 1)), 0, ()
    plan = planned(view.device, formula, types, view.dtype, view.shape, strides, mirror)
    return plan(view, first, values, sources)


def carry_out(program: Program, view: View) -> None:
    """For a program that draws nothing."""
    run = prepare(program, view)
    pending.begin_write(view)
    run(view, 0, 0)


def prepare_update(program: Program, alpha: type, view: View, block: Block | None) -> Update:
    """The formula takes two more arguments: a scalar of type `alpha`, and the target's element."""
    types, strides, first, values, sources = _resolved(program, view, block)
    types, strides = (*types, alpha, OperandType(view.dtype)), (*strides, view.strides)
    plan = planned(view.device, program.formula, types, view.dtype, view.shape, strides, None, 0)
    return lambda target, alpha: plan(target, first, (*values, alpha, target.address), sources)


def _resolved(
    program: Program, view: View, block: Block | None
) -> tuple[tuple[ArgumentType, ...], tuple[Shape, ...], int, tuple[Any, ...], tuple[View, ...]]:
    """The map's types and strides, then the first position, the values and their sources."""
    positions = program.position_strides or dense_strides(
        block.global_shape if block else view.shape, 1
    )
    first = sum(map(operator.mul, block.offset, positions)) if block else 0
    types: list[ArgumentType] = []
    strides, values, sources = [view.strides, positions], [], []
    for argument in checked(program, view, block):
        if isinstance(argument, Operand):
            source = argument.view if argument.is_anchor else safe_to_read(argument.view, view)
            types.append(OperandType(source.dtype, argument.dtype, argument.is_anchor))
            strides.append(source.strides)
        elif isinstance(argument, np.ndarray):
            source = view_of_ndarray(argument)
            source = source if view.device is CPU else converted(source, device=view.device)
            types.append(np.int64)
        else:
            types.append(type(argument))
            values.append(argument)
            continue
        values.append(source.address)
        sources.append(source)
    return tuple(types), tuple(strides), first, tuple(values), tuple(sources)
