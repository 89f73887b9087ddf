"""Which rule fills each name."""

import fnmatch
import re
from collections.abc import Mapping

from ..fillers.filler import Filler


def match(names: list[str], rules: Mapping[str, Filler]) -> dict[str, str]:
    if not isinstance(rules, Mapping):
        raise TypeError("rules must be a mapping of glob patterns to fillers")
    chosen: dict[str, str] = {}
    matches: dict[str, set[str]] = {}
    for pattern, filler in rules.items():
        _check_rule(pattern, filler)
        matched = matches[pattern] = _matching(names, pattern)
        if not matched:
            raise ValueError(f"the pattern {pattern!r} matches no name")
        if matched <= chosen.keys():
            # Nothing need be left for a fallback, such as "*", which covers the rules before it.
            for earlier in sorted({chosen[name] for name in matched}):
                if not matches[earlier] <= matched or fnmatch.fnmatchcase(pattern, earlier):
                    raise ValueError(
                        f"the rule {pattern!r} fills nothing, since the first match wins; "
                        f"put it before {earlier!r}, or leave it out"
                    )
        for name in matched:
            chosen.setdefault(name, pattern)
    return chosen


def _check_rule(pattern: str, filler: Filler) -> None:
    if not isinstance(pattern, str) or not isinstance(filler, Filler):
        raise TypeError(f"the rule {pattern!r} must map a glob pattern to a Filler")
    if filler._stream != 0 or filler._generator is not None:
        keyword = "stream" if filler._generator is None else "generator"
        raise ValueError(
            f"the rule {pattern!r} cannot have {keyword}=, since each name is its own stream"
        )


def _matching(names: list[str], pattern: str) -> set[str]:
    # With thousands of rules, it pays to look for a pattern's longest plain text first.
    text = max(re.split(r"[*?]|\[.*\]", pattern), key=len)
    return {name for name in names if text in name and fnmatch.fnmatchcase(name, pattern)}
