"""One discrete prolate spheroidal sequence, in time linear in its length.

The sequences are the eigenvectors of Slepian's tridiagonal matrix. Shifted, that matrix is a chain
of springs of stiffness (i + 1)(M - 1 - i) / 2 in a parabolic well, and taper k is its k-th mode.
Working with the springs' forces avoids the cancellation that the plain matrix has for large M.
"""

import functools
import math

import numpy as np
from numba import types

from ..backends.cpu.kernels.compiler import Kernel, compile_kernel
from ..backends.cpu.kernels.intrinsics import WORD
from ..backends.machine import Machine, traced
from ..core.dtypes import float64
from ..core.view import address_of
from ..formulas.values import Value

_TRIALS = 16  # eigenvalues tried in one pass: they share vector registers and hide the divisions


@traced(types.float64)
def _get(machine: Machine, array: Value, index: Value) -> Value:
    return machine.load(array + index * WORD, float64)


@traced()
def _put(machine: Machine, array: Value, index: Value, number: Value) -> None:
    machine.store(array + index * WORD, number)


@functools.cache
def _eigenvalue_kernel() -> Kernel:
    def narrow_bracket(bracket: int, length: int, order: int) -> None:
        """Narrow (low, high, well) by Sturm's count of the modes of one parity below each trial."""
        low, high, well = _get(bracket, 0), _get(bracket, 1), _get(bracket, 2)
        odd_mode, half = order % 2, length // 2
        trials, passed, below = np.empty(_TRIALS), np.zeros(_TRIALS), np.zeros(_TRIALS)
        for j in range(_TRIALS):
            trials[j] = low + (high - low) * (j + 1) / (_TRIALS + 1)
        for i in range(half):
            depth, spring = well * ((length - 1) / 2 - i) ** 2, (i + 1) * (length - 1.0 - i) / 2
            if i == half - 1 and length % 2 == 0:
                spring *= 2 * odd_mode  # the middle spring is slack, or fixed at its midpoint
            for j in range(_TRIALS):
                load = depth - trials[j] + passed[j]
                pivot = spring + load
                pivot = pivot if pivot != 0 else -1e-16 * (spring + 1)
                below[j] += 1.0 if pivot < 0 else 0.0
                passed[j] = spring * load / pivot
        for j in range(_TRIALS):
            if length % 2 and not odd_mode and 2 * passed[j] <= trials[j]:
                below[j] += 1
            if below[j] > order // 2:
                _put(bracket, 1, trials[j])
                return
            _put(bracket, 0, trials[j])

    return compile_kernel(narrow_bracket)


@functools.cache
def _shape_kernel() -> Kernel:
    def shoot(bracket: int, length: int, out: int) -> None:
        """From the end to the centre, the direction in which the mode grows and errors do not."""
        eigenvalue, well = _get(bracket, 1), _get(bracket, 2)
        height, force, faded = 1.0, 0.0, 0
        _put(out, 0, height)
        for i in range((length - 1) // 2):
            force += (well * ((length - 1) / 2 - i) ** 2 - eigenvalue) * height
            height += force / ((i + 1) * (length - 1.0 - i) / 2)
            if abs(height) > 1e100:
                height, force = height * 1e-100, force * 1e-100
                for k in range(faded, i + 1):
                    _put(out, k, _get(out, k) * 1e-100)
                while faded < i and _get(out, faded) == 0:
                    faded += 1
            _put(out, i + 1, height)

    return compile_kernel(shoot)


def write_taper(out: np.ndarray, bandwidth: float, order: int) -> None:
    """Write a taper of unit norm that starts positive into a contiguous float64 array."""
    length, half = out.size, out.size // 2
    bracket = np.array([0, length * length / 2 + 1, 2 * math.sin(math.pi * bandwidth) ** 2])
    for _ in range(100):
        before = bracket.tolist()
        _eigenvalue_kernel().call(address_of(bracket), length, order)
        if bracket.tolist() == before:
            break
    _shape_kernel().call(address_of(bracket), length, address_of(out))
    if order % 2:
        out[half] = 0
    out[length - half :] = out[half - 1 :: -1] * (-1) ** order
    out /= math.sqrt(np.square(out).sum())
