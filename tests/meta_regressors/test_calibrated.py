import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import estimator_checks as checks

import sklearn_probreg as pr
from sklearn_probreg import CalibratedRegressorCV
from tests.helpers import assert_close, linear_data

X, y = linear_data(n=100)
NOISE = stats.gamma(2)
ESTIMATORS = [CalibratedRegressorCV(), CalibratedRegressorCV(LinearRegression(), cv=3)]


def skewed(rng, n):
    X = rng.normal(size=(n, 2))
    return X, X @ [1, 2] + NOISE.rvs(n, random_state=rng)


@checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    checks.check_dataframe_column_names_consistency("CalibratedRegressorCV", estimator)


@pytest.mark.parametrize("n, runs", [(20, 500), (100, 200), (1000, 40)])
def test_each_tail_holds_its_share_of_skewed_noise(rng, n, runs):
    """The chance of a miss is known exactly, given the quantile."""
    origin, tails = np.zeros((n, 1)), np.array([0.005, 0.025, 0.05, 0.25])
    frozen = FrozenEstimator(DummyRegressor().fit(origin, np.zeros(n)))
    misses = []
    for _ in range(runs):
        model = CalibratedRegressorCV(frozen).fit(origin, NOISE.rvs(n, random_state=rng))
        dist = model.predict_dist(origin[:1])[0]
        misses.append([NOISE.cdf(dist.ppf(tails)), NOISE.sf(dist.ppf(1 - tails))])
    share, error = np.mean(misses, axis=0), stats.sem(misses, axis=0)
    assert (share < tails + 3 * error).all()
    vouched = tails > 1 / (n + 1)
    assert (share > 0.9 * tails - 3 * error)[:, vouched].all()


@pytest.mark.parametrize(
    "inner", [None, DecisionTreeRegressor(random_state=0), BayesianRidge()], ids=repr
)
def test_cross_fitted_intervals_cover_in_both_tails(rng, inner):
    model, (X_new, y_new) = (
        CalibratedRegressorCV(inner).fit(*skewed(rng, 3000)),
        skewed(rng, 20_000),
    )
    lower, upper = model.predict_interval(X_new, 0.9).T
    assert_allclose([np.mean(y_new < lower), np.mean(y_new > upper)], 0.05, atol=0.013)


def test_the_likelihood_nears_that_of_the_true_noise(rng):
    model, (X_new, y_new) = CalibratedRegressorCV().fit(*skewed(rng, 2000)), skewed(rng, 20_000)
    best = NOISE.logpdf(y_new - X_new @ [1, 2]).mean()
    assert best - 0.03 < pr.log_likelihood_scorer(model, X_new, y_new) < best


@pytest.mark.parametrize("cv", [4, KFold(3, shuffle=True, random_state=0)], ids=repr)
def test_a_regressor_with_no_scale_gives_its_plain_errors(cv):
    model = CalibratedRegressorCV(LinearRegression(), cv=cv, n_jobs=None).fit(X, y)
    folds = KFold(cv, shuffle=True, random_state=0) if isinstance(cv, int) else cv
    errors = y - cross_val_predict(LinearRegression(), X, y, cv=folds)
    assert_close(np.sort(model.residuals_), np.sort(errors))
    assert_close(model.predict(X), LinearRegression().fit(X, y).predict(X))
    extremes = model.predict_dist(X[:1])[0].ppf([1 / 101, 100 / 101]) - model.predict(X[:1])
    assert_close(extremes, [errors.min(), errors.max()])


def test_residuals_are_in_units_of_the_regressors_scale():
    fitted = BayesianRidge().fit(X[:50], y[:50])
    model = CalibratedRegressorCV(FrozenEstimator(fitted)).fit(X[50:], y[50:])
    mean, std = fitted.predict(X[50:], return_std=True)
    assert_close(model.residuals_, (y[50:] - mean) / std)
    ratio = model.predict(9 * X, return_std=True)[1] / fitted.predict(9 * X, return_std=True)[1]
    assert_close(ratio, np.full(100, ratio[0]))


