"""Calls NumPy's and torch's functions on tensors, as those libraries' own arrays."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core.overlap import check_writable
from ..core.view import Lender
from ..engine import pending
from .exchange import Exporter

Convert = Callable[[Exporter], Any]


def forward(
    function: Callable[..., Any],
    convert: Convert,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    writes_first: bool = False,
    share: Convert | None = None,
) -> Any:
    """`share` converts what is written, where `convert` might make a copy.

    A result that is `out=`, or a first argument that is written, comes back as it was given.
    """
    written: dict[int, Exporter] = {}
    first = [*args, *kwargs.values()][: int(writes_first)]
    _replaced([*first, kwargs.get("out")], lambda tensor: written.setdefault(id(tensor), tensor))
    arrays = {key: (share or convert)(_to_write(tensor)) for key, tensor in written.items()}

    def once(tensor: Exporter) -> Any:
        return arrays[id(tensor)] if id(tensor) in arrays else convert(tensor)

    args, kwargs = _replaced(args, once), {k: _replaced(x, once) for k, x in kwargs.items()}
    for tensor in written.values():
        check_writable(tensor._view)
        pending.begin_write(tensor._view, overwrites=False)
    result = function(*args, **kwargs)
    given = {id(arrays[key]): tensor for key, tensor in written.items()}
    if given and type(result) is tuple:
        return tuple(given.get(id(item), item) for item in result)
    # Only torch's own result can carry a gradient on.
    return result if getattr(result, "grad_fn", None) else given.get(id(result), result)


def _to_write(tensor: Exporter) -> Exporter:
    """A parameter may be written, as by a fill. A result that autograd records is refused."""
    owner = tensor._view.owner
    return tensor._detached() if isinstance(owner, Lender) and not owner.is_recorded() else tensor


def _replaced(given: Any, convert: Convert) -> Any:
    """With each tensor converted, inside lists and tuples too."""
    if isinstance(given, Exporter):
        return convert(given)
    if isinstance(given, list | tuple):
        items = [_replaced(item, convert) for item in given]
        if any(map(operator.is_not, items, given)):
            return items if isinstance(given, list) else tuple(items)
    return given
