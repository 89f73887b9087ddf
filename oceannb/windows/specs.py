"""SciPy's and Paddle's window specs: a name, a tuple of a name and parameters, or a number."""

from typing import Any

import numpy as np

from ..core.arguments import as_number
from ..core.spelling import unknown_name
from ..engine.recipes import Recipe
from .kinds import KINDS, REQUIRED, window_recipe

_NAMES = {alias: name for name, kind in KINDS.items() for alias in (name, *kind.aliases)}
_SUFFIXES = {"symmetric": True, "periodic": False}


def name_in_spec(spec: Any) -> str:
    written = _split(spec)[0]
    stem, _, suffix = written.rpartition("_")
    written = stem if suffix in _SUFFIXES else written
    name = _NAMES.get(written.replace(" ", "_"))
    if name is None:
        raise unknown_name("window", written, _NAMES)
    return name


def recipe_for_spec(spec: Any, sym: Any) -> Recipe:
    name, (written, given) = name_in_spec(spec), _split(spec)
    sym = _SUFFIXES.get(written.rpartition("_")[2], sym)
    parameters = KINDS[name].parameters
    if len(given) > len(parameters):
        listed = ", ".join(parameter.name for parameter in parameters) or "none"
        raise ValueError(f"too many parameters in {spec!r}: {name} takes {listed}")
    left_out = parameters[len(given) :]
    if left_out and left_out[0].default is REQUIRED:
        listed = ", ".join(parameter.name for parameter in parameters)
        raise ValueError(f"{left_out[0].name} is missing from {spec!r}: write ({name!r}, {listed})")
    return window_recipe(name, (*given, *[parameter.default for parameter in left_out]), sym)


def _split(spec: Any) -> tuple[str, tuple[Any, ...]]:
    if isinstance(spec, str):
        return spec, ()
    # SciPy refuses a list. One with parameters is what a tuple becomes in JSON, so it is let in.
    if isinstance(spec, tuple) or (isinstance(spec, list) and len(spec) > 1):
        if spec and isinstance(spec[0], str):
            return spec[0], tuple(spec[1:])
    elif isinstance(spec, int | float | np.number) or getattr(spec, "ndim", None) == 0:
        return "kaiser", (as_number(spec, "beta"),)
    raise ValueError(
        f"a window is a name, a tuple of a name and parameters, or Kaiser's beta, not {spec!r}"
    )
