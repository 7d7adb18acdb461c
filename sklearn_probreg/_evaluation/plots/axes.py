"""What the displays share."""

from typing import Any

import numpy as np

from ..._interface.extras import import_extra


def axes_for(display: Any, ax: Any) -> Any:
    """`ax`, or new axes, recorded on the display as scikit-learn's do."""
    if ax is None:
        _, ax = import_extra("matplotlib.pyplot", "Plotting").subplots(layout="constrained")
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def literal(text: object) -> str:
    """Text that Matplotlib will neither read as mathematics nor hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def column_names(X: Any, n_columns: int) -> list[str]:
    return [str(name) for name in getattr(X, "columns", [f"x{i}" for i in range(n_columns)])]


def like(X: Any, columns: list[Any]) -> Any:
    """New rows in the kind of table that `X` is, as a Pipeline may need its names."""
    if not hasattr(X, "columns"):
        return np.column_stack(columns)
    return type(X)(dict(zip(X.columns, columns)))
