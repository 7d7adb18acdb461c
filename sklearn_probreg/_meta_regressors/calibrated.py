"""Conformal prediction with a whole distribution, around any regressor.

A residual is `(z - center) / scale`. `z` is the target after any target maps, and the center
and scale are those of what the regressor inside the maps predicts. See Vovk, Gammerman and
Shafer, *Algorithmic Learning in a Random World* (2005).
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import BaseCrossValidator, KFold, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import validate_data

from .._core.common import Array, Random
from .._core.distributions.base import GAUSSIAN_IQR, Distribution, as_distribution
from .._core.distributions.empirical import MIN_RESIDUALS, Empirical, ResidualShape, resolution
from .._core.distributions.predictive import Predictive
from .._core.inference.doubts import hushed
from .._core.inference.prediction import require_covariance_room
from .._core.numbers import UserData
from .._core.records import stored
from .._core.rows.sample import Sample
from .._core.tolerances import EPS
from .._evaluation import wrappers
from .._evaluation.wrappers import TargetMaps
from .._interface.inputs import as_targets, as_weights, per_row, require_some_weight, require_y
from .._interface.lazy import is_lazy
from .._interface.parameters import check_weight_type
from .._interface.tables import as_frame
from .base import Metadata, Wrapper
from .correlated import CorrelatedNoiseRegressor

# A fold that lacks the one odd row can fit the rest exactly. Its scale counts as at least this
# share of the whole fit's.
_LEAST_SCALE = 1 / 3
# Weights may count any number of repeats, but levels finer than this change no interval.
_MAX_COUNT = 10**9


class Uncalibrated(NamedTuple):
    """The innermost regressor, with its input rows and the target maps around it."""

    regressor: BaseEstimator
    X: UserData  # The rows as that regressor sees them.
    options: dict[str, Array]  # The keywords for its methods: `sigma`, if that was given.
    transformers: list[TransformerMixin]

    @classmethod
    def of(cls, estimator: BaseEstimator, rows: Sample) -> Self:
        regressor, X, transformers = wrappers.unwrap(estimator, rows.X)
        if rows.sigma is None:
            return cls(regressor, X, {}, transformers)
        if not wrappers.accepts(regressor, "predict_dist", "sigma"):
            raise ValueError(f"{type(regressor).__name__} does not take sigma.")
        return cls(regressor, X, {"sigma": rows.sigma}, transformers)

    def distribution(self) -> Distribution:
        if not wrappers.has_distribution(self.regressor):
            return Predictive(self.regressor.predict(self.X), np.ones(()))
        sigma = self.options.get("sigma")
        with self.hushed():
            return as_distribution(wrappers.own_distribution(self.regressor, self.X, sigma))

    def hushed(self) -> AbstractContextManager[object]:
        """Silence the regressor's doubts of its own scale, unless `sigma=0` asks for that."""
        return hushed(bool(np.any(self.options.get("sigma", 1))))


def _center_and_scale(dist: Distribution) -> tuple[Array, Array]:
    """Return the median and a scale from the quartiles, which exist where moments may not."""
    center = np.nan_to_num(dist.median(), posinf=0, neginf=0)
    return center, dist._interquartile_range() / GAUSSIAN_IQR


class HeldOut(NamedTuple):
    """One fold's test rows, by number, with their errors and the scales claimed for them."""

    rows: Array
    targets: Array  # The targets after any maps.
    errors: Array
    scales: Array

    @classmethod
    def of(cls, estimator: BaseEstimator, X: UserData, data: Sample, rows: Array) -> Self:
        """Predict `X`: these `rows` of `data`, which the fitted estimator has not seen."""
        y = np.asarray(data.y)[rows].astype(np.float64)
        sigma = None if data.sigma is None else data.sigma[rows]
        raw = Uncalibrated.of(estimator, Sample(X, sigma=sigma))
        dist = raw.distribution()
        center, scale = _center_and_scale(dist)
        maps = wrappers.target_maps(raw.transformers, dist)
        if y.size != center.size:
            raise ValueError(f"y has shape {y.shape}, but the estimator predicts {dist.shape}.")
        z = maps.forward(y.reshape(center.shape))
        if not np.isfinite(z).all():
            raise ValueError(
                "Input y contains NaN or infinity, or a value that its map cannot take."
            )
        return cls(rows, z, z - center, scale)


