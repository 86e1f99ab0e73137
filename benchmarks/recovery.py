"""Support recovery and bias as n grows, and subset selection beside exhaustive search.

python -m benchmarks.recovery [REPEATS]

Three of 20 columns matter. In the "proxy" design a fourth is correlated 0.6 with each of two of them, which
breaks the irrepresentable condition (0.6 + 0.6 > 1; Zhao and Yu 2006): the chance that any lambda gives
the lasso the true support then stays low, however large n is.
"""

import sys
from itertools import combinations

import numpy as np

import shrinkage as sh

TRUTH = np.r_[1.0, 1.0, 0.5, np.zeros(17)]
METHODS = {
    "lasso": {},
    "relaxed lasso": {"relax": True},
    "adaptive lasso": {"penalty": "adaptive_lasso"},
    "SCAD": {"penalty": "scad"},
    "MCP": {"penalty": "mcp"},
    "L0": {"penalty": "l0"},
}
SIZES = (100, 1_000, 10_000)


def draw(design, n, rng):
    X = rng.standard_normal((n, len(TRUTH)))
    if design == "proxy":
        X[:, 3] = 0.6 * (X[:, 0] + X[:, 1]) + np.sqrt(1 - 0.72) * X[:, 3]
    return X, X @ TRUTH + rng.standard_normal(n)


def judge(X, y, options):
    """Whether BIC's model has the true support, whether any has, and BIC's scaled error in a coefficient."""
    path, n = sh.fit(X, y, **options), len(y)
    exact = ((path.coefs != 0) == (TRUTH != 0)).all(axis=1)
    chosen = np.argmin(n * np.log(path.deviance) + np.log(n) * path.n_nonzero)
    return exact[chosen], exact.any(), np.sqrt(n) * (path.coefs[chosen, 0] - TRUTH[0])


def recovery(repeats):
    print("Each cell: % exact at BIC's lambda (% exact at some lambda), and the bias in standard errors.\n")
    print("| Design | Penalty |", " | ".join(f"n = {n:,}" for n in SIZES), "|\n|---|---|---|---|---|")
    for design in ("independent", "proxy"):
        for name, options in METHODS.items():
            cells = []
            for n in SIZES:
                rng = np.random.default_rng(n)
                found, possible, bias = np.mean(
                    [judge(*draw(design, n, rng), options) for _ in range(repeats)], axis=0
                )
                cells.append(f"{100 * found:.0f} ({100 * possible:.0f}), {bias:+.1f}")
            print(f"| {design} | {name} |", " | ".join(cells), "|", flush=True)


def best_losses(X, y):
    """Half the least mean squared residual among all subsets of each size."""
    X, y = X - X.mean(axis=0), y - y.mean()
    gram, along, losses = X.T @ X, X.T @ y, [y @ y]
    for size in range(1, X.shape[1] + 1):
        subsets = np.array(list(combinations(range(X.shape[1]), size)))
        coefs = np.linalg.solve(gram[subsets[:, :, None], subsets[:, None]], along[subsets, None])[..., 0]
        losses.append(y @ y - (coefs * along[subsets]).sum(axis=1).max())
    return np.array(losses) / (2 * len(y))


def exhaustive(repeats, n=60, p=12):
    print(f"\n| L0, {n} x {p}, correlation | Fits that are the best subset | Worst excess |\n|---|---|---|")
    rng = np.random.default_rng(0)
    for rho in (0.0, 0.5, 0.9):
        root, excess = np.linalg.cholesky(rho ** np.abs(np.arange(p) - np.arange(p)[:, None])), []
        for _ in range(repeats):
            X = rng.standard_normal((n, p)) @ root.T
            y = X @ (rng.standard_normal(p) * (rng.random(p) < 0.4)) + rng.standard_normal(n)
            path = sh.fit(X, y, penalty="l0")
            useful = path.n_nonzero < p
            prices = path.lambdas[useful] ** 2 / 2
            best = (best_losses(X, y) + prices[:, None] * np.arange(p + 1)).min(axis=1)
            excess.extend((path.deviance[useful] / 2 + prices * path.n_nonzero[useful]) / best - 1)
        print(f"| {rho} | {np.mean(np.array(excess) < 1e-9):.1%} | {max(excess):.0%} |")


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    recovery(repeats)
    exhaustive(repeats)
