"""One Gaussian: the one-class case of the classifiers' model."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from .._core.common import Array, Seed, as_random, read_only
from .._core.rows.blocks import fill_blocks
from .._core.rows.sample import Sample
from .._core.rows.table import dense
from .._interface.inputs import per_row
from .._interface.lazy import is_lazy
from .._interface.parameters import check_count, check_option
from .gaussian_base import GaussianEstimator


class GaussianDensity(DensityMixin, GaussianEstimator):
    """A multivariate Gaussian, with its covariance shrunk towards its diagonal.

    NaN in ``X`` means missing. A column that is constant in the training data is
    ignored.

    Parameters
    ----------
    covariance : {"full", "diag"}, default="full"
        A matrix, or independent columns. "tied" is the same as "full".
    shrinkage : "auto" or float, default="auto"
        The share, from 0 to 1, of the diagonal. "auto" learns it from the evidence.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean.
    covariance_ : ndarray of shape (n_features, n_features)
        The covariance.
    shrinkage_ : float
        The share of the diagonal in it.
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

    def __init__(self, *, covariance: str = "full", shrinkage: str | float = "auto") -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage

    def _covariance_kind(self) -> str:
        return check_option(self.covariance, "covariance", ("full", "tied", "diag"))

    def _read_batch(self, X: Any, y: Any, sample_weight: Any) -> tuple[Sample, Array, Array]:
        table = self._read(X)
        codes = np.zeros(table.shape[0], dtype=np.uint8)
        weight = per_row(sample_weight, len(codes), "sample_weight")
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
        with self._transaction(fresh=True):
            self._fit(X, None, sample_weight)
        return self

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
            self._update(X, None, sample_weight)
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
        gaussians = self._gaussians
        if is_lazy(X):
            return self._lazily(GaussianDensity.score_samples, np.empty(0), X)
        table = self._read(X)

        def of_block(rows: slice) -> Array:
            return gaussians.log_densities(dense(table[rows]))[0]

        with self._explaining(table):
            return fill_blocks(of_block, np.empty(table.shape[0]), gaussians.block_rows)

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
        scores = np.asarray(self.score_samples(X))
        return float(
            np.average(scores, weights=per_row(sample_weight, len(scores), "sample_weight"))
        )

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
            The draws.
        """
        positions = np.zeros(check_count(n_samples, "n_samples", 1), dtype=int)
        return self._gaussians.draw(positions, as_random(random_state))

    @property
    def mean_(self) -> Array:
        return read_only(self._gaussians.means[0])

    @property
    def covariance_(self) -> Array:
        return self._covariance_matrices()[0]

    @property
    def shrinkage_(self) -> float:
        return float(self._gaussians.shrinkage[0])

    @property
    def n_parameters_(self) -> int:
        return self._n_density_parameters()
