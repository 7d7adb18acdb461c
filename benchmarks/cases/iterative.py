"""Other noise, and nonlinear models."""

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
    if columns == "white":  # on the others it stalls short of six digits
        calls["minimize L-BFGS-B"] = partial(minimize, "L-BFGS-B", gtol=1e-8, ftol=1e-15)
    return Job(
        lambda: pr.MLERegressor(noise=noise).fit(X, y),
        calls,
        lambda ours, theirs: gap([ours.intercept_, *ours.coef_], theirs[:-1]),
        1e-6,
    )


def peak(x, level, height, center, width):
    return level + height * np.exp(-(((x - center) / width) ** 2))


def fit_nonlinear(shape, peer):
    x, start = np.linspace(0, 10, shape[0]), [0.5, 2, 4, 1]
    y = peak(x, 1, 3, 5, 1.5) + np.random.default_rng(0).normal(0, 0.1, len(x))
    tight = {"ftol": 1e-12, "xtol": 1e-12}
    calls = {
        "curve_fit": lambda: optimize.curve_fit(peak, x, y, start, **tight)[0],
        "least_squares": lambda: (
            optimize.least_squares(lambda p: peak(x, *p) - y, start, **tight).x
        ),
    }
    return Job(
        lambda: pr.NonlinearRegressor(peak, start).fit(x[:, None], y).params_,
        {peer: calls[peer]},
        gap,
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
            5,
            fit_smooth,
            shape,
            noise,
            columns,
            quick=shape[0] < 1e6,
        )
        for noise in ("rayleigh", "student_t")
        for columns in ("white", "mixed units")
        for shape in [(100_000, 10), (1_000_000, 10)]
    ),
    *(
        case(f"nonlinear fit beside {peer}", None, fit_nonlinear, (n, 1), peer, quick=True)
        for peer in ("curve_fit", "least_squares")
        for n in (200, 100_000)
    ),
]
