"""Memory, start-up time, growth with size, and this machine's floors (Linux).

python -m benchmarks.resources [memory] [sparse] [startup] [growth] [floors]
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
from benchmarks.race.cases import MAIN, Case, build, simulate
from benchmarks.race.worker import memory, reset_peak_memory

SMALL_FIT = """
import numpy as np, shrinkage as sh
X = np.random.default_rng(0).standard_normal((100, 10))
sh.fit(X, X[:, 0] + X[:, 1] ** 2)
"""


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
    function(*simulate(case.miniature()), family=case.family)
    X, y = simulate(case)
    if sparse.issparse(X):
        size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    else:
        X, size = np.asarray(X, order=case.order), X.nbytes
    before = reset_peak_memory()
    seconds = best_time(lambda: function(X, y, family=case.family, threads=2), 1)
    peak = memory("VmHWM")
    if seconds < 1:
        seconds = best_time(lambda: function(X, y, family=case.family, threads=2))
    return {"size": size / 2**20, "extra": peak - before, "peak": peak, "seconds": seconds}


def in_new_process(case, function):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (case, function))


def cross_validation_memory():
    def rows():
        for family in ("gaussian", "binomial"):
            for n, p in [(70_000, 200), (500, 28_000)]:
                for order in "CF":
                    used = in_new_process(Case("", n, p, family=family, order=order), sh.cross_validate)
                    sizes = round(used["size"]), round(used["extra"])
                    yield family, f"{n:,} x {p:,}", order, *sizes, used["extra"] / used["size"]

    show(
        "Extra peak memory of ten-fold CV",
        ["Family", "n x p", "Order", "X, MB", "Extra, MB", "Ratio"],
        rows(),
    )


def huge_sparse():
    used = in_new_process(Case("", 1_000, 1_000_000, columns="sparse", density=0.005), sh.fit)
    row = round(used["size"]), round(used["extra"]), round(used["peak"]), used["seconds"]
    show(
        "Sparse 1,000 x 1,000,000, 0.5% filled", ["X, MB", "Extra, MB", "Whole process, MB", "Seconds"], [row]
    )


def startup():
    def new_process(code, **variables):
        environment = os.environ | variables
        return lambda: subprocess.run([sys.executable, "-c", code], env=environment, check=True)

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
    "growth": growth,
    "floors": floors,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
