"""What the Gaussian estimators share: fitting, streaming, and the linear model's extras."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._core import common
from .._core.class_densities.densities import ClassDensities
from .._core.class_densities.discriminant import FisherProjection, linear_evidence
from .._core.class_densities.model import GaussianModel, Settings, SingularCovariance
from .._core.class_densities.statistic import scan_classes
from .._core.common import Array, Matrix, Random, Table, read_only
from .._interface.columns import column_position, input_names
from .._interface.estimator import Estimator, discount, merge, update
from .._interface.inputs import require_some_weight
from .._interface.labels import encode_labels, unite_classes
from .._interface.lazy import is_lazy
from .._interface.parameters import check_priors, check_shrinkage, is_auto
from .base import Batch, Classifier, log_probabilities


class GaussianEstimator(Estimator[GaussianModel]):
    """The base of the Gaussian estimators.

    Subclasses define `_covariance_kind` and `_read_batch`.
    """

    _allows_nan = True
    shrinkage: str | float
    binary_features: object
    df: str | float
    merge, discount = merge, discount

    def _n_terms(self, n_columns: int) -> int:
        return n_columns

    def _covariance_kind(self) -> str:
        raise NotImplementedError

    def _read_batch(self, X: object, y: object, sample_weight: object) -> Batch:
        raise NotImplementedError

    def _fit(self, X: object, y: object, sample_weight: object) -> Self:
        with self._transaction(fresh=True):
            if is_lazy(X):
                update(self, X, y, sample_weight)
            else:
                self._model = self._fit_batch(self._read_batch(X, y, sample_weight))
            require_some_weight(self._model.statistic.tally.count)
            self._model = self._model.solved()
        return self

    def _fit_batch(self, batch: Batch) -> GaussianModel:
        covariance, (sample, _, codes) = self._covariance_kind(), batch
        model = self._scan(batch)
        if model.statistic.covariance != covariance:
            model, converged = model.solved_by_em(sample, codes, covariance)
            if not converged:
                message = "EM did not converge: much of X is missing. Try more shrinkage."
                warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return model.scored_on(sample, codes)

    def _absorb(self, X: object, *sides: object) -> None:
        sample, classes, codes = batch = self._read_batch(X, *sides)
        model = self._scan(batch)
        if model.statistic.covariance != self._covariance_kind():
            raise ValueError(
                "X contains NaN. With a full or tied covariance that takes EM, which "
                "needs all the rows in memory: use fit, or covariance='diag'."
            )
        self._join(model)
        # With no shrinkage, the first few rows have no density yet, and so no scores.
        with suppress(SingularCovariance):
            self._model = self._model.scored_on(
                sample, self._model.classes.searchsorted(classes)[codes]
            )

    def _scan(self, batch: Batch) -> GaussianModel:
        """Return the batch's model. If it has NaN, its statistic can only be diagonal."""
        (sample, classes, codes), settings = batch, self._settings()
        covariance, shrunk = self._covariance_kind(), settings.shrinkage != 0
        with self._explaining(sample.X):
            try:
                statistic = scan_classes(sample, codes, len(classes), covariance, shrunk)
            except common.NonFiniteError:
                statistic = scan_classes(sample, codes, len(classes), "diag")
        return self._with_valid_flags(GaussianModel(statistic, classes, settings))

    def _with_valid_flags(self, model: GaussianModel) -> GaussianModel:
        listed, statistic = model.settings.binary, model.statistic
        if listed is not None and listed.any():
            low, high = statistic.ranges
            outside = listed & ~statistic.two_valued & ((low < 0) | (high > 1))
            if outside.any():
                raise ValueError(
                    f"Column {input_names(self)[outside.argmax()]!r} is in binary_features, "
                    "but has over two values, and some outside [0, 1]. Leave it out."
                )
        return model

    def _settings(self) -> Settings:
        shrinkage = check_shrinkage(self.shrinkage)
        kinds = self._kinds_of_density(shrinkage)
        return Settings(
            kinds=kinds,
            shrinkage=shrinkage,
            priors=check_priors(getattr(self, "priors", None)),
            binary=self._binary_mask(shrinkage),
            df=(5.0 if kinds else np.inf) if is_auto(self.df) else _check_df(self.df),
        )

    def _kinds_of_density(self, shrinkage: float | None) -> tuple[str, ...]:
        """Return the kinds that a calibration weighs, or none if there is no calibration."""
        return ()

    def _binary_mask(self, shrinkage: float | None) -> Array | None:
        """Return `binary_features` as a mask, or None if the data is to decide."""
        value, mask = self.binary_features, np.zeros(self.n_features_in_, dtype=bool)
        if is_auto(value):
            return mask if shrinkage == 0 else None
        given = np.array([] if value is None else value, dtype=object)
        if given.ndim != 1:
            raise ValueError(
                "binary_features must be 'auto', None, a mask, or a list of the columns' "
                f"positions or names, not {value!r}."
            )
        if not len(given) or not all(isinstance(item, bool | np.bool_) for item in given):
            mask[[column_position(self, item, "binary_features") for item in given]] = True
            if mask.sum() < len(given):
                raise ValueError(
                    "binary_features lists a column twice. If it is a mask, use True and False."
                )
            return mask
        if len(given) != len(mask):
            raise ValueError(
                f"binary_features is a mask of length {len(given)}, but X has {len(mask)} "
                "columns."
            )
        return given.astype(bool)

    def _join(self, other: GaussianModel) -> None:
        other.require_own_statistic()
        if "_model" in vars(self):
            other = self._model.merge(other, unite_classes(self._model.classes, other.classes))
        self._model = self._with_valid_flags(other)

    @property
    def _densities(self) -> ClassDensities:
        return self._fitted.densities

    @property
    def binary_features_(self) -> Array:
        return read_only(self._fitted.binary)


