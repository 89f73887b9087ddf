"""The types in which the planner hands its kernels to the runtime."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...formulas.graph import Graph


class Launchable(NamedTuple):
    """A kernel that has been defined, but not yet compiled or given a grid."""

    dispatcher: Any  # from `@cuda.jit`
    groups: tuple[int, ...]  # the number of int64s in each of its arguments, which are tuples
    threads: tuple[int, int]  # the shape of a block
    identity: Any  # its `repr` names the kernel's file; None keeps the kernel off the disk

    def grouped(self, words: Sequence[int]) -> list[tuple[int, ...]]:
        """Split a flat list of words into the kernel's arguments."""
        rest = iter(words)
        return [tuple(itertools.islice(rest, size)) for size in self.groups]


def launchable(
    dispatcher: Any, groups: tuple[int, ...], threads: tuple[int, int], graph: Graph, *options: Any
) -> Launchable:
    """Wrap a graph's kernel. `options` is all else that its code depends on."""
    # A graph names a user's function by its address, which means nothing to another process.
    identity = None if "call" in graph.operations else (graph, groups, *options)
    return Launchable(dispatcher, groups, threads, identity)


Loaded = tuple[Callable[..., None], Sequence[int]]
"""A function `start(cuda_stream, *words)` that launches a loaded kernel on its grid, and the fixed
words that follow the call's own."""
