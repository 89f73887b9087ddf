"""Gives the generator's methods compiled code, once they are called often."""

import collections
import functools
import importlib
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
# A short script should wait neither for a kernel to load, nor for one to compile.
_CALLS_TO_LOAD, _CALLS_TO_COMPILE = 16, 512
_calls_by_kernel: collections.Counter[str] = collections.Counter()

INSTALLED: dict[str, "Method"] = {}


class Method:
    """What a built-in method calls at first. Later, its kernel finds its constants here."""

    __slots__ = ("builtin", "calls", "definition", "kept", "name", "owner", "plain", "table")

    def __init__(self, name: str, owner: type, plain: Callable[..., Any]) -> None:
        self.name, self.owner, self.plain, self.calls = name, owner, plain, 0
        self.table: np.ndarray | None = None
        self.builtin, self.definition = new_method(name, _documentation(plain), self)

    @property
    def function(self) -> Callable[..., Any]:
        """The method, past any subclass's. It takes the generator first."""
        return self.builtin.__func__

    @untraced
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kernel = self.name if self.name in _MODULES else "body"
        self.calls += 1
        _calls_by_kernel[kernel] += 1
        is_busy = _calls_by_kernel[kernel] >= _CALLS_TO_COMPILE
        if self.calls == _CALLS_TO_LOAD or (self.calls > _CALLS_TO_LOAD and is_busy):
            self.compile(only_if_stored=not is_busy)
        return self.plain(*args, **kwargs)

    @entry
    def compile(self, only_if_stored: bool = False) -> None:
        with forks.compiling:
            calls, module = _module("calls"), _module(_MODULES.get(self.name, "elementwise"))
            body = getattr(module, self.name if self.name in _MODULES else "body")
            is_stored = on_cpu("kernels.compiler").is_stored
            if self.table is not None or (
                only_if_stored and not is_stored("method", body.__name__)
            ):
                return
            defaults = _defaults(INSTALLED[self.name].plain)
            if self.name in _MODULES:
                slots, values, own = list(range(len(defaults))), {}, module.own_constants()
            else:
                slots, values, own = module.layout(self.name, defaults)
            values |= dict(zip(slots, defaults.values(), strict=True))
            given = tuple(defaults), np.array(slots), tuple(map(values.get, range(calls.SLOTS)))
            known = calls.Known(self.plain, self.owner, *given, own)
            self.kept = known, calls.kernel_of(body)
            self.table = on_cpu("kernels.objects").table_of(known)
            self.definition.address = self.kept[1].address


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.compiled.{name}")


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
    INSTALLED[name].compile()
    return method.function