def _check_df(value: object) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"df must be 'auto', a positive number or np.inf, not {value!r}.")
    return float(value)


class GaussianClassifier(Classifier[GaussianModel], GaussianEstimator):
    calibrate: str | bool

    def _kinds_of_density(self, shrinkage: float | None) -> tuple[str, ...]:
        if not (is_auto(self.calibrate) or isinstance(self.calibrate, bool | np.bool_)):
            raise ValueError(
                f"calibrate must be 'auto', True or False, not {self.calibrate!r}."
            )
        if not (shrinkage != 0 if is_auto(self.calibrate) else self.calibrate):
            return ()
        is_linear = self._covariance_kind() == "tied" and is_auto(self.df)
        return ("shared",) if is_linear else ("shared", "own")

    def _read_batch(self, X: object, y: object, sample_weight: object) -> Batch:
        return self._read_labelled(X, y, sample_weight)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the class priors and each class's density.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. NaN means missing.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row was observed.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows.

        The densities are those of one :meth:`fit` to all the rows, and the calibration close.

        Parameters
        ----------
        X, y : array-like
            The batch, as in :meth:`fit`. NaN needs a diagonal covariance.
        classes : array-like of shape (n_classes,), default=None
            All the classes, if known. Otherwise each is added when it first appears.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row was observed.

        Returns
        -------
        self : object
            The updated estimator. If the batch is rejected, nothing changes.
        """
        with self._transaction():
            update(self, X, y, sample_weight)
            if classes is not None:
                self._declare(encode_labels(classes)[0])
        return self

    def _declare(self, classes: Array) -> None:
        model = self._model
        if len(unite_classes(classes, model.classes)) > len(classes):
            extra = np.setdiff1d(model.classes, classes).tolist()
            raise ValueError(f"y has labels that are not in classes: {extra}.")
        self._model = model.among(classes)

    def _log_densities(self, X: Matrix, relative: bool) -> Array:
        return self._model.densities.log_densities(X, relative)

    def _log_evidence(self, X: Matrix) -> Array:
        return self._model.log_evidence(X)

    def _log_joint(self, X: Matrix) -> Array:
        if not self._model.settings.kinds:
            return super()._log_joint(X)
        return self._log_density(X)[:, None] + log_probabilities(self._logits(X))

    def _block_rows(self, X: Table) -> int:
        return self._fitted.block_rows(X)

    def _draw(self, positions: Array, random: Random) -> Array:
        return self._densities.draw(positions, random)

    @property
    def classes_(self) -> Array:  # type: ignore[override]
        return self._fitted.classes

    @property
    def class_prior_(self) -> Array:  # type: ignore[override]
        return read_only(self._fitted.class_prior)

    @property
    def means_(self) -> Array:
        return read_only(self._densities.means)

    @property
    def shrinkage_(self) -> Array:
        return read_only(self._densities.gaussians.shrinkage)

    @property
    def n_parameters_(self) -> int:
        frequencies = len(self.classes_) - 1 if self._fitted.settings.priors is None else 0
        return self._densities.n_parameters + frequencies


class LinearIfTied(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GaussianClassifier):
    """What a linear classifier has, beside any other's methods."""

    def _is_linear(self) -> bool:
        is_gaussian = is_auto(self.df) or self.df == np.inf
        return getattr(self, "covariance", None) == "tied" and is_gaussian

    def __dir__(self) -> list[str]:
        hidden = () if self._is_linear() else ("coef_", "intercept_")
        return [name for name in super().__dir__() if name not in hidden]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        return tags if self._is_linear() else replace(tags, transformer_tags=None)

    def transform(self, X: ArrayLike) -> Array:
        """Project the rows on Fisher's discriminant axes, if the model is linear.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        X_new : ndarray of shape (n_samples, min(n_classes - 1, n_features))
            The first column separates the classes most. Each class has unit variance.
        """
        projection = FisherProjection.of(self._fitted)
        return self._by_block(X, lambda _, rows: projection(rows), projection.axes[:0])

    @property
    def _n_features_out(self) -> int:
        return min(len(self.classes_) - 1, self.n_features_in_)

    def _decisions(self, X: Matrix) -> Array:
        if len(self.classes_) == 2 or not self._is_linear():
            return super()._decisions(X)
        scores, prior = self._log_evidence(X), self.class_prior_
        scores += prior @ linear_evidence(self._model)[1] - prior @ scores
        return self._with_prior(scores).T

    @np.errstate(divide="ignore")
    def _linear_terms(self) -> tuple[Array, Array]:
        if not self._is_linear():
            raise AttributeError(
                "Only covariance='tied', with no finite df, is a linear model."
            )
        slopes, levels = linear_evidence(self._fitted)
        levels = levels + np.log(self.class_prior_)
        return (
            (np.diff(slopes, axis=0), np.diff(levels)) if len(levels) == 2 else (slopes, levels)
        )

    @property
    def coef_(self) -> Array:
        return self._linear_terms()[0]

    @property
    def intercept_(self) -> Array:
        return self._linear_terms()[1]


# scikit-learn wraps these for `set_output` as the class is made, which would undo a decorator.
for _name in ("transform", "fit_transform", "get_feature_names_out"):
    setattr(
        LinearIfTied, _name, available_if(LinearIfTied._is_linear)(getattr(LinearIfTied, _name))
    )
