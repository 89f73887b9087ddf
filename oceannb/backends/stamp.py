"""Which version of the sources a kernel was compiled from."""

import hashlib
import os
from pathlib import Path


def digest() -> bytes:
    """Of the sources that are on disk now."""
    package, total = Path(__file__).parents[1], hashlib.sha256()
    # Unlike a glob, this passes over a cache's scratch folder that has just gone.
    for folder, _, names in sorted(os.walk(package)):
        for path in (Path(folder, name) for name in sorted(names) if name.endswith(".py")):
            # Only what can be imported: an editor's lock, `.#x.py`, is a link to nowhere.
            if path.stem.isidentifier() and path.is_file():
                total.update(path.read_bytes())
    return total.digest()


IMPORTED = digest()
