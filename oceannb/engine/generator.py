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
class _State:
    """A generator's state. To change several fields atomically, the whole object is replaced."""

    seed: int
    next_stream: int
    forks: int  # how many forks there have been since it was seeded, or branched off
    twister: Any  # a `Twister` if the algorithm is MT19937, and otherwise None
    history_seen: int  # how many entries of `forks.history` it has taken into account
    worker: int | None  # the seed of the `DataLoader` worker that it was last used in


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
        with forks.state_lock:
            self._state = _State(seed, 0, 0, twister, len(forks.history), worker_seed())
        return self

    def initial_seed(self) -> int:
        """Return the seed that this generator was last given."""
        return self._state.seed

    def _current_state(self) -> _State:
        """Return the state, once it has caught up with any forks."""
        with forks.state_lock:
            self._state = _caught_up(self._state)
            return self._state

    def _take_stream(self) -> tuple[int, int]:
        """Return the next key, as a seed and a stream, and advance."""
        with forks.state_lock:
            current = self._state
            if current.history_seen != len(forks.history) or current.worker != worker_seed():
                current = self._current_state()
            stream = current.next_stream
            current.next_stream = stream + 1 if stream < _LAST_STREAM else 0
            return current.seed, stream

    def __getstate__(self) -> dict[str, Any]:
        with forks.state_lock:
            current = self._current_state()
            return {
                "format": FORMAT,
                "seed": current.seed,
                "next_stream": current.next_stream,
                "forks": current.forks,
                "twister": current.twister and current.twister.save(),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "Generator")
        self.manual_seed(state["seed"], "mt19937" if state["twister"] else "philox")
        self._state = replace(self._state, next_stream=state["next_stream"], forks=state["forks"])
        if state["twister"]:
            self._state.twister.restore(state["twister"])

    def __repr__(self) -> str:
        current = self._current_state()
        algorithm = ", algorithm='mt19937'" if current.twister else ""
        return f"<Generator({current.seed}{algorithm}) at stream {current.next_stream}>"


def _caught_up(current: _State) -> _State:
    """Return the state, adjusted for the forks and the `DataLoader` worker that it has not seen.

    In a new process it jumps to streams that neither the parent nor a sibling will reach.
    """
    unseen = forks.history[current.history_seen :]
    worker = worker_seed()
    if not unseen and worker == current.worker:
        return current
    for side in unseen:
        current = replace(current, forks=current.forks + 1)
        if side == forks.CHILD:
            current = _branched(current, f"fork {current.forks}")
    if worker != current.worker and forks.CHILD not in unseen:  # a spawned worker, not a forked one
        current = _branched(current, f"worker {worker}")
    return replace(current, history_seen=current.history_seen + len(unseen), worker=worker)


def _branched(current: _State, name: str) -> _State:
    """Return the state, moved to a stream that is a hash of the name and of where it was."""
    stream = stream_id(f"{name} at {current.next_stream}")
    twister = current.twister and _twister(current.seed ^ stream)
    return replace(current, next_stream=stream, forks=0, twister=twister)


def _twister(seed: int) -> Any:
    from .twister import Twister  # NumPy's random module is slow to import

    return Twister(seed)


default_generator = Generator()


def manual_seed(seed: int, algorithm: str = "philox") -> Generator:
    """Seed the default generator, which unseeded fills take their streams from, and return it."""
    return default_generator.manual_seed(seed, algorithm)


def initial_seed() -> int:
    """Return the default generator's seed."""
    return default_generator.initial_seed()
