"""The Gaussian classifiers, and the Gaussian density, which is their one-class case."""

from __future__ import annotations

import warnings
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning

from .._core import common
from .._core.class_densities.model import ClassDensities, GaussianModel, Settings
from .._core.class_densities.statistic import scan_classes
from .._core.common import Array, Matrix, Random, Seed, Table, as_random, read_only
from .._core.rows.blocks import fill_blocks
from .._core.rows.sample import Sample
from .._interface.columns import column_position, input_names
from .._interface.estimator import Estimator, discount, merge, update
from .._interface.inputs import as_weights, per_row, require_some_weight
from .._interface.labels import encode_labels, unite_classes
from .._interface.lazy import compute_beside, is_lazy
from .._interface.parameters import check_option, check_priors, check_shrinkage, is_auto
from .base import Batch, Classifier, check_n_samples


class GaussianEstimator(Estimator[GaussianModel]):
    """The base of the Gaussian estimators.

    Subclasses define `_covariance_kind` and `_read_batch`.
    """

    _allows_nan = True
    shrinkage: str | float
    binary_features: object
    df: float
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
        """Return the batch's model. If it has NaN, its statistic can only be diagonal."""
        (sample, classes, codes), settings = batch, self._settings()
        covariance, shrunk = self._covariance_kind(), settings.shrinkage != 0
        with self._explaining(sample.X):
            try:
                statistic = scan_classes(sample, codes, len(classes), covariance, shrunk)
            except common.NonFiniteError:
                statistic = scan_classes(sample, codes, len(classes), "diag")
        if settings.binary is not None and settings.binary.any():
            outside = settings.binary & (statistic.diagonal.unit_range_sign() < 0).any(axis=0)
            if outside.any():
                raise ValueError(
                    f"Column {input_names(self)[outside.argmax()]!r} is in binary_features, "
                    "but has values outside [0, 1]. Recode it as 0 and 1, or leave it out."
                )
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
        return self._fit(X, y, sample_weight)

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


class GaussianDensity(DensityMixin, GaussianEstimator):
    """A multivariate Gaussian, with its covariance shrunk towards its diagonal.

    Columns of 0 and 1 are modelled as flags. NaN in ``X`` means missing. A numeric
    column that is constant in the training data is ignored.

    Parameters
    ----------
    covariance : {"full", "diag"}, default="full"
        A matrix, or independent columns. "tied" is the same as "full".
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the diagonal. "auto" learns it from the evidence.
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
