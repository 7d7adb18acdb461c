"""The log of the noise's variance: its terms, and their regression on squared residuals.

The terms are a polynomial of the columns and a curve of the fitted value. The regression is
the dispersion step of a double generalised linear model (Smyth, 1989), by Fisher scoring. The
residuals are taken as Student-t, so that one outlier cannot decide a term; with infinite
degrees of freedom it would be the usual gamma regression. The slopes share one Gaussian prior.
At each step its variance maximises the evidence of the quadratic approximation, as in Schall
(1991), so terms that explain nothing are shrunk away.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import expit

from ..common import Array, Matrix, Table, or_one
from ..evidence import Spectrum, maximize
from ..records import stored
from ..rows.basis import count_terms, expand
from ..rows.blocks import block_rows, dense, fill_blocks
from ..rows.moments import ColumnMoments
from ..rows.ranges import two_valued
from ..tolerances import NEGLIGIBLE, ROUGH
from .residuals import NoiseRows, Residuals, mid_quantiles

_FAR = 10.0  # A column whose range is this many standard deviations has stray values.
_ORDERS = np.arange(1, 7)
# All terms share one prior, so their sizes say what is expected: that the noise follows
# the fitted value sooner than a column, and smoothly. The root gives a unit variance.
_VALUE_SCALE = 2.0
_RANK_SCALES = np.sqrt(2 * _ORDERS + 1) / _ORDERS**1.5

_DF = 8.0  # On real tables, anything from 4 up does about as well.
# This is one row's Fisher information about its log variance. It is constant, so one
# factorisation serves every step.
_INFORMATION = _DF / (_DF + 3) / 2
_MEAN_LOG_SQUARE = -1.27  # The mean log square of a standard normal variable.
_MOST_PRIOR_VAR = 100.0  # A term then changes the noise by a factor of 150.
_SETTLED = 0.02  # Scoring stops once no row's log variance changes by this: 1% of its noise.
_MAX_STEPS = 50
_INFORMED = 0.1  # The share of a degree of freedom with which a row's residual counts.
_OUTLIER = 5.0  # A residual this many times its row's scale is an outlier.
_HEADROOM = 3.0  # The room above the usual rows' log variance: a factor of 4.5 in the noise.
# Past these, the quadratic approximation says too little about a row to be followed.
_MOST_VARIANCE, _LEAST_SHARE = 4.0, 0.1


@stored("noise columns")
@dataclass(frozen=True)
class ColumnTerms:
    """Monomials of the standardised columns, which are clipped to their usual range."""

    degree: int
    low: Array
    high: Array
    center: Array
    scale: Array

    @classmethod
    def of(cls, X: Matrix, weight: Array, degree: int) -> ColumnTerms:
        """Standardise the columns. One of two values is scaled as if they were equally common.

        Its own spread would give a rare level a far wider prior than a common one.
        """
        if not degree:
            return cls.none()
        X = np.array(dense(X), dtype=np.float64)
        center, spread = _mean_and_spread(X, weight)
        for j in np.flatnonzero(np.ptp(X, axis=0) > _FAR * spread):
            X[:, j] = _fenced(X[:, j], weight)
            center[j], spread[j] = _mean_and_spread(X[:, j], weight)
        low, high = X.min(axis=0), X.max(axis=0)
        moments = ColumnMoments(np.ones(1), center, np.zeros(1), spread**2)
        flags = two_valued(np.array([low, high]), moments)
        scale = or_one(flags * (high - low) / 2 + (1 - flags) * spread)
        return cls(degree, low, high, center.clip(low, high), scale)

    @classmethod
    def none(cls) -> ColumnTerms:
        return cls(0, *np.empty((4, 0)))

    @property
    def n_terms(self) -> int:
        return count_terms(len(self.center), self.degree)

    def __call__(self, X: Matrix) -> Array:
        """Return the terms, of shape (terms, rows)."""
        terms = np.empty((self.n_terms, X.shape[0]))
        if self.degree:
            columns = terms[: len(self.center)]
            columns[:] = dense(X).T
            columns.clip(self.low[:, None], self.high[:, None], out=columns)
            columns -= self.center[:, None]
            columns *= 1 / self.scale[:, None]
            expand(terms, len(columns), self.degree)
        return terms


@dataclass(frozen=True)
class CurveTerms:
    """The fitted value, and Legendre polynomials of its rank, as straight between knots."""

    knots: Array
    at_knots: Array  # The terms at the knots, of shape (terms, knots).

    @classmethod
    def of(cls, knots: Array) -> CurveTerms:
        value = (knots - knots.mean()) / (knots.std() or 1.0)
        polynomials = legvander(np.linspace(-1, 1, len(knots)), _ORDERS[-1])[:, _ORDERS]
        return cls(knots, np.vstack([_VALUE_SCALE * value, (_RANK_SCALES * polynomials).T]))

    def __call__(self, fitted: Array) -> Array:
        """Return the terms, of shape (terms, rows)."""
        return np.array([np.interp(fitted, self.knots, values) for values in self.at_knots])


def _mean_and_spread(values: Array, weight: Array) -> tuple[Array, Array]:
    shares = weight / weight.sum()
    mean = shares @ values
    return mean, np.sqrt(shares @ (values - mean) ** 2)


def _fenced(column: Array, weight: Array) -> Array:
    """Clip a column at fences that lie one width of its central 90% outside that range."""
    low, high = mid_quantiles(column, weight, np.array([0.05, 0.95]))
    return column.clip(2 * low - high, 2 * high - low) if low < high else column


@stored("log variance")
@dataclass(frozen=True)
class LogVariance:
    """The log variance, relative to a typical row's.

    It stays within `bounds`, except where the fitted value is beyond the knots.
    """

    columns: ColumnTerms
    coef: Array
    knots: Array  # Fitted values of the regressor.
    curve: Array  # What is added at each of them.
    bounds: Array
    # The noise's rise for each unit of fitted value below the knots, and above them.
    growth: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def constant(cls) -> LogVariance:
        return cls(ColumnTerms.none(), np.zeros(0), np.zeros(1), np.zeros(1), np.zeros(2))

    def sigma(self, X: Table, fitted: Array) -> Array:
        """Return each row's noise, as a multiple of a typical row's."""

        def of_block(rows: slice) -> Array:
            log_variance = np.dot(self.coef, self.columns(X[rows]))
            log_variance += np.interp(fitted[rows], self.knots, self.curve)
            beyond = fitted[rows] - fitted[rows].clip(self.knots[0], self.knots[-1])
            rise = np.maximum(-self.growth[0] * beyond, self.growth[1] * beyond)
            return np.exp(log_variance.clip(*self.bounds) / 2) + rise

        step = block_rows(max(len(self.coef), X.shape[1]))
        return fill_blocks(of_block, np.empty(len(fitted)), step)


@dataclass(frozen=True)
class VarianceFit:
    """The log variance at each row, relative to a typical row's."""

    intercept: float
    coef: Array
    bounds: Array
    fitted: Array  # `intercept + coef @ terms`, clipped to the bounds.
    variances: Array  # The posterior variance of each fitted value.
    left_out: Array  # Each row's leave-one-out fitted value.


