"""A fit's table of coefficients, for the terminal, the notebook and pandas."""

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._core.common import Array
from .._core.inference.estimates import Estimates
from .._interface.extras import import_extra
from .._interface.parameters import check_fraction

if TYPE_CHECKING:
    import pandas

_MARK = "* The data cannot identify this coefficient: other values fit as well."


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
        ``lower``, ``upper`` and ``identified``.
    statistics : dict of float
        Figures of the whole fit.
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

    def to_frame(self) -> "pandas.DataFrame":
        """The coefficients as a pandas data frame, indexed by term."""
        library = import_extra("pandas", "to_frame")
        return library.DataFrame(self.columns, library.Index(self.terms, name="term"))

    def _cells(self) -> list[list[str]]:
        shown = {k: v for k, v in self.columns.items() if k != "identified"}
        marks = np.where(self.columns["identified"], "", " *")
        rows = [
            [term + mark, *(f"{column[i]:.6g}" for column in shown.values())]
            for i, (term, mark) in enumerate(zip(self.terms, marks))
        ]
        return [["term", *shown], *rows]

    def _heading(self) -> str:
        return f"{self.title}, with {100 * self.coverage:g}% intervals"

    def _notes(self) -> list[str]:
        notes = [f"{name}: {value:.8g}" for name, value in self.statistics.items()]
        return notes if self.columns["identified"].all() else [*notes, _MARK]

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
    """A name must not move the terminal's cursor."""
    return text if text.isprintable() else repr(text)[1:-1]


def tabulate(
    title: str,
    terms: list[str],
    estimates: Estimates,
    statistics: dict[str, float],
    coverage: float,
    tests: bool,
) -> Summary:
    lower, upper = estimates.interval(check_fraction(coverage, "coverage"))
    columns = {"estimate": estimates.values, "std_error": estimates.errors}
    if tests:
        columns |= estimates.tests()
    columns |= {"lower": lower, "upper": upper, "identified": estimates.identified}
    return Summary(title, terms, columns, statistics, coverage)
