"""Replays a graph on a back end's `Machine`, which emits the instructions for each node.

The kernel's emitter supplies the loads, as `Inputs`, and stores what `replay` returns. A value that
is the same for all elements, such as a scalar, stays in a single lane until it meets a vector.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.dtypes import UNSIGNED, DType, bool_, int64, uint64
from .graph import Draws, Graph, Node, Region
from .philox import Key, counter_draws, multiply_wide, numbered_key, swap_middle_lanes
from .values import Value, where

# A retry gives up here, so that it cannot hang. Only an invalid parameter that was never checked
# gets this far.
_MOST_ATTEMPTS = 1000

# These are known to give the same result in all lanes if their inputs are the same in all.
_ELEMENTWISE = {"constant", "add", "sub", "mul", "div", "fma", "compare", "select", "convert"}


class Inputs:
    """What a graph reads: the position, the key, the scalars and the operands' elements.

    `scalars` is indexed by the argument's number. Each of `operands` is a list of an element's
    parts, or for an anchor a function that takes a byte offset and returns such a list. `lanes` is
    needed only if `position` has a single lane while the other inputs are vectors.

    This class works for any positions, so each lane computes a whole Philox counter and keeps only
    its own draws. Subclasses for neighbouring positions share the counter's words among them.
    """

    computed: Mapping[int, Value] = {}  # values that the kernel already has, by node number

    def __init__(
        self,
        position: Value,
        key: Key,
        scalars: Mapping[int, Value],
        operands: Sequence[Any] = (),
        lanes: int = 0,
    ) -> None:
        self.position = position
        self.key = key
        self.scalars = scalars
        self.operands = operands
        self.lanes = lanes or position.lanes

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        """Return the element's draws under `key`, which in a part or a retry is not `self.key`."""
        available = counter_draws(self.position // draws.per_counter, key, draws.bits)
        group = self.position // draws.shared  # the positions in a group get the same draws
        return [_choose(group, available[k :: draws.count]) for k in range(draws.count)]

    def pair(self, even: Value, odd: Value) -> Value:
        """Return `even` at even positions, and `odd` at odd ones."""
        return _choose(self.position, (even, odd))


def _choose(index: Value, choices: Sequence[Value]) -> Value:
    """Return `choices[index % len(choices)]`. The length must be a power of two."""
    if len(choices) == 1:
        return choices[0]
    half = len(choices) // 2
    in_first_half = (index & half) == 0
    return where(in_first_half, _choose(index, choices[:half]), _choose(index, choices[half:]))


def read_scalars(graph: Graph, word: Callable[[int], Value]) -> dict[int, Value]:
    """Return a graph's scalars, by their numbers among the arguments.

    `word(k)` is the int64 that carries argument k into the kernel, in its low bits.
    """

    def from_word(word: Value, dtype: DType) -> Value:
        bits = word.to(UNSIGNED[dtype.itemsize])
        return bits != 0 if dtype == bool_ else bits.view(dtype)

    scalars = [node for node in graph.nodes if node.operation == "scalar"]
    return {node.detail: from_word(word(node.detail), node.dtype) for node in scalars}


class OneAttempt(NamedTuple):
    """Tells `replay` to make a single attempt at each retry, where it would otherwise loop.

    `replay` appends masks to the two lists. The result is wrong in the lanes that they mark, and
    the caller must compute those again.
    """

    number: Value  # which attempt to make
    is_quick: bool  # whether to skip the full test, and any patch that few lanes need
    unsure: list[Value]  # for each retry, the lanes whose attempt was not accepted
    unpatched: list[Value]  # for each patch, the lanes that needed it and did not get it


def _varying_state(graph: Graph, step: Region, outer: set[int], state: list[bool]) -> list[bool]:
    """Return, for each variable of an `until` loop, whether it may differ among the lanes.

    `state` says which variables do so on entry, and `outer` holds the nodes emitted so far that
    do. One variable may pass the difference on to another, so this iterates to a fixed point.
    """
    variables = step.parameters[1:]  # the first is the iteration's number
    updates = step.results[1:]  # the first is `done`
    varying = outer - set(step.nodes) - set(step.parameters)
    varying |= set(itertools.compress(variables, state))
    for number in step.nodes:
        node = graph.nodes[number]
        if node.operation not in _ELEMENTWISE or varying.intersection(node.inputs):
            varying.add(number)
    later = [varies or update in varying for varies, update in zip(state, updates, strict=True)]
    return state if later == state else _varying_state(graph, step, outer, later)


def replay(
    graph: Graph, machine: Any, inputs: Inputs, only: OneAttempt | None = None
) -> list[Value]:
    """Emit a graph's instructions, and return the parts of the element to store.

    A part that is the same for all elements may come back in a single lane. With `only`, each
    retry makes just that one attempt.
    """
    values: dict[int, Any] = {}  # by node number; each is a `Value`, or a list of them
    lanes = inputs.lanes

    def run(region: Region, *parameters: Value) -> list[Value]:
        """Emit a region's nodes, and return its results."""
        values.update(zip(region.parameters, parameters, strict=True))
        for number in region.nodes:
            node = graph.nodes[number]
            if number in inputs.computed:
                values[number] = inputs.computed[number]
            else:
                values[number] = emit(node, *[values[k] for k in node.inputs])
        return [values[number] for number in region.results]

    def splat(value: Value) -> Value:
        return machine.splat(value, lanes)

    def attempt(body: Region, number: Value, is_quick: bool = False) -> tuple[Value, Value]:
        """Emit one attempt of a retry, and return its value and whether that is accepted."""
        value, passes_quick_test, passes_either_test = map(splat, run(body, number))
        if is_quick:
            return value, passes_quick_test
        return value, passes_either_test | (number >= _MOST_ATTEMPTS)

    def retry(body: Region, dtype: DType) -> Value:
        if only:
            value, accepted = attempt(body, only.number, only.is_quick)
            only.unsure.append(accepted ^ 1)
            return where(accepted, value, 1)  # a rejected value might keep a later loop going

        def step(number: Value, kept: Value, is_kept: Value) -> list[Value]:
            value, accepted = attempt(body, number)
            done = is_kept | accepted
            return [done, where(is_kept, kept, value), is_kept | accepted]

        start = [splat(machine.constant(0, dtype)), splat(machine.constant(0, bool_))]
        kept, _ = machine.until(step, start)
        return kept

    def until(body: Region, start: Sequence[Value]) -> list[Value]:
        # A variable that is the same in all lanes, such as a Poisson's term, is kept in just one.
        outer = {k for k, value in values.items() if getattr(value, "lanes", lanes) > 1}
        varying = _varying_state(graph, body, outer, [value.lanes > 1 for value in start])
        widths = [lanes if varies else 1 for varies in varying]

        def step(number: Value, *state: Value) -> list[Value]:
            done, *updated = run(body, number, *state)
            return [done, *map(machine.splat, updated, widths)]

        return machine.until(step, list(map(machine.splat, start, widths)))

    def repeat(body: Region, count: Value, start: Value) -> Value:
        return machine.repeat(count, lambda k, state: run(body, k, state)[0], splat(start))

    def patch(body: Region, mask: Value, usual: Value) -> Value:
        mask, usual = splat(mask), splat(usual)
        if only and only.is_quick:
            # If few lanes need the branch, the caller gathers them and takes it for many at once.
            are_few = machine.count_lanes(mask) <= lanes // 4
            deferred = mask & are_few
            only.unpatched.append(deferred)
            mask = mask ^ deferred
        return machine.patch(mask, lambda: run(body)[0], usual)

    def emit(node: Node, *arguments: Any) -> Any:
        """Emit one node, whose inputs have the values `arguments`."""
        operation, dtype, _, detail = node
        match operation:
            case "position":
                return inputs.position
            case "constant":
                return machine.constant(detail, dtype)
            case "scalar":
                return inputs.scalars[detail]
            case "operand":
                operand, part = detail
                return inputs.operands[operand][part]
            case "fetch":
                operand, part = detail
                return inputs.operands[operand](*arguments)[part]
            case "draws":
                key = numbered_key(inputs.key, *arguments) if arguments else inputs.key
                return inputs.draws(detail, key)
            case "words":
                return counter_draws(machine.constant(detail, int64), inputs.key, 32)
            case "pair":
                return inputs.pair(*arguments)
            case "multiply_high":
                x, factor = arguments
                high, _ = multiply_wide(x, factor.to(uint64))
                return swap_middle_lanes(high)
            case "compare":
                return machine.compare(detail, *arguments)
            case "convert" | "reinterpret" | "gather":
                return getattr(machine, operation)(*arguments, dtype)
            case "pick":
                return arguments[0][detail]
            case "call":
                return machine.call(detail, arguments, dtype)
            case "repeat":
                return repeat(detail, *arguments)
            case "until":
                return until(detail, arguments)
            case "patch":
                return patch(detail, *arguments)
            case "retry":
                return retry(detail, dtype)
        return machine.apply(operation, *arguments)

    return run(graph.body)
