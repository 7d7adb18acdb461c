"""Ready models for :class:`~sklearn_probreg.NonlinearRegressor`, which need no ``p0``."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft
from scipy.optimize import least_squares
from scipy.special import expit

from ._core.common import Array
from ._interface.parameters import check_count

__all__ = ["Logistic", "Sinusoids"]

_PEAKS_TRIED = 5
_MAX_CELLS = 2**21
_START_ROWS = 2000


@dataclass(frozen=True)
class Logistic:
    """One sigmoid unit: ``offset + height / (1 + exp(-rate * (x - midpoint)))``.

    The start has a positive ``rate``, so a falling curve has a negative ``height``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_probreg import NonlinearRegressor
    >>> from sklearn_probreg.curves import Logistic
    >>> years = np.arange(1990.0, 2030)
    >>> y = 5 + 80 / (1 + np.exp(-0.4 * (years - 2012))) + 0.01 * np.sin(years)
    >>> NonlinearRegressor(Logistic()).fit(years[:, None], y).params_.round(1).tolist()
    [5.0, 80.0, 0.4, 2012.0]
    """

    def __call__(
        self, x: Array, offset: float, height: float, rate: float, midpoint: float
    ) -> Array:
        return offset + height * expit(rate * (x - midpoint))

    def jacobian(
        self, x: Array, offset: float, height: float, rate: float, midpoint: float
    ) -> Array:
        """The derivatives, of shape (n_samples, 4)."""
        unit = expit(rate * (x - midpoint))
        slope = height * unit * expit(rate * (midpoint - x))
        return np.column_stack([np.ones_like(x), unit, slope * (x - midpoint), -slope * rate])

    def start(self, x: Array, y: Array, weight: Array) -> Array:
        """The best of a grid of rates and midpoints, with the rest by least squares."""
        span = _span(x, self)
        rows = np.argsort(x)[:: len(x) // _START_ROWS + 1]
        x, y, share = x[rows], y[rows], weight[rows] / weight[rows].sum()
        midpoints = np.append(
            np.quantile(x, np.linspace(0, 1, 15)), np.linspace(x[0], x[-1], 15)
        )
        rates, midpoints = np.array(list(product(2.0 ** np.arange(1, 9) / span, midpoints))).T
        units = expit(rates[:, None] * (x - midpoints[:, None]))
        centred = units - (units @ share)[:, None]
        covariances = centred @ (share * (y - share @ y))
        heights = covariances / (centred**2 @ share + 1e-12)
        best = (heights * covariances).argmax()
        offset = share @ (y - heights[best] * units[best])
        return np.array([offset, heights[best], rates[best], midpoints[best]])


@dataclass(frozen=True)
class Sinusoids:
    """``offset + sum(amplitude * sin(2 * pi * frequency * x + phase))``.

    The parameters are ``offset``, then ``amplitude``, ``frequency`` and ``phase`` for
    each sinusoid, from the lowest frequency up. The start comes from periodograms,
    which reach half a cycle for each median gap between the values of ``x``.

    Parameters
    ----------
    n_components : int, default=1
        The number of sinusoids.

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

    n_components: int = 1

    def __post_init__(self) -> None:
        check_count(self.n_components, "n_components", 1)

    @property
    def __signature__(self) -> inspect.Signature:
        kinds = ("amplitude", "frequency", "phase")
        numbers = range(1, self.n_components + 1)
        names = ["x", "offset", *(f"{kind}{i}" for i in numbers for kind in kinds)]
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __call__(self, x: Array, offset: float, *waves: float) -> Array:
        amplitudes, angles = _amplitudes_and_angles(x, waves)
        return offset + np.sin(angles) @ amplitudes

    def jacobian(self, x: Array, offset: float, *waves: float) -> Array:
        """The derivatives, of shape (n_samples, 1 + 3 * n_components)."""
        amplitudes, angles = _amplitudes_and_angles(x, waves)
        turning = amplitudes * np.cos(angles)
        each = np.stack([np.sin(angles), turning * (2 * np.pi * x[:, None]), turning], axis=2)
        return np.column_stack([np.ones_like(x), each.reshape(len(x), -1)])

    def start(self, x: Array, y: Array, weight: Array) -> Array:
        """Add the best peak of the residuals' periodogram, refine all, and repeat."""
        span, center = _span(x, self), (x.min() + x.max()) / 2
        time, root = (x - center) / span, np.sqrt(weight / weight.sum())
        level = y - root**2 @ y
        size = float(np.linalg.norm(root * level)) or 1.0

        def fit(cycles: Array) -> tuple[Array, Array]:
            angles = 2 * np.pi * np.outer(time, cycles)
            design = np.column_stack([np.ones_like(time), np.sin(angles), np.cos(angles)])
            design *= root[:, None]
            coef = np.linalg.lstsq(design, root * level, rcond=1e-6)[0]
            return coef, (root * level - design @ coef) / size

        cycles = np.zeros(0)
        for _ in range(self.n_components):
            cycles = _add_frequency(cycles, _peaks(time, root * fit(cycles)[1]), fit)
        cycles = np.sort(np.abs(cycles))
        (offset,), sines, cosines = np.split(fit(cycles)[0], [1, 1 + len(cycles)])
        phases = np.arctan2(cosines, sines) - 2 * np.pi * cycles * center / span
        waves = [np.hypot(sines, cosines), cycles / span, np.angle(np.exp(1j * phases))]
        return np.append(offset + root**2 @ y, np.transpose(waves))


def _span(x: Array, curve: object) -> float:
    if x.ndim != 1 or not np.ptp(x):
        raise ValueError(
            f"{type(curve).__name__} needs X to have one column, and more than 1 sample "
            "value in it."
        )
    return float(np.ptp(x))


def _amplitudes_and_angles(x: Array, waves: tuple[float, ...]) -> tuple[Array, Array]:
    amplitudes, frequencies, phases = np.reshape(waves, (-1, 3)).T
    return amplitudes, 2 * np.pi * np.outer(x, frequencies) + phases


def _peaks(time: Array, values: Array) -> Array:
    """The periodogram's highest peaks, in cycles a span, by an FFT on a fine grid."""
    gap = max(float(np.median(np.diff(np.unique(time)))), 8 / _MAX_CELLS)
    cells = np.rint((time + 0.5) * 8 / gap).astype(int)
    size = fft.next_fast_len(6 * (cells.max() + 1), real=True)
    power = np.abs(fft.rfft(np.bincount(cells, values), size)[: size // 16 + 1])
    padded = np.concatenate([power, [0.0]])
    peaks = np.flatnonzero((padded[1:-1] >= padded[:-2]) & (padded[1:-1] >= padded[2:])) + 1
    highest = peaks[np.argsort(-power[peaks])[:_PEAKS_TRIED]] if len(peaks) else np.ones(1)
    return highest * 8 / (gap * size)


def _add_frequency(
    cycles: Array, peaks: Array, fit: Callable[[Array], tuple[Array, Array]]
) -> Array:
    best = min(
        (np.append(cycles, peak) for peak in peaks), key=lambda c: np.linalg.norm(fit(c)[1])
    )
    shift = least_squares(lambda shift: fit(best + shift)[1], 0 * best, bounds=(-1, 1)).x
    return best + shift
