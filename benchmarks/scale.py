"""Memory, growth with the rows, and data that is larger than memory."""

import argparse
import resource
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import sklearn_probreg as pr

from .cases.data import classes, regression
from .cases.noise import fanning
from .harness import best_time, gap
from .report import machine, publish

MIB = 2**20


def extra_mib(call):
    """The peak of what a call allocates, less the arrays that it returns."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    outputs = result if isinstance(result, tuple) else [result]
    return (peak - sum(getattr(output, "nbytes", 0) for output in outputs)) / MIB


def _fit(model, data, dtype=np.float64):
    return partial(model.fit, data[0].astype(dtype), data[1])


def _predict(model, data, method, **options):
    X, y = data
    return partial(getattr(model.fit(X[:5000], y[:5000]), method), X, **options)


def _with_noise(noise, shape):
    X, y = regression(shape, noise=0)
    draws = noise.draw(np.random.default_rng(1), y.shape)
    return _fit(pr.MLERegressor(noise=noise), (X, y + draws))


def _mapped(folder, shape):
    X, y = regression(shape)
    np.save(path := Path(folder) / f"{len(y)}.npy", X)
    return partial(pr.BayesianPolyRegressor().fit, np.load(path, mmap_mode="r"), y)


def growth(folder):
    bayes, full, naive = (
        pr.BayesianPolyRegressor,
        pr.GaussianGenerativeClassifier,
        pr.GaussianNaiveBayes,
    )
    tall = {
        "Bayesian fit": lambda s: _fit(bayes(), regression(s)),
        "Bayesian fit, float32": lambda s: _fit(bayes(), regression(s), np.float32),
        "Bayesian fit, memory map": partial(_mapped, folder),
        "degree 2 fit": lambda s: _fit(bayes(2), regression(s)),
        "predict with std": lambda s: _predict(
            bayes(), regression(s), "predict", return_std=True
        ),
        "heteroscedastic fit": lambda s: _fit(pr.HeteroscedasticRegressor(), fanning(s)[:2]),
        "naive Bayes fit": lambda s: _fit(naive(), classes(s)),
        "naive Bayes predict_proba": lambda s: _predict(naive(), classes(s), "predict_proba"),
        "full fit": lambda s: _fit(full(), classes(s)),
        "full predict_proba": lambda s: _predict(full(), classes(s), "predict_proba"),
    }
    jobs = [(name, build, 2_000_000, 20) for name, build in tall.items()]
    for noise in (pr.noise.Laplace(), pr.noise.Rayleigh(), pr.noise.StudentT()):
        jobs.append((f"{type(noise).__name__} fit", partial(_with_noise, noise), 1_000_000, 10))
    rows = []
    for name, build, n, d in jobs:
        calls = build((n // 10, d)), build((n, d))
        few, many = (best_time(call, 0.5)[0] for call in calls)
        memory = (f"{extra_mib(call):.0f}" for call in calls)
        rows.append([name, f"{n:,} x {d}", f"{many / few:.1f}", *memory])
    return ["job", "size", "time / that of a tenth", "MiB at a tenth", "MiB"], rows


def _peak_resident_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB


def out_of_core(n_rows):
    coef = np.arange(1.0, 21)
    rng = da.random.default_rng(0)
    X = rng.uniform(size=(n_rows, 20), chunks=(250_000, 20))
    noise = rng.standard_normal(n_rows, chunks=250_000)
    y = X @ coef + noise
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        pr.BayesianPolyRegressor().fit(X[:1_000_000], y[:1_000_000])  # the workers' imports
        times = [time.perf_counter()]
        y.sum().compute()
        times.append(time.perf_counter())
        model = pr.BayesianPolyRegressor().fit(X, y)
        times.append(time.perf_counter())
        peak = max(client.run(_peak_resident_mib).values())
    if not (error := gap(model.coef_, coef) * coef.max()) < 6 * model.coef_std_.max():
        raise AssertionError(f"The coefficients are {error:.1e} from the true ones.")
    generating, both = np.diff(times)
    header = ["size", "GB", "seconds to generate", "seconds more to fit", "a worker's peak MiB"]
    cells = (f"{value:.0f}" for value in (X.nbytes / 1e9, generating, both - generating, peak))
    return header, [[f"{n_rows:,} x 20", *cells]]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--dask-rows", type=int, default=200_000_000)
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    print(machine(), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        # The workers go first, as they inherit this process's peak memory.
        publish("out_of_core", *out_of_core(options.dask_rows), options.out)
        publish("growth", *growth(folder), options.out)


if __name__ == "__main__":
    main()
