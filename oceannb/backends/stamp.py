"""Which version of the sources a kernel was compiled from."""

import hashlib
import os
from pathlib import Path


def digest() -> bytes:
    """Of the sources that are on disk now."""
    package, total = Path(__file__).parents[1], hashlib.sha256()
    # Unlike a glob, this passes over a cache's scratch folder that has just gone.
    for folder, _, names in sorted(os.walk(package)):
        for name in sorted(names):
            total.update(Path(folder, name).read_bytes() if name.endswith(".py") else b"")
    return total.digest()


IMPORTED = digest()
