"""What is added to the mean of a weighted fit whose function is too simple.

Error bars hand a fit to the quiet rows. It may then miss the noisy ones, which hold most of a
skewed target's total. The bend is a curve of the fitted value, which makes the fit a
single-index model (Ichimura, 1993). The lean is a multiple of each row's noise. The evidence
shrinks both, so they vanish where the function is right.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from ..common import Array
from ..evidence import Spectrum
from ..records import stored
from ..tolerances import DISTINCT


@stored("bend")
@dataclass(frozen=True)
class Bend:
    """The curve and its uncertainty. Both are straight between knots, and beyond them."""

    knots: Array
    at_knots: Array  # The curve, and then a root of its covariance, of shape (1 + rank, knots).

    def __call__(self, fitted: Array) -> Array:
        return _broken_lines(self.knots, self.at_knots[:1], fitted)[0]

    def root(self, fitted: Array) -> Array:
        """Return a root of the curve's covariance, of shape (rank, rows)."""
        return _broken_lines(self.knots, self.at_knots[1:], fitted)


def fit_bend(
    knots: Array, fitted: Array, errors: Array, precision: Array, dof: float
) -> Bend | None:
    """Regress a fit's errors on a curve of its fitted values, or return None if none can bend.

    Parameters
    ----------
    knots : ndarray of shape (knots,)
        Distinct quantiles of `fitted`, from the least to the greatest.
    fitted, errors, precision : ndarray of shape (rows,)
        `precision` is each row's weight in that fit.
    dof : float
        The degrees of freedom of the errors.
    """
    if len(knots) < 3:
        return None
    knots, line, curves = _terms(knots)
    rows = _broken_lines(knots, np.vstack([line, curves]), fitted) * np.sqrt(precision)
    # The fit has a level and a slope already, and its own prior for them.
    target = errors * np.sqrt(precision)
    others = np.vstack([rows[2:], target])
    slopes = np.linalg.lstsq(rows[:2].T, others.T)[0].T
    others -= slopes @ rows[:2]
    curves, design, target = curves - slopes[:-1] @ line, others[:-1], others[-1]

    squares, axes = np.linalg.eigh(design @ design.T)
    seen = squares > DISTINCT**2 * precision.sum()
    squares, axes = squares[seen], axes[:, seen]
    along = axes.T @ (design @ target)
    signals = along**2 / squares
    spectrum = Spectrum(squares, signals, max(target @ target - signals.sum(), 0), dof)
    prior_var, noise_var = spectrum.learn(None, None, centred=False)
    if not prior_var:
        return None
    precisions, directions = squares + noise_var / prior_var, axes.T @ curves
    curve = (along / precisions) @ directions
    root = np.sqrt(noise_var / precisions)[:, None] * directions
    return Bend(knots, np.vstack([curve, root]))


def fit_lean(errors: Array, sigma: Array, weight: Array, own_weight: Array) -> float:
    """Return the multiple of `sigma` that makes up the errors' total, less chance's part.

    It is the ratio estimator, shrunk by the variance that the evidence gives one coefficient.
    """
    total, variance = weight @ errors, (weight * own_weight) @ errors**2
    return float((total - variance / total) / (weight @ sigma)) if total**2 > variance else 0.0


def _terms(knots: Array) -> tuple[Array, Array, Array]:
    """Return the knots with one more at each end, and the terms of a line and of curves there.

    The curves are a cubic in the rank, and a hinge at each end. Only the hinges go on beyond.
    """
    tenth, span = len(knots) // 10 + 1, knots[-1] - knots[0]
    ranks = np.pad(np.linspace(-1, 1, len(knots)), 1, mode="edge")
    knots = np.concatenate([knots[:1] - span, knots, knots[-1:] + span])
    value = (knots - knots[1:-1].mean()) / knots[1:-1].std()
    hinges = np.maximum([value[1 + tenth] - value, value - value[-2 - tenth]], 0)
    curves = np.vstack([legvander(ranks, 3).T[1:], hinges])
    return knots, np.array([np.ones(len(knots)), value]), curves


def _broken_lines(knots: Array, at_knots: Array, x: Array) -> Array:
    """Interpolate each row of `at_knots`, and continue its first and last pieces."""
    piece = np.searchsorted(knots[1:-1], x)
    slopes = np.diff(at_knots) / np.diff(knots)
    return at_knots.take(piece, axis=1) + slopes.take(piece, axis=1) * (x - knots[piece])
