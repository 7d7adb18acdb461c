"""Bayes' rule: every prediction follows from the class priors and log densities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._core.common import Array, Matrix, Random, Seed, Table, as_random, require_room
from .._core.rows.blocks import fill_blocks
from .._core.rows.sample import Sample
from .._interface.estimator import Estimator
from .._interface.inputs import as_weights, per_row, require_rows, require_y
from .._interface.labels import encode_labels
from .._interface.lazy import compute_beside, is_lazy
from .._interface.parameters import check_count

# The rows, the classes, and each row's position among them.
type Batch = tuple[Sample, Array, Array]
# Log odds past this would overflow `exp`.
_MOST_LOG_ODDS = 708.0


class Classifier[Model](ClassifierMixin, Estimator[Model]):
    """The base of the classifiers. Subclasses define `_log_densities` and `_draw`.

    Arrays of scores have shape (classes, rows).
    """

    classes_: Array
    class_prior_: Array

    def _log_densities(self, X: Matrix, relative: bool) -> Array:
        """Return the log densities, of shape (classes, rows).

        If `relative`, a constant may be left out of each row's densities.
        """
        raise NotImplementedError

    def _log_evidence(self, X: Matrix) -> Array:
        """Return what each row adds to each class's log prior, up to a constant for the row."""
        return self._log_densities(X, relative=True)

    def _block_rows(self, X: Table) -> int:
        return X.shape[0]

    def _draw(self, positions: Array, random: Random) -> Array:
        raise NotImplementedError

    def _read_labelled(self, X: object, y: object, sample_weight: object) -> Batch:
        require_y(y, self)
        table = self._read(X)
        classes, codes = encode_labels(y)
        require_rows(codes, table.shape[0], "y")
        weight = as_weights(sample_weight, len(codes))
        return Sample(table, weight=weight), classes, codes

    def _by_block(self, X: object, job: Callable[[Self, Matrix], Array], like: Array) -> Array:
        """Return `job(self, rows)` of each block of rows. `like` is its result for none."""
        if is_lazy(X):
            return self._lazily(lambda e, block: e._by_block(block, job, like), like, X)
        table = self._read(X)
        out = np.empty((table.shape[0], *like.shape[1:]), like.dtype)
        with self._explaining(table):
            return fill_blocks(
                lambda rows: job(self, table[rows]), out, self._block_rows(table)
            )

    def _with_prior(self, scores: Array) -> Array:
        scores += np.log(self.class_prior_)[:, None]  # The block loop lets the log of 0 pass.
        return scores

    def _logits(self, X: Matrix) -> Array:
        return self._with_prior(self._log_evidence(X))

    def _log_density(self, X: Matrix) -> Array:
        return _log_total(self._with_prior(self._log_densities(X, relative=False)))

    def _log_joint(self, X: Matrix) -> Array:
        return self._with_prior(self._log_densities(X, relative=False)).T

    def _decisions(self, X: Matrix) -> Array:
        logits = self._logits(X)
        return logits[1] - logits[0] if len(logits) == 2 else log_probabilities(logits)

    def _per_class(self) -> Array:
        self._require_fitted()
        return np.empty((0, len(self.classes_)))

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        self._require_fitted()
        classes = self.classes_
        return self._by_block(
            X, lambda e, rows: classes[e._logits(rows).argmax(axis=0)], classes[:0]
        )

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class, ``p(y | x)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._by_block(
            X, lambda e, rows: _probabilities(e._logits(rows)), self._per_class()
        )

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The log probability of each class, ``log p(y | x)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._by_block(
            X, lambda e, rows: log_probabilities(e._logits(rows)), self._per_class()
        )

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds of the second of two classes, or a score for each of more.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            A row's scores are its log probabilities, up to a constant.
        """
        like = self._per_class()
        return self._by_block(
            X, type(self)._decisions, like[:, 0] if like.shape[1] == 2 else like
        )

    def predict_joint_log_proba(self, X: ArrayLike) -> Array:
        """The joint log density of each row and class, ``log p(x, y)``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_joint : ndarray of shape (n_samples, n_classes)
            It is :meth:`score_samples` plus :meth:`predict_log_proba`.
        """
        return self._by_block(X, type(self)._log_joint, self._per_class())

    def score_samples(self, X: ArrayLike) -> Array:
        """The log density of each row, ``log p(x)``. It is low for outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            Summed over the classes.
        """
        return self._by_block(X, type(self)._log_density, self._per_class()[:, 0])

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """The accuracy of :meth:`predict`.

        Parameters
        ----------
        X, y, sample_weight : array-like
            The rows, as in :meth:`fit`.

        Returns
        -------
        score : float
            The share of the rows that are classified correctly.
        """
        predicted, labels, weight = compute_beside(self.predict, X, y, sample_weight)
        classes, codes = encode_labels(labels)
        weight = per_row(weight, len(predicted), "sample_weight")
        return float(accuracy_score(classes[codes], predicted, sample_weight=weight))

    def sample(
        self, n_samples: int = 1, y: ArrayLike | None = None, random_state: Seed = None
    ) -> tuple[Array, Array]:
        """Draw a label, and then its input, for each of ``n_samples`` rows.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        y : label or array-like of shape (n_samples,), default=None
            The labels, if they are not to be drawn from the class priors.
        random_state : int, Generator or RandomState, default=None
            The source of randomness.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The inputs. Dates come as days since 1970, and durations as days.
        y : ndarray of shape (n_samples,)
            Their labels.
        """
        self._require_fitted()
        n_samples = check_n_samples(n_samples, self.n_features_in_)
        random = as_random(random_state)
        if y is None:
            positions = random.choice(len(self.classes_), n_samples, p=self.class_prior_)
        else:
            positions = self._positions(y, n_samples)
        # Small integers sort fast.
        positions = positions.astype(np.min_scalar_type(len(self.classes_)))
        return self._draw(positions, random), self.classes_[positions]

    def _positions(self, y: ArrayLike, n_samples: int) -> Array:
        labels = np.atleast_1d(y).tolist()
        known = {label: i for i, label in enumerate(self.classes_.tolist())}
        if len(labels) not in (1, n_samples):
            raise ValueError(f"y has {len(labels)} labels, but n_samples is {n_samples}.")
        if unknown := set(labels) - set(known):
            raise ValueError(f"y has labels that are not in classes_: {list(unknown)}.")
        return np.resize([known[label] for label in labels], n_samples)


def check_n_samples(value: object, n_columns: int) -> int:
    n_samples = check_count(value, "n_samples", 1)
    require_room(n_samples * n_columns, "That many n_samples", "Draw them in several calls.")
    return n_samples


def _lower_to_zero(joint: Array) -> Array:
    """Subtract each row's highest score, in place, and return it."""
    top = joint.max(axis=0)
    if not np.isfinite(top).all():
        raise ValueError("A row has zero or undefined density under every class.")
    joint -= top
    return top


def _probabilities(joint: Array) -> Array:
    if len(joint) == 2 and (log_odds := joint[1] - joint[0]).max() < _MOST_LOG_ODDS:
        return _from_log_odds(log_odds)
    _lower_to_zero(joint)
    np.exp(joint, out=joint)
    joint *= 1 / joint.sum(axis=0)
    return joint.T


def _from_log_odds(log_odds: Array) -> Array:
    """Return the probabilities of two classes, with one exponential per row."""
    odds, out = np.exp(log_odds, out=log_odds), np.empty((len(log_odds), 2))
    total = odds + 1
    np.divide(1, total, out=out[:, 0])
    np.divide(odds, total, out=out[:, 1])
    return out


def log_probabilities(joint: Array) -> Array:
    _lower_to_zero(joint)
    joint -= np.log(np.exp(joint).sum(axis=0))
    return joint.T


def _log_total(joint: Array) -> Array:
    top = np.maximum(joint.max(axis=0), np.finfo(np.float64).min)
    return top + np.log(np.exp(joint - top).sum(axis=0))
