"""What tables cost: a fit from a frame against one from its array, the command on a 200 MB CSV, and insurance.

Run as `python -m benchmarks.tables [frames] [command] [insurance]`. The last needs glum; see README.md.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import csv

import shrinkage as sh
from benchmarks.race.cases import Case, simulate
from benchmarks.race.workloads import policy_table

# Both sides run ten folds on two cores, in a new process.
PEER = """
import sys
import pandas as pd
from sklearn.linear_model import LassoCV
table = pd.read_csv(sys.argv[1])
print(LassoCV(cv=10, n_jobs=2).fit(table.drop(columns="y"), table["y"]).alpha_)
"""
# It prints the time of the fit alone.
GLUM = """
import sys, time
import pandas as pd
from glum import GeneralizedLinearRegressorCV
table = pd.read_csv(sys.argv[1], dtype={f"category{index}": "category" for index in range(7)})
model = GeneralizedLinearRegressorCV(family="poisson", l1_ratio=1, scale_predictors=True, cv=10, n_jobs=2)
start = time.perf_counter()
model.fit(table.drop(columns="claims"), table["claims"])
print(time.perf_counter() - start)
"""


def best_times(jobs, rounds):
    """The best time of each job. They take turns, so that a slow spell of the machine hits them alike."""
    times = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: min(values) for name, values in times.items()}


def as_frame(X, y):
    return pd.DataFrame(X).add_prefix("x").join(pd.Series(y, name="y"))


def frames():
    cases = [Case("logistic-tall", 50_000, 200, family="binomial"), Case("gaussian-wide", 500, 20_000)]
    for case in cases:
        X, y = simulate(case)
        frame = as_frame(X, y)
        inputs = {
            "array": (X, y),
            "pandas": (frame, "y"),
            "polars": (pl.from_pandas(frame), "y"),
            "pyarrow": (pa.table(frame), "y"),
        }
        jobs = {name: partial(sh.fit, *data, case.family, threads=2) for name, data in inputs.items()}
        times = best_times(jobs, 4)
        ratios = ", ".join(f"{name} {times[name] / times['array']:.2f}" for name in list(times)[1:])
        print(f"{case.name}: {times['array']:.3f} s from the array; as a multiple of that: {ratios}")


def command():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        csv.write_csv(pa.table(as_frame(*simulate(Case("", 106_000, 200))).round(6)), path)
        run = partial(subprocess.run, check=True, capture_output=True)
        ours = [sys.executable, "-m", "shrinkage", "fit", path, "--target", "y", "--threads", "2"]
        jobs = {"ours": partial(run, ours), "peer": partial(run, [sys.executable, "-c", PEER, path])}
        times = best_times(jobs, 3)
        print(
            f"{path.stat().st_size / 1e6:.0f} MB CSV: shrinkage fit {times['ours']:.2f} s, pandas and "
            f"LassoCV {times['peer']:.2f} s, ratio {times['peer'] / times['ours']:.2f}"
        )


def insurance():
    codes, numbers, claims = policy_table(200_000, 1_081, np.random.default_rng(2027))
    categories = pd.DataFrame(codes).add_prefix("category").map("level{}".format).astype("category")
    frame = categories.join(pd.DataFrame(numbers).add_prefix("number").round(3)).assign(claims=claims)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "policies.csv"), index=False)
        run = partial(subprocess.run, check=True, capture_output=True)
        ours = [sys.executable, "-m", "shrinkage", "fit", path, "--target", "claims", "--family", "poisson"]
        jobs = {
            "frame": partial(sh.cross_validate, frame, "claims", family="poisson"),
            "command": partial(run, ours),
        }
        times = best_times(jobs, 2)
        print(
            f"Policies: {times['frame']:.2f} s from a frame, {times['command']:.2f} s by the command",
            flush=True,
        )
        start = time.perf_counter()
        fit = float(run([os.environ.get("GLUM_PYTHON", sys.executable), "-c", GLUM, path]).stdout)
        whole = time.perf_counter() - start
        print(f"glum: {fit:.1f} s, ratio {fit / times['frame']:.1f}")
        print(f"glum with its imports and reading: {whole:.1f} s, ratio {whole / times['command']:.1f}")


if __name__ == "__main__":
    for part in (frames, command, insurance):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
