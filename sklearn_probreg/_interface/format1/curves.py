"""Format 1 of the nonlinear regressor."""

import numpy as np

from ..._core.inference.belief import NullSpace
from ..._core.tolerances import ROUGH
from .state import State, Steps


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


STEPS: Steps = {"NonlinearRegressor": _nonlinear}
