"""The time to de-bias all 4,088 riboflavin genes, beside hidimstat's, and a large panel, beside pyfixest's.

    python -m benchmarks.debiasing [--genes 300] [--threads 2] [--firms 50000]

The genes need ../shared/data. hidimstat has no option to de-bias some columns only, so its own node-wise
regression is timed on evenly spaced genes and scaled up; `--genes 0` runs it whole. A missing peer is skipped.
"""

import argparse
import contextlib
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


def time_genes(genes, threads):
    table = pd.read_csv(DATA / "riboflavin.csv.gz")
    y, x = table.pop("y").to_numpy(), table.to_numpy()
    ours = min(seconds(lambda: sh.debias(x, y, threads=threads)) for _ in range(2))
    result = sh.debias(x, y)
    print(
        f"shrinkage: {ours:.2f} s for {x.shape[1]} genes; z-scores of sd {np.std(result.estimate / result.se):.2f}"
    )
    with contextlib.suppress(ImportError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = peer_seconds(x, y, genes, threads)
        print(f"hidimstat: {theirs:.1f} s" + (f", scaled up from {genes} genes" if genes else ""))


def time_panel(firms, threads):
    """Five columns and the effects of firms and of 25 years, a fifth of which each firm lacks."""
    random = np.random.default_rng(0)
    firm, year = np.divmod(np.flatnonzero(random.random(25 * firms) < 0.8), 25)
    level = random.normal(size=firms)[firm] + random.normal(size=25)[year]
    table = pd.DataFrame(random.normal(size=(len(firm), 5)) + level[:, None], columns=list("abcde"))
    table = table.assign(firm=firm, year=year, y=0.5 * table.a + level + random.normal(size=len(firm)))
    options = {
        "columns": list("abcde"),
        "categorical": ["firm", "year"],
        "groups": "firm",
        "threads": threads,
    }
    fits = {
        "shrinkage": lambda: sh.debias(table, "y", **options).se[0],
        "shrinkage, CR1": lambda: sh.debias(table, "y", jackknife=False, **options).se[0],
    }
    with contextlib.suppress(ImportError):
        from pyfixest import feols

        fits["pyfixest, CR1"] = lambda: (
            feols("y ~ a+b+c+d+e | firm+year", table, {"CRV1": "firm"}).se().iloc[0]
        )
    for name, fit in fits.items():
        se = fit()
        print(
            f"{name}: {seconds(fit):.2f} s for {len(table):,} rows of {firms:,} firms; se {se:.8f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--genes", type=int, default=300)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--firms", type=int, default=50_000)
    options = parser.parse_args()
    if DATA.exists():
        time_genes(options.genes, options.threads)
    time_panel(options.firms, options.threads)


if __name__ == "__main__":
    main()
