"""Generators, which hand out the streams of unseeded fills."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ..core import forks
from ..core.arguments import FORMAT, check_format
from ..core.loaded_torch import worker_seed
from ..core.seeds import as_seed, stream_id

_ALGORITHMS = ("philox", "mt19937")
_LAST_STREAM = 2**64 - 1


@dataclass(slots=True)
class _Place:
    """Where a generator is. To change several fields at once, it is replaced."""

    seed: int
    next_stream: int
    forks: int  # since it was seeded, or branched off
    twister: Any
    history: int  # how much of the process's history of forks it has seen
    worker: int | None  # the seed of the loader's worker that it was last used in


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
        twister = _twister(seed) if algorithm == "mt19937" else None
        with forks.state:
            self._place = _Place(seed, 0, 0, twister, len(forks.history), worker_seed())
        return self

    def initial_seed(self) -> int:
        """The seed that this generator was last given."""
        return self._place.seed

    def _current(self) -> _Place:
        with forks.state:
            self._place = _caught_up(self._place)
            return self._place

    def _take_stream(self) -> tuple[int, int]:
        with forks.state:
            place = self._place
            if place.history != len(forks.history) or place.worker != worker_seed():
                place = self._current()
            stream = place.next_stream
            place.next_stream = stream + 1 if stream < _LAST_STREAM else 0
            return place.seed, stream

    def __getstate__(self) -> dict[str, Any]:
        with forks.state:
            place = self._current()
            return {
                "format": FORMAT,
                "seed": place.seed,
                "next_stream": place.next_stream,
                "forks": place.forks,
                "twister": place.twister and place.twister.save(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "Generator")
        self.manual_seed(state["seed"], "mt19937" if state["twister"] else "philox")
        self._place = replace(self._place, next_stream=state["next_stream"], forks=state["forks"])
        if state["twister"]:
            self._place.twister.restore(state["twister"])

    def __repr__(self) -> str:
        place = self._current()
        algorithm = ", algorithm='mt19937'" if place.twister else ""
        return f"<Generator({place.seed}{algorithm}) at stream {place.next_stream}>"


def _caught_up(place: _Place) -> _Place:
    """In a new process, jump to streams that neither its parent nor a sibling will reach."""
    unseen, worker = forks.history[place.history :], worker_seed()
    if not unseen and worker == place.worker:
        return place
    for side in unseen:
        place = replace(place, forks=place.forks + 1)
        if side == forks.CHILD:
            place = _branched(place, f"fork {place.forks}")
    if worker != place.worker and forks.CHILD not in unseen:
        place = _branched(place, f"worker {worker}")
    return replace(place, history=place.history + len(unseen), worker=worker)


def _branched(place: _Place, name: str) -> _Place:
    stream = stream_id(f"{name} at {place.next_stream}")
    twister = place.twister and _twister(place.seed ^ stream)
    return replace(place, next_stream=stream, forks=0, twister=twister)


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
