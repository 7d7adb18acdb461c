import math
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import sklearn_probreg as pr
from sklearn_probreg import BayesianPolyRegressor, MLERegressor, NonlinearRegressor
from tests.helpers import assert_close, linear_data


def test_longley_equals_statsmodels():
    data = sm.datasets.longley.load()
    peer = sm.OLS(data.endog, sm.add_constant(data.exog)).fit()
    summary = MLERegressor().fit(data.exog, data.endog).summary(0.9)
    table, residuals = summary.to_frame(), peer.resid.to_numpy()
    assert list(table.index) == ["intercept", *data.exog]
    expected = np.column_stack(
        [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)]
    )
    assert_allclose(table.iloc[:, :6], expected, rtol=1e-7)
    names = ["log_likelihood", "aic", "bic", "residual_autocorrelation"]
    figures = [peer.llf, peer.aic, peer.bic, sm.tsa.acf(residuals, nlags=1)[1]]
    assert_allclose([summary.statistics[name] for name in names], figures, rtol=1e-7)


def test_bayesian_summary_names_terms_and_counts_parameters():
    X, y = linear_data(d=2)
    model = BayesianPolyRegressor(2, prior_var=0.1, noise_var=0.5).fit(X, y)
    summary = model.summary()
    assert summary.terms == ["intercept", "x0", "x1", "x0^2", "x0 x1", "x1^2"]
    assert summary.statistics["log_evidence"] == model.log_evidence_
    assert_close(summary.statistics["n_effective"], 6 - np.trace(model.coef_cov_) / 0.1)


def test_nonlinear_summary_uses_the_parameters_names():
    model = NonlinearRegressor(lambda x, level, slope: level + slope * x, [0, 0])
    data = linear_data(d=1)
    ours, linear = model.fit(*data).summary(), MLERegressor().fit(*data).summary()
    assert ours.terms == ["level", "slope"]
    assert_close(ours.columns["lower"], linear.columns["lower"])
    assert_close(ours.statistics["bic"], linear.statistics["bic"])


def test_unidentified_coefficients_are_marked():
    X, y = linear_data()
    summary = MLERegressor().fit(np.column_stack([X, 2 * X[:, 0]]), y).summary()
    assert summary.columns["identified"].tolist() == [True, False, True, True, False]
    assert "x3 *" in str(summary)
    assert "cannot identify" in summary._repr_html_()


def test_names_stay_text():
    X, y = linear_data(d=2)
    summary = MLERegressor().fit(pd.DataFrame(X, columns=["<b>&", "\x1b[2J\n"]), y).summary()
    assert "<b>" not in summary._repr_html_()
    assert "&lt;b&gt;&amp;" in summary._repr_html_()
    assert "\x1b" not in str(summary)


@pytest.mark.parametrize("n", [3000, 100_000])
def test_autocorrelation_is_reported_where_the_rows_were_at_hand(rng, n):
    X, shocks = rng.normal(size=(n, 1)), rng.normal(size=n + 1)
    y = X[:, 0] + shocks[1:] + shocks[:-1]
    reported = MLERegressor().fit(X, y).summary().statistics["residual_autocorrelation"]
    assert abs(reported - 0.5) < 0.04
    assert (
        "residual_autocorrelation" not in MLERegressor().partial_fit(X, y).summary().statistics
    )


def test_strong_autocorrelation_names_the_remedy(rng):
    X, shocks = np.arange(200.0)[:, None], rng.normal(size=201)
    assert "CorrelatedNoise" in str(MLERegressor().fit(X, shocks[1:] + shocks[:-1]).summary())
    assert "CorrelatedNoise" not in str(MLERegressor().fit(X, shocks[1:]).summary())


