"""The classifiers and the density.

Our default fit is the one that is timed. Its answer is checked without shrinkage, where
it is the peer's model.
"""

from functools import partial

import numpy as np
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.covariance import EmpiricalCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.naive_bayes import BernoulliNB, GaussianNB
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
    """Ours is timed with its calibration, and the textbook model's answers must agree."""
    (ours, peers), X = RIVALS[kind], classes(shape, n_classes)[0]
    train = classes((n_classes * (5 * shape[1] + 20), shape[1]), n_classes)
    plain = getattr(clone(ours).set_params(shrinkage=0).fit(*train), method)(X)
    return Job(
        partial(getattr(clone(ours).fit(*train), method), X),
        {name: partial(getattr(clone(p).fit(*train), method), X) for name, p in peers.items()},
        lambda _, theirs: gap(plain, theirs),
    )


def calibrated_fit(shape, kind):
    """The peer's model inside CalibratedClassifierCV, which does the same job."""
    (ours, peers), (X, y) = RIVALS[kind], classes(shape, 2)
    wrapped = {
        f"calibrated {name}": CalibratedClassifierCV(peer) for name, peer in peers.items()
    }
    return Job(
        partial(clone(ours).fit, X, y),
        {name: partial(peer.fit, X, y) for name, peer in wrapped.items()},
        lambda ours, theirs: theirs.score(X, y) - ours.score(X, y),
        0.05,
    )


def with_gaps(shape, kind, method, imputer=SimpleImputer):
    """No peer marginalises, so the rival imputes, and only the accuracies can agree."""
    (ours, peers), (X, y) = RIVALS[kind], classes(shape)
    X[np.random.default_rng(1).random(shape) < 0.05] = np.nan
    name, peer = list(peers.items())[-1]
    ours, peer = clone(ours).fit(X, y), make_pipeline(imputer(), clone(peer)).fit(X, y)
    arguments = (X, y) if method == "fit" else (X,)
    return Job(
        partial(getattr(ours, method), *arguments),
        {f"{imputer.__name__}, {name}": partial(getattr(peer, method), *arguments)},
        lambda *_: peer.score(X, y) - ours.score(X, y),
        1e-3,
    )


def one_hot(shape, form, n_classes=10):
    """Ten numeric columns, and categories of ten levels whose shares depend on the class."""
    rng, (numbers, y) = np.random.default_rng(2), classes((shape[0], 10), n_classes)
    favourites = rng.integers(0, 10, (n_classes, shape[1] // 10 - 1))[y]
    levels = np.where(
        rng.random(favourites.shape) < 0.3, favourites, rng.integers(0, 10, favourites.shape)
    )
    X = np.column_stack([numbers, np.eye(10)[levels].reshape(len(y), -1)])
    return sparse.csr_array(X) if form == "sparse" else X, X, y


def mixed(shape, kind, form, method):
    """The rivals take flags as Gaussian, and dense, so only the accuracies can agree."""
    X, as_dense, y = one_hot(shape, form)
    name, peer = {
        "naive Bayes": ("GaussianNB", GaussianNB()),
        "full": ("QDA eigen", QDA(solver="eigen", shrinkage=0.01)),
        "tied": ("LDA lsqr", LDA(solver="lsqr")),
    }[kind]
    ours, peer = clone(RIVALS[kind][0]).fit(X, y), peer.fit(as_dense, y)
    sides = (y,) if method == "fit" else ()
    return Job(
        partial(getattr(ours, method), X, *sides),
        {name: lambda: getattr(peer, method)(X.toarray() if form == "sparse" else X, *sides)},
        lambda *_: peer.score(as_dense, y) - ours.score(X, y),
        1e-2,
    )


def words(shape, method):
    """Sparse flags alone. BernoulliNB does less: it takes its smoothing as given."""
    rng, y = np.random.default_rng(0), np.arange(shape[0]) % 10
    ranks = (shape[1] ** rng.random((shape[0], 50))).astype(int)
    ranks[:, :5] = (ranks[:, :5] + 100 * y[:, None]) % shape[1]
    cells = np.arange(shape[0]).repeat(50), ranks.ravel()
    X = sparse.csr_array((np.ones(ranks.size), cells), shape=shape).sign()
    ours, peer = pr.GaussianNaiveBayes().fit(X, y), BernoulliNB().fit(X, y)
    arguments = (X, y) if method == "fit" else (X,)

    def held_out(model):
        return clone(model).fit(X[5000:], y[5000:]).score(X[:5000], y[:5000])

    return Job(
        partial(getattr(ours, method), *arguments),
        {"BernoulliNB (fixed smoothing)": partial(getattr(peer, method), *arguments)},
        lambda *_: held_out(peer) - held_out(ours),
        1e-2,
    )


def heavy_tails(shape, kind):
    X, y = classes(shape)
    ours = clone(RIVALS[kind][0]).set_params(df=5, calibrate=False).fit(X, y)
    if kind == "naive Bayes":
        name, each = "t", map(partial(stats.t, 5), ours.means_, np.sqrt(ours.variances_))
    else:
        name = "multivariate_t"
        each = map(partial(stats.multivariate_t, df=5), ours.means_, ours.covariances_)
    densities = list(each)

    def by_scipy():
        logs = np.transpose([d.logpdf(X).reshape(len(X), -1).sum(axis=1) for d in densities])
        return special.softmax(logs + np.log(ours.class_prior_), axis=1)

    return Job(partial(ours.predict_proba, X), {f"{name}, softmax": by_scipy}, gap)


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
    *(case(f"{k} fit", 3, fit, s, k, quick=s == TALL[0]) for k in RIVALS for s in TALL),
    *(
        case(f"{k} predict_proba", target, predict, s, k, quick=s == TALL[0] and k != "full")
        for k, target in zip(RIVALS, (3, 3, 2))
        for s in TALL
    ),
    *(case(f"{k} fit", 5, calibrated_fit, (200, 5), k, quick=True) for k in RIVALS),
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
    case(
        "full fit by EM, 5% missing",
        5,
        with_gaps,
        (100_000, 20),
        "full",
        "fit",
        IterativeImputer,
    ),
    *(
        case(f"{k} {method}, one-hot, {form}", 2, mixed, (100_000, 100), k, form, method)
        for k in RIVALS
        for form in ("dense", "sparse")
        for method in ("fit", "predict_proba")
    ),
    *(
        case(f"naive Bayes {method}, sparse flags", None, words, (100_000, 50_000), method)
        for method in ("fit", "predict_proba")
    ),
    *(case(f"{k} predict_proba, df=5", 2, heavy_tails, (100_000, 20), k) for k in RIVALS),
    *(
        case(f"density {method}", 2, density, MID, method)
        for method in ("fit", "score_samples")
    ),
    case("generic classifier fit and predict_proba", 2, generic, (100_000, 20)),
]
