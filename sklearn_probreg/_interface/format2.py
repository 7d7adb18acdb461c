"""The upgrade of a model stored in format 2.

Format 2 had no ranges of its inputs, and chose its indicators from their supports. A stream was
stored unsolved, so that choice is made here once, and the model goes on with it.
"""

import math
from dataclasses import replace

import numpy as np

from .._core.common import Array, or_one
from .._core.linear.model import LinearModel
from .._core.linear.prior import prior_shape
from .._core.linear.problem import ReducedLeastSquares
from .._core.linear.solve import gaussian_posteriors, make_ridge, solve_ridge
from .._core.records import from_plain
from .._core.tolerances import NEGLIGIBLE, ROUNDING
from .format1 import State


def upgrade(kind: type, state: State) -> None:
    """Give an estimator's state the new parameters, and its model as the current records."""
    bases = {base.__name__ for base in kind.__mro__}
    if bases & {"LinearRegressor", "NonlinearRegressor"}:
        state["weight_type"] = "auto"
    if "GaussianClassifier" in bases:
        state["calibrate"] = False
    if "_model" not in state:
        return
    supports = state["_model"].get("statistic", {}).get("supports")
    model = from_plain(_upgraded(state["_model"]))
    if isinstance(model, LinearModel) and supports is not None and model.statistic.tally.total:
        model = (
            _with_indicators(model, supports) if model.settings.standardises_terms else model
        )
    state["_model"] = model


def _upgraded(value: object) -> object:
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_upgraded, value))
    if not isinstance(value, dict):
        return value
    record: State = {name: _upgraded(item) for name, item in value.items()}
    if record.get("record") == "statistic":
        record.pop("supports", None)
        record["fixed_indicators"] = np.zeros(len(value["basis"]["center"]))
    if record.get("record") == "settings" and record.get("cov_type") == "clustered":
        record.update(cov_type="HC1", is_clustered=True)
    if record.get("record") == "class statistic":
        record["ranges"] = np.where(record.pop("binary"), [[0.0], [1.0]], [[-np.inf], [np.inf]])
    return record


def _with_indicators(model: LinearModel, supports: Array) -> LinearModel:
    """Solve as format 2 did. A support is 0 for a flag, and 1 for other values in [0, 1]."""
    problem, settings, inputs = model.problem, model.settings, model.statistic.inputs()
    mean_squares = inputs.squares / inputs.weight + inputs.mean**2
    is_sparse = inputs.mean**2 <= mean_squares / 2 * (1 + NEGLIGIBLE)
    indicators = (supports < 2) & (is_sparse | ((supports == 0) & (inputs.mean <= ROUNDING)))
    if not indicators.any() or model.statistic.unfiltered is not None:
        return model
    flags, graded = indicators & (supports == 0), indicators & (supports == 1)
    is_faint = mean_squares < 0.01
    tails = graded & is_faint & (graded & ~is_faint).any()

    # Indicators had a spread of 0.5, unless the evidence was 3 nats higher with their own.
    own = _scales(problem, np.zeros_like(flags), 0.0)
    seen_once = _scales(problem, flags, min(problem.n_rows**-0.5, 0.5))
    capped = np.where(own > 0, np.minimum(own, seen_once), seen_once)
    if tails.any():
        capped = np.minimum(capped, _scales(problem, tails, 0.5))
    shape, shared = prior_shape(problem, settings), replace(settings, prior_var="auto")
    priors = [replace(shape, root=root) for root in (_scales(problem, indicators, 0.5), capped)]
    ridges = [make_ridge(problem, settings, prior) for prior in priors]
    first, second = ([p.log_evidence for p in gaussian_posteriors(r, shared)] for r in ridges)
    choices = [int((theirs or 0) > (ours or 0) + 3) for ours, theirs in zip(first, second)]
    solution = model.solution or tuple(
        solve_ridge(ridges[c], settings)[t] for t, c in enumerate(choices)
    )
    kept = flags | tails if any(choices) else indicators
    statistic = replace(model.statistic, fixed_indicators=kept.astype(np.float64))
    return replace(model, statistic=statistic, solution=solution)


def _scales(problem: ReducedLeastSquares, columns: Array, std: float) -> Array:
    """Return the terms' scales if these inputs had this spread, independently of the others."""
    basis, spreads = problem.basis, problem.sizes / math.sqrt(problem.total_precision)
    terms = basis.monomials()
    root_mean_squares = {(): 1.0} | dict(zip(terms, np.hypot(spreads, problem.origin)))
    for i, term in enumerate(terms):
        if chosen := [(j, power) for j, power in term if columns[j]]:
            rest = root_mean_squares[tuple(factor for factor in term if factor not in chosen)]
            spreads[i] = rest * math.prod(std / basis.scale[j] ** power for j, power in chosen)
    return (spreads > 0) / or_one(spreads)
