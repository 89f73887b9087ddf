"""The one body of all the methods that draw a value for each element, such as `normal`."""

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.geometry import bits_of
from ...backends.cpu.kernels.objects import as_array, as_dtype, as_scalar
from ...backends.cpu.kernels.pointers import (
    NULL,
    PyObject,
    address,
    as_reals,
    as_words,
    caster,
    stack_room,
)
from ...backends.cpu.structs import Float32, Pointer, Words
from ...backends.words import ARGUMENTS, WORD
from ...core.shapes import MAX_DIMENSIONS
from ..constants import DtypeSamplers
from ..samplers import NEEDS_PYTHON, SamplerTable
from . import arguments
from .calls import DECLINED, FAILED, MethodCall, as_elementwise_arguments, take_key
from .samplers import flags_of, write_samples

# Past these sizes the Python method is quicker: it uses streaming stores, and it broadcasts a
# parameter without copying it.
_MOST_ELEMENTS, _MOST_BROADCAST = 1 << 21, 1 << 18
_NO_MASK = -1

_as_dtype_samplers, _as_float32s = caster(DtypeSamplers), caster(Pointer[Float32])
_reserve_word = stack_room(Words)


@subroutine
def elementwise(call: MethodCall) -> PyObject:
    """Choose the dtype's sampler, read and check the parameters, and fill the result."""
    constants, given = call.constants, as_elementwise_arguments(call.arguments)
    has_size, has_out = given.size is not constants.none, given.out is not constants.none
    if has_out and (has_size or not _read_out(call, given.out)):
        return DECLINED
    out = as_array(given.out)

    spelling = out.dtype if has_out and given.dtype is constants.none else given.dtype
    table = c_api.dict_item(constants.samplers_by_dtype, spelling)
    has_endpoint = given.endpoint is constants.true
    if not table or not (has_endpoint or given.endpoint is constants.false):
        return DECLINED
    samplers = _as_dtype_samplers(as_array(table).data)
    sampler = samplers.with_endpoint if has_endpoint else samplers.usual
    dtype = as_dtype(sampler.dtype)
    if has_out and out.dtype.code != dtype.code:
        return DECLINED
    if not has_out and not arguments.read_size(call, given.size):
        return DECLINED

    bounds = given.parameters
    if sampler.parameter_dtype is constants.int64_dtype and bounds[1] is constants.none:
        bounds[0], bounds[1] = constants.zero, bounds[0]  # `integers(n)` is `integers(0, n)`
    may_grow = not has_size and not has_out
    mask = _read_parameters(call, sampler, may_grow, has_out)
    if mask == _NO_MASK:
        return DECLINED
    count = arguments.product_of(call.shape, call.rank)
    flags = flags_of(sampler, call.words, mask, count)
    if flags & NEEDS_PYTHON:
        return DECLINED

    is_single = may_grow and call.rank == 0
    result = out if has_out or is_single else arguments.new_result(call, dtype)
    if not result:
        return DECLINED
    target = address(_reserve_word()) if is_single else result.data
    if not take_key(call) or not write_samples(sampler, call.words, mask, flags, 0, target, count):
        return FAILED

    if not is_single:
        return c_api.retained(result)
    if samplers.gives_numpy_scalar:
        return c_api.new_scalar(constants.numpy_api, target, dtype)
    return _python_number(call, target, dtype)


@subroutine
def _python_number(call: MethodCall, element: int, dtype: PyObject) -> PyObject:
    """Return the int64, float64 or float32 at an address, as a new int or float."""
    if dtype is call.constants.int64_dtype:
        return c_api.new_int(as_words(element)[0])
    if dtype is call.constants.float64_dtype:
        return c_api.new_float(as_reals(element)[0])
    return c_api.new_float(_as_float32s(element)[0])


@subroutine
def _read_out(call: MethodCall, item: PyObject) -> bool:
    """Give the call the shape of `out`, and return whether that is a dense, writable array."""
    if item.type is not call.constants.ndarray_type:
        return False
    out = as_array(item)
    if out.ndim > MAX_DIMENSIONS or not arguments.is_dense(out) or not arguments.is_writable(out):
        return False
    call.rank = 0
    return arguments.broadcast(call, out.shape, out.ndim, True)


@subroutine
def _read_parameters(call: MethodCall, sampler: SamplerTable, may_grow: bool, has_out: bool) -> int:
    """Put the distribution's parameters in the call's words, and return their mask, or `_NO_MASK`.

    With `may_grow`, the call's shape becomes that of the parameters, broadcast together.
    """
    mask = _read_numbers(call, sampler, may_grow)
    if mask == _NO_MASK:
        return _NO_MASK
    count = arguments.product_of(call.shape, call.rank)
    if not 0 <= count <= _MOST_ELEMENTS:
        return _NO_MASK
    if mask == 0:
        return mask
    # An array would be rounded twice on its way to float32.
    are_real = sampler.parameter_dtype is call.constants.float64_dtype
    if count == 0 or (are_real and as_dtype(sampler.dtype).itemsize < WORD):
        return _NO_MASK
    return _read_arrays(call, sampler, mask, count, has_out)


@subroutine
def _read_numbers(call: MethodCall, sampler: SamplerTable, may_grow: bool) -> int:
    """Put the parameters that are numbers in the call's words, and turn the others into arrays.

    Return the mask of the arrays, or `_NO_MASK`. After this, the call's shape is final.
    """
    constants, words = call.constants, call.words + ARGUMENTS
    parameters = as_elementwise_arguments(call.arguments).parameters
    dtype = as_dtype(sampler.parameter_dtype)
    are_real = dtype is constants.float64_dtype
    mask = 0
    for k in range(sampler.parameter_count):
        item = parameters[k]
        if are_real and (item.type is constants.float_type or item.type is constants.float64_type):
            words[k] = as_scalar(item).bits
            continue
        is_integer, value = arguments.read_integer(call, item)
        if is_integer and (not are_real or -(2**53) < value < 2**53):
            words[k] = bits_of(float(value), WORD) if are_real else value
            continue
        array = NULL if is_integer else arguments.numeric_array(call, item, dtype)
        if not array or not arguments.broadcast(call, array.shape, array.ndim, may_grow):
            return _NO_MASK
        parameters[k] = array
        mask |= 1 << k
    return mask


@subroutine
def _read_arrays(
    call: MethodCall, sampler: SamplerTable, mask: int, count: int, has_out: bool
) -> int:
    """Broadcast each array in `mask` to the call's `count` elements, and put its address in a word.

    An array of one value becomes a number instead. Return the mask of the rest, or `_NO_MASK`.
    """
    words = call.words + ARGUMENTS
    parameters = as_elementwise_arguments(call.arguments).parameters
    dtype = as_dtype(sampler.parameter_dtype)
    for k in range(sampler.parameter_count):
        if (mask >> k) & 1 == 0:
            continue
        array = as_array(parameters[k])
        size = arguments.count_of(array)
        if size == 1:
            values = arguments.dense_values(call, array, dtype, array.shape, array.ndim)
        elif has_out or (size < count and count > _MOST_BROADCAST):  # `out` might overlap it
            return _NO_MASK
        else:
            values = arguments.dense_values(call, array, dtype, call.shape, call.rank)
        if not values:
            return _NO_MASK
        if size == 1:
            words[k] = values[0]
            mask ^= 1 << k
        else:
            words[k] = address(values)
    return mask
