"""What the meta-regressors share: each wraps a regressor, and routes metadata to it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Self

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import column_or_1d, validate_data

from .._core.common import Array, Table
from .._core.rows.sample import Sample
from .._evaluation.wrappers import layers, named_summary, unwrap
from .._interface.inputs import require_y
from .._interface.parameters import require_instance
from .._regression.base import Regressor
from .._regression.bayesian import BayesianPolyRegressor
from .._regression.summary import Summary

type Metadata = dict[str, object]


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the estimator at the end of any nest of Pipelines."""
    return next(layer for layer in layers(estimator) if not isinstance(layer, Pipeline))


class Wrapper[Model](Regressor[Model]):
    """The base of the meta-regressors. `estimator_` is the fitted clone, and `_model` the rest.

    Only the wrapped estimator reads `X`, which may therefore hold text or categories.
    """

    estimator: BaseEstimator | None
    estimator_: BaseEstimator

    @property
    def _template(self) -> BaseEstimator:
        """`estimator`, or the default, which requests weights because users cannot set it."""
        require_instance(self.estimator, "estimator")
        if self.estimator is not None:
            return self.estimator
        if get_config()["enable_metadata_routing"]:
            return BayesianPolyRegressor().set_fit_request(sample_weight=True)
        return BayesianPolyRegressor()

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template)
        tags.input_tags = inner.input_tags
        tags.target_tags.multi_output = inner.target_tags.multi_output
        if inner.regressor_tags is not None:
            tags.regressor_tags = inner.regressor_tags
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """The metadata that this estimator uses, and that ``fit`` passes to ``estimator``.

        Returns
        -------
        routing : MetadataRouter
            See scikit-learn's user guide on metadata routing.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template, method_mapping=mapping)

    def _route(self, params: Metadata) -> tuple[Metadata, Metadata]:
        """Split `fit`'s keywords into those of the unfitted `estimator_` and of any splitter.

        With metadata routing on, each gets what it requested. With it off, a splitter gets
        `groups`, `step__name` goes to that step, and the innermost regressor gets the rest.
        """
        params = {name: value for name, value in params.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return routed.estimator.fit, routed.splitter.split if hasattr(self, "cv") else {}
        split_params = {"groups": params.pop("groups", None)} if hasattr(self, "cv") else {}
        pipelines = [layer for layer in layers(self.estimator_) if isinstance(layer, Pipeline)]
        prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in pipelines)
        return {k if "__" in k else prefix + k: v for k, v in params.items()}, split_params

    def _summary(self, columns: list[str], coverage: float) -> Summary:
        return named_summary(self.estimator_, columns, coverage)


class LastStepWrapper[Model](Wrapper[Model]):
    """Fits a Pipeline's leading steps once, and then works with its last step alone."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    @property
    def _regressor(self) -> Regressor:
        self._require_fitted()
        return last_step(self.estimator_)

    @property
    def _doubts(self) -> tuple[str, ...]:
        return self._regressor._doubts

    @property
    def _seen(self) -> tuple[float, Array | None]:
        return self._regressor._seen

    def _fit_leading_steps(
        self, X: ArrayLike, y: ArrayLike, params: Metadata
    ) -> tuple[ArrayLike, Metadata]:
        """Set `estimator_`, and return `X` and `params` as its unfitted last step takes them.

        A Pipeline fits itself with a stand-in as its last step, so that it does its own
        routing and caching.
        """
        require_y(y, self)
        validate_data(self, X, skip_check_array=True)
        self.estimator_ = clone(self._template)
        params, _ = self._route(params)
        if not isinstance(self.estimator_, Pipeline):
            return X, params
        *_, innermost = takewhile(lambda p: isinstance(p, Pipeline), layers(self.estimator_))
        name, regressor = innermost.steps[-1]
        innermost.steps = [*innermost.steps[:-1], (name, stand_in := _StandIn(regressor))]
        self.estimator_.fit(X, y, **params)
        innermost.steps[-1] = name, regressor
        return stand_in.arguments

    def _one_target(self, sample: Sample, y_is_1d: bool) -> Array:
        if sample.n_targets > 1:
            raise ValueError(
                f"y has {sample.n_targets} columns, but {type(self).__name__} learns the noise "
                "of one target. Fit one for each column."
            )
        return column_or_1d(sample.y, warn=not y_is_1d)

    def _rows(self, X: ArrayLike, sigma: ArrayLike | None) -> Sample:
        self._require_fitted()
        if isinstance(self.estimator_, Pipeline):
            X = unwrap(self.estimator_, X)[1]
        return self._regressor._rows(X, sigma)

    @contextmanager
    def _explaining(self, X: Table, y: Array | None = None) -> Iterator[None]:
        with self._regressor._explaining(X, y):
            yield


class _StandIn(BaseEstimator):
    """A last step that requests what `regressor` does, and only records what it is given."""

    def __init__(self, regressor: BaseEstimator) -> None:
        self.regressor = regressor

    def get_metadata_routing(self) -> object:
        return self.regressor.get_metadata_routing()

    def fit(self, X: ArrayLike, y: ArrayLike, **params: object) -> Self:
        self.arguments = X, params
        return self
