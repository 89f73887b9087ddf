"""Emits the calls of a user's function for a block of a row, in a loop that LLVM can vectorise:

    for k in range(count):
        results[k] = function(position(k), *parameters)

That loop stores only to the stack, which nothing else can alias. The rest of the graph then reads
the results in vectors, even where the function cannot be vectorised.
"""

from collections.abc import Callable

from ....core.dtypes import bool_, uint8
from ....formulas.graph import Graph
from ....formulas.values import Value
from ...machine import Machine, llvm_type
from ...words import CACHE_LINE
from .slots import Invariants, Row

# A loop that may raise does its last elements one by one, so it should be long.
BLOCK_LENGTH = 1024

ResultReader = Callable[[Value, int], dict[int, Value]]
"""A function that takes an index of the row and a number of lanes, and loads those results.

It returns them by the numbers of the graph's nodes, as `Inputs.computed` wants them.
"""


def call_for_block(
    machine: Machine,
    graph: Graph,
    invariants: Invariants,
    positions: Row,
    count: Value,
    start: Value,
) -> ResultReader:
    """Call the graph's one user function for `count` elements, and return a reader of the results.

    The block begins at index `start` of its row, and `positions` begins there too.
    """
    builder = machine.builder
    [call_number] = [k for k, node in enumerate(graph.nodes) if node.operation == "call"]
    call = graph.nodes[call_number]
    _, *scalar_numbers = call.inputs  # the first is the position
    parameters = [invariants.scalars[graph.nodes[k].detail] for k in scalar_numbers]
    stored_number = _node_to_store(graph, call_number)
    dtype = graph.nodes[stored_number].dtype
    stored_dtype = uint8 if dtype == bool_ else dtype
    with builder.goto_entry_block():
        results = builder.alloca(llvm_type(stored_dtype), BLOCK_LENGTH)
        results.align = CACHE_LINE

    with machine.range_(count, as_written=False) as k:
        position = positions.at(k)
        builder.assume((position >= 0).ir)  # so that an index made from it needs no wrapping
        result = machine.call(call.detail, [position, *parameters], call.dtype)
        builder.store(result.to(stored_dtype).ir, builder.gep(results, [k.ir]))

    def read(index: Value, lanes: int) -> dict[int, Value]:
        vector_type = llvm_type(stored_dtype, lanes)
        first = builder.gep(results, [(index - start).ir])
        pointer = builder.bitcast(first, vector_type.as_pointer())
        vector = Value(
            machine, builder.load(pointer, align=1, typ=vector_type), stored_dtype, lanes
        )
        if dtype == bool_:
            vector = vector != 0
        # The call's own node is listed even if nothing reads it, so that it is not emitted again.
        return {call_number: vector, stored_number: vector}

    return read


def _node_to_store(graph: Graph, call_number: int) -> int:
    """Return the number of the node whose values the loop stores.

    That is the call, unless its only use is a conversion. Done in the loop, a conversion to float32
    lets LLVM narrow the function's own arithmetic too.
    """
    users = [k for k, node in enumerate(graph.nodes) if call_number in node.inputs]
    is_only_converted = [graph.nodes[k].operation for k in users] == ["convert"]
    is_result = call_number in graph.body.results
    return users[0] if is_only_converted and not is_result else call_number
