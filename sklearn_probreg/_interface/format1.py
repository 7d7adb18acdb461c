"""The upgrade of a model stored in format 1, as plain data, to format 2.

Each step changes an estimator's state in place, and gives every newer parameter the value that
keeps the model's answers. Format 1 did not record the kinds of an estimator's columns, so
those stay unchecked.
"""

from typing import Any

import numpy as np

from .._core.class_densities.statistic import pool_factors
from .._core.inference.belief import NullSpace
from .._core.linalg import column_squares
from .._core.tolerances import ROUGH

# This holds an estimator's attributes, or a record's fields, as they were stored.
type State = dict[str, Any]


def _polynomial(state: State) -> None:
    if layout := state.pop("_layout", None):
        lowest, highest = layout["degree"]
        terms = {
            "record": "polynomial_terms",
            "n_inputs": state["n_features_in_"],
            "lowest": lowest,
            "highest": highest,
            "interaction_only": layout["interaction_only"],
            "include_bias": layout["include_bias"],
            "max_powers": None,
        }
        state["_model"] = {
            "record": "polynomial_map",
            "terms": terms,
            "basis": layout["basis"],
            "order": layout["order"],
            "data_range": state.get("data_range_"),
        }


def _fourier(state: State) -> None:
    if layout := state.pop("_layout", None):
        n_columns = state["n_features_in_"]
        state["_model"] = {
            "record": "fourier_map",
            "columns": np.arange(n_columns),
            "periods": state["period_"],
            "labels": ("",) * n_columns,
            "n_harmonics": layout["harmonics"],
            "waves": layout["kinds"],
            "include_bias": layout["bias"],
        }


def _linear(state: State) -> None:
    if model := state.get("_model"):
        solved = model.pop("solved")
        model["solution"] = solved and tuple(map(_posterior, solved))
        upgrade_tally(model["statistic"]["tally"])
        model["settings"]["pruned_is_zero"] = True
        model["y_is_1d"] = model.pop("flat_target")


def upgrade_tally(tally: State) -> None:
    """Keep format 1's reading of weights: relative if they averaged below 1, else counts."""
    if 0 < tally["total"] < tally["count"]:
        tally.update(typical_weight=tally["total"] / tally["count"], is_relative=True)


def _posterior(old: State) -> State:
    covariance = old.pop("covariance")
    belief = {
        "record": "belief",
        "mean": old.pop("weights"),
        "directions": covariance["directions"],
        "variances": covariance["variances"],
        "dof": old["noise_dof"],
        "null_spaces": tuple(part | {"record": "null space"} for part in covariance["unseen"]),
    }
    return old | {"belief": belief}


def _point_estimate(state: State) -> None:
    state.update(degree=1, plug_in=True)
    if model := state.get("_model"):
        model["settings"]["plug_in"] = True


def _maximum_likelihood(state: State) -> None:
    _point_estimate(state)
    state["cov_type"] = "model"
    if model := state.get("_model"):
        model["settings"]["maximum_likelihood"] = True
        for posterior in model["solution"] or ():
            if posterior["log_likelihood"] is not None and posterior["noise_dof"]:
                posterior["point_noise_var"] = posterior["noise_var"]


def _search(state: State) -> None:
    state["average"] = False


def _nonlinear(state: State) -> None:
    state.update(fixed=None, cov_type="model")
    if not (model := state.get("_model")):
        return
    root, blind = model.pop("root"), model.pop("blind")
    null_spaces = [NullSpace.spanned_by(blind, ROUGH)] if blind.size else []
    model["belief"] = {
        "record": "belief",
        "mean": model.pop("params"),
        "directions": root,
        "variances": np.ones(root.shape[1]),
        "dof": model["noise_dof"],
        "null_spaces": tuple({"record": "null space", **vars(s)} for s in null_spaces),
    }
    model["is_maximum_likelihood"] = not model.pop("has_prior")
    model.update(
        interval_bounds=None, design_effects=1.0, goodness={"record": "dict", "items": {}}
    )
    # Only Gaussian noise was widened for a learned scale, and any scale needed some freedom.
    dof = model.pop("noise_dof")
    model["residual_dof"] = dof if model["noise"].has_closed_form or not dof else np.inf
    renamed = {
        "function": "model",
        "weak": "unidentified",
        "noise": "family",
        "has_sigma": "in_error_bars",
        "flat_target": "y_is_1d",
    }
    model.update({new: model.pop(old) for old, new in renamed.items()})


def _gaussian(state: State) -> None:
    """Upgrade a Gaussian estimator. Format 1 had no flags, so every column stays Gaussian."""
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
    """Stack the moments, of which format 1 had one record per class, even if they were tied."""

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


def upgrade(kind: type, state: State) -> None:
    """Apply the steps of an estimator's class, those of its bases first."""
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("sklearn_probreg.") and base.__name__ in _STEPS:
            _STEPS[base.__name__](state)


# The steps are keyed by the name of an estimator's class, or of one of its bases.
_STEPS = {
    "PolynomialFeatures": _polynomial,
    "FourierFeatures": _fourier,
    "LinearRegressor": _linear,
    "MAPRegressor": _point_estimate,
    "MLERegressor": _maximum_likelihood,
    "BayesianPolyRegressorCV": _search,
    "NonlinearRegressor": _nonlinear,
    "GaussianEstimator": _gaussian,
}
