"""A classifier made of any density estimator."""

from __future__ import annotations

import inspect
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import has_fit_parameter

from .._core.class_densities.model import class_prior, on_same_columns, pooled_model
from .._core.common import Array, Matrix, Random, Seed
from .._core.rows.sample import Sample, rows_by_class
from .._interface.inputs import require_some_weight
from .._interface.parameters import check_priors, require_instance
from .base import Classifier
from .gaussian import GaussianDensity

# The user's estimator, which scikit-learn gives no type.
type Density = Any


class GenerativeClassifier(Classifier[None]):
    """One copy of any density estimator per class, and Bayes' rule.

    Parameters
    ----------
    density : estimator
        Anything with ``fit`` and ``score_samples``, such as ``KernelDensity`` or
        ``GaussianMixture``. It needs ``sample`` for :meth:`sample`. Transformers
        go in a Pipeline before the classifier, so that the classes share them.
    priors : "balanced" or array-like of shape (n_classes,), default=None
        The class probabilities. By default, their weighted frequencies.

    Attributes
    ----------
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The labels, and their probabilities.
    densities_ : list of estimator
        Each class's fitted density, or None if the class had no weight.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if ``X`` had string names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.neighbors import KernelDensity
    >>> from sklearn_probreg import GenerativeClassifier
    >>> X, y = make_moons(noise=0.1, random_state=0)
    >>> GenerativeClassifier(KernelDensity(bandwidth=0.1)).fit(X, y).score(X, y)
    1.0
    """

    def __init__(self, density: Density, *, priors: str | ArrayLike | None = None) -> None:
        self.density = density
        self.priors = priors

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.density).input_tags
        tags.input_tags.sparse = inner.sparse
        tags.input_tags.allow_nan = inner.allow_nan
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the class priors and each class's density.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row was observed. If the density takes no weights,
            they must be whole numbers, and the rows are repeated.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        _check_density(self.density)
        with self._transaction(fresh=True):
            sample, self.classes_, codes = self._read_labelled(X, y, sample_weight)
            totals = np.bincount(codes, sample.weight)
            require_some_weight(float(totals.sum()))
            self.class_prior_ = class_prior(check_priors(self.priors), totals, self.classes_)
            parts = [sample.subset(rows) for rows in rows_by_class(codes, len(totals))]
            self.densities_ = [self._fit_density(p.part()) if len(p) else None for p in parts]
            if isinstance(self.density, GaussianDensity):
                self._align_gaussians(parts)
        return self

    def _fit_density(self, part: Sample) -> Density:
        density, weight = clone(self.density), part.weight
        if weight is None:
            return density.fit(part.X)
        if has_fit_parameter(density, "sample_weight"):
            return density.fit(part.X, sample_weight=weight)
        if (weight != np.rint(weight)).any():
            raise ValueError(
                f"{type(density).__name__} takes no sample_weight, so each weight must "
                "be a whole number of repeats."
            )
        return density.fit(part.X[np.repeat(np.arange(len(weight)), weight.astype(int))])

    def _align_gaussians(self, parts: list[Sample]) -> None:
        """Give all classes the same flags and columns, so that their densities are comparable.

        A column must be Bernoulli in all classes or in none.
        """
        fitted = [density for density in self.densities_ if density is not None]
        pooled = pooled_model([density._model for density in fitted])
        binary = pooled.binary
        for density, part in zip(fitted, filter(len, parts)):
            if (density.binary_features_ != binary).any():
                rows = part.part()
                density.set_params(binary_features=binary).fit(rows.X, None, rows.weight)
        models = on_same_columns([d._model for d in fitted], pooled.statistic.ranges)
        for density, model in zip(fitted, models):
            density._model = model

    def _log_densities(self, X: Matrix, relative: bool) -> Array:
        never = np.full(X.shape[0], -np.inf)
        rows = [never if d is None else d.score_samples(X) for d in self.densities_]
        return np.array(rows, float)

    @available_if(lambda self: hasattr(self.density, "sample"))
    def sample(
        self, n_samples: int = 1, y: ArrayLike | None = None, random_state: Seed = None
    ) -> tuple[Array, Array]:
        """Draw a label, and then its input, for each of ``n_samples`` rows.

        Parameters
        ----------
        n_samples, y, random_state
            As in :meth:`GaussianGenerativeClassifier.sample`.

        Returns
        -------
        X, y : ndarray
            The inputs and their labels.
        """
        return super().sample(n_samples, y, random_state)

    def _draw(self, positions: Array, random: Random) -> Array:
        out = np.empty((len(positions), self.n_features_in_))
        for position in np.unique(positions):
            rows = random.permutation(np.flatnonzero(positions == position))
            if self.densities_[position] is None:
                raise ValueError(f"Class {self.classes_.tolist()[position]!r} had no weight.")
            seed = int(random.uniform(0, 2**31))
            out[rows] = _draw_from(self.densities_[position], len(rows), seed)
        return out


def _check_density(density: Density) -> None:
    require_instance(density, "density")
    if not all(hasattr(density, name) for name in ("fit", "score_samples")):
        raise ValueError(f"density must have fit and score_samples, unlike {density!r}.")
    parts = [density, *density.get_params().values()]
    if any(isinstance(part, Pipeline) and len(part) > 1 for part in parts):
        raise ValueError(
            "density holds a Pipeline. Each class would fit its own transformers, and their "
            "densities would not be comparable. Put the transformers first: "
            "make_pipeline(StandardScaler(), GenerativeClassifier(KernelDensity()))."
        )


def _draw_from(density: Density, n_rows: int, seed: int) -> Array:
    """Draw rows from a density. Mixtures take their seed as a parameter, and return a pair."""
    if "random_state" in inspect.signature(density.sample).parameters:
        draws = density.sample(n_rows, random_state=seed)
    else:
        seeded = copy(density)
        seeded.random_state = seed
        draws = seeded.sample(n_rows)
    return draws[0] if isinstance(draws, tuple) else draws
