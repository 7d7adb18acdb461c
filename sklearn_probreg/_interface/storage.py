"""Pickles: plain data and a format number, so that the inside is free to change.

A core record is stored as a dictionary of its fields, tagged with its name below.
Renaming or changing a field is a new format, which needs a migration in `unpack`.
"""

from dataclasses import fields
from typing import Any

from .._core.gaussians.densities import Gaussians
from .._core.gaussians.model import GaussianModel
from .._core.gaussians.statistic import ClassStatistic
from .._core.iterative.model import NonlinearModel
from .._core.linear.model import LinearModel
from .._core.linear.posterior import Covariance, Posterior, Unseen
from .._core.linear.solve import Settings
from .._core.linear.statistic import Statistic
from .._core.rows.basis import Basis
from .._core.rows.moments import ColumnMoments, Moments
from .._core.rows.table import Tally

FORMAT = 1
_RECORDS: dict[str, Any] = {
    "basis": Basis,
    "class statistic": ClassStatistic,
    "column moments": ColumnMoments,
    "covariance": Covariance,
    "gaussian model": GaussianModel,
    "gaussians": Gaussians,
    "linear model": LinearModel,
    "moments": Moments,
    "nonlinear model": NonlinearModel,
    "posterior": Posterior,
    "settings": Settings,
    "statistic": Statistic,
    "tally": Tally,
    "unseen": Unseen,
}
_TAGS = {record: tag for tag, record in _RECORDS.items()}


def pack(attributes: dict[str, Any]) -> dict[str, Any]:
    state = {**attributes, "_format": FORMAT}
    if "_model" in state:
        state["_model"] = _plain(state["_model"])
    return state


def unpack(state: dict[str, Any]) -> dict[str, Any]:
    attributes = dict(state)
    stored = attributes.pop("_format")
    if stored > FORMAT:
        raise ValueError(
            f"This model was stored in format {stored}, and this release of "
            f"sklearn_probreg reads up to format {FORMAT}. Upgrade sklearn_probreg."
        )
    if "_model" in attributes:
        attributes["_model"] = _rebuilt(attributes["_model"])
    return attributes


def _plain(value: Any) -> Any:
    if type(value) in _TAGS:
        content = {f.name: _plain(getattr(value, f.name)) for f in fields(value)}
        return {"record": _TAGS[type(value)], **content}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def _rebuilt(value: Any) -> Any:
    if isinstance(value, dict):
        content = {name: _rebuilt(item) for name, item in value.items()}
        return _RECORDS[content.pop("record")](**content)
    return type(value)(map(_rebuilt, value)) if type(value) in (list, tuple) else value
