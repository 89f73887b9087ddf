"""A formula as data: the operations that it did when it was called once, on a `GraphRecorder`.

A graph is in single-assignment form. Its nodes are numbered in the order in which they were
recorded, and refer to each other by those numbers. Loops and branches are structured: each is one
node, which holds its body as a `Region`.
"""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.dtypes import DType, bool_, int64
from .values import Value

OPERATIONS = frozenset(
    {
        # Inputs
        "position",
        "constant",  # the number `detail`
        "scalar",  # argument number `detail`
        "operand",  # one part of an operand's element; `detail` is (operand, part)
        "fetch",  # the same for an anchor, at the byte offset in its input
        "gather",  # the item at the address in its input
        "parameter",  # a region's parameter, such as a loop's index
        # Random numbers
        "draws",  # the list that `detail`, a `Draws`, describes; any input is the key's number
        "words",  # the list of Philox's four words for the counter `detail`
        "pair",  # its first input at even positions, and its second at odd ones
        # Arithmetic, mostly under llvmlite's names
        *("add", "sub", "mul", "div", "udiv", "fma", "sqrt", "multiply_high"),
        *("and_", "or_", "xor", "shl", "lshr", "select", "convert", "reinterpret"),
        "compare",  # `detail` is the relation, such as "<="
        "pick",  # item `detail` of a node whose value is a list
        "call",  # `detail` is a user's function
        # Control flow, with the body in `detail`. See `values` and `Sample.retry`.
        *("repeat", "until", "patch", "retry"),
    }
)
"""The closed set of operations. A back end that can replay these can run any formula."""

_POSITION = 0  # the number of the position's node, which is recorded first

# Rough costs, in operations on 32 bits.
_FREE_OPERATIONS = ("position", "scalar", "operand", "constant", "reinterpret", "pick")
_PHILOX_WORK = 160  # for one counter
_ASSUMED_ITERATIONS = 10


class Node(NamedTuple):
    """One operation, whose result has the dtype `dtype`."""

    operation: str
    dtype: DType
    inputs: tuple[int, ...] = ()  # earlier nodes, by number
    detail: Any = None  # whatever is fixed at recording; see `OPERATIONS`


class Region(NamedTuple):
    """Nodes that run together: a graph's top level, or the body of a loop or a branch.

    All three fields hold node numbers. A body may also use the nodes of the regions around it.
    """

    parameters: tuple[int, ...]
    nodes: tuple[int, ...]
    results: tuple[int, ...]


class Draws(NamedTuple):
    """A request for draws: each run of `shared` positions takes the stream's next `count`."""

    bits: int  # in one draw
    count: int  # type: ignore[assignment]
    shared: int

    @property
    def per_counter(self) -> int:
        """The number of elements that one Philox counter, with its 128 bits, serves."""
        return 128 // (self.bits * self.count) * self.shared


class Storage(NamedTuple):
    """How an element lies in memory: as one unsigned integer, or as two if it is complex."""

    part: DType
    parts: int

    @property
    def size(self) -> int:
        """The element's size in bytes."""
        return self.part.itemsize * self.parts


@dataclass(frozen=True, eq=False)
class Graph:
    """A recorded formula. The results of its body are the parts of the target's element.

    Graphs are equal if their digests are, and then they compile to the same kernels.
    """

    nodes: tuple[Node, ...]  # those of all regions
    body: Region
    target: Storage
    operands: tuple[Storage, ...]
    # If the result is a float32 that is then rounded to a narrow float: its node, and that dtype.
    # A GPU can do the rounding with an instruction of its own.
    unrounded: tuple[int, DType] | None = None

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the operations, which names the graph's kernels on disk."""
        nodes = [(node.operation, node.dtype.str, node.inputs, node.detail) for node in self.nodes]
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
        """The numbers of the operands that are read at a distance, and so cannot be staged."""
        return frozenset(node.detail[0] for node in self.nodes if node.operation == "fetch")

    @functools.cached_property
    def per_counter(self) -> int:
        """The most positions that share one Philox counter, or 1 if the graph has no draws.

        A run of this many positions, from a multiple of it, wastes no random word.
        """
        return max((draws.per_counter for draws in self.draws), default=1)

    @functools.cached_property
    def uses_position(self) -> bool:
        """Whether the formula reads the position, directly or by drawing."""
        used = [self.body.results, *(node.inputs for node in self.nodes)]
        return bool(self.draws) or any(_POSITION in numbers for numbers in used)

    @functools.cached_property
    def is_copy(self) -> bool:
        """Whether the target gets the bits of the only operand, unchanged."""
        parts = tuple(k for k, node in enumerate(self.nodes) if node.operation == "operand")
        return self.operands == (self.target,) and self.body.results == parts

    @functools.cached_property
    def work(self) -> float:
        """A rough cost of one element, in operations on 32 bits."""
        costly = [node for node in self.nodes if node.operation not in _FREE_OPERATIONS]
        total = sum(node.dtype.itemsize / 4 for node in costly)
        total += sum(_PHILOX_WORK / draws.per_counter for draws in self.draws)
        has_loop = bool(self.operations & {"repeat", "until"})
        return total * _ASSUMED_ITERATIONS if has_loop else total


