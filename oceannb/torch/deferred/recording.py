"""Records the operations that write large tensors, in place of running them.

A *deferred* storage is on the CPU, since constructors skip their work on `meta`, but its pages are
never touched. Whatever cannot be recorded runs at once, on replayed values.
"""

import weakref
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...core.shapes import broadcasts_to
from .. import internals, plain, views
from ..places import Place, place_of, shared_by
from . import hooks
from .history import Ref, Step, Version, mapped, mark_of, sources_in
from .operations import OVERWRITING, Kind, family, is_local, kind_of
from .replay import CPU, Job, Replay, laid_out

_LEAST_BYTES = 4096  # a smaller tensor costs less than its record
# A storage gets its values once its steps would cost more than it does, or are replayed too often.
_STEP_BYTES, _FREE_STEPS, _MOST_STEPS, _MOST_REPLAYED = 1024, 16, 1000, 64


class Recorder(hooks.DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.deferred: weakref.WeakKeyDictionary[Any, Version] = weakref.WeakKeyDictionary()
        self.made: weakref.WeakSet[Any] = weakref.WeakSet()  # the storages that are the build's own
        self._memo: dict[Job, Any] = {}
        self._replayed: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def handle(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        kind, device = kind_of(operation), kwargs.get("device") or CPU
        if device.type not in ("cpu", "meta"):
            raise ValueError(
                f"deferred_init builds on the CPU, but its build put a tensor on {device}; "
                "give the device to materialize() instead"
            )
        if kind is Kind.VIEW:
            result = operation(*args, **kwargs)
            is_loaded = isinstance(args[1] if args[1:] else None, torch.UntypedStorage)
            return self._own(result) if is_loaded or family(operation) == "lift_fresh" else result
        if kind is Kind.ALLOCATION:
            return self._allocated(operation, args, kwargs)
        tensors = sources_in([args, kwargs])
        if not all(map(_is_ordinary, tensors)) or kwargs.get("layout") not in (None, torch.strided):
            kind = Kind.READER if kind is not Kind.UNKNOWN else kind
        if kind is Kind.COMPOSITE and device == CPU:
            with self:
                return internals.own_kernel(operation, "cpu", *args, **kwargs)
        written = (
            tensors
            if kind is Kind.UNKNOWN
            else sources_in(internals.written_by(operation, args, kwargs))
        )
        may_wait = kind in (Kind.DRAW, Kind.DEFERRABLE) and device == CPU
        if may_wait and (not tensors or any(map(self.version_of, tensors))):
            call = operation, args, kwargs, tensors
            result = self._write(*call, *written) if len(written) == 1 else None
            result = result if written else self._compute(*call)
            if result is not None:
                return result
        for tensor in written:
            self.make_real(tensor)
        args, kwargs = mapped(self._values_of, [args, kwargs])
        result = operation(*args, **kwargs)
        self._own([x for x in sources_in(result) if not any(x is old for old in written)])
        return result

    def version_of(self, tensor: Any) -> Version | None:
        if not _has_storage(tensor) or not (version := self.deferred.get(tensor.untyped_storage())):
            return None
        if not hooks.is_untouched(tensor):
            raise RuntimeError(
                f"a tensor of shape {tuple(tensor.shape)} was used where deferred_init cannot see, "
                "such as in another thread or an extension; call its data_ptr() beforehand"
            )
        return version

    def has_made(self, tensor: Any) -> bool:
        """Whether it is a dense tensor of the build's own. A lazy module's parameter is not."""
        is_usable = not torch.nn.parameter.is_lazy(tensor) and _is_ordinary(tensor)
        return is_usable and tensor.untyped_storage() in self.made

    def make_real(self, tensor: Any) -> None:
        """Its storage gets its values, and is recorded no further."""
        if version := self.version_of(tensor):
            storage = tensor.untyped_storage()
            with hooks.unobserved():
                whole = flat_view(storage, version.dtype)
                values = Replay(Ref(version, place_of(whole)), CPU).run()
                del self.deferred[storage]
                whole.copy_(values)

    def _values_of(self, tensor: Any) -> Any:
        if not (version := self.version_of(tensor)) or not tensor.numel():
            return tensor
        storage, ref = tensor.untyped_storage(), Ref(version, place_of(tensor))
        replay = Replay(ref, CPU, self._memo)
        self._replayed[storage] = self._replayed.get(storage, 0) + replay.steps
        if self._replayed[storage] <= _MOST_REPLAYED and self.is_plain_view(tensor):
            with hooks.unobserved():
                return laid_out(replay.run(), ref)
        self.make_real(tensor)
        return tensor

    def is_plain_view(self, tensor: Any) -> bool:
        version = self.version_of(tensor)
        return _is_ordinary(tensor) and (not version or version.dtype == tensor.dtype)

    def _own(self, result: Any) -> Any:
        self.made.update(x.untyped_storage() for x in sources_in(result) if _has_storage(x))
        return result

    def _allocated(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        is_usual = kwargs.get("layout") in (None, torch.strided) and not kwargs.get("pin_memory")
        if is_usual and (kwargs.get("device") or CPU).type == "cpu":
            outline = operation(*args, **kwargs | {"device": "meta"})
            # Some operations read int64 indices without a call to the dispatcher.
            if outline.nbytes >= _LEAST_BYTES and outline.dtype != torch.int64:
                return self._deferred(outline, Version(place_of(outline), outline.dtype))
        tensor = operation(*args, **kwargs)
        if _has_storage(tensor):
            tensor.untyped_storage().fill_(0)  # so that ranks agree even on what is never written
        return self._own(tensor)

    def _deferred(self, outline: Any, version: Version) -> Any:
        tensor = self._own(hooks.unwritten(outline))
        self.deferred[tensor.untyped_storage()] = version
        return tensor

    def _write(
        self, operation: Any, args: Any, kwargs: Any, tensors: list[Any], target: Any
    ) -> Any:
        """Record a write to a deferred tensor, and give that. None if it must be made now."""
        before, place, name = self.version_of(target), place_of(target), family(operation)
        is_in_place = "out" not in kwargs and bool(args) and args[0] is target
        inputs = tensors[1:] if is_in_place else sources_in([args, kwargs | {"out": None}])
        if not (before and place.size and place.is_nested and (is_in_place or "out" in kwargs)):
            return None
        if not all(map(self.is_plain_view, tensors)) or any(_clashes(target, x) for x in inputs):
            return None
        room = target.untyped_storage().nbytes()
        cost = before.cost + self._bytes_to_copy(inputs) + max(_STEP_BYTES, room // _MOST_STEPS)
        if cost > room + max(_FREE_STEPS * _STEP_BYTES, room // 100):
            return None
        if kind_of(operation) is Kind.DRAW:
            make = plain.RECIPES[operation.__name__]
            if inputs or not plain.takes_a_key(make, operation, target, args[1:]):
                return None
            key = internals.torchs_key(plain.generator_for(target, kwargs.get("generator")))
            step = Step(operation.__name__, [None, *args[1:]], {}, True, True, key)
        else:
            local = is_in_place and is_local(operation, args, kwargs, tensors)
            if not _is_valid(operation, args, kwargs, target, inputs if local else None):
                return None
            if not is_in_place:  # what `out` held does not matter
                kwargs = kwargs | {"out": Ref(Version(place, target.dtype), place)}
            elif local:
                args = Ref(Version(place, target.dtype), place), *args[1:]
            step = self._step(operation, args, kwargs, is_in_place, local)
        overwrites = bool(step.key) or name in OVERWRITING or not step.is_local
        earlier = None if overwrites and target.nbytes == room else before
        cost -= 0 if earlier else before.cost
        mark = mark_of(
            [step.operation, step.args, step.kwargs, step.key, place, earlier and earlier.mark]
        )
        version = Version(place, target.dtype, step, 0, earlier, overwrites, cost, mark)
        self.deferred[target.untyped_storage()] = version
        return target

    def _compute(self, operation: Any, args: Any, kwargs: Any, tensors: list[Any]) -> Any:
        """Record an operation that gives new tensors, and give those. None if it must run now."""
        outline = _on_meta(operation, args, kwargs)
        results = sources_in(outline)
        if not self._is_worth_recording(tensors, results):
            return None
        if not tensors and "dtype" in hooks.argument_names(operation):
            kwargs = kwargs | {"dtype": results[0].dtype}
        local = isinstance(outline, torch.Tensor) and is_local(operation, args, kwargs, tensors)
        step = self._step(operation, args, kwargs, False, local)
        mark, numbers = mark_of([step.operation, step.args, step.kwargs]), iter(range(len(results)))

        def result(x: Any) -> Any:
            return self._deferred(x, Version(place_of(x), x.dtype, step, next(numbers), mark=mark))

        made = mapped(result, outline)
        return tuple(made) if isinstance(outline, tuple) else made

    def _is_worth_recording(self, tensors: list[Any], results: list[Any]) -> bool:
        if not all(plain.is_dense(x) and x.dtype != torch.int64 for x in results):
            return False
        # Otherwise torch's default dtype may have chosen the result's, and may change.
        is_typed = not tensors or any(x.is_floating_point() or x.is_complex() for x in tensors)
        return (
            (is_typed or not any(x.is_floating_point() for x in results))
            and sum(x.nbytes for x in results)
            >= max(_LEAST_BYTES, 2 * self._bytes_to_copy(tensors))
            and all(map(self.is_plain_view, tensors))
            and all(place_of(x).is_nested for x in results)
            and all(x.numel() for x in (*tensors, *results))
        )

    def _bytes_to_copy(self, tensors: list[Any]) -> int:
        real = [(place_of(x), x.itemsize) for x in tensors if not self.version_of(x)]
        return sum((place.end - place.offset) * itemsize for place, itemsize in real)

    def _step(self, operation: Any, args: Any, kwargs: Any, is_in_place: bool, local: bool) -> Step:
        def kept(tensor: Any) -> Any:
            if isinstance(tensor, Ref):
                return tensor
            place = place_of(tensor)
            if version := self.version_of(tensor):
                version.is_read = True
                return Ref(version, place)
            span = Place(
                (max(place.end - place.offset, 0) if place.size else 0,), (1,), place.offset
            )
            return tensor.detach().as_strided(*span).clone().as_strided(place.shape, place.strides)

        args, kwargs = mapped(kept, [args, kwargs])
        return Step(operation.__name__, args, kwargs, is_in_place, local)


def flat_view(storage: Any, dtype: Any) -> Any:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage)


def _has_storage(tensor: Any) -> bool:
    return tensor.is_cpu and tensor.layout == torch.strided and not views.is_wrapper(type(tensor))


def _is_ordinary(tensor: Any) -> bool:
    is_flagged = tensor.is_conj() or tensor.is_neg()
    return _has_storage(tensor) and plain.is_dense(tensor) and not is_flagged


def _clashes(target: Any, source: Any) -> bool:
    """What torch makes of that depends on the order of its loops."""
    first, second = place_of(target), place_of(source)
    if source.untyped_storage() is not target.untyped_storage() or first == second:
        return False
    return not second.is_nested or shared_by(first, second) > 0


def _is_valid(
    operation: Any, args: Any, kwargs: Any, target: Any, elements: list[Any] | None
) -> bool:
    """Whether torch would take this write as it is. `elements` must broadcast to the target."""
    if not all(broadcasts_to(tensor.shape, target.shape) for tensor in elements or ()):
        return False
    if family(operation) in OVERWRITING:
        return True
    outline = _on_meta(operation, args, kwargs)
    return isinstance(outline, torch.Tensor) and outline.shape == target.shape


def _on_meta(operation: Any, args: Any, kwargs: Any) -> Any:
    """The results' shapes, strides and dtypes. None if torch cannot tell, or has an error."""

    def outline(x: Any) -> Any:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")

    args, kwargs = mapped(outline, [args, kwargs])
    device = {"device": "meta"} if "device" in hooks.argument_names(operation) else {}
    try:
        return operation(*args, **kwargs | device)
    except Exception:
        return None


class MemoryGuard(TorchFunctionMode):
    """Gives a tensor its values before any method reaches its memory without the dispatcher."""

    _METHODS = frozenset(
        """
        numpy tolist data_ptr const_data_ptr storage untyped_storage _typed_storage share_memory_
        apply_ map_ map2_ __array__ __dlpack__ __reduce_ex__ __deepcopy__ __repr__ __format__
        """.split()  # noqa: SIM905
    )

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, kinds: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", None) in self._METHODS:
            with hooks.without_function_modes():
                for tensor in filter(torch.is_tensor, args):
                    self._recorder.make_real(tensor)
        return function(*args, **kwargs or {})
