"""The recorders, which take each of torch's operations, and record it or run it at once.

`Build` is a dispatch mode, so it sees every operation of a constructor. Outside a build, an
operation comes to a recorder only if it has a deferred argument, by `__torch_dispatch__`.
`Recorder.perform` is the place to start reading. It runs for each operation, and bounds the speed
of a build.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from ...core.places import place_of
from ...interop import torch_internals, torch_views
from .. import patch, plain
from . import capturing, hooks, storages
from .capturing import DispatchedCall
from .history import Version, map_sources, sources_in
from .operations import OVERWRITING, OperationKind, is_random
from .predicting import meta_like
from .replay import CPU
from .searching import has_any
from .storages import Contents, contents_of, in_memory, label_of, new_storage
from .tensors import DeferredTensor, as_deferred, deferred_view_of, is_deferred, track, values_of

_RECORDABLE = OperationKind.DRAW, OperationKind.POINTWISE, OperationKind.STRUCTURED
_RUNNING_STATISTICS = slice(3, 5)  # among the arguments of a batch norm


class Recorder(hooks.DispatchMode):
    """The base of `Build` and `AfterBuild`.

    On its own it records nothing, and runs everything at once. That serves another thread than the
    build's, and what is left of a build that raised.
    """

    is_recording = False
    is_on_meta = False  # whether the storages that it makes are on `meta`

    def handle(self, operation: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if any(torch_views.is_wrapper(x) and not issubclass(x, DeferredTensor) for x in types):
            # A wrapper, such as a `DTensor`, takes the call apart, and its parts come back here.
            return NotImplemented
        return self.perform(DispatchedCall(operation, args, kwargs))

    def perform(self, call: DispatchedCall) -> Any:
        """Record a call or run it, and return its results."""
        if call.kind is OperationKind.VIEW:
            return self._view(call)
        if any(map(_is_plain_meta, call.tensors)):
            return self._run_without_values(call)
        is_dense_on_cpu = (
            call.kwargs.get("layout") in (None, torch.strided)
            and (call.kwargs.get("device") or CPU).type == "cpu"
            and not call.kwargs.get("pin_memory")
            and all(map(has_storage, call.tensors))
        )
        if call.kind is OperationKind.COMPOSITE and is_dense_on_cpu:
            with self:  # the operations that its kernel calls come back here
                return torch_internals.call_torch_kernel(
                    call.operation, "cpu", *call.args, **call.kwargs
                )
        if not (is_dense_on_cpu and self.is_recording):
            return self._run(call)
        if call.kind is OperationKind.ALLOCATION:
            return self._allocate(call)
        with storages.lock:
            result = self._record(call)
        return self._run(call) if result is None else result

    def accept(self, tensor: Any) -> Any:
        """Take a plain tensor that a call has just made, and return what the caller gets."""
        return tensor

    def _view(self, call: DispatchedCall) -> Any:
        """Run a call that touches no value. torch's own kernel needs no memory for it."""
        base = call.tensors[0]
        if call.name == "set_":
            is_among_deferred = len(call.tensors) > 1 and all(map(is_deferred, call.tensors))
            if not is_among_deferred:  # a plain tensor or a bare storage needs real memory
                call.kind = OperationKind.UNKNOWN
                return self._run(call)
        with hooks.without_python_dispatch():
            result = call.operation(*call.args, **call.kwargs)
        if not is_deferred(base):
            return result
        return track(base) if result is base else map_sources(as_deferred, result)

    def _allocate(self, call: DispatchedCall) -> Any:
        """Answer `empty` with a blank deferred tensor, or with a plain one if it is small."""
        meta = call.operation(*call.args, **call.kwargs | {"device": "meta"})
        torch_fills_it = (
            torch.are_deterministic_algorithms_enabled()
            and torch.utils.deterministic.fill_uninitialized_memory
        )
        if meta.nbytes < capturing.LEAST_BYTES or not capturing.is_deferrable(meta):
            tensor = call.operation(*call.args, **call.kwargs)
            if not torch_fills_it and has_storage(tensor):
                tensor.untyped_storage().fill_(0)  # so that ranks agree on what is never written
            return self.accept(tensor)
        tensor = self._new_deferred(meta, Version(place_of(meta), meta.dtype))
        if torch_fills_it:
            filling = torch.empty((), dtype=meta.dtype, device=CPU)  # torch fills this one too
            self.perform(DispatchedCall(torch.ops.aten.fill_.Tensor, (tensor, filling), {}))
        return tensor

    def _new_deferred(self, meta: Any, version: Version) -> Any:
        """Return a deferred tensor with a `meta` tensor's geometry and a version's values."""
        contents = Contents(meta.untyped_storage().nbytes(), version)
        return as_deferred(hooks.view_like(meta, new_storage(contents, self.is_on_meta)))

    def _record(self, call: DispatchedCall) -> Any:
        """Record a call and return its results, or return None if it must run now."""
        if call.tensors and not any(map(is_deferred, call.tensors)):
            return None
        if call.operation is torch.ops.aten.any.default:
            found = has_any(call.tensors[0])
            return None if found is None else self.accept(torch.tensor(found, device=CPU))
        if call.kind not in _RECORDABLE:
            return None
        written = call.written()
        if not written:
            return self._record_new_tensors(call)
        target = written[0]
        if len(written) > 1 or not is_deferred(target):
            return None
        is_recorded = capturing.record_write(call, target, may_borrow=self.is_on_meta)
        return target if is_recorded else None

    def _record_new_tensors(self, call: DispatchedCall) -> Any:
        """Return the deferred results of a call that writes no argument, or None to run it now."""
        captured = capturing.record_results(call)
        if captured is None:
            return None
        prediction, recorded = captured
        indices = {id(x): k for k, x in enumerate(sources_in([prediction]))}

        def deferred_result(meta: Any) -> Any:
            version = Version(place_of(meta), meta.dtype, recorded, result=indices[id(meta)])
            return self._new_deferred(meta, version)

        return map_sources(deferred_result, prediction)

    def _run(self, call: DispatchedCall) -> Any:
        return self.run_on_values(self.kernel(call), call.args, call.kwargs, call.written())

    def kernel(self, call: DispatchedCall) -> Callable[..., Any]:
        """Return the function that runs a call on plain tensors."""
        return call.operation

    def run_on_values(
        self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any], written: list[Any]
    ) -> Any:
        """Call a function with plain tensors in place of the deferred ones.

        Those in `written` get memory for good, and the others may be computed as temporaries.
        """
        real = {id(x): in_memory(x) if is_deferred(x) else x for x in written}
        real |= {id(x): values_of(x) for x in sources_in([args, kwargs]) if id(x) not in real}
        real_args, real_kwargs = map_sources(lambda x: real[id(x)], [args, kwargs])
        results = function(*real_args, **real_kwargs)
        for tensor in filter(is_deferred, written):
            _follow_geometry(tensor, real[id(tensor)])
        originals = {id(real[id(x)]): x for x in written}

        def result_for(tensor: Any) -> Any:
            return originals[id(tensor)] if id(tensor) in originals else self.accept(tensor)

        return map_sources(result_for, results)

    def _run_without_values(self, call: DispatchedCall) -> Any:
        """Run a call that has a plain `meta` argument on `meta`, and spoil what it writes.

        Such an argument has no values, and nor has anything that is computed from it.
        """
        written = call.written()
        if call.kind is OperationKind.UNKNOWN and "batch_norm" in call.name:
            is_training = any(x is True for x in call.args)
            statistics = call.args[_RUNNING_STATISTICS] if is_training else ()
            written = [x for x in statistics if x is not None]
        on_meta = {id(x): meta_like(x) if is_deferred(x) else x for x in call.tensors}
        args, kwargs = map_sources(lambda x: on_meta[id(x)], [call.args, call.kwargs])
        results = call.operation(*args, **kwargs)
        for tensor in filter(is_deferred, written):
            fault = f"{label_of(tensor)} was written from a plain meta tensor, which has no values"
            storages.spoil(tensor, fault)
        originals = {id(on_meta[id(x)]): x for x in written}
        return map_sources(lambda x: originals.get(id(x), x), results)


