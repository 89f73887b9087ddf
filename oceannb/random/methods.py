"""Replaces the generators' methods with built-ins, which load their kernels at the first call."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..backends import cpu_module
from ..core import forks
from ..core.builtins import new_method
from ..core.entry import entry, hidden_from_dynamo
from .recipes import METHODS

_HAS_GIL = "free-threading" not in sys.version  # taking a key in a kernel relies on it

# The methods that have a kernel of their own, and its module. The others share `elementwise`.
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
    """A compiled method. Its built-in calls this object until the kernel is loaded.

    The kernel then finds its constants in `table`. It serves any instance of NumPy's class `owner`,
    and draws as the `Generator`'s method `drawn_as` does. `python_method` gets every call that the
    kernel declines.
    """

    __slots__ = (
        "builtin",
        "constants",
        "definition",
        "drawn_as",
        "name",
        "owner",
        "python_method",
        "table",
    )

    def __init__(
        self, name: str, drawn_as: str, owner: type, python_method: Callable[..., Any]
    ) -> None:
        self.name, self.drawn_as, self.owner, self.python_method = (
            name,
            drawn_as,
            owner,
            python_method,
        )
        self.table: np.ndarray | None = None
        self.builtin, self.definition = new_method(name, _documentation(python_method), self)

    @property
    def function(self) -> Callable[..., Any]:
        """The method as a function of the generator, which bypasses any subclass's override."""
        return self.builtin.__func__ if _HAS_GIL or self.owner is tuple else self.python_method

    @hidden_from_dynamo
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self.compile()
        return self.function(*args, **kwargs)

    @entry
    def compile(self) -> None:
        with forks.compile_lock:
            if self.table is not None:
                return
            # These import llvmlite, which takes a moment.
            from .constants import constants_for
            from .samplers import COMPILED

            is_elementwise = self.drawn_as not in _MODULES
            module = _MODULES.get(self.drawn_as, "elementwise")
            body = module if is_elementwise else self.drawn_as
            kernel = cpu_module("loading").load("calls.method", module, body, package=COMPILED)
            self.constants = constants_for(
                self.name, self.drawn_as, is_elementwise, self.python_method, self.owner
            )
            self.table = cpu_module("structs").table_of(self.constants)
            self.definition.address = kernel.address


def _documentation(python_method: Callable[..., Any]) -> str:
    """Write a docstring in the form from which `inspect` reads a built-in's signature."""
    parameters = inspect.signature(python_method).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return f"{python_method.__name__}{bare}\n--\n\n{inspect.getdoc(python_method)}"


def install(ours: type, installed: dict[str, Method], names: dict[str, str]) -> None:
    """Replace methods of our subclass of NumPy's. `names` maps each one to its `drawn_as`."""
    for name, drawn_as in names.items():
        installed[name] = Method(name, drawn_as, ours.__mro__[1], vars(ours)[name])
        if _HAS_GIL:
            setattr(ours, name, installed[name].builtin)


def function_for(generator: Any, name: str) -> Callable[..., Any]:
    """Return our version of a method of both classes. It serves NumPy's own generators too."""
    return (INSTALLED if isinstance(generator, np.random.Generator) else LEGACY)[name].function


@functools.cache
def kernel_of(name: str) -> Callable[..., Any]:
    """Return a method's kernel in the form that its Python method calls.

    That takes a key in place of the generator, and arguments that are checked and dense. So it
    declines only for want of memory.
    """

    @functools.wraps(INSTALLED[name].python_method)
    def too_large(*args: Any, **kwargs: Any) -> None:
        raise MemoryError(f"there is no room for the result of {name}")

    method = Method(name, name, tuple, too_large)
    method.compile()
    return method.function
