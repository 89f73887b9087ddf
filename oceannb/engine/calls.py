"""The call path: `run` carries out a program on a target.

A call has two halves. `prepare` checks it, and finds or makes its plan. `_launch` then takes the
key, waits for pending fills, tells the lender, runs the plan and writes back a gathered view.
Compiled code does both for a short call that has a plan already, and no block. `run_async` and
`copy_members` share the first half, and launch in their own ways. No other module launches a plan
from Python.

Plans are cached by formula and geometry. Scalars, addresses and the key come with each call, and so
does the length of a flat call, whose arrays are all dense and alike. Where a plan would suit other
sizes and strides too, its elastic form is cached beside it, for geometries that have no plan yet.
"""

import functools
import operator
from collections.abc import Callable, Container
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import Compiled, Map, backend_for, cpu_module, cuda
from ..backends.words import pack_key
from ..core import forks
from ..core.dtypes import DType, check_cast, native
from ..core.entry import entry
from ..core.indexing import broadcast_to_block, unbroadcast
from ..core.layouts import ROW_MAJOR, Layout, dense_strides, has_layout
from ..core.overlap import check_aligned, check_target, share_bytes, shift_between
from ..core.shapes import Block, Shape
from ..core.view import CPU, Array, Device, Lender, View, address_of, view_of
from ..formulas.formula import (
    ARRAY_TYPES,
    COPY,
    ArgumentType,
    Operand,
    OperandType,
    Program,
    Table,
    array_in,
    arrays_in,
    record,
    with_array,
)
from ..interop.gathered import GatheredLender
from . import failures, pending
from .allocation import allocate
from .keys import next_key
from .tasks import Task
from .transfers import transfer

NO_KEY = 0, 0
"""The key of a call that draws nothing."""

_MOST_PLANS = 3072  # each takes about 3 KB
_DROPPED_SHARE = 16  # a full cache drops one plan in this many
_LEAST_STREAMED = 16 << 10  # bytes. A join's smaller members never get streaming stores.
_LONG_MEMBER = 100_000  # nanoseconds. A join's member that takes longer gets threads of its own.


class Plan(NamedTuple):
    """An entry of the cache. Compiled code reads `short` by position, so it must stay first."""

    short: Any  # `compiled.short`, or None if Python must first tell an operand's lender
    compiled: Compiled
    is_lent: bool  # whether the target or any argument has a lender
    to_copy: tuple[int, ...] = ()  # the arguments to copy first; the copies get their own plan


plans: dict[Any, Plan] = {}

PreparedCall = tuple[Plan, bytes, int, tuple[Any, ...]]
"""The plan, the call's words after the key, its length if it is flat or elastic, and its arguments.

The words hold only addresses, so the arguments are there to keep any copies alive.
"""


@functools.cache  # it is loaded at the first call, and not at the import
def _finder() -> Callable[..., Any]:
    """Return the compiled function that looks up a call's plan. `cpu/finder.py` describes it."""
    return cpu_module("finder").finder(plans, pending.spans, next_key, pending.begin_write)


def run(
    program: Program,
    target: Array,
    block: Block | None = None,
    key: Any = NO_KEY,
    overwrites: bool = True,
) -> None:
    """Carry out a program on a target.

    `target` and `block` are as `locate` returns them. A gathered view is written back, but only if
    its block is passed. `key` is a pair of a seed and a stream, or else the generator that
    `next_key` takes them from once all checks have passed. `overwrites` is false if the program
    updates the target.
    """
    if block:
        _launch(prepare(program, target, block), program, target, block, key, overwrites)
        return
    # The finder runs a short call itself, and then returns None.
    found = _finder()(program, target, 0, key, overwrites, True)
    if found:
        call = _finish_preparing(program, target, 0, *found)
        _launch(call, program, target, None, key, overwrites)


