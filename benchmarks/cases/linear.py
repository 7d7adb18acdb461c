"""Fits and predictions with Gaussian noise."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn import linear_model as peers
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

import sklearn_probreg as pr

from ..harness import Job, gap
from .data import FORMS, TALL, case, drawn_shapes, regression, weights

GIVEN = {"prior_var": 1.0, "noise_var": 1.0}
RIVALS = {
    "Bayesian": (pr.BayesianPolyRegressor, peers.BayesianRidge),
    "MLE": (pr.MLERegressor, peers.LinearRegression),
    "MAP": (partial(pr.MAPRegressor, **GIVEN), peers.Ridge),
    "ARD": (partial(pr.BayesianPolyRegressor, prior_var="ard"), peers.ARDRegression),
}


def same_predictions(X):
    return lambda ours, theirs: gap(ours.predict(X[:500]), theirs.predict(X[:500]))


def off_dense_formula(X, y, model, _peer):
    """Each library learns its own prior, so ours is checked at the one that it reports."""
    X = X - X.mean(axis=0)
    pull = model.prior_var_[:, None] * X.T
    return gap(
        model.coef_, np.linalg.solve(pull @ X + model.noise_var_ * np.eye(len(pull)), pull @ y)
    )


def fit(shape, kind, form=None, weighted=False, **data):
    (ours, peer), (rows, y) = RIVALS[kind], regression(shape, **data)
    X = FORMS[form](rows) if form else rows
    sides = {"sample_weight": weights(len(y))} if weighted else {}
    return Job(
        lambda: ours().fit(X, y, **sides),
        {peer.__name__: lambda: peer().fit(X, y, **sides)},
        same_predictions(X) if kind in ("MLE", "MAP") else partial(off_dense_formula, rows, y),
        1e-4 if form == "float32" else 1e-7,
        (lambda: rows.T @ rows) if shape[0] > shape[1] and rows.size > 1e6 else None,
    )


def fit_onedal(shape, kind):
    from sklearnex import linear_model as onedal

    job, (X, y) = fit(shape, kind), regression(shape)
    peer = getattr(onedal, RIVALS[kind][1].__name__)
    job.peers = {"oneDAL": lambda: peer().fit(X, y)}
    return job


def fit_with_errors(shape):
    import statsmodels.api as sm

    X, y = regression(shape)
    design = sm.add_constant(X)
    return Job(
        lambda: pr.MLERegressor().fit(X, y).coef_std_,
        {f"OLS {m}": lambda m=m: sm.OLS(y, design).fit(m).bse[1:] for m in ("pinv", "qr")},
        gap,
    )


def fit_polynomial(shape, degree):
    X, y = regression(shape)
    X = np.tanh(X)
    peer = make_pipeline(preprocessing.PolynomialFeatures(degree), peers.Ridge())
    return Job(
        lambda: pr.BayesianPolyRegressor(degree, **GIVEN).fit(X, y),
        {"PolynomialFeatures, Ridge": lambda: peer.fit(X, y)},
        same_predictions(X),
    )


def fit_lasso(shape):
    X, y = regression(shape)
    ours = pr.MAPRegressor(prior="laplace", prior_var=2 / (0.1 * len(y)) ** 2, noise_var=1.0)
    lassos = {
        f"Lasso, precompute={p}": peers.Lasso(0.1, precompute=p, tol=1e-8)
        for p in (False, True)
    }
    calls = {name: partial(lasso.fit, X, y) for name, lasso in lassos.items()}
    return Job(partial(ours.fit, X, y), calls, same_predictions(X), 1e-5)


def fit_sparse(shape, solver):
    rng = np.random.default_rng(0)
    X = sparse.random_array(shape, density=0.01, format="csr", rng=rng)
    y = X @ rng.standard_normal(shape[1]) + rng.standard_normal(shape[0])
    return Job(
        lambda: pr.MAPRegressor(fit_intercept=False, **GIVEN).fit(X, y),
        {f"Ridge {solver}": lambda: peers.Ridge(solver=solver, fit_intercept=False).fit(X, y)},
        same_predictions(X),
        1e-7 if solver == "cholesky" else 1e-3,
    )


def fitted_pair(shape, form=None):
    """Without an intercept, and with the peer's variances, the two models are one."""
    X, y = regression((max(min(shape[0], 5000), 500), shape[1]))
    rows = regression(shape)[0]
    X, rows = (FORMS[form](X), FORMS[form](rows)) if form else (X, rows)
    peer = peers.BayesianRidge(fit_intercept=False).fit(X, y)
    variances = {"prior_var": 1 / peer.lambda_, "noise_var": 1 / peer.alpha_}
    return pr.BayesianPolyRegressor(fit_intercept=False, **variances).fit(X, y), peer, rows


def predict(shape, std, form=None):
    ours, peer, X = fitted_pair(shape, form)
    # BayesianRidge fails on a polars frame, so the conversion is part of its time.
    readable = X.to_numpy if form == "polars" else lambda: X
    return Job(
        partial(ours.predict, X, return_std=std),
        {"BayesianRidge": lambda: peer.predict(readable(), return_std=std)},
        gap,
        1e-4 if form == "float32" else 1e-7,
        None if std or form else lambda: X @ peer.coef_,
    )