@pytest.mark.parametrize("inner", [None, KNeighborsRegressor()], ids=repr)
@pytest.mark.parametrize("x_unit, unit", [(1e12, 1e-15), (1e-12, 1e15)])
def test_units_do_not_matter(x_unit, unit, inner):
    plain, scaled = (
        CalibratedRegressorCV(inner).fit(X, y),
        CalibratedRegressorCV(inner).fit(X * x_unit, y * unit),
    )
    assert_close(scaled.predict_interval(X * x_unit) / unit, plain.predict_interval(X), 6)


def test_whole_weights_count_repeats_and_others_are_relative(rng):
    frozen, counts = FrozenEstimator(BayesianRidge().fit(X, y)), rng.integers(0, 4, 100)

    def interval(*data):
        return CalibratedRegressorCV(frozen).fit(*data).predict_interval(X, 0.99)

    assert_close(interval(X, y, counts), interval(X.repeat(counts, 0), y.repeat(counts)))
    assert_close(interval(X, y, np.full(100, 0.01)), interval(X, y))
    assert_close(interval(X, y, np.full(100, 77.7)), interval(X, y))


def test_repeated_folds_vouch_for_no_more_rows():
    cv = RepeatedKFold(n_splits=4, n_repeats=5, random_state=0)
    model = CalibratedRegressorCV(LinearRegression(), cv=cv).fit(X, y)
    assert model.residuals_.shape == (500,)
    beyond = model.predict_dist(X[:1]).sf(model.predict(X[:1]) + model.residuals_.max())
    assert 0.5 / 101 < beyond[0] <= 1.001 / 101


def test_time_and_group_splitters(rng):
    assert len(CalibratedRegressorCV(cv=TimeSeriesSplit(4)).fit(X, y).residuals_) == 80
    masks = [(X[:, 0] > 0, X[:, 0] <= 0)]
    assert len(CalibratedRegressorCV(cv=masks).fit(X, y).residuals_) == masks[0][1].sum()
    groups = rng.integers(0, 8, 100)
    model = CalibratedRegressorCV(LinearRegression(), cv=GroupKFold(4))
    errors = y - cross_val_predict(LinearRegression(), X, y, groups=groups, cv=GroupKFold(4))
    for routing in (False, True):
        with sklearn.config_context(enable_metadata_routing=routing):
            assert_close(np.sort(model.fit(X, y, groups=groups).residuals_), np.sort(errors))


@pytest.mark.parametrize("routing", [False, True])
def test_weights_and_sigma_reach_the_regressor_in_any_wrapper(rng, routing):
    sides = {"sample_weight": rng.integers(1, 4, 100), "sigma": rng.uniform(0.5, 2, 100)}
    with sklearn.config_context(enable_metadata_routing=routing):
        scaler, inner = StandardScaler(), pr.BayesianPolyRegressor()
        if routing:
            (
                scaler.set_fit_request(sample_weight=False),
                inner.set_fit_request(sample_weight=True),
            )
        wrapped = TransformedTargetRegressor(make_pipeline(scaler, inner))
        found, expected = (CalibratedRegressorCV(e).fit(X, y, **sides) for e in (wrapped, None))
    assert_close(found.predict_interval(X, sigma=2), expected.predict_interval(X, sigma=2), 6)
    bare = pr.BayesianPolyRegressor().fit(X, y, **sides)
    assert_close(found.predict(X, sigma=2), bare.predict(X), 6)
    assert_close(found.predict_interval(X, sigma=0), bare.predict_interval(X, sigma=0), 6)


def test_an_outer_search_routes_its_metadata(rng):
    sides = {"sigma": rng.uniform(0.5, 2, 100), "groups": rng.integers(0, 10, 100)}
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), CalibratedRegressorCV(cv=GroupKFold(3)))
        scorer = pr.log_likelihood_scorer
        scores = cross_validate(model, X, y, cv=GroupKFold(2), scoring=scorer, params=sides)
    assert (scores["test_score"] > -1.5).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_pipeline_inside_reads_text_columns(frame):
    table = frame({"x": X[:, 0], "kind": ["a", "b"] * 50})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["x"]))
    search = GridSearchCV(pr.BayesianPolyRegressor(), {"degree": [1]}, cv=2)
    pipeline = make_pipeline(encoder, search)
    model = CalibratedRegressorCV(pipeline, cv=3).fit(table, y)
    numbers = np.column_stack([np.eye(2)[[0, 1] * 50], stats.zscore(X[:, 0])])
    expected = CalibratedRegressorCV(cv=3).fit(numbers, y).predict_interval(numbers)
    assert model.feature_names_in_.tolist() == ["x", "kind"]
    assert_close(model.predict_interval(table), expected, 6)