def run_async(program: Program, target: View, block: Block | None, key: Any, result: Any) -> Task:
    """Start what `run` does, and return a future that has `result` once the target is written.

    The checks, the compiling, the key and the lender are all dealt with in the caller's thread.
    Work that goes to the background does not wait here for the target's earlier fills, since one
    thread runs them all in order.
    """
    if target.device is not CPU:
        run(program, target, block, key)  # a launch on a GPU is asynchronous already
        return pending.when_finished(cuda.runtime().waiter(target), result)
    # A program with a `whole` may compile as it runs, which a fork would wait on for ever.
    # A gathered view is written back by torch, which our threads never call.
    if program.whole or type(target.owner) is GatheredLender:
        run(program, target, block, key)
        return pending.when_finished(lambda: None, result)

    plan, words, length, arguments = prepare(program, target, block)
    cpu_module("pool").kernels()  # the thread of asynchronous fills must not compile
    failures.raise_for(target)
    if type(key) is not tuple:
        key = next_key(key, block)
    owner = target.owner
    lender = owner.lasting(target) if isinstance(owner, Lender) else Lender(owner)
    lender.note_write(target)
    pin = lender.pin()

    def work(pin: object = pin) -> Any:  # the default keeps the pin alive until the work is over
        plan.compiled.launch(pack_key(*key) + words, length, target, arguments)
        lender.check()
        return result

    task = pending.submit(work, target)
    if pin is None:  # nothing would stop the lender from freeing the memory in the meantime
        task.wait()
    return task


def _launch(
    call: PreparedCall,
    program: Program,
    target: Array,
    block: Block | None,
    key: Any,
    overwrites: bool,
) -> None:
    """Do the second half of `run`, for a call that has passed its checks."""
    plan, words, length, arguments = call
    if type(key) is not tuple:
        key = next_key(key, block, target)
    if program.whole:
        # The first operand was a placeholder, since the real one is computed from the key.
        arguments = (program.whole(*key), *program.arguments[1:])
        return run(Program(program.formula, arguments), target, block, key, overwrites)
    if plan.is_lent or pending.spans:
        pending.begin_write(view_of(target), overwrites)
    plan.compiled.launch(pack_key(*key) + words, length, target, arguments)
    if block and type(target) is View and type(target.owner) is GatheredLender:
        target.owner.write_back()


def prepare(
    program: Program,
    target: Array,
    block: Block | None = None,
    first: int = 0,
    may_be_elastic: bool = True,
) -> PreparedCall:
    """Check, plan and compile a call, and make its operands safe to read, but write nothing.

    `first` is the position of the target's first element. It is worked out if there is a block.
    """
    if block:
        program, first = _program_for_block(program, target.shape, block)
    # With `...` for the key, the finder never runs the call.
    found = _finder()(program, target, first, ..., True, may_be_elastic)
    return _finish_preparing(program, target, first, *found)


def _finish_preparing(
    program: Program,
    target: Array,
    first: int,
    plan_name: Any,
    class_name: Any,
    plan: Plan | None,
    words: bytes,
    length: int,
) -> PreparedCall:
    """Make the plan if the finder found none, and make the operands safe to read.

    The parameters from `plan_name` on are what the finder returned.
    """
    if plan is None:
        plan = _new_plan(program, view_of(target), first, length, class_name is not None)
        _cache_plan(plan_name, plan)
        if elastic := plan.compiled.elastic:
            short = None if _reads_lent_memory(program) else elastic.short
            _cache_plan(class_name, Plan(short, elastic, plan.is_lent))
    if plan.is_lent or pending.spans:
        for argument in program.arguments:
            if type(argument) in ARRAY_TYPES:
                pending.begin_read(view_of(array_in(argument)))
    if plan.to_copy:
        safe = with_copies(program.arguments, plan.to_copy, view_of(target).device)
        return prepare(replace(program, arguments=safe), target, None, first)
    return plan, words, length, program.arguments


def _cache_plan(plan_name: Any, plan: Plan) -> None:
    if len(plans) >= _MOST_PLANS:
        # If the oldest were dropped, a loop over slightly too many plans would always miss.
        for dropped in list(plans)[::_DROPPED_SHARE]:
            plans.pop(dropped, None)
    plans[plan_name] = plan


def _reads_lent_memory(program: Program) -> bool:
    return any(isinstance(view_of(x).owner, Lender) for x in arrays_in(program.arguments))


def cut_and_check(program: Program, shape: Shape, block: Block | None) -> tuple[Any, ...]:
    """Return the arguments, with each operand cut down to the part that the target reads.

    The program's own check, if it has one, is run on them.
    """
    arguments = list(program.arguments)
    for number, argument in enumerate(arguments):
        if type(argument) in ARRAY_TYPES and type(argument) is not Table:
            part = broadcast_to_block(view_of(array_in(argument)), shape, block)
            arguments[number] = with_array(argument, part)
    if program.check:
        program.check(*arguments)
    return tuple(arguments)


