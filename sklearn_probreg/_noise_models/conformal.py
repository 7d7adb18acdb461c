"""Held-out residuals of any regressor, and the predictions that they calibrate.

A residual is `(z - center) / scale`. `z` is the target after any target maps, and the
center and scale are those of what the regressor inside the maps predicts.
"""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator, TransformerMixin

from .._core.common import Array, Random, require_room
from .._core.distributions.base import Distribution
from .._core.distributions.empirical import MIN_RESIDUALS, Empirical, ResidualShape
from .._core.distributions.foreign import as_distribution
from .._core.distributions.predictive import Predictive
from .._core.numbers import UserData
from .._core.records import stored
from .._core.rows.sample import Sample
from .._core.tolerances import EPS
from .._evaluation.wrappers import (
    TargetMaps,
    accepts,
    has_distribution,
    own_distribution,
    target_maps,
    through,
    unwrap,
)

_GAUSSIAN_IQR = 2 * float(ndtri(0.75))
# Weights may count any number of repeats, but levels finer than this change no interval.
_MAX_COUNT = 10**9


class Uncalibrated(NamedTuple):
    """What the regressor inside all wrappers says of some rows."""

    regressor: BaseEstimator
    X: UserData  # as it sees them
    options: dict[str, Array]  # for its methods: sigma, if that was given
    transformers: list[TransformerMixin]

    @classmethod
    def of(cls, estimator: BaseEstimator, rows: Sample) -> Self:
        regressor, X, transformers = unwrap(estimator, rows.X)
        if rows.sigma is None:
            return cls(regressor, X, {}, transformers)
        if not accepts(regressor, "predict_dist", "sigma"):
            raise ValueError(f"{type(regressor).__name__} does not take sigma.")
        return cls(regressor, X, {"sigma": rows.sigma}, transformers)

    def distribution(self) -> Distribution:
        if not has_distribution(self.regressor):
            return Predictive(self.regressor.predict(self.X), np.ones(()))
        return as_distribution(
            own_distribution(self.regressor, self.X, self.options.get("sigma"))
        )


def _center_and_scale(dist: Distribution) -> tuple[Array, Array]:
    """From the quartiles, which exist where a standard deviation may not."""
    center = np.nan_to_num(dist.median(), posinf=0, neginf=0)
    return center, dist._interquartile_range() / _GAUSSIAN_IQR


class HeldOut(NamedTuple):
    """One fold's test rows, by number, with their errors and the scales claimed for them."""

    rows: Array
    errors: Array
    scales: Array

    @classmethod
    def of(cls, estimator: BaseEstimator, X: UserData, data: Sample, rows: Array) -> Self:
        """`X` holds these `rows` of `data`, which the fitted estimator has not seen."""
        y = np.asarray(data.y)[rows].astype(np.float64)
        sigma = None if data.sigma is None else data.sigma[rows]
        raw = Uncalibrated.of(estimator, Sample(X, sigma=sigma))
        dist = raw.distribution()
        center, scale = _center_and_scale(dist)
        maps = target_maps(raw.transformers, dist)
        if y.size != center.size:
            raise ValueError(f"y has shape {y.shape}, but the estimator predicts {dist.shape}.")
        z = maps.forward(y.reshape(center.shape))
        if not np.isfinite(z).all():
            raise ValueError(
                "Input y contains NaN or infinity, or a value that its map cannot take."
            )
        return cls(rows, z - center, scale)


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    """What the held-out rows taught, for each target."""

    residuals: Array
    shapes: tuple[ResidualShape, ...]  # none, if there were too few residuals
    typical_scales: Array  # for rows where a regressor claims to be exact

    @classmethod
    def fit(cls, folds: Sequence[HeldOut], sample_weight: Array) -> Self:
        if not folds:
            raise ValueError("cv gave no splits. A generator of splits can be used only once.")
        rows, errors, scales = (np.concatenate(part) for part in zip(*folds))
        usable = np.isfinite(scales) & (scales > 0)
        columns = zip(scales.reshape(len(rows), -1).T, usable.reshape(len(rows), -1).T)
        typical = np.array([np.median(s[ok]) if ok.any() else 1.0 for s, ok in columns])
        residuals = np.where(
            np.isinf(scales), np.nan, errors / np.where(usable, scales, typical)
        )
        shapes = [_shape(r, rows, sample_weight) for r in residuals.reshape(len(rows), -1).T]
        known = tuple(shape for shape in shapes if shape is not None)
        return cls(residuals, known if len(known) == len(shapes) else (), typical)

    def calibrate(self, dist: Distribution, sigma: Array | None) -> Distribution:
        center, scale = _center_and_scale(dist)
        if not self.shapes:
            warnings.warn(
                f"The predictive spread is infinite: fewer than {MIN_RESIDUALS} held-out rows "
                "had a weight and a finite scale to calibrate with. Use more rows or folds.",
                UserWarning,
                stacklevel=4,
            )
            return Predictive(center, np.full((), np.inf))
        if any(shape.quantiles[0] == shape.quantiles[-1] for shape in self.shapes):
            warnings.warn(
                "The noise was learned as zero, because every held-out residual is the same, "
                "so the intervals have no width. If new rows can be noisy, use more rows.",
                UserWarning,
                stacklevel=4,
            )
        if sigma is None and not scale.all():
            scale = np.where(scale > 0, scale, self.typical_scales)
        return Empirical.of(center, scale, self.shapes)