@stored("calibration")
@dataclass(frozen=True)
class Calibration:
    """Each target's held-out residuals, and their fitted distribution."""

    residuals: Array
    shapes: tuple[ResidualShape, ...]  # It is empty if there were too few residuals.
    typical_scales: Array  # They serve for rows at which a regressor claims to be exact.

    @classmethod
    def fit(cls, folds: Sequence[HeldOut], sample_weight: Array, weight_type: str) -> Self:
        if not folds:
            raise ValueError("cv gave no splits. A generator of splits can be used only once.")
        rows, targets, errors, scales = (np.concatenate(part) for part in zip(*folds))
        usable = np.isfinite(scales) & (scales > 0)
        columns = zip(scales.reshape(len(rows), -1).T, usable.reshape(len(rows), -1).T)
        typical = np.array([np.median(s[ok]) if ok.any() else 1.0 for s, ok in columns])
        units = np.where(usable, scales, typical)
        residuals = errors / units
        residuals[np.isinf(scales)] = np.nan
        weights = Sample(sample_weight, weight=sample_weight, weight_type=weight_type)
        by_target = zip(
            *(values.reshape(len(rows), -1).T for values in (residuals, units, targets))
        )
        shapes = [_shape(r, u, z, rows, weights) for r, u, z in by_target]
        known = tuple(shape for shape in shapes if shape is not None)
        return cls(residuals, known if len(known) == len(shapes) else (), typical)

    def calibrate(self, dist: Distribution, sigma: Array | None) -> Distribution:
        center, scale = _center_and_scale(dist)
        if not self.shapes:
            warnings.warn(
                f"The predictive spread is infinite: fewer than {MIN_RESIDUALS} held-out rows "
                "had a weight and a finite scale to calibrate with. Use more rows or folds.",
                stacklevel=4,
            )
            return Predictive(center, np.full((), np.inf))
        if any(shape.quantiles[0] == shape.quantiles[-1] for shape in self.shapes):
            warnings.warn(
                "The noise was learned as zero, because every held-out residual is the same, "
                "so the intervals have no width. If new rows can be noisy, use more rows.",
                stacklevel=4,
            )
        if sigma is None and not scale.all():
            scale = np.where(scale > 0, scale, self.typical_scales)
        return Empirical.of(center, scale, self.shapes)


def _shape(
    residuals: Array, scales: Array, targets: Array, rows: Array, weights: Sample
) -> ResidualShape | None:
    """Fit one target's shape.

    A row that several folds held out shares its weight among them.
    """
    sample_weight = weights.weights()
    kept = ~np.isnan(residuals) & (sample_weight[rows] > 0)
    residuals, rows = residuals[kept], rows[kept]
    if not len(rows):
        return None
    repeats = np.bincount(rows)
    tally = weights.subset(repeats.nonzero()[0]).weight_summary
    count = min(round(tally.total * tally.weight_rescaling(True)), _MAX_COUNT)
    if count < MIN_RESIDUALS:
        return None
    shares = sample_weight[rows] / repeats[rows]
    errors = residuals * scales[kept]
    return replace(
        ResidualShape.fit(residuals, shares, count),
        resolution=resolution(targets[kept], shares * (count / shares.sum())),
        error_range=(float(errors.min()), float(errors.max())),
        greatest_scale=float(scales[kept].max()),
    )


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
        return wrappers.map_back(raw.transformers, self._calibrate(raw.distribution(), rows))

    def covariance(self, rows: Sample) -> Array:
        mean, std = self.mean_and_std(rows)
        n_rows = len(mean)
        require_covariance_room(n_rows, mean[0].size)
        raw, diagonal = Uncalibrated.of(self.estimator, rows), (range(n_rows), range(n_rows))
        out = np.zeros((n_rows, *mean.shape))
        if wrappers.accepts(raw.regressor, "predict", "return_cov"):
            with raw.hushed():
                _, own = raw.regressor.predict(raw.X, return_cov=True, **raw.options)
            own = own.reshape(out.shape)
            with np.errstate(all="ignore"):
                stretch = np.nan_to_num(std / np.sqrt(own[diagonal]), posinf=0)
                out = np.nan_to_num(own * stretch * stretch[:, None])
        out[diagonal] = std**2
        return out

    def draw(self, rows: Sample, random: Random, n_draws: int) -> Array:
        """Move the regressor's joint draws, if it has any, to the calibrated quantiles."""
        raw = Uncalibrated.of(self.estimator, rows)
        dist = raw.distribution()
        if dist._interquartile_range().all() and wrappers.accepts(
            raw.regressor, "sample_y", "sigma"
        ):
            with raw.hushed():
                joint = raw.regressor.sample_y(raw.X, n_draws, random, **raw.options)
            levels = np.clip(dist.cdf(np.moveaxis(joint, -1, 0)), EPS, 1 - EPS)
        else:
            levels = random.uniform(size=(n_draws, *dist.shape))
        calibrated = self._calibrate(dist, rows)
        if np.isinf(calibrated.ppf(0.75)).any():
            raise ValueError("Cannot draw samples: the predictive spread is infinite.")
        return np.moveaxis(wrappers.map_back(raw.transformers, calibrated).ppf(levels), 0, -1)

    def _calibrate(self, dist: Distribution, rows: Sample) -> Distribution:
        """Calibrate, unless `sigma=0` asks for the function, of which residuals say nothing."""
        is_function = rows.sigma is not None and not rows.sigma.any()
        return dist if is_function else self.calibration.calibrate(dist, rows.sigma)


