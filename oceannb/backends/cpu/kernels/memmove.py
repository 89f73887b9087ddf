"""The kernel for long rows of bytes that stay in the caches.

The C library knows the CPU's string instructions, which write a line without first reading it.
"""

from typing import NamedTuple

from ....core.dtypes import int64
from ....formulas.values import Value
from ...machine import Machine
from ..intrinsics import WORD, copy_bytes


class Memmove(NamedTuple):
    """It has the slots and the table of a map. A row may overlap its own source."""

    def __str__(self) -> str:
        return "copy with memmove"

    def emit(
        self, machine: Machine, table: Value, starts: Value, _: Value, length: Value, rows: Value
    ) -> None:
        target, source = (machine.load(starts + slot * WORD, int64) for slot in (0, 2))
        pitch, source_pitch = (machine.load(table + (2 * k + 1) * WORD, int64) for k in (0, 2))
        with machine.range_(rows) as row:
            copy_bytes(machine, target + row * pitch, source + row * source_pitch, length)