def _program_for_block(program: Program, shape: Shape, block: Block) -> tuple[Program, int]:
    """Return the program for the block alone, and the position of the block's first element."""
    strides = program.position_strides or dense_strides(block.global_shape, 1)
    positions = None if has_layout(shape, strides, 1, ROW_MAJOR) else strides
    mirror = program.mirror if shape == block.global_shape else None
    first = sum(map(operator.mul, block.offset, strides))
    return Program(program.formula, cut_and_check(program, shape, block), positions, mirror), first


def _new_plan(program: Program, target: View, first: int, length: int, has_class: bool) -> Plan:
    """Check a call's arrays, and have the back end plan and compile it.

    `length` is 0 unless the call is flat. `has_class` says whether the finder has named a class of
    geometries for the call, under which an elastic plan could be found again.
    """
    check_target(target)
    is_flat = length > 0
    planned_target = _as_flat(target, length) if is_flat else target
    types, operands, to_copy, shift = _examine_arguments(program, target, planned_target, length)

    reads_lent = _reads_lent_memory(program)
    is_lent = reads_lent or isinstance(target.owner, Lender)
    positions = program.position_strides or dense_strides(planned_target.shape, 1)
    job = Map(
        program.formula,
        types,
        planned_target.dtype,
        planned_target.shape,
        (planned_target.strides, positions, *[view.strides for view in operands]),
        program.mirror,
        shift,
        is_flat,
        has_class,
    )
    is_empty = not planned_target.size
    if to_copy or is_empty:
        record(job.formula, job.arguments, job.dtype, False)  # refuses a cast that cannot be made
        does_nothing = Compiled(lambda *call: None)
        return Plan(None, does_nothing, is_lent, () if is_empty else to_copy)
    for view in (planned_target, *operands):
        check_aligned(view)
    starts = (target.address, first, *[view.address for view in operands])
    with forks.compile_lock:
        compiled = backend_for(target.device).prepare(job, target.device, starts)
    return Plan(None if reads_lent else compiled.short, compiled, is_lent)


class _ExaminedArguments(NamedTuple):
    types: tuple[ArgumentType, ...]
    operands: list[View]  # broadcast to the target, or flat if the call is
    to_copy: tuple[int, ...]  # the arguments that cannot be read where they are
    shift: int | None  # as in `Map`


def _examine_arguments(
    program: Program, target: View, planned_target: View, length: int
) -> _ExaminedArguments:
    """Find each argument's type, and whether each array is safe to read as the target is written.

    If `length` is not 0 the call is flat, and `planned_target` is the target's flat form.
    """
    types: list[ArgumentType] = []
    operands: list[View] = []
    to_copy: list[int] = []
    shift = None
    for number, argument in enumerate(program.arguments):
        if type(argument) not in ARRAY_TYPES:
            types.append(program.formula.type_of(argument))
            continue
        array = array_in(argument)
        source = view_of(array)
        is_safe = source.device == target.device
        if type(argument) is Table:
            types.append(int)  # the formula gets its address
        else:
            operand = argument if type(argument) is Operand else Operand(array)
            types.append(OperandType(source.dtype, operand.dtype, operand.is_anchor))
            source = broadcast_to_block(source, target.shape, None)
            planned_source = source
            if length:
                planned_source = _as_flat(source, length, moves=array.shape == target.shape)
            operands.append(planned_source)
            if not operand.is_anchor and share_bytes(target, source):
                # Any formula may read the target itself, but only a copy may read it shifted.
                shift = shift_between(planned_target, planned_source)
                is_safe = shift == 0 or (shift is not None and program.formula == COPY)
        if not is_safe:
            to_copy.append(number)
    return _ExaminedArguments(tuple(types), operands, tuple(to_copy), shift)


def _as_flat(view: View, length: int, moves: bool = True) -> View:
    """Return the one-axis view that stands for an array in a flat plan.

    `moves` is false for a single element that is broadcast. The view has at least two elements,
    since with only one the planner could not tell which operands move.
    """
    stride = view.dtype.itemsize if moves else 0
    return view.restrided((max(length, 2),), (stride,))


