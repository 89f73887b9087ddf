"""Turns a call from the dispatcher into a `RecordedCall`, where that is exact and saves memory.

`record_write` takes a call that writes a deferred tensor, and `record_results` one that returns new
tensors. Either may decline, and the recorder then runs the call at once.
"""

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
from .storages import Contents, contents_of, is_replayable, label_of, source_of
from .tensors import is_deferred

LEAST_BYTES = 4096  # a smaller tensor costs less than its record

# A storage gets its values once its history would cost more than it does.
_BYTES_PER_CALL = 1024  # roughly what a recorded call takes
_FREE_CALLS = 16  # a history may exceed its storage's size by this many calls, or by 1%
_MOST_CALLS = 1000  # each call costs at least its storage's size over this, to bound a replay


class DispatchedCall:
    """A call as torch's dispatcher hands it over, with live tensors."""

    def __init__(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.operation, self.args, self.kwargs = operation, args, kwargs
        self.kind = kind_of(operation)
        self.name = base_name(operation)
        self.tensors = sources_in([args, kwargs])

    def written(self) -> list[Any]:
        """Return the arguments that the call may write."""
        if self.kind is OperationKind.UNKNOWN:
            return self.tensors
        return sources_in(torch_internals.written_by(self.operation, self.args, self.kwargs))

    def is_local(self) -> bool:
        """Return whether any box of the result can be computed alone, to the same bits."""
        # Where subnormals are flushed, the bits depend on which thread gets an element.
        is_exact = self.name in OVERWRITING or not settings.current().flushes_subnormals
        return is_exact and is_local(self.operation, self.args, self.kwargs, self.tensors)


def record_write(call: DispatchedCall, target: Any, may_borrow: bool) -> bool:
    """Record a write to a deferred tensor, or return False if it must be made now.

    With `may_borrow`, a plain tensor that is copied into the target is kept as a loan.
    """
    contents = contents_of(target)
    place = place_of(target)
    is_whole = target.nbytes == contents.nbytes
    is_copy = call.name == "copy_"
    is_loan = may_borrow and is_copy and not is_deferred(call.args[1])
    loads_whole_storage = is_loan and is_whole

    # A storage that has memory keeps it, unless a checkpoint replaces all of it.
    has_memory = not contents.version
    if has_memory and not (loads_whole_storage and contents.may_drop_memory()):
        return False
    inputs = _inputs_of_write(call, target, place)
    if inputs is None:
        return False
    if is_copy and _is_copied_whole(target, call.args[1]):
        _share_version(contents, call.args[1])
        return True

    cost = _cost_of_call(contents, copied_inputs=[] if is_loan else inputs)
    if contents.cost + cost > _budget(contents) and not loads_whole_storage:
        return False
    if call.kind is OperationKind.DRAW:
        recorded = None if inputs else _capture_draw(call, target)
    else:
        recorded = _capture_write(call, target, place, is_loan)
    if recorded is None:
        return False

    # A call that is not local has the target's old values among its inputs, if it needs them.
    is_draw = bool(recorded.key)
    overwrites = is_draw or call.name in OVERWRITING or not recorded.is_local
    before = _visible_under(contents, place, is_whole) if overwrites else contents.version
    contents.version = Version(place, target.dtype, recorded, before=before, overwrites=overwrites)
    contents.memory = None
    contents.cost = contents.cost + cost if before else cost
    return True


def _share_version(contents: Contents, source: Any) -> None:
    """Give a storage the version of one that is copied into it whole.

    No call is recorded, so a chain of such copies is no longer than one.
    """
    contents.version = source_of(source).version
    contents.version.is_read = True
    contents.cost = 0


def _cost_of_call(contents: Contents, copied_inputs: list[Any]) -> int:
    """Return the bytes that one more recorded call is taken to add to a storage's history."""
    return max(_BYTES_PER_CALL, contents.nbytes // _MOST_CALLS) + _bytes_to_copy(copied_inputs)


def _budget(contents: Contents) -> int:
    """Return the most bytes that a storage's history may cost."""
    return contents.nbytes + max(_FREE_CALLS * _BYTES_PER_CALL, contents.nbytes // 100)


def _inputs_of_write(call: DispatchedCall, target: Any, place: Place) -> list[Any] | None:
    """Return a write's tensors other than its target, or None if it could not be replayed.

    The target must be the first argument or `out`, and must hold no element twice.
    """
    if "out" in call.kwargs:
        inputs = sources_in([call.args, call.kwargs | {"out": None}])
    elif call.args and call.args[0] is target:
        inputs = call.tensors[1:]
    else:
        return None
    if not (place.size and place.is_nested and all(map(_is_recordable_view, call.tensors))):
        return None
    for tensor in inputs:
        if _overlaps_in_part(target, tensor):
            return None
    return inputs


def _visible_under(contents: Contents, place: Place, is_whole: bool) -> Version | None:
    """Return the latest version that still matters once `place` has been overwritten."""
    if is_whole:
        return None
    version = contents.version
    while version and version.call and version.place == place:
        version = version.before
    return version


def _capture_draw(call: DispatchedCall, target: Any) -> RecordedCall | None:
    """Take a draw's key as the patch would, or return None if the patch leaves it to torch."""
    name = call.operation.__name__
    parameters = call.args[1:]
    if not plain.takes_a_key(plain.RECIPES[name], call.operation, target, parameters):
        return None
    key = torch_internals.torchs_key(plain.generator_for(target, call.kwargs.get("generator")))
    return RecordedCall(name, [None, *parameters], {}, is_in_place=True, is_local=True, key=key)


def _capture_write(
    call: DispatchedCall, target: Any, place: Place, is_loan: bool
) -> RecordedCall | None:
    """Capture a write that is not a draw, or return None if it might fail or resize its target."""
    result = predict(call.operation, call.args, call.kwargs, call.tensors)
    if not isinstance(result, torch.Tensor) or result.shape != target.shape:
        return None
    # A blank stands for the target where the call need not keep its history alive: a local call
    # is replayed on the target itself, and what `out` held does not matter.
    blank = Ref(Version(place, target.dtype), place)
    if is_loan:
        loan = Loan(call.args[1], label_of(target))
        args = [blank, loan.tensor]
        return RecordedCall("copy_.default", args, {}, is_in_place=True, is_local=True, loan=loan)
    if "out" in call.kwargs:
        kwargs = call.kwargs | {"out": blank}
        return _capture(call, call.args, kwargs, is_in_place=False, is_local=False)
    if call.is_local():
        return _capture(call, (blank, *call.args[1:]), call.kwargs, is_in_place=True, is_local=True)
    return _capture(call, call.args, call.kwargs, is_in_place=True, is_local=False)


def record_results(call: DispatchedCall) -> tuple[Any, RecordedCall] | None:
    """Capture a call that returns new tensors, or return None if it must run now.

    Return its results as `meta` tensors, and the recorded call.
    """
    if not all(_is_recordable_view(x) and x.numel() for x in call.tensors):
        return None
    prediction = predict(call.operation, call.args, call.kwargs, call.tensors)
    results = sources_in([prediction])
    if not all(is_deferrable(x) and x.numel() and place_of(x).is_nested for x in results):
        return None
    bytes_saved = sum(x.nbytes for x in results)  # 0 if there is no prediction
    if bytes_saved < max(LEAST_BYTES, 2 * _bytes_to_copy(call.tensors)):
        return None
    local = isinstance(prediction, torch.Tensor) and call.is_local()
    return prediction, _capture(call, call.args, call.kwargs, is_in_place=False, is_local=local)


def is_deferrable(tensor: Any) -> bool:
    """Return whether a tensor's layout and dtype let it go without memory.

    int64 does not, since some operations read such indices without a call to the dispatcher.
    """
    return plain.is_dense(tensor) and tensor.dtype != torch.int64


def _capture(
    call: DispatchedCall, args: Any, kwargs: Any, is_in_place: bool, is_local: bool
) -> RecordedCall:
    """Make the record of a call, with `args` and `kwargs` as they are at this moment."""
    args, kwargs = map_sources(_snapshot, [list(args), kwargs])
    name = call.operation.__name__
    return RecordedCall(name, args, kwargs, is_in_place, is_local, settings=settings.current())


def _snapshot(tensor: Any) -> Any:
    """Return what no later write can change: a `Ref`, or a copy with the same layout."""
    source = source_of(tensor) if is_deferred(tensor) else tensor
    if isinstance(source, Ref):
        source.version.is_read = True
        return source
    place = place_of(source)
    span = Place((place.end - place.offset,), (1,), place.offset)
    copy = copy_with_layout(source.detach().as_strided(*span), span)
    return copy.as_strided(place.shape, place.strides)


def _is_recordable_view(tensor: Any) -> bool:
    """Return whether a place says all there is to say of how a tensor views its storage."""
    if is_deferred(tensor):
        return is_replayable(tensor) and plain.is_dense(tensor)
    is_flagged = tensor.is_conj() or tensor.is_neg()
    return tensor.is_cpu and plain.is_dense(tensor) and not is_flagged


def _has_history(tensor: Any) -> bool:
    return is_deferred(tensor) and contents_of(tensor).version is not None


def _is_copied_whole(target: Any, source: Any) -> bool:
    """Return whether a copy gives the target's storage exactly the version of the source's."""
    if not _has_history(source) or source.dtype != target.dtype:
        return False
    sizes = {target.nbytes, contents_of(target).nbytes, contents_of(source).nbytes}
    return len(sizes) == 1 and place_of(source) == place_of(target)


def _bytes_to_copy(tensors: list[Any]) -> int:
    """Return the size of the copies that `_snapshot` would make of these tensors."""
    total = 0
    for tensor in tensors:
        if not _has_history(tensor):
            place = place_of(tensor)
            total += (place.end - place.offset) * tensor.itemsize
    return total


def _overlaps_in_part(target: Any, source: Any) -> bool:
    """Return whether an input may share elements with the target, other than by being it.

    What torch makes of such an overlap depends on the order of its loops.
    """
    if not is_deferred(source) or hooks.storage_of(source).contents is not contents_of(target):
        return False
    written, read = place_of(target), place_of(source)
    return written != read and (not read.is_nested or shared_by(written, read) > 0)
