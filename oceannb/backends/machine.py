"""Turns a formula's operations into LLVM instructions, inside a function that Numba compiles.

All of this runs at trace time. A `Value` of one lane is a scalar, and one of more lanes is a
vector. A *mask* is a `Value` of bools.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..core.dtypes import DType, bool_, int64
from ..formulas.values import Value
from . import levels
from .words import CACHE_LINE

_FLOAT_TYPES = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_I32 = ir.IntType(32)


def llvm_type(dtype: DType, lanes: int = 1) -> ir.Type:
    if dtype.kind == "f":
        scalar = _FLOAT_TYPES[dtype.itemsize]
    else:
        scalar = ir.IntType(1 if dtype == bool_ else 8 * dtype.itemsize)
    return scalar if lanes == 1 else ir.VectorType(scalar, lanes)


class _Zeros(ir.Constant):
    """A constant vector of zeros, in LLVM's short spelling."""

    def get_reference(self) -> str:
        return "zeroinitializer"


@functools.lru_cache(maxsize=1024)
def _shuffle_mask(lanes: tuple[int, ...]) -> ir.Constant:
    """Return the constant that lists the lanes which a shuffle picks.

    Without the cache and `_Zeros`, making and parsing the text of long masks would be a fifth of a
    compile.
    """
    constant = ir.Constant if any(lanes) else _Zeros
    return constant(ir.VectorType(_I32, len(lanes)), list(lanes))


