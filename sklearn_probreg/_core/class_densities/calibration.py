"""How far to trust each kind of density, as rows that it has not seen tell.

No class is really Gaussian, so Bayes' rule alone is too sure. The log probability of a class is
taken to be its log prior, plus a weighted sum of log densities, plus an offset. The weights and
offsets are a logistic regression on leave-one-out scores: stacking (Wolpert, 1992), or Platt's
(1999) scaling with more than one score.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..common import Array
from ..records import stored
from ..rows.sample import rows_by_class
from ..tolerances import CONVERGED, TINY

# A few numbers need no more rows than this. With many classes, the cells are the limit.
_MOST_ROWS, _MOST_CELLS = 3000, 2**20
# The prior's curvature in each offset, and in the log of each weight. On real tables, anything
# from 0.03 to 2 does about as well.
_PRIOR = 0.25


def enough_rows(n_classes: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // n_classes + 1)


def choose_rows(codes: Array, weight: Array, n_classes: int) -> tuple[Array, Array]:
    """Return about `enough_rows`, and weights that give each class its share again.

    Each class gets the same quota, so a rare one is kept whole. One draw falls in each equal
    stretch of a class's running total of weight, which picks a row as it would its repeats.
    """
    most, totals = enough_rows(n_classes), np.bincount(codes, weight, n_classes)
    if max(totals.sum(), np.count_nonzero(weight)) <= most:
        return weight.nonzero()[0], weight[weight > 0]
    # What the rare classes leave of their quotas goes to the others.
    is_rare = totals < most // np.count_nonzero(totals)
    quota = (most - totals[is_rare].sum()) // (np.count_nonzero(~is_rare) or 1) + 1
    random, rows, shares = np.random.default_rng(0), [], []
    for members in filter(len, rows_by_class(codes, n_classes)):
        if (ends := weight[members].cumsum())[-1] > 0:
            n = int(min(max(ends[-1], np.count_nonzero(weight[members])), quota))
            draws = (np.arange(n) + random.random(n)) * (ends[-1] / n)
            rows.append(members[ends[:-1].searchsorted(draws)])
            shares.append(np.full(n, ends[-1] / n))
    return np.concatenate(rows), np.concatenate(shares) * min(most / totals.sum(), 1)


@stored("held-out scores")
@dataclass(frozen=True)
class HeldOutScores:
    """A bounded store of rows' scores, each from a model that lacked that row."""

    # Log densities less that of the row's own class, of shape (kinds, classes, rows). They are
    # NaN for a class that the model had not seen.
    scores: Array
    codes: Array
    weight: Array
    # How far each class was from the row's own, in the first kind's score: (classes, rows).
    separations: Array
    # The total weight behind each row's model. Later models of a stream are nearer the last.
    maturity: Array

    def placed(self, positions: Array, n_classes: int) -> HeldOutScores:
        """Place these classes at `positions` among `n_classes`."""
        if n_classes == len(positions):
            return self
        scores = np.full((len(self.scores), n_classes, len(self.codes)), np.nan)
        scores[:, positions] = self.scores
        separations = np.zeros(scores.shape[1:])
        separations[positions] = self.separations
        return replace(
            self, scores=scores, codes=positions[self.codes], separations=separations
        )

    def merge(self, later: HeldOutScores) -> HeldOutScores:
        """Return both stores, less the least mature rows if they are too many."""
        parts = zip(vars(later).values(), vars(self).values())
        fields = [np.concatenate(pair, axis=-1) for pair in parts]
        kept = np.argsort(-fields[-1], kind="stable")[: 2 * enough_rows(self.scores.shape[1])]
        return HeldOutScores(*(field.take(kept, axis=-1) for field in fields))

    def discounted(self, factor: float) -> HeldOutScores:
        return replace(self, maturity=self.maturity * factor)

    def is_enough_for(self, total: float) -> bool:
        """Whether the scores are many and recent, for a model of this total weight."""
        return self.maturity.sum() >= total * enough_rows(self.scores.shape[1])


@stored("class calibration")
@dataclass(frozen=True)
class Calibration:
    weights: Array  # One for each kind of density.
    offsets: Array  # One for each class.


def calibrate(
    held_out: HeldOutScores, separations: Array, total: float, rescaling: float
) -> Calibration:
    """Find the most probable weights and offsets.

    Parameters
    ----------
    held_out : HeldOutScores
        With no rows, the result is the mean of the log densities.
    separations : ndarray
        As in `held_out`, under the model that is to be calibrated.
    total : float
        The total weight behind that model.
    rescaling : float
        The factor on every weight, as in `WeightSummary.weight_rescaling`.
    """
    loss = _Loss(held_out, rescaling)
    weights, offsets = np.split(_minimize(loss), [loss.n_kinds])
    weights[0] *= _change_of_scale(held_out, loss, separations, total)
    return Calibration(weights, offsets)


