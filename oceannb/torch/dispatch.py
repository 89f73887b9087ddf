"""Puts our functions in the place of torch's operations, through private names."""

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
"""Takes an operation and then its arguments. It gives None to leave the call to torch."""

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
_KEY = "BackendSelect"
# A kernel may remove itself, and torch would free it while it runs.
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
    Nothing tells which threads are about to call, so while any other lives the kernels stay, and
    pass calls on.
    """

    def __init__(
        self, replacements: Callable[[], Mapping[str, Replacement]], is_on: Callable[[], bool]
    ) -> None:
        self._replacements, self._is_on = replacements, is_on
        self._library: Any = None
        self._is_replacing = False
        self._threads_seen = -1  # how many there were when the kernels last had to stay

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
        for name, replacement in self._replacements().items():
            kernel = self._kernel(aten(name), replacement)
            self._library.impl(aten(name), kernel, _KEY, with_keyset=True)
            _retired.append(torch.library.get_kernel(aten(name), _KEY))

    def _remove_if_unused(self) -> None:
        with forks.state:
            self._threads_seen = _thread._count()
            if self._is_replacing or _has_other_threads():
                return
            library, self._library = self._library, None
            if library is not None:
                library._destroy()

    def _kernel(self, operation: Any, replacement: Replacement) -> Callable[..., Any]:
        key = getattr(sys.modules["torch._C"].DispatchKey, _KEY)
        redispatch = operation._handle.redispatch_boxed

        def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._is_replacing:
                if _thread._count() != self._threads_seen:  # looking at their stacks is slow
                    self._remove_if_unused()
            elif self._is_on() and (result := replacement(operation, *args, **kwargs)) is not None:
                return result
            return redispatch(keys.remove(key), *args, **kwargs)

        hide_from_compile(kernel)
        return kernel


def _has_other_threads() -> bool:
    """Apart from those that this package has started, which never call torch."""
    for thread, frame in sys._current_frames().items():
        if thread != threading.get_ident():
            *_, (first, _) = traceback.walk_stack(frame)
            if not first.f_globals.get("__name__", "").startswith("oceannb."):
                return True
    return False


class _Turn(threading.local):
    """The operation that this thread has found a handler for, and the one it leaves to torch."""

    found: Any = None
    declined: Any = None


_turn = _Turn()
_torchs_handlers: dict[Any, Any] = {}


class _Key:
    """Stands for an operation in `DTensor`'s table of handlers, where a thread wants it handled.

    A handler can leave a call to torch only by not being found, and all threads share the table.
    So the table is never changed again, and each key decides whether it is equal to its operation.
    """

    def __init__(self, operation: Any, is_on: Callable[[], bool]) -> None:
        self._operation, self._is_on = operation, is_on

    def __hash__(self) -> int:
        return hash(self._operation)

    def __eq__(self, other: object) -> bool:
        if other is not self._operation or other is _turn.declined:
            return False
        if self._is_on():  # torch 2.9 looks twice, and the patch may end in between
            _turn.found = other
        return other is _turn.found


class DTensorHandlers:
    """Has `handler` called for the named operations, and for all that write or give a view."""

    first: Callable[..., Any] | None = None
    """Sees each such call before that, even while no patch is on. It gives None to pass it on."""

    def __init__(
        self, handler: Callable[..., Any], names: Container[str], is_on: Callable[[], bool]
    ) -> None:
        self._handler, self._names, self._is_on = handler, names, is_on

    def install(self) -> None:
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
            key = operation if operation in handlers else _Key(operation, self._is_wanted)
            handlers[key] = self._handle

    def _is_wanted(self) -> bool:
        return self.first is not None or self._is_on()

    def _handle(self, operation: Any, args: Any, kwargs: Any) -> Any:
        _turn.found, first = None, self.first
        if first and (result := first(operation, *args, **kwargs)) is not None:
            return result
        return (self._handler if self._is_on() else unhandled)(operation, *args, **kwargs)


def aten_operations() -> Iterator[Any]:
    for qualified in sys.modules["torch._C"]._dispatch_get_all_op_names():
        namespace, _, name = qualified.partition("::")
        if namespace == "aten":
            yield aten(name if "." in name else f"{name}.default")


def unhandled(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What torch does with this call on `DTensor`s."""
    if operation in _torchs_handlers:
        return _torchs_handlers[operation](operation, args, kwargs)
    outer = _turn.declined
    try:
        _turn.declined = operation
        return operation(*args, **kwargs)
    finally:
        _turn.declined = outer


@functools.cache
def is_composite(operation: Any) -> bool:
    """Whether autograd would have taken it apart, so that it is met only in inference mode."""
    key = sys.modules["torch._C"].DispatchKey.CompositeImplicitAutograd
    return operation.has_kernel_for_dispatch_key(key)


@contextlib.contextmanager
def dtensor_factories_replaced(is_on: Callable[[], bool]) -> Iterator[None]:
    """`rand` and `randn` would draw a plain tensor of the shard's shape, the same on all ranks."""
    torch, api = sys.modules["torch"], require("torch.distributed.tensor")._api
    original, fills = api._dtensor_init_helper, {torch.rand: "uniform_", torch.randn: "normal_"}

    def create(factory: Any, *args: Any, **kwargs: Any) -> Any:
        if factory not in fills or not is_on():
            return original(factory, *args, **kwargs)
        with torch.no_grad():
            return getattr(original(torch.empty, *args, **kwargs), fills[factory])()

    try:
        api._dtensor_init_helper = create
        yield
    finally:
        api._dtensor_init_helper = original


@contextlib.contextmanager
def recomputations_wrapped(saving: Callable[..., Any], using: Callable[..., Any]) -> Iterator[None]:
    """The function that a checkpoint runs again passes through these as it is saved, and used."""
    module = require("torch.utils.checkpoint")

    def attribute(name: str) -> property:
        def save(owner: Any, function: Any) -> None:
            vars(owner)[name] = saving(function)  # where it is still found after this block

        return property(lambda owner: using(vars(owner)[name]), save)

    places = {
        "run_function": module.CheckpointFunction._backward_cls,  # with use_reentrant=True
        "recompute_fn": module._CheckpointFrame,
    }
    with contextlib.ExitStack() as stack:
        for name, kind in places.items():
            setattr(kind, name, attribute(name))
            stack.callback(delattr, kind, name)
        yield
