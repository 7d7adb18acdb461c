"""Every meta-regressor passes metadata on as scikit-learn's own wrappers do."""

import numpy as np
import pytest
import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_probreg as pr
from tests.helpers import assert_close, linear_data

X, y = linear_data(0, 80)
WEIGHT = np.arange(80) % 4 + 1
WEIGHING = [pr.HeteroscedasticRegressor, pr.CalibratedRegressorCV]
WRAPPERS = [*WEIGHING, pr.CorrelatedNoiseRegressor]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def coef(wrapper, request, **params):
    regressor = pr.MLERegressor().set_fit_request(sample_weight=request)
    return wrapper(regressor).fit(X, y, **params).estimator_.coef_


@pytest.mark.parametrize("wrapper", WEIGHING)
def test_weights_are_requested_declined_or_aliased(routing, wrapper):
    weighted, plain = coef(wrapper, True, sample_weight=WEIGHT), coef(wrapper, True)
    assert not np.allclose(weighted, plain)
    assert_close(coef(wrapper, False, sample_weight=WEIGHT), plain)
    assert_close(coef(wrapper, "repeats", repeats=WEIGHT), weighted)
    assert_close(coef(wrapper, "repeats", sample_weight=WEIGHT), plain)
    with pytest.raises(UnsetMetadataPassedError):
        coef(wrapper, None, sample_weight=WEIGHT)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_step_is_addressed_by_its_name(wrapper, nested):
    pipeline, name = make_pipeline(StandardScaler(), pr.MLERegressor()), "standardscaler"
    if nested:
        pipeline, name = make_pipeline(pipeline), f"pipeline__{name}"
    fitted = wrapper(pipeline).fit(X, y, **{f"{name}__sample_weight": WEIGHT}).estimator_
    scaler, regressor = fitted[0] if nested else fitted
    assert_close(scaler.mean_, np.average(X, axis=0, weights=WEIGHT))
    assert isinstance(regressor, pr.MLERegressor)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_leading_step_gets_what_it_requests(routing, wrapper):
    scaler = StandardScaler().set_fit_request(sample_weight="repeats")
    model = wrapper(make_pipeline(scaler, pr.MLERegressor())).fit(X, y, repeats=WEIGHT)
    assert_close(model.estimator_[0].mean_, np.average(X, axis=0, weights=WEIGHT))


@pytest.mark.parametrize("enabled", [False, True])
@pytest.mark.parametrize("wrapper", [*WRAPPERS, "frozen"])
def test_a_misspelt_keyword_is_refused(wrapper, enabled):
    frozen = FrozenEstimator(pr.MLERegressor().fit(X, y))
    model = pr.CalibratedRegressorCV(frozen) if wrapper == "frozen" else wrapper()
    with (
        sklearn.config_context(enable_metadata_routing=enabled),
        pytest.raises(TypeError, match="weights"),
    ):
        model.fit(X, y, weights=WEIGHT)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_search_may_fill_in_the_last_step(fitted):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", "passthrough")])
    search = GridSearchCV(pipeline, {"model": [pr.MLERegressor()]}, cv=2, scoring="r2")
    model = pr.CalibratedRegressorCV(search.fit(X, -y) if fitted else search).fit(X, y)
    assert_close(model.predict(X), pr.MLERegressor().fit(X, y).predict(X))


def test_a_keyword_of_none_is_no_keyword():
    model = pr.CalibratedRegressorCV(FrozenEstimator(pr.MLERegressor().fit(X, y)))
    assert_close(model.fit(X, y, clusters=None).residuals_, model.fit(X, y).residuals_)
