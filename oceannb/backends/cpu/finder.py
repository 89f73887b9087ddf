"""The built-in function that finds a call's plan, for every device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.rounding import Single
from ...core.view import CPU, Lender, View
from ...formulas.formula import Operand, Table
from .loading import builtin, load


class FinderConstants(NamedTuple):
    """The objects that the kernels that read arrays compare with or use."""

    ndarray: Any = np.ndarray
    view_type: Any = View
    operand: Any = Operand
    table: Any = Table
    lender: Any = Lender
    single: Any = Single
    integer: Any = int
    real: Any = float
    word: Any = bytes
    none: Any = None
    true: Any = True
    cpu: Any = CPU
    later: Any = ...
    plan_named: Any = None  # it gives a new reference, since another thread may drop the plan
    pending: Any = None
    next_key: Any = None
    begin_write: Any = None
    pair: Any = tuple


def finder(
    plans: dict[Any, Any], pending: list[Any], next_key: Any, begin_write: Any
) -> Callable[..., Any]:
    """`find(program, target, first position, key, overwrites, may be elastic)`.

    It gives the plan's name, that of an elastic plan or None, the plan or None, the words, and the
    number of elements if the plan is flat or elastic, or else 0. But if the call is short, no fill
    is pending and `key` is not `...`, it runs it and gives None. A plan's first item is `short`.
    """
    known = FinderConstants(
        plan_named=plans.get, pending=pending, next_key=next_key, begin_write=begin_write
    )
    return builtin(load("geometry.find"), known)
