"""The time to de-bias all 4,088 riboflavin genes, beside hidimstat's.

    python -m benchmarks.debiasing [--genes 300] [--threads 2]

It needs ../shared/data. hidimstat has no option to de-bias some columns only, so its own node-wise
regression is timed on evenly spaced genes and scaled up; `--genes 0` runs it whole.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import shrinkage as sh
from benchmarks.coverage import DATA


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peer_seconds(x, y, genes, threads):
    from hidimstat import DesparsifiedLasso
    from hidimstat.desparsified_lasso import _joblib_compute_residuals
    from sklearn.linear_model import Lasso, LassoCV

    if not genes:
        return seconds(lambda: DesparsifiedLasso(estimator=LassoCV(), n_jobs=threads).fit_importance(x, y))
    x = x - x.mean(axis=0)
    gram, columns = x.T @ x, np.linspace(0, x.shape[1] - 1, genes).astype(int)
    sample = seconds(lambda: [_joblib_compute_residuals(x, j, Lasso(), gram, False) for j in columns])
    # In its favour: perfect use of the threads, and no charge for its first lasso.
    return sample * x.shape[1] / genes / threads


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=300)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    table = pd.read_csv(DATA / "riboflavin.csv.gz")
    y, x = table.pop("y").to_numpy(), table.to_numpy()
    ours = min(seconds(lambda: sh.debias(x, y, threads=options.threads)) for _ in range(2))
    print(f"shrinkage: {ours:.2f} s for {x.shape[1]} genes", flush=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            theirs = peer_seconds(x, y, options.genes, options.threads)
    except ImportError:
        print("hidimstat is not installed")
        return
    scaled = f", scaled up from {options.genes} genes" * (options.genes > 0)
    print(f"hidimstat: {theirs:.1f} s{scaled}; {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main()
