"""How often early stopping chooses as the whole grid does: `python -m benchmarks.early_stopping`."""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import signal, special

import shrinkage as sh
from benchmarks.race import workloads

# The race's generators at a small size: rows, columns and options.
SHAPED = {
    "genotypes": (200, 400, {}),
    "cases_and_controls": (200, 300, {"family": "binomial"}),
    "methylation": (100, 500, {"penalty": "elastic_net"}),
    "ocean": (60, 300, {}),
    "words": (400, 300, {"family": "binomial"}),
    "policies": (3000, 40, {"family": "poisson"}),
    "cell_types": (250, 12, {"family": "multinomial"}),
    "expression": (100, 200, {"family": "cox", "penalty": "elastic_net"}),
    "registry": (1500, 20, {"family": "cox"}),
    "fraud": (3000, 20, {"family": "binomial"}),
    "clinical": (400, 25, {"family": "binomial"}),
    "biomarkers": (80, 400, {"family": "binomial", "penalty": "elastic_net"}),
    "embeddings": (300, 60, {"family": "binomial", "penalty": "ridge"}),
}
SHAPES = [(40, 10), (50, 200), (100, 20), (100, 90), (150, 400), (300, 30), (400, 100), (2000, 15)]
PENALTIES = ["lasso"] * 5 + ["elastic_net", "ridge", "adaptive_lasso", "mcp", "scad", "relaxed"]
METRICS = {
    "gaussian": [None, None, None, "mae"],
    "binomial": [None, None, "auc", "misclassification"],
    "poisson": [None],
    "gamma": [None],
    "cox": [None, None, "concordance"],
}
TRUTHS = ["sparse", "sparse", "dense", "two scales", "differences", "noise"]
# The real files: the response, and options.
REAL = {
    "prostate.csv": ("lpsa", {"drop": ["train"]}),
    "hitters.csv": ("Salary", {}),
    "longley.csv": ("TOTEMP", {}),
    "riboflavin.csv.gz": ("y", {}),
    "eyedata.csv": ("y", {}),
    "gasoline.csv": ("octane", {}),
    "leukemia.csv.gz": ("y", {"family": "binomial"}),
    "colon.csv.gz": ("y", {"family": "binomial"}),
    "saheart.csv": ("chd", {"family": "binomial"}),
    "srbct.csv.gz": ("y", {"family": "multinomial"}),
    "vowel.csv": ("y", {"family": "multinomial", "drop": ["train"]}),
    "quine.csv": ("Days", {"family": "negative_binomial"}),
    "insurance_mass.csv": ("Claims", {"family": "poisson", "exposure": "Holders"}),
    "datacar.csv.gz": (
        "numclaims",
        {"family": "poisson", "exposure": "exposure", "drop": ["clm", "claimcst0"]},
    ),
    "autoclaims.csv": ("PAID", {"family": "gamma"}),
    "pbc.csv": (sh.Survival("time", "status", event_value=2), {"missing": "impute", "drop": ["id"]}),
    "lung.csv": (sh.Survival("time", "status", event_value=2), {"missing": "impute"}),
    "veteran.csv": (sh.Survival("time", "status"), {}),
    "nki70.csv": (sh.Survival("time", "event"), {}),
    "la_ozone.csv": ("upo3", {}),
}


def _columns_and_signal(truth, rows, columns, random):
    correlation = random.choice([0, 0.5, 0.9])
    X = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], random.normal(size=(rows, columns)))
    count = columns if truth == "dense" else random.integers(2, min(columns, 20))
    effects = np.zeros(columns)
    effects[random.choice(columns, count, replace=False)] = random.normal(size=count)
    if truth == "two scales":  # the curve levels off, and then falls again
        effects[0] = random.uniform(3, 15) * np.linalg.norm(effects)
    if truth == "differences":  # neither column of a pair predicts alone, so the curve starts flat
        X[:, 1] = X[:, 0] + random.uniform(0.1, 0.4) * random.normal(size=rows)
        return X, X[:, 1] - X[:, 0] + random.choice([0, 0.2, 0.6]) * X[:, 5]
    return X, random.normal(size=rows) if truth == "noise" else X @ effects


def simulated(seed):
    """A label, X, y and the options of one random problem."""
    random = np.random.default_rng(seed)

    def pick(choices):
        return list(choices)[random.integers(len(choices))]

    if random.random() < 0.25:
        rows, columns, options = SHAPED[name := pick(SHAPED)]
        X, y = getattr(workloads, name)(rows, columns, random)
        return "the race's kinds", X, sh.Survival(*y.T) if y.ndim == 2 else y, options
    family, penalty = pick(["gaussian"] * 4 + ["binomial", *METRICS]), pick(PENALTIES)
    # Whole grids of these take seconds where the columns separate the response.
    slow = family != "gaussian" and penalty in ("relaxed", "mcp", "scad")
    rows, columns = pick([shape for shape in SHAPES if not slow or shape[0] >= 5 * shape[1]])
    X, eta = _columns_and_signal(truth := pick(TRUTHS), rows, columns, random)
    eta *= pick([0.3, 0.7, 1, 2, 5] if family == "gaussian" else [0.3, 0.7, 1, 1.5]) / eta.std()
    y = {
        "gaussian": lambda: eta + random.standard_t(pick([4, 100]), rows),
        "binomial": lambda: random.random(rows) < special.expit(2 * eta - pick([0, 1])),
        "poisson": lambda: random.poisson(np.exp(eta)),
        "gamma": lambda: random.gamma(2, np.exp(eta)),
        "cox": lambda: sh.Survival(random.exponential(np.exp(-eta)), random.random(rows) < 0.7),
    }[family]()
    options = {"family": family, "metric": pick(METRICS[family]), "folds": pick([5, 10, 10, 10])}
    options |= {"relax": True} if penalty == "relaxed" else {"penalty": penalty}
    label = penalty if penalty in ("relaxed", "mcp", "scad") else options["metric"] or truth
    return label, X, y, options


def real(folder, draws):
    """The same for each real file, with several seeds for its folds."""
    for name, (y, options) in REAL.items():
        for seed in range(draws if (folder / name).exists() else 0):
            yield "real files", folder / name, y, options | {"seed": seed}


def agreement(X, y, options):
    """Whether `1se` is the same, whether the best score is within a quarter of an SE, and the share of lambdas."""
    early, whole = (sh.cross_validate(X, y, stop_early=stop, threads=1, **options) for stop in (True, False))
    best = whole.index("min")
    lost = abs(early.mean[early.index("min")] - whole.mean[best])
    close = lost <= whole.se[best] / 4 + 1e-9 * abs(whole.mean[best])
    return early.lambda_1se == whole.lambda_1se, close, len(early.lambdas) / len(whole.lambdas)


def main():
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=100_000, help="the rule was tuned on seeds below this")
    parser.add_argument("--data", type=Path, help="the folder of real files")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    found = defaultdict(list)
    for label, *problem in map(simulated, range(arguments.seed, arguments.seed + arguments.draws)):
        found[label].append(agreement(*problem))
    found["all simulations"] = [row for rows in found.values() for row in rows]
    for label, *problem in real(arguments.data, 1) if arguments.data else ():
        found[label].append(agreement(*problem))
    print("| Problems | Count | Same `1se` | Best within SE / 4 | Lambdas solved |\n|---|---|---|---|---|")
    for label, rows in found.items():
        print(f"| {label} | {len(rows)} | " + " | ".join(f"{x:.1%}" for x in np.mean(rows, axis=0)) + " |")


if __name__ == "__main__":
    main()
