"""`Draw`, the one recipe for all the distributions in the table."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

from ..core import dtypes
from ..core.arguments import as_number
from ..core.dtypes import DType
from ..core.entry import entry
from ..core.rounding import check_fits
from ..core.shapes import Block, Shape
from ..core.view import Array
from ..engine.recipes import Recipe
from ..formulas.formula import Formula, Program
from ..tensors.tensor import wrap
from .parameters import (
    Fits,
    Parameter,
    Varying,
    as_argument,
    check_all,
    check_all_fit,
    check_relation,
    checked,
    extremes_of,
)
from .table import DISTRIBUTIONS, Distribution, Gives


class Draw(Recipe):
    """A distribution with checked values for its parameters.

    Nearly all values are *safe* numbers, as `SafeRange` defines them. Those take a short path,
    which neither sets the floating-point mode nor checks that a dtype of 32 bits or more fits them.
    """

    random = True
    _are_safe = True

    def __init__(self, distribution: Distribution, values: tuple[Any, ...]) -> None:
        self.distribution, self.values = distribution, values
        for index, types, least, most in distribution.safe_ranges:
            value = values[index]
            if not (type(value) in types and least <= value <= most):
                return self._check_fully()
        for relation in distribution.relations:
            if not relation.holds(*values):
                return self._check_fully()

    @entry
    def _check_fully(self) -> None:
        """Convert each value to a Python number or a `Varying`, and raise if any is invalid."""
        distribution = self.distribution
        self.values = tuple(map(self._checked, self.values, distribution.parameters))
        _check_relations(distribution, *self.values)
        self._are_safe = all(
            type(self.values[index]) in types and least <= self.values[index] <= most
            for index, types, least, most in distribution.safe_ranges
        )

    def _checked(self, value: Any, parameter: Parameter) -> Any:
        if value is None and parameter.default is None:
            return None
        if not self.distribution.takes_arrays:
            value = as_number(value, parameter.name)
        return checked(value, parameter)

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.distribution.kind

    @property
    def args(self) -> Mapping[str, Any]:  # type: ignore[override]
        pairs = zip(self.distribution.parameters, self._python_values(), strict=True)
        return {p.name: wrap(x.view) if isinstance(x, Varying) else x for p, x in pairs}

    def _python_values(self) -> list[Any]:
        """Return the values, with a `float` for each `np.float64` that the short path let by."""
        return [float(x) if isinstance(x, float) else x for x in self.values]

    @property
    def default_dtype(self) -> DType:  # type: ignore[override]
        return dtypes.int64 if self.distribution.gives is Gives.COUNTS else dtypes.float32

    @property
    def is_complex(self) -> bool:  # type: ignore[override]
        return self.distribution.gives is Gives.COMPLEX

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
        # A program for safe numbers serves any shape and device, so it is kept under its dtype
        # alone. `Recipe.program` keeps its own under a tuple, which never passes this test.
        if self._last[0] is dtype:
            return self._last[1]
        distribution, values = self.distribution, self.values
        if not self._are_safe:
            return super().program(dtype, target, block)
        if dtype.itemsize >= 4 and not distribution.program:
            cases = distribution.cases(*values) if distribution.cases else ()
            program = Program(formula_of(distribution, dtype, cases), values)
        else:
            program = self.bind(dtype, ())
        self._last = dtype, program
        return program

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        distribution = self.distribution
        values = self._python_values()
        precision = distribution.precision_for(dtype)
        if distribution.program:
            special = distribution.program(dtype, *values)
            if special:
                return special
        for parameter, value in zip(distribution.parameters, values, strict=True):
            name = parameter.name
            if parameter.fits is Fits.INVERSE:
                check_all(value, name, lambda x, name: check_fits(1 / x, dtype, f"1 / {name} ="))
            else:
                check_all_fit(value, name, distribution.dtype_that_must_hold(parameter, dtype))
        cases: tuple[bool, ...] = ()
        if distribution.cases:
            # A case that holds for any element holds at a corner of the box of extremes. An empty
            # array has no extremes, and any number will do for it.
            corners = itertools.product(*[extremes_of(value) or (1,) for value in values])
            cases_by_corner = itertools.starmap(distribution.cases, corners)
            cases = tuple(map(any, zip(*cases_by_corner, strict=True)))
        formula = formula_of(distribution, dtype, cases)
        arguments = tuple([as_argument(value, precision) for value in values])
        has_arrays = any(isinstance(value, Varying) for value in values)
        check = functools.partial(_check_relations, distribution) if has_arrays else None
        return Program(formula, arguments, check=check)


def draw_of(kind: str, *values: Any) -> Draw:
    """Return the recipe for the distribution of this name."""
    return Draw(DISTRIBUTIONS[kind], values)


def _check_relations(distribution: Distribution, *arguments: Any) -> None:
    for relation in distribution.relations:
        check_relation(relation, [p.name for p in distribution.parameters], arguments)


@functools.cache  # nearly every new `Draw` asks for one
def formula_of(distribution: Distribution, dtype: DType, cases: tuple[bool, ...]) -> Formula:
    """Return the formula for a target's dtype, with the branches that `cases` call for."""
    precision = distribution.precision_for(dtype)
    assert distribution.formula
    return distribution.formula(dtype, *map(bool, cases))._replace(precision=precision)
