"""Periodic curves of unknown frequency, and the periodograms that find their start.

The search rescales time to run from -1/2 to 1/2, so that a frequency counts cycles.
"""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import fft

from .._core.common import Array
from .._core.nonlinear.problem import no_bounds
from .._interface.parameters import check_array_of
from .base import SumOfComponents, as_jacobian
from .search import Layout, Search, Trial

_FALSE_ALARM = 0.01
_ALIAS_NATS = 5  # A faster alias must fit better than the slowest one by this many nats.
# A periodogram misjudges less than about one cycle, so these are always tried.
_SLOW_CYCLES = (0.25, 0.5, 1.0)
# These are median absolute deviations, of which a sinusoid reaches 1.4.
_OUTLIER_DEVIATIONS = 4

MAX_CYCLES = 2**19  # The widest band that one search covers.
# Uneven times can tell frequencies apart far past half a cycle per median gap. By default
# the search goes this many times further, if that is not too many cycles.
_PAST_NYQUIST, _PAST_NYQUIST_CYCLES = 10, 20_000
# Where the sampling's own amplitude spectrum passes these, a frequency has an alias.
CLOSE_ALIAS, EXACT_ALIAS = 0.95, 0.9999
_CELLS_PER_CYCLE, _POINTS_PER_CYCLE = 4, 6
_PEAKS = 8


