"""The Gaussian classifiers, and the Gaussian density, which is their one-class case."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from .._core.common import Array, Seed, as_random, read_only
from .._core.rows.blocks import fill_blocks
from .._core.rows.sample import Sample
from .._interface.estimator import update
from .._interface.inputs import as_weights, per_row
from .._interface.lazy import compute_beside, is_lazy
from .._interface.parameters import check_option
from .base import Batch, check_n_samples
from .gaussian_base import GaussianClassifier, GaussianEstimator, LinearIfTied


class GaussianGenerativeClassifier(LinearIfTied):
    """Quadratic or linear discriminant analysis, with probabilities that come true.

    No class is really Gaussian, so Bayes' rule alone is too sure. Held-out rows decide how far
    to trust each class's own density, and how far one with a shared covariance.

    Each covariance is blended with a pooled one by an amount learned from the
    evidence, so constant, redundant or very many columns need no tuning, and units
    do not matter. Columns of two values, such as one-hot ones, are modelled as flags.
    NaN in ``X`` means missing: it is marginalised out in prediction, and handled by
    EM in fitting.

    Parameters
    ----------
    covariance : {"full", "tied", "diag"}, default="full"
        A matrix for each class, one matrix for all, or a diagonal for each.
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the target in each covariance. The target is the
        pooled covariance, itself blended with its diagonal. 0 is maximum likelihood.
    priors : "balanced" or array-like of shape (n_classes,), default=None
        The class probabilities, which replace the training frequencies after any calibration.
    binary_features : "auto", None or array-like, default="auto"
        The columns that are flags, each with a Bernoulli factor in place of a Gaussian
        one. "auto" takes those with two values in training, whichever they are, unless
        ``shrinkage=0``. Or give a mask, positions or names. In ``score_samples``, a value
        beyond the two is an outlier.
    df : "auto" or float, default="auto"
        If finite, the other columns follow a Student-t with these degrees of freedom, and the
        same location and scale matrix. "auto" is 5 with calibration, and infinite without.
    calibrate : "auto" or bool, default="auto"
        Whether to weigh the densities by leave-one-out. False is Bayes' rule alone, which is
        too sure on most real tables. "auto" is True unless ``shrinkage=0``.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean. For a flag of 0 and 1, its probability of being 1.
    covariances_ : ndarray of shape (n_classes, n_features, n_features)
        Each class's covariance, or with ``df`` its scale matrix. A numeric column that
        is constant in all the training data is ignored, and has zeros here.
    coef_, intercept_ : ndarray of shape (1 or n_classes, n_features), and (1 or n_classes,)
        The line of ``decision_function``. Only a linear model has these and ``transform``: one
        with ``covariance="tied"``, and no finite number as ``df``.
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
        priors: str | ArrayLike | None = None,
        binary_features: ArrayLike | None = "auto",
        df: str | float = "auto",
        calibrate: str | bool = "auto",
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.priors = priors
        self.binary_features = binary_features
        self.df = df
        self.calibrate = calibrate

    def _covariance_kind(self) -> str:
        return check_option(self.covariance, "covariance", ("full", "tied", "diag"))

    @property
    def covariances_(self) -> Array:
        return self._densities.covariances()


