import numpy as np
import pytest
from sklearn.utils import estimator_checks as checks

import sklearn_probreg as pr
from sklearn_probreg.noise import Laplace
from tests.helpers import Ramp

NOISES = ["gaussian", "laplace", "rayleigh", "student_t"]
TRANSFORMERS = [
    pr.PolynomialFeatures(),
    pr.PolynomialFeatures((2, 3), interaction_only=True, order="F"),
    pr.PolynomialFeatures(3, basis="legendre", include_bias=False),
    pr.FourierFeatures(),
    pr.FourierFeatures(2, period=7.0, kind="cos", include_bias=True),
]
ESTIMATORS = [
    *(pr.MLERegressor(noise=noise) for noise in NOISES),
    pr.MLERegressor(noise_var=2.0, fit_intercept=False),
    pr.MLERegressor(noise=Laplace(0.4)),
    pr.MLERegressor(degree=2, cov_type="robust", plug_in=True),
    *(pr.MAPRegressor(noise=n, prior=p) for n in NOISES for p in ("gaussian", "laplace")),
    pr.MAPRegressor(prior_var=3.0, prior_mean=0.1, noise_var=0.5),
    pr.BayesianPolyRegressor(),
    pr.BayesianPolyRegressor(2, prior_var=1.0, noise_var=0.5),
    pr.BayesianPolyRegressor(prior_var="isotropic", fit_intercept=False),
    pr.BayesianPolyRegressor(prior_var="ard"),
    pr.BayesianPolyRegressor(prior_var=np.inf),
    pr.BayesianPolyRegressorCV(),
    pr.BayesianPolyRegressorCV((0, 1), average=True),
    pr.BayesianPolyRegressorCV((0, 1, 2), prior_vars=("auto", 1.0), criterion="neg_crps"),
    pr.BayesianPolyRegressorCV(prior_vars=(0.1, 1.0), criterion="log_likelihood", cv=3),
    *(pr.NonlinearRegressor(Ramp(), [0.0, 1.0], noise=noise) for noise in NOISES),
    *(pr.GaussianGenerativeClassifier(covariance=c) for c in ("full", "tied", "diag")),
    pr.GaussianGenerativeClassifier(shrinkage=0.2),
    pr.GaussianGenerativeClassifier(df=5),
    pr.GaussianGenerativeClassifier(covariance="tied", calibrate=False, priors="balanced"),
    pr.GaussianNaiveBayes(),
    pr.GaussianNaiveBayes(df=5),
    pr.GaussianNaiveBayes(shrinkage=0.1),
    pr.GaussianDensity(),
    pr.GaussianDensity(covariance="diag", shrinkage=0),
    pr.GenerativeClassifier(pr.GaussianDensity()),
    *TRANSFORMERS,
]


@checks.parametrize_with_checks(ESTIMATORS)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names(estimator):
    checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "transformer", [*TRANSFORMERS, pr.GaussianGenerativeClassifier(covariance="tied")], ids=repr
)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_names_and_output(transformer, check):
    check(type(transformer).__name__, transformer)
