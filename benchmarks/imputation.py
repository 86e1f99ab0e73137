"""Level and coverage of `debias(missing="impute")`, and false selections of `stability_selection`.

    python -m benchmarks.imputation [--draws 200] [--only cox]

Each draw has new rows. `a` has an effect and gaps, `b` has no effect and correlates with `a` by 0.8, and the
category `kind` has an effect and gaps. The chance of a gap depends on `b` and on the response.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import rankdata

import shrinkage as sh
from benchmarks.coverage import autoregressive, respond

CASES = [
    *("gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie", "cox"),
    *("trials", "precisions", "sampling weights", "clusters", "interaction", "skewed", "60% missing"),
    *("little noise", "60 rows", "binomial, 30 more columns"),
    *("log-normal", "log-normal pair", "log-normal, normal neighbour", "binomial, skewed", "zeros"),
]


def draw(case, random, rows=300):
    """The arguments of `debias`, and the true coefficients by name."""
    rows = 60 if case == "60 rows" else rows
    clusters = np.arange(rows) % 30

    def noise():
        shared = random.normal(size=30)[clusters] if case == "clusters" else random.normal(size=rows)
        return (shared + random.normal(size=rows)) / np.sqrt(2)

    a = noise()
    if "skewed" in case or case in ("log-normal", "zeros"):
        a = (
            np.maximum(2 * a, 0)
            if case == "zeros"
            else np.exp(a)
            if case == "log-normal"
            else np.exp(0.7 * a)
        )
        a -= 1.3
    b = 0.8 * a + 0.6 * noise()
    if case in ("log-normal pair", "log-normal, normal neighbour"):  # they are linear in logarithms
        a, b = np.exp(a) - 1.6, np.exp(b) - 1.6 if "pair" in case else b
    kind = (np.column_stack([0 * b, b, -b]) + random.gumbel(size=(rows, 3))).argmax(axis=1)
    truth = {"a": 0.7, "b": 0.0, "kind=q": 0.5, "kind=r": 0.0}
    eta, options = 0.7 * a + 0.5 * (kind == 1), {"family": "gaussian"}
    weights, mean = 10.0 ** random.integers(0, 3, rows), np.exp(eta)
    if case.split(",")[0] in ("binomial", "poisson", "cox"):
        options["family"] = case.split(",")[0]
        y = respond(random, options["family"], eta)
    elif case in ("negative_binomial", "gamma"):
        y, options["family"] = random.gamma(2, mean / 2), case
        y = y if case == "gamma" else random.poisson(y)
    elif case == "tweedie":
        y, options["family"] = random.gamma(random.poisson(2 * mean**0.5), mean**0.5 / 2), case
    elif case == "trials":
        y, options = random.binomial(weights.astype(int), expit(eta)) / weights, {"family": "binomial"}
    elif case == "sampling weights":
        y, weights, options = respond(random, "binomial", eta), weights**0.3, {"family": "binomial"}
    else:
        y = eta + noise() * {"precisions": 3 / np.sqrt(weights), "little noise": 0.01}.get(case, 1)
    if case in ("trials", "precisions", "sampling weights"):
        options["weights"] = weights
    if case == "clusters":
        options["groups"] = clusters
    if case == "interaction":
        y, options["interactions"], truth["a:b"] = y + 0.5 * a * b, ["a:b"], 0.5
    table = pd.DataFrame({"a": a, "b": b, "kind": np.array(list("pqr"))[kind]})
    if "more columns" in case:
        table = table.join(pd.DataFrame(random.normal(size=(rows, 30))).add_prefix("x"))
    risk = 0.5 * b + 2 * (rankdata(y.event if case == "cox" else y) / rows - 0.5)
    table["a"] = table.a.mask(random.random(rows) < expit(risk + (0.5 if "60%" in case else -1.2)))
    table["kind"] = table.kind.mask(random.random(rows) < expit(-risk - 2))
    return table, y, options, truth


def coverage(case, draws):
    """One line of the table. An idle column's level is 100% less its coverage."""
    random, held, errors = np.random.default_rng(0), [], []
    for seed in range(draws):
        table, y, options, truth = draw(case, random)
        result = sh.debias(table, y, missing="impute", columns=list(truth), seed=seed, threads=1, **options)
        values = list(truth.values())
        held.append((result.lower <= values) & (values <= result.upper))
        errors.append(result.estimate[0] - values[0])
    cells = " | ".join(f"{share:.1%}" for share in np.mean(held, axis=0))
    return f"| {case} | {np.mean(errors):+.3f} | {cells} |"


def stability(draws):
    """False selections among 30 AR(0.8) columns, when the three with an effect and three without have gaps."""
    random, false, found = np.random.default_rng(0), [], []
    for _ in range(draws):
        x, signals = autoregressive(random, 300, 30, 0.8), [5, 15, 25]
        y = x[:, signals].sum(axis=1) + random.normal(size=300)
        complete = x.copy()
        x[:, ::5] = np.where(random.random((300, 6)) < 0.3, np.nan, x[:, ::5])
        filled = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
        results = [
            sh.stability_selection(own, y, missing="impute", threads=1) for own in (complete, filled, x)
        ]
        found.append([np.isin(result.selected, signals).sum() for result in results])
        false.append([len(result.selected) for result in results] - np.array(found[-1]))
    return (
        f"stability with no gaps, means and imputations: {np.mean(false, axis=0).round(2)} false "
        f"(bound {results[0].expected_false:.2f}), {np.mean(found, axis=0).round(2)} of 3 true"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--only", default="", help="cases whose name contains this")
    options = parser.parse_args()
    print("| Case | Bias of `a` | `a` | `b` | `kind=q` | `kind=r` |\n" + "|---" * 6 + "|")
    for case in CASES:
        if options.only in case:
            print(coverage(case, options.draws), flush=True)
    if options.only in "stability":
        print(stability(options.draws // 5))


if __name__ == "__main__":
    main()
