"""The kinds of call from one kernel to another, whose address comes first.

An exception from a user's function passes through them.
"""

from typing import Any

from numba import types

from ....core.dtypes import bool_, int64
from ....formulas.values import Value
from ... import numba_internals
from ...machine import Machine, traced
from .compiler import signature


def _call(machine: Machine, kernel: Value, *arguments: Value) -> Any:
    given = [value.ir for value in arguments]
    return numba_internals.emit_call_by_address(
        machine.context, machine.builder, kernel.ir, signature(len(given)), given
    )


def _call_raising(machine: Machine, kernel: Value, *arguments: Value) -> None:
    status = _call(machine, kernel, *arguments)
    numba_internals.emit_raise_if_failed(machine.context, machine.builder, status)


@traced()
def call_worker(machine: Machine, worker: Value, work: Value, seat: Value) -> None:
    """Take chunks of a `claims.Work` until none is left."""
    _call(machine, worker, work, seat)


@traced()
def call_driver(
    machine: Machine, driver: Value, worker: Value, work: Value, threads: Value
) -> None:
    """Have each of TBB's threads call the worker."""
    _call(machine, driver, worker, work, threads)


@traced()
def call_walker(
    machine: Machine, walker: Value, walk: Value, words: Value, first: Value, stop: Value
) -> None:
    """Walk the tiles from `first` to `stop`."""
    _call_raising(machine, walker, walk, words, first, stop)


@traced(types.boolean)
def kernel_fails(machine: Machine, kernel: Value, kept: Value, *arguments: Value) -> Value:
    """An exception goes into the two words at `kept`."""
    status = _call(machine, kernel, *[x.to(int64) for x in arguments])
    numba_internals.emit_keep_failure(machine.builder, status, kept.ir)
    return Value(machine, numba_internals.emit_failed(status), bool_)


@traced()
def call_step(
    machine: Machine,
    kernel: Value,
    table: Value,
    starts: Value,
    words: Value,
    length: Value,
    rows: Value,
) -> None:
    """Do `rows` rows of `length` elements.

    `table` holds what the plan tells this kernel, `starts` the address in each of the step's
    slots, and `words` the values of the call.
    """
    _call_raising(machine, kernel, table, starts, words, length, rows)


@traced()
def raise_kept(machine: Machine, code: Value, details: Value) -> None:
    numba_internals.emit_raise_kept(machine.context, machine.builder, code.ir, details.ir)