class Machine:
    """Emits instructions into one function, for the CPU or the GPU.

    It implements the `Arithmetic` protocol of `formulas/values.py`, and adds the vectors, memory
    and loops that kernels need.
    """

    def __init__(self, context: Any, builder: ir.IRBuilder) -> None:
        self.context = context
        self.builder = builder
        self.on_gpu = builder.module.triple.startswith("nvptx")
        self.converts_float16 = not self.on_gpu and levels.target().converts_float16
        # On a GPU, the address at which a user's function records that it has raised.
        self.failure: Value | None = None
        # The depth of `patch` branches. A value computed inside one does not exist after it.
        self.open_branches = 0

    def constant(self, number: Any, dtype: DType) -> Value:
        if dtype.kind == "f":
            number = float(dtype.type(number))
        elif not isinstance(number, int):
            raise TypeError(f"a formula mixes {number!r} with {dtype}")
        return Value(self, ir.Constant(llvm_type(dtype), number), dtype)

    def ramp(self, lanes: int, dtype: DType = int64) -> Value:
        """Return a vector whose lanes hold 0, 1, 2 and so on."""
        if lanes == 1:
            return self.constant(0, dtype)
        return Value(self, ir.Constant(llvm_type(dtype, lanes), list(range(lanes))), dtype, lanes)

    def splat(self, value: Value, lanes: int) -> Value:
        """Return a scalar repeated in `lanes` lanes. A vector of that width is unchanged."""
        if value.lanes == lanes:
            return value
        assert value.lanes == 1
        return self.shuffle(self.pack([value, value]), [0] * lanes)

    def pack(self, scalars: Sequence[Value]) -> Value:
        """Return a vector with these scalars as its lanes."""
        if len(scalars) == 1:
            return scalars[0]
        dtype = scalars[0].dtype
        vector = ir.Constant(llvm_type(dtype, len(scalars)), None)
        for lane, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar.ir, _I32(lane))
        return Value(self, vector, dtype, len(scalars))

    def unpack(self, value: Value) -> list[Value]:
        """Return the lanes of a vector, as scalars."""
        if value.lanes == 1:
            return [value]
        extract = self.builder.extract_element
        return [Value(self, extract(value.ir, _I32(k)), value.dtype) for k in range(value.lanes)]

    def shuffle(self, value: Value, lanes: Sequence[int], second: Value | None = None) -> Value:
        """Return these lanes of `value`. The lanes of `second` are numbered on from its last."""
        if len(lanes) == 1 and second is None:
            return self.unpack(value)[lanes[0]]
        other = value if second is None else second
        picked = self.builder.shuffle_vector(value.ir, other.ir, _shuffle_mask(tuple(lanes)))
        return Value(self, picked, value.dtype, len(lanes))

    def apply(self, operation: str, *operands: Value) -> Value:
        """Emit one operation on all lanes. A scalar operand is repeated in each.

        `operation` is "fma", "sqrt", or the name of a method of llvmlite's builder, less the "f" of
        a float operation.
        """
        dtype = operands[-1].dtype  # the first operand of a `select` is its condition
        lanes = max(operand.lanes for operand in operands)
        arguments = [self.splat(operand, lanes).ir for operand in operands]
        if dtype.kind != "f" or operation == "select":
            result = getattr(self.builder, operation)(*arguments)
        elif self.on_gpu and operation in ("mul", "div", "sqrt"):
            # The GPU's compiler may fuse or approximate the plain instructions, but not these.
            precision = "f" if dtype.itemsize == 4 else "d"
            name = f"llvm.nvvm.{operation}.rn.{precision}"
            result = self.call_external(name, arguments[0].type, *arguments)
        elif operation in ("fma", "sqrt"):
            vector = f"v{lanes}" if lanes > 1 else ""
            name = f"llvm.{operation}.{vector}f{8 * dtype.itemsize}"
            result = self.call_external(name, arguments[0].type, *arguments)
        else:
            result = getattr(self.builder, "f" + operation)(*arguments)
        return Value(self, result, dtype, lanes)

    def call_external(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Emit a call of an LLVM intrinsic or a C function, which is declared on first use."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        module = self.builder.module
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.builder.call(function, arguments)

    def high_product(self, a: Value, b: Value) -> Value:
        """Return the high half of the product of two unsigned scalars."""
        builder = self.builder
        narrow = a.ir.type
        if self.on_gpu:  # NVVM would multiply twice as wide, which takes more instructions
            name = f"llvm.nvvm.mulhi.{'ui' if narrow.width == 32 else 'ull'}"
            return Value(self, self.call_external(name, narrow, a.ir, b.ir), a.dtype)
        wide = ir.IntType(2 * narrow.width)
        product = builder.mul(builder.zext(a.ir, wide), builder.zext(b.ir, wide))
        high = builder.lshr(product, wide(narrow.width))
        return Value(self, builder.trunc(high, narrow), a.dtype)

    def compare(self, relation: str, left: Value, right: Value) -> Value:
        """Return the mask for a relation such as "<". Only "!=" is true of NaN."""
        if left.dtype.kind == "f":
            method = "fcmp_unordered" if relation == "!=" else "fcmp_ordered"
        else:
            method = "icmp_signed" if left.dtype.kind == "i" else "icmp_unsigned"
        lanes = max(left.lanes, right.lanes)
        operands = self.splat(left, lanes).ir, self.splat(right, lanes).ir
        return Value(self, getattr(self.builder, method)(relation, *operands), bool_, lanes)

    def convert(self, value: Value, dtype: DType) -> Value:
        source = value.dtype
        grows = dtype.itemsize > source.itemsize
        if source.kind == "f" and dtype.kind == "f":
            method = "fpext" if grows else "fptrunc"
        elif source.kind == "f":
            method = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            method = "sitofp" if source.kind == "i" else "uitofp"
        elif grows or source == bool_:
            method = "sext" if source.kind == "i" else "zext"
        else:
            method = "trunc"
        converted = getattr(self.builder, method)(value.ir, llvm_type(dtype, value.lanes))
        return Value(self, converted, dtype, value.lanes)

    def reinterpret(self, value: Value, dtype: DType) -> Value:
        """Return the same bits as another dtype, in as many lanes as they fill."""
        lanes = value.lanes * value.dtype.itemsize // dtype.itemsize
        return Value(self, self.builder.bitcast(value.ir, llvm_type(dtype, lanes)), dtype, lanes)

    def pointer(self, address: Value, pointee: ir.Type) -> ir.Value:
        """Return LLVM's pointer for an integer address."""
        # On the GPU, naming the global address space selects its faster instructions.
        return self.builder.inttoptr(address.ir, pointee.as_pointer(1 if self.on_gpu else 0))

    def load(self, address: Value, dtype: DType, lanes: int = 1) -> Value:
        """Load `lanes` neighbouring items. A GPU needs the address aligned to their total size."""
        pointee = llvm_type(dtype, lanes)
        alignment = dtype.itemsize * lanes if self.on_gpu else 1
        loaded = self.builder.load(self.pointer(address, pointee), align=alignment, typ=pointee)
        return Value(self, loaded, dtype, lanes)

    def store(self, address: Value, value: Value, streaming: bool = False) -> None:
        """Store the lanes of `value` as neighbouring items.

        A streaming store goes around the caches, and must be of whole, aligned cache lines.
        """
        size = value.dtype.itemsize * value.lanes
        if self.on_gpu:
            alignment = size
        elif streaming:
            alignment = CACHE_LINE
        else:
            alignment = 1
        store = self.builder.store(value.ir, self.pointer(address, value.ir.type), align=alignment)
        if streaming:
            assert size % CACHE_LINE == 0
            store.set_metadata("nontemporal", self.builder.module.add_metadata([_I32(1)]))

    def gather(self, addresses: Value, dtype: DType) -> Value:
        """Load one item for each lane, from the address in that lane."""
        return self.pack([self.load(address, dtype) for address in self.unpack(addresses)])

    def repeat(self, count: Value, step: Callable[[Value, Value], Value], start: Value) -> Value:
        """Emit a loop of `state = step(k, state)`, for k below `count`, which is at least 1."""
        builder = self.builder
        before, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index, state = builder.phi(count.ir.type), builder.phi(start.ir.type)
        k = Value(self, index, count.dtype)
        result = step(k, Value(self, state, start.dtype, start.lanes))
        following = k + 1
        index.add_incoming(index.type(0), before)
        index.add_incoming(following.ir, builder.block)
        state.add_incoming(start.ir, before)
        state.add_incoming(result.ir, builder.block)
        after = builder.append_basic_block()
        builder.cbranch((following < count).ir, body, after)
        builder.position_at_end(after)
        return result

    def patch(self, mask: Value, rare: Callable[[], Value], usual: Value) -> Value:
        """Emit `where(mask, rare(), usual)`, with a branch around `rare` if no lane needs it."""
        builder = self.builder
        before = builder.block
        with builder.if_then(self.any_lane(mask).ir):
            self.open_branches += 1
            patched = self.apply("select", mask, rare(), usual)
            inside = builder.block  # `rare` may have added blocks
            self.open_branches -= 1
        merged = builder.phi(usual.ir.type)
        merged.add_incoming(usual.ir, before)
        merged.add_incoming(patched.ir, inside)
        return Value(self, merged, usual.dtype, usual.lanes)

    def until(self, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> list[Value]:
        """Emit a loop of `done, *state = step(k, *state)`, which ends when all lanes are done."""
        turn = Variable(self.constant(0, int64))
        going = Variable(self.constant(1, bool_))
        variables = [Variable(value) for value in state]
        with self.while_(going.get):
            done, *changed = step(turn.get(), *(variable.get() for variable in variables))
            for variable, value in zip(variables, changed, strict=True):
                variable.set(value)
            going.set(self.any_lane(done ^ 1))
            turn.set(turn.get() + 1)
        return [variable.get() for variable in variables]

    def any_lane(self, mask: Value) -> Value:
        """Return a scalar that says whether any lane of a mask is true."""
        lanes = self.builder.bitcast(mask.ir, ir.IntType(mask.lanes))
        return Value(self, self.builder.icmp_unsigned("!=", lanes, lanes.type(0)), bool_)

    def count_lanes(self, mask: Value) -> Value:
        """Return the number of true lanes in a mask, as an int64."""
        bits = self.builder.bitcast(mask.ir, ir.IntType(mask.lanes))
        return Value(self, self.builder.ctpop(self.builder.zext(bits, ir.IntType(64))), int64)

    @contextlib.contextmanager
    def while_(self, condition: Callable[[], Value], as_written: bool = True) -> Iterator[None]:
        """Emit a loop around the `with` block.

        `as_written` keeps LLVM from unrolling or vectorising it.
        """
        builder = self.builder
        test, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(condition().ir, body, after)
        builder.position_at_end(body)
        yield
        again = builder.branch(test)
        if as_written:
            module = builder.module
            hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", _I32(1)]]
            loop = module.add_metadata([f"{builder.function.name} {test.name}"])
            # LLVM requires a loop's metadata to begin with a reference to itself.
            loop.operands = (loop, *map(module.add_metadata, hints))
            again.set_metadata("llvm.loop", loop)
        builder.position_at_end(after)

    @contextlib.contextmanager
    def range_(self, stop: Value, step: int = 1, as_written: bool = True) -> Iterator[Value]:
        """Emit a loop over `range(0, stop, step)` around the `with` block, and yield its index."""
        index = Variable(self.constant(0, int64))
        with self.while_(lambda: index.get() < stop, as_written):
            now = index.get()
            yield now
            index.set(now + step)

    def call(self, function: Any, arguments: Sequence[Value], result: DType) -> Value:
        """Emit a call of a `UserFunction` on scalars. `result` is the dtype that it returns."""
        returned = function.emit_call(self, [argument.ir for argument in arguments])
        return Value(self, returned, result)


class Variable:
    """A value that the emitted code may change. It has a place on the stack of its function."""

    def __init__(self, first: Value) -> None:
        self._first = first
        self._builder = cast(Machine, first.machine).builder
        with self._builder.goto_entry_block():
            self._place = self._builder.alloca(first.ir.type)
        self.set(first)

    def get(self) -> Value:
        first = self._first
        return Value(first.machine, self._builder.load(self._place), first.dtype, first.lanes)

    def set(self, value: Value) -> None:
        self._builder.store(value.ir, self._place)


def traced(returns: Any = types.void) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes `body(machine, *values)` callable from a Numba kernel.

    The kernel passes numbers, pointers, None or tuples of them. `body` gets a `Value` for each
    number, and an int64 one for each pointer. It runs at trace time, and its instructions are
    emitted in place of the call. `returns` is Numba's type for its result, which is a `Value` or a
    tuple of them.
    """

    def decorate(body: Callable[..., Any]) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
            machine = Machine(context, builder)
            result = body(machine, *_as_values(machine, signature.args[0], arguments[0]))
            if returns is types.void:
                return context.get_dummy_value()
            if isinstance(result, Value):
                return result.ir
            return context.make_tuple(builder, returns, [value.ir for value in result])

        def typer(typing_context: Any, *arguments: Any) -> Any:
            return returns(types.StarArgTuple.from_types(arguments)), emit

        typer.__name__ = body.__name__
        return intrinsic(typer)

    return decorate


def _as_values(machine: Machine, numba_type: Any, value: ir.Value) -> Any:
    """Wrap one of Numba's arguments: a number as a `Value`, and a tuple member by member."""
    if isinstance(numba_type, types.BaseTuple):
        members = [machine.builder.extract_value(value, k) for k in range(len(numba_type))]
        typed = zip(numba_type, members, strict=True)
        return tuple(_as_values(machine, member_type, member) for member_type, member in typed)
    if numba_type == types.none:
        return None
    numba_type = types.unliteral(numba_type)
    is_number = isinstance(numba_type, types.Number | types.Boolean)  # anything else is a pointer
    return Value(machine, value, np.dtype(str(numba_type)) if is_number else int64)
