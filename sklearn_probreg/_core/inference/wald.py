"""Wald's F test, that several estimates are all zero."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc, fdtrc

from ..common import Array, or_one
from ..tolerances import DISTINCT, ROUNDING


@dataclass(frozen=True)
class JointTest:
    """The result of ``Summary.joint_test``."""

    statistic: float
    df: tuple[int, float]
    p_value: float


def wald_test(values: Array, root: Array, free: Array, dof: float | Array) -> JointTest | None:
    """Test the combinations of `values` that the data can estimate.

    Parameters
    ----------
    values : ndarray of shape (estimates,)
    root : ndarray of shape (estimates, directions)
        A root of their covariance.
    free : ndarray of shape (estimates, other directions)
        How they can move with no change in the fit, as a full set of one-hot levels can.
    dof : float or ndarray of shape (estimates, any)
        The degrees of freedom behind the covariance or, with CR2, `Replication.overlaps`.

    Returns
    -------
    test : JointTest or None
        None if the data, or its clusters, are too few to tell.
    """
    if not np.isfinite(root).all():
        return None
    if free.any():
        sizes = or_one(np.linalg.norm(free, axis=1))
        estimable = null_space((free / sizes[:, None]).T, DISTINCT).T / sizes
        values, root = estimable @ values, estimable @ root
    errors = or_one(np.linalg.norm(root, axis=1))
    whitened, _, rank, _ = np.linalg.lstsq(root / errors[:, None], values / errors, ROUNDING)
    n_tested = len(values)
    if not 0 < n_tested == rank:
        return None
    statistic = float(whitened @ whitened) / n_tested
    if isinstance(dof, np.ndarray):
        # The covariance is about Wishart, so this is Hotelling's test (Tipton and Pustejovsky,
        # 2015). Each entry's variance is taken from the overlap of its row's and its column's.
        count, total = np.count_nonzero(dof.any(axis=1)), dof.sum(axis=0)
        wishart = count * (count + 1) / (np.vdot(dof, dof) + total @ total) if count else 1.0
        dof = wishart - n_tested + 1
        statistic *= dof / wishart
    if dof <= 0:
        return None
    is_exact = dof == math.inf
    tail = (
        chdtrc(n_tested, n_tested * statistic) if is_exact else fdtrc(n_tested, dof, statistic)
    )
    return JointTest(float(statistic), (n_tested, float(dof)), float(tail))