def regress_log_variance(terms: Array, residuals: Residuals) -> VarianceFit:
    """Regress the log variance on some terms.

    Parameters
    ----------
    terms : ndarray of shape (terms, rows)
        They are scaled so that one prior suits them all.
    residuals : Residuals
        None of their squares is 0.

    Returns
    -------
    fit : VarianceFit
        The coefficients, and the log variance at each row.
    """
    squares, dof = residuals.detrended_squares, residuals.dof
    rotation, information, components = _decorrelate(terms, dof)
    slopes, prior_var, log_variance = _fisher_scoring(components, information, squares, dof)
    coef = rotation @ slopes
    intercept = -float(np.average(coef @ terms, weights=dof))
    fitted = intercept + coef @ terms
    log_ratios = np.log(squares) - log_variance
    bounds = _supported_range(fitted, residuals.one_minus_leverage, log_ratios)
    fitted = fitted.clip(*bounds)

    slope_vars, level_var = 1 / (information + 1 / prior_var), 1 / (_INFORMATION * dof.sum())
    variances = np.minimum(slope_vars @ components**2 + level_var, _MOST_VARIANCE)
    # Leaving a row out is one scoring step away.
    own_dof = residuals.own_weight * residuals.one_minus_leverage
    others_share = np.maximum(1 - _INFORMATION * own_dof * variances, _LEAST_SHARE)
    influence = own_dof * _score(squares, log_variance) * variances / others_share
    return VarianceFit(intercept, coef, bounds, fitted, variances, fitted - influence)


def _supported_range(fitted: Array, one_minus_leverage: Array, log_ratios: Array) -> Array:
    """Return the range of log variances that the rows support.

    Nothing holds back the log variance of an outlier, or of a row that is fitted exactly. With
    stray values in its columns, such a row could take all the weight of the next fit. So it is
    never taken to be quieter than the other rows, and only so much noisier. `log_ratios` are
    those of each row's squared residual to its squared scale.
    """
    candidates = one_minus_leverage >= _INFORMED * one_minus_leverage.max()
    is_usual = log_ratios <= max(2 * math.log(_OUTLIER), log_ratios[candidates].min())
    informed = fitted[candidates & is_usual]
    return np.array([informed.min(), min(fitted.max(), informed.max() + _HEADROOM)])