def test_a_target_map_inside_or_outside_calibrates_the_same_model():
    logged = {"func": np.log, "inverse_func": np.exp}
    inside = CalibratedRegressorCV(TransformedTargetRegressor(BayesianRidge(), **logged))
    outside = TransformedTargetRegressor(CalibratedRegressorCV(BayesianRidge()), **logged)
    expected = CalibratedRegressorCV(BayesianRidge()).fit(X, y / 3).predict_dist(X)
    for model in (inside, outside):
        dist = pr.predict_dist(model.fit(X, np.exp(y / 3)), X)
        assert_close(dist.quantiles([0.1, 0.9]), np.exp(expected.quantiles([0.1, 0.9])))
        assert_close(dist.logpdf(np.exp(y / 3)), expected.logpdf(y / 3) - y / 3, 6)
        assert np.isfinite([dist.crps(np.exp(y / 3)), dist.std()]).all()
    assert (inside.sample_y(X, 3, random_state=0) > 0).all()


def test_each_target_has_its_own_noise(rng):
    targets = np.column_stack([y, 50 * NOISE.rvs(100, random_state=rng)])
    both = CalibratedRegressorCV().fit(X, targets)
    for j, target in enumerate(targets.T):
        alone = CalibratedRegressorCV().fit(X, target)
        assert_close(both.predict_interval(X)[:, j], alone.predict_interval(X))
        assert_close(
            both.predict_dist(X)[:, j].crps(target), alone.predict_dist(X).crps(target)
        )
        assert_close(
            both.predict(X, return_cov=True)[1][..., j], alone.predict(X, return_cov=True)[1]
        )
    assert both.sample_y(X, 7).shape == (100, 2, 7)


@pytest.mark.parametrize(
    "inner, correlated", [(None, True), (KNeighborsRegressor(), False)], ids=repr
)
def test_draws_keep_the_regressors_correlation(inner, correlated):
    model, far = CalibratedRegressorCV(inner).fit(X, y), 30 * X[[0, 0]]
    draws = model.sample_y(far, 20_000, random_state=0)
    assert stats.kstest(model.predict_dist(far)[0].cdf(draws[0]), "uniform").pvalue > 0.001
    cov = model.predict(far, return_cov=True)[1]
    assert_allclose(np.cov(draws), cov, atol=0.05 * cov.max())
    assert (cov[0, 1] > cov[0, 0] / 2) == correlated


def test_a_pickle_answers_alike():
    model = CalibratedRegressorCV().fit(X, y)
    expected = model.predict_interval(X)
    assert_close(pickle.loads(pickle.dumps(model)).predict_interval(X), expected, 15)
    dist = pickle.loads(pickle.dumps(model.predict_dist(X)))
    assert_close(np.transpose(dist.interval()), expected, 15)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("inner", [None, LinearRegression()], ids=repr)
def test_awkward_data_gets_a_sane_answer(inner):
    def width(X, y, at):
        return np.diff(CalibratedRegressorCV(inner).fit(X, y).predict_interval(at, 0.9)).item()

    usual = width(X, y, X[:1])
    assert width(X[:2], y[:2], X[:1]) == np.inf
    assert usual < width(X[:7, :1], y[:7], X[:1, :1]) < np.inf
    assert width(X, X @ [1, 2, 3], X[:1]) < 1e-4
    assert width(X, np.ones(100), X[:1]) < 1e-4
    assert usual < width(X, np.append(y[1:], 1e3), X[:1]) < 1e3


def test_the_likelihood_of_a_tied_residual_is_its_probability(rng):
    counts, origin = rng.poisson(1.2, 5000), np.zeros((5000, 1))
    model = CalibratedRegressorCV(DummyRegressor(strategy="median")).fit(origin, counts)
    found = model.predict_dist(origin[:4]).pdf(np.arange(4))
    assert_allclose(found, stats.poisson(1.2).pmf(np.arange(4)), atol=0.02)


