"""What is recorded: each write to a storage makes a new version of it."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ..places import Place


@dataclass(eq=False, slots=True, repr=False)
class Step:
    """A call of one of torch's operations. Each tensor is a `Ref`, or else a private copy."""

    operation: str
    args: list[Any]
    kwargs: dict[str, Any]
    is_in_place: bool  # then it writes its first argument
    is_local: bool  # whether any box of its result can be computed alone, to the same bits
    key: tuple[int, int] | None = None  # of a draw


@dataclass(eq=False, slots=True, repr=False)
class Version:
    """A storage's values, with a step's result put in `place`. With no step, it is blank."""

    place: Place
    dtype: Any
    step: Step | None = None
    result: int = 0  # which of the step's
    before: "Version | None" = None
    overwrites: bool = True  # or else the step changes what was there
    cost: int = 0  # the bytes that this and the earlier ones keep, roughly
    mark: int = 0  # the same on two ranks if their values are
    is_read: bool = False  # by another step


class Ref(NamedTuple):
    """A view of a version."""

    version: Version
    place: Place


Source = Any
"""A `Ref`, or a tensor that has its values."""


@dataclass(eq=False, slots=True, repr=False)
class Record:
    """The values of a parameter or a buffer. Copies of a model share it."""

    shape: tuple[int, ...]
    source: Source

    def __deepcopy__(self, memo: Any) -> "Record":
        return self


def mapped(function: Callable[[Any], Any], given: Any) -> Any:
    """For each `Ref` and tensor in an operation's arguments or results."""
    if isinstance(given, Ref | torch.Tensor):
        return function(given)
    if isinstance(given, dict):
        return {name: mapped(function, x) for name, x in given.items()}
    return [mapped(function, x) for x in given] if isinstance(given, list | tuple) else given


def sources_in(given: Any) -> list[Source]:
    found: list[Source] = []
    mapped(found.append, given)
    return found


def mark_of(given: Any) -> int:
    def mark(source: Source) -> Any:
        if isinstance(source, Ref):
            return source.version.mark, source.place
        items = (
            source.resolve_conj()
            .resolve_neg()
            .flatten()
            .clone(memory_format=torch.contiguous_format)
        )
        return zlib.crc32(items.view(torch.uint8).numpy())

    return zlib.crc32(repr(mapped(mark, given)).encode())