class GraphRecorder:
    """An `Arithmetic` that computes nothing, and adds a node for each operation instead.

    The `ir` of each of its values is the number of that value's node.
    """

    def __init__(self, converts_float16: bool) -> None:
        self.converts_float16 = converts_float16
        self.nodes: list[Node] = []
        self._region_nodes: list[int] = []  # those of the innermost region being recorded
        self.position = self.add("position", int64)

    def add(self, operation: str, dtype: DType, *inputs: Value, detail: Any = None) -> Value:
        """Append a node to the current region, and return its value."""
        assert operation in OPERATIONS
        node = Node(operation, dtype, self._numbers(inputs), detail)
        number = len(self.nodes)
        self.nodes.append(node)
        self._region_nodes.append(number)
        return Value(self, number, dtype)

    def number_of(self, value: Value) -> int:
        """Return the number of a value's node, first adding any that `reinterpret` put off."""
        recorded = Value(self, value.ir, self.nodes[value.ir].dtype)
        if recorded.dtype == value.dtype:
            return value.ir
        return self.add("reinterpret", value.dtype, recorded).ir

    def _numbers(self, values: Sequence[Value]) -> tuple[int, ...]:
        return tuple(map(self.number_of, values))

    def region(self, body: Callable[..., Sequence[Value]], *parameters: DType) -> Region:
        """Record a call of `body`, on parameters of these dtypes, as a region of its own."""
        outer = self._region_nodes
        self._region_nodes = []
        arguments = [self.add("parameter", dtype) for dtype in parameters]
        results = self._numbers(body(*arguments))
        inner = tuple(self._region_nodes)
        self._region_nodes = outer
        return Region(inner[: len(parameters)], inner[len(parameters) :], results)

    def finish(
        self,
        parts: Sequence[Value],
        operands: Sequence[Storage],
        unrounded: tuple[int, DType] | None = None,
    ) -> Graph:
        """Return the graph of all that has been recorded, with `parts` as its results."""
        results = self._numbers(parts)
        body = Region((), tuple(self._region_nodes), results)
        target = Storage(parts[0].dtype, len(parts))
        return Graph(tuple(self.nodes), body, target, tuple(operands), unrounded)

    def constant(self, number: Any, dtype: DType) -> Value:
        return self.add("constant", dtype, detail=number)

    def apply(self, operation: str, *operands: Value) -> Value:
        # The last operand has the result's dtype even in a "select", whose first is a bool.
        return self.add(operation, operands[-1].dtype, *operands)

    def compare(self, relation: str, left: Value, right: Value) -> Value:
        return self.add("compare", bool_, left, right, detail=relation)

    def convert(self, value: Value, dtype: DType) -> Value:
        return self.add("convert", dtype, value)

    def reinterpret(self, value: Value, dtype: DType) -> Value:
        # The node is put off until the value is used. A view that is undone then leaves no trace,
        # and `Graph.is_copy` can recognise a copy of any dtype.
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
        region = self.region(lambda: [rare()])
        return self.add("patch", usual.dtype, mask, usual, detail=region)

    def call(self, function: Any, arguments: Sequence[Value], result: DType) -> Value:
        return self.add("call", result, *arguments, detail=function)
