"""A fit's table of coefficients, for the terminal, the notebook and pandas."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
lazy import pandas

from .._core.common import Array, import_extra
from .._core.inference.estimates import Estimates, ParametricModel
from .._interface.parameters import check_fraction

_UNIDENTIFIED = "* The data cannot identify this coefficient: other values fit as well."
_PRUNED = "~ Pruned, but not known to be zero. Its error is the one that it would have if kept."
_AUTOCORRELATED = (
    "The residuals of neighbouring rows are correlated. If the rows are in time order, these "
    "errors are too small: use CorrelatedNoiseRegressor. If not, the model may lack a term."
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
        ``lower``, ``upper``, ``identified`` and, for ``prior_var="ard"``, ``pruned``.
    statistics : dict of float
        Figures of the whole fit, such as ``r_squared``, ``residual_dof`` and ``aic``. With
        ``sigma`` and a given ``noise_var``, also ``reduced_chi2`` and ``chi2_p_value``.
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
    return columns if estimates.pruned is None else columns | {"pruned": estimates.pruned}


def summarize(model: ParametricModel, title: str, terms: list[str], coverage: float) -> Summary:
    """Tabulate a model's parameters, which `terms` names, and the figures of its fit."""
    columns = _columns(model.estimates(), coverage, tests=model.is_maximum_likelihood)
    return Summary(title, terms, columns, _by_target(model), coverage)


def summarize_derived(
    model: ParametricModel, title: str, function: Callable[[Array], object], coverage: float
) -> Summary:
    """Tabulate a function of the parameter vector, with errors by the delta method."""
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