def test_tied_residuals_are_covered(rng):
    counts = rng.poisson(1.2, 20_500).astype(float)
    origin = np.zeros((len(counts), 1))
    model = CalibratedRegressorCV(DummyRegressor(strategy="median")).fit(
        origin[:500], counts[:500]
    )
    for coverage in (0.5, 0.8, 0.9):
        assert pr.coverage_scorer(coverage)(model, origin, counts) > coverage
    assert np.isfinite(model.predict_dist(origin[:3]).logpdf([-1, 0, 99])).all()


def test_intervals_of_no_width_warn():
    model = CalibratedRegressorCV(DecisionTreeRegressor()).fit(X[:6], np.ones(6))
    with pytest.warns(UserWarning, match="learned as zero"):
        model.predict_interval(X)


def test_bad_input_is_named_and_loses_nothing():
    model = CalibratedRegressorCV(KNeighborsRegressor()).fit(X, y)
    before = model.predict_interval(X)
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take sigma"):
        model.fit(X, y, sigma=1)
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take sigma"):
        model.predict_dist(X, sigma=0)
    assert_close(model.predict_interval(X), before, 15)
    with pytest.warns(UserWarning, match="only the residuals are weighted"):
        model.fit(X, y, sample_weight=np.ones(100))
    with pytest.raises(ValueError, match="must be a regressor"):
        CalibratedRegressorCV(LogisticRegression()).fit(X, y > 0)
    with pytest.raises(ValueError, match="y contains NaN"):
        CalibratedRegressorCV(FrozenEstimator(model)).fit(X, np.append(y[1:], np.nan))


@pytest.mark.parametrize("n, spread", [(100, 0.3), (300, 0.5), (3000, 0.8)])
def test_a_log_target_has_the_moments_of_its_noise(rng, n, spread):
    X, noise = rng.normal(size=(n, 1)), np.exp(spread * rng.normal(size=n))
    inner = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp)
    model = CalibratedRegressorCV(inner).fit(X, np.exp(X) * noise[:, None])
    assert_allclose(model.predict_dist([[0]]).mean(), noise.mean(), rtol=0.05)
    assert_allclose(model.predict([[0]], return_std=True)[1], noise.std(), rtol=0.35)
    shape = (*model.predict(X).shape, 2)
    assert model.predict_interval(X).shape == model.sample_y(X, 2).shape == shape


def test_it_wraps_a_model_of_unequal_noise(rng):
    X = rng.uniform(0, 3, (6000, 1))
    y = X[:, 0] + np.exp(X[:, 0]) * (NOISE.rvs(6000, random_state=rng) - 2)
    model = CalibratedRegressorCV(pr.HeteroscedasticRegressor()).fit(X[:2000], y[:2000])
    levels = model.predict_dist(X[2000:]).cdf(y[2000:])
    for part in (X[2000:, 0] < 1, X[2000:, 0] > 2):
        assert_allclose(
            [np.mean(levels[part] < 0.1), np.mean(levels[part] > 0.9)], 0.1, atol=0.04
        )


@pytest.mark.filterwarnings("error")
def test_weights_reach_an_ensemble(rng):
    (X, y), weight = linear_data(), rng.integers(1, 5, 40)
    ensemble = VotingRegressor([("ridge", Ridge())])
    model = CalibratedRegressorCV(ensemble).fit(X, y, weight)
    assert_close(model.predict(X), Ridge().fit(X, y, weight).predict(X))


def test_a_precomputed_kernel_is_refused():
    X, y = linear_data()
    with pytest.raises(ValueError, match="precomputed kernel"):
        CalibratedRegressorCV(SVR(kernel="precomputed")).fit(X @ X.T, y)


def test_rows_in_a_list_are_sampled_as_an_array_is():
    model = CalibratedRegressorCV().fit(X, y)
    assert_close(model.sample_y(X[:3].tolist(), 2, 0), model.sample_y(X[:3], 2, 0))


