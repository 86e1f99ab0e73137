"""Memory, start-up time, growth with size, and this machine's floors (Linux).

python -m benchmarks.resources [memory] [sparse] [startup] [compiling] [growth] [floors] [biobank]
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np
from scipy import sparse

import shrinkage as sh
from benchmarks.race import workloads
from benchmarks.race.cases import MAIN, Case, build, simulate
from benchmarks.race.worker import memory, reset_peak_memory

SMALL_FIT = """
import numpy as np, shrinkage as sh
X = np.random.default_rng(0).standard_normal((100, 10))
sh.fit(X, X[:, 0] + X[:, 1] ** 2)
"""
JOB_DATA = """
import numpy as np, scipy.sparse, shrinkage as sh
X = np.random.default_rng(0).standard_normal((200, 500))
y = X[:, :5].sum(axis=1) + np.sin(np.arange(200))
"""
JOBS = {
    "lasso": "sh.cross_validate(X, y)",
    "logistic": "sh.cross_validate(X, y > 0, family='binomial')",
    "sparse logistic": "sh.cross_validate(scipy.sparse.csc_array(X * (X > 1)), y > 0, family='binomial')",
    "multinomial": "sh.cross_validate(X, np.digitize(y, [-1, 1]), family='multinomial')",
    "Cox": "sh.cross_validate(X, sh.Survival(np.exp(y), X[:, 9] < 1), family='cox')",
    "group lasso": "sh.cross_validate(X, y, penalty=sh.penalties.GroupLasso(np.arange(500) // 5))",
    "MCP": "sh.cross_validate(X, y, penalty='mcp')",
}


def best_time(call, repeats=3):
    times = []
    while len(times) < repeats and sum(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def show(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(f'{v:.3g}' if isinstance(v, float) else str(v) for v in row)} |", flush=True)


def measure(case, function):
    """The size of X and the extra peak memory of a call in MB, and its time."""
    X, y = simulate(replace(case.miniature(), n=3000, p=200))
    function(X.astype(case.dtype), y, family=case.family)
    if case.workload:
        X, y = getattr(workloads, case.workload)(case.n, case.p, np.random.default_rng(case.seed))
    else:
        X, y = simulate(case)
    if sparse.issparse(X):
        size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    else:
        X = np.asarray(X, case.dtype, order=case.order)
        size = X.nbytes
    before = reset_peak_memory()
    seconds = best_time(lambda: function(X, y, family=case.family, threads=2), 1)
    peak = memory("VmHWM")
    if seconds < 1:
        seconds = best_time(lambda: function(X, y, family=case.family, threads=2))
    return {"size": size / 2**20, "extra": peak - before, "peak": peak, "seconds": seconds}


def in_new_process(case, function):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (case, function))


def show_memory(title, cases):
    def row(case):
        used = in_new_process(case, sh.cross_validate)
        sizes = round(used["size"]), round(used["extra"]), used["extra"] / used["size"]
        return case.name, f"{case.n:,} x {case.p:,}", case.dtype, *sizes, used["seconds"]

    show(title, ["Data", "n x p", "Type", "X, MB", "Extra, MB", "Ratio", "Seconds"], map(row, cases))


def genotypes(n, p, dtype="int8"):
    return Case("genotypes", n, p, dtype=dtype, workload="genotypes")


def cross_validation_memory():
    cases = [
        genotypes(4_000, 50_000),
        genotypes(2_000, 25_000, "float32"),
        genotypes(1_000, 25_000, "float64"),
    ]
    for dtype in ("float32", "float64"):
        cases.append(Case("gaussian", 100_000, 300, dtype=dtype))
        cases.append(Case("logistic", 100_000, 300, family="binomial", dtype=dtype))
        cases.append(Case("logistic", 500, 60_000, family="binomial", dtype=dtype))
    show_memory("Extra peak memory of ten-fold CV", cases)


def biobank():
    show_memory("Ten-fold CV of 2 GB of genotypes", [genotypes(20_000, 100_000)])


def huge_sparse():
    used = in_new_process(Case("", 1_000, 1_000_000, columns="sparse", density=0.005), sh.fit)
    row = round(used["size"]), round(used["extra"]), round(used["peak"]), used["seconds"]
    show(
        "Sparse 1,000 x 1,000,000, 0.5% filled", ["X, MB", "Extra, MB", "Whole process, MB", "Seconds"], [row]
    )


def new_process(code, **variables):
    environment = os.environ | variables
    return lambda: subprocess.run(
        [sys.executable, "-c", code], env=environment, check=True, capture_output=True
    )


def compiling():
    def row(name):
        with tempfile.TemporaryDirectory() as cache:
            job = new_process(JOB_DATA + JOBS[name], NUMBA_CACHE_DIR=cache)
            return name, best_time(job, 1) - best_time(job, 1)

    show("The first run less the second, from an empty cache", ["Job", "Seconds"], map(row, JOBS))


def startup():
    with tempfile.TemporaryDirectory() as cache:
        fit = new_process(SMALL_FIT, NUMBA_CACHE_DIR=cache)
        first, later = best_time(fit, 1), best_time(fit)
    peer = best_time(new_process("import sklearn.linear_model"))
    header = ["Import and a small fit", "import sklearn.linear_model", "Ratio", "One-time compile"]
    show("Seconds in a new process", header, [(later, peer, later / peer, first - later)])


def growth():
    def rows():
        for small, longer in [
            (Case("gaussian, tall", 50_000, 100), "n"),
            (Case("gaussian, wide", 500, 10_000), "p"),
            (Case("logistic, tall", 30_000, 100, family="binomial"), "n"),
            (Case("logistic, wide", 500, 10_000, family="binomial"), "p"),
        ]:
            large = replace(small, **{longer: 10 * getattr(small, longer)})
            before, after = in_new_process(small, sh.fit), in_new_process(large, sh.fit)
            times = before["seconds"], after["seconds"], after["seconds"] / before["seconds"]
            yield (
                small.name,
                f"{small.n:,} x {small.p:,}",
                *times,
                round(before["extra"]),
                round(after["extra"]),
            )

    header = ["Path", "n x p", "Seconds", "At 10 times", "Ratio", "Extra MB", "At 10 times"]
    show("Growth with the longer side", header, rows())


def floor_row(case):
    X, y, _, lambdas = build(case)
    X, ones, block = np.ascontiguousarray(X), np.ones(case.n), np.ones((case.n, 100))
    ours = best_time(lambda: sh.fit(X, y, case.family, lambdas=lambdas, threads=2))
    read, product = best_time(lambda: ones @ X), best_time(lambda: block.T @ X)
    gram = best_time(lambda: X.T @ X) if case.n >= case.p else ""
    # To be certified, a path needs the Gram matrix if it is tall and Gaussian; otherwise the gradient at
    # each lambda, and on tall data the predictor as well, which costs as much again.
    floor = product if case.n < case.p else gram if case.family == "gaussian" else 2 * product
    return case.name, ours, read, gram, product, ours / floor


def floors():
    (left, right), stream = np.ones((2, 2000, 2000)), np.ones((50_000, 1000))
    speeds = 16 / best_time(lambda: left @ right), 0.4 / best_time(lambda: stream @ stream[0])
    show("This machine", ["gemm, GFLOP/s", "Memory read, GB/s"], [speeds])
    header = ["Path", "Ours, s", "One read of X", "syrk", "gemm with 100 vectors", "Ours over its floor"]
    show("Floors", header, (floor_row(case) for case in MAIN[1:] if case.columns != "sparse"))


PARTS = {
    "memory": cross_validation_memory,
    "sparse": huge_sparse,
    "startup": startup,
    "compiling": compiling,
    "growth": growth,
    "floors": floors,
    "biobank": biobank,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
