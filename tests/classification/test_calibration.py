"""The weights of the shared and the own densities, and the linear model's extras."""

import pickle
from functools import reduce

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KernelDensity

from sklearn_probreg import (
    GaussianDensity,
    GaussianGenerativeClassifier,
    GaussianNaiveBayes,
    GenerativeClassifier,
)
from tests.helpers import assert_close, class_data

FULL, TIED, NAIVE = MODELS = [
    GaussianGenerativeClassifier(),
    GaussianGenerativeClassifier(covariance="tied"),
    GaussianNaiveBayes(),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def business(seed, n):
    """Skewed amounts, related flags and a rare class. The last result is the true log loss."""
    rng = np.random.default_rng(seed)
    wealth, plan = rng.normal(size=n), rng.integers(0, 3, n)
    amounts = np.exp(0.7 * wealth[:, None] + 0.5 * rng.normal(size=(n, 4)))
    flags = np.column_stack([np.eye(3)[plan], (rng.random((n, 4)) < 0.6) & (plan > 0)[:, None]])
    chances = special.expit(-2.3 - 0.6 * wealth + 0.9 * (plan == 0))
    y = rng.random(n) < chances
    return np.column_stack([amounts, flags]), y, log_loss(y, chances)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X), labels=model.classes_)


@every_model
def test_an_ordinary_table_is_near_the_truth(model):
    (X, y, _), (new, later, truth) = business(0, 2000), business(1, 20_000)
    assert loss(clone(model).fit(X, y), new, later) < truth + 0.02


@pytest.mark.parametrize("model, kind", [(FULL, "full"), (TIED, "tied"), (NAIVE, "diag")])
def test_gaussian_classes_lose_little(model, kind):
    costs = []
    for seed in range(15):
        X, y = class_data(seed, 4300, 3, 2)
        if kind != "full":
            X = np.random.default_rng(seed).normal(
                y[:, None], 1 + 0.3 * (kind == "diag") * y[:, None], X.shape
            )
        fits = [
            clone(model).set_params(calibrate=c).fit(X[:300], y[:300]) for c in (True, False)
        ]
        costs.append(loss(fits[0], X[300:], y[300:]) - loss(fits[1], X[300:], y[300:]))
    assert np.mean(costs) < 0.015


def test_digits_keep_their_accuracy():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(FULL, *load_digits(return_X_y=True), cv=folds).mean() > 0.975


@every_model
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_many_columns_of_noise_earn_no_trust(rng, model, form):
    """Leaving a row out must undo all that it taught, or noise would look like signal."""
    X = np.column_stack([rng.normal(size=(900, 60)), rng.random((900, 300)) < 0.02])
    y = rng.integers(0, 3, 900)
    fit = clone(model).fit(form(X[:150]), y[:150])
    assert loss(fit, form(X[150:]), y[150:]) < np.log(3) + 0.05


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_the_scores_are_those_of_a_refit_without_each_row(covariance):
    X, y = class_data(n=45)
    model = GaussianGenerativeClassifier(covariance=covariance, shrinkage=0, calibrate=True)
    own = model.fit(X, y)._model.held_out.scores[1]
    refit = clone(model).set_params(calibrate=False, df=5, priors=[1 / 3] * 3)
    for i in range(45):
        joint = refit.fit(np.delete(X, i, 0), np.delete(y, i)).predict_joint_log_proba(X[[i]])[
            0
        ]
        assert_allclose(own[:, i], joint - joint[y[i]], atol=1e-9)


def test_the_shared_scores_are_those_of_a_refit_too():
    X, y = class_data(n=45)
    model = GaussianGenerativeClassifier(covariance="tied", shrinkage=0, calibrate=True)
    shared = model.fit(X, y)._model.held_out.scores[0]
    refit = LinearDiscriminantAnalysis(solver="lsqr")
    for i in range(45):
        refit.fit(np.delete(X, i, 0), np.delete(y, i))
        scores = (refit.decision_function(X[[i]])[0] - np.log(refit.priors_)) * 45 / 44
        assert_allclose(shared[:, i], scores - scores[y[i]], atol=1e-9)


