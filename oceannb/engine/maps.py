"""The one engine: from a program and a target to a call that is ready to run."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.devices import CPU
from ..core.layouts import dense_strides
from ..core.shapes import Block, Shape
from ..core.view import View, view_of_ndarray
from ..formulas.formula import ArgumentType, Operand, OperandType, Program
from .copy import converted
from .operands import block_of, safe_to_read
from .plans import planned

Prepared = Callable[..., None]
"""Takes a target of the geometry that it was prepared for, then a seed and a stream, as int64."""


def checked(program: Program, view: View, block: Block | None) -> tuple[Any, ...]:
    """The program's arguments, with each operand cut down to the target's block."""
    arguments = tuple(
        Operand(block_of(x.view, view.shape, block), x.dtype) if type(x) is Operand else x
        for x in program.arguments
    )
    if program.check:
        program.check(*arguments)
    return arguments


def prepare(
    program: Program, view: View, block: Block | None = None, alpha: type[np.generic] | None = None
) -> Prepared:
    """Check, plan and compile, for a writable target. Nothing is written.

    With the type of an `alpha`, the formula takes two more arguments: that scalar and the target's
    own element. Their value and the target's address then follow the stream in each call.
    """
    formula, values, position_strides, mirror, _ = program
    whole = block.global_shape if block else view.shape
    position_strides = position_strides or dense_strides(whole, 1)
    first = sum(map(operator.mul, block.offset, position_strides)) if block else 0
    types: tuple[ArgumentType, ...] = tuple(map(type, values))
    strides: tuple[Shape, ...] = (view.strides, position_strides)
    sources: list[View] = []
    if Operand in types or np.ndarray in types:
        arguments, types, values = checked(program, view, block), (), ()
        for value in arguments:
            kind: ArgumentType = type(value)
            if isinstance(value, Operand):
                sources.append(safe_to_read(value.view, view))
                kind, value = OperandType(sources[-1].dtype, value.dtype), sources[-1].address
                strides += (sources[-1].strides,)
            elif isinstance(value, np.ndarray):
                table = view_of_ndarray(value)
                sources.append(
                    table if view.device is CPU else converted(table, device=view.device)
                )
                kind, value = np.int64, sources[-1].address
            types, values = (*types, kind), (*values, value)
    if alpha:
        types, strides = (*types, alpha, OperandType(view.dtype)), (*strides, view.strides)
    if alpha or view.shape != whole:
        mirror = None
    shift = 0 if alpha else None
    run = planned(view.device, formula, types, view.dtype, view.shape, strides, mirror, shift)
    return functools.partial(run, first, values, tuple(sources))
