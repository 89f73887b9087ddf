"""Windows that are not pointwise. They are computed on the host in float64, then copied."""

import math
from typing import Any

import numpy as np

from ..core import forks, precise
from ..engine.calls import run
from . import pointwise

DPSS_NORMS = (2, "approximate", "subsample")

# Tails underflow by design, whatever the caller has told NumPy to do about that.
_quietly = np.errstate(all="ignore")


def _mirrored(first_half: np.ndarray, length: int) -> np.ndarray:
    """Complete a symmetric window from its first half, which includes any middle sample."""
    return np.concatenate([first_half, first_half[: length // 2][::-1]])


@_quietly
def chebwin(last: int, at: float) -> np.ndarray:
    """Return the Dolph-Chebyshev window: the inverse FFT of the polynomial T_last(β·cos θ)."""
    length = last + 1
    with precise.precisely():
        acosh_peak = float(precise.acosh_of_decibels(abs(at)))  # so β = cosh(acosh_peak / last)
    theta = np.arange(length // 2 + 1) * (np.pi / length)
    # (β·cos θ - 1) / 2, formed without cancelling: β is very near 1 in a long window.
    excess = math.sinh(acosh_peak / last / 2) ** 2 * np.cos(theta) - np.sin(theta / 2) ** 2
    in_main_lobe = excess > 0
    spectrum = np.cos(2 * last * np.arcsin(np.sqrt(np.clip(-excess, 0, 1))))
    spectrum[in_main_lobe] = np.cosh(2 * last * np.arcsinh(np.sqrt(excess[in_main_lobe])))
    spectrum /= spectrum[0]
    # An even length has its centre between two samples, so the phase shifts it by half of one.
    centred = spectrum if length % 2 else spectrum * np.exp(1j * theta)
    from_centre = np.maximum(np.fft.irfft(centred, length)[: (length + 1) // 2], 0)
    return _mirrored(from_centre[::-1] / from_centre.max(), length)


@_quietly
def kaiser_bessel_derived(last: int, beta: float) -> np.ndarray:
    """Return the square root of a Kaiser window's normalised running sum, mirrored."""
    half = (last + 1) // 2
    weights = np.empty(half + 1)
    run(pointwise.kaiser(half, beta), weights)
    if not weights.any():
        # The Kaiser window is so steep that even its two middle samples underflow. They outweigh
        # all the others.
        weights[half // 2 : half // 2 + 2] = 1
    running = np.cumsum(weights)
    return _mirrored(np.sqrt(running[:-1] / running[-1]), last + 1)


def check_dpss(length: int, half_bandwidth: float, count: int) -> None:
    if not 0 < count <= length:
        raise ValueError(f"Kmax must be between 1 and M = {length}, not {count}")
    if not 0 < half_bandwidth < length / 2:
        raise ValueError(f"NW must be above 0 and below M / 2 = {length / 2}, not {half_bandwidth}")


@_quietly
def unit_tapers(length: int, half_bandwidth: float, count: int) -> np.ndarray:
    """Return the first `count` Slepian sequences as rows, with unit norm and SciPy's signs."""
    tapers = np.empty((count, length))
    with forks.compile_lock:
        from .slepian import write_taper
    for order, taper in enumerate(tapers):
        write_taper(taper, half_bandwidth / length, order)
    for taper in tapers[1::2]:
        # In SciPy, an odd taper is positive where it first exceeds its root mean square.
        first_large = np.argmax(np.square(taper) > max(1e-7, 1 / length))
        if taper[first_large] < 0:
            taper[:] = 0 - taper  # unlike -taper, this keeps a middle 0 positive
    return tapers


@_quietly
def concentrations(tapers: np.ndarray, half_bandwidth: float) -> np.ndarray:
    """Return the share of each taper's energy that lies within the band. They have unit norm."""
    length = tapers.shape[1]
    band = 2 * half_bandwidth / length
    padded = 1 << (2 * length).bit_length()
    power = np.abs(np.fft.rfft(tapers, padded)) ** 2
    autocorrelation = np.fft.irfft(power, padded)[:, :length]
    one_sided = (autocorrelation * np.sinc(band * np.arange(length))).sum(axis=1)
    two_sided = 2 * one_sided - autocorrelation[:, 0]  # lag 0 counts only once
    return np.clip(band * two_sided, 0, 1)


@_quietly
def rescaled(tapers: np.ndarray, half_bandwidth: float, norm: Any) -> np.ndarray:
    """Scale tapers so that their peak is 1, unless `norm` is 2.

    In an even length the peak lies between two samples, and `norm` says how it is estimated.
    """
    if norm == 2:
        return tapers
    length = tapers.shape[1]
    tapers = tapers / tapers.max()
    if length % 2:
        return tapers
    if norm == "approximate":
        return tapers * (length**2 / (length**2 + half_bandwidth))
    # For "subsample", the peak is the first taper's trigonometric interpolant at the centre.
    offsets = np.arange(length) - (length - 1) / 2
    dirichlet = np.sin(np.pi * offsets * (length + 1) / length) / np.sin(np.pi * offsets / length)
    return tapers * (length / (tapers[0] * dirichlet).sum())


def dpss(last: int, half_bandwidth: float) -> np.ndarray:
    """Return the first taper with a peak of 1, which is what a spec asks for."""
    tapers = unit_tapers(last + 1, half_bandwidth, count=1)
    return rescaled(tapers, half_bandwidth, "approximate")[0]
