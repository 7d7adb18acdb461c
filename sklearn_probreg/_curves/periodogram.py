"""Periodograms of uneven times, which run from -1/2 to 1/2: a frequency counts cycles."""

import math

import numpy as np
from scipy import fft

from .._core.common import Array

MAX_CYCLES = 2**19  # the widest band that one search covers
# Uneven times can tell frequencies apart far past half a cycle per median gap. By default
# the search goes this many times further, if that is not too many cycles.
_PAST_NYQUIST, _PAST_NYQUIST_CYCLES = 10, 20_000
# Where the sampling's own amplitude spectrum passes these, a frequency has a twin.
CLOSE_TWIN, EXACT_TWIN = 0.95, 0.9999
_CELLS_PER_CYCLE, _POINTS_PER_CYCLE = 4, 6
_PEAKS = 8


def _spectrum(time: Array, values: Array, low: float, high: float) -> tuple[Array, Array]:
    """Frequencies across the band, and the size of the values' Fourier sum at each.

    The band is shifted to about zero, so that the times can be rounded to a coarse grid.
    """
    middle, n_cells = (low + high) / 2, math.ceil(_CELLS_PER_CYCLE * max(high - low, 8))
    cells, angles = np.rint((time + 0.5) * n_cells).astype(np.intp), -2 * np.pi * middle * time
    sums = np.zeros(fft.next_fast_len(_POINTS_PER_CYCLE * n_cells), np.complex64)
    scaled = values / (np.abs(values).sum() or 1.0)
    sums.real[: n_cells + 1] = np.bincount(cells, scaled * np.cos(angles), n_cells + 1)
    sums.imag[: n_cells + 1] = np.bincount(cells, scaled * np.sin(angles), n_cells + 1)
    spacing = n_cells / len(sums)
    reach = int((high - low) / 2 / spacing)
    points = np.arange(-reach, reach + 1)
    return middle + spacing * points, np.abs(fft.fft(sums, overwrite_x=True)[points])


def _local_maxima(values: Array) -> Array:
    padded = np.pad(values, 1)
    return np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))


def highest_peaks(time: Array, values: Array, low: float, high: float) -> Array:
    frequencies, sizes = _spectrum(time, values, low, high)
    peaks = _local_maxima(sizes)
    return frequencies[peaks[np.argsort(-sizes[peaks], kind="stable")[:_PEAKS]]]


def highest_frequency(time: Array, twin: float) -> float:
    """The default end of the search. It stops where the times, on a lattice, would alias."""
    distinct = np.unique(time)
    nyquist = 0.5 / float(np.median(np.diff(distinct)))
    highest = min(_PAST_NYQUIST * nyquist, _PAST_NYQUIST_CYCLES)
    if highest <= nyquist:
        return min(nyquist, MAX_CYCLES)
    frequencies, sizes = _spectrum(distinct, np.ones(len(distinct)), nyquist, 2 * highest)
    peaks = _local_maxima(sizes)
    high = peaks[sizes[peaks] > 0.8 * twin]  # rounding lowers them
    for peak in frequencies[high[:_PEAKS]]:
        near = peak + np.linspace(-0.5, 0.5, 17) / _POINTS_PER_CYCLE
        exact = np.abs(np.exp(2j * np.pi * np.outer(near, distinct)).mean(axis=1))
        if exact.max() > twin:
            return float(near[exact.argmax()]) / 2
    return highest


def false_alarm(unexplained: float, dof: float, cycles: float, time_variance: float) -> float:
    """The chance that noise alone gives as high a peak, somewhere in a band of `cycles`.

    `unexplained` is the share of the squares that the peak leaves, on `dof` degrees of
    freedom. This is the bound of Baluev (2008), for a learned variance.
    """
    if dof < 1 or not unexplained < 1:
        return 1.0
    at_one_frequency = unexplained ** (dof / 2)
    bandwidth = cycles * math.sqrt(4 * math.pi * time_variance)
    crossings = unexplained ** ((dof - 1) / 2) * math.sqrt((dof + 2) * (1 - unexplained) / 2)
    return 1 - (1 - at_one_frequency) * math.exp(-bandwidth * crossings)
