"""Linear fits with non-Gaussian noise."""

from contextlib import redirect_stdout
from functools import partial

import numpy as np
from scipy import optimize
from sklearn.linear_model import QuantileRegressor

import sklearn_probreg as pr

from ..harness import Job, gap
from .data import case, regression


def fit_laplace(shape, peer):
    X, y = regression(shape, noise=0)
    y += np.random.default_rng(1).laplace(size=len(y))
    if peer == "QuantReg":
        import statsmodels.api as sm

        design = sm.add_constant(X)
        calls, inputs = {peer: lambda: sm.QuantReg(y, design).fit()}, design
    else:
        models = [QuantileRegressor(alpha=0, solver=s) for s in ("highs-ds", "highs-ipm")]
        calls, inputs = {f"{peer} {m.solver}": partial(m.fit, X, y) for m in models}, X

    def excess(ours, theirs):
        return np.abs(y - ours.predict(X)).sum() / np.abs(y - theirs.predict(inputs)).sum() - 1

    return Job(lambda: pr.MLERegressor(noise="laplace").fit(X, y), calls, excess, 1e-9)


def _student_t(z):
    return 2.5 * np.log1p(z * z / 4), 5 * z / (4 + z * z)


def _rayleigh(z):
    """Continued below a tiny residual by its tangent, so that a line search can return."""
    inside = np.maximum(z, 1e-4)
    return z * z / 2 - np.log(inside) - (z - inside) / inside, z - 1 / inside


def fit_smooth(shape, noise, columns):
    X, y = regression(shape, noise=0, columns=columns)
    rng = np.random.default_rng(1)
    loss = {"rayleigh": _rayleigh, "student_t": _student_t}[noise]
    y += rng.rayleigh(size=len(y)) if noise == "rayleigh" else rng.standard_t(4, len(y))
    design = np.column_stack([np.ones(len(y)), X])

    def objective(p):
        z = (y - design @ p[:-1]) * np.exp(-p[-1])
        values, slopes = loss(z)
        gradient = np.append(-(slopes @ design) * np.exp(-p[-1]), len(y) - slopes @ z)
        return values.mean() + p[-1], gradient / len(y)

    def minimize(method, **options):
        start = np.linalg.solve(design.T @ design, design.T @ y)
        start[0] += ((y - design @ start).min() - 0.1) * (noise == "rayleigh")
        return optimize.minimize(
            objective, [*start, 0], jac=True, method=method, options=options
        ).x

    calls = {"minimize BFGS": partial(minimize, "BFGS", gtol=1e-8)}
    if columns == "uncorrelated":  # on the others it stalls short of six digits
        calls["minimize L-BFGS-B"] = partial(minimize, "L-BFGS-B", gtol=1e-8, ftol=1e-15)
    return Job(
        lambda: pr.MLERegressor(noise=noise).fit(X, y),
        calls,
        lambda ours, theirs: gap([ours.intercept_, *ours.coef_], theirs[:-1]),
        1e-6,
    )


def fit_learned_df(shape):
    from statsmodels.miscmodels.tmodel import TLinearModel

    X, y = regression(shape, noise=0)
    y += np.random.default_rng(1).standard_t(4, len(y))
    design = np.column_stack([np.ones(len(y)), X])

    def fit_tlinear():
        with redirect_stdout(None):
            return TLinearModel(y, design).fit(method="bfgs", disp=False)

    return Job(
        lambda: pr.MLERegressor(noise=pr.noise.StudentT("auto")).fit(X, y),
        {"TLinearModel": fit_tlinear},
        lambda ours, theirs: theirs.llf - ours.log_likelihood_,
        1e-3,
    )


CASES = [
    *(
        case("Laplace fit", 15, fit_laplace, s, "QuantReg")
        for s in [(100_000, 20), (1_000_000, 10)]
    ),
    case("Laplace fit", 50, fit_laplace, (5000, 10), "QuantileRegressor", quick=True),
    case("Laplace fit", 2, fit_laplace, (200, 3), "QuantReg"),
    *(
        case(
            f"{noise} fit, {columns}",
            3 if (noise, columns) == ("student_t", "uncorrelated") else 5,
            fit_smooth,
            shape,
            noise,
            columns,
            quick=shape[0] < 1e6,
        )
        for noise in ("rayleigh", "student_t")
        for columns in ("uncorrelated", "mixed units")
        for shape in [(100_000, 10), (1_000_000, 10)]
    ),
    *(
        case("student_t fit, df learned", 2, fit_learned_df, s)
        for s in [(500, 3), (50_000, 10)]
    ),
]
