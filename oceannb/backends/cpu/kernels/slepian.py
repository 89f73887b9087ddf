"""The two recurrences of `windows/slepian.py`, which explains the chain of springs."""

from ..structs import Reals
from .pointers import stack_room

_TRIALS = 16  # eigenvalues tried in one pass: they share vector registers and hide the divisions
_reserve_trials = stack_room(Reals, _TRIALS)


class Bracket:
    """The search for one mode, whose eigenvalue lies between `low` and `high`."""

    low: float
    high: float
    well: float  # the steepness of the parabolic well


def narrow_bracket(bracket: Bracket, length: int, order: int) -> None:
    """Narrow a bracket, by Sturm's count of the modes of one parity below each trial eigenvalue."""
    low, high, well = bracket.low, bracket.high, bracket.well
    is_odd_mode, half = order % 2, length // 2
    trials = _reserve_trials()
    passed = _reserve_trials()  # the stiffness that the chain so far passes on to the next link
    below = _reserve_trials()  # the count of negative pivots
    for j in range(_TRIALS):
        trials[j] = low + (high - low) * (j + 1) / (_TRIALS + 1)
        passed[j] = 0.0
        below[j] = 0.0
    for i in range(half):
        depth = well * ((length - 1) / 2 - i) ** 2
        spring = (i + 1) * (length - 1.0 - i) / 2
        if i == half - 1 and length % 2 == 0:
            spring *= 2 * is_odd_mode  # the middle spring is slack, or fixed at its midpoint
        for j in range(_TRIALS):
            load = depth - trials[j] + passed[j]
            pivot = spring + load
            pivot = pivot if pivot != 0 else -1e-16 * (spring + 1)
            below[j] += 1.0 if pivot < 0 else 0.0
            passed[j] = spring * load / pivot
    for j in range(_TRIALS):
        trial, modes = trials[j], below[j]
        if length % 2 and not is_odd_mode and 2 * passed[j] <= trial:  # the centre's own pivot
            modes += 1
        if modes > order // 2:
            bracket.high = trial
            return
        bracket.low = trial


def shoot(bracket: Bracket, length: int, out: Reals) -> None:
    """Write half of the mode, from the end to the centre: that way it grows, and errors do not."""
    eigenvalue, well = bracket.high, bracket.well
    height, force = 1.0, 0.0
    faded = 0  # the heights before this one have underflowed to 0
    out[0] = height
    for i in range((length - 1) // 2):
        force += (well * ((length - 1) / 2 - i) ** 2 - eigenvalue) * height
        height += force / ((i + 1) * (length - 1.0 - i) / 2)
        if abs(height) > 1e100:  # everything is scaled down, before it can overflow
            height, force = height * 1e-100, force * 1e-100
            for k in range(faded, i + 1):
                out[k] *= 1e-100
            while faded < i and out[faded] == 0:
                faded += 1
        out[i + 1] = height
