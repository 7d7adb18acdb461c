import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import sklearn_probreg as pr
from sklearn_probreg._core.linear.statistic import SufficientStatistic
from tests.helpers import STREAMING, assert_close, data_for, outputs, seeds

every_model = pytest.mark.parametrize("model", STREAMING, ids=repr)


@every_model
@given(seeds, st.sets(st.integers(1, 59), min_size=1, max_size=6), st.sampled_from([1, 1e-3]))
def test_any_batches_and_any_merge_order_equal_one_fit(model, seed, cuts, unit):
    rng, (X, y) = np.random.default_rng(seed), data_for(model, seed)
    weight = unit * rng.integers(0, 4, 60)
    expected = outputs(clone(model).fit(X, y, sample_weight=weight), X)
    streamed, shards = clone(model), []
    for rows in np.split(np.argsort(y), sorted(cuts)):
        batch = {"X": X[rows], "y": y[rows], "sample_weight": weight[rows]}
        streamed = pickle.loads(pickle.dumps(streamed.partial_fit(**batch)))
        shards.append(clone(model).partial_fit(**batch))
    while len(shards) > 1:
        first, second = (shards.pop(rng.integers(len(shards))) for _ in range(2))
        shards.append(first.merge(second))
    assert_close(outputs(streamed, X), expected, 7)
    assert_close(outputs(shards[0], X), expected, 7)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("prior_var", ["auto", np.inf])
def test_sorted_rows_one_at_a_time_at_degree_seven(rng, prior_var, intercept):
    X = np.linspace(1950, 2020, 150)[:, None] - 1970 * (not intercept)
    y = np.sin(X[:, 0] / 9) + 0.1 * rng.normal(size=150)
    model = pr.BayesianPolyRegressor(7, prior_var=prior_var, fit_intercept=intercept)
    for i in range(150):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert_close(outputs(model, X), outputs(clone(model).fit(X, y), X))


@pytest.mark.parametrize("model", [pr.GaussianNaiveBayes(), pr.GaussianGenerativeClassifier()])
def test_digits_one_row_at_a_time(model):
    (X, new), (y, later) = (np.split(part, [400]) for part in load_digits(return_X_y=True))
    streamed = reduce(lambda m, i: m.partial_fit(X[[i]], y[[i]]), range(400), clone(model))
    whole = clone(model).fit(X, y)
    assert_close(streamed.score_samples(X), whole.score_samples(X), 7)
    losses = [log_loss(later, fit.predict_proba(new)) for fit in (streamed, whole)]
    assert losses[0] < losses[1] + 0.02


@every_model
def test_with_too_little_data_it_is_prediction_that_says_so(model):
    (X, y), model = data_for(model), clone(model)
    if not getattr(model, "fit_intercept", True):  # or its prior alone could answer
        model.set_params(fit_intercept=True)
    with pytest.raises(ValueError, match="no data yet"):
        outputs(model.partial_fit(X, y, sample_weight=np.zeros(60)), X)


@every_model
def test_discount_is_a_weight_on_the_past(model):
    X, y = data_for(model)
    streamed = clone(model).fit(X[:30], y[:30], sample_weight=np.full(30, 4)).discount(0.5)
    expected = clone(model).fit(X, y, sample_weight=np.repeat([2, 1], 30))
    assert_close(outputs(streamed.partial_fit(X[30:], y[30:]), X), outputs(expected, X), 7)


def test_discount_forgets_even_unit_weights():
    X, y = data_for(pr.MLERegressor())
    model = pr.BayesianPolyRegressor().fit(X, y).discount(0.25)
    assert model.summary().statistics["n_rows"] == 15


@every_model
def test_a_rejected_call_changes_nothing(model):
    X, y = data_for(model)
    model, spoiled = clone(model).fit(X, y), X.copy()
    spoiled[-1, -1] = np.inf
    before = pickle.dumps(model)
    for call, message in [
        (lambda: model.partial_fit(spoiled, y), "infinity"),
        (lambda: model.fit(spoiled[:, 1:], y), "infinity"),
        (lambda: model.partial_fit(X[:, 1:], y), "features"),
        (lambda: model.merge(clone(model).fit(X[:, 1:], y)), "different features"),
        (lambda: model.merge(pr.FourierFeatures()), "Cannot merge a FourierFeatures"),
        (lambda: model.discount(0), "factor must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
        assert pickle.dumps(model) == before


def test_incompatible_models_do_not_merge():
    X, y = data_for(pr.MLERegressor())
    model = pr.BayesianPolyRegressor().fit(X, y)
    for other, message in [
        (pr.BayesianPolyRegressor(2).fit(X, y), "degree"),
        (pr.BayesianPolyRegressor().fit(X, X), "number of targets"),
        (pr.BayesianPolyRegressor().fit(X, y, sigma=np.ones(60)), "sigma"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.merge(other)


@every_model
def test_merge_leaves_the_other_untouched(model):
    X, y = data_for(model)
    other = clone(model).fit(X, y)
    before = pickle.dumps(other)
    clone(model).merge(other).partial_fit(X, y).merge(other)
    assert pickle.dumps(other) == before


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("step", ["of", "merge"])
def test_an_interrupt_changes_nothing(monkeypatch, step, fitted):
    X, y = data_for(pr.MLERegressor())
    model = pr.MLERegressor().fit(X, y) if fitted or step == "merge" else pr.MLERegressor()
    before, real = pickle.dumps(model), getattr(SufficientStatistic, step)

    def interrupted(*args):
        real(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(SufficientStatistic, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    assert pickle.dumps(model) == before


def test_declared_classes_wait_for_their_rows():
    X, y = data_for(pr.GaussianNaiveBayes())
    model = pr.GaussianNaiveBayes().partial_fit(X[y < 2], y[y < 2], classes=[0, 1, 2])
    assert not model.predict_proba(X)[:, 2].any()
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X, y + 1, classes=[0, 1, 2])
