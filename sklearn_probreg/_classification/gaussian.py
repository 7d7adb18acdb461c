"""Classifiers with one Gaussian per class."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array, Matrix, Random, Table, read_only
from .._core.gaussians.model import GaussianModel
from .._interface.labels import encode_labels, unite_classes
from .._interface.parameters import check_option
from .base import Batch, Classifier
from .gaussian_base import GaussianEstimator


class _GaussianClassifier(Classifier[GaussianModel], GaussianEstimator):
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
        self._model = model.among(classes)

    def _log_densities(self, X: Matrix, relative: bool) -> Array:
        return self._model.densities.log_densities(X, relative)

    def _block_rows(self, X: Table) -> int:
        return self._densities.block_rows(X)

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


class GaussianGenerativeClassifier(_GaussianClassifier):
    """One Gaussian per class, and Bayes' rule: quadratic or linear discriminant analysis.

    Each covariance is blended with a pooled one by an amount learned from the
    evidence, so constant, redundant or very many columns need no tuning, and units
    do not matter. Columns of 0 and 1, such as one-hot ones, are modelled as flags.
    NaN in ``X`` means missing: it is marginalised out in prediction, and handled by
    EM in fitting.

    Parameters
    ----------
    covariance : {"full", "tied", "diag"}, default="full"
        A matrix for each class, one matrix for all, or a diagonal for each.
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the target in each covariance. The target is the
        pooled covariance, itself blended with its diagonal. 0 is maximum likelihood.
    priors : array-like of shape (n_classes,), default=None
        The class probabilities. By default, their weighted frequencies.
    binary_features : "auto", None or array-like, default="auto"
        The columns that are flags, each with a Bernoulli factor in place of a Gaussian
        one. "auto" takes those whose training values are all 0 or 1, unless
        ``shrinkage=0``. Or give a mask, positions or names. In prediction, a value
        outside [0, 1] counts as the nearer end. A flag that is always the opposite of the
        column before it, as in a category of two levels, shares that column's factor.
    df : float, default=np.inf
        If finite, the other columns follow a Student-t with these degrees of freedom,
        and the same location and scale matrix. Try 5 where there are stray values.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean. For a flag, its probability of being 1.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        Each class's covariance, or with ``df`` its scale matrix. A numeric column that
        is constant in all the training data is ignored, and has zeros here.
    shrinkage_ : ndarray of shape (n_classes,)
        The share of the target in each.
    binary_features_ : ndarray of bool of shape (n_features,)
        Which columns are flags.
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
        binary_features: ArrayLike | None = "auto",
        df: float = np.inf,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.priors = priors
        self.binary_features = binary_features
        self.df = df

    def _covariance_kind(self) -> str:
        return check_option(self.covariance, "covariance", ("full", "tied", "diag"))

    @property
    def covariances_(self) -> Array:
        return self._densities.covariances()


class GaussianNaiveBayes(_GaussianClassifier):
    """Gaussian naive Bayes: the columns are independent within each class.

    Each variance is blended with its column's pooled variance, by an amount learned
    from the evidence, so that one column's units never affect another. Columns of 0
    and 1, such as one-hot ones, are modelled as flags. NaN in ``X`` means missing, and
    is skipped. Sparse input stays sparse.

    Parameters
    ----------
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the pooled variance. 0 is maximum likelihood.
    priors : array-like of shape (n_classes,), default=None
        The class probabilities. By default, their weighted frequencies.
    binary_features : "auto", None or array-like, default="auto"
        The columns that are flags, each with a Bernoulli factor in place of a Gaussian
        one. "auto" takes those whose training values are all 0 or 1, unless
        ``shrinkage=0``. Or give a mask, positions or names. In prediction, a value
        outside [0, 1] counts as the nearer end. A flag that is always the opposite of the
        column before it, as in a category of two levels, shares that column's factor.
    df : float, default=np.inf
        If finite, each other column follows a Student-t with these degrees of freedom,
        and the same location and scale. Try 5 where there are stray values.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    means_, variances_ : ndarray of shape (n_classes, n_features)
        Each class's means and variances, or with ``df`` its squared scales. A flag's
        mean is its probability of being 1. A numeric column that is constant in all
        the training data is ignored, and has variance 0 here.
    shrinkage_ : ndarray of shape (n_classes,)
        The share of the pooled variance, in each class's most complete column.
    binary_features_ : ndarray of bool of shape (n_features,)
        Which columns are flags.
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
        self,
        *,
        shrinkage: str | float = "auto",
        priors: ArrayLike | None = None,
        binary_features: ArrayLike | None = "auto",
        df: float = np.inf,
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.binary_features = binary_features
        self.df = df

    def _covariance_kind(self) -> str:
        return "diag"

    @property
    def variances_(self) -> Array:
        return read_only(self._densities.variances)