def with_copies(
    arguments: tuple[Any, ...], numbers: Container[int], device: Device
) -> tuple[Any, ...]:
    """Return the arguments, with the arrays at these indices replaced by copies on the device."""
    return tuple(
        with_array(x, copied(view_of(array_in(x)), device)) if number in numbers else x
        for number, x in enumerate(arguments)
    )


def copy_view(dst: Array, src: Array) -> None:
    """Broadcast and cast `src` into `dst`, on any devices, as if `src` were read first.

    If `dst` is a gathered view, it is written back.
    """
    if dst.device == src.device:
        run(Program(COPY, (src,)), dst)
    else:
        transfer(view_of(dst), view_of(src), copy_view)
    if type(dst) is View and type(dst.owner) is GatheredLender:
        dst.owner.write_back()  # `run` was given no block, so it has not done this


def copied(view: View, device: Device, dtype: DType | None = None) -> View:
    """Return a copy on a device. Axes that are broadcast stay so, and take no memory."""
    distinct = unbroadcast(view)
    copy = allocate(distinct.shape, native(view.dtype) if dtype is None else dtype, device=device)
    copy_view(copy, distinct)
    return broadcast_to_block(copy, view.shape, None)


@entry
def converted(
    src: View, dtype: DType | None = None, layout: Layout = ROW_MAJOR, device: Device | None = None
) -> View:
    """Return a dense copy, which by default has the source's dtype and device."""
    dtype = native(src.dtype) if dtype is None else dtype
    check_cast(dtype, src.dtype)
    dst = allocate(src.shape, dtype, layout, device or src.device)
    copy_view(dst, src)
    return dst


def apart_from(source: Array, target: View, is_new: bool = False) -> View:
    """Return the source ready to be an anchor: on the target's device, and not overlapping it.

    It is copied only if need be. `run` cannot tell which bytes of an anchor are read, so it does
    not look for overlap itself. `is_new` says that the target is new memory, so none is possible.
    """
    view = view_of(source)
    pending.begin_read(view)
    is_usable = view.device == target.device and (is_new or not share_bytes(target, view))
    return view if is_usable else copied(view, target.device)


def copy_members(
    dst: View, src: View, places: np.ndarray, rows: int, inner: int, step: int, pitch: int
) -> bool:
    """Copy many alike arrays into a join's result on the CPU, by one plan and in compiled code.

    Return False, with nothing written, if they are so large that each is better copied by itself.
    This is one part of a larger write, so the caller has already called `pending.begin_write` for
    the whole result, and `pending.begin_read` for each member.

    `dst` and `src` have the geometry of one copy, and `dst` starts where the result does. `places`
    has a row for each member, with its address and its start along the joined axis, and a last row
    with the end. Each member takes `rows` copies, which lie `pitch` bytes apart in the result. One
    index along the joined axis is `inner` elements of a copy, and `step` bytes of the result.
    """
    count = len(places) - 1
    schedule, length = _copy_schedule(dst, src)
    if length * dst.dtype.itemsize >= _LEAST_STREAMED:
        # A flat plan is right at any length, but only one that is made for all the members
        # together knows whether they outgrow the caches.
        total = (count * rows * length,)
        schedule, _ = _copy_schedule(
            dst.restrided(total, (dst.dtype.itemsize,)), src.restrided(total, (src.dtype.itemsize,))
        )
    members = cpu_module("members")
    cost = rows * members.cost_of(schedule, length)
    if cost > _LONG_MEMBER:
        return False
    members.copy_members(
        schedule,
        count,
        cost,
        inner=inner,
        itemsize=src.dtype.itemsize,
        rows=rows,
        places=address_of(places),
        target=dst.address,
        target_step=step,
        target_pitch=pitch,
    )
    return True


def _copy_schedule(dst: View, src: View) -> tuple[Any, int]:
    """Return the CPU's schedule for a copy, and the copy's length if it is flat, or else 0."""
    # Only the geometry matters, so the source gets an address that cannot overlap the target.
    far_source = View(-(2**62), src.shape, src.strides, src.dtype, None)
    plan, _, length, _ = prepare(Program(COPY, (far_source,)), dst, may_be_elastic=False)
    [schedule] = plan.compiled.schedules
    return schedule, length
