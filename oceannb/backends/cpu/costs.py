"""Estimates how long a walk takes, from which the schedule chooses threads and chunks."""

import math
from collections.abc import Sequence

from ...formulas.graph import Graph
from .row_steps import LONG_ROW_BYTES
from .step_kinds import Access, Light
from .walks import Step

_NANOSECONDS_PER_BYTE = 0.04  # in each pass
_NANOSECONDS_PER_OPERATION = 0.007
_NANOSECONDS_PER_STRIDED_ELEMENT = 0.4
_NANOSECONDS_PER_ROW = 1


def estimate_nanoseconds(
    graph: Graph, sizes: Sequence[int], bytes_per_element: float, steps: Sequence[Step]
) -> float:
    """Return one thread's time for a whole nest of these sizes.

    Memory traffic, arithmetic and strided access overlap, so only the slowest of them counts.
    """
    count = math.prod(sizes)
    kernels = [step.kernel for step in steps if not step.once]
    lights = [kernel for kernel in kernels if isinstance(kernel, Light)]
    is_one_row = any(any(light.periods) for light in lights)  # a periodic buffer merges the rows
    row_length = count if is_one_row else sizes[0]
    passes = len(kernels)
    if row_length * bytes_per_element < LONG_ROW_BYTES:
        passes += 1  # short rows cost about one pass more

    limits = [bytes_per_element * passes * _NANOSECONDS_PER_BYTE]
    if graph.operands or graph.uses_position:  # otherwise the value is computed only once
        limits.append(graph.work * _NANOSECONDS_PER_OPERATION)
    if any(Access.STRIDED in light.accesses for light in lights):
        limits.append(_NANOSECONDS_PER_STRIDED_ELEMENT)
    return count * (max(limits) + _NANOSECONDS_PER_ROW / row_length)
