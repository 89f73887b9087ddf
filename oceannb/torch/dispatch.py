"""Hooks our functions into torch's dispatcher, `DTensor`s and checkpoints, through private names.

In this module a *kernel* is torch's: the function that its dispatcher calls for an operation.
"""

import _thread
import collections
import contextlib
import functools
import importlib
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from ..core import forks
from ..core.loaded_torch import hide_from_compile
from ..interop.torch_internals import aten

Replacement = Callable[..., Any]
"""Takes an operation and then its arguments. It returns None to leave the call to torch."""

# The private names that are used, by module. `require` checks that this torch has them.
_NEEDED = {
    "torch": (
        "library.Library._destroy",
        "library.get_kernel",
        "_ops.OpOverload.redispatch",
        "_C._DispatchOperatorHandle.redispatch_boxed",
        "_subclasses.fake_tensor.is_fake",
        "Tensor._view_func_unsafe",
        "_C._is_alias_of",
        "_C._storage_Use_Count",
        "_C._dispatch_get_all_op_names",
        "_C._dynamo.eval_frame.set_code_exec_strategy",
    ),
    "torch.distributed.tensor": (
        "DTensor._op_dispatcher._custom_op_handlers",
        "_api._dtensor_init_helper",
    ),
    "torch.utils.checkpoint": ("CheckpointFunction._backward_cls", "_CheckpointFrame"),
}
# Every call passes this dispatch key, after autograd, subclasses and modes, and before a device.
_DISPATCH_KEY = "BackendSelect"
# Keeps recent kernels alive. One may remove itself, and torch would free it while it runs.
_kept_alive: collections.deque[Any] = collections.deque(maxlen=4096)


def require(module: str) -> Any:
    """Import one of torch's modules, and raise if it lacks a private name that the patch uses."""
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
    """Registers a kernel for each replacement, which then serves every thread.

    torch reads its tables without a lock, and a call fails if its kernel is removed meanwhile.
    There is no telling which threads are about to call. So while any other thread lives, the
    kernels stay registered after the patch has ended, and pass each call on to torch.
    """

    def __init__(
        self, replacements: Callable[[], Mapping[str, Replacement]], is_on: Callable[[], bool]
    ) -> None:
        self._replacements, self._is_on = replacements, is_on
        self._library: Any = None
        self._is_replacing = False
        self._last_thread_count = -1  # as of the last attempt to remove the kernels

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        """Use the replacements within this block, in each thread where `is_on()` is true."""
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
        for name, replacement in self._replacements().items():
            operation = aten(name)
            kernel = self._kernel(operation, replacement)
            self._library.impl(operation, kernel, _DISPATCH_KEY, with_keyset=True)
            _kept_alive.append(torch.library.get_kernel(operation, _DISPATCH_KEY))

    def _remove_if_unused(self) -> None:
        with forks.state_lock:
            self._last_thread_count = _thread._count()
            if self._is_replacing or _has_other_threads():
                return
            library, self._library = self._library, None
            if library is not None:
                library._destroy()

    def _kernel(self, operation: Any, replacement: Replacement) -> Callable[..., Any]:
        key = getattr(sys.modules["torch._C"].DispatchKey, _DISPATCH_KEY)
        redispatch = operation._handle.redispatch_boxed

        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_replacing:
                # Looking at the threads' stacks is slow, so try again only if their number changed.
                if _thread._count() != self._last_thread_count:
                    self._remove_if_unused()
            elif self._is_on():
                result = replacement(operation, *args, **kwargs)
                if result is not None:
                    return result
            return redispatch(keys.remove(key), *args, **kwargs)

        hide_from_compile(kernel)
        return kernel


def _has_other_threads() -> bool:
    """Whether another thread is running. This package's own do not count: they never call torch."""
    for thread, frame in sys._current_frames().items():
        if thread != threading.get_ident():
            outermost, _ = list(traceback.walk_stack(frame))[-1]
            if not outermost.f_globals.get("__name__", "").startswith("oceannb."):
                return True
    return False


class _Lookup(threading.local):
    """What one thread is doing with `DTensor`'s table of handlers."""

    found: Any = None  # the operation whose handler it has found, and not yet called
    declined: Any = None  # the operation that it is leaving to torch


_lookup = _Lookup()
_torchs_handlers: dict[Any, Any] = {}  # the table as it was before ours went in


class _HandlerKey:
    """A key in `DTensor`'s table of handlers, which matches its operation only when it is wanted.

    A handler can leave a call to torch only by not being found, and all threads share the table.
    So the table is filled once and never changed. Instead, each key decides at every lookup whether
    it is equal to its operation, for the thread that asks.
    """

    def __init__(self, operation: Any, is_on: Callable[[], bool]) -> None:
        self._operation, self._is_on = operation, is_on

    def __hash__(self) -> int:
        return hash(self._operation)

    def __eq__(self, other: object) -> bool:
        if other is not self._operation or other is _lookup.declined:
            return False
        if self._is_on():  # torch 2.9 looks twice, and the patch may end in between
            _lookup.found = other
        return other is _lookup.found


