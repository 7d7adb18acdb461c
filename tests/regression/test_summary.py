import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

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
