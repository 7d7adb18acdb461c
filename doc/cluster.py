"""A fit on a local Dask cluster."""

import dask.array as da
from dask.distributed import Client, LocalCluster, progress

from sklearn_probreg import BayesianPolyRegressor

if __name__ == "__main__":
    rng = da.random.default_rng(0)
    X = rng.standard_normal((4_000_000, 5), chunks=(250_000, 5))
    y = X.sum(axis=1) + rng.standard_normal(4_000_000, chunks=250_000)

    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster) as client:
        print("dashboard:", client.dashboard_link)
        model = BayesianPolyRegressor().fit(X, y)
        error = client.compute(((model.predict(X) - y) ** 2).mean())
        progress(error)
        print(f"\nmean squared error: {error.result():.2f}")
