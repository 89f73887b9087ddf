"""The built-in function that finds a call's plan, for every device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.rounding import Single
from ...core.view import CPU, Lender, View
from ...formulas.formula import Operand, Table
from .loading import builtin, load


class FinderConstants(NamedTuple):
    """The Python objects that the kernels in `kernels/finder.py` and `members.py` need."""

    plan_named: Any = None  # this returns a new reference, since another thread may drop the plan
    pending: Any = None
    next_key: Any = None
    begin_write: Any = None
    ndarray_type: Any = np.ndarray
    view_type: Any = View
    operand_type: Any = Operand
    table_type: Any = Table
    lender_type: Any = Lender
    single_type: Any = Single
    int_type: Any = int
    float_type: Any = float
    bytes_type: Any = bytes
    tuple_type: Any = tuple
    none: Any = None
    true: Any = True
    ellipsis: Any = ...
    cpu: Any = CPU


def finder(
    plans: dict[Any, Any], pending: list[Any], next_key: Any, begin_write: Any
) -> Callable[..., Any]:
    """Make the function `find(program, target, first_position, key, overwrites, may_be_elastic)`.

    `key` is a seed and a stream, or a generator for `next_key`, or `...` to only find the plan.
    `overwrites` is passed to `begin_write`, if the target has a lender.

    If the call is short, its plan is in `plans`, `pending` is empty, the program has no `whole` and
    `key` is not `...`, `find` runs the call and returns None. Otherwise it returns five things:

    - the name under which `plans` keeps this call's plan;
    - the name of its elastic plan, or None;
    - either plan, or None if there is neither;
    - the call's words from `FIRST_POSITION` on, as bytes, with the nests if the plan is elastic;
    - the number of elements if the plan is flat or elastic, or else 0.

    A plan is a tuple, whose first item is its `ShortWalks` table or None.
    """
    return builtin(load("finder.find"), FinderConstants(plans.get, pending, next_key, begin_write))
