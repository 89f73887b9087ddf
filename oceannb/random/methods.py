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

_HAS_GIL = "free-threading" not in sys.version  # taking a key in a kernel relies on it

# The module of each kernel that serves one method, which it is named after.
_MODULES = {
    **dict.fromkeys(("permutation", "shuffle", "permuted"), "shuffles"),
    **dict.fromkeys(("dirichlet", "multinomial", "multivariate_hypergeometric"), "vectors"),
    "choice": "choices",
}

COMPILED_NAMES = (*METHODS, "integers", *_MODULES)

INSTALLED: dict[str, "Method"] = {}
LEGACY: dict[str, "Method"] = {}
"""The methods of `Generator`, and those of `RandomState`."""


class Method:
    """What a built-in method calls at first. Later, its kernel finds its constants here.

    `like` is the generator's method whose kernel and samplers it uses. It serves any instance of
    `owner`, and `plain` is the Python method, which gets all that the kernel declines.
    """

    __slots__ = ("builtin", "definition", "kept", "like", "name", "owner", "plain", "table")

    def __init__(self, name: str, like: str, owner: type, plain: Callable[..., Any]) -> None:
        self.name, self.like, self.owner, self.plain = name, like, owner, plain
        self.table: np.ndarray | None = None
        self.builtin, self.definition = new_method(name, _documentation(plain), self)

    @property
    def function(self) -> Callable[..., Any]:
        """The method, past any subclass's. It takes the generator first."""
        return self.builtin.__func__ if _HAS_GIL or self.owner is tuple else self.plain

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

            loading, module = on_cpu("loading"), _MODULES.get(self.like, "elementwise")
            body = self.like if self.like in _MODULES else module
            kernel = loading.load("calls.method", module, body, package=COMPILED)
            signature = inspect.signature(self.plain)
            self.kept = known_for(self.name, self.like, self.plain, self.owner, signature)
            self.table = loading.table_of(self.kept)
            self.definition.address = kernel.address


def _documentation(plain: Callable[..., Any]) -> str:
    """In the form from which `inspect` reads a built-in's signature."""
    parameters = inspect.signature(plain).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{plain.__name__}{bare}\n--\n\n{inspect.getdoc(plain)}"


def install(ours: type, installed: dict[str, Method], likes: dict[str, str]) -> None:
    """Replaces the named methods of a subclass of NumPy's."""
    for name, like in likes.items():
        installed[name] = Method(name, like, ours.__mro__[1], vars(ours)[name])
        if _HAS_GIL:
            setattr(ours, name, installed[name].builtin)


def function_for(generator: Any, name: str) -> Callable[..., Any]:
    """Our method that both classes have, even if the generator is one of NumPy's own."""
    return (INSTALLED if isinstance(generator, np.random.Generator) else LEGACY)[name].function


@functools.cache
def work_of(name: str) -> Callable[..., Any]:
    """A method's kernel, for its Python method. It takes a key, then checked, dense arguments."""

    @functools.wraps(INSTALLED[name].plain)
    def too_large(*args: Any, **kwargs: Any) -> None:
        raise MemoryError(f"there is no room for the result of {name}")

    method = Method(name, name, tuple, too_large)
    method.compile()
    return method.function
