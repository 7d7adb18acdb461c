"""A fit's table of coefficients, for the terminal, the notebook and pandas."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
lazy import pandas

from .._core.common import Array, import_extra
from .._core.inference.belief import Joint
from .._core.inference.doubts import warn_of
from .._core.inference.estimates import Estimates, ParametricModel
from .._core.inference.wald import JointTest, wald_test
from .._interface.parameters import check_fraction

_UNIDENTIFIED = "* The data cannot identify this coefficient: other values fit as well."
_PRUNED = "~ Pruned, but not known to be zero. Its error is the one that it would have if kept."
_UNREPLICATED = "A coefficient with 0 dof rests on a single cluster, so its error is unknown."
_AUTOCORRELATED = (
    "The residuals of neighbouring rows are correlated. If the rows are in time order, these "
    "errors are too small: use CorrelatedNoiseRegressor. If not, the model may lack a term."
)
_CORRECTED = (
    "The function is too simple for the noisy rows, so predictions add a correction to these "
    "terms. Its size is mean_correction, in standard deviations of y. Try a higher degree."
)
# At this lag-one correlation a trend's standard error is about a quarter too small.
_STRONG_AUTOCORRELATION = 0.3


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """The table that ``summary()`` returns.

    It prints in a terminal, and renders as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator's name.
    terms : list of str
        The name of each row.
    columns : dict of ndarray
        ``estimate``, ``std_error``, ``t`` and ``p_value`` (for maximum likelihood),
        ``lower``, ``upper``, ``identified``, and for ``prior_var="ard"``, ``pruned``. With
        ``clusters``, ``dof`` has each coefficient's degrees of freedom.
    statistics : dict of float
        Figures of the whole fit, such as ``r_squared``, ``adjusted_r_squared`` and ``aic``. For
        ``MLERegressor``, ``f_statistic`` and ``f_p_value`` test all terms but the intercept.
        With ``sigma`` and a given ``noise_var``, also ``reduced_chi2`` and ``chi2_p_value``.
    coverage : float
        The probability between ``lower`` and ``upper``.

    Examples
    --------
    >>> from sklearn_probreg import MLERegressor
    >>> summary = MLERegressor().fit([[0], [1], [2], [3]], [0, 2, 1, 3]).summary()
    >>> summary.terms
    ['intercept', 'x0']
    >>> summary.columns["p_value"].round(2)
    array([0.74, 0.2 ])
    """

    title: str
    terms: list[str]
    columns: dict[str, Array]
    statistics: dict[str, float]
    coverage: float
    _joint: Sequence[Joint] = ()  # One for each target.

    def joint_test(self, names: str | Iterable[str]) -> JointTest:
        """Test that several coefficients are all zero, by Wald's F test.

        It uses the covariance behind the table, and so honours ``cov_type`` and ``clusters``.
        Of a full set of one-hot levels, it tests that they are equal.

        Parameters
        ----------
        names : str or list of str
            Some of ``terms``, of one target.

        Returns
        -------
        test : object
            With ``statistic`` (F), ``df`` (its two degrees of freedom) and ``p_value``.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn_probreg import MLERegressor
        >>> summary = MLERegressor().fit(*load_diabetes(return_X_y=True)).summary()
        >>> test = summary.joint_test(["x0", "x6", "x9"])
        >>> test.df, round(test.p_value, 2)
        ((3, 431.0), 0.73)
        """
        rows = self._positions(names)
        if not self._joint:
            raise ValueError(
                "joint_test needs the summary of a maximum-likelihood fit, such as "
                "MLERegressor's, with more rows than coefficients."
            )
        targets, within = np.divmod(rows, len(self.terms) // len(self._joint))
        if np.ptp(targets):
            raise ValueError("Each target is fitted apart: name the terms of one of them.")
        root, free, dof = self._joint[targets[0]]
        dof = dof[within] if isinstance(dof, np.ndarray) else dof
        test = wald_test(self.columns["estimate"][rows], root[within], free[within], dof)
        if test is None:
            raise ValueError(
                "These terms cannot be tested together: they are fixed, or the data cannot "
                "identify them, or there are too few rows or clusters for so many."
            )
        return test

    def _positions(self, names: str | Iterable[str]) -> Array:
        wanted = dict.fromkeys([names] if isinstance(names, str) else names)
        if not wanted or (unknown := wanted.keys() - self.terms):
            problem = (
                f"These are not terms: {sorted(map(str, unknown))}" if wanted else "It is empty"
            )
            raise ValueError(f"names must hold some of the summary's terms. {problem}.")
        return np.flatnonzero([term in wanted for term in self.terms])

    def to_frame(self) -> pandas.DataFrame:
        """The coefficients as a pandas data frame, indexed by term."""
        library = import_extra("pandas", "to_frame")
        return library.DataFrame(self.columns, library.Index(self.terms, name="term"))

    def _cells(self) -> list[list[str]]:
        shown = {k: v for k, v in self.columns.items() if k not in ("identified", "pruned")}
        marks = np.select([~self.columns["identified"], self._pruned()], [" *", " ~"], "")
        rows = [
            [term + mark, *(f"{column[i]:.6g}" for column in shown.values())]
            for i, (term, mark) in enumerate(zip(self.terms, marks))
        ]
        return [["term", *shown], *rows]

    def _heading(self) -> str:
        return f"{self.title}, with {100 * self.coverage:g}% intervals"

    def _notes(self) -> list[str]:
        notes = [f"{name}: {value:.8g}" for name, value in self.statistics.items()]
        remarks = {
            _UNIDENTIFIED: not self.columns["identified"].all(),
            _PRUNED: self._pruned().any(),
            _UNREPLICATED: not np.all(self.columns.get("dof", 1)),
            _CORRECTED: self.statistics.get("mean_correction", 0) > 0.1,
            _AUTOCORRELATED: self._is_autocorrelated(),
        }
        return notes + [remark for remark, applies in remarks.items() if applies]

    def _pruned(self) -> Array:
        return self.columns.get("pruned", np.zeros(len(self.terms), dtype=bool))

    def _is_autocorrelated(self) -> bool:
        """Whether the autocorrelation is strong, and over the 2.5 standard errors of chance."""
        figures = self.statistics
        values = [v for name, v in figures.items() if name.endswith("residual_autocorrelation")]
        highest = max(values, default=0.0)
        return highest > _STRONG_AUTOCORRELATION and highest * figures["n_rows"] ** 0.5 > 2.5

    def __repr__(self) -> str:
        cells = [[_printable(row[0]), *row[1:]] for row in self._cells()]
        first, *widths = (max(map(len, column)) for column in zip(*cells))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)])
            for name, *rest in cells
        ]
        rule = "-" * len(lines[0])
        return "\n".join([self._heading(), lines[0], rule, *lines[1:], rule, *self._notes()])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        head, *body = self._cells()
        return (
            f"<table><caption>{html.escape(self._heading())}</caption>"
            f"<thead>{row(head, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
            f"<p>{'<br>'.join(map(html.escape, self._notes()))}</p>"
        )


def _printable(text: str) -> str:
    """Escape control characters, so that a name cannot move the terminal's cursor."""
    return text if text.isprintable() else repr(text)[1:-1]


