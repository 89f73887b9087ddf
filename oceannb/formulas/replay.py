"""Turns a graph into a real machine's instructions."""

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


class OneAttempt(NamedTuple):
    """Has each retry make a single attempt, and list the lanes that it leaves without a value."""

    number: Value
    is_quick: bool  # whether to leave out the costly test, and a patch that few lanes need
    unsure: list[Value]
    unpatched: list[Value]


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
                return machine.until(lambda *now: spread(*run(detail, *now)), spread(*given))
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
