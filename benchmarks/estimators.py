"""Time the six namesakes against scikit-learn's, each side at its defaults, and print a Markdown table.

python -m benchmarks.estimators [PATTERN ...]     # patterns of "data/estimator", such as "tall/*"
"""

import fnmatch
import sys
import time
import warnings

import numpy as np
from scipy import signal, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from shrinkage import sklearn as ours

# Rows, columns, and the correlation of neighbouring columns; None makes X sparse, with 1% filled.
DATA = {
    "tiny": (100, 10, 0.5),
    "small": (1_000, 100, 0.5),
    "tall": (100_000, 200, 0.5),
    "wide": (500, 5_000, 0.5),
    "correlated": (2_000, 1_000, 0.95),
    "sparse": (10_000, 2_000, None),
}
ESTIMATORS = ("Lasso", "ElasticNet", "Ridge", "LassoCV", "ElasticNetCV", "RidgeCV")
SECONDS_EACH = 0.4


def simulate(rows, columns, correlation):
    """20 true signals at most, which explain three quarters of the variance of y; y has variance 1."""
    random = np.random.default_rng(0)
    if correlation is None:
        X = sparse.random_array((rows, columns), density=0.01, format="csc", rng=random)
        X.data = 10 * random.standard_normal(X.nnz)
    else:
        X = random.standard_normal((rows, columns))
        X[:, 1:] *= np.sqrt(1 - correlation**2)
        X = np.ascontiguousarray(signal.lfilter([1], [1, -correlation], X, axis=1))
    coef, count = np.zeros(columns), min(20, columns // 2)
    coef[random.choice(columns, count, replace=False)] = random.standard_normal(count)
    y = X @ coef
    y += y.std() / np.sqrt(3) * random.standard_normal(rows)
    return X, y / y.std()


def parameters(name, X, y):
    """A single lasso fit is at a fiftieth of the alpha that zeroes it. Folds may use every core."""
    if name in ("Lasso", "ElasticNet"):
        return {"alpha": np.abs(X.T @ (y - y.mean())).max() / len(y) / 50}
    return {"n_jobs": -1} if name in ("LassoCV", "ElasticNetCV") else {}


def best_time(estimator, X, y):
    """The least time of the fits that `SECONDS_EACH` allows, and of two at least, since the first may compile."""
    times = []
    while sum(times) < SECONDS_EACH or len(times) < 2:
        start = time.perf_counter()
        estimator.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def main(patterns):
    warnings.simplefilter("ignore", ConvergenceWarning)  # scikit-learn's; the last column shows the effect
    print("| Data | Estimator | scikit-learn, ms | shrinkage, ms | Ratio | Coefficients differ by |")
    print("|---|---|--:|--:|--:|--:|")
    for data, shape in DATA.items():
        names = [
            name for name in ESTIMATORS if any(fnmatch.fnmatch(f"{data}/{name}", own) for own in patterns)
        ]
        if names:
            X, y = simulate(*shape)
        for name in names:
            pair = [getattr(home, name)(**parameters(name, X, y)) for home in (linear_model, ours)]
            for estimator in pair:
                estimator.fit(X[:100, :10], y[:100])
            theirs, mine = (best_time(estimator, X, y) for estimator in pair)
            gap = np.abs(pair[0].coef_ - pair[1].coef_).max() / np.abs(pair[1].coef_).max()
            cells = f"{1e3 * theirs:,.2f} | {1e3 * mine:,.2f} | {theirs / mine:.2f} | {gap:.0e}"
            print(f"| {data} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["*"])
