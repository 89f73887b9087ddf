"""Estimates how long a walk takes."""

import math
from collections.abc import Sequence

from ...formulas.graph import Graph
from .row_steps import LONG_ROW_BYTES
from .step_kinds import Access, Light
from .walks import Step

_NANOSECONDS_PER_BYTE, _NANOSECONDS_PER_OPERATION = 0.04, 0.007
_NANOSECONDS_PER_ROW, _NANOSECONDS_PER_STRIDE = 1, 0.4


def estimate_nanoseconds(
    graph: Graph, sizes: Sequence[int], size: float, steps: Sequence[Step]
) -> float:
    kernels = [step.kernel for step in steps if not step.once]
    lights = [kernel for kernel in kernels if isinstance(kernel, Light)]
    row = math.prod(sizes) if any(any(light.periods) for light in lights) else sizes[0]
    passes = len(kernels) + (row * size < LONG_ROW_BYTES)
    costs = [size * passes * _NANOSECONDS_PER_BYTE]
    if graph.operands or graph.uses_position:
        costs.append(graph.work * _NANOSECONDS_PER_OPERATION)
    if any(Access.STRIDED in light.accesses for light in lights):
        costs.append(_NANOSECONDS_PER_STRIDE)
    return math.prod(sizes) * (max(costs) + _NANOSECONDS_PER_ROW / row)
