"""What the displays share in drawing."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from ..._core.common import Array
from ..._interface.extras import import_extra


def axes_for(display: Any, ax: Axes | None, **figure: object) -> Axes:
    """`ax`, or those of a new figure, recorded on the display as scikit-learn's do."""
    if ax is None:
        pyplot = import_extra("matplotlib.pyplot", "Plotting")
        ax = pyplot.figure(layout="constrained", **figure).add_subplot()
    display.ax_, display.figure_ = ax, ax.figure
    return ax


def literal(text: object) -> str:
    """Text that Matplotlib will neither read as mathematics nor hide from a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def shorten_dates(ax: Axes, x: Array) -> None:
    """Matplotlib's default labels for dates overlap."""
    if x.dtype.kind == "M":
        dates = import_extra("matplotlib.dates", "Plotting")
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))


def marker_size(n_points: int) -> float:
    return float(np.clip(2000 / n_points, 2, 18))
