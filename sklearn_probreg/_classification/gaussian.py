"""Classifiers with one Gaussian a class."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array, Random, Table, read_only
from .._core.rows.sample import Sample
from .._core.rows.table import dense
from .._interface.labels import encode_labels, unite_classes
from .._interface.parameters import check_option
from .base import Classifier
from .gaussian_base import GaussianEstimator


class _GaussianClassifier(Classifier, GaussianEstimator):
    def _read_batch(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Array, Array]:
        return self._read_labelled(X, y, sample_weight)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the class priors and each class's Gaussian.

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
        with self._transaction(fresh=True):
            self._fit(X, y, sample_weight)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add a batch of rows. The result is that of one :meth:`fit` to all of them.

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
            self._update(X, y, sample_weight)
            if classes is not None:
                self._declare(encode_labels(classes)[0])
        return self

    def _declare(self, classes: Array) -> None:
        model = self._model
        if len(unite_classes(classes, model.classes)) > len(classes):
            extra = np.setdiff1d(model.classes, classes).tolist()
            raise ValueError(f"y has labels that are not in classes: {extra}.")
        self._model = replace(
            model, statistic=model.among(classes), classes=classes, solved=None
        )

    def _log_densities(self, X: Table, relative: bool) -> Array:
        return self._model.gaussians.log_densities(dense(X), relative)

    def _block_rows(self, n_rows: int) -> int:
        return self._gaussians.block_rows

    def _draw(self, positions: Array, random: Random) -> Array:
        return self._gaussians.draw(positions, random)

    @property
    def classes_(self) -> Array:  # type: ignore[override]
        return self._fitted.classes

    @property
    def class_prior_(self) -> Array:  # type: ignore[override]
        return read_only(self._fitted.class_prior)

    @property
    def means_(self) -> Array:
        return read_only(self._gaussians.means)

    @property
    def shrinkage_(self) -> Array:
        return read_only(self._gaussians.shrinkage)

    @property
    def n_parameters_(self) -> int:
        frequencies = len(self.classes_) - 1 if self._fitted.priors is None else 0
        return self._n_density_parameters() + frequencies


class GaussianGenerativeClassifier(_GaussianClassifier):
    """One Gaussian a class, and Bayes' rule: quadratic or linear discriminant analysis.

    Each covariance is blended with a pooled one by an amount learned from the
    evidence, so constant, redundant or very many columns need no tuning, and units
    do not matter. NaN in ``X`` means missing: it is marginalised out in prediction,
    and handled by EM in fitting.

    Parameters
    ----------
    covariance : {"full", "tied", "diag"}, default="full"
        A matrix for each class, one matrix for all, or a diagonal for each.
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the target in each covariance. The target is the
        pooled covariance, itself blended with its diagonal. 0 is maximum likelihood.
    priors : array-like of shape (n_classes,), default=None
        The class probabilities. By default, their weighted frequencies.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        Each class's covariance. A column that is constant in all the training data
        is ignored, and has zeros here.
    shrinkage_ : ndarray of shape (n_classes,)
        The share of the target in each.
    n_parameters_ : int
        The number of free parameters: the densities', and any learned priors'.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_probreg import GaussianGenerativeClassifier
    >>> model = GaussianGenerativeClassifier().fit(*load_iris(return_X_y=True))
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [np.nan, np.nan, 6.0, np.nan]])
    array([0, 2])
    """

    def __init__(
        self,
        *,
        covariance: str = "full",
        shrinkage: str | float = "auto",
        priors: ArrayLike | None = None,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.priors = priors

    def _covariance_kind(self) -> str:
        return check_option(self.covariance, "covariance", ("full", "tied", "diag"))

    @property
    def covariances_(self) -> Array:
        return self._covariance_matrices()


class GaussianNaiveBayes(_GaussianClassifier):
    """Gaussian naive Bayes: the columns are independent within each class.

    Each variance is blended with its column's pooled variance, by an amount learned
    from the evidence, so that one column's units never affect another. NaN in ``X``
    means missing, and is skipped.

    Parameters
    ----------
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the pooled variance. 0 is maximum likelihood.
    priors : array-like of shape (n_classes,), default=None
        The class probabilities. By default, their weighted frequencies.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    means_, variances_ : ndarray of shape (n_classes, n_features)
        Each class's means and variances. A column that is constant in all the
        training data is ignored, and has variance 0 here.
    shrinkage_ : ndarray of shape (n_classes,)
        The share of the pooled variance, in each class's most complete column.
    n_parameters_ : int
        The number of free parameters: the densities', and any learned priors'.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_probreg import GaussianNaiveBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> GaussianNaiveBayes().fit(X, y).predict_proba(X[:1]).round(3)
    array([[1., 0., 0.]])
    """

    def __init__(
        self, *, shrinkage: str | float = "auto", priors: ArrayLike | None = None
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors

    def _covariance_kind(self) -> str:
        return "diag"

    @property
    def variances_(self) -> Array:
        return read_only(self._gaussians.covariances)
