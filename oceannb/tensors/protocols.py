"""How a tensor acts in operators, and in the functions of NumPy and torch.

Those libraries do the arithmetic. Each tensor is converted to one of their arrays, which shares its
memory where possible.
"""

import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..core.dtypes import float32, is_narrow_float
from ..core.overlap import check_target
from ..core.view import Lender
from ..engine import pending
from ..engine.sources import read_source
from ..interop.torch_views import is_tensor as is_torch_tensor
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
    """Call another library's function, with each tensor among the arguments converted for it.

    The function is taken to write to `out=`, and to its first argument if `writes_first`. `convert`
    converts the tensors. If it might make a copy, `share` must be given to convert those that are
    written.

    Where the function returns an array that it has written, the original tensor is returned in its
    place.
    """
    written: dict[int, Exporter] = {}  # by id, since `==` on tensors compares elements
    first = [*args, *kwargs.values()][:1] if writes_first else []
    outputs = [*first, kwargs.get("out")]
    _map_tensors(outputs, lambda tensor: written.setdefault(id(tensor), tensor))
    share = share or convert
    arrays = {key: share(_for_writing(tensor)) for key, tensor in written.items()}

    def substitute(tensor: Exporter) -> Any:
        return arrays[id(tensor)] if id(tensor) in arrays else convert(tensor)

    args = _map_tensors(args, substitute)
    kwargs = {name: _map_tensors(value, substitute) for name, value in kwargs.items()}
    for tensor in written.values():
        check_target(tensor._view)
        pending.begin_write(tensor._view, overwrites=False)
    result = function(*args, **kwargs)
    originals = {id(arrays[key]): tensor for key, tensor in written.items()}
    if originals and type(result) is tuple:
        return tuple(originals.get(id(item), item) for item in result)
    if getattr(result, "grad_fn", None):  # only torch's own result can carry a gradient on
        return result
    return originals.get(id(result), result)


def _for_writing(tensor: Exporter) -> Exporter:
    """Detach a tensor that is to be written, so that a parameter is accepted, as in a fill.

    A result that autograd is recording stays attached, so converting it will raise.
    """
    owner = tensor._view.owner
    return tensor._detached() if isinstance(owner, Lender) and not owner.is_recorded() else tensor


def _map_tensors(argument: Any, convert: Convert) -> Any:
    """Return an argument with each tensor in it converted, inside lists and tuples too."""
    if isinstance(argument, Exporter):
        return convert(argument)
    if isinstance(argument, list | tuple):
        items = [_map_tensors(item, convert) for item in argument]
        if any(map(operator.is_not, items, argument)):
            return items if isinstance(argument, list) else tuple(items)
    return argument


Method = Callable[..., Any]

_as_numpy = Exporter.numpy
# These write to their first argument.
_WRITERS = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_NEED_NO_VALUES = {np.ndim, np.shape, np.size}  # so they work on a GPU
# These keep a running total in the array's dtype, where a narrow float would soon stop growing.
_ACCUMULATING = """
    sum nansum mean nanmean average std nanstd var nanvar prod nanprod cumsum nancumsum cumprod
    nancumprod cumulative_sum cumulative_prod trace trapezoid einsum norm vector_norm matrix_norm
"""
_ACCUMULATORS = frozenset(_ACCUMULATING.split())
_MIN_AND_MAX = {np.minimum, np.maximum, np.fmin, np.fmax}  # their reductions keep no total


def _as_widened_numpy(tensor: Any) -> np.ndarray:
    """Return a tensor's NumPy array, or a float32 copy if its dtype is a narrow float."""
    array = tensor.numpy()
    return array.astype(float32) if is_narrow_float(array.dtype) else array


def _as_unreadable_numpy(tensor: Exporter) -> np.ndarray:
    """Return a NumPy array that is good only for its shape, as the memory may be a GPU's."""
    return tensor._view.as_ndarray()


def _converter_for(name: str) -> Convert:
    """Return the conversion that suits NumPy's function or method of this name."""
    return _as_widened_numpy if name in _ACCUMULATORS else _as_numpy


def _as_torch(tensor: Any) -> Any:
    """Return a torch tensor of the same memory, or of a copy if torch cannot share it."""
    view = tensor._view
    has_torch_strides = all(
        stride >= 0 and stride % view.dtype.itemsize == 0 for stride in view.strides
    )
    if not (view.writable and has_torch_strides):
        tensor = tensor.clone()
    return tensor.to_torch()


def _as_detached_torch(tensor: Exporter) -> Any:
    return tensor.to_torch().detach()


def _operand_for_numpy(other: Any) -> Any:
    """Return an operator's other operand in a form that NumPy handles.

    Python numbers stay as they are, so that they do not widen a result.
    """
    if isinstance(other, Exporter):
        return other.numpy()
    if is_torch_tensor(other) and other.is_cpu:
        return read_source(other)[0].as_ndarray()
    is_foreign = hasattr(other, "__array__") and not getattr(other, "__array_ufunc__", None)
    return np.asarray(other) if is_foreign else other


def _binary(operation: Method, reflected: bool = False) -> Method:
    """Return a binary operator's method, which uses torch beside a torch tensor, and else NumPy."""

    def method(self: Exporter, other: Any) -> Any:
        if is_torch_tensor(other):
            array = _as_torch(self)
        else:
            array = self.numpy()
            other = _operand_for_numpy(other)
        return operation(other, array) if reflected else operation(array, other)

    return method


