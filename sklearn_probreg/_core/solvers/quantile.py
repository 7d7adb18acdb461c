"""Quantile regression, and the density of its residuals, which sets its precision.

The solver is the Frisch-Newton interior point method (Portnoy and Koenker, 1997). The density
is Powell's (1991) kernel estimate, with the bandwidth of Hall and Sheather (1988): see
Koenker, *Quantile Regression* (2005), sections 3.4 and 4.10.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import lapack

from ..common import Array, or_one
from ..linalg import column_norms
from ..tolerances import CONVERGED, EPS, NEGLIGIBLE, ROUGH, ROUNDING, TINY
from . import outliers
from .rowwise import Optimum, RowwiseFit

_MAX_STEPS = 200
_TO_BOUNDARY = 0.9995
_MAX_RESCALINGS = 100

_NORMAL_975 = 1.96  # The bandwidth is the best one for 95% intervals.
# On a few dozen rows their bandwidth spans the tails too, which understates the density.
_WIDEST = 0.25
# The rows near the fit are pooled with so many per coordinate, of a constant density.
_POOL = (2, 4)
_LEAST_SHRINKAGE = 0.05  # Less shrinkage than this is not worth gathering a row for.


def minimize_pinball(
    fit: RowwiseFit, quantile: float, start: Array, scale: float | None
) -> Optimum:
    """Find the mode of a linear fit under Laplace noise: quantile regression.

    Parameters
    ----------
    fit : RowwiseFit
        The design, of shape (size, rows), with its target, weights and penalty.
    quantile : float
        The share of the noise that lies below zero.
    start : ndarray of shape (size,)
        The coordinates `b` to start from.
    scale : float or None
        The noise's scale, or None to learn it.

    Returns
    -------
    optimum : Optimum
        The coordinates, the scale, and whether the search converged.
    """

    def best_scale(b: Array) -> float:
        residuals = fit.residuals(b)
        return 2 * float(fit.weight @ (residuals * (quantile - (residuals < 0)))) / fit.dof

    current = scale or best_scale(start)
    if not (current and fit.size):
        return Optimum(start, current, True)
    for _ in range(_MAX_RESCALINGS):
        b, converged = _clip_and_solve(fit, quantile, start, current)
        previous, current = current, scale or best_scale(b)
        # Only a prior makes the coefficients depend on the scale.
        is_settled = abs(current - previous) <= NEGLIGIBLE * previous
        if fit.penalty.is_flat or is_settled or not current:
            return Optimum(b, current, converged)
    return Optimum(b, current, False)


def _clip_and_solve(
    fit: RowwiseFit, quantile: float, start: Array, scale: float
) -> tuple[Array, bool]:
    """Solve with outliers clipped.

    That changes nothing while they stay on their side of the fit.
    """
    residuals = fit.residuals(start)
    near = outliers.clip_outliers(residuals)
    if (wild := near != residuals).any():
        clipped = replace(fit, target=np.where(wild, start @ fit.design + near, fit.target))
        b, converged = _collapse_and_solve(clipped, quantile, start, scale, CONVERGED)
        if (clipped.residuals(b)[wild] / near[wild] > 0.5).all():
            return b, converged
    return _collapse_and_solve(fit, quantile, start, scale, CONVERGED)


def _collapse_and_solve(
    fit: RowwiseFit, quantile: float, start: Array, scale: float, gap: float
) -> tuple[Array, bool]:
    """Solve by Portnoy and Koenker's preprocessing, which sums the rows far from the fit.

    Most rows are surely above or below the fit, and only their sums matter. A subsample says
    which. The answer is exact once every such row is on its side.
    """
    n_rows = len(fit.target)
    n_kept = int((len(start) * n_rows) ** (2 / 3)) + 200
    if 2 * n_kept > n_rows:
        return _frisch_newton(fit, quantile, start, scale, gap)
    b, _ = _collapse_and_solve(fit.thinned(n_kept), quantile, start, scale, ROUGH)
    residuals = fit.residuals(b)
    # A row's fitted value can move in proportion to the row's norm.
    distance = np.abs(residuals) / (column_norms(fit.design) + TINY)
    ranked = np.sort(distance[:: max(n_rows // 20_000, 1)])
    sides = np.sign(residuals) * (distance > ranked[len(ranked) * n_kept // n_rows])
    while True:
        b, converged = _frisch_newton(_collapsed(fit, sides), quantile, b, scale, gap)
        wrong = sides * fit.residuals(b) < 0
        n_wrong = np.count_nonzero(wrong)
        if not n_wrong:
            return b, converged
        if n_wrong > n_kept / 10:
            n_kept *= 2
            wrong = distance <= ranked[min(len(ranked) * n_kept // n_rows, len(ranked) - 1)]
            wrong |= n_kept >= n_rows
        sides[wrong] = 0


def _collapsed(fit: RowwiseFit, sides: Array) -> RowwiseFit:
    near = fit.rows(np.flatnonzero(sides == 0))
    sums = np.array([sides > 0, sides < 0]) * fit.weight
    return replace(
        near,
        design=np.hstack([near.design, fit.design @ sums.T]),
        target=np.append(near.target, sums @ fit.target),
        weight=np.append(near.weight, [1.0, 1.0]),
    )


def _frisch_newton(
    fit: RowwiseFit, quantile: float, start: Array, scale: float, gap: float
) -> tuple[Array, bool]:
    """Run the interior point method.

    An L1 penalty is one more row per coefficient, at the median.
    """
    penalty, n_rows = fit.penalty, len(fit.target)
    lassoed = np.flatnonzero(penalty.l1)
    quantiles = np.append(np.full(n_rows, quantile), np.full(len(lassoed), 0.5))
    if len(lassoed):
        fit = replace(
            fit,
            design=np.hstack([fit.design, np.diag(scale * penalty.l1)[:, lassoed]]),
            target=np.append(fit.target, np.zeros(len(lassoed))),
            weight=np.append(fit.weight, np.ones(len(lassoed))),
        )
    path = _CentralPath(fit, quantiles, start, scale)
    converged = path.follow(gap)
    # A row is on the fit exactly where its dual variable stays clear of both ends.
    on_fit = path.slacks.max(axis=0) < scale * path.duals.min(axis=0)
    path.b[lassoed[on_fit[n_rows:]]] = 0.0
    return path.b, converged


class _CentralPath:
    """Mehrotra's predictor and corrector.

    Each residual is `slacks[0] - slacks[1]`. The two `duals` of a row sum to 1, and
    the product of each with its slack goes to 0. Weights multiply whole rows, barrier
    included, so that a weight and a repeat follow one path, even to a tied optimum.
    """

    def __init__(self, fit: RowwiseFit, quantiles: Array, start: Array, scale: float) -> None:
        self.fit, self.quantiles, self.b = fit, quantiles, start.copy()
        self.precision = fit.penalty.precision * (scale / 2)
        self.rhs = fit.penalty.rhs * (scale / 2)
        residuals = fit.residuals(start)
        self.size = float(fit.weight @ np.abs(residuals)) or scale * fit.weight.sum()
        cushion = 0.5 * self.size / fit.weight.sum()
        self.slacks = np.maximum([residuals, -residuals], 0) + cushion
        self.duals = np.array([quantiles, 1 - quantiles])
        # This is the relative dual infeasibility.
        self.infeasibility = float(self.precision.any())

    def follow(self, tolerance: float) -> bool:
        weight = self.fit.weight
        for _ in range(_MAX_STEPS):
            gap = float(((self.slacks * self.duals) @ weight).sum())
            size = max(float((self.slacks @ weight).sum()), EPS * self.size)
            if gap <= tolerance * size and self.infeasibility <= tolerance / ROUGH:
                return True
            if not self._step(gap):
                break
        return gap <= tolerance / ROUGH * size

    def _step(self, gap: float) -> bool:
        design, weight = self.fit.design, self.fit.weight
        inverse = 1 / self.duals
        ratios = self.slacks * inverse
        scaling = 1 / (ratios[0] + ratios[1])
        rooted = design * np.sqrt(weight * scaling)
        normal = rooted @ rooted.T + self.precision
        normal.flat[:: len(normal) + 1] += ROUNDING * normal.diagonal() + TINY
        upper, failed = lapack.dpotrf(normal)
        if failed:
            return False
        residuals = self.slacks[0] - self.slacks[1]
        signs = self.quantiles - self.duals[0]
        prior_pull = self.rhs - self.precision @ self.b

        def direction(targets: Array | None) -> tuple[Array, Array, Array]:
            gaps = residuals if targets is None else residuals - targets[0] + targets[1]
            right = design @ (weight * (scaling * gaps + signs)) + prior_pull
            b = lapack.dpotrs(upper, right)[0]
            dual = scaling * (gaps - b @ design)
            duals = np.array([-dual, dual])
            slacks = -self.slacks - ratios * duals
            return b, slacks if targets is None else slacks + targets, duals

        b, slacks, duals = direction(None)
        primal, dual = self._lengths(slacks, duals * inverse)
        ahead = (self.slacks + primal * slacks) * (self.duals + dual * duals)
        centring = (float((ahead @ weight).sum()) / gap) ** 3
        target_gap = centring * gap / (2 * weight.sum())
        b, slacks, duals = direction((target_gap - slacks * duals) * inverse)
        primal, dual = self._lengths(slacks, duals * inverse)
        self.b += primal * b
        self.slacks += primal * slacks
        self.duals += dual * duals
        self.infeasibility *= 1 - dual
        return True

    def _lengths(self, slacks: Array, relative_duals: Array) -> tuple[float, float]:
        primal = _TO_BOUNDARY / max(-(slacks / self.slacks).min(), _TO_BOUNDARY)
        dual = _TO_BOUNDARY / max(-relative_duals.min(), _TO_BOUNDARY)
        return (min(primal, dual),) * 2 if self.precision.any() else (primal, dual)


def density_weighted_gram(fit: RowwiseFit, optimum: Optimum, quantile: float) -> Array:
    """Return the Gram matrix, with each row weighted by its residual's density at zero."""
    residuals = fit.residuals(optimum.b)
    on_fit = outliers.exact_rows(residuals, fit.target_size)
    residuals[on_fit] = 0.0
    weight = _without_vertex(fit, on_fit)
    if on_fit.all():
        return fit.gram * (2 * quantile * (1 - quantile) / optimum.scale)
    # On few rows, or at an extreme quantile, the window could otherwise reach a fill value.
    if outliers.may_have_outliers(residuals):
        some = slice(0, None, len(residuals) // outliers.SUBSAMPLE_ROWS + 1)
        bulk = outliers.bulk_size(residuals[some], fit.target_size, fit.weight[some])
        residuals = outliers.pulled_in(residuals, bulk)
    share, width = _window(residuals[weight > 0], weight[weight > 0], quantile)
    kernel = weight * np.maximum(1 - np.square(residuals.clip(-width, width) / width), 0)
    return _pooled_gram(fit, kernel) * (share / width)


def _pooled_gram(fit: RowwiseFit, kernel: Array) -> Array:
    """Return the Gram matrix weighted by `kernel`, rescaled, and shrunk toward the plain one.

    The rows in the kernel may be too few to show how the density varies in every direction.
    That holds most for a row with few like it, such as one of a small category.
    """
    n_near, total = kernel.sum(), fit.weight.sum()
    pooled = np.clip(fit.size / 4, *_POOL) * max(fit.size, 1)
    shrinkage = pooled / (n_near + pooled)
    leverages = np.einsum("i,ij,ij->j", 1 / or_one(fit.gram.diagonal()), fit.design, fit.design)
    # This is a half where the kernel can expect half a row like this one.
    row_shrinkage = leverages / (leverages + 2 * n_near / total + TINY)
    extra = np.maximum(row_shrinkage - shrinkage, 0) * (row_shrinkage > _LEAST_SHRINKAGE)
    weight = (1 - shrinkage - extra) * kernel * (total / (n_near or 1)) + extra * fit.weight
    rows = np.flatnonzero(weight > 0)
    rooted = fit.block(rows) * np.sqrt(weight[rows])
    return rooted @ rooted.T + shrinkage * fit.gram


def _without_vertex(fit: RowwiseFit, on_fit: Array) -> Array:
    """The weights, less one row per coordinate: the fit passes through those by design."""
    n_on_fit = fit.weight[on_fit].sum()
    kept = 1 - fit.size / max(n_on_fit, fit.size, 1)
    return np.where(on_fit, kept * fit.weight, fit.weight)


def _hall_sheather(n_rows: float, quantile: float) -> float:
    z = special.ndtri(quantile)
    squared_density = math.exp(-z * z) / (2 * math.pi)
    return (_NORMAL_975**2 * 1.5 * squared_density / (2 * z * z + 1) / n_rows) ** (1 / 3)


def _window(residuals: Array, weight: Array, quantile: float) -> tuple[float, float]:
    """The share of the rows between two neighbouring quantiles, and the distance between."""
    bandwidth = min(_hall_sheather(weight.sum(), quantile), _WIDEST)
    while True:
        levels = np.clip([quantile - bandwidth, quantile + bandwidth], 0, 1)
        low, high = outliers.weighted_quantiles(residuals, weight, levels)
        if width := max(high, 0) - min(low, 0):
            return levels[1] - levels[0], width
        bandwidth *= 2  # The rows in it are tied.
