"""Calls a user's function for a block of elements, in a loop that LLVM can vectorise.

That loop stores only to the stack, which nothing else can alias. The rest of the graph then takes
the results in vectors, even where the function cannot be vectorised.
"""

from collections.abc import Callable

from ....core.dtypes import bool_, uint8
from ....formulas.graph import Graph
from ....formulas.values import Value
from ...machine import Machine, llvm_type
from ...words import CACHE_LINE
from .slots import Invariants, Row

BLOCK = 1024  # a loop that may raise does its last elements one by one, so it should be long

Results = Callable[[Value, int], dict[int, Value]]
"""Takes an index of the row and a number of lanes. It gives nodes' values, by their numbers."""


def call_for_block(
    machine: Machine,
    graph: Graph,
    invariants: Invariants,
    positions: Row,
    count: Value,
    start: Value,
) -> Results:
    """The block has `count` elements, and begins at index `start` of its row."""
    [called] = [k for k, node in enumerate(graph.nodes) if node.operation == "call"]
    node, kept = graph.nodes[called], _last_conversion(graph, called)
    parameters = [invariants.scalars[graph.nodes[k].detail] for k in node.inputs[1:]]
    builder, dtype = machine.builder, graph.nodes[kept].dtype
    stored = uint8 if dtype == bool_ else dtype
    with builder.goto_entry_block():
        block = builder.alloca(llvm_type(stored), BLOCK)
        block.align = CACHE_LINE

    with machine.range_(count, as_written=False) as k:
        position = positions.at(k)
        builder.assume((position >= 0).ir)  # so an index made of it needs no wrapping
        result = machine.call(node.detail, [position, *parameters], node.dtype)
        builder.store(result.to(stored).ir, builder.gep(block, [k.ir]))

    def read(index: Value, lanes: int) -> dict[int, Value]:
        kind = llvm_type(stored, lanes)
        place = builder.bitcast(builder.gep(block, [(index - start).ir]), kind.as_pointer())
        results = Value(machine, builder.load(place, align=1, typ=kind), stored, lanes)
        return dict.fromkeys((called, kept), results != 0 if dtype == bool_ else results)

    return read


def _last_conversion(graph: Graph, called: int) -> int:
    """The node that converts the call's result, if nothing else uses that, or else the call's own.

    Done in the loop, a conversion to float32 lets LLVM narrow the function's arithmetic too.
    """
    users = [k for k, node in enumerate(graph.nodes) if called in node.inputs]
    is_only_converted = [graph.nodes[k].operation for k in users] == ["convert"]
    return users[0] if is_only_converted and called not in graph.body.results else called
