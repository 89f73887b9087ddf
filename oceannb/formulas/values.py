"""The arithmetic that formulas are written in.

A `Value` stands for a number that will exist only when a kernel runs. An operation on it computes
nothing at once: it adds a node to a graph, or an instruction to a kernel. So Python's `if` and
`while` cannot test a value, and formulas use `where`, `patch`, `repeat` and `until` instead.
Conditions combine with `&` and `|`, and `condition ^ 1` negates one. `x ^ -1` flips every bit.

Types never widen: both operands have one dtype, which a Python number adopts. Integers wrap.
Every float operation rounds once, as IEEE 754 says, and only `fma` fuses.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..core.dtypes import UNSIGNED, DType, bool_, float64

LOW_HALF = 0xFFFFFFFF


class Arithmetic(Protocol):
    """What carries out the operations on `Value`s.

    A `GraphRecorder` records them as nodes, and a back end's `Machine` emits them as instructions.
    """

    converts_float16: bool  # whether the processor's own float16 conversions may be used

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
    """A number in a kernel, or a SIMD vector of `lanes` numbers.

    A value with a single lane broadcasts against a vector. `ir` is the machine's handle for it: the
    number of a node, or an LLVM value.
    """

    __slots__ = ("dtype", "ir", "lanes", "machine")

    def __init__(self, machine: Arithmetic, ir: Any, dtype: DType, lanes: int = 1) -> None:
        self.machine = machine
        self.ir = ir
        self.dtype = dtype
        self.lanes = lanes

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __floordiv__ = _operator("udiv")  # of non-negative integers only
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__ = _operator("shl"), _operator("lshr")  # zeros shift in
    __lt__, __le__, __gt__, __ge__ = map(_relation, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _relation("=="), _relation("!=")

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        """Clear the sign bit, which is right only for floats."""
        size = self.dtype.itemsize
        sign_bit = 1 << (8 * size - 1)
        return (self.view(UNSIGNED[size]) & (sign_bit - 1)).view(self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value; use where()")

    def to(self, dtype: DType) -> Value:
        """Convert to a dtype. A float that becomes an integer must lie in that dtype's range."""
        return self if dtype == self.dtype else self.machine.convert(self, dtype)

    def view(self, dtype: DType) -> Value:
        """Reinterpret the bits as another dtype."""
        return self.machine.reinterpret(self, dtype)


Term = Value | int | float


def _as_values(*operands: Term) -> list[Value]:
    """Turn Python numbers into constants of the `Value`s' dtype, on which those must agree."""
    first = next(operand for operand in operands if isinstance(operand, Value))
    values = [
        x if isinstance(x, Value) else first.machine.constant(x, first.dtype) for x in operands
    ]
    if any(value.dtype != first.dtype for value in values):
        raise TypeError(f"a formula mixes dtypes {[str(value.dtype) for value in values]}")
    return values


def fma(a: Term, b: Term, c: Term) -> Value:
    """Return a·b + c, rounded once."""
    values = _as_values(a, b, c)
    return values[0].machine.apply("fma", *values)


def sqrt(x: Value) -> Value:
    return x.machine.apply("sqrt", x)


def multiply_high(x: Value, factor: Value) -> Value:
    """Return the high half of a product of two uint32. `factor` must be the same in all lanes."""
    return x.machine.apply("multiply_high", x, factor)


def where(condition: Value, chosen: Term, otherwise: Term) -> Value:
    """Select lane by lane, like `np.where`. Between two Python numbers, the result is float64."""
    assert condition.dtype == bool_
    if not isinstance(chosen, Value) and not isinstance(otherwise, Value):
        chosen = condition.machine.constant(chosen, float64)
    return condition.machine.apply("select", condition, *_as_values(chosen, otherwise))


def minimum(a: Value, b: Term) -> Value:
    """Return the lesser of two numbers, or `b` if either is NaN."""
    return where(a < b, a, b)


def maximum(a: Value, b: Term) -> Value:
    """Return the greater of two numbers, or `b` if either is NaN."""
    return where(a > b, a, b)


def clamp(x: Value, least: Term, most: Term) -> Value:
    """Limit x to [least, most]. NaN becomes `least`."""
    return minimum(maximum(x, least), most)


def patch(mask: Value, rare: Callable[[], Value], usual: Value) -> Value:
    """Return `where(mask, rare(), usual)`, but branch past `rare` if no lane needs it."""
    return mask.machine.patch(mask, rare, usual)


def repeat(count: Value, step: Callable[[Value, Value], Value], start: Value) -> Value:
    """Apply `state = step(k, state)` for k in `range(count)`, and return the last state.

    The state begins as `start`. `count` must be at least 1, and the same in all lanes.
    """
    return count.machine.repeat(count, step, start)


def until(step: Callable[..., Sequence[Value]], *state: Value) -> list[Value]:
    """Repeat `done, *state = step(k, *state)` for k = 0, 1, 2… until all lanes are done.

    Return the last state. A lane that is done keeps running beside the others, so `step` must leave
    its result unchanged from then on.
    """
    return state[0].machine.until(step, state)


def lookup(table: Value, index: Value, dtype: DType = float64) -> Value:
    """Read entry `index` of a `Table` argument. `table` is its address."""
    return table.machine.gather(table + index * dtype.itemsize, dtype)


def round_even(x: Value) -> Value:
    """Round a float to the nearest whole number, with ties to even."""
    # The last bit of `shifter` weighs 1, so adding it rounds off the fraction. Anything larger than
    # it is whole already.
    shifter = 2.0 ** (23 if x.dtype.itemsize == 4 else 52)
    magnitude = abs(x)
    rounded = where(magnitude < shifter, (magnitude + shifter) - shifter, magnitude)
    return with_sign(rounded, x)


def floor(x: Value) -> Value:
    nearest = round_even(x)
    return where(nearest > x, nearest - 1, nearest)


def with_sign(magnitude: Value, x: Value) -> Value:
    """Return `magnitude`, whose sign bit must be clear, with the sign of x."""
    unsigned = UNSIGNED[magnitude.dtype.itemsize]
    sign_bit = 1 << (8 * unsigned.itemsize - 1)
    return (magnitude.view(unsigned) | (x.view(unsigned) & sign_bit)).view(magnitude.dtype)


def polynomial(x: Value, coefficients: Sequence[Term]) -> Value:
    """Evaluate a polynomial by Horner's rule, with `fma`. The constant term comes first."""
    _, total = _as_values(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
