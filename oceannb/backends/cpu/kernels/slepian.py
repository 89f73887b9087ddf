"""The two recurrences of `windows/slepian.py`, which explains the chain of springs."""

from ...words import WORD
from .intrinsics import peek_real, poke_real, scratch

_TRIALS = 16  # eigenvalues tried in one pass: they share vector registers and hide the divisions
_reserve_trials = scratch(_TRIALS * WORD)


def narrow_bracket(bracket: int, length: int, order: int) -> None:
    """Narrow (low, high, well) by Sturm's count of the modes of one parity below each trial."""
    low, high, well = peek_real(bracket, 0), peek_real(bracket, 1), peek_real(bracket, 2)
    odd_mode, half = order % 2, length // 2
    trials, passed, below = _reserve_trials(), _reserve_trials(), _reserve_trials()
    for j in range(_TRIALS):
        poke_real(trials, j, low + (high - low) * (j + 1) / (_TRIALS + 1))
        poke_real(passed, j, 0.0)
        poke_real(below, j, 0.0)
    for i in range(half):
        depth, spring = well * ((length - 1) / 2 - i) ** 2, (i + 1) * (length - 1.0 - i) / 2
        if i == half - 1 and length % 2 == 0:
            spring *= 2 * odd_mode  # the middle spring is slack, or fixed at its midpoint
        for j in range(_TRIALS):
            load = depth - peek_real(trials, j) + peek_real(passed, j)
            pivot = spring + load
            pivot = pivot if pivot != 0 else -1e-16 * (spring + 1)
            poke_real(below, j, peek_real(below, j) + (1.0 if pivot < 0 else 0.0))
            poke_real(passed, j, spring * load / pivot)
    for j in range(_TRIALS):
        trial, modes = peek_real(trials, j), peek_real(below, j)
        if length % 2 and not odd_mode and 2 * peek_real(passed, j) <= trial:
            modes += 1
        if modes > order // 2:
            poke_real(bracket, 1, trial)
            return
        poke_real(bracket, 0, trial)


def shoot(bracket: int, length: int, out: int) -> None:
    """From the end to the centre, the direction in which the mode grows and errors do not."""
    eigenvalue, well = peek_real(bracket, 1), peek_real(bracket, 2)
    height, force, faded = 1.0, 0.0, 0
    poke_real(out, 0, height)
    for i in range((length - 1) // 2):
        force += (well * ((length - 1) / 2 - i) ** 2 - eigenvalue) * height
        height += force / ((i + 1) * (length - 1.0 - i) / 2)
        if abs(height) > 1e100:
            height, force = height * 1e-100, force * 1e-100
            for k in range(faded, i + 1):
                poke_real(out, k, peek_real(out, k) * 1e-100)
            while faded < i and peek_real(out, faded) == 0:
                faded += 1
        poke_real(out, i + 1, height)