def predict_interval(shape):
    import statsmodels.api as sm

    X, y = regression(shape)
    design, ours = sm.add_constant(X), pr.BayesianPolyRegressor(prior_var=np.inf).fit(X, y)
    peer = sm.OLS(y, design).fit()
    return Job(
        partial(ours.predict_interval, X),
        {"OLS": lambda: peer.get_prediction(design).conf_int(obs=True)},
        gap,
    )


def stream(shape, batch):
    X, y = regression(shape)

    def in_batches():
        model = pr.BayesianPolyRegressor()
        for start in range(0, len(y), batch):
            model.partial_fit(X[start : start + batch], y[start : start + batch])
        return model.coef_

    return Job(
        in_batches, {"one fit of ours": lambda: pr.BayesianPolyRegressor().fit(X, y).coef_}, gap
    )


def update_one_row(shape, then_predict):
    from bayesianbandits import NormalRegressor

    X, y = regression((200, shape[1]))
    ours, peer = (
        pr.BayesianPolyRegressor(fit_intercept=False, **GIVEN),
        NormalRegressor(1.0, 1.0),
    )

    def update(model):
        model.partial_fit(X[:1], y[:1])
        return model.predict(X[1:2]) if then_predict else model

    def error(*_):
        both = [model.fit(X[1:], y[1:]).partial_fit(X[:1], y[:1]) for model in (ours, peer)]
        return same_predictions(X)(*both)

    return Job(
        partial(update, ours.fit(X, y)),
        {"NormalRegressor": partial(update, peer.fit(X, y))},
        error,
    )


MID, SMALL = (300_000, 30), (200, 10)
SMALL_AND_MID = [(SMALL, 1.5), (MID, 2)]  # with their targets
CASES = [
    *(case("Bayesian fit", 30, fit, s, "Bayesian", quick=s == TALL[0]) for s in TALL),
    case("Bayesian fit", 5, fit, (20_000, 1000), "Bayesian"),
    case("Bayesian fit", 20, fit, (500, 5000), "Bayesian"),
    *(case(f"{k} fit", 2, fit, SMALL, k, quick=True) for k in RIVALS),
    *(case("MLE fit", 12, fit, s, "MLE", quick=True) for s in TALL),
    *(case("MAP fit", 3, fit, s, "MAP", quick=True) for s in TALL),
    *(
        case(f"{k} fit beside oneDAL", 1.5, fit_onedal, s, k)
        for k in ("MLE", "MAP")
        for s in TALL
    ),
    case("MAP fit beside oneDAL", 1, fit_onedal, (20_000, 1000), "MAP"),
    *(case("MAP fit", 2, fit, s, "MAP") for s in [(50, 1), (5_000_000, 1)]),
    *(case("MAP fit", 1.2, fit, s, "MAP") for s in [(10_000, 2000), (300, 2000)]),
    *(
        case(f"{k} fit", 2, fit, s, k)
        for i, k in enumerate(["Bayesian", "MLE", "MAP"])
        for s in drawn_shapes(i, 4)
    ),
    *(case(f"MAP fit, {form}", 2, fit, MID, "MAP", form, quick=True) for form in FORMS),
    case("MAP fit, pandas", 2, fit, SMALL, "MAP", "pandas"),
    case("MAP fit, weighted", 2, fit, MID, "MAP", weighted=True, quick=True),
    case("MAP fit, 8 targets", 2, fit, MID, "MAP", n_targets=8),
    *(
        case(f"MLE fit, {c}", 2, fit, MID, "MLE", columns=c)
        for c in ("ill-conditioned", "one-hot")
    ),
    case("MLE fit, near-exact", 2, fit, MID, "MLE", noise=1e-9),
    *(case("MLE fit with errors", t, fit_with_errors, s) for s, t in SMALL_AND_MID),
    case("degree 10 fit", 2, fit_polynomial, (1_000_000, 1), 10, quick=True),
    case("degree 3 fit", 2, fit_polynomial, (50_000, 10), 3),
    case("degree 3 fit", 2, fit_polynomial, (100, 1), 3),
    case("ARD fit", 15, fit, TALL[1], "ARD"),
    *(case("lasso fit", t, fit_lasso, s) for s, t in SMALL_AND_MID),
    case("sparse fit", 2, fit_sparse, (1_000_000, 1000), "cholesky"),
    case("sparse fit beside no covariance", None, fit_sparse, (1_000_000, 1000), "sparse_cg"),
    *(case("predict with std", 3, predict, s, True, quick=True) for s in TALL),
    *(
        case("predict with std", 2, predict, s, True, quick=True)
        for s in [(1, 20), *drawn_shapes(3, 2)]
    ),
    *(case(f"predict with std, {f}", 2, predict, MID, True, f) for f in FORMS),
    *(case("predict", 1, predict, s, False) for s in TALL),
    case("predict", 2, predict, (1, 20), False),
    case("predict, pandas", 2, predict, (1, 20), False, "pandas"),
    *(case("predict_interval", t, predict_interval, s) for s, t in SMALL_AND_MID),
    *(case("batches of 10,000", 0.67, stream, s, 10_000) for s in TALL),
    case("partial_fit", 1, update_one_row, (1, 20), False),
    case("partial_fit, then predict", 1.5, update_one_row, (1, 20), True),
]
