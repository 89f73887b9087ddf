"""`Tensor`: thin methods over views, the fill engine and the copy engine.

Its bases add its exports (`Exporter`), its operators (`Protocols`) and its attributes (`Metadata`).
"""

from __future__ import annotations

import builtins
import numbers
import operator
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from ..core import dtypes, indexing
from ..core.arguments import FORMAT, as_flag, as_number, check_format, name_inherited_methods
from ..core.dtypes import DType, as_dtype
from ..core.entry import entry
from ..core.layouts import ROW_MAJOR, Layout, as_layout, has_layout, layout_of
from ..core.shapes import Shape, as_axis, as_integers, as_shape, check_rank, infer_shape, unpacked
from ..core.view import CPU, Device, View, view_of
from ..engine.allocation import allocate, as_device
from ..engine.calls import converted, copy_view
from ..engine.recipes import Constant, fill
from ..engine.sources import as_source, read_source
from .printing import describe
from .protocols import Protocols, forward
from .raw_memory import view_of_buffer, view_of_pointer


class FillerBase:
    """The base of `Filler`, by which a tensor recognises one. `Filler` is in a higher layer."""

    __slots__ = ()

    def fill(self, target: Any) -> Any:
        raise NotImplementedError


class Metadata(Protocols):
    """The base of `Tensor` that reports its shape, dtype and device, and reads no element."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._view.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._view.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._view.dtype

    @property
    def device(self) -> Device:
        """The device that holds the memory: `"cpu"` or `"cuda:N"`."""
        return self._view.device

    @property
    def layout(self) -> Layout | None:
        """The order of the axes in memory, or None for a view that matches no layout."""
        return layout_of(self.shape, self.strides, self.itemsize)

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        return self._view.strides

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._view.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements."""
        return self._view.nbytes

    @property
    def is_empty(self) -> bool:
        """Whether there are no elements."""
        return 0 in self.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._view.size

    def total(self) -> int:
        """Return the number of elements, which is `size`."""
        return self._view.size

    numel = total

    def dim(self) -> int:
        """Return the number of axes, which is `ndim`."""
        return self.ndim


