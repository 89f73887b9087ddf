"""The version that every pickle carries."""

from typing import Any

FORMAT = 1


def check_format(version: Any, what: str) -> None:
    if version != FORMAT:
        raise ValueError(f"this {what} was pickled in format {version}, by a newer oceannb")
