"""Generators, which hand out the streams of unseeded fills."""

import os
import threading
import weakref
from typing import Any

from ..core.formats import FORMAT, check_format
from ..core.streams import as_seed, stream_id

_ALGORITHMS = ("philox", "mt19937")

state_lock = threading.RLock()
_alive: "weakref.WeakSet[Generator]" = weakref.WeakSet()


class Generator:
    """A seed, and a count of the streams it has handed out. Picklable and thread-safe.

    Args:
        seed: An integer in [0, 2**64). None takes one from the operating system.
        algorithm: `"mt19937"` makes `rand` and `randn` follow torch's CPU generator.
    """

    __module__ = "oceannb"

    def __init__(self, seed: int | None = None, algorithm: str = "philox") -> None:
        self.manual_seed(int.from_bytes(os.urandom(8)) if seed is None else seed, algorithm)

    def manual_seed(self, seed: int, algorithm: str = "philox") -> "Generator":
        """Start again from stream 0 of `seed`."""
        seed = as_seed(seed)
        if algorithm not in _ALGORITHMS:
            raise ValueError(f"unknown algorithm {algorithm!r}; use 'philox' or 'mt19937'")
        with state_lock:
            self._seed, self._next_stream, self._forks = seed, 0, 0
            self._twister = _twister(seed) if algorithm == "mt19937" else None
            _alive.add(self)
        return self

    def initial_seed(self) -> int:
        """The seed that this generator was last given."""
        return self._seed

    def _take_stream(self) -> tuple[int, int]:
        with state_lock:
            stream = self._next_stream
            self._next_stream = (stream + 1) % 2**64
            return self._seed, stream

    def __getstate__(self) -> dict[str, Any]:
        with state_lock:
            return {
                "format": FORMAT,
                "seed": self._seed,
                "next_stream": self._next_stream,
                "forks": self._forks,
                "twister": self._twister and self._twister.save(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "Generator")
        self.manual_seed(state["seed"], "mt19937" if state["twister"] else "philox")
        self._next_stream, self._forks = state["next_stream"], state["forks"]
        if self._twister:
            self._twister.restore(state["twister"])

    def __repr__(self) -> str:
        algorithm = ", algorithm='mt19937'" if self._twister else ""
        return f"<Generator({self._seed}{algorithm}) at stream {self._next_stream}>"


def _twister(seed: int) -> Any:
    from .twister import Twister  # NumPy's random module is slow to import

    return Twister(seed)


default_generator = Generator()


def manual_seed(seed: int, algorithm: str = "philox") -> Generator:
    """Seed the default generator, which unseeded fills take their streams from, and return it."""
    return default_generator.manual_seed(seed, algorithm)


def initial_seed() -> int:
    """The default generator's seed."""
    return default_generator.initial_seed()


def as_generator(value: Any) -> Generator:
    if value is None:
        return default_generator
    if not isinstance(value, Generator):
        raise TypeError(f"generator must be an oceannb.Generator, not {type(value).__name__}")
    return value


def count_fork() -> None:
    for generator in _alive:
        generator._forks += 1


def branch_off() -> None:
    """In a forked child: jump to streams that neither the parent nor a sibling will reach."""
    for generator in _alive:
        generator._next_stream = stream_id(f"fork {generator._forks} at {generator._next_stream}")
        generator._forks = 0
        if generator._twister:
            generator._twister = _twister(generator._seed ^ generator._next_stream)
