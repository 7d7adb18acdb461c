"""Data, and dense textbook formulas to test against."""

from dataclasses import dataclass

import mpmath
import numpy as np
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import is_regressor

import sklearn_probreg as pr

seeds = st.integers(0, 2**32 - 1)
NOISES = ["gaussian", "laplace", "rayleigh", "student_t"]
STREAMING = [
    pr.MLERegressor(),
    pr.MAPRegressor(prior="laplace"),
    pr.BayesianPolyRegressor(2),
    pr.BayesianPolyRegressor(prior_var=2.0, noise_var=0.3, fit_intercept=False),
    pr.GaussianNaiveBayes(),
    pr.GaussianGenerativeClassifier(),
    pr.GaussianGenerativeClassifier(covariance="tied"),
    pr.GaussianDensity(),
]


@dataclass(frozen=True)
class Ramp:
    """A nonlinear model of any number of columns."""

    def __call__(self, x, level, slope):
        return level + np.sinh(slope) * np.atleast_2d(x).mean(axis=0)


def assert_close(actual, expected, digits=8):
    """To this many digits of the largest value, and at most three fewer of each one's own.

    Only an error as small as the rounding of the largest value is always allowed.
    """
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    sizes = np.abs(expected)
    largest = sizes.max(initial=0)
    allowed = 10.0**-digits * np.minimum(largest, 1e3 * sizes)
    allowed = np.maximum(allowed, min(10.0**-digits, 1e-13) * largest)
    errors = np.where(actual == expected, 0, np.abs(actual - expected))
    wrong = ~(errors <= allowed)
    assert not wrong.any(), f"{np.asarray(actual)[wrong]} should be {expected[wrong]}"


def linear_data(seed=0, n=40, d=3, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=d)
    return X, X @ rng.normal(size=d) + 2 + noise * rng.normal(size=n)


def class_data(seed=0, n=90, d=3, k=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % k)
    mixes = np.eye(d) + 0.3 * rng.normal(size=(k, d, d))
    X = np.einsum("ni,nij->nj", rng.normal(size=(n, d)), mixes[y])
    return X + 1.5 * rng.normal(size=(k, d))[y], y


def data_for(model, seed=0, n=60):
    return (linear_data if is_regressor(model) else class_data)(seed, n)


def outputs(model, X):
    """What the model says about these rows, uncertainty included."""
    if is_regressor(model):
        return np.stack(model.predict(X, return_std=True), axis=1)
    return model.score_samples(X) if hasattr(model, "score_samples") else model.transform(X)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def dense_posterior(X, y, prior_cov, prior_mean, noise_vars, intercept):
    """Mean and covariance of `[intercept, coef]`, or of `coef`, and the log evidence."""
    noise_vars = noise_vars + np.zeros(len(y))
    marginal = np.diag(noise_vars) + X @ prior_cov @ X.T
    residual, precision = y - X @ prior_mean, np.linalg.inv(prior_cov)
    evidence = stats.multivariate_normal(cov=marginal).logpdf(residual)
    if intercept:
        pull = np.linalg.solve(marginal, np.ones(len(y)))
        evidence += ((pull @ residual) ** 2 / pull.sum() + np.log(2 * np.pi / pull.sum())) / 2
        X, precision, prior_mean = with_ones(X), np.pad(precision, (1, 0)), np.r_[0, prior_mean]
    covariance = np.linalg.inv(precision + X.T / noise_vars @ X)
    return covariance @ (precision @ prior_mean + X.T @ (y / noise_vars)), covariance, evidence


def exact_polynomial_posterior(x, y, degree, prior_var, noise_var, x_new):
    """Coefficients, predictions and their variances on raw monomials, to 150 digits."""
    with mpmath.workdps(150):

        def terms(values):
            return mpmath.matrix(
                [[mpmath.mpf(v) ** k for k in range(degree + 1)] for v in values]
            )

        design, new = terms(x), terms(x_new)
        precision = mpmath.diag([0] + [1 / mpmath.mpf(prior_var)] * degree)
        covariance = (design.T * design / noise_var + precision) ** -1
        mean = covariance * (design.T * mpmath.matrix(y.tolist())) / noise_var
        spread = new * covariance * new.T
        variances = [spread[i, i] + noise_var for i in range(len(x_new))]
        return [np.array(list(part), dtype=float) for part in (mean, new * mean, variances)]


def scipy_joint(model, X, columns=slice(None)):
    """`log p(x, y)` under a fitted Gaussian classifier, on these columns alone."""
    densities = [
        stats.multivariate_normal(mean[columns], cov[columns][:, columns]).logpdf(X[:, columns])
        for mean, cov in zip(model.means_, model.covariances_)
    ]
    return np.column_stack(densities) + np.log(model.class_prior_)