class Tensor(Metadata):
    """An N-dimensional array on the CPU or a GPU.

    `Tensor(3, 4)` and `Tensor(shape=(3, 4))` are zeroed, `Tensor([[1], [2]])` copies its data, and
    `Tensor(other_tensor)` shares memory. The dtype is float32 unless given.

    Examples:
        >>> Tensor([[1, 2, 3], [4, 5, 6]]).T[1]
        tensor([2., 5.])
    """

    __module__ = "oceannb"
    __slots__ = ("__weakref__",)
    _fixed_dtype: ClassVar[str | None] = None  # set by the typed subclasses, such as `IntTensor`

    @entry
    def __init__(
        self,
        *args: Any,
        shape: Any = None,
        dtype: Any = None,
        layout: Any = None,
        device: Any = None,
    ) -> None:
        if self._fixed_dtype is not None:
            if dtype is not None and as_dtype(dtype).name != self._fixed_dtype:
                raise TypeError(f"a {type(self).__name__} cannot have dtype {dtype}")
            dtype = self._fixed_dtype
        if args and shape is not None:
            raise TypeError("give either dimensions, data or shape=, not two of them")
        self._requires_grad = False
        if len(args) == 1 and isinstance(args[0], Tensor):
            same = args[0].to(device, dtype=dtype)
            arranged = same if layout is None else same.to_layout(layout)
            self._view = arranged._view
            self._requires_grad = same._requires_grad
            return
        dtype = as_dtype(dtype, dtypes.float32)
        layout = as_layout(layout)
        if len(args) == 1 and not _is_size(args[0]):
            source, _ = read_source(args[0], dtype)
            self._view = converted(source, dtype, layout, as_device(device, source.device))
        else:
            if args:
                shape = unpacked(args)
            elif shape is None:
                shape = (0,)
            self._view = allocate(as_shape(shape), dtype, layout, as_device(device), zeroed=True)

    @classmethod
    def from_buffer(cls, buffer: Any, shape: Any, dtype: Any = None, layout: Any = None) -> Tensor:
        """Return a view of the start of a contiguous buffer, and keep the buffer alive."""
        dtype = cls._fixed_dtype if dtype is None else dtype
        return wrap(view_of_buffer(buffer, shape, dtype, layout))

    @classmethod
    def from_pointer(
        cls,
        address: Any,
        shape: Any,
        dtype: Any = None,
        layout: Any = None,
        owner: Any = None,
        *,
        device: Any = None,
    ) -> Tensor:
        """Return a view of the memory at an address, and keep `owner` alive.

        Nothing can check that the memory is valid, or large enough.
        """
        dtype = cls._fixed_dtype if dtype is None else dtype
        return wrap(view_of_pointer(address, shape, dtype, layout, owner, as_device(device)))

    @property
    def requires_grad(self) -> builtins.bool:
        """A flag that `to_torch` carries over. There is no autodiff here."""
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: Any) -> None:
        self._requires_grad = check_requires_grad(wanted, self.dtype)

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def flat(self) -> Flat:
        """An accessor that reads and writes single elements by row-major position."""
        return Flat(self)

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return self._derived(indexing.complex_part_view(self._view, imaginary=False))

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts, or read-only zeros if the dtype is real."""
        if self.dtype.kind == "c":
            return self._derived(indexing.complex_part_view(self._view, imaginary=True))
        zeros = self.create_like()
        zeros.setflags(write=False)  # a write to them would be lost
        return zeros

    def item(self) -> Any:
        """Return the only element, as a Python number."""
        if self.total() != 1:
            raise ValueError(f"a tensor of shape {self.shape} is not a single number")
        return self._on_host().item()

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self._on_host().tolist()

    def _on_host(self) -> np.ndarray:
        return self._detached().cpu().numpy()

    def clone(self) -> Tensor:
        """Return a copy, in the same layout if this tensor has one, and otherwise row-major."""
        return self._derived(converted(self._view, layout=self.layout or ROW_MAJOR))

    def copy(self, order: str = "C") -> Tensor:
        """Return a copy, in one of NumPy's orders: "C", "F", "A" or "K"."""
        return self._derived(converted(self._view, layout=self._layout_for(order)))

    def astype(
        self, dtype: Any, order: str = "K", casting: Any = "unsafe", *, copy: builtins.bool = True
    ) -> Any:
        """Return a copy in another dtype, cast as in `oceannb.copy`.

        For a dtype that only NumPy has, the result is a NumPy array.
        """
        if not dtypes.is_dtype(dtype) or not np.can_cast(self.dtype, as_dtype(dtype), casting):
            return self.numpy().astype(dtype, order, casting)  # type: ignore[call-overload]
        dtype = as_dtype(dtype)
        layout = self._layout_for(order)
        if not copy and dtype == self.dtype:
            return self if order == "K" else self.to_layout(layout)
        return self._derived(converted(self._view, dtype, layout))

    def _layout_for(self, order: str) -> Layout:
        current = self.layout or ROW_MAJOR
        # "A" keeps only a column-major layout, and "K" keeps any.
        either = current if current is Layout.XYZT else ROW_MAJOR
        layouts = {"C": ROW_MAJOR, "F": Layout.XYZT, "A": either, "K": current}
        if order not in layouts:
            raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
        return layouts[order]

    def create_like(self) -> Tensor:
        """Return a new tensor of zeros, with the same shape, dtype, layout and device."""
        layout = self.layout or ROW_MAJOR
        return wrap(allocate(self.shape, self.dtype, layout, self.device, zeroed=True))

    @entry
    def fill(self, value_or_filler: Any) -> Tensor:
        """Fill in place with a number or a `Filler`, and return this tensor."""
        if isinstance(value_or_filler, FillerBase):
            return value_or_filler.fill(self)
        fill(Constant(as_number(value_or_filler, "the value")), self._view)
        return self

    @entry
    def copy_from(self, src: Any) -> Tensor:
        """Copy into this tensor as `oceannb.copy` does, and return it."""
        copy_view(self._view, as_source(src, self.dtype))
        return self

    def reshape(self, *shape: Any) -> Tensor:
        """Return the same elements in another shape, which may hold one -1.

        The result is a view where possible, and otherwise a copy.
        """
        sizes = infer_shape(unpacked(shape), self.shape)
        view = indexing.reshape_view(self._view, sizes)
        return self._derived(view) if view else self.contiguous().reshape(sizes)

    def flatten(self) -> Tensor:
        """Return the elements along one axis, as `reshape(-1)` does."""
        return self.reshape(self.total())

    def ravel(self, order: str = "C") -> Tensor:
        """Return the elements along one contiguous axis, as a view where possible."""
        if order != "C":
            return wrap(view_of(self.numpy().ravel(order)))  # type: ignore[arg-type]
        return self.contiguous().flatten()

    def squeeze(self, axis: Any = None) -> Tensor:
        """Return a view without these axes of size 1, or by default without all such axes."""
        return self._derived(indexing.squeeze_view(self._view, axis))

    def unsqueeze(self, dim: builtins.int) -> Tensor:
        """Return a view with a new axis of size 1 at `dim`."""
        axes_before = (slice(None),) * as_axis(dim, self.ndim + 1)
        return self[(*axes_before, None)]

    def permute(self, *axes: Any) -> Tensor:
        """Return a view with its axes in this order."""
        return self._derived(indexing.permute_view(self._view, as_integers(unpacked(axes), "axes")))

    def transpose(self, a: Any = None, b: Any = None, *more: builtins.int) -> Tensor:
        """Return a view with two axes swapped, as in torch.

        As in NumPy, no argument reverses the axes, and a tuple or more than two axes set their
        order.
        """
        if b is None or more:  # one of NumPy's forms
            if a is None:
                return self.T
            return self.permute(a if b is None else (a, b, *more))
        order = list(range(self.ndim))
        a, b = as_axis(a, self.ndim), as_axis(b, self.ndim)
        order[a], order[b] = b, a
        return self.permute(order)

    def contiguous(self) -> Tensor:
        """Return this tensor if it is row-major, and otherwise a row-major copy."""
        return self.to_layout(ROW_MAJOR)

    def to_layout(self, layout: Any) -> Tensor:
        """Return this tensor if it has the layout, and otherwise a copy in that layout."""
        layout = as_layout(layout)
        if has_layout(self.shape, self.strides, self.itemsize, layout):
            return self
        return self._derived(converted(self._view, layout=layout))

    def to(self, device: Any = None, dtype: Any = None) -> Tensor:
        """Return this tensor if it has the device and dtype, and otherwise a copy that does.

        `to(dtype)` works too.
        """
        if dtype is None and dtypes.is_dtype(device):
            device, dtype = None, device
        device = as_device(device, self.device)
        dtype = as_dtype(dtype, self.dtype)
        if device == self.device and dtype == self.dtype:
            return self
        return self._derived(converted(self._view, dtype, self.layout or ROW_MAJOR, device))

    def cuda(self, device: Any = "cuda") -> Tensor:
        """Return this tensor on a GPU, given by name or number: by default the current one."""
        return self.to(f"cuda:{device}" if isinstance(device, numbers.Integral) else device)

    def cpu(self) -> Tensor:
        """Return this tensor if it is on the CPU, and otherwise a copy there."""
        return self.to(CPU)

    def _derived(self, view: View) -> Tensor:
        """Wrap a view or a copy of this tensor. It inherits `requires_grad` if its dtype allows."""
        return wrap(view, self._requires_grad and _is_differentiable(view.dtype))

    def __getitem__(self, key: Any) -> Tensor:
        if indexing.is_basic(key):
            view = indexing.index_view(self._view, key)
            check_rank(len(view.shape))
            return self._derived(view)
        return self._derived(view_of(np.asarray(self.numpy()[_key_for_numpy(key)])))

    def __setitem__(self, key: Any, value: Any) -> None:
        is_view = indexing.is_basic(key)
        part = self[key] if is_view else self._detached()[key]
        if isinstance(value, FillerBase | numbers.Number):
            part.fill(value)
        else:
            part.copy_from(value)
        if not is_view:  # the part is a copy, which NumPy writes back
            arguments = self, _key_for_numpy(key), part
            forward(operator.setitem, Tensor.numpy, arguments, {}, writes_first=True)

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> builtins.bool:
        return value in self._on_host()

    def __bool__(self) -> builtins.bool:
        return bool(self.item())

    def __int__(self) -> builtins.int:
        return int(self.item())

    def __index__(self) -> builtins.int:
        if self.ndim:
            raise TypeError(f"a tensor of shape {self.shape} is not an integer")
        return operator.index(self.item())

    def __float__(self) -> builtins.float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        if spec and not self.ndim:
            return format(self.item(), spec)
        return format(str(self), spec)

    def __repr__(self) -> str:
        return describe(self._view.detached(), self._requires_grad)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "shape": self.shape,
            "dtype": self.dtype.name,
            "layout": (self.layout or ROW_MAJOR).name,
            "device": str(self.device),
            "requires_grad": self._requires_grad,
            "data": self._on_host().tobytes(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "Tensor")
        stored = view_of_buffer(state["data"], state["shape"], state["dtype"], ROW_MAJOR)
        self._view = converted(stored, None, as_layout(state["layout"]), as_device(state["device"]))
        self._requires_grad = state["requires_grad"]

    def type(self, dtype: Any) -> Tensor:
        """Return this tensor in a dtype, which a class such as `IntTensor` may also name."""
        named = getattr(dtype, "_fixed_dtype", None)
        return self.to(dtype=as_dtype(dtype if named is None else named))

    def int(self) -> Tensor:
        """Return this tensor as int32."""
        return self.type(dtypes.int32)

    def long(self) -> Tensor:
        """Return this tensor as int64."""
        return self.type(dtypes.int64)

    def half(self) -> Tensor:
        """Return this tensor as float16."""
        return self.type(dtypes.float16)

    def float(self) -> Tensor:
        """Return this tensor as float32."""
        return self.type(dtypes.float32)

    def double(self) -> Tensor:
        """Return this tensor as float64."""
        return self.type(dtypes.float64)

    def bool(self) -> Tensor:
        """Return this tensor as bool."""
        return self.type(dtypes.bool_)