def _shape(residuals: Array, rows: Array, sample_weight: Array) -> ResidualShape | None:
    """A row that several folds held out shares its weight among them."""
    kept = ~np.isnan(residuals) & (sample_weight[rows] > 0)
    residuals, rows = residuals[kept], rows[kept]
    repeats = np.bincount(rows, minlength=len(sample_weight))
    weight = sample_weight[repeats > 0]
    if not len(weight):
        return None
    tally = Sample(weight, weight=weight).tally()
    count = min(round(tally.total * tally.weight_rescaling(True)), _MAX_COUNT)
    if count < MIN_RESIDUALS:
        return None
    return ResidualShape.fit(residuals, sample_weight[rows] / repeats[rows], count)


@dataclass(frozen=True)
class CalibratedModel:
    """A `FittedModel`. Each row's distribution is calibrated; the rest is the estimator's."""

    calibration: Calibration
    estimator: BaseEstimator

    @property
    def target_shape(self) -> tuple[int, ...]:
        return self.calibration.residuals.shape[1:]

    def mean(self, rows: Sample) -> Array:
        if rows.sigma is None:
            return np.reshape(self.estimator.predict(rows.X), (-1, *self.target_shape))
        raw = Uncalibrated.of(self.estimator, rows)
        point = raw.regressor.predict(raw.X, **raw.options)
        return TargetMaps(tuple(raw.transformers), point[0].size).inverse(point)

    def mean_and_std(self, rows: Sample) -> tuple[Array, Array]:
        return self.mean(rows), self.predictive(rows).std()

    def predictive(self, rows: Sample) -> Distribution:
        raw = Uncalibrated.of(self.estimator, rows)
        return through(raw.transformers, self._calibrate(raw.distribution(), rows))

    def covariance(self, rows: Sample) -> Array:
        mean, std = self.mean_and_std(rows)
        n_rows = len(mean)
        require_room(
            n_rows * mean.size,
            f"The covariance of {n_rows:,} predictions",
            "Use return_std or sample_y, or fewer rows.",
        )
        raw, diagonal = Uncalibrated.of(self.estimator, rows), (range(n_rows), range(n_rows))
        out = np.zeros((n_rows, *mean.shape))
        if accepts(raw.regressor, "predict", "return_cov"):
            _, own = raw.regressor.predict(raw.X, return_cov=True, **raw.options)
            own = own.reshape(out.shape)
            with np.errstate(all="ignore"):
                stretch = np.nan_to_num(std / np.sqrt(own[diagonal]), posinf=0)
                out = np.nan_to_num(own * stretch * stretch[:, None])
        out[diagonal] = std**2
        return out

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        """The regressor's joint draws, if it has any, moved to the calibrated quantiles."""
        raw = Uncalibrated.of(self.estimator, rows)
        dist = raw.distribution()
        require_room(
            n_draws * math.prod(dist.shape), f"{n_draws:,} draws per row", "Ask for fewer."
        )
        if dist._interquartile_range().all() and accepts(raw.regressor, "sample_y", "sigma"):
            joint = raw.regressor.sample_y(raw.X, n_draws, random, **raw.options)
            levels = np.clip(dist.cdf(np.moveaxis(joint, -1, 0)), EPS, 1 - EPS)
        else:
            levels = random.uniform(size=(n_draws, *dist.shape))
        calibrated = self._calibrate(dist, rows)
        if np.isinf(calibrated.ppf(0.75)).any():
            raise ValueError("Cannot draw samples: the predictive spread is infinite.")
        return np.moveaxis(through(raw.transformers, calibrated).ppf(levels), 0, -1)

    def _calibrate(self, dist: Distribution, rows: Sample) -> Distribution:
        """Residuals say nothing of the function without its noise, so that stays as it is."""
        is_function = rows.sigma is not None and not rows.sigma.any()
        return dist if is_function else self.calibration.calibrate(dist, rows.sigma)
