"""What is recorded: each write to a storage makes a new version of it."""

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
    """A call of one of torch's operations. Each tensor is a `Ref`, a private copy or a loan."""

    operation: str
    args: list[Any]
    kwargs: dict[str, Any]
    is_in_place: bool  # then it writes its first argument
    is_local: bool  # whether any box of its result can be computed alone, to the same bits
    key: tuple[int, int] | None = None  # of a draw
    settings: Settings | None = None
    loan: Loan | None = None


@dataclass(eq=False, repr=False)
class Version:
    """A storage's values, with a call's result put in `place`. With no call, it is blank."""

    place: Place
    dtype: Any
    call: RecordedCall | None = None
    result: int = 0  # which of the call's results
    before: "Version | None" = None
    overwrites: bool = True  # or else the call changes what was there
    fault: str | None = None  # why the values cannot be known
    is_read: bool = False  # by another call
    mark: int = 0  # a checksum of the history, which is the same on two ranks if their values are
    depth: int = 0  # greater than that of each version that this one needs
    may_fail: bool = False  # whether there is a fault or a loan in the history

    def __post_init__(self) -> None:
        call, needs = self.call, self.needs()
        self.depth = 1 + max((x.depth for x in needs), default=0)
        self.may_fail = bool(self.fault or (call and call.loan)) or any(x.may_fail for x in needs)
        if call:
            given = call.loan.mark if call.loan else [call.args, call.kwargs]
            earlier = self.before and self.before.mark
            self.mark = mark_of([call.operation, given, call.key, self.result, self.place, earlier])

    def needs(self) -> list["Version"]:
        sources = sources_in([self.call.args, self.call.kwargs]) if self.call else []
        versions = [source.version for source in sources if isinstance(source, Ref)]
        return [self.before, *versions] if self.before else versions


class Ref(NamedTuple):
    """A view of a version."""

    version: Version
    place: Place


Source = Any
"""A `Ref`, or a tensor that has its values."""


_SOURCES, _CONTAINERS = (Ref, torch.Tensor), (list, tuple, dict)
_LEAVES = frozenset([int, float, bool, str, type(None), torch.dtype, Place])  # the quick way out


def map_sources(function: Callable[[Any], Any], given: Any) -> Any:
    """Apply `function` to each `Ref` and tensor in an operation's arguments or results."""
    if type(given) in _LEAVES:
        return given
    if isinstance(given, _SOURCES):
        return function(given)
    if isinstance(given, dict):
        return {name: map_sources(function, x) for name, x in given.items()}
    if isinstance(given, list | tuple):
        return type(given)([map_sources(function, x) for x in given])
    return given


def sources_in(given: Any) -> list[Source]:
    found: list[Source] = []
    for item in given.values() if type(given) is dict else given:
        if type(item) in _LEAVES:
            continue
        if isinstance(item, _SOURCES):
            found.append(item)
        elif isinstance(item, _CONTAINERS):
            found += sources_in(item)
    return found


def ancestry(version: Version, is_wanted: Callable[[Version], bool]) -> Iterator[Version]:
    """A version and those that it needs, each once. The walk ends at any that is not wanted."""
    waiting, seen = [version], {version}
    while waiting:
        version = waiting.pop()
        if is_wanted(version):
            yield version
            unseen = set(version.needs()) - seen
            waiting += unseen
            seen |= unseen


def verify(version: Version, verified: set[Version]) -> None:
    """Raise unless its values can be computed. `verified` passes work from call to call."""
    for earlier in ancestry(version, lambda x: x.may_fail and x not in verified):
        if earlier.fault:
            raise ValueError(earlier.fault)
        if earlier.call and earlier.call.loan:
            earlier.call.loan.verify()
        verified.add(earlier)


def mark_of(given: Any) -> int:
    def mark(source: Source) -> Any:
        if isinstance(source, Ref):
            return source.version.mark, source.place
        items = source.resolve_conj().resolve_neg().flatten()
        packed = items.clone(memory_format=torch.contiguous_format)
        return zlib.crc32(packed.view(torch.uint8).numpy())

    return zlib.crc32(repr(map_sources(mark, given)).encode())


def __getattr__(name: str) -> Any:
    """Serve the two classes that pickles of format 1 look for in this module."""
    if name in ("Record", "Step"):
        from . import format_1

        return getattr(format_1, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
