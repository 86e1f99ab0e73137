"""Time `shrinkage.lars` beside scikit-learn's `lars_path`, each down to lambda 0.

python -m benchmarks.lars
"""

import timeit

import numpy as np
from sklearn.linear_model import lars_path

import shrinkage as sh
from benchmarks.race.cases import Case, simulate
from benchmarks.referee import kkt

CASES = [Case("small", 442, 10), Case("wide", 300, 10_000), Case("correlated", 2_000, 500, 0.95)]


def seconds(call):
    call()
    return min(timeit.repeat(call, number=1, repeat=3))


def race(case):
    X, y = simulate(case)
    columns, y = np.asfortranarray(X), y - y.mean()
    path, ours = sh.lars(X, y), seconds(lambda: sh.lars(X, y))
    options = {"method": "lasso", "max_iter": 100_000}
    grams = [None, "auto"] if case.n > case.p else [None]
    theirs = min(seconds(lambda gram=gram: lars_path(columns, y, Gram=gram, **options)) for gram in grams)
    shape = f"{case.n:,} x {case.p:,}"
    print(
        f"| {case.name}, {shape} | {len(path)} | {kkt(X, y, path).max():.0e} "
        f"| {ours:.4f} | {theirs:.4f} | {theirs / ours:.1f} |"
    )


if __name__ == "__main__":
    print("| Data | Knots | kkt | shrinkage, s | scikit-learn, s | Ratio |\n|---|---|---|---|---|---|")
    for case in CASES:
        race(case)
