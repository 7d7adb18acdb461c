"""Nominal against observed coverage."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._core.common import Array
from ..._core.distributions.foreign import as_distribution
from ..._interface.inputs import per_row
from ..scorers import covered, observed
from ..wrappers import predict_dist, unwrap
from .axes import axes_for, literal

_LEVELS = np.array([*np.linspace(0.05, 0.95, 19), 0.99])
_IDEAL = "ideal"


@dataclass(eq=False)
class CoverageDisplay:
    """How often a model's intervals hold the target, against how often they should.

    A curve below the diagonal is overconfident. Make one with :meth:`from_estimator`,
    on held-out rows, and pass its ``ax_`` to the next to compare several models.

    Parameters
    ----------
    nominal, observed : ndarray of shape (n_levels,)
        The intervals' probabilities, and the shares of targets inside them.
    name : str
        The curve's label.

    Attributes
    ----------
    ax_, figure_ : Matplotlib Axes and Figure
        Where it was drawn.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_probreg import BayesianPolyRegressor, CoverageDisplay
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BayesianPolyRegressor().fit(X[:200], y[:200])
    >>> display = CoverageDisplay.from_estimator(model, X[200:], y[200:])
    """

    nominal: Array
    observed: Array
    name: str

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw any fitted model that :func:`predict_dist` accepts.

        Parameters
        ----------
        estimator : estimator
            The fitted model.
        X, y, sample_weight, sigma : array-like
            The held-out data, as in ``fit``.
        name : str, default=None
            The curve's label. By default, the regressor's class.
        ax : Matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display : CoverageDisplay
            The drawn display.
        """
        dist = as_distribution(predict_dist(estimator, X, sigma))
        targets = observed(y, dist)
        weight = per_row(sample_weight, len(dist), "sample_weight")
        shares = [np.average(covered(dist, targets, p), 0, weight).mean() for p in _LEVELS]
        name = name or type(unwrap(estimator, None)[0]).__name__
        return cls(_LEVELS.copy(), np.array(shares), name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on ``ax``, or on a new figure, and return the display."""
        ax = axes_for(self, ax)
        if _IDEAL not in [line.get_label() for line in ax.lines]:
            ax.plot([0, 1], [0, 1], "--", color="0.5", lw=1, label=_IDEAL)
        ax.plot(self.nominal, self.observed, marker="o", ms=3, label=literal(self.name))
        ax.set(xlabel="nominal coverage", ylabel="observed coverage")
        ax.legend(fontsize="small")
        return self
