"""The classifiers and the density.

Our default fit is the one that is timed. Its answer is checked without shrinkage, where
it is the peer's model.
"""

from functools import partial

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import sklearn_probreg as pr

from ..harness import Job, gap
from .data import FORMS, TALL, case, classes, drawn_shapes, weights

RIVALS = {
    "naive Bayes": (pr.GaussianNaiveBayes(), {"GaussianNB": GaussianNB(var_smoothing=0)}),
    "full": (
        pr.GaussianGenerativeClassifier(),
        {f"QDA {s}": QDA(solver=s) for s in ("svd", "eigen")},
    ),
    "tied": (
        pr.GaussianGenerativeClassifier(covariance="tied"),
        {f"LDA {s}": LDA(solver=s) for s in ("lsqr", "eigen")},
    ),
}


def fit(shape, kind, n_classes=10, form=None, strings=False, weighted=False):
    (ours, peers), (rows, y) = RIVALS[kind], classes(shape, n_classes)
    X = FORMS[form](rows) if form else rows
    y = np.array([f"class {k}" for k in range(n_classes)], dtype=object)[y] if strings else y
    sides = {"sample_weight": weights(len(y))} if weighted else {}
    plain = clone(ours).set_params(shrinkage=0).fit(X, y, **sides).predict_proba(X[:200])
    floor = (
        (lambda: np.ones(len(y)) @ rows) if kind == "naive Bayes" else (lambda: rows.T @ rows)
    )
    return Job(
        partial(clone(ours).fit, X, y, **sides),
        {name: partial(clone(peer).fit, X, y, **sides) for name, peer in peers.items()},
        lambda _, theirs: gap(plain, theirs.predict_proba(X[:200])),
        1e-3 if form == "float32" else 1e-7,
        floor if rows.size > 1e6 else None,
    )


def predict(shape, kind, n_classes=10, method="predict_proba"):
    (ours, peers), X = RIVALS[kind], classes(shape, n_classes)[0]
    train = classes((n_classes * (5 * shape[1] + 20), shape[1]), n_classes)
    return Job(
        partial(getattr(clone(ours).set_params(shrinkage=0).fit(*train), method), X),
        {name: partial(getattr(clone(p).fit(*train), method), X) for name, p in peers.items()},
        gap,
    )


def with_gaps(shape, kind, method):
    """No peer marginalises, so the rival imputes, and only the accuracies can agree."""
    (ours, peers), (X, y) = RIVALS[kind], classes(shape)
    X[np.random.default_rng(1).random(shape) < 0.05] = np.nan
    name, peer = list(peers.items())[-1]
    ours, peer = clone(ours).fit(X, y), make_pipeline(SimpleImputer(), clone(peer)).fit(X, y)
    arguments = (X, y) if method == "fit" else (X,)
    return Job(
        partial(getattr(ours, method), *arguments),
        {f"SimpleImputer, {name}": partial(getattr(peer, method), *arguments)},
        lambda *_: peer.score(X, y) - ours.score(X, y),
        1e-3,
    )


def density(shape, method):
    X = classes(shape)[0]
    ours, peer = pr.GaussianDensity(shrinkage=0).fit(X), EmpiricalCovariance().fit(X)
    frozen = stats.multivariate_normal(peer.location_, peer.covariance_)
    if method == "fit":
        calls = {"EmpiricalCovariance": lambda: peer.fit(X).covariance_}
        return Job(lambda: ours.fit(X).covariance_, calls, gap, floor=lambda: X.T @ X)
    return Job(
        partial(ours.score_samples, X), {"multivariate_normal": partial(frozen.logpdf, X)}, gap
    )


def generic(shape):
    X, y = classes(shape)
    ours = pr.GenerativeClassifier(pr.GaussianDensity(shrinkage=0))
    calls = {"QDA eigen": lambda: QDA(solver="eigen").fit(X, y).predict_proba(X)}
    return Job(lambda: ours.fit(X, y).predict_proba(X), calls, gap)


MID = (300_000, 30)
CASES = [
    *(
        case(f"{k} fit", 4 + (k == "naive Bayes"), fit, s, k, quick=s == TALL[0])
        for k in RIVALS
        for s in TALL
    ),
    *(
        case(f"{k} predict_proba", target, predict, s, k, quick=s == TALL[0] and k != "full")
        for k, target in zip(RIVALS, (15, 6, 2))
        for s in TALL
    ),
    *(case(f"{k} fit", 2, fit, (150, 4), k, 3, quick=True) for k in RIVALS),
    *(case(f"{k} predict_proba", 2, predict, (1, 4), k, 3, quick=True) for k in RIVALS),
    *(
        case(f"{k} fit, {n} classes", 2, fit, (100_000, 20), k, n)
        for k in RIVALS
        for n in (2, 500)
    ),
    *(
        case(f"{k} predict_proba, {n} classes", 2, predict, (30_000, 20), k, n)
        for k in RIVALS
        for n in (2, 500)
    ),
    *(
        case(f"{k} fit, 3 classes", 2, fit, s, k, 3)
        for i, k in enumerate(RIVALS)
        for s in drawn_shapes(10 + i, 2, 300)
    ),
    *(case(f"{k} predict", 2, predict, MID, k, method="predict") for k in RIVALS),
    *(
        case(f"naive Bayes fit, {form}", 2, fit, MID, "naive Bayes", form=form)
        for form in FORMS
    ),
    case("naive Bayes fit, string labels", 2, fit, MID, "naive Bayes", strings=True),
    case("naive Bayes fit, weighted", 2, fit, MID, "naive Bayes", weighted=True),
    *(
        case(f"{k} {method}, 5% missing", None, with_gaps, (100_000, 20), k, method)
        for k in ("naive Bayes", "full")
        for method in ("fit", "predict_proba")
    ),
    *(
        case(f"density {method}", 2, density, MID, method)
        for method in ("fit", "score_samples")
    ),
    case("generic classifier fit and predict_proba", 2, generic, (100_000, 20)),
]
