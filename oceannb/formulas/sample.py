"""What a formula may ask about its element."""

from collections.abc import Callable
from typing import NamedTuple

from ..core.dtypes import UNSIGNED, DType, int64, uint32
from .graph import Draws, Recorder
from .values import Value


class Attempt(NamedTuple):
    """A value is accepted if either test passes. A kernel may put off the second, costly one."""

    value: Value
    surely: Value
    also: Value


class Sample:
    """The element's int64 position in the global shape, and its random draws.

    Draws are unsigned integers. They depend on the position alone, so asking twice repeats them.
    """

    def __init__(self, recorder: Recorder, *key_number: Value) -> None:
        self._recorder, self._key_number = recorder, key_number
        self.position = recorder.position

    def draw(self, width: DType) -> Value:
        """One draw with as many bits as a dtype has."""
        return self.draws(width, 1)[0]

    def draws(self, width: DType, count: int, shared: int = 1) -> list[Value]:
        dtype, add = UNSIGNED[width.itemsize], self._recorder.add
        taken = add(
            "draws", dtype, *self._key_number, detail=Draws(8 * dtype.itemsize, count, shared)
        )
        return [add("pick", dtype, taken, detail=k) for k in range(count)]

    def paired(self, width: DType, both: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
        """Positions 2j and 2j + 1 share two draws, from which alone `both` makes their values."""
        even, odd = both(*self.draws(width, 2, shared=2))
        return self._recorder.add("pair", even.dtype, even, odd)

    def part(self, number: int) -> "Sample":
        """The same element with independent draws. Part 0 is this sample, and parts add up."""
        return self._moved(self._recorder.constant(number << 32, int64)) if number else self

    def retry(self, attempt: Callable[["Sample"], Attempt]) -> Value:
        """The first value that `attempt` accepts, as it is called on ever new draws."""
        recorder = self._recorder

        def body(number: Value) -> list[Value]:
            value, surely, also = attempt(self._moved(number))
            return [value, surely, surely | also]

        region = recorder.region(body, int64)
        return recorder.add("retry", recorder.nodes[region.results[0]].dtype, detail=region)

    def shared_words(self, counter: int) -> list[Value]:
        """The stream's four words for a counter, the same for all elements."""
        words = self._recorder.add("words", uint32, detail=counter)
        return [self._recorder.add("pick", uint32, words, detail=k) for k in range(4)]

    def _moved(self, keys: Value) -> "Sample":
        return Sample(self._recorder, sum(self._key_number, keys))
