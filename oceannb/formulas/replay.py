"""Turns a graph into a real machine's instructions."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..core.dtypes import UNSIGNED, DType, bool_, int64, uint64
from .graph import Draws, Graph, Node, Region
from .philox import Key, counter_draws, multiply_wide, numbered_key, swap_middle_lanes
from .values import Value, where

# Only a parameter that nobody checked, such as NaN in `random.at`, can get this far.
_MOST_ATTEMPTS = 1000


class Inputs:
    """What a graph reads, for elements at any positions.

    Each lane pays for all of a Philox counter's words. Subclasses for neighbouring positions
    share them out. An operand is its parts, or for an anchor a function from a distance to them.
    """

    computed: Mapping[int, Value] = {}  # nodes whose values the kernel has already, by number

    def __init__(
        self,
        position: Value,
        key: Key,
        scalars: Mapping[int, Value],
        operands: Sequence[Any] = (),
        lanes: int = 0,  # if the position is the same in all
    ) -> None:
        self.lanes = lanes or position.lanes
        self.position, self.key, self.scalars, self.operands = position, key, scalars, operands

    def draws(self, draws: Draws, key: Key) -> Sequence[Value]:
        available = counter_draws(self.position // draws.per_counter, key, draws.bits)
        turn = self.position // draws.shared
        return [_choose(turn, available[k :: draws.count]) for k in range(draws.count)]

    def pair(self, even: Value, odd: Value) -> Value:
        return _choose(self.position, (even, odd))


def _choose(index: Value, choices: Sequence[Value]) -> Value:
    """`choices[index % len(choices)]`, for a length that is a power of two."""
    if len(choices) == 1:
        return choices[0]
    half = len(choices) // 2
    return where(index & half == 0, _choose(index, choices[:half]), _choose(index, choices[half:]))


def read_scalars(graph: Graph, word: Callable[[int], Value]) -> dict[int, Value]:
    """Each scalar argument, from the low bits of the int64 that carries it into a kernel."""

    def from_word(word: Value, dtype: DType) -> Value:
        bits = word.to(UNSIGNED[dtype.itemsize])
        return bits != 0 if dtype == bool_ else bits.view(dtype)

    scalars = [node for node in graph.nodes if node.operation == "scalar"]
    return {node.detail: from_word(word(node.detail), node.dtype) for node in scalars}


_ELEMENTWISE = {"constant", "add", "sub", "mul", "div", "fma", "compare", "select", "convert"}


class OneAttempt(NamedTuple):
    """Has each retry make a single attempt, and list the lanes that it leaves without a value."""

    number: Value
    is_quick: bool  # whether to leave out the costly test, and a patch that few lanes need
    unsure: list[Value]
    unpatched: list[Value]


def _varying_state(graph: Graph, step: Region, outer: set[int], state: list[bool]) -> list[bool]:
    """Which of a loop's variables may differ among lanes, if these and `outer` do at first."""
    differing = outer - set(step.nodes) - set(step.parameters)
    differing |= set(itertools.compress(step.parameters[1:], state))
    for number in step.nodes:
        node = graph.nodes[number]
        if node.operation not in _ELEMENTWISE or differing.intersection(node.inputs):
            differing.add(number)
    later = [was or k in differing for was, k in zip(state, step.results[1:], strict=True)]
    return state if later == state else _varying_state(graph, step, outer, later)


def replay(
    graph: Graph, machine: Any, inputs: Inputs, only: OneAttempt | None = None
) -> list[Value]:
    """The parts to store. One that is the same in all lanes may have only one."""
    values: dict[int, Any] = {}
    lanes = inputs.lanes

    def run(region: Region, *parameters: Value) -> list[Value]:
        values.update(zip(region.parameters, parameters, strict=True))
        for number in region.nodes:
            node = graph.nodes[number]
            if number in inputs.computed:
                values[number] = inputs.computed[number]
            else:
                values[number] = emit(node, *[values[k] for k in node.inputs])
        return [values[number] for number in region.results]

    def spread(*given: Value) -> list[Value]:
        return [machine.splat(value, lanes) for value in given]

    def retry(attempt: Region, dtype: DType) -> Value:
        def made(number: Value, is_quick: bool = False) -> tuple[Value, Value]:
            value, surely, accepted = spread(*run(attempt, number))
            return value, surely if is_quick else accepted | (number >= _MOST_ATTEMPTS)

        def step(number: Value, kept: Value, is_kept: Value) -> list[Value]:
            value, accepted = made(number)
            return [is_kept | accepted, where(is_kept, kept, value), is_kept | accepted]

        if only:
            value, accepted = made(only.number, only.is_quick)
            only.unsure.append(accepted ^ 1)
            return where(accepted, value, 1)  # a rejected value might keep a later loop going
        return machine.until(step, spread(*(machine.constant(0, x) for x in (dtype, bool_))))[0]

    def until(step: Region, start: Sequence[Value]) -> list[Value]:
        """State that stays the same in all lanes, such as a Poisson's terms, is computed once."""
        outer = {k for k, value in values.items() if getattr(value, "lanes", lanes) > 1}
        differing = _varying_state(graph, step, outer, [value.lanes > 1 for value in start])
        widths = [lanes if differs else 1 for differs in differing]

        def turn(*now: Value) -> list[Value]:
            done, *state = run(step, *now)
            return [done, *map(machine.splat, state, widths)]

        return machine.until(turn, list(map(machine.splat, start, widths)))

    def emit(node: Node, *given: Any) -> Any:
        operation, dtype, _, detail = node
        match operation:
            case "position":
                return inputs.position
            case "scalar":
                return inputs.scalars[detail]
            case "operand":
                return inputs.operands[detail[0]][detail[1]]
            case "fetch":
                return inputs.operands[detail[0]](*given)[detail[1]]
            case "constant":
                return machine.constant(detail, dtype)
            case "draws":
                key = numbered_key(inputs.key, *given) if given else inputs.key
                return inputs.draws(detail, key)
            case "words":
                return counter_draws(machine.constant(detail, int64), inputs.key, 32)
            case "multiply_high":
                high, _ = multiply_wide(given[0], given[1].to(uint64))
                return swap_middle_lanes(high)
            case "until":
                return until(detail, given)
            case "pick":
                return given[0][detail]
            case "pair":
                return inputs.pair(*given)
            case "compare":
                return machine.compare(detail, *given)
            case "convert" | "reinterpret" | "gather":
                return getattr(machine, operation)(*given, dtype)
            case "call":
                return machine.call(detail, given, dtype)
            case "repeat":
                return machine.repeat(
                    given[0], lambda *now: run(detail, *now)[0], *spread(given[1])
                )
            case "patch":
                mask, usual = spread(*given)
                if only and only.is_quick:
                    only.unpatched.append(mask & (machine.count_lanes(mask) <= lanes // 4))
                    mask = mask ^ only.unpatched[-1]
                return machine.patch(mask, lambda: run(detail)[0], usual)
            case "retry":
                return retry(detail, dtype)
        return machine.apply(operation, *given)

    return run(graph.body)
