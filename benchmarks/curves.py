"""`smooth=True` against mgcv and boosted trees: held-out skill, time, and a million rows.

Run as `python -m benchmarks.curves [skill] [time] [large] [large-binomial] [large-bam]`.
MGCV_RSCRIPT names an Rscript that has mgcv.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import shrinkage as sh
from benchmarks.real_tables import TUNED, UNSEEN, load

FOLDS = 5
TREES = {
    "learning_rate": 0.05,
    "max_iter": 400,
    "max_depth": 5,
    "min_samples_leaf": 10,
    "early_stopping": True,
    "n_iter_no_change": 20,
    "random_state": 0,
}


def mgcv(table: pd.DataFrame, family: str, task: str) -> np.ndarray:
    """What curves.R gives for a task."""
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "table.csv"), Path(folder, "result.csv")
        if task == "large":
            table.to_numpy().T.tofile(given)
        else:
            table.to_csv(given, index=False)
        command = [os.environ.get("MGCV_RSCRIPT", "Rscript"), Path(__file__).with_suffix(".R")]
        subprocess.run([*command, given, family, task, found], check=True, stderr=subprocess.DEVNULL)
        return pd.read_csv(found)["result"].to_numpy()


def ours(train: pd.DataFrame, test: pd.DataFrame, family: str, **options: bool) -> np.ndarray:
    model = sh.cross_validate(train, "y", family=family, **options).model("min")
    return model.predict(test, unseen="ignore")


def trees(train: pd.DataFrame, test: pd.DataFrame, family: str) -> np.ndarray:
    X = pd.get_dummies(pd.concat([train, test]).drop(columns="y")).to_numpy(float)
    if family == "gaussian":
        return HistGradientBoostingRegressor(**TREES).fit(X[: len(train)], train.y).predict(X[len(train) :])
    return (
        HistGradientBoostingClassifier(**TREES)
        .fit(X[: len(train)], train.y)
        .predict_proba(X[len(train) :])[:, 1]
    )


def skills(name: str) -> dict[str, float]:
    """The share of the squared error that each method removes, on rows that its own tuning never saw."""
    table, family = load(name)
    folds, found = np.arange(len(table)) % FOLDS, {}
    methods = {
        "lines": ours,
        "smooth": lambda *rows: ours(*rows, smooth=True),
        "pairs": lambda *rows: ours(*rows, smooth=True, interactions=True),
        "trees": trees,
    }
    for method, predict in methods.items():
        found[method] = np.empty(len(table))
        for fold in range(FOLDS):
            found[method][folds == fold] = predict(table[folds != fold], table[folds == fold], family)
    found["mgcv"] = mgcv(table.assign(fold=folds), family, "skill")
    return {method: 1 - np.mean((table.y - own) ** 2) / table.y.var(ddof=0) for method, own in found.items()}


def skill() -> None:
    warnings.filterwarnings("ignore", "Some values lie far outside")
    rows = pd.DataFrame({name: skills(name) for name in TUNED | UNSEEN}).T
    means = {
        "tuned": rows.loc[list(TUNED)].mean(),
        "unseen": rows.loc[list(UNSEEN)].mean(),
        "all": rows.mean(),
    }
    print(pd.concat([rows, pd.DataFrame(means).T]).round(3).to_string())


def seconds(table: pd.DataFrame, family: str, **options: bool) -> float:
    start = time.perf_counter()
    sh.cross_validate(table, "y", family=family, smooth=True, threads=2, **options).model()
    return time.perf_counter() - start


def timing(names: tuple[str, ...] = (*TUNED, *UNSEEN)) -> None:
    print("table     rows  smooth CV  with pairs  ten bam fits")
    for name in names:
        table, family = load(name)
        smooth, pairs = (
            min(seconds(table, family) for _ in range(2)),
            seconds(table, family, interactions=True),
        )
        print(
            f"{name:9} {len(table):4} {smooth:9.2f}s {pairs:10.2f}s {10 * mgcv(table, family, 'time')[0]:12.2f}s"
        )


def many_rows(family: str, rows: int = 1_000_000, columns: int = 30) -> pd.DataFrame:
    """Normal, skewed and uniform columns, of which ten have a curved effect."""
    random = np.random.default_rng(0)
    cells = np.empty((columns + 1, rows))
    for j in range(columns):
        cells[j] = (random.normal, random.exponential, random.uniform)[j % 3](size=rows)
    link = sum(np.sin((1 + j % 3) * cells[j] + j) for j in range(10)) / 2
    cells[-1] = (
        link + random.normal(size=rows) if family == "gaussian" else link + random.logistic(size=rows) > 0
    )
    return pd.DataFrame(cells.T, columns=[*(f"x{j}" for j in range(columns)), "y"], copy=False)


def large(family: str = "gaussian") -> None:
    seconds(many_rows(family, 20_000), family)
    table, process, done = many_rows(family), psutil.Process(), threading.Event()
    used = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            used.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    taken = seconds(table, family)
    done.set()
    share = (max(used) - used[0]) / table.memory_usage().sum()
    print(
        f"{family}, 1,000,000 rows by 30 curves: {taken:.1f} s, and {share:.2f} times the table's memory on top of it"
    )


if __name__ == "__main__":
    TASKS = {
        "skill": skill,
        "time": timing,
        "large": large,
        "large-binomial": lambda: large("binomial"),
        "large-bam": lambda: print(
            f"one bam fit: {mgcv(many_rows('gaussian'), 'gaussian', 'large')[0]:.1f} s"
        ),
    }
    for task in sys.argv[1:] or TASKS:
        TASKS[task]()
