"""Correlated noise at given variances, against the dense Gaussian-process formulas."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, special, stats

import sklearn_probreg as pr
from sklearn_probreg._core.correlated.drift import Drift
from sklearn_probreg._core.correlated.fit import Evidence, Whitened, orthonormalised
from sklearn_probreg._core.correlated.kriging import Series, TimedTable
from sklearn_probreg._core.correlated.process import SerialFilter, SerialProcess
from sklearn_probreg._core.rows.sample import Sample
from tests.helpers import assert_close, seeds, with_ones

NOISE_VAR, PRIOR_VAR = 0.3, 2.0


@dataclass
class Problem:
    """Shuffled, uneven and tied times. The new ones are before, at, between and after them."""

    seed: int
    n_waves: int
    has_sigma: bool = True
    n: int = 30

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        old = rng.permutation(np.r_[2.0, 12.0, rng.uniform(2, 12, self.n - 2).round(1)])
        new = np.r_[rng.uniform(-3, 17, 10), old[:3], 2, 12, 0, 1, 14, 14, 7.01, 7.02]
        self.times = np.r_[old, new]
        self.X = rng.normal(size=(len(self.times), 2)) + np.array([3, 0])
        self.y = rng.normal(size=self.n) + old
        self.sigma = rng.uniform(0.5, 2, len(self.times)) if self.has_sigma else None
        self.process = SerialProcess(*np.exp(rng.uniform(-3, 3, 2)))
        self.drift = (
            Drift(2.0, 10.0, self.n_waves, self.seed % 2 == 0) if self.n_waves else None
        )
        self.drift_variance = np.exp(rng.uniform(0, 6)) if self.n_waves else 0.0
        self.old, self.new = slice(self.n), slice(self.n, None)

    def sigma_of(self, rows):
        return self.sigma[rows] if self.has_sigma else None

    def fit(self, estimator):
        X, sigma = self.X[self.old], self.sigma_of(self.old)
        plain = estimator.fit(X, self.y, sigma=sigma)._model
        series = Series.of(Sample(X, self.y[:, None], sigma=sigma), self.times[self.old])
        return Whitened(plain, series, self.process, self.drift).model(self.drift_variance)

    def rows(self):
        table = TimedTable(self.X[self.new], self.times[self.new])
        return Sample(table, sigma=self.sigma_of(self.new))

    def kernel(self):
        """The noise's covariance over all the rows, for a white noise of variance 1."""
        t = self.times
        out = self.process.variance * np.exp(-np.abs(t[:, None] - t) / self.process.time_scale)
        out += np.diag(self.sigma**2 if self.has_sigma else np.ones(len(t)))
        if self.drift:
            terms = self.drift.terms(t)
            out += self.drift_variance * terms.T @ terms
            for h in np.maximum([2 - t, t - 12], 0) / 10:
                near, gap = np.minimum.outer(h, h), np.abs(h[:, None] - h)
                unseen = 2 * special.zeta(2, self.n_waves + 1) / np.pi**2 * np.outer(h, h)
                out += self.drift_variance * (near**3 / 3 + gap * near**2 / 2 + unseen)
        return out

    def dense(self, design, precision, noise_var):
        """The coefficients' mean and covariance, the predictions', and the log evidence."""
        K, old, new = noise_var * self.kernel(), self.old, self.new
        inverse = np.linalg.inv(K[old, old])
        covariance = np.linalg.inv(precision + design[old].T @ inverse @ design[old])
        coef = covariance @ design[old].T @ inverse @ self.y
        residuals, gain = self.y - design[old] @ coef, K[new, old] @ inverse
        surprise = design[new] - gain @ design[old]
        spread = K[new, new] - gain @ K[old, new] + surprise @ covariance @ surprise.T
        proper = precision.diagonal() > 0
        evidence = (
            stats.multivariate_normal(cov=K[old, old]).logpdf(residuals)
            + stats.norm(0, PRIOR_VAR**0.5).logpdf(coef[proper]).sum()
            + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        )
        return coef, covariance, design[new] @ coef + gain @ residuals, spread, evidence


problems = st.builds(
    Problem, seeds, st.sampled_from([0, 1, 7, 20]), st.booleans(), st.sampled_from([4, 30])
)


