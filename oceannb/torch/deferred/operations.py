"""What deferred initialisation knows of torch's operations."""

import enum
import functools
from typing import Any

import torch

from .. import plain
from . import hooks


class OperationKind(enum.Enum):
    """How a recorder treats an operation. It may record draws, pointwise and structured ones."""

    VIEW = "it touches no value"
    ALLOCATION = "it returns memory with no values"
    COMPOSITE = "its kernel only calls other operations, which are recorded in its place"
    DRAW = "it overwrites its first argument from one key"
    POINTWISE = "it works element by element, so a miniature shows its strides and its errors"
    STRUCTURED = "its meta kernel gives the CPU's strides, and no value can make it fail"
    IMMEDIATE = "it must run at once"
    UNKNOWN = "it must run at once, and may write to or keep the storage of any argument"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# `kind_of` finds most kinds from torch's tags and schemas. These lists have the rest.
_VIEWS = _names(
    "set_ _unsafe_view unsafe_split unsafe_split_with_sizes is_same_size is_set_to is_pinned"
)
_COMPOSITES = _names("""
    zeros ones full empty_like zeros_like ones_like full_like empty_permuted clone _to_copy
    new_empty new_empty_strided new_zeros new_ones new_full constant_pad_nd
    rand randn randint rand_like randn_like randint_like normal.float_float normal.float_float_out
""")
_STRUCTURED = _names("""
    arange linspace logspace eye cat stack repeat tril triu tril_ triu_ mm bmm addmm cumsum
    sum mean linalg_vector_norm linalg_qr
""")
# These write, or reach past a view into its storage, where their schemas do not say so.
_UNDECLARED = "batch_norm", "resize", "_scatter", "as_strided_copy", "sparse", "nested"
OVERWRITING = _names("copy_ fill_ zero_")  # these ignore what their target held
_ARITHMETIC = _names("add sub rsub mul div")
# Each of these rounds once or not at all, so vector and scalar loops agree.
_EXACT = _ARITHMETIC | _names("""
    neg abs clamp clamp_min clamp_max where masked_fill lt le gt ge eq ne
    bitwise_and bitwise_or bitwise_not logical_and logical_or logical_not
""")
_DIVISIONS = _names("div floor_divide remainder fmod")


def base_name(operation: Any) -> str:
    """Return an operation's name without its overload: `add_` for `add_.Tensor`."""
    return operation.overloadpacket.__name__


@functools.cache  # it is asked at each operation
def kind_of(operation: Any) -> OperationKind:
    name = base_name(operation)
    tags = operation.tags
    if operation.namespace != "aten" or name == "copy" or any(x in name for x in _UNDECLARED):
        return OperationKind.UNKNOWN
    if hooks.is_only_composite(operation) or {name, operation.__name__} & _COMPOSITES:
        return OperationKind.COMPOSITE
    if operation.is_view or torch.Tag.inplace_view in tags or name in _VIEWS:
        return OperationKind.VIEW
    if operation.__name__ in ("empty.memory_format", "empty_strided.default"):
        return OperationKind.ALLOCATION
    if operation.__name__ in plain.RECIPES:
        return OperationKind.DRAW
    if is_random(operation) or torch.Tag.data_dependent_output in tags:
        return OperationKind.IMMEDIATE
    if torch.Tag.pointwise in tags or name in OVERWRITING or name.rstrip("_") in _EXACT:
        return OperationKind.POINTWISE
    return OperationKind.STRUCTURED if name in _STRUCTURED else OperationKind.IMMEDIATE


def is_random(operation: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in operation.tags


def may_divide_by_zero(operation: Any, tensors: list[Any]) -> bool:
    """Return whether a call divides integers. That raises at a zero, so it must run at once."""
    is_division = base_name(operation).rstrip("_") in _DIVISIONS
    return is_division and not any(x.is_floating_point() or x.is_complex() for x in tensors)


def is_local(operation: Any, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> bool:
    """Return whether a call works element by element, with the same bits wherever each lies."""
    name = base_name(operation)
    if name in OVERWRITING:
        return True
    # A third argument or a keyword of arithmetic is a factor, which may be fused, or a rounding.
    has_no_options = not kwargs and (len(args) == 2 or name.rstrip("_") not in _ARITHMETIC)
    is_exact = name.rstrip("_") in _EXACT and has_no_options
    return is_exact and not any(x.is_complex() for x in tensors)


def rounds_alike_on_gpu(name: str, tensors: list[Any]) -> bool:
    """Return whether a local operation, such as `mul_.Tensor`, has the CPU's bits on a GPU.

    A GPU divides by multiplying with an inverse, and widens the scalars of a narrow float.
    """
    name = name.partition(".")[0].rstrip("_")
    is_narrow = any(x.is_floating_point() and x.itemsize < 4 for x in tensors)
    return f"{name}_" in OVERWRITING or not (name == "div" or is_narrow)