def test_the_probabilities_are_the_penalised_logistic_regression_of_those_scores():
    X, y = class_data(3, 120)
    X[:, 0] = np.exp(X[:, 0] / 2)
    model = clone(FULL).fit(X, y)
    scores = model._model.held_out.scores

    def cost(point):
        weights, offsets = np.exp(point[:2]), point[2:]
        logits = np.tensordot(weights, scores, 1) + offsets[:, None]
        prior = (2 * weights - point[:2]).sum() + offsets @ offsets / 2
        return prior / 4 - special.log_softmax(logits, axis=0)[y, range(120)].sum()

    point = optimize.minimize(cost, np.zeros(5), tol=1e-9).x
    parts = [
        GaussianGenerativeClassifier(calibrate=False, **s)
        for s in ({"covariance": "tied"}, {"df": 5})
    ]
    joints = [part.fit(X, y).predict_joint_log_proba(X) for part in parts]
    logits = np.tensordot(np.exp(point[:2]), joints, 1) + point[2:]
    assert_allclose(model.predict_proba(X), special.softmax(logits, axis=1), atol=1e-5)
    assert_close(model.score_samples(X), parts[1].score_samples(X))
    expected = model.score_samples(X)[:, None] + model.predict_log_proba(X)
    assert_close(model.predict_joint_log_proba(X), expected)


@every_model
def test_whole_weights_are_repeats(rng, model):
    (X, y, _), counts = business(2, 300), rng.integers(0, 4, 300)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_close(clone(model).fit(X, y, counts).predict_proba(X), repeated.predict_proba(X), 7)


@every_model
def test_scoring_some_of_the_rows_agrees_with_scoring_all(model):
    X, y, _ = business(8, 3001)
    fits = [clone(model).fit(X[:n], y[:n]).predict_proba(X) for n in (3000, 3001)]
    assert np.abs(fits[0] - fits[1]).mean() < 0.005


@every_model
def test_a_rare_class_in_long_data_keeps_its_share(rng, model):
    y = rng.random(200_000) < 0.004
    X = rng.normal(size=(len(y), 2)) + np.outer(y, [3, 0])
    truth = special.expit(special.logit(0.004) + 3 * X[:, 0] - 4.5)
    assert loss(clone(model).fit(X, y), X, y) < 1.03 * log_loss(y, truth)


