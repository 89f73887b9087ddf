"""The arithmetic that formulas are written in.

Types never widen: both operands have one dtype, which a Python number adopts. Integers wrap.
Every float operation rounds once, as IEEE 754 says, and only `fma` fuses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..core.dtypes import UNSIGNED, DType, bool_, float64

LOW_HALF = 0xFFFFFFFF


class Arithmetic(Protocol):
    """Records operations on values, or turns them into instructions."""

    converts_float16: bool

    def constant(self, number: Any, dtype: DType) -> Value: ...
    def apply(self, operation: str, *operands: Value) -> Value: ...
    def compare(self, relation: str, left: Value, right: Value) -> Value: ...
    def convert(self, value: Value, dtype: DType) -> Value: ...
    def reinterpret(self, value: Value, dtype: DType) -> Value: ...
    def gather(self, addresses: Value, dtype: DType) -> Value: ...
    def repeat(
        self, count: Value, step: Callable[[Value, Value], Value], start: Value
    ) -> Value: ...
    def until(
        self, step: Callable[..., Sequence[Value]], state: Sequence[Value]
    ) -> list[Value]: ...
    def patch(self, mask: Value, rare: Callable[[], Value], usual: Value) -> Value: ...
    def call(self, function: Any, arguments: Sequence[Value], result: DType) -> Value: ...


def _operator(operation: str, reflected: bool = False) -> Callable[[Value, Term], Value]:
    def method(self: Value, other: Term) -> Value:
        operands = _as_values(other, self) if reflected else _as_values(self, other)
        return self.machine.apply(operation, *operands)

    return method


def _relation(relation: str) -> Callable[[Value, Any], Any]:
    return lambda self, other: self.machine.compare(relation, *_as_values(self, other))


class Value:
    """A number in each of `lanes` lanes. A single lane combines with any number of them."""

    __slots__ = ("dtype", "ir", "lanes", "machine")

    def __init__(self, machine: Arithmetic, ir: Any, dtype: DType, lanes: int = 1) -> None:
        self.machine = machine
        self.ir = ir
        self.dtype = dtype
        self.lanes = lanes

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__ = _operator("udiv")  # of non-negative integers only
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")  # zeros shift in
    __lt__, __le__, __gt__, __ge__ = map(_relation, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _relation("=="), _relation("!=")

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        size = self.dtype.itemsize
        return (self.view(UNSIGNED[size]) & (2 ** (8 * size - 1) - 1)).view(self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use where()")

    def to(self, dtype: DType) -> Value:
        """Convert. A float that becomes an integer must lie in its range."""
        return self if dtype == self.dtype else self.machine.convert(self, dtype)

    def view(self, dtype: DType) -> Value:
        """The same bits as another dtype."""
        return self.machine.reinterpret(self, dtype)


Term = Value | int | float


def _as_values(*operands: Term) -> list[Value]:
    model = next(operand for operand in operands if isinstance(operand, Value))
    values = [
        x if isinstance(x, Value) else model.machine.constant(x, model.dtype) for x in operands
    ]
    if any(value.dtype != model.dtype for value in values):
        raise TypeError(f"a formula mixes dtypes {[str(value.dtype) for value in values]}")
    return values


def fma(a: Term, b: Term, c: Term) -> Value:
    """a·b + c, rounded once."""
    values = _as_values(a, b, c)
    return values[0].machine.apply("fma", *values)


def sqrt(x: Value) -> Value:
    return x.machine.apply("sqrt", x)


def multiply_high(x: Value, factor: Value) -> Value:
    """The high half of the product of two uint32. `factor` is the same for all elements."""
    return x.machine.apply("multiply_high", x, factor)


def where(condition: Value, chosen: Term, otherwise: Term) -> Value:
    """Select lane by lane. Between two Python numbers, the result is float64."""
    assert condition.dtype == bool_
    if not isinstance(chosen, Value) and not isinstance(otherwise, Value):
        chosen = condition.machine.constant(chosen, float64)
    return condition.machine.apply("select", condition, *_as_values(chosen, otherwise))


def minimum(a: Value, b: Term) -> Value:
    return where(a < b, a, b)


def maximum(a: Value, b: Term) -> Value:
    return where(a > b, a, b)


def clamp(x: Value, least: Term, most: Term) -> Value:
    """NaN gives `least`."""
    return minimum(maximum(x, least), most)


def patch(mask: Value, rare: Callable[[], Value], usual: Value) -> Value:
    """`where(mask, rare(), usual)`, with `rare` run only if some lane needs it."""
    return mask.machine.patch(mask, rare, usual)


def repeat(count: Value, step: Callable[[Value, Value], Value], start: Value) -> Value:
    """Apply `state = step(k, state)` for k in `range(count)`, with `count` at least 1."""
    return count.machine.repeat(count, step, start)


def until(step: Callable[..., Sequence[Value]], *state: Value) -> list[Value]:
    """Repeat `done, *state = step(k, *state)` for k = 0, 1, 2… until all lanes are done.

    A lane that is done goes on beside the others, so its result must no longer change.
    """
    return state[0].machine.until(step, state)


def lookup(table: Value, index: Value, dtype: DType = float64) -> Value:
    """Entry `index` of an array that was given to the formula as a table."""
    return table.machine.gather(table + index * dtype.itemsize, dtype)


def round_even(x: Value) -> Value:
    """The nearest whole number. Adding a float whose last bit weighs 1 makes the adder round."""
    shifter, size = 2.0 ** (23 if x.dtype.itemsize == 4 else 52), abs(x)
    return with_sign(where(size < shifter, (size + shifter) - shifter, size), x)


def floor(x: Value) -> Value:
    nearest = round_even(x)
    return where(nearest > x, nearest - 1, nearest)


def with_sign(size: Value, model: Value) -> Value:
    """`size`, which is not negative, with the sign of `model`."""
    bits = UNSIGNED[size.dtype.itemsize]
    return (size.view(bits) | (model.view(bits) & (1 << (8 * bits.itemsize - 1)))).view(size.dtype)


def polynomial(x: Value, coefficients: Sequence[Term]) -> Value:
    """Horner's rule with `fma`. The constant term comes first."""
    total = _as_values(x, coefficients[-1])[1]
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