@dataclass(frozen=True)
class Sinusoids(SumOfComponents):
    """``offset + sum(amplitude * sin(2 * pi * frequency * x + phase))``.

    The parameters are ``offset``, then ``amplitude1``, ``frequency1``, ``phase1`` and so on,
    from the lowest frequency up. The start comes from periodograms. It warns of a sinusoid
    that noise alone would match in over 1% of data sets, given the range that was searched.

    Parameters
    ----------
    n_components : int, default=1
        The number of sinusoids.
    frequency_range : pair of float, default=None
        The lowest and highest frequency, in cycles per unit of ``x``. By default the search
        reaches five cycles per median gap between the values of ``x``, but stops at half a
        cycle per step of a grid on which they all lie. Past 20,000 cycles over the data it
        reaches only half a cycle per median gap. No search spans over 524,288 cycles.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import Sinusoids
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 50, 200)
    >>> y = np.sin(2 * np.pi * 0.3 * x) + 2 * np.cos(2 * np.pi * 0.7 * x)
    >>> model = NonlinearRegressor(Sinusoids(2)).fit(x[:, None], y + rng.normal(0, 0.1, 200))
    >>> model.params_[2::3].round(2)
    array([0.3, 0.7])
    """

    frequency_range: tuple[float, float] | None = None

    _layout = Layout(("offset",), ("amplitude",), ("frequency", "phase"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frequency_range is not None:
            low, high = check_array_of(self.frequency_range, "frequency_range", (2,))
            if not 0 <= low < high:
                raise ValueError(
                    "frequency_range must be (low, high), with 0 <= low < high, not "
                    f"{self.frequency_range!r}."
                )

    def __call__(self, x: Array, offset: float, *params: float) -> Array:
        waves = (a * np.sin(2 * np.pi * (x * f) + phase) for a, f, phase in self._each(params))
        return np.asarray(sum(waves, offset))

    def jacobian(self, x: Array, offset: float, *params: float) -> Array:
        """The derivatives, of shape (n_samples, 1 + 3 * n_components)."""
        columns: list[Array | float] = [1]
        for amplitude, frequency, phase in self._each(params):
            angle = 2 * np.pi * (x * frequency) + phase
            by_phase = amplitude * np.cos(angle)
            columns += [np.sin(angle), by_phase * (2 * np.pi * x), by_phase]
        return as_jacobian(x, columns)

    def limits(self) -> Array:
        """The bounds that the curve itself sets, of shape (2, n_params)."""
        limits = super().limits()
        if self.frequency_range is not None:
            limits[:, 2::3] = np.reshape(self.frequency_range, (2, 1))
        return limits

    def _without_outliers(self, y: Array) -> Array:
        """Clip the outliers.

        Neighbours may be cycles apart, so a running median would not do.
        """
        middle = np.median(y)
        reach = _OUTLIER_DEVIATIONS * np.median(np.abs(y - middle)) or np.inf
        return y.clip(middle - reach, middle + reach)

    def _search(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        params, search, best = self._search_waves(x, y, weight, bounds)
        _warn_of_false_alarms(search, best, params[2::3])
        return params

    def _search_again(self, x: Array, y: Array, weight: Array, bounds: Array) -> Array:
        return self._search_waves(x, y, weight, bounds)[0]

    def _search_waves(
        self, x: Array, y: Array, weight: Array, bounds: Array
    ) -> tuple[Array, Search, Trial]:
        """Return the parameters, with the search over sines and cosines and its best trial."""
        span, center = x[-1] - x[0], (x[0] + x[-1]) / 2
        time = (x - center) / span

        def search_up_to(alias: float) -> Search:
            wave_bounds = no_bounds(bounds.shape[1])
            wave_bounds[:, 0] = bounds[:, 0]
            wave_bounds[:, 3::3] = _bands(time, bounds[:, 2::3] * span, alias)
            return Search(_Waves(), time, y, weight, wave_bounds)

        search, wider = search_up_to(CLOSE_ALIAS), search_up_to(EXACT_ALIAS)
        best = search.best()
        if (wider.bounds[1] > search.bounds[1] + 1).any():  # The times are only near a grid.
            rival, dof = wider.best(), max(len(x) - bounds.shape[1], 1)
            if rival.squares < best.squares * math.exp(-2 * _ALIAS_NATS / dof):
                search, best = wider, rival
        sines, cosines, cycles = best.params[1:].reshape(-1, 3).T
        frequencies = (cycles / span).clip(*bounds[:, 2::3])
        phases = np.arctan2(cosines, sines) - 2 * np.pi * frequencies * center
        waves = np.transpose([np.hypot(sines, cosines), frequencies, phases])
        waves = _within(waves, *bounds[:, 1:].reshape(2, -1, 3))
        return np.append(best.params[0], waves), search, best


def _within(waves: Array, low: Array, high: Array) -> Array:
    """Return each wave, or its negative half a turn on, whichever its bounds allow."""
    twins = np.array([waves, waves * [-1, 1, 1] + [0, 0, np.pi]])
    lowest = np.maximum(low[:, 2], np.minimum(high[:, 2], np.pi) - 2 * np.pi)
    # A phase that its bounds exclude is measured from the nearer end.
    lowest -= np.maximum(2 * np.pi - (high - low)[:, 2], 0) / 2
    twins[..., 2] = lowest + (twins[..., 2] - lowest) % (2 * np.pi)
    misses = np.abs(twins - twins.clip(low, high))
    # A wrong phase costs its angle times the amplitude.
    better = (misses[..., 0] + misses[..., 2] * waves[:, 0]).argmin(axis=0)
    return twins[better, range(len(waves))]


class _Waves:
    """The same curve as sines and cosines, in which only the frequencies are not linear."""

    _layout = Layout(("offset",), ("sine", "cosine"), ("frequency",))

    def jacobian(self, x: Array, /, *params: float) -> Array:
        columns: list[Array | float] = [1]
        for a, b, frequency in np.reshape(params[1:], (-1, 3)):
            sine, cosine = self._terms(x, frequency[None])
            columns += [sine, cosine, 2 * np.pi * x * (a * cosine - b * sine)]
        return as_jacobian(x, columns)

    def _terms(self, x: Array, nonlinear: Array) -> list[Array]:
        angle = 2 * np.pi * nonlinear[0] * x
        return [np.sin(angle), np.cos(angle)]

    def _grid(self, x: Array, residuals: Array, weight: Array, bounds: Array) -> Array:
        low, high = bounds[:, 0]
        peaks = highest_peaks(x, weight * residuals, low, high)
        return np.append(peaks, [c for c in _SLOW_CYCLES if low <= c <= high])[None]


def _bands(time: Array, bounds: Array, alias: float) -> Array:
    """Return where to search for each frequency, in cycles over the data.

    Its sign has no meaning.
    """
    low, high = np.maximum(bounds[0], 0), bounds[1]
    if (high <= 0).any():
        raise ValueError("The bounds of a frequency must allow positive values.")
    if np.isinf(high).any():
        default = highest_frequency(time, alias)
        high = np.where(np.isinf(high), np.where(low < default, default, low + default), high)
    if (high - low).max() > MAX_CYCLES:
        raise ValueError(
            f"The range of frequencies spans {(high - low).max():,.0f} cycles over X, and the "
            f"limit is {MAX_CYCLES:,}. Narrow frequency_range or bounds, or give p0."
        )
    return np.array([low, high])


def _warn_of_false_alarms(search: Search, best: Trial, frequencies: Array) -> None:
    """Warn of a sinusoid that may be noise. The fit's p values ignore how many were tried."""
    share = search.root_weight**2
    variance = share @ (search.x - share @ search.x) ** 2
    dof = len(search.x) - 3 * len(frequencies)
    for component, (low, high) in enumerate(search.bounds[:, 3::3].T):
        without = search.with_only(best.params, [c for c in best.components if c != component])
        unexplained = best.squares / without.squares if without.squares else 1.0
        chance = false_alarm(unexplained, dof, high - low, variance)
        if low < high and chance > _FALSE_ALARM:
            warnings.warn(
                f"The sinusoid of frequency {frequencies[component]:.6g} may be noise: over "
                f"the range searched, noise alone fits as well in about {chance:.0%} of data "
                "sets. Its errors and p values ignore that search. Narrow frequency_range, or "
                "use fewer components.",
                stacklevel=7,
            )


def _spectrum(time: Array, values: Array, low: float, high: float) -> tuple[Array, Array]:
    """Return frequencies across the band, and the size of the values' Fourier sum at each.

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


def highest_frequency(time: Array, alias: float) -> float:
    """Return the default end of the search.

    It stops where the times, on a lattice, would alias.
    """
    distinct = np.unique(time)
    nyquist = 0.5 / float(np.median(np.diff(distinct)))
    highest = min(_PAST_NYQUIST * nyquist, _PAST_NYQUIST_CYCLES)
    if highest <= nyquist:
        return min(nyquist, MAX_CYCLES)
    frequencies, sizes = _spectrum(distinct, np.ones(len(distinct)), nyquist, 2 * highest)
    peaks = _local_maxima(sizes)
    high = peaks[sizes[peaks] > 0.8 * alias]  # Rounding the times lowers the peaks.
    for peak in frequencies[high[:_PEAKS]]:
        near = peak + np.linspace(-0.5, 0.5, 17) / _POINTS_PER_CYCLE
        exact = np.abs(np.exp(2j * np.pi * np.outer(near, distinct)).mean(axis=1))
        if exact.max() > alias:
            return float(near[exact.argmax()]) / 2
    return highest


def false_alarm(unexplained: float, dof: float, cycles: float, time_variance: float) -> float:
    """Return the chance that noise alone gives as high a peak, somewhere in a band of `cycles`.

    `unexplained` is the share of the squares that the peak leaves, on `dof` degrees of
    freedom. This is the bound of Baluev (2008), for a learned variance.
    """
    if dof < 1 or not unexplained < 1:
        return 1.0
    at_one_frequency = unexplained ** (dof / 2)
    bandwidth = cycles * math.sqrt(4 * math.pi * time_variance)
    crossings = unexplained ** ((dof - 1) / 2) * math.sqrt((dof + 2) * (1 - unexplained) / 2)
    return 1 - (1 - at_one_frequency) * math.exp(-bandwidth * crossings)