class Build(Recorder):
    """Records a constructor. Small tensors stay plain, and are noted as the build's own."""

    is_recording = True

    def __init__(self) -> None:
        super().__init__()
        # The build's deferred tensors, by `id`, and the storages of its plain ones.
        self.tensors: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._memories: weakref.WeakSet[Any] = weakref.WeakSet()

    def perform(self, call: DispatchedCall) -> Any:
        device = call.kwargs.get("device") or CPU
        if device.type not in ("cpu", "meta"):
            raise ValueError(
                f"deferred_init builds on the CPU, but its build put a tensor on {device}; "
                "give the device to materialize() instead"
            )
        result = super().perform(call)
        # Two views make new tensors: `set_` for `torch.load`, and `lift_fresh` for `torch.tensor`.
        is_loaded = call.name == "set_" and any(map(_is_storage_or_deferred, call.args))
        return self.accept(result) if is_loaded or call.name == "lift_fresh" else result

    def accept(self, tensor: Any) -> Any:
        if has_storage(tensor) and not is_deferred(tensor):
            self._memories.add(tensor.untyped_storage())
        return tensor

    def has_made(self, tensor: Any) -> bool:
        """Return whether this build made a plain tensor. A lazy parameter never counts."""
        if is_deferred(tensor) or torch.nn.parameter.is_lazy(tensor):
            return False
        return has_storage(tensor) and tensor.untyped_storage() in self._memories


