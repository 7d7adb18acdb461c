"""Format 1 of the classifiers and the density."""

import numpy as np

from ..._core.gaussians.factors import pool_factors
from ..._core.linalg import column_squares
from .linear import upgrade_tally
from .state import State, Steps


def _gaussian(state: State) -> None:
    """Every column was Gaussian."""
    state |= {"binary_features": None, "df": np.inf}
    if not (old := state.get("_model")):
        return
    statistic = _statistic(old["statistic"], old["tied"])
    no_flags = statistic["binary"]
    rates = np.empty((len(old["classes"]), 0))
    solution = old["solved"] and {
        "record": "class densities",
        "binary": no_flags,
        "bernoullis": {"record": "bernoullis", "rates": rates, "complements": no_flags[:0]},
        "gaussians": old["solved"],
        "df": np.inf,
    }
    state["_model"] = {
        "record": "gaussian model",
        "statistic": statistic,
        "classes": old["classes"],
        "settings": {
            "record": "gaussian settings",
            "shrinkage": old["shrinkage"],
            "priors": old["priors"],
            "binary": no_flags,
            "df": np.inf,
        },
        "solution": solution,
        "expected": statistic if old["imputed"] else None,
        "plain_evidence": True,
    }


def _statistic(old: State, tied: bool) -> State:
    """It had one record of moments per class, even under a tied covariance."""

    def stacked(name: str) -> np.ndarray:
        return np.array([moments[name] for moments in old["moments"]])

    factors = tuple(moments["factor"] for moments in old["moments"] if "factor" in moments)
    totals, origin = old["totals"], stacked("origin")
    tally = {"record": "tally", "total": float(totals.sum()), "count": old["count"]}
    upgrade_tally(tally)
    return {
        "record": "class statistic",
        "covariance": "diag" if not factors else "tied" if tied else "full",
        "diagonal": {
            "record": "column moments",
            "weight": stacked("weight").reshape(len(totals), -1),
            "origin": origin,
            "offset": stacked("offset"),
            "squares": np.array([*map(column_squares, factors)])
            if factors
            else stacked("squares"),
        },
        "factors": (pool_factors(factors),) if tied and factors else factors,
        "totals": totals,
        "tally": tally,
        "binary": np.zeros(origin.shape[1], dtype=bool),
        "complements": np.zeros(origin.shape[1], dtype=bool),
    }


STEPS: Steps = {"GaussianEstimator": _gaussian}
