"""Advice and a solution for rows that worker processes hold: `python examples/dask_cluster.py`."""

import dask.array as da
import numpy as np
from distributed import Client

import stepsize

if __name__ == "__main__":
    with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
        rng = da.random.default_rng(0)
        X = rng.standard_normal((1_000_000, 20), chunks=(100_000, 20)) / np.arange(1, 21)
        y = X @ np.ones(20) + rng.standard_normal(1_000_000, chunks=100_000)

        print(stepsize.dask.profile(X, y).advise(epochs=1, batch=32))
        print(stepsize.dask.solve(X, y).coef.round(2))
