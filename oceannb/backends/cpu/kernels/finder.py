"""The kernel that finds a call's plan, and runs it if it is short. `cpu/finder.py` specifies it.

In Python, finding the plan would take as long as moving 200 KiB.
"""

from typing import Any

from ....core.shapes import MAX_DIMENSIONS
from ...words import ARGUMENTS, FIRST_POSITION, SEED, STREAM, WORD
from ..elastic import ElasticNest
from ..finder import FinderConstants
from ..schedule import ShortWalks
from ..structs import Objects, Rows, Words, size_of
from . import c_api
from .arrays import AxisList, has_lender
from .compiler import subroutine
from .geometry import ArgumentRow, Geometry, describe, target_axes
from .intrinsics import free, malloc
from .nests import describe_class
from .objects import (
    ProgramObject,
    TupleObject,
    as_array,
    as_list,
    as_tuple,
    as_view,
    constants_address,
)
from .pointers import NULL, PyObject, as_words, caster, stack_room
from .short_calls import as_short_walks, run_short

_LEAST_TILED_CLASS = 3  # of `SIZE_CLASSES`. From there on, planning is a small part of a call.
_NESTS_BYTES = 2 * size_of(ElasticNest)
_TARGET_BYTES = size_of(Geometry) + size_of(AxisList)
_ARGUMENT_BYTES = size_of(ArgumentRow) + size_of(AxisList)


class FindArguments:
    program: ProgramObject
    target: PyObject
    first_position: Any
    key: PyObject
    overwrites: Any
    may_be_elastic: Any


as_finder_constants = caster(FinderConstants)
_as_geometry, _as_nests = caster(Geometry), caster(Rows[ElasticNest])
_reserve_items = stack_room(Objects, 5)


def find(closure: TupleObject, call: FindArguments, argument_count: int) -> PyObject:
    """Describe the call, look up its plan, and either run that or hand it to Python.

    The names and the plan are new references. After an error they are null, and so is the result.
    """
    constants, program = as_finder_constants(constants_address(closure)), call.program

    # One block of memory holds the words, then the two nests of an elastic plan, then the geometry.
    count = program.arguments.size
    words_bytes = (ARGUMENTS + count) * WORD
    memory = malloc(words_bytes + _NESTS_BYTES + _TARGET_BYTES + count * _ARGUMENT_BYTES)
    if not memory:
        return c_api.no_memory()
    words, nests = as_words(memory), _as_nests(memory + words_bytes)
    geometry = _as_geometry(memory + words_bytes + _NESTS_BYTES)

    words[FIRST_POSITION] = c_api.low_bits(call.first_position)
    geometry_bytes, length = describe(constants, program, call.target, words, geometry)
    name = _plan_name(program, geometry, geometry_bytes)
    plan = _plan_named(constants, name)

    # A geometry with no plan of its own may have an elastic one. Flat calls share theirs already.
    is_flat = length != 0
    if plan is constants.none and not is_flat and call.may_be_elastic is constants.true:
        c_api.release(plan)
        class_name, elements = _class_name(constants, program, geometry, nests)
        plan = _plan_named(constants, class_name)
        if plan is not constants.none:
            words_bytes += _NESTS_BYTES  # an elastic plan reads its nests as more words
            length = elements
    else:
        class_name = c_api.retained(constants.none)

    walks = _walks_to_run_now(constants, call, plan)
    if walks and length < walks.limit:
        result = _launch(constants, walks, words, length, call)
        c_api.release(plan)
        c_api.release(name)
        c_api.release(class_name)
    else:  # Python goes on from here, and the tuple takes over the references.
        items = _reserve_items()
        items[0], items[1], items[2] = name, class_name, plan
        items[3] = c_api.new_bytes(words + FIRST_POSITION, words_bytes - FIRST_POSITION * WORD)
        items[4] = c_api.new_int(length)
        result = c_api.tuple_of(items, 5)
    free(memory)
    return result


@subroutine
def _plan_named(constants: FinderConstants, name: PyObject) -> PyObject:
    """Return the cached plan of this name, or None. A null name, from an error, gives null."""
    return c_api.call_with(constants.plan_named, name) if name else NULL


@subroutine
def _plan_name(program: ProgramObject, geometry: Geometry, geometry_bytes: int) -> PyObject:
    items = _reserve_items()
    items[0] = c_api.retained(program.formula)
    items[1] = c_api.retained(program.position_strides)
    items[2] = c_api.retained(program.mirror)
    items[3] = c_api.new_bytes(geometry, geometry_bytes)
    return c_api.tuple_of(items, 4)


@subroutine
def _class_name(
    constants: FinderConstants, program: ProgramObject, geometry: Geometry, nests: Rows[ElasticNest]
) -> tuple[PyObject, int]:
    """Return the name of the call's elastic plan, or None, and the call's number of elements.

    This writes the nests, and overwrites the geometry's axes with their class.
    """
    count = program.arguments.size
    target = target_axes(geometry, count)
    elements = 1
    for k in range(target.rank):
        elements *= target.axes[k].size
    is_small = geometry.target.size_class < _LEAST_TILED_CLASS and elements > 1
    is_on_cpu = geometry.target.placement == 0
    class_bytes = 0
    if is_small and is_on_cpu and program.mirror is constants.none:
        has_strides = program.position_strides is not constants.none
        position_strides = program.position_strides if has_strides else NULL
        if target.rank <= MAX_DIMENSIONS:
            class_bytes = describe_class(geometry, count, position_strides, nests)
    if not class_bytes:
        return c_api.retained(constants.none), 0
    items = _reserve_items()
    items[0] = c_api.retained(program.formula)
    items[1] = c_api.new_bytes(geometry, class_bytes)
    return c_api.tuple_of(items, 2), elements


@subroutine
def _walks_to_run_now(
    constants: FinderConstants, call: FindArguments, plan: PyObject
) -> ShortWalks:
    """Return a plan's short walks, or null if the call needs Python whatever its length."""
    if not plan or plan is constants.none:
        return NULL
    short = as_tuple(plan).items[0]
    if short is constants.none or call.key is constants.ellipsis:
        return NULL
    if call.program.whole is not constants.none or as_list(constants.pending).size:
        return NULL
    return as_short_walks(as_array(short).data)


@subroutine
def _launch(
    constants: FinderConstants, walks: ShortWalks, words: Words, length: int, call: FindArguments
) -> PyObject:
    """Take the key, tell any lender, and run the plan. Return None, or null for an error."""
    arguments = _reserve_items()
    if call.key.type is constants.tuple_type:
        key = c_api.retained(call.key)
    else:
        arguments[0], arguments[1] = call.key, constants.none
        key = c_api.call(constants.next_key, arguments, 2, NULL)
    if not key:
        return NULL
    words[SEED] = c_api.low_bits(as_tuple(key).items[0])
    words[STREAM] = c_api.low_bits(as_tuple(key).items[1])
    c_api.release(key)

    if call.target.type is constants.view_type and has_lender(constants, as_view(call.target)):
        arguments[0], arguments[1] = call.target, call.overwrites
        returned = c_api.call(constants.begin_write, arguments, 2, NULL)
        if not returned:
            return NULL
        c_api.release(returned)
    return c_api.retained(constants.none) if run_short(walks, words, length) else NULL
