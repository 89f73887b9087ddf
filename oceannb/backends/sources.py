"""Which version of the sources a kernel was compiled from."""

import hashlib
from pathlib import Path


def digest() -> bytes:
    """Of the sources that are on disk now."""
    package, total = Path(__file__).parents[1], hashlib.sha256()
    for folder in ("core", "formulas", "backends"):
        for source in sorted((package / folder).rglob("*.py")):
            total.update(source.read_bytes())
    return total.digest()


IMPORTED = digest()
