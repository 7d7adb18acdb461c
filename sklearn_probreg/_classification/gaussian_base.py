"""What the Gaussian classifiers and the Gaussian density share: fitting and streaming."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._core.common import Array, NonFiniteError
from .._core.gaussians.densities import Gaussians
from .._core.gaussians.em import EM
from .._core.gaussians.estimate import SingularClass
from .._core.gaussians.model import GaussianModel, singular_error
from .._core.gaussians.statistic import ClassStatistic, require_covariance_room
from .._core.rows.columns import scan_columns
from .._core.rows.sample import Sample
from .._core.threads import serial_blas_for
from .._interface.inputs import require_some_weight
from .._interface.labels import unite_classes
from .._interface.lazy import is_lazy
from .._interface.parameters import check_priors, check_shrinkage
from .._interface.streaming import Streaming


class _HasGaps(ValueError):
    """The batch has NaN, which only `fit` can go on from."""


class GaussianEstimator(Streaming):
    """Subclasses give their `_covariance_kind`, and read a batch with its labels."""

    _allows_nan = True
    _model: GaussianModel
    shrinkage: Any

    def _covariance_kind(self) -> str:
        raise NotImplementedError

    def _read_batch(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Array, Array]:
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        try:
            self._update(X, y, sample_weight)
        except _HasGaps:
            if is_lazy(X):
                raise
            self._fit_by_em(*self._read_batch(X, y, sample_weight))
        require_some_weight(self._model.statistic.count)
        with serial_blas_for(int(self._model.statistic.count), self.n_features_in_):
            self._model.solve()

    def _new_model(self, statistic: ClassStatistic, classes: Array) -> GaussianModel:
        tied = self._covariance_kind() == "tied"
        priors = getattr(self, "priors", None)
        return GaussianModel(
            statistic, classes, tied, check_shrinkage(self.shrinkage), check_priors(priors)
        )

    def _absorb(self, X: Any, *sides: Any) -> None:
        diagonal = self._covariance_kind() == "diag"
        sample, classes, codes = self._read_batch(X, *sides)
        with self._explaining(sample.X), serial_blas_for(*sample.X.shape):
            try:
                statistic = ClassStatistic.of(sample, codes, len(classes), diagonal)
            except NonFiniteError:
                scan_columns(sample.subset(), skip_nan=True)  # which raises for infinity
                raise _HasGaps(
                    "X contains NaN. With a full or tied covariance that takes EM, which "
                    "needs all the rows in memory: use fit, or covariance='diag'."
                ) from None
        self._join(self._new_model(statistic, classes))

    def _fit_by_em(self, sample: Sample, classes: Array, codes: Array) -> None:
        tied = self._covariance_kind() == "tied"
        shrinkage = check_shrinkage(self.shrinkage)
        try:
            with serial_blas_for(*sample.X.shape):
                em = EM(sample, codes, len(classes), tied, shrinkage)
                converged = em.run()
        except SingularClass as error:
            raise singular_error(error, classes) from None
        if not converged:
            message = "EM did not converge: much of X is missing. Try more shrinkage."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        model = self._new_model(em.statistic, classes)
        self._model = replace(model, imputed=True, solved=em.gaussians)

    def _join(self, other: GaussianModel) -> None:
        other.require_own_statistic()
        if "_model" in vars(self):
            self._model.require_own_statistic()
            classes = unite_classes(self._model.classes, other.classes)
            statistic = self._model.among(classes).merge(other.among(classes))
            other = replace(other, statistic=statistic, classes=classes, solved=None)
        self._model = other

    @property
    def _gaussians(self) -> Gaussians:
        return self._fitted.gaussians

    def _covariance_matrices(self) -> Array:
        gaussians = self._gaussians
        matrices = gaussians.covariances
        n_classes, d = gaussians.means.shape
        if gaussians.is_diagonal:
            require_covariance_room(n_classes, d)
            return matrices[:, :, None] * np.eye(d)
        return np.broadcast_to(matrices, (n_classes, d, d))

    def _n_density_parameters(self) -> int:
        gaussians = self._gaussians
        n_classes, d = gaussians.means.shape
        each = d if gaussians.is_diagonal else d * (d + 1) // 2
        return n_classes * d + len(gaussians.covariances) * each