class CalibratedRegressorCV(Wrapper[Calibration]):
    """A regressor whose error bars take their size and shape from held-out residuals.

    This is conformal prediction, with a whole distribution. Each row is predicted by a fit
    that left it out, and its error is divided by that fit's own predictive scale (1 if it
    has none, as for a forest). The estimator is then fitted on all the rows, and those
    residuals become its noise. Intervals cover what they claim on average over rows like
    the held-out ones, in each tail, whatever the noise's shape.

    ``predict`` is the estimator's own. So is the band of the function, which ``sigma=0``
    asks for, and, for this package's regressors, the correlation between rows in
    ``sample_y`` and ``return_cov``.

    Parameters
    ----------
    estimator : regressor, default=None
        Any regressor, Pipeline or search. None is ``BayesianPolyRegressor()``. A
        ``TransformedTargetRegressor`` is calibrated on the transformed scale. A
        ``FrozenEstimator`` is not fitted again, but calibrated on all the rows given,
        which it must not have seen: split conformal prediction.
    cv : int, splitter or iterable of splits, default=5
        A number of folds, or any splitter. A number mixes the rows, always in the same way,
        but around a ``CorrelatedNoiseRegressor`` it keeps them in order. Choose a splitter to
        imitate use: ``TimeSeriesSplit`` for forecasts, or ``GroupKFold`` for new groups. Test
        folds may leave rows out, or repeat them.
    n_jobs : int, default=None
        The number of folds fitted at once.

    Attributes
    ----------
    estimator_ : regressor
        Fitted on all the rows.
    residuals_ : ndarray of shape (n_held_out,) or (n_held_out, n_targets)
        The standardised held-out residuals, fold by fold, which a stored model keeps.
        They are NaN where a fit's scale was infinite.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had any.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from sklearn_probreg import CalibratedRegressorCV, coverage_scorer
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = CalibratedRegressorCV(KNeighborsRegressor(20)).fit(X[:300], y[:300])
    >>> model.predict_interval(X[300:302], 0.9).shape
    (2, 2)
    >>> round(coverage_scorer(0.9)(model, X[300:], y[300:]), 1)
    0.9
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        cv: int | BaseCrossValidator = 5,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Collect the held-out residuals, and fit the estimator on all the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that the estimator takes.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            For the estimator and the residuals. They are read as its ``weight_type``
            says. If it has none, whole numbers count repeats and others are relative.
        sigma : float or array-like of shape (n_samples,), default=None
            Each row's error bar, for an estimator that takes them.
        **params : dict
            ``groups`` for the splitter, and anything else for the estimator's ``fit``.

        Returns
        -------
        self : CalibratedRegressorCV
            The fitted estimator.
        """
        with self._transaction(fresh=True):
            data = self._read_held_out(X, y, sample_weight, sigma)
            if isinstance(self._template, FrozenEstimator):
                if unused := [k for k, v in params.items() if v is not None and k != "groups"]:
                    raise TypeError(f"A FrozenEstimator has no use for {unused}.")
                self.estimator_ = self._template
                folds = [HeldOut.of(self.estimator_, data.X, data, np.arange(_length(data.X)))]
            else:
                folds = self._cross_fit(data, params)
            weight = np.ones(_length(data.X)) if data.weight is None else data.weight
            weight_type = check_weight_type(_nested(self.estimator_)[-1])
            self._model = Calibration.fit(folds, weight, weight_type)
        return self

    @property
    def residuals_(self) -> Array:
        return self._fitted.residuals

    def get_metadata_routing(self) -> MetadataRouter:
        """The metadata that ``fit`` uses, and passes to ``estimator`` and ``cv``.

        Returns
        -------
        routing : MetadataRouter
            See scikit-learn's user guide on metadata routing.
        """
        mapping = MethodMapping().add(caller="fit", callee="split")
        return super().get_metadata_routing().add(splitter=self.cv, method_mapping=mapping)

    @property
    def _predictor(self) -> CalibratedModel:
        return CalibratedModel(self._fitted, self.estimator_)

    def _rows(self, X: UserData, sigma: ArrayLike | None) -> Sample:
        self._require_fitted()
        return Sample(X, sigma=per_row(sigma, _length(X), "sigma"))

    def _read_held_out(
        self,
        X: UserData,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        sigma: ArrayLike | None,
    ) -> Sample:
        """Check the data. `X` stays as it is, except that it is made indexable by rows."""
        require_y(y, self)
        if is_classifier(self._template):
            raise ValueError(
                "estimator must be a regressor. For a classifier, use "
                "scikit-learn's CalibratedClassifierCV."
            )
        if is_lazy(X):
            raise ValueError(
                "CalibratedRegressorCV needs all the rows in memory, and X is a Dask "
                "collection. If it fits, pass X.compute()."
            )
        frame = as_frame(X)
        (X,) = indexable(X if frame is None else frame.to_native())
        validate_data(self, X, skip_check_array=True)
        n_rows = _length(X)
        weight = as_weights(sample_weight, n_rows)
        if weight is not None:
            require_some_weight(weight.sum())
        errors = per_row(sigma, n_rows, "sigma", zero=False)
        return Sample(X, as_targets(y, n_rows), weight, errors)

    def _cross_fit(self, data: Sample, params: Metadata) -> list[HeldOut]:
        """Fit `estimator_` and then the folds, so that an error names its row in all of `X`."""
        if get_tags(self._template).input_tags.pairwise:
            raise ValueError(
                "A precomputed kernel cannot be split into folds here. Pass the features, or "
                "calibrate a FrozenEstimator on held-out rows."
            )
        self.estimator_ = clone(self._template)
        fit_params, split_params = self._route(params | self._row_params(data))
        self.estimator_.fit(data.X, data.y, **fit_params)
        rows = np.arange(_length(data.X))  # A split may be a mask.
        splits = self._splitter(len(rows)).split(data.X, data.y, **split_params)
        folds = Parallel(n_jobs=self.n_jobs)(
            delayed(_hold_out)(clone(self._template), data, fit_params, rows[train], rows[test])
            for train, test in splits
        )
        whole = Uncalibrated.of(self.estimator_, data)
        if not wrappers.has_distribution(whole.regressor):
            return folds
        least = _LEAST_SCALE * np.nan_to_num(
            _center_and_scale(whole.distribution())[1], posinf=0
        )
        return [
            fold._replace(scales=np.maximum(fold.scales, least[fold.rows])) for fold in folds
        ]

    def _splitter(self, n_rows: int) -> BaseCrossValidator:
        """Mix the rows, as a table is often sorted. Neighbours in time would flatter a fit."""
        if not isinstance(self.cv, int | np.integer):
            return check_cv(self.cv)
        n_folds = min(self.cv, max(n_rows, 2))
        if any(isinstance(e, CorrelatedNoiseRegressor) for e in _nested(self.estimator_)):
            return KFold(n_folds)
        return KFold(n_folds, shuffle=True, random_state=0)

    def _row_params(self, data: Sample) -> Metadata:
        """Return the weights and error bars, less any that the regressor cannot take."""
        *_, regressor = wrappers.layers(self.estimator_)
        name = type(regressor).__name__
        params: Metadata = {"sample_weight": data.weight, "sigma": data.sigma}
        if get_config()["enable_metadata_routing"]:
            return params
        if data.sigma is not None and not wrappers.accepts(regressor, "fit", "sigma"):
            raise ValueError(f"{name} does not take sigma.")
        if data.weight is None or wrappers.accepts(regressor, "fit", "sample_weight"):
            return params
        # Voting and stacking take weights among any keywords. A placeholder step has no `fit`.
        fit = getattr(regressor, "fit", None)
        if fit and inspect.getfullargspec(inspect.unwrap(fit)).varkw:
            return params
        message = f"{name} does not take sample_weight, so only the residuals are weighted."
        warnings.warn(message, stacklevel=4)
        return {"sigma": data.sigma}


def _nested(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Return a fitted estimator's layers, through this package's wrappers too."""
    *outer, last = wrappers.layers(estimator)
    return [*outer, last, *(_nested(last.estimator_) if isinstance(last, Wrapper) else [])]


def _hold_out(
    estimator: BaseEstimator, data: Sample, params: Metadata, train: Array, test: Array
) -> HeldOut:
    """Fit on the `train` rows, and predict the `test` rows."""
    per_fold = {
        name: _take(value, train) if _length(value) == _length(data.X) else value
        for name, value in params.items()
    }
    estimator.fit(_take(data.X, train), _take(data.y, train), **per_fold)
    return HeldOut.of(estimator, _take(data.X, test), data, test)


def _take(values: UserData, rows: Array) -> UserData:
    if type(values) is np.ndarray:  # Scikit-learn's checks would cost a tenth of a small fit.
        return values[rows]
    frame = as_frame(values)
    return _safe_indexing(values, rows) if frame is None else frame[rows].to_native()


def _length(value: object) -> int:
    """Return the number of rows of anything that has rows, and otherwise 0."""
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), 0)