def _columns(estimates: Estimates, coverage: float, tests: bool) -> dict[str, Array]:
    lower, upper = estimates.interval(check_fraction(coverage, "coverage"))
    columns = {"estimate": estimates.values, "std_error": estimates.errors}
    if tests:
        columns |= estimates.tests()
    columns |= {"lower": lower, "upper": upper, "identified": estimates.identified}
    if isinstance(estimates.dof, np.ndarray):
        columns["dof"] = estimates.dof
    return columns if estimates.pruned is None else columns | {"pruned": estimates.pruned}


def summarize(model: ParametricModel, title: str, terms: list[str], coverage: float) -> Summary:
    """Tabulate a model's parameters, which `terms` names, and the figures of its fit."""
    warn_of(model.doubts)
    found = model.estimates()
    columns = _columns(found, coverage, tests=model.is_maximum_likelihood)
    return Summary(title, terms, columns, _by_target(model), coverage, found.joint)


def summarize_derived(
    model: ParametricModel, title: str, function: Callable[[Array], object], coverage: float
) -> Summary:
    """Tabulate a function of the parameter vector, with errors by the delta method."""
    warn_of(model.doubts)
    names: list[str] = []

    def values(parameters: Array) -> Array:
        named = _by_name(function(parameters))
        names[:] = named
        return np.array(list(named.values()))

    parts = [_columns(e, coverage, model.is_maximum_likelihood) for e in model.derived(values)]
    columns = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    if len(parts) > 1:
        names = [f"y{t}: {name}" for t in range(len(parts)) for name in names]
    return Summary(f"Derived from {title}", names, columns, {}, coverage)


def _by_name(result: object) -> dict[str, float]:
    groups = result if isinstance(result, Mapping) else {"value": result}
    arrays = {name: np.asarray(values, np.float64) for name, values in groups.items()}
    return {
        f"{name}{i}" if values.ndim else str(name): float(value)
        for name, values in arrays.items()
        for i, value in enumerate(values.flat)
    }


def _by_target(model: ParametricModel) -> dict[str, float]:
    """Spread each array of figures over the targets, and leave out what is None."""
    return {
        name if model.y_is_1d or not np.ndim(values) else f"y{t}: {name}": float(value)
        for name, values in model.figures().items()
        if values is not None
        for t, value in enumerate(np.atleast_1d(values))
    }
