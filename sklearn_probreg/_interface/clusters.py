"""The labels of the clusters whose rows share their noise."""

import numpy as np

from .._core.common import Array
from .inputs import require_rows


def as_clusters(clusters: object, n_rows: int) -> Array | None:
    """Each row's position among the distinct labels: numbers, text or dates."""
    if clusters is None:
        return None
    labels = np.asarray(clusters)
    if labels.ndim != 1:
        raise ValueError(f"clusters must have one label per row, not shape {labels.shape}.")
    require_rows(labels, n_rows, "clusters")
    try:
        distinct, codes = np.unique(labels, return_inverse=True)
        complete = (distinct == distinct).all() and not np.ma.is_masked(clusters)
    except TypeError:  # None and NA cannot be sorted among the labels
        complete = False
    if not complete:
        raise ValueError("clusters must be labels of one type, with none missing.")
    return codes
