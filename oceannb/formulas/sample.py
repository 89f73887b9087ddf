"""What a formula may ask about its element."""

from collections.abc import Callable

from ..core.dtypes import UNSIGNED, DType, int64
from .graph import Draws, Recorder
from .values import Value


class Sample:
    """The element's int64 position in the global shape, and its random draws.

    Draws are unsigned integers. They depend on the position alone, so asking twice repeats them.
    """

    def __init__(self, recorder: Recorder, *attempt: Value) -> None:
        self._recorder, self._attempt = recorder, attempt
        self.position = recorder.position

    def draw(self, width: DType) -> Value:
        """One draw with as many bits as a dtype has."""
        return self.draws(width, 1)[0]

    def draws(self, width: DType, count: int, shared: int = 1) -> list[Value]:
        dtype, add = UNSIGNED[width.itemsize], self._recorder.add
        taken = add("draws", dtype, *self._attempt, detail=Draws(8 * dtype.itemsize, count, shared))
        return [add("pick", dtype, taken, detail=k) for k in range(count)]

    def paired(self, width: DType, both: Callable[[Value, Value], tuple[Value, Value]]) -> Value:
        """Positions 2j and 2j + 1 share two draws, from which alone `both` makes their values."""
        even, odd = both(*self.draws(width, 2, shared=2))
        return self._recorder.add("pair", even.dtype, even, odd)

    def retry(self, attempt: Callable[["Sample"], tuple[Value, Value]]) -> Value:
        """The first value that `attempt` accepts. It gives a value and a bool, on new draws."""
        recorder = self._recorder
        region = recorder.region(lambda number: attempt(Sample(recorder, number)), int64)
        return recorder.add("retry", recorder.nodes[region.results[0]].dtype, detail=region)