def _fisher_scoring(
    components: Array, information: Array, squares: Array, dof: Array
) -> tuple[Array, float, Array]:
    """Return the slopes, their prior variance, and the log of each row's squared scale."""

    def cost(slopes: Array, log_variance: Array) -> float:
        return dof @ _loss(squares, log_variance) + slopes @ slopes / (2 * prior_var)

    slopes = np.zeros(len(information))
    level = np.average(np.log(squares), weights=dof) - _MEAN_LOG_SQUARE
    log_variance = np.full(len(dof), level)
    for _ in range(_MAX_STEPS):
        gradient = dof * _score(squares, log_variance)
        signals = information * slopes + components @ gradient
        prior_var = _best_prior_var(information, signals)
        step = signals / (information + 1 / prior_var) - slopes
        change = gradient.sum() / (_INFORMATION * dof.sum()) + step @ components
        before = cost(slopes, log_variance)
        while np.abs(change).max() >= _SETTLED:
            if cost(slopes + step, log_variance + change) <= before:
                break
            step, change = step / 2, change / 2
        slopes, log_variance = slopes + step, log_variance + change
        if np.abs(change).max() < _SETTLED:
            break
    return slopes, prior_var, log_variance


def _decorrelate(terms: Array, dof: Array) -> tuple[Array, Array, Array]:
    """Return the slopes' principal directions, and the information and the terms along each."""
    centred = terms - (terms @ dof / dof.sum())[:, None]
    weighted = centred * np.sqrt(_INFORMATION * dof)
    if len(terms) <= len(dof):
        information, rotation = np.linalg.eigh(weighted @ weighted.T)
    else:
        rotation, singular_values, _ = np.linalg.svd(weighted, full_matrices=False)
        information = singular_values**2
    seen = information > NEGLIGIBLE * dof.sum()
    return rotation[:, seen], information[seen], rotation[:, seen].T @ centred


def _loss(squares: Array, log_variance: Array) -> Array:
    """Return minus the Student-t log density, up to a constant."""
    misfit = np.logaddexp(0, np.log(squares / _DF) - log_variance)
    return (log_variance + (_DF + 1) * misfit) / 2


def _score(squares: Array, log_variance: Array) -> Array:
    """Return minus the slope of `_loss`. It is bounded, which limits an outlier's influence."""
    return ((_DF + 1) * expit(np.log(squares / _DF) - log_variance) - 1) / 2


def _best_prior_var(information: Array, signals: Array) -> float:
    """Maximise the evidence of the quadratic approximation, whose noise variance is 1."""
    spectrum = Spectrum(information, signals**2 / information, residual=0.0, dof=0.0)
    ends = math.log(ROUGH / (information.sum() + 1)), math.log(_MOST_PRIOR_VAR)
    return math.exp(maximize(lambda logs: spectrum.log_evidence(np.exp(logs), 1.0)[0], *ends))


def fit_log_variance(
    rows: NoiseRows, columns: ColumnTerms, residuals: Residuals
) -> tuple[LogVariance, VarianceFit]:
    """Regress the log variance on its terms. Return it as a function, and at these rows."""
    curve = CurveTerms.of(residuals.knots)
    terms = np.vstack([columns(rows.sample.X[:]), curve(residuals.fitted)])
    fit = regress_log_variance(terms, residuals)
    of_columns, of_curve = np.split(fit.coef, [columns.n_terms])
    at_knots = fit.intercept + of_curve @ curve.at_knots
    return LogVariance(columns, of_columns, curve.knots, at_knots, fit.bounds), fit


def growth_at_the_ends(residuals: Residuals, sigma: Array) -> tuple[float, float]:
    """Return how fast the noise grows with the fitted value, downward and upward.

    Each is the slope of a line, which continues noise that is proportional to the fit exactly.
    The line is through all the rows, or through that half of them if it is steeper there.
    """
    knots, weight = residuals.knots, residuals.weight
    if len(knots) < 3:
        return 0.0, 0.0
    position = (residuals.fitted - np.median(knots)) / knots.std()

    def slope(outward: Array, weight: Array) -> float:
        gaps = outward - np.average(outward, weights=weight)
        # The last term flattens the line where these rows have almost one fitted value.
        squares = weight @ gaps**2 + ROUGH * weight.sum()
        return float(weight @ (gaps * sigma) / squares / knots.std())

    down, up = (
        max(0.0, slope(x, weight), slope(x, weight * x.clip(0, 1)))
        for x in (-position, position)
    )
    return down, up