class DTensorHandlers:
    """Routes `DTensor` operations to `handler`: those named, all views, and all writes."""

    first: Callable[..., Any] | None = None
    """Gets each call before `handler`, even with no patch on. It returns None to pass it on."""

    def __init__(
        self, handler: Callable[..., Any], names: Container[str], is_on: Callable[[], bool]
    ) -> None:
        self._handler, self._names, self._is_on = handler, names, is_on

    def install(self) -> None:
        """Put our handler into `DTensor`'s table, for good. A second call is harmless."""
        dispatcher = require("torch.distributed.tensor").DTensor._op_dispatcher
        handlers = dispatcher._custom_op_handlers
        if self._handle in handlers.values():
            return
        hide_from_compile(self._handle)
        operations = [
            x
            for x in aten_operations()
            if x.is_view or x._schema.is_mutable or x.__name__ in self._names
        ]
        _torchs_handlers.update(handlers)
        for operation in operations:
            # Where torch has a handler, ours is always found, and `unhandled` calls torch's.
            key = operation if operation in handlers else _HandlerKey(operation, self._is_wanted)
            handlers[key] = self._handle

    def _is_wanted(self) -> bool:
        return self.first is not None or self._is_on()

    def _handle(self, operation: Any, args: Any, kwargs: Any) -> Any:
        _lookup.found = None
        first = self.first
        if first:
            result = first(operation, *args, **kwargs)
            if result is not None:
                return result
        handler = self._handler if self._is_on() else unhandled
        return handler(operation, *args, **kwargs)


def aten_operations() -> Iterator[Any]:
    """Yield every overload of every operation in torch's `aten` namespace."""
    for qualified in sys.modules["torch._C"]._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        if namespace == "aten":
            yield aten(name if "." in name else f"{name}.default")


def unhandled(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Run a call on `DTensor`s as torch would without our handler."""
    if operation in _torchs_handlers:
        return _torchs_handlers[operation](operation, args, kwargs)
    outer = _lookup.declined
    try:
        _lookup.declined = operation
        return operation(*args, **kwargs)
    finally:
        _lookup.declined = outer


@functools.cache  # every view of a `DTensor` asks
def is_composite(operation: Any) -> bool:
    """Whether autograd decomposes an operation, so a handler meets it only in inference mode."""
    key = sys.modules["torch._C"].DispatchKey.CompositeImplicitAutograd
    return operation.has_kernel_for_dispatch_key(key)


@contextlib.contextmanager
def dtensor_factories_replaced(is_on: Callable[[], bool]) -> Iterator[None]:
    """Make `DTensor`'s `rand` and `randn` allocate a `DTensor`, and then fill it in place.

    torch's own would draw a plain tensor of the shard's shape, with the same values on all ranks.
    """
    torch = sys.modules["torch"]
    api = require("torch.distributed.tensor")._api
    original = api._dtensor_init_helper
    fills = {torch.rand: "uniform_", torch.randn: "normal_"}

    def create(factory: Any, *args: Any, **kwargs: Any) -> Any:
        if factory not in fills or not is_on():
            return original(factory, *args, **kwargs)
        with torch.no_grad():
            tensor = original(torch.empty, *args, **kwargs)
            return getattr(tensor, fills[factory])()

    try:
        api._dtensor_init_helper = create
        yield
    finally:
        api._dtensor_init_helper = original


@contextlib.contextmanager
def recomputations_wrapped(
    on_save: Callable[..., Any], on_use: Callable[..., Any]
) -> Iterator[None]:
    """Intercept the function that each activation checkpoint keeps, to run it again later.

    Within this block, a checkpoint stores `on_save(function)`, and calls `on_use(stored)` in its
    place.
    """
    module = require("torch.utils.checkpoint")

    def intercepted(name: str) -> property:
        def load(owner: Any) -> Any:
            return on_use(vars(owner)[name])

        def save(owner: Any, function: Any) -> None:
            # The instance's dictionary is where torch finds it once the property has gone.
            vars(owner)[name] = on_save(function)

        return property(load, save)

    owner_classes = {
        "run_function": module.CheckpointFunction._backward_cls,  # with use_reentrant=True
        "recompute_fn": module._CheckpointFrame,
    }
    with contextlib.ExitStack() as stack:
        for name, owner_class in owner_classes.items():
            setattr(owner_class, name, intercepted(name))
            stack.callback(delattr, owner_class, name)
        yield
