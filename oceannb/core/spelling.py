"""The error for a misspelt name."""

from collections.abc import Collection


def unknown_name(what: str, name: str, known: Collection[str]) -> ValueError:
    import difflib

    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"use one of {', '.join(sorted(known))}"
    return ValueError(f"unknown {what} {name!r}; {hint}")
