"""Which version of the package a kernel was compiled from."""

import hashlib
import importlib.resources
from collections.abc import Iterator
from importlib.resources.abc import Traversable


def package() -> Traversable:
    """Its folder, on disk or in a zip. A zip is opened anew, as forks would share its position."""
    return importlib.resources.files(__name__.partition(".")[0])


def digest() -> bytes:
    """Of the modules that are there now."""
    total = hashlib.sha256()
    for module in _modules_in(package()):
        total.update(module.read_bytes())
    return total.digest()


def _modules_in(folder: Traversable) -> Iterator[Traversable]:
    """Each module's source, or its bytecode where an install has no sources."""
    entries = {entry.name: entry for entry in folder.iterdir()}
    for name, entry in sorted(entries.items()):
        stem, _, suffix = name.partition(".")
        # An editor's lock, such as `.#x.py`, cannot be imported. Nor can the folders of kernels.
        if not stem.isidentifier() or stem == "__pycache__":
            continue
        if suffix == "py" or (suffix == "pyc" and f"{stem}.py" not in entries):
            if entry.is_file():
                yield entry
        elif not suffix and entry.is_dir():
            yield from _modules_in(entry)


IMPORTED = digest()