def _comparison(operation: Method) -> Method:
    """Return a comparison's method. No gradient flows through one, so it reads any tensor."""
    compare = _binary(operation)
    return lambda self, other: compare(self._detached(), other)


def _in_place(operation: Method) -> Method:
    """Return an in-place operator's method. It uses torch only for gradients or a GPU operand."""

    def method(self: Exporter, other: Any) -> Any:
        if is_torch_tensor(other) and (other.requires_grad or not other.is_cpu):
            pending.begin_read(self._view)  # its values flow into the result's graph
            return forward(operation, _as_detached_torch, (self, other), {}, writes_first=True)
        forward(operation, _as_numpy, (self, _operand_for_numpy(other)), {}, writes_first=True)
        return self

    return method


def _operator_methods(name: str) -> tuple[Method, ...]:
    """Return the ordinary, reflected and in-place methods of an operator, such as "add"."""
    ordinary = getattr(operator, f"__{name}__")
    in_place = getattr(operator, f"__i{name}__")
    return _binary(ordinary), _binary(ordinary, reflected=True), _in_place(in_place)


def _ndarray_method(name: str) -> Method:
    """Return a method that forwards to the one of this name on NumPy's arrays."""

    def method(self: Exporter, *args: Any, **kwargs: Any) -> Any:
        function = getattr(np.ndarray, name)
        return forward(function, _converter_for(name), (self, *args), kwargs, share=_as_numpy)

    method.__name__ = name
    method.__doc__ = f"Call NumPy's `ndarray.{name}` on this tensor's values."
    return method


class Protocols(Exporter):
    """The base of `Tensor` that acts as a torch tensor beside one, and else as a NumPy array.

    Results are that library's arrays. The in-place operators write to the tensor.
    """

    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        accumulates = method in ("reduce", "accumulate", "reduceat") and ufunc not in _MIN_AND_MAX
        convert = _as_widened_numpy if accumulates else _as_numpy
        writes_first = method == "at"
        return forward(getattr(ufunc, method), convert, args, kwargs, writes_first, _as_numpy)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        convert: Convert
        if function in _NEED_NO_VALUES:
            convert = _as_unreadable_numpy
        else:
            convert = _converter_for(function.__name__)
        writes_first = function in _WRITERS
        if all(issubclass(array_type, Exporter | np.ndarray) for array_type in types):
            # Dispatching again would lead back here, for a tensor in an unusual container.
            function = getattr(function, "_implementation", function)
        return forward(function, convert, args, kwargs, writes_first, _as_numpy)

    def __array_namespace__(self, *, api_version: Any = None) -> Any:
        return self.numpy().__array_namespace__(api_version=api_version)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        kwargs = kwargs or {}
        has_in_place_name = name.endswith("_") and not name.endswith("__")
        writes_first = has_in_place_name or kwargs.get("inplace", False)
        return forward(function, _as_torch, args, kwargs, writes_first, Exporter.to_torch)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The class: `ndarray` to librosa, which accepts nothing else, and the truth to others."""
        caller = sys._getframe(1).f_globals.get("__name__") or ""
        return np.ndarray if caller.startswith("librosa.") else type(self)

    sum, mean, std, var = map(_ndarray_method, ("sum", "mean", "std", "var"))
    min, max, argmin, argmax = map(_ndarray_method, ("min", "max", "argmin", "argmax"))
    any, all, prod, cumsum = map(_ndarray_method, ("any", "all", "prod", "cumsum"))
    conj, conjugate, clip, round = map(_ndarray_method, ("conj", "conjugate", "clip", "round"))
    dot, nonzero, argsort = map(_ndarray_method, ("dot", "nonzero", "argsort"))
    swapaxes, tobytes, view = map(_ndarray_method, ("swapaxes", "tobytes", "view"))

    @property
    def flags(self) -> Any:
        """NumPy's `flags` for this memory. Setting one has no effect on the tensor."""
        return self._view.as_ndarray().flags

    def setflags(self, write: bool | None = None) -> None:
        """Make this tensor, and its later views, read-only for good if `write` is false."""
        if write and not self._view.writable:
            raise ValueError("a read-only tensor cannot be made writable; call clone()")
        if write is not None and not write:
            self._view = self._view.restrided(self._view.shape, self._view.strides)
            self._view.writable = False

    __add__, __radd__, __iadd__ = _operator_methods("add")
    __sub__, __rsub__, __isub__ = _operator_methods("sub")
    __mul__, __rmul__, __imul__ = _operator_methods("mul")
    __truediv__, __rtruediv__, __itruediv__ = _operator_methods("truediv")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator_methods("floordiv")
    __mod__, __rmod__, __imod__ = _operator_methods("mod")
    __pow__, __rpow__, __ipow__ = _operator_methods("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operator_methods("matmul")
    __and__, __rand__, __iand__ = _operator_methods("and")
    __or__, __ror__, __ior__ = _operator_methods("or")
    __xor__, __rxor__, __ixor__ = _operator_methods("xor")
    __lshift__, __rlshift__, __ilshift__ = _operator_methods("lshift")
    __rshift__, __rrshift__, __irshift__ = _operator_methods("rshift")
    __divmod__, __rdivmod__ = _binary(divmod), _binary(divmod, reflected=True)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return -self.numpy()

    def __pos__(self) -> Any:
        return +self.numpy()

    def __abs__(self) -> Any:
        return abs(self.numpy())

    def __invert__(self) -> Any:
        return ~self.numpy()