class GaussianNaiveBayes(GaussianClassifier):
    """Gaussian naive Bayes: the columns are independent within each class.

    They seldom are, so Bayes' rule alone is far too sure. Held-out rows decide how far to trust
    each class's own density, and how far one with shared variances.

    Each variance is blended with its column's pooled variance, by an amount learned
    from the evidence, so that one column's units never affect another. Columns of two
    values, such as one-hot ones, are modelled as flags. NaN in ``X`` means missing, and
    is skipped. Sparse input stays sparse.

    Parameters
    ----------
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the pooled variance. 0 is maximum likelihood.
    priors : "balanced" or array-like of shape (n_classes,), default=None
        The class probabilities, which replace the training frequencies after any calibration.
    binary_features : "auto", None or array-like, default="auto"
        The columns that are flags, each with a Bernoulli factor in place of a Gaussian
        one. "auto" takes those with two values in training, whichever they are, unless
        ``shrinkage=0``. Or give a mask, positions or names. In ``score_samples``, a value
        beyond the two is an outlier.
    df : "auto" or float, default="auto"
        If finite, each other column follows a Student-t with these degrees of freedom, and the
        same location and scale. "auto" is 5 with calibration, and infinite without.
    calibrate : "auto" or bool, default="auto"
        Whether to weigh the densities by leave-one-out. False is Bayes' rule alone, which is
        too sure on most real tables. "auto" is True unless ``shrinkage=0``.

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
        priors: str | ArrayLike | None = None,
        binary_features: ArrayLike | None = "auto",
        df: str | float = "auto",
        calibrate: str | bool = "auto",
    ) -> None:
        self.shrinkage = shrinkage
        self.priors = priors
        self.binary_features = binary_features
        self.df = df
        self.calibrate = calibrate

    def _covariance_kind(self) -> str:
        return "diag"

    @property
    def variances_(self) -> Array:
        return read_only(self._densities.variances)


class GaussianDensity(DensityMixin, GaussianEstimator):
    """A multivariate Gaussian, with its covariance shrunk towards its diagonal.

    Columns of two values are modelled as flags. NaN in ``X`` means missing. A numeric
    column that is constant in the training data is ignored.

    Parameters
    ----------
    covariance : {"full", "diag"}, default="full"
        A matrix, or independent columns. "tied" is the same as "full".
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the diagonal. "auto" learns it from the evidence.
    binary_features : "auto", None or array-like, default="auto"
        The columns that are flags, each with a Bernoulli factor in place of a Gaussian
        one. "auto" takes those with two values in training, whichever they are, unless
        ``shrinkage=0``. Or give a mask, positions or names. In ``score_samples``, a value
        beyond the two is an outlier.
    df : float, default=np.inf
        If finite, the other columns follow a Student-t with these degrees of freedom,
        and the same location and scale matrix. Try 5 where there are stray values.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean. For a flag, its probability of being 1.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance, or with ``df`` the scale matrix.
    shrinkage_ : float
        The share of the diagonal in it.
    binary_features_ : ndarray of bool of shape (n_features,)
        Which columns are flags.
    n_parameters_ : int
        The number of free parameters.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn_probreg import GaussianDensity
    >>> density = GaussianDensity().fit([[-1.0], [1.0]])
    >>> density.score_samples([[0.0], [2.0]]).round(3)
    array([-0.919, -2.919])
    """

    def __init__(
        self,
        *,
        covariance: str = "full",
        shrinkage: str | float = "auto",
        binary_features: ArrayLike | None = "auto",
        df: float = np.inf,
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.binary_features = binary_features
        self.df = df

    def _covariance_kind(self) -> str:
        return check_option(self.covariance, "covariance", ("full", "tied", "diag"))

    def _read_batch(self, X: object, y: object, sample_weight: object) -> Batch:
        table = self._read(X)
        codes = np.zeros(table.shape[0], dtype=np.uint8)
        weight = as_weights(sample_weight, len(codes))
        return Sample(table, weight=weight), np.zeros(1, dtype=int), codes

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mean and the covariance.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row was observed.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, None, sample_weight)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add a batch of rows. The result is that of one :meth:`fit` to all of them.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The batch, as in :meth:`fit`. NaN needs a diagonal covariance.

        Returns
        -------
        self : object
            The updated estimator. If the batch is rejected, nothing changes.
        """
        with self._transaction():
            update(self, X, None, sample_weight)
        return self

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            Of the observed columns.
        """
        densities = self._densities
        if is_lazy(X):
            return self._lazily(GaussianDensity.score_samples, np.empty(0), X)
        table = self._read(X)

        def of_block(rows: slice) -> Array:
            return densities.log_densities(table[rows])[0]

        with self._explaining(table):
            return fill_blocks(of_block, np.empty(table.shape[0]), densities.block_rows(table))

    def score(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The mean log density of the rows.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The rows, as in :meth:`fit`.

        Returns
        -------
        score : float
            Higher is better.
        """
        scores, weight = compute_beside(self.score_samples, X, sample_weight)
        return float(np.average(scores, weights=per_row(weight, len(scores), "sample_weight")))

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draw rows.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, Generator or RandomState, default=None
            The source of randomness.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws. Dates come as days since 1970, and durations as days.
        """
        densities = self._densities
        positions = np.zeros(check_n_samples(n_samples, self.n_features_in_), dtype=np.uint8)
        return densities.draw(positions, as_random(random_state))

    @property
    def mean_(self) -> Array:
        return read_only(self._densities.means[0])

    @property
    def covariance_(self) -> Array:
        return self._densities.covariances()[0]

    @property
    def shrinkage_(self) -> float:
        return float(self._densities.gaussians.shrinkage[0])

    @property
    def n_parameters_(self) -> int:
        return self._densities.n_parameters
