"""How often each rule keeps a column when the response is pure noise: `python -m benchmarks.default_rule`."""

import argparse
import warnings

import numpy as np

import shrinkage as sh

RESPONSES = {
    "gaussian": lambda random, rows: random.normal(size=rows),
    "binomial": lambda random, rows: random.random(rows) < 0.3,
    "poisson": lambda random, rows: random.poisson(0.5, rows),
    "gamma": lambda random, rows: random.exponential(size=rows),
    "cox": lambda random, rows: sh.Survival(random.exponential(size=rows), random.random(rows) < 0.7),
}
# Rows, columns and folds.
SHAPES = [(50, 200, 10), (100, 10, 10), (100, 10, 5), (2000, 20, 10)]
RULES = ("1se", None, "paired-1se")


def shares(family: str, rows: int, columns: int, folds: int, draws: int) -> np.ndarray:
    """For each of `RULES`, the share of its models that are not empty."""
    kept = []
    for draw in range(draws):
        random = np.random.default_rng([draw, rows, columns])
        x, y = random.normal(size=(rows, columns)), RESPONSES[family](random, rows)
        # On noise the best lambda is near the top, so the dear end of the grid is left out.
        top = sh.fit(x, y, family, n_lambdas=1).lambdas[0]
        cv = sh.cross_validate(x, y, folds, family=family, lambdas=np.geomspace(top, top / 4, 20), threads=1)
        kept.append([cv.path.n_nonzero[cv.index(rule)] > 0 for rule in RULES])
    return np.mean(kept, axis=0)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    draws = parser.parse_args().draws
    warnings.simplefilter("ignore", sh.ConvergenceWarning)
    print("| Family | Rows x columns | Folds | 1se | default | paired-1se |\n|---|---|---|---|---|---|")
    for family in RESPONSES:
        for rows, columns, folds in SHAPES:
            cells = " | ".join(f"{share:.1%}" for share in shares(family, rows, columns, folds, draws))
            print(f"| {family} | {rows} x {columns} | {folds} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
