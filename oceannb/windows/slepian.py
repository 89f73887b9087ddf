"""Computes one discrete prolate spheroidal sequence, or *taper*, in time linear in its length.

The sequences are the eigenvectors of Slepian's tridiagonal matrix. Shifted, that matrix is a chain
of springs of stiffness (i + 1)(M - 1 - i) / 2 in a parabolic well, and taper k is its k-th mode.
Working with the springs' forces avoids the cancellation that the plain matrix has for large M.
The two compiled recurrences are in `backends/cpu/kernels/slepian.py`.
"""

import math

import numpy as np

from ..backends import cpu_module
from ..core.view import address_of


def write_taper(out: np.ndarray, bandwidth: float, order: int) -> None:
    """Write taper number `order` into a contiguous float64 array, with unit norm.

    The taper starts positive. `bandwidth` is NW / M.
    """
    length = out.size
    half = length // 2
    # The kernels share three numbers: two bounds on the eigenvalue, and the well's steepness.
    bracket = np.array([0, length * length / 2 + 1, 2 * math.sin(math.pi * bandwidth) ** 2])
    load = cpu_module("loading").load
    for _ in range(100):
        before = bracket.tolist()
        load("slepian.narrow_bracket").call(address_of(bracket), length, order)
        if bracket.tolist() == before:
            break
    # Shooting from one end makes the first half. The second is its mirror image, negated if odd.
    load("slepian.shoot").call(address_of(bracket), length, address_of(out))
    if order % 2:
        out[half] = 0
    out[length - half :] = out[half - 1 :: -1] * (-1) ** order
    out /= math.sqrt(np.square(out).sum())
