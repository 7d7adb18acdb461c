"""Format 1 of the linear regressors."""

from .state import State, Steps


def _linear(state: State) -> None:
    if model := state.get("_model"):
        solved = model.pop("solved")
        model["solution"] = solved and tuple(map(_posterior, solved))
        upgrade_tally(model["statistic"]["tally"])
        model["settings"]["pruned_is_zero"] = True
        model["y_is_1d"] = model.pop("flat_target")


def upgrade_tally(tally: State) -> None:
    """Weights that averaged below 1 were scaled to average 1, and others were counts."""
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


STEPS: Steps = {
    "BayesianPolyRegressorCV": _search,
    "LinearRegressor": _linear,
    "MAPRegressor": _point_estimate,
    "MLERegressor": _maximum_likelihood,
}
