"""The frame round every compiled method: it binds the arguments, takes the key, and cleans up."""

import importlib
from collections.abc import Callable
from typing import Annotated, Any

from ...backends.cpu.kernels import c_api
from ...backends.cpu.kernels.compiler import subroutine
from ...backends.cpu.kernels.objects import (
    ArrayObject,
    BitGenerator,
    TupleObject,
    as_array,
    as_list,
    as_tuple,
    mirrors,
)
from ...backends.cpu.kernels.pointers import (
    NULL,
    PyObject,
    address,
    as_objects,
    as_words,
    caster,
    stack_room,
)
from ...backends.cpu.structs import Inline, Objects, Words
from ...backends.words import SEED, STREAM
from ...core.shapes import MAX_DIMENSIONS
from ..bound_arguments import MOST_ARGUMENTS, ElementwiseArguments
from ..constants import MethodConstants
from ..methods import Method
from ..samplers import FLAGS

DECLINED = FAILED = NULL
"""What a body returns in place of a result. Before it takes the key, it declines the call. After
that, it has failed, and an error is set."""

_MOST_OWNED = 16


class MethodCall:
    """The state of one call, which lies on its kernel's stack."""

    constants: MethodConstants
    generator: PyObject  # or a key, from a Python method that has checked the arguments
    has_taken_key: bool
    arguments: Annotated[Objects, Inline(MOST_ARGUMENTS)]  # in a layout of `bound_arguments.py`
    rank: int  # of the result
    shape: Annotated[Words, Inline(MAX_DIMENSIONS + 1)]
    words: Annotated[Words, Inline(FLAGS + 1)]
    owned_count: int
    owned: Annotated[Objects, Inline(_MOST_OWNED)]  # references to release at the end


@mirrors(Method)
class MethodObject(PyObject):
    table: ArrayObject


as_elementwise_arguments = caster(ElementwiseArguments)
_as_constants, _as_bit_generator = caster(MethodConstants), caster(BitGenerator)
_reserve_call, _reserve_argument = stack_room(MethodCall), stack_room(Objects)


def method(module: str, name: str) -> Callable[..., Any]:
    """Make a method's kernel round its body, a subroutine that returns a new reference."""
    body = getattr(importlib.import_module(f"{__package__}.{module}"), name)

    def run_method(
        closure: MethodObject, arguments: Objects, count: int, keywords: TupleObject
    ) -> PyObject:
        constants = _as_constants(closure.table.data)
        call = _reserve_call()
        call.constants = constants
        call.generator = arguments[0] if count else constants.none
        call.has_taken_key = False
        call.owned_count = 0

        result = DECLINED
        if _may_run(call) and _bind(call, arguments, count, keywords):
            result = body(call)
        for k in range(call.owned_count):
            c_api.release(call.owned[k])
        if result or call.has_taken_key:
            return result

        # The Python method will meet any error again, unless it is one such as Ctrl-C.
        if c_api.error() and not c_api.error_matches(constants.exception_type):
            return FAILED
        c_api.clear_error()
        return c_api.call(constants.python_method, arguments, count, keywords)

    return run_method


@subroutine
def is_checked(call: MethodCall) -> bool:
    """Return whether the call comes from the Python method, which has checked the arguments."""
    return call.generator.type is call.constants.tuple_type


@subroutine
def _bit_generator(call: MethodCall) -> BitGenerator:
    return _as_bit_generator(address(call.generator) + call.constants.bitgen_offset)


@subroutine
def _may_run(call: MethodCall) -> bool:
    """Check that the generator and the floating-point mode are usual, and no fill is pending."""
    constants, kind = call.constants, call.generator.type
    if constants.generator_type is constants.tuple_type:
        return True
    if kind is not constants.generator_type and not c_api.is_subtype(
        kind, constants.generator_type
    ):
        return False
    subnormal, one, nudge = constants.probes[0], constants.probes[1], constants.probes[2]
    is_default_mode = subnormal + subnormal > 0 and one + nudge == one - nudge
    is_initialised = _bit_generator(call).next_uint64 != 0
    return is_default_mode and is_initialised and as_list(constants.pending).size == 0


@subroutine
def _bind(call: MethodCall, arguments: Objects, count: int, keywords: TupleObject) -> bool:
    """Bind a vectorcall's arguments to the parameters, and return False if any does not fit.

    The generator comes first, and counts as positional. The values of `keywords` come last.
    """
    constants = call.constants
    defaults = as_tuple(constants.defaults).items
    for k in range(MOST_ARGUMENTS):
        call.arguments[k] = defaults[k]
    positional, positional_count = arguments + 1, count - 1

    if constants.takes_sizes and positional_count > 0:
        sizes = NULL if keywords else own(call, c_api.new_tuple(positional_count))
        if not sizes:
            return False
        for k in range(positional_count):
            c_api.set_tuple_item(sizes, k, c_api.retained(positional[k]))
        as_elementwise_arguments(call.arguments).size = sizes
        return True

    names = as_tuple(constants.parameter_names)
    fields = as_words(as_array(constants.parameter_fields).data)
    if positional_count > names.size:
        return False
    for k in range(positional_count):
        call.arguments[fields[k]] = positional[k]
    keyword_count = keywords.size if keywords else 0
    for k in range(keyword_count):
        # Keywords are nearly always interned. One that is not is left to the Python method.
        number = positional_count
        while number < names.size and names.items[number] is not keywords.items[k]:
            number += 1
        if number == names.size:
            return False
        call.arguments[fields[number]] = arguments[count + k]
    return True


@subroutine
def own(call: MethodCall, item: PyObject) -> PyObject:
    """Have a new reference, or null, released when the call ends, and return it."""
    call.owned[call.owned_count] = item
    call.owned_count += 1
    return item


@subroutine
def take_key(call: MethodCall) -> bool:
    """Put the seed and the stream in the call's words, and return False if an error is set."""
    constants, words = call.constants, call.words
    call.has_taken_key = True
    if is_checked(call):
        key = as_tuple(call.generator)
        words[SEED] = c_api.low_bits(key.items[0])
        words[STREAM] = c_api.low_bits(key.items[1])
        return True

    lock = as_objects(address(call.generator) + constants.lock_offset)[0]
    arguments = _reserve_argument()
    # Another thread may give the generator another lock while this one waits.
    arguments[0] = own(call, c_api.retained(lock))
    # No other thread can take a free lock while this one keeps the GIL, so a free lock is left
    # alone. Taking it would be a third of a single value's time.
    is_free = lock.type is constants.lock_type
    is_free = is_free and as_words(address(lock) + constants.lock_held_offset)[0] == 0
    if not is_free and not own(call, c_api.call_method(constants.acquire, arguments, 1, NULL)):
        return False
    bit_generator = _bit_generator(call)
    words[SEED] = c_api.next_uint64(bit_generator)
    words[STREAM] = c_api.next_uint64(bit_generator)
    if is_free:
        return True
    return own(call, c_api.call_method(constants.release, arguments, 1, NULL)) is not NULL
