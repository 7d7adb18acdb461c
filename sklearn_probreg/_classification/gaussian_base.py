"""What the Gaussian classifiers and the Gaussian density share: fitting and streaming."""

import warnings
from numbers import Real

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.common import Array, NonFiniteError, read_only
from .._core.gaussians.flags import find_outside
from .._core.gaussians.mixed import ClassDensities
from .._core.gaussians.model import GaussianModel, Settings
from .._core.gaussians.scan import scan_classes
from .._interface.inputs import require_some_weight
from .._interface.labels import unite_classes
from .._interface.lazy import is_lazy
from .._interface.parameters import check_priors, check_shrinkage, is_auto
from .._interface.streaming import Streaming
from .base import Batch


class GaussianEstimator(Streaming[GaussianModel]):
    """Subclasses give their `_covariance_kind`, and read a batch with its labels."""

    _allows_nan = True
    shrinkage: str | float
    binary_features: object
    df: float

    def _covariance_kind(self) -> str:
        raise NotImplementedError

    def _read_batch(self, X: object, y: object, sample_weight: object) -> Batch:
        raise NotImplementedError

    def _fit(self, X: object, y: object, sample_weight: object) -> None:
        if is_lazy(X):
            self._update(X, y, sample_weight)
        else:
            self._model = self._fit_batch(self._read_batch(X, y, sample_weight))
        require_some_weight(self._model.statistic.tally.count)
        self._model = self._model.solved()

    def _fit_batch(self, batch: Batch) -> GaussianModel:
        covariance, (sample, _, codes) = self._covariance_kind(), batch
        model = self._scan(batch)
        if model.statistic.covariance == covariance:
            return model
        model, converged = model.solved_by_em(sample, codes, covariance)
        if not converged:
            message = "EM did not converge: much of X is missing. Try more shrinkage."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return model

    def _absorb(self, X: object, *sides: object) -> None:
        model = self._scan(self._read_batch(X, *sides))
        if model.statistic.covariance != self._covariance_kind():
            raise ValueError(
                "X contains NaN. With a full or tied covariance that takes EM, which "
                "needs all the rows in memory: use fit, or covariance='diag'."
            )
        self._join(model)

    def _scan(self, batch: Batch) -> GaussianModel:
        """The batch's model. If it has NaN, its statistic can only be diagonal."""
        (sample, classes, codes), settings = batch, self._settings()
        covariance, shrunk = self._covariance_kind(), settings.shrinkage != 0
        with self._explaining(sample.X):
            try:
                statistic = scan_classes(sample, codes, len(classes), covariance, shrunk)
            except NonFiniteError:
                statistic = scan_classes(sample, codes, len(classes), "diag")
        if settings.binary is not None and settings.binary.any():
            self._require_in_unit_range(settings.binary & find_outside(statistic.diagonal))
        return GaussianModel(statistic, classes, settings)

    def _settings(self) -> Settings:
        shrinkage = check_shrinkage(self.shrinkage)
        return Settings(
            shrinkage=shrinkage,
            priors=check_priors(getattr(self, "priors", None)),
            binary=self._binary_mask(shrinkage),
            df=_check_df(self.df),
        )

    def _binary_mask(self, shrinkage: float | None) -> Array | None:
        """`binary_features` as a mask of the columns, or None if the data is to decide."""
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
            mask[[self._column_position(item, "binary_features") for item in given]] = True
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

    def _require_in_unit_range(self, outside: Array) -> None:
        if outside.any():
            raise ValueError(
                f"Column {self._input_names()[np.argmax(outside)]!r} is in binary_features, "
                "but has values outside [0, 1]. Recode it as 0 and 1, or leave it out."
            )

    def _join(self, other: GaussianModel) -> None:
        other.require_own_statistic()
        if "_model" in vars(self):
            other = self._model.merge(other, unite_classes(self._model.classes, other.classes))
        self._model = other

    @property
    def _densities(self) -> ClassDensities:
        return self._fitted.densities

    @property
    def binary_features_(self) -> Array:
        return read_only(self._fitted.binary)


def _check_df(value: object) -> float:
    if isinstance(value, bool) or not (isinstance(value, Real) and float(value) > 0):
        raise ValueError(f"df must be a positive number or np.inf, not {value!r}.")
    return float(value)