@pytest.mark.filterwarnings("ignore:The noise was learned as zero")
@pytest.mark.parametrize("noise", [0, 1e-12, 1e-6, 1e-3])
@pytest.mark.parametrize("inner", [None, pr.MLERegressor(), BayesianRidge()], ids=repr)
def test_a_fold_that_lacks_the_one_typo(rng, inner, noise):
    X = rng.integers(0, 50, (300, 3))
    y = X @ [1.0, -1, 2] + noise * rng.normal(size=300) + 9 * (np.arange(300) == 5)
    assert 0.3 < CalibratedRegressorCV(inner).fit(X, y).predict(X[:1], return_std=True)[1] < 2.5


def test_a_table_sorted_by_group_is_mixed(rng):
    groups = np.arange(400) // 50
    X, y = np.eye(8)[groups], 10 * rng.normal(size=8)[groups] + rng.normal(size=400)
    first, again = (CalibratedRegressorCV(Ridge(1e-6), cv=np.int64(4)).fit(X, y) for _ in "12")
    assert np.ptp(first.predict_interval(X[:1])) == pytest.approx(3.92, rel=0.12)
    assert np.array_equal(first.residuals_, again.residuals_)


def test_folds_stay_in_order_around_a_model_of_time(rng):
    days, y = np.arange(120.0)[:, None], np.exp(rng.normal(0, 0.1, 120).cumsum())
    inner = TransformedTargetRegressor(
        pr.CorrelatedNoiseRegressor(), func=np.log, inverse_func=np.exp
    )
    fits = [CalibratedRegressorCV(inner, cv=cv).fit(days, y) for cv in (4, KFold(4))]
    assert np.array_equal(fits[0].residuals_, fits[1].residuals_)


@pytest.mark.parametrize("n", [45, 60, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_short_tail_of_skewed_residuals_holds_its_share(rng, sign, n):
    law, zero = stats.gamma(0.5), FrozenEstimator(LinearRegression().fit([[0], [1]], [0, 0]))
    model, ends = CalibratedRegressorCV(zero), []
    for _ in range(500):
        model.fit(np.zeros((n, 1)), sign * law.rvs(n, random_state=rng))
        ends.append(np.sort(sign * model.predict_interval([[0]])[0]))
    low, high = law.cdf(ends).mean(axis=0)
    assert [low, 1 - high] == pytest.approx([0.025, 0.025], abs=0.006)


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
@pytest.mark.parametrize("inner", [None, DummyRegressor(), DecisionTreeRegressor()], ids=repr)
def test_the_density_of_counts_is_their_mass_for_each_unit(rng, inner, unit):
    X, law = rng.integers(0, 2, (4000, 1)), stats.poisson(1.5)
    y = unit * law.rvs(4000, random_state=rng)
    model = CalibratedRegressorCV(inner).fit(X[:2000], y[:2000])
    score = pr.log_likelihood_scorer(model, X[2000:], y[2000:]) + np.log(unit)
    assert score == pytest.approx(law.logpmf((y[2000:] / unit).round()).mean(), abs=0.03)


def test_a_density_with_a_mass_of_zeros_is_bounded_and_sums_to_one(rng):
    X, y = rng.normal(size=(1000, 1)), rng.exponential(size=1000) * (rng.random(1000) < 0.5)
    scaled = TransformedTargetRegressor(
        CalibratedRegressorCV(DummyRegressor()), transformer=StandardScaler()
    )
    grid = np.linspace(-5, 40, 45_001)
    density = pr.predict_dist(scaled.fit(X, y), X[:1])[0].pdf(grid)
    assert_close(
        density,
        CalibratedRegressorCV(DummyRegressor()).fit(X, y).predict_dist(X[:1])[0].pdf(grid),
        4,
    )
    assert density.max() < 5
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("kind", ["two fill values", "counts of 2", "repeated rows"])
def test_a_few_repeats_are_no_sign_of_rounding(rng, kind):
    X = rng.uniform(0, 100, (260, 1))
    y, rows = (
        X[:, 0] + rng.normal(0, 0.01, 260),
        np.arange(60).repeat(1 + (kind == "repeated rows")),
    )
    y[:2] = 9999 if kind == "two fill values" else y[:2]
    model = CalibratedRegressorCV(pr.MLERegressor(noise="student_t"))
    model.fit(X[rows], y[rows], np.full(60, 2) if kind == "counts of 2" else None)
    assert pr.log_likelihood_scorer(model, X[60:], y[60:]) > 2.7
