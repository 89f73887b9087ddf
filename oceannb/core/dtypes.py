"""The supported dtypes and their spellings."""

import functools
from typing import Any

import numpy as np

DType = np.dtype[Any]

bool_: DType = np.dtype(np.bool_)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

# The integer dtypes, by their size in bytes.
UNSIGNED = {1: uint8, 2: uint16, 4: uint32, 8: uint64}
SIGNED = {1: int8, 2: int16, 4: int32, 8: int64}
INTEGERS = (*SIGNED.values(), *UNSIGNED.values())
COMPLEX_PARTS = {complex64: float32, complex128: float64}

# For copies that need no arithmetic, one dtype stands for all of its size.
RAW = {**UNSIGNED, 16: complex128}

# ml_dtypes takes longer to import than NumPy and Numba together, so these go by name until used.
ML_NAMES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")

# Each maps to itself, so one lookup both tests a dtype and finds the instance above.
NUMPY_DTYPES = {d: d for d in (bool_, *INTEGERS, float16, float32, float64, *COMPLEX_PARTS)}
NAMES = (*(dtype.name for dtype in NUMPY_DTYPES), *ML_NAMES)


@functools.cache
def named(name: str) -> DType:
    """Return the dtype for one of `NAMES`. The cache saves repeating the late import."""
    if name not in ML_NAMES:
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name))


def name_of(dtype: DType) -> str:
    """Return the name of a float dtype. `dtype.name` is the same, but many times slower."""
    return dtype.type.__name__


def _supported(dtype: DType) -> DType | None:
    """Return the package's own instance of a native dtype, or None if it is unsupported."""
    found = NUMPY_DTYPES.get(dtype)
    if found is None and name_of(dtype) in ML_NAMES and dtype.isnative:
        return named(name_of(dtype))
    return found


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or name_of(dtype) in ML_NAMES


def is_narrow_float(dtype: DType) -> bool:
    """Return whether this is a float dtype of fewer than 32 bits."""
    return dtype.itemsize < 4 and is_float(dtype)


def as_dtype(spec: Any, default: DType | None = None) -> DType:
    """Return the dtype for a NumPy, torch or Paddle dtype, a name or a Python type.

    None stands for `default`, if there is one.
    """
    if spec is None and default is not None:
        return default
    if isinstance(spec, (type, np.dtype)):
        dtype = _supported(np.dtype(spec))
    elif isinstance(spec, str) or _is_torch_or_paddle(spec):
        dtype = _parse_name(str(spec))
    else:
        dtype = None
    if dtype is None:
        raise TypeError(f"unsupported dtype {spec!r}; use one of {', '.join(NAMES)}")
    return dtype


def _is_torch_or_paddle(spec: Any) -> bool:
    return not hasattr(spec, "__len__") and str(spec).startswith(("torch.", "paddle."))


def is_dtype(spec: Any) -> bool:
    """Return whether `as_dtype` accepts `spec`."""
    try:
        as_dtype(spec)
    except TypeError:
        return False
    return True


@functools.lru_cache(maxsize=128)  # each call that spells its dtype comes here
def _parse_name(name: str) -> DType | None:
    """Return the dtype for a name such as "torch.float32" or "f4", or None if unsupported."""
    library, _, bare = name.rpartition(".")
    if bare in NAMES and library in ("", "torch", "paddle", "oceannb", "numpy", "np"):
        return named(bare)
    try:
        return _supported(np.dtype(name))
    except (TypeError, ValueError, SyntaxError):
        return None


def check_stored(dtype: DType) -> DType:
    """Return the dtype of an existing array, or raise if unsupported. It may be byte-swapped."""
    if _supported(native(dtype)) is None:
        raise TypeError(f"arrays of dtype {dtype} are not supported")
    return dtype


def real_part(dtype: DType) -> DType:
    """Return the dtype of a complex number's parts. A real dtype is returned unchanged."""
    return COMPLEX_PARTS.get(dtype, dtype)


def native(dtype: DType) -> DType:
    """Return `dtype` in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def require_float(dtype: DType, what: str) -> None:
    if not is_float(dtype):
        raise TypeError(f"{what} needs a real floating-point dtype, not {dtype}")


def require_real(dtype: DType, what: str) -> None:
    if dtype in COMPLEX_PARTS:
        raise TypeError(f"{what} cannot fill the complex dtype {dtype}")


def check_cast(target: DType, source: DType) -> None:
    if source.kind == "c" and target.kind not in "cb":
        raise TypeError(f"cannot copy {source} to {target}: that would drop the imaginary part")


def working_dtype(dtype: DType, what: str) -> DType:
    """Return the precision in which a float dtype's values are computed. Refuse other dtypes."""
    require_float(dtype, what)
    return float64 if dtype == float64 else float32