class AfterBuild(Recorder):
    """Records what is done to a deferred model. All results are deferred, and on `meta`."""

    is_recording = True
    is_on_meta = True

    def perform(self, call: DispatchedCall) -> Any:
        if call.kwargs.get("device") == torch.device("meta"):  # it was read off a deferred tensor
            call.kwargs = call.kwargs | {"device": CPU}
        result = super().perform(call)
        if call.kind is not OperationKind.VIEW:
            _pass_on_names_and_marks(call, result)
        return result

    def accept(self, tensor: Any) -> Any:
        if not has_storage(tensor):
            return tensor
        return as_deferred(deferred_view_of(tensor, is_on_meta=True))

    def kernel(self, call: DispatchedCall) -> Callable[..., Any]:
        """Return a function that draws as under the patch.

        Opening the patch is slow, so the usual draws call its replacements directly.
        """
        if call.kind is OperationKind.DRAW:
            return functools.partial(_draw, call.operation)
        return patch.as_if_patched(call.operation) if is_random(call.operation) else call.operation


def _draw(operation: Any, *args: Any, **kwargs: Any) -> Any:
    """Call the patch's replacement for a draw, or torch's own kernel if that declines."""
    drawn = plain.REPLACEMENTS[operation.__name__](operation, *args, **kwargs)
    return operation(*args, **kwargs) if drawn is None else drawn


def _pass_on_names_and_marks(call: DispatchedCall, result: Any) -> None:
    """Give new tensors, such as casts and shards, the name and build mark of their first input.

    An overwritten tensor loses its mark, unless it is copied from one with the same. A write may
    reach only some of the ranks, so it can take a mark away but never give one.
    """
    inputs = [contents_of(x) for x in call.tensors if is_deferred(x)]
    if call.kind is OperationKind.DRAW or call.name in OVERWRITING:
        has_same_mark = len(inputs) == 2 and inputs[0].build_mark == inputs[1].build_mark
        if is_deferred(call.tensors[0]) and not has_same_mark:
            inputs[0].build_mark = 0
    elif inputs and not call.written():
        for tensor in filter(is_deferred, sources_in([result])):
            contents = contents_of(tensor)
            contents.name = inputs[0].name
            contents.build_mark = inputs[0].build_mark


def _follow_geometry(tensor: Any, real: Any) -> None:
    """Make a deferred tensor view what its plain stand-in does, after an operation wrote that.

    The operation may have resized it, or given it another storage.
    """
    storage = hooks.storage_of(tensor)
    memory = real.untyped_storage()
    is_same_storage = memory is storage.contents.memory and memory.nbytes() == storage.nbytes()
    if is_same_storage and place_of(real) == place_of(tensor):
        return
    if not is_same_storage:
        storage = deferred_view_of(real, storage.is_on_meta).untyped_storage()
    with hooks.without_python_dispatch():
        tensor.set_(storage, real.storage_offset(), real.shape, real.stride())
    track(tensor)


def _is_storage_or_deferred(argument: Any) -> bool:
    return torch.is_storage(argument) or is_deferred(argument)


def _is_plain_meta(tensor: Any) -> bool:
    return not is_deferred(tensor) and tensor.is_meta


def has_storage(tensor: Any) -> bool:
    """Return whether a tensor is dense and on the CPU, and no subclass but ours handles it."""
    if is_deferred(tensor):
        return True
    return tensor.is_cpu and plain.is_dense(tensor) and not torch_views.is_wrapper(type(tensor))
