"""Turns a call of an operation into a recorded call of a history, where that is exact and saves memory."""

from typing import Any

import torch

from ...core.places import Place, place_of, shared_by
from ...interop import torch_internals
from .. import plain
from . import hooks, settings
from .history import RecordedCall, Ref, Version, map_sources, sources_in
from .loans import Loan
from .operations import OVERWRITING, OperationKind, base_name, is_local, kind_of
from .predicting import predict
from .replay import copy_with_layout
from .storages import contents_of, is_replayable, label_of, source_of
from .tensors import is_deferred

LEAST_BYTES = 4096  # a smaller tensor costs less than its record
# A storage gets its values once its calls would cost more than it does.
_CALL_BYTES, _FREE_CALLS, _MOST_CALLS = 1024, 16, 1000


class DispatchedCall:
    def __init__(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.operation, self.args, self.kwargs = operation, args, kwargs
        self.kind, self.name = kind_of(operation), base_name(operation)
        self.tensors = sources_in([args, kwargs])

    def written(self) -> list[Any]:
        if self.kind is OperationKind.UNKNOWN:
            return self.tensors
        return sources_in(torch_internals.written_by(self.operation, self.args, self.kwargs))

    def predict(self) -> Any:
        return predict(self.operation, self.args, self.kwargs, self.tensors)

    def is_local(self) -> bool:
        # Where subnormals are flushed, the bits depend on which thread gets an element.
        is_exact = self.name in OVERWRITING or not settings.current().flushes_subnormals
        return is_exact and is_local(self.operation, self.args, self.kwargs, self.tensors)


def record_write(call: DispatchedCall, target: Any, may_borrow: bool) -> bool:
    """Record a write to a deferred tensor. False if it must be made now."""
    contents, place = contents_of(target), place_of(target)
    is_in_place = "out" not in call.kwargs and bool(call.args) and call.args[0] is target
    is_loan = may_borrow and call.name == "copy_" and not is_deferred(call.args[1])
    is_whole = target.nbytes == contents.nbytes
    if not contents.version and not (is_loan and is_whole and contents.may_drop_memory()):
        return False
    inputs = call.tensors[1:] if is_in_place else sources_in([call.args, call.kwargs | {"out": 0}])
    if not (place.size and place.is_nested and (is_in_place or "out" in call.kwargs)):
        return False
    if not all(map(_is_recordable_view, call.tensors)) or any(_clashes(target, x) for x in inputs):
        return False
    if call.name == "copy_" and _is_copied_whole(target, call.args[1]):
        contents.version, contents.cost = source_of(call.args[1]).version, 0
        contents.version.is_read = True
        return True

    room = contents.nbytes
    cost = max(_CALL_BYTES, room // _MOST_CALLS) + (0 if is_loan else _bytes_to_copy(inputs))
    is_too_costly = contents.cost + cost > room + max(_FREE_CALLS * _CALL_BYTES, room // 100)
    if is_too_costly and not (is_loan and is_whole):
        return False
    if call.kind is OperationKind.DRAW:
        recorded = None if inputs else _draw(call, target)
    else:
        recorded = _write(call, target, is_in_place, is_loan)
    if recorded is None:
        return False

    overwrites = bool(recorded.key) or call.name in OVERWRITING or not recorded.is_local
    before = None if overwrites and is_whole else contents.version
    while overwrites and before and before.call and before.place == place:  # it is hidden now
        before = before.before
    contents.version = Version(place, target.dtype, recorded, 0, before, overwrites)
    contents.memory, contents.cost = None, cost + (contents.cost if before else 0)
    return True


def _draw(call: DispatchedCall, target: Any) -> RecordedCall | None:
    name, numbers = call.operation.__name__, call.args[1:]
    if not plain.takes_a_key(plain.RECIPES[name], call.operation, target, numbers):
        return None
    key = torch_internals.torchs_key(plain.generator_for(target, call.kwargs.get("generator")))
    return RecordedCall(name, [None, *numbers], {}, True, True, key)


def _write(
    call: DispatchedCall, target: Any, is_in_place: bool, is_loan: bool
) -> RecordedCall | None:
    result = call.predict()
    if not isinstance(result, torch.Tensor) or result.shape != target.shape:
        return None
    place, args, kwargs = place_of(target), call.args, call.kwargs
    # A local call is replayed on the target itself, and what `out` held does not matter.
    blank, local = Ref(Version(place, target.dtype), place), is_in_place and call.is_local()
    if is_loan:
        loan = Loan(args[1], label_of(target))
        return RecordedCall("copy_.default", [blank, loan.tensor], {}, True, True, loan=loan)
    if not is_in_place:
        kwargs = kwargs | {"out": blank}
    elif local:
        args = blank, *args[1:]
    return _capture(call, args, kwargs, is_in_place, local)


def record_results(call: DispatchedCall) -> tuple[Any, RecordedCall] | None:
    """Record a call that gives new tensors, and give them on `meta`. None if it must run now."""
    if not all(_is_recordable_view(x) and x.numel() for x in call.tensors):
        return None
    prediction = call.predict()
    results = sources_in([prediction])
    if not all(is_deferrable(x) and x.numel() and place_of(x).is_nested for x in results):
        return None
    if sum(x.nbytes for x in results) < max(LEAST_BYTES, 2 * _bytes_to_copy(call.tensors)):
        return None
    local = isinstance(prediction, torch.Tensor) and call.is_local()
    return prediction, _capture(call, call.args, call.kwargs, False, local)


def is_deferrable(tensor: Any) -> bool:
    """Some operations read int64 indices without a call to the dispatcher."""
    return plain.is_dense(tensor) and tensor.dtype != torch.int64


def _capture(
    call: DispatchedCall, args: Any, kwargs: Any, is_in_place: bool, local: bool
) -> RecordedCall:
    def kept(tensor: Any) -> Any:
        source = source_of(tensor) if is_deferred(tensor) else tensor
        if isinstance(source, Ref):
            source.version.is_read = True
            return source
        place = place_of(source)
        span = Place((place.end - place.offset,), (1,), place.offset)
        copy = copy_with_layout(source.detach().as_strided(*span), span)
        return copy.as_strided(place.shape, place.strides)

    args, kwargs = map_sources(kept, [list(args), kwargs])
    return RecordedCall(
        call.operation.__name__, args, kwargs, is_in_place, local, None, settings.current()
    )


def _is_recordable_view(tensor: Any) -> bool:
    if is_deferred(tensor):
        return is_replayable(tensor) and plain.is_dense(tensor)
    is_flagged = tensor.is_conj() or tensor.is_neg()
    return tensor.is_cpu and plain.is_dense(tensor) and not is_flagged


def _is_recorded(tensor: Any) -> bool:
    return is_deferred(tensor) and contents_of(tensor).version is not None


def _is_copied_whole(target: Any, source: Any) -> bool:
    """The two storages can then share a version, so a chain of copies is no longer than one."""
    if not _is_recorded(source) or source.dtype != target.dtype:
        return False
    sizes = {target.nbytes, contents_of(target).nbytes, contents_of(source).nbytes}
    return len(sizes) == 1 and place_of(source) == place_of(target)


def _bytes_to_copy(tensors: list[Any]) -> int:
    real = [(place_of(x), x.itemsize) for x in tensors if not _is_recorded(x)]
    return sum((place.end - place.offset) * itemsize for place, itemsize in real)


def _clashes(target: Any, source: Any) -> bool:
    """What torch makes of an overlap depends on the order of its loops."""
    if not is_deferred(source) or hooks.storage_of(source).contents is not contents_of(target):
        return False
    first, second = place_of(target), place_of(source)
    return first != second and (not second.is_nested or shared_by(first, second) > 0)
