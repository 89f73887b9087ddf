"""The recipe of every distribution in the table."""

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
    """Safe numbers need no check that depends on the floating-point mode, or on a wide dtype."""

    random, _are_safe = True, True

    def __init__(self, distribution: Distribution, values: tuple[Any, ...]) -> None:
        self.distribution, self.values = distribution, values
        for number, kinds, least, most in distribution.safe_ranges:
            value = values[number]
            if not (type(value) in kinds and least <= value <= most):
                return self._check_fully()
        for relation in distribution.relations:
            if not relation.holds(*values):
                return self._check_fully()

    @entry
    def _check_fully(self) -> None:
        distribution = self.distribution
        self.values = tuple(map(self._checked, self.values, distribution.parameters))
        _check_relations(distribution, *self.values)
        self._are_safe = all(
            type(self.values[number]) in kinds and least <= self.values[number] <= most
            for number, kinds, least, most in distribution.safe_ranges
        )

    def _checked(self, value: Any, parameter: Parameter) -> Any:
        if value is None and parameter.default is None:
            return None
        is_number = not self.distribution.takes_arrays
        return checked(as_number(value, parameter.name) if is_number else value, parameter)

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.distribution.kind

    @property
    def args(self) -> Mapping[str, Any]:  # type: ignore[override]
        pairs = zip(self.distribution.parameters, self._plain_values(), strict=True)
        return {p.name: wrap(x.view) if isinstance(x, Varying) else x for p, x in pairs}

    def _plain_values(self) -> list[Any]:
        """A safe number may still be NumPy's."""
        return [float(x) if isinstance(x, float) else x for x in self.values]

    @property
    def default_dtype(self) -> DType:  # type: ignore[override]
        return dtypes.int64 if self.distribution.gives is Gives.COUNTS else dtypes.float32

    @property
    def is_complex(self) -> bool:  # type: ignore[override]
        return self.distribution.gives is Gives.COMPLEX

    def program(self, dtype: DType, target: Array, block: Block | None) -> Program:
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
        self._last = dtype, program  # it serves any shape and device
        return program

    def bind(self, dtype: DType, global_shape: Shape) -> Program:
        distribution, values = self.distribution, self._plain_values()
        precision = distribution.precision_for(dtype)
        if distribution.program and (own := distribution.program(dtype, *values)):
            return own
        for parameter, value in zip(distribution.parameters, values, strict=True):
            name, fits = parameter.name, parameter.fits
            if fits is Fits.INVERSE:
                check_all(value, name, lambda x, name: check_fits(1 / x, dtype, f"1 / {name} ="))
            else:
                check_all_fit(value, name, distribution.dtype_that_must_hold(parameter, dtype))
        corners = itertools.product(*[extremes_of(value) or (1,) for value in values])
        cases = itertools.starmap(distribution.cases, corners) if distribution.cases else ()
        formula = formula_of(distribution, dtype, tuple(map(any, zip(*cases, strict=True))))
        arguments = tuple([as_argument(value, precision) for value in values])
        varies = any(isinstance(value, Varying) for value in values)
        check = functools.partial(_check_relations, distribution) if varies else None
        return Program(formula, arguments, check=check)


def draw_of(kind: str, *values: Any) -> Draw:
    return Draw(DISTRIBUTIONS[kind], values)


def _check_relations(distribution: Distribution, *arguments: Any) -> None:
    for relation in distribution.relations:
        check_relation(relation, [p.name for p in distribution.parameters], arguments)


@functools.cache
def formula_of(distribution: Distribution, dtype: DType, cases: tuple[bool, ...]) -> Formula:
    precision = distribution.precision_for(dtype)
    assert distribution.formula
    return distribution.formula(dtype, *map(bool, cases))._replace(precision=precision)
