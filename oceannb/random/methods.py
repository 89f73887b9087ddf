"""Gives the generator's methods compiled code at their first call."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import on_cpu
from ..core import forks
from ..core.builtins import new_method
from ..core.entry import entry, untraced
from .recipes import METHODS

# The module of each kernel that serves one method, which it is named after.
_MODULES = {
    **dict.fromkeys(("permutation", "shuffle", "permuted"), "shuffles"),
    **dict.fromkeys(("dirichlet", "multinomial", "multivariate_hypergeometric"), "vectors"),
    "choice": "choices",
}

INSTALLED: dict[str, "Method"] = {}


class Method:
    """What a built-in method calls at first. Later, its kernel finds its constants here."""

    __slots__ = ("builtin", "definition", "kept", "name", "owner", "plain", "table")

    def __init__(self, name: str, owner: type, plain: Callable[..., Any]) -> None:
        self.name, self.owner, self.plain = name, owner, plain
        self.table: np.ndarray | None = None
        self.builtin, self.definition = new_method(name, _documentation(plain), self)

    @property
    def function(self) -> Callable[..., Any]:
        """The method, past any subclass's. It takes the generator first."""
        return self.builtin.__func__

    @untraced
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.compile()
        return self.function(*args, **kwargs)

    @entry
    def compile(self) -> None:
        with forks.compiling:
            if self.table is not None:
                return
            from .constants import known_for  # which imports llvmlite
            from .samplers import COMPILED

            loading, module = on_cpu("loading"), _MODULES.get(self.name, "elementwise")
            body = self.name if self.name in _MODULES else module
            kernel = loading.load("calls.method", module, body, package=COMPILED)
            defaults = _defaults(INSTALLED[self.name].plain)
            self.kept = known_for(self.name, self.plain, self.owner, defaults)
            self.table = loading.table_of(self.kept)
            self.definition.address = kernel.address


def _defaults(plain: Callable[..., Any]) -> dict[str, Any]:
    """Of the named parameters. That of a required one is a class, which every kernel declines."""
    parameters = list(inspect.signature(plain).parameters.values())[1:]
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}


def _documentation(plain: Callable[..., Any]) -> str:
    """In the form from which `inspect` reads a built-in's signature."""
    parameters = inspect.signature(plain).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{plain.__name__}{bare}\n--\n\n{inspect.getdoc(plain)}"


def install(owner: type) -> None:
    has_gil = "free-threading" not in sys.version  # the kernels rely on it
    for name in (*METHODS, "integers", *_MODULES):
        INSTALLED[name] = Method(name, owner, vars(owner)[name])
        if has_gil:
            setattr(owner, name, INSTALLED[name].builtin)


@functools.cache
def work_of(name: str) -> Callable[..., Any]:
    """A method's kernel, for its Python method. It takes a key, then checked, dense arguments."""

    def too_large(*args: Any, **kwargs: Any) -> None:
        raise MemoryError(f"there is no room for the result of {name}")

    method = Method(name, tuple, too_large)
    method.compile()
    return method.function