@every_model
@pytest.mark.parametrize("size", [1, 100])
def test_streams_merges_and_dask_calibrate(model, size):
    (X, y, _), (new, later, _) = business(3, 3000 if size > 1 else 600), business(4, 10_000)
    batches = [(X[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]
    fits = [reduce(lambda fit, batch: fit.partial_fit(*batch), batches, clone(model))]
    if size > 1:
        shards = [pickle.loads(pickle.dumps(clone(model).fit(*batch))) for batch in batches]
        fits += [
            reduce(type(model).merge, shards),
            clone(model).fit(da.from_array(X, (size, -1)), y),
        ]
    expected = loss(clone(model).fit(X, y), new, later)
    assert [loss(fit, new, later) for fit in fits] == pytest.approx(
        [expected] * len(fits), abs=0.01
    )


@every_model
def test_a_long_stream_keeps_a_bounded_store_and_follows_a_change(rng, model):
    model = clone(model)
    for step in range(160):
        y, x = rng.integers(0, 2, 200), rng.normal(size=(200, 5))
        X = (x[:, :1] + 0.1 * x if step < 80 else x) + 0.7 * y[:, None]
        model.partial_fit(X, y).discount(0.9)
    assert len(pickle.dumps(model)) < 500_000
    truth = special.expit(0.7 * X.sum(axis=1) - 5 * 0.7**2 / 2)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.03


@every_model
@pytest.mark.parametrize("merged", [False, True])
def test_data_that_comes_sorted_by_class_is_not_misread(model, merged):
    X, y = class_data(5, 900)
    order, fit = np.argsort(y, kind="stable"), clone(model)
    for rows in np.array_split(order, 9):
        fit.merge(clone(model).fit(X[rows], y[rows])) if merged else fit.partial_fit(
            X[rows], y[rows]
        )
    assert loss(fit, X, y) < loss(clone(model).fit(X, y), X, y) + 0.1


@every_model
def test_a_class_of_one_row_and_a_row_of_no_values(model):
    X, y, _ = business(5, 400)
    fit = clone(model).fit(X, np.where(np.arange(400) == 7, 2, y))
    assert loss(fit, X[8:], y[8:]) < loss(clone(model).fit(X, y), X[8:], y[8:]) + 0.02
    assert_close(fit.predict_proba(np.full((1, 11), np.nan))[0], fit.class_prior_)


@every_model
def test_missing_values_are_calibrated_too(rng, model):
    (X, y, _), (new, later, truth) = business(6, 1500), business(7, 10_000)
    X, new = (np.where(rng.random(rows.shape) < 0.15, np.nan, rows) for rows in (X, new))
    assert loss(clone(model).fit(X, y), new, later) < truth + 0.025


@pytest.mark.parametrize("model", [*MODELS, GenerativeClassifier(KernelDensity())], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_priors_shift_the_decision_function(model, n_classes):
    X, y = class_data(0, 150, k=n_classes)
    y[:40] = 0
    plain, balanced = (clone(model).set_params(priors=p).fit(X, y) for p in (None, "balanced"))
    scores = plain.decision_function(X)
    scores = np.column_stack([0 * scores, scores]) if n_classes == 2 else scores
    assert_close(special.log_softmax(scores, axis=1), plain.predict_log_proba(X), 7)
    shifted = special.softmax(scores - np.log(plain.class_prior_), axis=1)
    assert_close(balanced.predict_proba(X), shifted, 7)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_textbook_linear_model_is_lda(n_classes):
    X, y = load_wine(return_X_y=True)
    y = y % n_classes
    peer, model = (
        LinearDiscriminantAnalysis().fit(X, y),
        clone(TIED).set_params(shrinkage=0).fit(X, y),
    )
    assert_close(model.coef_, peer.coef_)
    assert_close(model.intercept_, peer.intercept_)
    assert_close(model.decision_function(X), peer.decision_function(X))
    ours, theirs = model.transform(X), peer.transform(X)
    assert_close(ours * np.sign(ours[0] * theirs[0]), theirs)


@pytest.mark.parametrize(
    "settings", [{}, {"calibrate": False}, {"df": np.inf}, {"priors": "balanced"}]
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_decision_function_is_the_line_of_the_coefficients(rng, n_classes, settings):
    X, y = class_data(1, 200, k=n_classes)
    X = np.column_stack([X + 30, 1 + 2 * (rng.random((200, 2)) < 0.2 + 0.15 * y[:, None])])
    model = clone(TIED).set_params(**settings).fit(X, y)
    assert_close(model.decision_function(X), np.squeeze(X @ model.coef_.T + model.intercept_))
    assert (
        stats.f_oneway(*(model.transform(X)[y == k, 0] for k in range(n_classes))).pvalue < 1e-9
    )


@pytest.mark.parametrize("model", [FULL, NAIVE, clone(TIED).set_params(df=5)], ids=repr)
def test_other_models_are_not_linear(model):
    fit = clone(model).fit(*class_data())
    assert not any(
        hasattr(fit, name) for name in ("coef_", "intercept_", "transform", "fit_transform")
    )


def shifted_classes(n, gap=1.0, seed=0):
    y = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 4)) + gap * y[:, None], y


@every_model
@pytest.mark.parametrize("gap", [10, 100, 1e4])
def test_one_wrong_label_leaves_distant_classes_clear(model, gap):
    X, y = shifted_classes(50, gap)
    fitted = clone(model).fit(X, np.append(1, y[1:]))
    assert log_loss(y[1:], fitted.predict_proba(X[1:])) < 0.15


@every_model
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_stray_code_in_a_flag_counts_as_its_nearer_value(model, container):
    X, y = shifted_classes(300)
    X[:, 0] = X[:, 0] > 0.5
    fitted, stray = clone(model).fit(X, y), X * [99, 1, 1, 1]
    assert_allclose(fitted.predict_proba(container(stray)), fitted.predict_proba(X))


def test_separate_densities_take_their_flags_from_all_the_rows():
    y, high = np.arange(400) % 2, np.arange(400) % 4 > 1
    model = GenerativeClassifier(GaussianDensity())
    model.fit(np.where(y, 40 + 20 * high, 100 * high)[:, None], y)
    assert model.predict_proba([[40], [60]])[:, 1].min() > 0.75
    flag = (y * high)[:, None]
    expected = model.fit(flag, y).predict_proba(flag)
    assert_allclose(model.fit(flag + 1, y).predict_proba(flag + 1), expected)


@every_model
@pytest.mark.parametrize("edge", [1000, 1001, 1002, 1010])
def test_a_sorted_stream_ignores_scores_against_a_barely_seen_class(model, edge):
    (X, y), (X_new, y_new) = shifted_classes(2000), shifted_classes(2000, seed=1)
    X, y = X[np.argsort(y)], np.sort(y)
    stream = clone(model).partial_fit(X[:edge], y[:edge]).partial_fit(X[edge:], y[edge:])
    losses = [log_loss(y_new, m.predict_proba(X_new)) for m in (stream, clone(model).fit(X, y))]
    assert losses[0] < losses[1] + 0.02


def test_a_listed_flag_is_judged_by_all_the_batches():
    X, y = shifted_classes(30)
    X[:, 0] = 1 + (X[:, 0] > 0.5)
    model = GaussianNaiveBayes(binary_features=[0], calibrate=False)
    expected = clone(model).fit(X, y).predict_proba(X)
    for row, label in zip(X, y):
        model.partial_fit([row], [label])
    assert_allclose(model.predict_proba(X), expected)
    with pytest.raises(ValueError, match="has over two values"):
        model.partial_fit([[3, 0, 0, 0]], [0])


@every_model
def test_weights_equal_repeats_where_only_some_rows_are_scored(model):
    (X, y), weight = shifted_classes(300), 1 + np.arange(300) % 29
    repeated = clone(model).fit(X.repeat(weight, axis=0), y.repeat(weight))
    assert_allclose(clone(model).fit(X, y, weight).predict_proba(X), repeated.predict_proba(X))


@every_model
def test_a_fit_to_no_values_gives_the_priors(model):
    X, y = shifted_classes(30)
    assert_allclose(clone(model).fit(X * np.nan, y).predict_proba(X), 0.5)


@every_model
def test_small_shards_merge_well_where_the_prior_held_their_flags_back(model):
    X, y = shifted_classes(3000, gap=0.2)
    X[:, 0] = y ^ (np.random.default_rng(1).random(3000) < 0.03)
    shards = (clone(model).fit(X[i : i + 50], y[i : i + 50]) for i in range(0, 1500, 50))
    fits = reduce(lambda a, b: a.merge(b), shards), clone(model).fit(X[:1500], y[:1500])
    merged, whole = (log_loss(y[1500:], fit.predict_proba(X[1500:])) for fit in fits)
    assert merged < whole + 0.02


@every_model
def test_shards_of_noise_stay_unsure_where_the_whole_has_equal_means(model):
    X, y = shifted_classes(1000, gap=0)
    X[y == 1] += X[y == 0].mean(axis=0) - X[y == 1].mean(axis=0) + 1e-4
    shards = (clone(model).fit(X[i : i + 100], y[i : i + 100]) for i in range(0, 1000, 100))
    assert log_loss(y, reduce(lambda a, b: a.merge(b), shards).predict_proba(X)) < 0.71
