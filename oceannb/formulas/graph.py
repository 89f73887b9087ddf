"""A formula as data: the operations that it did when it was called once, on a `GraphRecorder`."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.dtypes import DType, bool_, int64
from .values import Value

OPERATIONS = frozenset(
    {"position", "scalar", "operand", "constant", "draws", "words", "pick", "pair", "parameter"}
    | {"add", "sub", "mul", "div", "udiv", "fma", "sqrt", "and_", "or_", "xor", "shl", "lshr"}
    | {"compare", "select", "convert", "reinterpret", "gather", "call", "repeat", "patch", "retry"}
    | {"until", "fetch", "multiply_high"}
)
"""All that a back end must know."""


class Node(NamedTuple):
    operation: str
    dtype: DType
    inputs: tuple[int, ...] = ()  # earlier nodes, by number
    detail: Any = None


class Region(NamedTuple):
    """Nodes that run together: all of a graph, or the body of a loop or a branch."""

    parameters: tuple[int, ...]
    nodes: tuple[int, ...]
    results: tuple[int, ...]


class Draws(NamedTuple):
    """Each run of `shared` elements takes the stream's next `count` numbers of `bits` each."""

    bits: int
    count: int  # type: ignore[assignment]
    shared: int

    @property
    def per_counter(self) -> int:
        """The elements that one value of Philox's counter serves."""
        return 128 // (self.bits * self.count) * self.shared


class Storage(NamedTuple):
    """An element in memory, as unsigned integers: two if it is complex."""

    part: DType
    parts: int

    @property
    def size(self) -> int:
        return self.part.itemsize * self.parts


@dataclass(frozen=True, eq=False)
class Graph:
    """Equal graphs compile to the same kernels. The results are the target's parts."""

    nodes: tuple[Node, ...]
    body: Region
    target: Storage
    operands: tuple[Storage, ...]
    unrounded: tuple[int, DType] | None = None  # a float32 node, if the target is just that rounded

    @functools.cached_property
    def digest(self) -> str:
        nodes = [(node[0], node.dtype.str, *node[2:]) for node in self.nodes]
        text = repr((nodes, self.body, self.operands))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Graph {self.digest}>"

    @functools.cached_property
    def operations(self) -> frozenset[str]:
        return frozenset(node.operation for node in self.nodes)

    @functools.cached_property
    def draws(self) -> tuple[Draws, ...]:
        return tuple(node.detail for node in self.nodes if node.operation == "draws")

    @functools.cached_property
    def anchors(self) -> frozenset[int]:
        """The operands that are read at a distance, so that no buffer can stand in for them."""
        return frozenset(node.detail[0] for node in self.nodes if node.operation == "fetch")

    @functools.cached_property
    def per_counter(self) -> int:
        """Runs of this many positions, from a multiple of it, waste no random word."""
        return max((draws.per_counter for draws in self.draws), default=1)

    @functools.cached_property
    def uses_position(self) -> bool:
        used = [self.body.results, *(node.inputs for node in self.nodes)]
        return bool(self.draws) or any(_POSITION in numbers for numbers in used)

    @functools.cached_property
    def is_copy(self) -> bool:
        parts = tuple(k for k, node in enumerate(self.nodes) if node.operation == "operand")
        return self.operands == (self.target,) and self.body.results == parts

    @functools.cached_property
    def work(self) -> float:
        """Roughly, the operations on 32 bits that one element takes."""
        free = ("position", "scalar", "operand", "constant", "reinterpret", "pick")
        total = sum(n.dtype.itemsize / 4 for n in self.nodes if n.operation not in free)
        total += sum(160 / draws.per_counter for draws in self.draws)
        return total * (10 if self.operations & {"repeat", "until"} else 1)


_POSITION = 0


class GraphRecorder:
    """An `Arithmetic` that only takes notes. A value's `ir` is the number of its node."""

    def __init__(self, converts_float16: bool) -> None:
        self.converts_float16 = converts_float16
        self.nodes: list[Node] = []
        self._open: list[int] = []
        self.position = self.add("position", int64)

    def add(self, operation: str, dtype: DType, *inputs: Value, detail: Any = None) -> Value:
        assert operation in OPERATIONS
        node = Node(operation, dtype, self._numbers(inputs), detail)
        self._open.append(len(self.nodes))
        self.nodes.append(node)
        return Value(self, self._open[-1], dtype)

    def number_of(self, value: Value) -> int:
        made = Value(self, value.ir, self.nodes[value.ir].dtype)
        return (
            made if made.dtype == value.dtype else self.add("reinterpret", value.dtype, made)
        ).ir

    def _numbers(self, values: Sequence[Value]) -> tuple[int, ...]:
        return tuple(map(self.number_of, values))

    def region(self, body: Callable[..., Sequence[Value]], *parameters: DType) -> Region:
        outer, self._open = self._open, []
        given = [self.add("parameter", dtype) for dtype in parameters]
        results = self._numbers(body(*given))
        inner, self._open = tuple(self._open), outer
        return Region(inner[: len(given)], inner[len(given) :], results)

    def finish(
        self,
        parts: Sequence[Value],
        operands: Sequence[Storage],
        unrounded: tuple[int, DType] | None = None,
    ) -> Graph:
        results, target = self._numbers(parts), Storage(parts[0].dtype, len(parts))
        body = Region((), tuple(self._open), results)
        return Graph(tuple(self.nodes), body, target, tuple(operands), unrounded)

    def constant(self, number: Any, dtype: DType) -> Value:
        return self.add("constant", dtype, detail=number)

    def apply(self, operation: str, *operands: Value) -> Value:
        return self.add(operation, operands[-1].dtype, *operands)

    def compare(self, relation: str, left: Value, right: Value) -> Value:
        return self.add("compare", bool_, left, right, detail=relation)

    def convert(self, value: Value, dtype: DType) -> Value:
        return self.add("convert", dtype, value)

    def reinterpret(self, value: Value, dtype: DType) -> Value:
        # It becomes a node only when it is used, so a copy of any dtype is seen to be one.
        return Value(self, value.ir, dtype)

    def gather(self, addresses: Value, dtype: DType) -> Value:
        return self.add("gather", dtype, addresses)

    def repeat(self, count: Value, step: Callable[[Value, Value], Value], start: Value) -> Value:
        region = self.region(lambda k, state: [step(k, state)], count.dtype, start.dtype)
        return self.add("repeat", start.dtype, count, start, detail=region)

    def until(self, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> list[Value]:
        region = self.region(step, int64, *(value.dtype for value in state))
        final = self.add("until", bool_, *state, detail=region)
        return [self.add("pick", value.dtype, final, detail=k) for k, value in enumerate(state)]

    def patch(self, mask: Value, rare: Callable[[], Value], usual: Value) -> Value:
        return self.add("patch", usual.dtype, mask, usual, detail=self.region(lambda: [rare()]))

    def call(self, function: Any, arguments: Sequence[Value], result: DType) -> Value:
        return self.add("call", result, *arguments, detail=function)
