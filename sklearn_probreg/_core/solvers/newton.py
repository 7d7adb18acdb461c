"""Damped Newton for smooth noise, in the coefficients and the inverse scale together.

See Boyd and Vandenberghe, *Convex Optimization* (2004), section 9.5.
"""

import math
from dataclasses import replace

import numpy as np

from ..common import Array
from ..tolerances import CONVERGED, DISTINCT, EPS, NEGLIGIBLE, ROUGH, ROUNDING
from .expansion import expand, newton_step, rough_gradient
from .loss import Loss
from .outliers import clip_outliers, typical_size
from .rowwise import Optimum, Rowwise
from .subsample import representative, stratified
from .support import lowest_rows, strain, under_every_row

_MAX_STEPS, _MAX_HALVINGS = 300, 60
_SUFFICIENT_DECREASE = 0.1  # of what a step promises
_TO_BOUNDARY = 0.8  # the share of the way to the support's edge that a step may go
# A subsample's mode is off by more than this decrement anyway.
_SUBSAMPLE_DECREMENT = 100.0


def minimize_smooth(
    fit: Rowwise, loss: Loss, start: Array, scale: float | None, tolerance: float = NEGLIGIBLE
) -> Optimum:
    """The mode, with the scale learned too if it is None.

    A step whose decrement is under `tolerance` is taken in full, and is the last.
    """
    learn = scale is None
    b, scale = (_start_from_subsample if fit.is_long else _start)(fit, loss, start, scale)
    if not scale:
        return Optimum(b, 0.0, True)
    here, size = expand(fit, loss, b, scale), typical_size(fit.target)
    least_scale = NEGLIGIBLE * (size if size < math.inf else scale)
    for _ in range(_MAX_STEPS):
        step, decrement = newton_step(fit.penalty, here, b, scale, learn)
        length, value = _longest_step(fit, loss, b, scale, step), here.loss + fit.penalty(b)
        settled = decrement < _settled_decrement(fit, loss)
        if (settled or decrement < tolerance) and length == 1:
            if learn and here.hessian[-1, -1] < ROUGH * fit.dof:  # it is flat in the scale
                return _without_maximum(fit, loss, b, least_scale)
            return Optimum(*_moved(b, scale, step), True, here if settled else None)
        for _ in range(_MAX_HALVINGS):
            trial, trial_scale = _moved(b, scale, length * step)
            there = expand(fit, loss, trial, trial_scale)
            fall = value - (there.loss + fit.penalty(trial))
            rounding = ROUNDING * (abs(value) + fit.dof)
            if fall >= _SUFFICIENT_DECREASE * length * decrement - rounding:
                break
            length /= 2
        else:
            return Optimum(b, scale, decrement < DISTINCT)
        b, scale, here = trial, trial_scale, there
        if learn and scale < least_scale:
            return _without_maximum(fit, loss, b, least_scale)
    return Optimum(b, scale, False)


def _settled_decrement(fit: Rowwise, loss: Loss) -> float:
    """After such a step the curvature is the same to six digits, and the mode has twelve.

    Near the edge of a support, the curvature comes from a few rows and not from all.
    """
    return CONVERGED * (fit.dof if loss.lower == -math.inf else 1.0)


def _moved(b: Array, scale: float, step: Array) -> tuple[Array, float]:
    """A step to zero, as the lasso takes, arrives there exactly."""
    moved = b + scale * step[:-1]
    return np.where(np.abs(moved) > 8 * EPS * np.abs(b), moved, 0.0), scale / (1 + step[-1])


def _longest_step(fit: Rowwise, loss: Loss, b: Array, scale: float, step: Array) -> float:
    """One that stays clear of the edge of the support, and of an infinite scale."""
    share = -step[-1]
    if loss.lower == 0:
        share = max(share, strain(fit, b, scale * step[:-1]))
    return _TO_BOUNDARY / max(share, _TO_BOUNDARY)


def _without_maximum(fit: Rowwise, loss: Loss, b: Array, least_scale: float) -> Optimum:
    """So many rows lie exactly on the fit that the likelihood grows as the scale shrinks.

    A scale of zero would call the other rows impossible, so match their variance.
    """
    variance = fit.weight @ fit.residuals(b) ** 2 / fit.weight.sum()
    scale = math.sqrt(variance / loss.variance)
    return Optimum(b, scale, converged=scale <= least_scale / ROUGH)


def _start(fit: Rowwise, loss: Loss, b: Array, scale: float | None) -> tuple[Array, float]:
    if loss.lower > -math.inf:
        b = under_every_row(fit, b)
    if scale:
        return b, scale
    typical = fit.weight @ np.abs(clip_outliers(fit.residuals(b))) / fit.weight.sum()
    return b, typical / (loss.mean or math.sqrt(loss.variance / 2))


def _start_from_subsample(
    fit: Rowwise, loss: Loss, start: Array, given: float | None
) -> tuple[Array, float]:
    """Its mode, and then steps with its Hessian and every row's gradient, while they gain.

    Each costs a third of a full Newton step. Most fits then need only one of those.
    """
    n_rows, one_sided = len(fit.target), loss.lower > -math.inf
    n_few = min(n_rows // 8, max(int(5 * n_rows ** (2 / 3)), 50 * fit.size))
    few, decisive = representative(fit, n_few)
    rough = minimize_smooth(few, loss, start, given, _SUBSAMPLE_DECREMENT)
    if one_sided:
        few = stratified(fit, decisive | lowest_rows(fit, rough.b, n_few // 2), n_few)
        rough = minimize_smooth(few, loss, rough.b, given, _SUBSAMPLE_DECREMENT)
    b, scale = rough.b, rough.scale
    if not scale:
        return _start(fit, loss, b, given)
    at, previous = expand(few, loss, b, scale), math.inf
    while True:
        at = replace(at, gradient=rough_gradient(fit, loss, b, scale))
        step, decrement = newton_step(fit.penalty, at, b, scale, given is None)
        if not 0 < decrement < previous / 4:
            break
        b, scale = _moved(b, scale, _longest_step(few, loss, b, scale, step) * step)
        # The decrements fall by a steady ratio, which foretells the next.
        if previous < math.inf and decrement**2 / previous < _settled_decrement(fit, loss):
            break
        if one_sided and decrement > ROUGH:  # the rows at the edge have moved
            at = expand(few, loss, b, scale)
        previous = decrement
    return _start(fit, loss, b, scale)
