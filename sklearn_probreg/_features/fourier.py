"""Sines and cosines of a known period."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.common import Array
from .._core.numbers import as_numbers
from .._core.tolerances import EPS
from .._interface.parameters import check_array_of, check_count, check_flag, check_option
from .base import Transformer

_WAVES = {"both": ("cos", "sin"), "cos": ("cos",), "sin": ("sin",)}


class FourierFeatures(Transformer):
    """``cos(2 pi k x / period)`` and ``sin(2 pi k x / period)`` of each column.

    A value below the rounding error of its own phase is exactly zero, so a harmonic
    that vanishes in theory (the sixth sine of monthly data) cannot fit the noise.

    Parameters
    ----------
    n_harmonics : int, default=3
        ``k`` runs from 1 to this.
    period : float, timedelta or array-like of shape (n_features,), default=2 pi
        The period, or one a column. Dates and durations, here and in ``X``, are
        read as days.
    kind : {"both", "cos", "sin"}, default="both"
        Which waves. "cos" with the bias is the truncated cosine series.
    include_bias : bool, default=False
        Whether the first feature is a column of ones.

    Attributes
    ----------
    period_ : ndarray of shape (n_features,)
        Each column's period, as a number.
    n_output_features_ : int
        The number of features, ordered by column, then harmonic, then cos and sin.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn_probreg import FourierFeatures
    >>> hours = FourierFeatures(1, period=24)
    >>> hours.fit_transform([[0], [6], [12]])
    array([[ 1.,  0.],
           [ 0.,  1.],
           [-1.,  0.]])
    >>> hours.get_feature_names_out(["hour"]).tolist()
    ['hour_cos1', 'hour_sin1']
    """

    def __init__(
        self,
        n_harmonics: int = 3,
        *,
        period: Any = 2 * math.pi,
        kind: str = "both",
        include_bias: bool = False,
    ) -> None:
        self.n_harmonics = n_harmonics
        self.period = period
        self.kind = kind
        self.include_bias = include_bias

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Record the columns. Nothing is learned from the values.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        kinds = _WAVES[check_option(self.kind, "kind", _WAVES)]
        harmonics = check_count(self.n_harmonics, "n_harmonics", 1)
        bias = check_flag(self.include_bias, "include_bias")
        with self._transaction(fresh=True):
            self._learn_columns(X)
            self.period_ = self._periods(self.n_features_in_)
            self._layout = {"kinds": kinds, "harmonics": harmonics, "bias": bias}
            self.n_output_features_ = bias + self.n_features_in_ * harmonics * len(kinds)
        return self

    def _periods(self, n_columns: int) -> Array:
        given = self.period
        # One by one, so that a list may mix numbers and durations.
        days = (
            [as_numbers(p, "period") for p in given]
            if np.ndim(given)
            else as_numbers(given, "period")
        )
        periods = check_array_of(days, "period", (), (n_columns,)) + np.zeros(n_columns)
        if not ((periods > 0) & (periods < np.inf)).all():
            raise ValueError(f"period must be positive and finite, not {given!r}.")
        return periods

    def transform(self, X: ArrayLike) -> Array:
        """Compute the features.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows. A Dask collection gives a lazy Dask array.

        Returns
        -------
        features : ndarray of shape (n_samples, n_output_features)
            The features.
        """
        return self._transform(X)

    def _terms(self, X: Array) -> Array:
        x = np.ascontiguousarray(X.T, dtype=np.float64)
        period = self.period_[:, None]
        turns = np.rint(x / period)
        angle = (x - turns * period) * (2 * np.pi / period)
        rounding = (np.abs(turns) + 1) * (4 * np.pi * EPS)
        first = wave = np.cos(angle) + 1j * np.sin(angle)
        out = np.ones((self.n_output_features_, len(X)))
        kinds = self._layout["kinds"]
        waves = out[int(self._layout["bias"]) :].reshape(len(x), -1, len(kinds), len(X))
        for k in range(self._layout["harmonics"]):
            for i, kind in enumerate(kinds):
                part = wave.real if kind == "cos" else wave.imag
                waves[:, k, i] = np.where(np.abs(part) > (k + 1) * rounding, part, 0.0)
            wave = wave * first
        return out

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the features, such as ``hour_cos2``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the columns. By default, those seen in ``fit``.

        Returns
        -------
        names : ndarray of str
            One a feature.
        """
        names = [
            f"{name}_{kind}{k + 1}"
            for name in self._names_in(input_features)
            for k in range(self._layout["harmonics"])
            for kind in self._layout["kinds"]
        ]
        return np.array(["1"] * self._layout["bias"] + names, dtype=object)