name_inherited_methods(Tensor)


class Flat:
    """A tensor's elements by row-major position, as Python numbers."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __len__(self) -> int:
        return self._tensor.total()

    def __getitem__(self, index: int) -> Any:
        return wrap(indexing.flat_element(self._tensor._view, index)).item()

    def __setitem__(self, index: int, value: Any) -> None:
        wrap(indexing.flat_element(self._tensor._view, index)).fill(value)


_new_object = object.__new__


def wrap(view: View, requires_grad: bool = False) -> Tensor:
    """Return a tensor of this view, without the checks and the cost of `Tensor.__init__`."""
    tensor = _new_object(Tensor)
    tensor._view = view
    tensor._requires_grad = requires_grad
    return tensor


def check_requires_grad(wanted: Any, dtype: DType) -> bool:
    """Return `wanted` as a bool, or raise if it is true and the dtype can have no gradients."""
    if wanted is False or not as_flag(wanted, "requires_grad"):
        return False
    if not _is_differentiable(dtype):
        raise TypeError(f"only float and complex tensors can require gradients, not {dtype}")
    return True


def _is_differentiable(dtype: DType) -> bool:
    return dtypes.is_float(dtype) or dtype in dtypes.COMPLEX_PARTS


def _key_for_numpy(key: Any) -> tuple[Any, ...]:
    """Return an index with each array in it converted to NumPy's.

    NumPy would take another library's index array of one element for an integer.
    """
    items = key if isinstance(key, tuple) else (key,)
    return tuple(np.asarray(x) if hasattr(x, "__array__") else x for x in items)


def _is_size(argument: Any) -> bool:
    """Return whether `Tensor`'s only argument is a shape: a bare number, or a `torch.Size`."""
    return isinstance(argument, numbers.Number | np.generic) or type(argument).__name__ == "Size"
