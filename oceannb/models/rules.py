"""Which rule fills each name."""

import collections
import fnmatch
import re
from collections.abc import Callable, Iterator, Mapping

from ..fillers.filler import Filler


def match(names: list[str], rules: Mapping[str, Filler]) -> dict[str, str]:
    if not isinstance(rules, Mapping):
        raise TypeError("rules must be a mapping of glob patterns to fillers")
    chosen: dict[str, str] = {}
    candidates = _finder(names)
    for pattern, filler in rules.items():
        if not isinstance(pattern, str) or not isinstance(filler, Filler):
            raise TypeError(f"the rule {pattern!r} must map a glob pattern to a Filler")
        matched = [name for name in candidates(pattern) if fnmatch.fnmatchcase(name, pattern)]
        if not matched:
            raise ValueError(f"the pattern {pattern!r} matches no name")
        for name in matched:
            chosen.setdefault(name, pattern)
    return chosen


def _finder(names: list[str]) -> Callable[[str], list[str]]:
    """Gives the names that a pattern might match, so that many rules do not each try them all."""
    holding: dict[str, list[str]] = collections.defaultdict(list)
    for name in names:
        for piece in _pieces(name):
            holding[piece].append(name)

    def candidates(pattern: str) -> list[str]:
        pieces = set().union(*map(_pieces, re.split(r"[*?]|\[.*\]", pattern)))
        return min((holding[piece] for piece in pieces), key=len, default=names)

    return candidates


def _pieces(text: str) -> set[str]:
    return {text[k : k + size] for size in (2, 4) for k in range(len(text) - size + 1)}


def doubts(rules: Mapping[str, Filler], chosen: Mapping[str, str]) -> Iterator[str]:
    """What the rules say to no effect."""
    used = set(chosen.values())
    for pattern, filler in rules.items():
        if pattern not in used:
            yield f"the rule {pattern!r} fills nothing, since earlier rules match all that it does"
        if filler._stream != 0 or filler._generator is not None:
            keyword = "stream" if filler._generator is None else "generator"
            yield f"{keyword}= is ignored in the rule {pattern!r}: each name is its own stream"
