"""CorrelatedNoiseRegressor as its users meet it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import signal, sparse, stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks as checks

import sklearn_probreg as pr
from sklearn_probreg import CorrelatedNoiseRegressor as Correlated
from tests.helpers import Ramp, assert_close, outputs

CHECKED = [
    Correlated(),
    Correlated(pr.MLERegressor(fit_intercept=False), time=-1, drift=False),
    Correlated(pr.MAPRegressor(prior="laplace", noise_var=0.5)),
]
FEW_ROWS = pytest.mark.filterwarnings("ignore:.*too few to learn how the noise")


def autoregression(rng, n, correlation):
    """Stationary, and of variance 1."""
    shocks = rng.normal(size=n) * np.r_[1, np.full(n - 1, np.sqrt(1 - correlation**2))]
    return signal.lfilter([1], [1, -correlation], shocks)


def series(seed=0, n=150):
    """Whole days with gaps and ties, and one more column."""
    rng = np.random.default_rng(seed)
    days, x = np.sort(rng.integers(0, 2 * n, n)), rng.normal(size=n)
    noise = autoregression(rng, 2 * n, 0.9)[days] + 0.3 * rng.normal(size=n)
    return np.column_stack([days, x]), 0.02 * days + x + noise


def dated(X):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(X[:, 0], "D")
    return pd.DataFrame({"x": X[:, 1], "date": dates})


NEW = np.array([[-20, 0], [100, 1], [150.5, -1], [305, 0], [400, 2]])


@FEW_ROWS
@checks.parametrize_with_checks(CHECKED)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", CHECKED, ids=repr)
def test_column_names(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


# The same answer.


@pytest.mark.parametrize("n", [150, 10_000])
def test_the_order_of_the_rows_does_not_matter(n):
    X, y = series(n=n)
    order = np.random.default_rng(0).permutation(n)
    shuffled = Correlated().fit(X[order], y[order])
    assert_close(outputs(shuffled, NEW[::-1])[::-1], outputs(Correlated().fit(X, y), NEW))


@pytest.mark.parametrize(("unit", "shift"), [(86400, 1.7e9), (1e-9, 0), (1 / 365, 2000)])
@pytest.mark.parametrize("size", [1e-30, 1e12])
def test_units_do_not_matter(unit, shift, size):
    X, y = series()
    model = Correlated().fit(X, y)
    other = Correlated().fit(X * [unit, 1] + [shift, 0], size * (y + 100))
    expected = size * (outputs(model, NEW) + np.array([100, 0]))
    assert_close(outputs(other, NEW * [unit, 1] + [shift, 0]), expected)
    assert other.time_scale_ / unit == pytest.approx(model.time_scale_)
    assert other.serial_var_ / size**2 == pytest.approx(model.serial_var_)
    assert other.drift_var_ * unit**3 / size**2 / model.drift_var_ == pytest.approx(1)


def test_time_has_no_direction():
    X, y = series()
    backward = Correlated().fit(X * [-1, 1], y)
    assert_close(outputs(backward, NEW * [-1, 1]), outputs(Correlated().fit(X, y), NEW))


CONTAINERS = {
    "pandas": dated,
    "seconds": lambda X: dated(X).astype({"date": "M8[s]"}),
    "zoned": lambda X: dated(X).assign(date=lambda f: f.date.dt.tz_localize("Asia/Tokyo")),
    "durations": lambda X: dated(X).assign(date=pd.to_timedelta(X[:, 0], "D")),
    "polars": lambda X: pl.from_pandas(dated(X)),
    "arrow": lambda X: pa.table(dated(X)),
    "objects": lambda X: dated(X).to_numpy(),
    "lists": lambda X: dated(X).to_numpy().tolist(),
    "sparse": lambda X: sparse.coo_matrix(X[:, ::-1]),
}


@pytest.mark.parametrize("hold", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_and_dates(hold):
    X, y = series()
    model, expected = Correlated(time=1).fit(hold(X), y), Correlated().fit(X, y)
    assert_close(outputs(model, hold(NEW)), outputs(expected, NEW))
    assert model.time_scale_ == pytest.approx(expected.time_scale_)


def test_a_pickle_answers_alike_and_the_inputs_are_not_kept():
    X, y = series()
    X = X.copy()
    model = Correlated().fit(X, y)
    expected = outputs(Correlated().fit(X.copy(), y.copy()), NEW)
    X[:], y[:] = 0, 0
    assert_close(outputs(pickle.loads(pickle.dumps(model)), NEW), expected, 12)


def test_redundant_columns_change_nothing():
    X, y = series()

    def padded(X):
        return np.column_stack([X, 3 * X[:, 1] - 1, np.full(len(X), 0.1), X[:, 0] / 7])

    model = Correlated(pr.MLERegressor())
    expected = outputs(clone(model).fit(X, y), NEW)
    assert_close(outputs(model.fit(padded(X), y), padded(NEW)), expected, 7)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_copies_of_rows_count_once(hold):
    X, y = series()
    _, distinct = np.unique(X[:, 0], return_index=True)
    copied = np.r_[distinct, distinct[::2]]
    once, twice = (
        Correlated(pr.MLERegressor()).fit(hold(X[i]), y[i]) for i in (distinct, copied)
    )
    assert_close(outputs(twice, NEW), outputs(once, NEW))


def test_copies_count_once_beside_real_ties():
    rng = np.random.default_rng(0)
    X = np.append(np.arange(100.0), 99)[:, None]
    y = rng.normal(size=101)
    copied = np.r_[:101, :30]
    once, twice = Correlated().fit(X, y), Correlated().fit(X[copied], y[copied])
    assert_close(twice.noise_var_, once.noise_var_, 2)


def test_counts_that_agree_by_chance_are_not_copies():
    X = np.arange(50.0).repeat(20)[:, None]
    y = np.random.default_rng(0).binomial(1, 0.1, len(X))
    assert Correlated().fit(X, y).summary().statistics["n_rows"] == len(X)


# Stated probabilities.


def test_it_finds_the_variances_of_a_long_series():
    rng, n = np.random.default_rng(1), 60_000
    y = 2 * autoregression(rng, n, np.exp(-1 / 20)) + 0.5 * rng.normal(size=n)
    model = Correlated().fit(np.arange(n)[:, None], y)
    found = model.noise_var_, model.serial_var_, model.time_scale_
    assert found == pytest.approx((0.25, 4, 20), rel=0.15)


@pytest.mark.parametrize("drift", [False, True])
def test_independent_noise_costs_little(drift):
    rng, X, costs = np.random.default_rng(2), np.arange(112.0)[:, None], []
    future = stats.norm.ppf((np.arange(100) + 0.5) / 100)[:, None] + 0.05 * X[100:, 0]
    for _ in range(80):
        y = 0.05 * X[:100, 0] + rng.normal(size=100)
        plain, ours = (
            model.fit(X[:100], y).predict_dist(X[100:]).logpdf(future).mean()
            for model in (pr.BayesianPolyRegressor(), Correlated(drift=drift))
        )
        costs.append(plain - ours)
    assert np.mean(costs) < 0.03


@pytest.mark.parametrize("correlation", [0.4, 0.75])
def test_the_interval_of_a_slope_covers(correlation):
    rng, X, hits = np.random.default_rng(3), np.arange(100.0)[:, None], []
    for _ in range(300):
        y = 0.05 * X[:, 0] + autoregression(rng, 100, correlation)
        columns = Correlated(pr.MLERegressor(), drift=False).fit(X, y).summary().columns
        hits.append(columns["lower"][1] < 0.05 < columns["upper"][1])
    assert 0.9 <= np.mean(hits) <= 0.99


def test_forecasts_of_a_drifting_trend_cover():
    rng, X, hits = np.random.default_rng(4), np.arange(225.0)[:, None], []
    for _ in range(100):
        y = 0.02 * rng.normal(size=225).cumsum().cumsum() + autoregression(rng, 225, 0.5)
        model = Correlated().fit(X[:200], y[:200])
        hits.append(pr.coverage_scorer(0.95)(model, X[200:], y[200:]))
    assert 0.9 <= np.mean(hits) <= 0.99


def test_forecasts_of_a_smooth_trend_with_no_noise_cover_at_each_horizon():
    rng, X, hits = np.random.default_rng(8), np.arange(450.0)[:, None], []
    for _ in range(100):
        y = rng.normal(size=450).cumsum().cumsum()
        low, high = Correlated().fit(X[:400], y[:400]).predict_interval(X[400:]).T
        hits.append((low < y[400:]) & (y[400:] < high))
    assert np.mean(hits, axis=0).min() >= 0.9


def test_under_drift_the_coefficient_of_time_is_the_mean_slope():
    rng, t = np.random.default_rng(10), np.linspace(0, 10, 500)
    season = np.sin(2 * np.pi * t)
    y = 3 * t + 0.4 * t**2 + season + 0.2 * autoregression(rng, 500, 0.7)
    estimator = Correlated().fit(np.column_stack([t, season]), y).estimator_
    assert abs(estimator.coef_[0] - 7) < 3 * estimator.coef_std_[0] < 0.2


def test_the_drift_carries_a_trend_that_the_estimator_has_no_term_for():
    rng, X = np.random.default_rng(11), np.arange(220.0)[:, None]
    y = 0.5 * X[:, 0] + rng.normal(size=220)
    model = Correlated(pr.BayesianPolyRegressor(0)).fit(X[:200], y[:200])
    assert np.abs(model.predict(X[200:]) - 0.5 * X[200:, 0]).max() < 3


def test_daily_totals_of_half_hourly_draws_cover():
    rng, X, hits = np.random.default_rng(5), np.arange(48 * 30)[:, None] / 48, []
    for _ in range(40):
        y = autoregression(rng, len(X), 0.9) + 0.3 * rng.normal(size=len(X))
        draws = Correlated().fit(X[:-192], y[:-192]).sample_y(X[-192:], 300, random_state=0)
        low, high = np.quantile(draws.reshape(4, 48, -1).sum(axis=1), [0.05, 0.95], axis=1)
        totals = y[-192:].reshape(4, 48).sum(axis=1)
        hits.append((low < totals) & (totals < high))
    assert 0.84 <= np.mean(hits) <= 0.97


def test_sigma_scales_the_white_noise_alone():
    rng, n = np.random.default_rng(6), 2000
    X, sigma = np.arange(n)[:, None], rng.choice([0.1, 3.0], n)
    truth = autoregression(rng, n, 0.95)
    y = truth + sigma * rng.normal(size=n)
    model = Correlated().fit(X, y, sigma=sigma)
    assert model.noise_var_ == pytest.approx(1, rel=0.15)
    mean, std = model.predict(X, return_std=True, sigma=0)
    assert np.std((mean - truth) / std) == pytest.approx(1, abs=0.1)
    assert Correlated(pr.MLERegressor(noise_var=1.0)).fit(X, y, sigma=sigma).noise_var_ == 1
    rescaled = Correlated().fit(X, y, sigma=1000 * sigma)
    assert_close(rescaled.predict(X, return_std=True, sigma=0)[1], std)
    with pytest.raises(ValueError, match="pass sigma"):
        model.predict_interval(X)


@pytest.mark.parametrize("noise_var", [1e-4, 1e-16])
def test_a_given_white_noise_may_be_negligible(noise_var):
    y = autoregression(np.random.default_rng(9), 3000, 0.8)
    model = Correlated(pr.MLERegressor(noise_var=noise_var)).fit(np.arange(3000)[:, None], y)
    found = model.serial_var_, np.exp(-1 / model.time_scale_)
    assert found == pytest.approx((1, 0.8), rel=0.15)


def test_plug_in_leaves_out_the_uncertainty_of_the_coefficients():
    X, y = series()
    model = Correlated(pr.MLERegressor(plug_in=True), drift=False).fit(X, y)
    _, std = model.predict([[1e6, 1e3]], return_std=True)
    assert std**2 == pytest.approx(model.noise_var_ + model.serial_var_)


def test_an_exact_fit_stays_exact():
    X, _ = series()
    model = Correlated(pr.MLERegressor()).fit(X, X @ [2, 3])
    with pytest.warns(UserWarning, match="learned as zero"):
        mean, std = model.predict(NEW, return_std=True)
    assert_close(mean, NEW @ [2, 3])
    assert std.max() < 1e-9


def test_too_few_rows_warn_and_give_the_plain_fit():
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(20, 30)), rng.normal(size=15)
    with pytest.warns(UserWarning, match="15 rows are too few"):
        model = Correlated().fit(X[:15], y)
    assert_close(outputs(model, X), outputs(pr.BayesianPolyRegressor().fit(X[:15], y), X), 6)


def test_memory_is_linear_in_the_rows():
    peaks = []
    for n in (40_000, 160_000):
        X, y = series(n=n)
        tracemalloc.start()
        Correlated().fit(X, y).predict(X, return_std=True)
        peaks.append(tracemalloc.get_traced_memory()[1] / n)
        tracemalloc.stop()
    assert peaks[1] < min(peaks[0], 500)


# With scikit-learn's tools.


def test_a_pipeline_may_take_text_and_leave_the_time_out():
    X, y = series()
    frame = dated(X).assign(shop=np.where(X[:, 1] > 0, "north", "south"))
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["shop"]))
    model = Correlated(make_pipeline(encoder, pr.MLERegressor()), time="date").fit(frame, y)
    assert 1 < -model.estimator_[-1].coef_[0] < 2.2  # twice the mean of a half-normal
    assert model.score(frame, y) > 0.8
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["shop", "x", "date"]])
    with pytest.raises(ValueError, match=r"time column .* holds numbers, but .* on dates"):
        model.predict(frame.assign(date=2020.0))


def test_scorers_under_a_split_in_time_and_a_search():
    X, y = series(n=400)
    X, y = dated(X)[["date"]], y - X[:, 1] + 2 * np.sin(2 * np.pi * X[:, 0] / 7)
    features = make_union(pr.PolynomialFeatures(1), pr.FourierFeatures(1, period="7D"))
    model = Correlated(make_pipeline(features, pr.BayesianPolyRegressor()), time="date")
    scoring = {"log": pr.log_likelihood_scorer, "coverage": pr.coverage_scorer(0.9)}
    scores = cross_validate(model, X, y, cv=TimeSeriesSplit(4, test_size=40), scoring=scoring)
    assert 0.8 < scores["test_coverage"].mean() < 0.99
    name = "estimator__featureunion__fourierfeatures__period"
    search = GridSearchCV(
        model, {name: ["5D", "7D"]}, cv=TimeSeriesSplit(3), scoring=scoring["log"]
    )
    assert search.fit(X, y).best_params_ == {name: "7D"}
    assert_close(pr.predict_dist(search, X).mean(), search.predict(X))


def test_through_a_target_map():
    X, y = series()
    model = TransformedTargetRegressor(Correlated(), func=np.log, inverse_func=np.exp)
    ends = pr.predict_dist(model.fit(X, np.exp(y)), NEW).interval(0.9)
    assert_close(np.log(ends).T, Correlated().fit(X, y).predict_interval(NEW, 0.9))


def test_calibration_goes_on_the_outside():
    X, y = series(n=400)
    model = pr.CalibratedRegressorCV(Correlated(), cv=TimeSeriesSplit(10, test_size=20))
    inner, outer = (m.fit(X, y).predict(NEW, return_std=True) for m in (Correlated(), model))
    assert_close(outer[0], inner[0])
    assert outer[1] == pytest.approx(inner[1], rel=0.3)


def test_the_summary_has_the_learned_noise():
    X, y = series()
    model = Correlated(time="date").fit(dated(X), y)
    summary = model.summary()
    assert summary.terms == ["intercept", "x", "date"]
    assert_close(summary.columns["std_error"][1:], model.estimator_.coef_std_)
    assert summary.statistics["time_scale"] == model.time_scale_
    assert "residual_autocorrelation" not in summary.statistics


# Errors.


def spoiled(value):
    X, _ = series()
    X = X.copy()
    X[3, 0] = value
    return X


@pytest.mark.parametrize(
    ("time", "X", "message"),
    [
        (2, series()[0], "time refers to the column 2, but X has 2 columns"),
        ("day", dated(series()[0]), r"'day', but X has 2 columns, named \['x', 'date'\]"),
        (0, dated(series()[0]), "Say which is the time: time='date', or time='x'"),
        (0, series()[0] * [0, 1], "time column .* is constant"),
        (0, spoiled(np.nan), "time column .* NaN, NaT or infinity, first in row 3"),
        (0, spoiled(np.inf), "time column .* NaN, NaT or infinity, first in row 3"),
        ("date", dated(spoiled(np.nan)), "time column .* first in row 3"),
        ("date", dated(series()[0]).astype({"date": str}), "'date' of X is not numeric"),
    ],
)
def test_a_bad_time_column_is_named_and_loses_nothing(time, X, message):
    model = Correlated().fit(*series())
    before = outputs(model, NEW)
    with pytest.raises(ValueError, match=message):
        model.set_params(time=time).fit(X, series()[1])
    assert_close(outputs(model, NEW), before, 14)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ridge(), "Ridge: it needs BayesianPolyRegressor"),
        (make_pipeline(pr.PolynomialFeatures(), Ridge()), "Ridge: it needs"),
        (pr.NonlinearRegressor(Ramp(), [0, 1]), "NonlinearRegressor: it needs"),
        (pr.MLERegressor(noise="laplace"), "needs Gaussian noise, not noise='laplace'"),
        (pr.BayesianPolyRegressorCV(), "estimator__degree with TimeSeriesSplit"),
        (pr.MLERegressor(cov_type="robust"), "assume independent rows"),
        (pr.CalibratedRegressorCV(), "put CalibratedRegressorCV on the outside"),
        (pr.HeteroscedasticRegressor(), "noise level as sigma"),
        (Correlated(), "its own model of the noise"),
    ],
)
def test_what_it_cannot_wrap(estimator, message):
    with pytest.raises(ValueError, match=message):
        Correlated(estimator).fit(*series())


def test_it_cannot_be_made_heteroscedastic():
    with pytest.raises(ValueError, match="Correlated noise cannot also be"):
        pr.HeteroscedasticRegressor(Correlated()).fit(*series())


def test_refused_arguments():
    X, y = series()
    with pytest.raises(ValueError, match=r"takes no sample_weight.* pass sigma"):
        Correlated().fit(X, y, sample_weight=np.ones(len(y)))
    with pytest.raises(ValueError, match="y has 2 columns"):
        Correlated().fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match=r"sigma is 1e\+09 in row 0"):
        Correlated().fit(X, y, sigma=np.r_[1e9, np.ones(len(y) - 1)])
    with pytest.raises(TypeError, match=r"does not take .*groups"):
        Correlated().fit(X, y, groups=y)
