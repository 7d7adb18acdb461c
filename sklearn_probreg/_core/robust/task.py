"""Moved to `solvers`."""

from ..solvers.outliers import clip_outliers, typical_size
from ..solvers.rowwise import Optimum, RowwiseFit

__all__ = ["Optimum", "RowwiseFit", "clip_outliers", "typical_size"]
