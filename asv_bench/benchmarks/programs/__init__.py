"""Whole programs, written for NumPy's generator. Each takes a generator, and does a fixed task."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from ..contests import generators
from ..method import Contest, feature
from . import inference, learning, libraries, simulations


def contest_of(program: Callable[[Any], Any]) -> Contest:
    ours = partial(program, feature("random.default_rng")(1))
    ours()  # a program whose library is missing is skipped here
    return Contest(ours, {name: partial(program, rng) for name, rng in generators().items()})


PROGRAMS = {
    name.replace("_", " "): partial(contest_of, program)
    for module in (simulations, inference, learning, libraries)
    for name, program in inspect.getmembers(module, inspect.isfunction)
    if program.__module__ == module.__name__ and name[0] != "_"
}