def _change_of_scale(
    held_out: HeldOutScores, loss: _Loss, separations: Array, total: float
) -> float:
    """Return the factor on the linear score's weight, if smaller models gave the scores.

    Noise in such a model's slopes spreads its classes apart, and its priors draw them together.
    The weight undoes both, so it must follow the separation. Pure noise falls in proportion to
    the rows, and any greater fall is chance.
    """
    is_seen = ~np.isnan(held_out.scores[0])
    before = held_out.separations
    then, now, least = (
        loss.totals @ np.where(is_seen, gaps, 0) @ loss.weight
        for gaps in (before, separations, before * held_out.maturity / total)
    )
    return then / max(now, least) if least > 0 else 1.0


def _minimize(loss: _Loss) -> Array:
    """Return the least point, by Newton's method."""
    n_kinds, n_classes, _ = loss.scores.shape
    # From an unsure start, no row is so far wrong that its curvature is lost.
    point = np.append(1 / (n_kinds + loss.score_sizes), np.zeros(n_classes))
    value, proba = loss(point)
    for _ in range(100):
        gradient, hessian = loss.derivatives(point, proba)
        step = -np.linalg.solve(hessian, gradient)
        slack = CONVERGED * (1 + abs(value))
        if -gradient @ step <= slack:
            return point + step
        # No weight falls by more than nine tenths, and so each stays positive.
        step /= max(1.0, (-step[:n_kinds] / point[:n_kinds]).max() / 0.9)
        while (trial := loss(point + step))[0] > value + slack:
            step /= 2
        point, (value, proba) = point + step, trial
    return point


class _Loss:
    """Minus the log posterior of `[weights, offsets]`, which is convex.

    Each weight has a gamma prior, whose mode gives the kinds equal parts of Bayes' rule.
    """

    def __init__(self, held_out: HeldOutScores, rescaling: float) -> None:
        # A model with under a quarter of the rows is too unlike the last one to count.
        maturity = held_out.maturity / (held_out.maturity.max(initial=0) or 1.0)
        self.weight = held_out.weight * rescaling * np.maximum(4 * maturity - 1, 0) / 3
        self.scores, self.n_kinds = np.nan_to_num(held_out.scores), len(held_out.scores)
        self.labels = held_out.codes, np.arange(len(maturity))
        self.totals = np.bincount(held_out.codes, self.weight, self.scores.shape[1])
        self.base = _log_frequencies(held_out, self.weight)
        self.score_sizes = (
            np.abs(self.scores).mean(axis=1) @ self.weight / (self.totals.sum() or 1.0)
        )

    def __call__(self, point: Array) -> tuple[float, Array]:
        """Return the loss, and each row's probabilities, of shape (classes, rows)."""
        weights, offsets = point[: self.n_kinds], point[self.n_kinds :]
        logits = np.einsum("j,jkn->kn", weights, self.scores) + self.base + offsets[:, None]
        logits -= logits.max(axis=0)
        proba = np.exp(logits)
        totals = proba.sum(axis=0)
        value = self.weight @ (np.log(totals) - logits[self.labels])
        value += _PRIOR * (self.n_kinds * weights - np.log(weights)).sum()
        return value + _PRIOR * (offsets @ offsets) / 2, proba / totals

    def derivatives(self, point: Array, proba: Array) -> tuple[Array, Array]:
        weights, offsets = point[: self.n_kinds], point[self.n_kinds :]
        expected, weighted = (self.scores * proba).sum(axis=1), proba * self.weight
        centred = self.scores - expected[:, None]
        moments, counts = centred * weighted, weighted.sum(axis=1)
        gradient = np.append(
            expected @ self.weight + _PRIOR * (self.n_kinds - 1 / weights),
            counts - self.totals + _PRIOR * offsets,
        )
        hessian = np.diag(np.append(_PRIOR / weights**2, counts + _PRIOR))
        kinds, classes = slice(self.n_kinds), slice(self.n_kinds, None)
        hessian[kinds, kinds] += np.einsum("ikn,jkn->ij", moments, centred)
        hessian[kinds, classes] = moments.sum(axis=2)
        hessian[classes, kinds] = hessian[kinds, classes].T
        hessian[classes, classes] -= weighted @ proba.T
        return gradient, hessian


def _log_frequencies(held_out: HeldOutScores, weight: Array) -> Array:
    """Return each row's log prior: the labels' frequencies where the same classes were seen.

    A stream that is sorted by class then says nothing, where it would otherwise mislead.
    """
    is_seen = ~np.isnan(held_out.scores[0])
    n_classes, groups = len(is_seen), np.zeros(len(weight), dtype=np.intp)
    if not is_seen.all():
        groups = np.unique(np.packbits(is_seen, axis=0), axis=1, return_inverse=True)[1].ravel()
    counts = np.zeros((n_classes, groups.max(initial=0) + 1))
    np.add.at(counts, (held_out.codes, groups), weight + TINY)
    with np.errstate(divide="ignore"):
        return np.log(counts).take(groups, axis=1)
