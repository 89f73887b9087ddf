"""The layout of a step's table: the int64s that the planner writes and the step's kernel reads.

The kernels that work along rows (`Light`, `Heavy` and `Memmove`) have this table:

    for each slot:  its stride along a row, and its pitch, which is the stride between rows
    then:           the fields of `MemoryHints`

A transposer's table has the pitch of its output, and then the offset of each of the source's rows.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

TARGET_SLOT, POSITION_SLOT, FIRST_OPERAND_SLOT = range(3)
"""The order of the slots of a kernel that works along rows. Any other operands follow."""

OUTPUT_PITCH_WORD, FIRST_ROW_OFFSET_WORD = range(2)
"""The words of a transposer's table."""

_WORDS_PER_SLOT = 2
_Word = TypeVar("_Word")  # an int in the planner, and a `Value` in an emitter


class MemoryHints(NamedTuple, Generic[_Word]):
    """The last words of a row kernel's table. They affect only its speed."""

    target_prefetch_bytes: _Word  # how much to prefetch of a later row of the target
    operand_prefetch_bytes: _Word  # the same for the first operand
    least_split_bytes: _Word  # a streamed row of this length is read in several parts at once


def row_table(strides: Sequence[int], pitches: Sequence[int], hints: MemoryHints[int]) -> list[int]:
    table = [word for pair in zip(strides, pitches, strict=True) for word in pair]
    table += hints
    return table


def stride_word(slot: int) -> int:
    return _WORDS_PER_SLOT * slot


def pitch_word(slot: int) -> int:
    return _WORDS_PER_SLOT * slot + 1


def hint_words(slot_count: int) -> range:
    first = _WORDS_PER_SLOT * slot_count
    return range(first, first + len(MemoryHints._fields))


def transposer_table(output_pitch: int, row_offsets: Sequence[int]) -> list[int]:
    return [output_pitch, *row_offsets]
