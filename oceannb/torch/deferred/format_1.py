"""Opens deferred models that were pickled in format 1, by oceannb 0.2.

There each tensor is a plain `meta` one, and its `Record` is an attribute of it and of its module.
Only a module is told when it has been unpickled, so that is where they become deferred tensors.

Such a pickle finds `Record` and `Step` through `history.__getattr__`, and `Place` through
`torch/places.py`. It calls a version's `call` its `step`. The fields that it lacks have defaults.
"""

import functools
from typing import Any

from torch import nn

from ...core.places import place_of
from ...interop import dtensors
from . import hooks, leases, overrides  # noqa: F401 (importing `overrides` registers them)
from .history import RecordedCall, Ref, Source, ancestry
from .storages import Contents, new_storage
from .tensors import as_deferred, deferred_class, deferred_view_of, is_deferred, local_part

_MODULE_ATTRIBUTE = "_oceannb_records"  # a record for each name of a parameter or buffer
_TENSOR_ATTRIBUTE = "_oceannb_record"  # the tensor's record and its count of writes

Step = RecordedCall


class Record:
    """The values of a whole parameter or buffer, as it was built."""

    shape: tuple[int, ...]
    source: Source

    def __new__(cls) -> "Record":
        record = super().__new__(cls)
        vars(record)["lease"] = leases.take()  # this installs `_set_state` in time for the module
        return record


@leases.override(nn.Module, "__setstate__")
def _set_state(original: Any) -> Any:
    @functools.wraps(original)
    def set_state(module: Any, state: Any) -> None:
        original(module, state)
        if records := vars(module).pop(_MODULE_ATTRIBUTE, None):
            with hooks.unobserved():
                _upgrade(module, records)

    return set_state


def _upgrade(module: Any, records: dict[str, Record]) -> None:
    """Turn each of a module's `meta` tensors that has a record into a deferred one, in place.

    The tensor may have been sharded or cast since it was built, so the record is cut and cast too.
    """
    for name, tensor in hooks.own_tensors(module).items():
        local = local_part(tensor)
        record, _ = vars(tensor).pop(_TENSOR_ATTRIBUTE, (records.get(name), 0))
        if is_deferred(local) or not local.is_meta or not record or record.shape != tensor.shape:
            continue
        recorded = _deferred_tensor_of(record.source)
        if local is not tensor and local.numel():
            corner = dtensors.block_of_shard(tensor).offset
            recorded = recorded.as_strided(*place_of(recorded).part(corner, tuple(local.shape)))
        values = recorded.new_empty_strided(local.shape, local.stride(), dtype=local.dtype)
        if local.numel():
            values.copy_(recorded)
        cls = deferred_class(type(local))
        hooks.become(local, values.requires_grad_(local.requires_grad), cls)


def _deferred_tensor_of(source: Source) -> Any:
    if not isinstance(source, Ref):
        return as_deferred(deferred_view_of(source, is_on_meta=True))
    version = source.version
    for old in ancestry(version, lambda x: "step" in vars(x)):
        old.call = vars(old).pop("step")
    contents = Contents(source.place.end * version.dtype.itemsize, version)
    storage = new_storage(contents, is_on_meta=True)
    return as_deferred(hooks.view_on(storage, version.dtype, source.place))
