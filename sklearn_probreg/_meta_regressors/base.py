"""What the noise models share: each wraps a regressor, or a Pipeline that ends in one."""

from collections.abc import Iterator
from contextlib import contextmanager

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object
from sklearn.utils.validation import validate_data

from .._core.common import Array, Table
from .._core.rows.sample import Sample
from .._evaluation.wrappers import named_summary
from .._interface.inputs import require_y
from .._interface.parameters import require_instance
from .._regression.base import ParametricRegressor, Regressor
from .._regression.bayesian import BayesianPolyRegressor
from .._regression.summary import Summary

type Metadata = dict[str, object]


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """The estimator at the end of any nest of Pipelines."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _pipelines(estimator: BaseEstimator) -> Iterator[Pipeline]:
    """Those of the nest that have leading steps, outermost first."""
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            yield estimator
        estimator = estimator[-1]


class Wrapper[Model](Regressor[Model]):
    """The fitted clone of `estimator` is `estimator_`, and `_model` is what was added to it.

    Only the wrapped estimator reads `X`, which may therefore hold text or categories.
    """

    estimator: BaseEstimator | None
    estimator_: BaseEstimator

    @property
    def _template(self) -> BaseEstimator:
        require_instance(self.estimator, "estimator")
        return BayesianPolyRegressor() if self.estimator is None else self.estimator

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
        return _fit_router(self._template, "fit").add_self_request(self)

    def _record_columns(self, X: ArrayLike) -> None:
        validate_data(self, X, skip_check_array=True)


class LastStepWrapper[Model](Wrapper[Model]):
    """Fits a Pipeline's leading steps once, and then works with its last step alone."""

    @property
    def _regressor(self) -> ParametricRegressor:
        """The last step of `estimator_`."""
        self._require_fitted()
        return last_step(self.estimator_)

    def _fit_leading_steps(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, params: Metadata
    ) -> tuple[ArrayLike, Metadata]:
        """Set `estimator_`, and return `X` and `params` as its unfitted last step takes them.

        With metadata routing on, each step gets what it requested. With it off, all the
        `params` are the last step's.
        """
        require_y(y, self)
        self.estimator_ = clone(self._template)
        self._record_columns(X)
        offered: Metadata = {}
        if get_config()["enable_metadata_routing"]:
            self.get_metadata_routing().validate_metadata(method="fit", params=params)
            offered = params | {"sample_weight": sample_weight}
            params = _requested(self._regressor, "fit", params)
        for pipeline in _pipelines(self.estimator_):
            leading = pipeline[:-1]
            X = leading.fit_transform(X, y, **_requested(leading, "fit_transform", offered))
            pipeline.steps = [*leading.steps, pipeline.steps[-1]]  # a cache fits clones
        return X, params

    def _transform(self, X: ArrayLike) -> ArrayLike:
        """`X` as the last step sees it."""
        self._require_fitted()
        for pipeline in _pipelines(self.estimator_):
            for _, step in pipeline.steps[:-1]:
                X = X if step in (None, "passthrough") else step.transform(X)
        return X

    def _rows(self, X: ArrayLike, sigma: ArrayLike | None) -> Sample:
        return self._regressor._rows(self._transform(X), sigma)

    @contextmanager
    def _explaining(self, X: Table, y: Array | None = None) -> Iterator[None]:
        with self._regressor._explaining(X, y):
            yield

    def summary(self, coverage: float = 0.95) -> Summary:
        """A table of the regressor's parameters, with errors that allow for the learned noise.

        Parameters
        ----------
        coverage : float, default=0.95
            The probability of each parameter's interval.

        Returns
        -------
        summary : Summary
            It prints in a terminal, renders in a notebook, and has ``to_frame()``.
        """
        self._require_fitted()
        return self._summary(self._input_names(), coverage)

    def _summary(self, input_names: list[str], coverage: float) -> Summary:
        return named_summary(self.estimator_, input_names, coverage)


def _fit_router(step: BaseEstimator, method: str) -> MetadataRouter:
    """From a wrapper's `fit` to this method of a step."""
    mapping = MethodMapping().add(caller="fit", callee=method)
    return MetadataRouter(owner="The noise model").add(estimator=step, method_mapping=mapping)


def _requested(step: BaseEstimator, method: str, offered: Metadata) -> Metadata:
    """The metadata that a step asked for, under the names by which it takes them."""
    given = [name for name, value in offered.items() if value is not None]
    if not given:
        return {}
    params = {
        name: offered[name] for name in get_routing_for_object(step).consumes(method, given)
    }
    return _fit_router(step, method).route_params(caller="fit", params=params).estimator[method]