def test_goodness_of_fit(rng):
    (X, y), sigma = linear_data(), rng.uniform(0.3, 0.8, 40)
    peer = sm.WLS(y, sm.add_constant(X), sigma**-2).fit()
    figures = MLERegressor(noise_var=1.0).fit(X, y, sigma=sigma).summary().statistics
    names = ["r_squared", "residual_dof", "reduced_chi2", "chi2_p_value"]
    expected = [peer.rsquared, 36, peer.ssr / 36, stats.chi2(36).sf(peer.ssr)]
    assert_allclose([figures[name] for name in names], expected)
    learned = MLERegressor().fit(X, y, sigma=sigma).summary().statistics
    assert_allclose(learned["aicc"], sm.tools.eval_measures.aicc(peer.llf, 40, 5))
    assert_allclose(
        figures["aicc"], sm.tools.eval_measures.aicc(figures["log_likelihood"], 40, 4)
    )
    assert "reduced_chi2" not in learned


def test_a_derived_contrast_is_statsmodels_t_test():
    X, y = linear_data()
    peer = sm.OLS(y, sm.add_constant(X)).fit().t_test([[0, 1, -1, 0], [1, 0, 0, 5]])
    table = (
        MLERegressor()
        .fit(X, y)
        .derived(lambda b, w: {"gap": w[0] - w[1], "at 5": b + 5 * w[2]})
    )
    assert table.terms == ["gap", "at 5"]
    assert_allclose(table.to_frame().iloc[:, :6], peer.summary_frame(), rtol=1e-7)


def test_the_peak_of_a_parabola_in_raw_years(rng):
    x = np.linspace(-20, 30, 60)
    y = -0.01 * (x - 7) ** 2 + rng.normal(size=60)
    peer = sm.OLS(y, x[:, None] ** [0, 1, 2]).fit()
    _, b, a = peer.params
    gradient = np.array([0, -1 / (2 * a), b / (2 * a**2)])
    model = MLERegressor(degree=2).fit(2000 + x[:, None], np.column_stack([y, y]))
    table = model.derived(lambda _, coef: -coef[0] / (2 * coef[1]))
    assert table.terms == ["y0: value", "y1: value"]
    assert_allclose(table.columns["estimate"], 2000 - b / (2 * a))
    assert_allclose(
        table.columns["std_error"] ** 2, gradient @ peer.cov_params() @ gradient, 1e-6
    )


def test_only_contrasts_of_one_hot_levels_are_identified(rng):
    X = np.eye(3)[rng.integers(0, 3, 50)]
    model = MLERegressor().fit(X, rng.normal(size=50))
    columns = model.derived(lambda _, coef: [coef[0], coef[0] - coef[1]]).columns
    assert columns["identified"].tolist() == [False, True]
    expected = model.noise_var_ * 50 / 47 * (1 / X.sum(axis=0)[:2]).sum()
    assert_allclose(columns["std_error"] ** 2, [np.inf, expected])


