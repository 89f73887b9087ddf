"""Puts our functions in the place of torch's operations, through private names."""

import collections
import contextlib
import importlib
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..core import forks
from ..core.entry import hide_from_compile
from .torch_internals import aten

Replacement = Callable[..., Any]
"""Takes an operation and then its arguments. It gives None to leave the call to torch."""

_NEEDED = {
    "torch": (
        "library.Library._destroy",
        "library.get_kernel",
        "_ops.OpOverload.redispatch",
        "_subclasses.fake_tensor.is_fake",
        "Tensor._view_func_unsafe",
        "_C._is_alias_of",
        "_C._dynamo.eval_frame.set_code_exec_strategy",
    ),
    "torch.distributed.tensor": (
        "DTensor._op_dispatcher._custom_op_handlers",
        "_api._dtensor_init_helper",
    ),
}
# Every call passes this dispatch key, after autograd, subclasses and modes, and before a device.
_KEY = "BackendSelect"
# A thread may be about to enter a kernel as it is removed, and torch would free it at once.
_retired: collections.deque[Any] = collections.deque(maxlen=4096)


def require(module: str) -> Any:
    imported = importlib.import_module(module)
    for name in _NEEDED[module]:
        try:
            operator.attrgetter(name)(imported)
        except AttributeError:
            raise RuntimeError(
                f"patch_torch needs {module}.{name}, which torch "
                f"{sys.modules['torch'].__version__} lacks; it is tested on torch 2.9 to 2.16"
            ) from None
    return imported


class Kernels:
    """Kernels that call the replacements, in every thread.

    torch reads its tables without a lock, and a call fails if its kernel is removed meanwhile.
    So while another thread that has called these kernels lives, they stay, and pass calls on.
    """

    def __init__(self, replacements: Mapping[str, Replacement]) -> None:
        self._replacements = replacements
        self._library: Any = None
        self._is_replacing = False
        self._callers: set[int] = set()

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        try:
            self._is_replacing = True
            if self._library is None:
                self._register()
            yield
        finally:
            self._is_replacing = False
            self._remove_if_unused()

    def _register(self) -> None:
        torch = require("torch")
        self._library = torch.library.Library("aten", "IMPL")
        for name, replacement in self._replacements.items():
            kernel = self._kernel(aten(name), replacement)
            self._library.impl(aten(name), kernel, _KEY, with_keyset=True)
            _retired.append(torch.library.get_kernel(aten(name), _KEY))

    def _remove_if_unused(self) -> None:
        with forks.state:
            self._callers.intersection_update(sys._current_frames())
            if self._is_replacing or self._callers - {threading.get_ident()}:
                return
            library, self._library = self._library, None
            if library is not None:
                library._destroy()

    def _kernel(self, operation: Any, replacement: Replacement) -> Callable[..., Any]:
        key = getattr(sys.modules["torch._C"].DispatchKey, _KEY)

        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            self._callers.add(threading.get_ident())
            if not self._is_replacing:
                self._remove_if_unused()
            elif (result := replacement(operation, *args, **kwargs)) is not None:
                return result
            return operation.redispatch(keys.remove(key), *args, **kwargs)

        hide_from_compile(kernel)
        return kernel


@contextlib.contextmanager
def dtensor_operations_replaced(replacements: Mapping[str, Replacement]) -> Iterator[None]:
    handlers = require("torch.distributed.tensor").DTensor._op_dispatcher._custom_op_handlers
    ours = {}
    for name, replacement in replacements.items():
        with contextlib.suppress(AttributeError):  # an older torch has fewer overloads
            ours[aten(name)] = replacement
    theirs = {operation: handlers[operation] for operation in ours if operation in handlers}
    is_open = True

    def handle(operation: Any, args: Any, kwargs: Any) -> Any:
        result = ours[operation](operation, *args, **kwargs)
        if result is not None:
            return result
        restore(operation)  # a handler has no other way to decline
        try:
            return operation(*args, **kwargs)
        finally:
            if is_open:
                handlers[operation] = handle

    def restore(operation: Any) -> None:
        handlers.pop(operation, None)
        if operation in theirs:
            handlers[operation] = theirs[operation]

    hide_from_compile(handle)
    try:
        handlers.update(dict.fromkeys(ours, handle))
        yield
    finally:
        is_open = False
        for operation in ours:
            restore(operation)


@contextlib.contextmanager
def dtensor_factories_replaced() -> Iterator[None]:
    """`rand` and `randn` would draw a plain tensor of the shard's shape, the same on all ranks."""
    torch, api = sys.modules["torch"], require("torch.distributed.tensor")._api
    original, fills = api._dtensor_init_helper, {torch.rand: "uniform_", torch.randn: "normal_"}

    def create(factory: Any, *args: Any, **kwargs: Any) -> Any:
        if factory not in fills:
            return original(factory, *args, **kwargs)
        with torch.no_grad():
            return getattr(original(torch.empty, *args, **kwargs), fills[factory])()

    try:
        api._dtensor_init_helper = create
        yield
    finally:
        api._dtensor_init_helper = original