@settings(max_examples=60)
@given(problems, st.booleans())
def test_posterior_and_predictions_are_the_gaussian_process(problem, intercept):
    model = problem.fit(
        pr.BayesianPolyRegressor(
            prior_var=PRIOR_VAR, noise_var=NOISE_VAR, fit_intercept=intercept
        )
    )
    used = slice(0 if intercept else 1, None)
    precision = np.diag([0, 1 / PRIOR_VAR, 1 / PRIOR_VAR][used])
    coef, covariance, mean, spread, evidence = problem.dense(
        with_ones(problem.X)[:, used], precision, NOISE_VAR
    )
    estimator = pr.BayesianPolyRegressor().fit(problem.X, problem.times)
    estimator._model = model.linear
    assert_close(np.r_[estimator.intercept_, estimator.coef_][used], coef)
    assert_close(estimator.coef_cov_, covariance[-2:, -2:])
    assert estimator.log_evidence_ == pytest.approx(evidence, rel=1e-9)
    assert_close(model.mean(problem.rows()), mean)
    assert_close(model.mean_and_std(problem.rows())[1] ** 2, spread.diagonal())
    assert_close(model.covariance(problem.rows()), spread)


@settings(max_examples=20)
@given(seeds, st.sampled_from([0, 7]))
def test_a_learned_noise_and_flat_prior_give_the_student_t_of_kriging(seed, n_waves):
    problem = Problem(seed, n_waves)
    model = problem.fit(pr.BayesianPolyRegressor(2, prior_var=np.inf))
    design = pr.PolynomialFeatures(2).fit_transform(problem.X)
    coef, _, mean, spread, _ = problem.dense(design, np.zeros((6, 6)), 1.0)
    residuals, dof = problem.y - design[problem.old] @ coef, problem.n - 6
    noise_var = residuals @ linalg.solve(problem.kernel()[:30, :30], residuals) / dof
    expected = stats.t(dof, mean, np.sqrt(noise_var * spread.diagonal()))
    assert_close(
        model.predictive(problem.rows()).logpdf(mean + 1), expected.logpdf(mean + 1), 7
    )


@pytest.mark.parametrize("n_waves", [0, 7])
@pytest.mark.parametrize("seed", range(3))
def test_draws_have_that_covariance(seed, n_waves):
    problem = Problem(seed, n_waves)
    model = problem.fit(pr.BayesianPolyRegressor(prior_var=PRIOR_VAR, noise_var=NOISE_VAR))
    precision = np.diag([0, 1 / PRIOR_VAR, 1 / PRIOR_VAR])
    _, _, mean, spread, _ = problem.dense(with_ones(problem.X), precision, NOISE_VAR)
    draws = model.draw(problem.rows(), np.random.default_rng(0), 50_000)
    white = linalg.solve_triangular(
        np.linalg.cholesky(spread), draws - mean[:, None], lower=True
    )
    assert np.abs(white.mean(axis=1)).max() < 0.02
    assert np.abs(np.cov(white) - np.eye(len(mean))).max() < 0.03


def drift_covariance(times):
    drift = Drift(0.0, 1.0, 20, has_line=True)
    return drift.terms(times).T @ drift.terms(times) + drift.outside_covariance(times)


def test_the_drift_is_an_integrated_random_walk_within_the_span():
    """Second differences over a step h have variance 2 h³ / 3, and correlation 1/4."""
    covariance = drift_covariance(np.linspace(0, 1, 5))
    of_differences = np.diff(np.diff(covariance, 2, axis=0), 2, axis=1) * 4**3
    assert np.abs(of_differences - linalg.toeplitz([2 / 3, 1 / 6, 0])).max() < 0.005


def test_the_slope_walks_from_before_the_span_to_after_it():
    """The mean slopes over two steps h, a distance d apart, differ with variance d - h / 3."""
    change = np.array([1, -1, -1, 1]) / 0.1
    variance = change @ drift_covariance(np.array([-0.3, -0.2, 1.5, 1.6])) @ change
    assert variance == pytest.approx(1.8 - 0.1 / 3, rel=1e-3)


@pytest.mark.parametrize("noise_var", [None, NOISE_VAR])
def test_the_search_ranks_processes_as_the_dense_evidence_does(noise_var):
    problem, ours, dense = Problem(5, 0), [], []
    design, order = with_ones(problem.X), np.argsort(problem.times[:30])
    columns = orthonormalised(np.column_stack([design[:30], problem.y])[order].T, 0)
    for variance, time_scale in [(0.1, 0.2), (3, 0.5), (40, 9)]:
        problem.process = SerialProcess(variance, time_scale)
        whitening = SerialFilter(
            problem.process, np.diff(problem.times[order]), problem.sigma[order] ** 2
        )
        value, _ = Evidence(0, 27, noise_var, 1.0)(whitening.whiten(columns))
        ours.append(value - whitening.log_determinant(np.ones(30)))
        scale = noise_var or problem.fit(pr.MLERegressor()).noise_var
        dense.append(problem.dense(design, np.zeros((3, 3)), scale)[-1])
    assert_close(np.diff(ours), np.diff(dense))
