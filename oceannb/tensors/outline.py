"""What a tensor says of itself without reading an element."""

from ..core.devices import Device
from ..core.dtypes import DType
from ..core.layouts import Layout, layout_of
from ..core.shapes import Shape
from .protocols import Protocols


class Outline(Protocols):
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
        """A NumPy dtype."""
        return self._view.dtype

    @property
    def device(self) -> Device:
        """`"cpu"` or `"cuda:N"`."""
        return self._view.device

    @property
    def layout(self) -> Layout | None:
        """None for a view that matches no layout."""
        return layout_of(self.shape, self.strides, self.itemsize)

    @property
    def strides(self) -> Shape:
        """In bytes."""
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
        """`size`."""
        return self._view.size

    numel = total

    def dim(self) -> int:
        """`ndim`."""
        return self.ndim