def test_summary_through_wrappers_has_the_features_names(rng):
    frame = pd.DataFrame({"size": rng.uniform(1, 9, 40), "town": rng.choice(["a", "b"], 40)})
    y = np.exp(0.2 * frame["size"] + rng.normal(0, 0.1, 40))
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), ["town"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    inner = make_pipeline(StandardScaler(), "passthrough", MLERegressor())
    mapped = TransformedTargetRegressor(inner, func=np.log, inverse_func=np.exp)
    search = GridSearchCV(make_pipeline(columns, mapped), {}).fit(frame, y)
    assert pr.summary(search).terms == ["intercept", "town_b", "size"]
    unnamed = make_pipeline(columns, FunctionTransformer(np.sqrt), MLERegressor())
    assert pr.summary(unnamed.fit(frame, y), 0.9).terms == ["intercept", "x0", "x1"]
    with pytest.raises(TypeError, match="StandardScaler has no summary"):
        pr.summary(StandardScaler().fit([[0], [1]]))


@pytest.mark.parametrize("degree, offset", [(1, 1e7), (5, 0)])
def test_a_derived_prediction_keeps_its_digits(rng, degree, offset):
    X = np.linspace(1980, 2020, 41)[:, None]
    model = MLERegressor(degree=degree).fit(X, offset + rng.normal(size=41))
    table = model.derived(lambda b, coef: b + coef @ 2010.0 ** np.arange(1, degree + 1))
    assert_allclose(
        table.columns["std_error"], model.predict_dist([[2010]], sigma=0).scale, 1e-3
    )


def test_a_derived_function_may_end_near_the_fit():
    model = MLERegressor().fit(*linear_data(d=1))
    edge = model.coef_[0] - model.coef_std_[0] / 2
    table = model.derived(lambda _, coef: math.log(coef[0] - edge))
    assert_allclose(table.columns["std_error"], 2, rtol=1e-6)


@pytest.mark.parametrize("degree", [1, 4])
def test_the_overall_f_test_and_adjusted_r_squared_are_statsmodels(degree):
    X, y = linear_data(1, 50, 1, noise=3)
    peer = sm.OLS(y, X ** np.arange(degree + 1)).fit()
    figures = MLERegressor(degree=degree).fit(X + 2000, y).summary().statistics
    found = [figures[name] for name in ("f_statistic", "f_p_value", "adjusted_r_squared")]
    assert_close(found, [peer.fvalue, peer.f_pvalue, peer.rsquared_adj])


@pytest.mark.parametrize("drop", [None, "first"])
def test_a_joint_test_of_levels_compares_the_nested_fits(rng, drop):
    X = pd.DataFrame({"size": rng.normal(size=60), "town": rng.choice(list("abcd"), 60)})
    y = X["size"] + 0.7 * (X["town"] == "b") + rng.normal(size=60)
    encoder = make_column_transformer(
        (OneHotEncoder(drop=drop), ["town"]), remainder="passthrough"
    )
    summary = pr.summary(make_pipeline(encoder, MLERegressor()).fit(X, y))
    test = pickle.loads(pickle.dumps(summary)).joint_test(
        t for t in summary.terms if "town" in t
    )
    small, large = (
        sm.OLS.from_formula(f, X.assign(y=y)).fit() for f in ("y ~ size", "y ~ size + town")
    )
    assert_close([test.statistic, test.p_value, test.df[0]], large.compare_f_test(small))
    assert_close([test.df[1], summary.statistics["f_statistic"]], [55, large.fvalue])


def test_a_joint_test_under_a_known_noise_is_chi_squared():
    X, y = linear_data(noise=4)
    test = MLERegressor(noise_var=16.0).fit(X, y).summary().joint_test(["x0", "x2"])
    small, large = (sm.OLS(y, sm.add_constant(rows)).fit().ssr for rows in (X[:, [1]], X))
    assert test.df == (2, math.inf)
    assert_close(test.p_value, stats.chi2(2).sf((small - large) / 16))


def test_joint_tests_of_a_curve_and_of_one_target_among_two():
    X, y = linear_data(d=2, noise=4)
    expected = MLERegressor().fit(X, y).summary()
    curve = NonlinearRegressor(lambda x, c, a, b: c + a * x[0] + b * x[1], [0, 0, 0]).fit(X, y)
    both = MLERegressor().fit(X, np.column_stack([y[::-1], y])).summary()
    tests = curve.summary().joint_test(["a", "b"]), both.joint_test(["y1: x0", "y1: x1"])
    assert_close([test.p_value for test in tests], [expected.statistics["f_p_value"]] * 2, 6)
    assert_close(curve.summary().statistics["aicc"], expected.statistics["aicc"])
    with pytest.raises(ValueError, match="fitted apart"):
        both.joint_test(["y0: x0", "y1: x1"])


@pytest.mark.parametrize(
    "model, clusters, names, message",
    [
        (MLERegressor(), None, ["x0", "height"], r"not terms: \['height'\]"),
        (MLERegressor(), None, [], "empty"),
        (BayesianPolyRegressor(), None, ["x0"], "maximum-likelihood"),
        (MLERegressor(), np.arange(40) % 2, ["x0", "x1", "x2"], "too few rows or clusters"),
        (MLERegressor(cov_type="HC1"), np.arange(40) % 3, ["x0", "x1", "x2"], "too few"),
    ],
)
def test_a_joint_test_that_cannot_be_made_is_refused(model, clusters, names, message):
    sides = {} if clusters is None else {"clusters": clusters}
    with pytest.raises(ValueError, match=message):
        model.fit(*linear_data(), **sides).summary().joint_test(names)
