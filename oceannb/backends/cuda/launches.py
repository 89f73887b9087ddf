"""What the planner hands to the driver."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...formulas.graph import Graph


class Launchable(NamedTuple):
    dispatcher: Any  # from `@cuda.jit`
    groups: tuple[int, ...]  # each argument is a tuple of this many int64s
    threads: tuple[int, int]
    identity: Any  # tells it from others on disk, by its `repr`. None is for a user's function.

    def grouped(self, words: Sequence[int]) -> list[tuple[int, ...]]:
        rest = iter(words)
        return [tuple(itertools.islice(rest, size)) for size in self.groups]


def launchable(
    dispatcher: Any, groups: tuple[int, ...], threads: tuple[int, int], graph: Graph, *options: Any
) -> Launchable:
    identity = None if "call" in graph.operations else (graph, groups, *options)
    return Launchable(dispatcher, groups, threads, identity)


Loaded = tuple[Callable[..., None], Sequence[int]]
"""A loaded kernel with its grid, which takes a CUDA stream and then words; and the words
that follow the call's own."""
