"""How often each rule keeps a column, on pure noise and on weak signals: `python -m benchmarks.default_rule`."""

import argparse
import warnings
from typing import Any, NamedTuple

import numpy as np

import shrinkage as sh

# Each takes a signal on a scale at which one row has a unit of information.
RESPONSES = {
    "gaussian": lambda random, signal: signal + random.normal(size=len(signal)),
    "binomial": lambda random, signal: random.random(len(signal)) < 1 / (1 + np.exp(0.85 - 2.4 * signal)),
    "poisson": lambda random, signal: random.poisson(0.5 * np.exp(1.1 * signal)),
    "gamma": lambda random, signal: random.exponential(np.exp(signal)),
    "cox": lambda random, signal: sh.Survival(
        random.exponential(np.exp(-1.2 * signal)), random.random(len(signal)) < 0.7
    ),
    "multinomial": lambda random, signal: np.argmax(
        random.gumbel(size=(3, len(signal))) + np.outer([2, 0, 0], signal), axis=0
    ),
}
SHAPES = [(50, 200), (100, 10), (2000, 20)]
RULES = ("1se", None, "paired-1se")


class Case(NamedTuple):
    """A kind of sample. With `cluster`, so many rows share half the variance of X and some of y's."""

    family: str
    rows: int
    columns: int
    options: tuple[tuple[str, Any], ...] = ()
    cluster: int = 1
    sparse: bool = False

    def __str__(self) -> str:
        words = [f"{name}={value}" for name, value in self.options]
        words += [f"groups of {self.cluster}"] * (self.cluster > 1) + ["rare 0/1 columns"] * self.sparse
        return f"{self.family} | {self.rows} x {self.columns} | {', '.join(words)}"


PLAIN = [Case(family, *shape) for family in RESPONSES for shape in SHAPES]
VARIED = [
    Case("binomial", 40, 2000),
    Case("binomial", 100, 1),
    Case("binomial", 100, 10, (("folds", 5),)),
    Case("binomial", 50, 200, (("folds", 5),)),
    Case("binomial", 50, 200, (("folds", 0.3),)),
    Case("binomial", 50, 200, (("metric", "auc"),)),
    Case("gaussian", 50, 200, (("relax", True),)),
    Case("gaussian", 50, 200, (("penalty", "mcp"),)),
    Case("binomial", 50, 200, (("penalty", "elastic_net"),)),
    Case("binomial", 200, 200, sparse=True),
    Case("binomial", 200, 20, cluster=5),
    Case("gaussian", 200, 20, cluster=5),
]


def validated(case: Case, effects: int, random: np.random.Generator) -> sh.CrossValidation:
    """The cross-validation of one sample. Each of its `effects` is just about detectable among that many columns."""
    rows, columns, options = case.rows, case.columns, dict(case.options)
    x, signal = random.normal(size=(rows, columns)), np.zeros(rows)
    if case.sparse:
        x = (x > 1.9) * 6.0
    if case.cluster > 1:
        groups = options["groups"] = np.arange(rows) // case.cluster
        x, signal = (x + random.normal(size=x.shape)[groups]) / 2**0.5, 0.7 * random.normal(size=rows)[groups]
    signal += x[:, :effects].sum(axis=1) * (np.sqrt(2 * np.log(columns)) + 1.5) / np.sqrt(rows)
    y = RESPONSES[case.family](random, signal)
    # The best lambda is near the top, so the dear end of the grid is left out.
    return sh.cross_validate(
        x, y, family=case.family, n_lambdas=20, lambda_min_ratio=0.15, threads=1, **options
    )


def shares(case: Case, effects: int, draws: int, seed: int) -> np.ndarray:
    """For each of `RULES`, the share of its models that are not empty."""
    kept = []
    for draw in range(draws):
        cv = validated(
            case, effects, np.random.default_rng([seed, draw, effects, (PLAIN + VARIED).index(case)])
        )
        kept.append([cv.path.n_nonzero[cv.index(rule)] > 0 for rule in RULES])
    return np.mean(kept, axis=0)


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200, help="of noise; a fifth as many of each signal")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", sh.ConvergenceWarning)
    print("| Effects | Family | Rows x columns | Options | 1se | default | paired-1se |\n" + "|---" * 7 + "|")
    for effects, cases in ((0, PLAIN + VARIED), (1, PLAIN), (3, PLAIN)):
        draws = arguments.draws // (5 if effects else 1)
        table = np.empty((len(cases), len(RULES)))
        for case, row in zip(cases, table, strict=True):
            row[:] = shares(case, effects, draws, arguments.seed)
            print(f"| {effects} | {case} | {' | '.join(f'{share:.1%}' for share in row)} |", flush=True)
        print(f"| {effects} | mean | | | {' | '.join(f'{share:.1%}' for share in table.mean(axis=0))} |")


if __name__ == "__main__":
    main()
