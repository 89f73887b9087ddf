"""What is recorded: each write to a storage makes a new *version* of it.

A version names the call that wrote it, and that call names the versions that it read. So a
storage's *history* is a graph, whose versions never change their values and may be shared.

A *mark* is a checksum of a history. Ranks that recorded the same calls on the same inputs have
equal marks, so they can compare their models without computing them.

These classes and their fields are named in pickles, so `pickling.py` says what may not change.
"""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ...core.places import Place
from .loans import Loan
from .settings import Settings


@dataclass(eq=False, repr=False)
class RecordedCall:
    """A call of one of torch's operations, kept to be replayed.

    Each tensor among its arguments has become a `Ref`, a private copy, or a loan's tensor. A call
    is *local* if any box of its result can be computed alone, to the same bits.
    """

    operation: str  # such as "normal_.default"
    args: list[Any]
    kwargs: dict[str, Any]
    is_in_place: bool  # whether it writes its first argument
    is_local: bool
    key: tuple[int, int] | None = None  # only a draw has one
    settings: Settings | None = None
    loan: Loan | None = None


@dataclass(eq=False, repr=False)
class Version:
    """A storage's values: those of `before`, with the result of `call` written at `place`.

    A version with no call is *blank*, as after `torch.empty`. What was never written replays as 0.
    """

    place: Place
    dtype: Any
    call: RecordedCall | None = None
    result: int = 0  # which of the call's results this is
    before: "Version | None" = None
    overwrites: bool = True  # False if the call updates the values at `place`, as `mul_` does
    fault: str | None = None  # why the values cannot be known
    is_read: bool = False  # whether another call or another storage uses this version
    mark: int = 0
    depth: int = 0  # greater than that of each version that this one needs
    may_fail: bool = False  # whether there is a fault or a loan in the history

    def __post_init__(self) -> None:
        call = self.call
        needs = self.needs()
        self.depth = 1 + max((x.depth for x in needs), default=0)
        may_fail_itself = bool(self.fault or (call and call.loan))
        self.may_fail = may_fail_itself or any(x.may_fail for x in needs)
        if call:
            inputs = call.loan.mark if call.loan else [call.args, call.kwargs]
            earlier = self.before.mark if self.before else None
            self.mark = mark_of(
                [call.operation, inputs, call.key, self.result, self.place, earlier]
            )

    def needs(self) -> list["Version"]:
        """Return the version before this one, and those that its call reads."""
        sources = sources_in([self.call.args, self.call.kwargs]) if self.call else []
        versions = [source.version for source in sources if isinstance(source, Ref)]
        return [self.before, *versions] if self.before else versions


class Ref(NamedTuple):
    """A view of a version."""

    version: Version
    place: Place


Source = Any
"""A `Ref`, or a tensor that has its values."""


_SOURCES = Ref, torch.Tensor
_CONTAINERS = list, tuple, dict
# The usual arguments that hold no source. One look-up of a type is quicker than `isinstance`.
_LEAVES = frozenset([int, float, bool, str, type(None), torch.dtype, Place])


def map_sources(function: Callable[[Any], Any], tree: Any) -> Any:
    """Return an operation's arguments or results with `function` applied to each source."""
    if type(tree) in _LEAVES:
        return tree
    if isinstance(tree, _SOURCES):
        return function(tree)
    if isinstance(tree, dict):
        return {name: map_sources(function, x) for name, x in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)([map_sources(function, x) for x in tree])
    return tree


def sources_in(container: Any) -> list[Source]:
    """Return the `Ref`s and tensors in nested lists, tuples and dicts, in `map_sources`'s order."""
    found: list[Source] = []
    items = container.values() if type(container) is dict else container
    for item in items:
        if type(item) in _LEAVES:
            continue
        if isinstance(item, _SOURCES):
            found.append(item)
        elif isinstance(item, _CONTAINERS):
            found += sources_in(item)
    return found


def ancestry(version: Version, is_wanted: Callable[[Version], bool]) -> Iterator[Version]:
    """Yield a version and all that it needs, each once, and each before its own needs are read.

    The search neither yields nor goes past a version that is not wanted.
    """
    waiting = [version]
    seen = {version}
    while waiting:
        version = waiting.pop()
        if is_wanted(version):
            yield version
            unseen = set(version.needs()) - seen
            waiting += unseen
            seen |= unseen


def verify(version: Version, verified: set[Version]) -> None:
    """Raise ValueError if a version's history has a fault, or a loan that has changed.

    The versions in `verified` are skipped, and those that pass are added to it.
    """
    for earlier in ancestry(version, lambda x: x.may_fail and x not in verified):
        if earlier.fault:
            raise ValueError(earlier.fault)
        if earlier.call and earlier.call.loan:
            earlier.call.loan.verify()
        verified.add(earlier)


def mark_of(tree: Any) -> int:
    """Return a checksum of nested values. A `Ref` counts by its history, a tensor by its bytes."""

    def summary(source: Source) -> Any:
        if isinstance(source, Ref):
            return source.version.mark, source.place
        items = source.resolve_conj().resolve_neg().flatten()
        dense = items.clone(memory_format=torch.contiguous_format)
        return zlib.crc32(dense.view(torch.uint8).numpy())

    return zlib.crc32(repr(map_sources(summary, tree)).encode())


def __getattr__(name: str) -> Any:
    """Serve the two classes that pickles of format 1 look for in this module."""
    if name in ("Record", "Step"):
        from . import format_1

        return getattr(format_1, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
