"""torch's typed constructors: the forms of `Tensor`, each with a fixed dtype."""

from .tensor import Tensor


class BoolTensor(Tensor):
    """A `Tensor` of bool."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "bool"


class ByteTensor(Tensor):
    """A `Tensor` of uint8."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "uint8"


class CharTensor(Tensor):
    """A `Tensor` of int8."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "int8"


class ShortTensor(Tensor):
    """A `Tensor` of int16."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "int16"


class IntTensor(Tensor):
    """A `Tensor` of int32."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "int32"


class LongTensor(Tensor):
    """A `Tensor` of int64."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "int64"


class HalfTensor(Tensor):
    """A `Tensor` of float16."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "float16"


class BFloat16Tensor(Tensor):
    """A `Tensor` of bfloat16."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "bfloat16"


class FloatTensor(Tensor):
    """A `Tensor` of float32."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "float32"


class DoubleTensor(Tensor):
    """A `Tensor` of float64."""

    __module__, __slots__, _fixed_dtype = "oceannb", (), "float64"
