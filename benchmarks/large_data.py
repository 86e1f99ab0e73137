"""Fits to data on disk, on a Dask cluster and on a GPU. The figures are in docs/large-data.md."""

import argparse
import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import shrinkage as sh
from benchmarks.referee import Referee

CHUNK_ROWS = 50_000


def make_rows(rows, columns, seed):
    """Unit-variance columns, each correlated 0.48 with the next, and two responses with 20 true signals."""
    random = np.random.default_rng(seed)
    noise = random.standard_normal((rows, columns + 1), dtype=np.float32)
    X = (0.8 * noise[:, 1:] + 0.6 * noise[:, :-1]).astype(np.float64)
    signals = X[:, np.linspace(0, columns - 1, 20).astype(int)]
    latent = signals @ np.resize([0.5, -0.3, 0.2, -0.4], 20) + random.logistic(size=rows)
    return X, {"gaussian": latent, "binomial": (latent > 0).astype(np.int8)}


def chunks_of(rows, columns):
    for start in range(0, rows, CHUNK_ROWS):
        yield make_rows(min(CHUNK_ROWS, rows - start), columns, start)


def write_npy(folder, rows, columns):
    responses = []
    with open(folder / "X.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (rows, columns)}
        )
        for X, own in chunks_of(rows, columns):
            X.tofile(file)
            responses.append(own)
    for family in responses[0]:
        np.save(folder / f"{family}.npy", np.concatenate([own[family] for own in responses]))


def write_parquet(folder, rows, columns):
    import pyarrow as pa
    from pyarrow import parquet

    for part, (X, responses) in enumerate(chunks_of(rows, columns)):
        table = pa.table({f"x{j}": column for j, column in enumerate(X.T.copy())} | responses)
        parquet.write_table(table, folder / f"{part:05}.parquet", use_dictionary=False)


def fit_stored(folder, options, family, folds):
    """Seconds, CPU seconds, passes, the process's peak resident megabytes, and whether all is certified."""
    X, responses = make_rows(5000, options.columns, 0)
    sh.fit(X, responses[family], family, n_lambdas=20)  # loads the kernels
    if options.format == "npy":
        arguments = {"X": folder / "X.npy", "y": folder / f"{family}.npy"}
    else:
        arguments = {"X": folder, "y": family, "drop": list(set(responses) - {family})}
    arguments |= {"family": family, "memory": options.memory, "stop_early": False}
    started, used = time.perf_counter(), time.process_time()
    result = sh.cross_validate(**arguments, folds=folds) if folds else sh.fit(**arguments)
    seconds, used = time.perf_counter() - started, time.process_time() - used
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
    passes = (result.path if folds else result).problem.design.stream.passes
    return seconds, used, passes, peak, result.converged.all()


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def disk(options):
    """Each fit runs in a process of its own, so that its peak memory is its own."""
    with tempfile.TemporaryDirectory() as scratch:
        for rows in options.rows:
            folder = (options.keep or Path(scratch)) / f"{options.format}-{rows}x{options.columns}"
            if not folder.exists():
                folder.mkdir(parents=True)
                write = write_npy if options.format == "npy" else write_parquet
                in_fresh_process(write, folder, rows, options.columns)
            size = 8e-9 * rows * options.columns
            for job in options.jobs:
                family, _, folds = job.partition(":")
                seconds, used, passes, peak, certified = in_fresh_process(
                    fit_stored, folder, options, family, int(folds or 0)
                )
                print(
                    f"{options.format} {rows:,} x {options.columns} ({size:.1f} GB), "
                    f"{family} {f'{folds}-fold CV' if folds else 'path'}: "
                    f"{seconds:.2f} s ({used:.0f} s of CPU), "
                    f"{passes} passes, peak {peak:.0f} MB, {'certified' if certified else 'NOT certified'}",
                    flush=True,
                )


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - started


def cluster(options):
    """Both sides fit standardised columns with no intercept, which dask-glm would penalise."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X, responses = make_rows(options.rows, options.columns, 0)
    X, y = X / X.std(axis=0), responses["binomial"].astype(np.float64)
    referee, each = Referee(X, y, "binomial", intercept=False), -(-options.rows // options.partitions)
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    warnings.filterwarnings("ignore", "Sending large graph")
    with (
        LocalCluster(
            n_workers=options.workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs=scheduler, silence_logs=logging.ERROR,
        ) as workers,
        Client(workers),
    ):  # fmt: skip
        data = da.from_array(X, (each, -1)).persist(), da.from_array(y, each).persist()
        wait(data)
        sh.fit(*data, "binomial", intercept=False, n_lambdas=5)  # loads the kernels on the workers
        path, ours = timed(sh.fit, *data, "binomial", intercept=False, stop_early=False)
        print(
            f"shrinkage: {len(path)} lambdas in {ours:.2f} s, {path.problem.design.stream.passes} passes, "
            f"kkt {referee.kkt(path.lambdas, path.coefs).max():.1e}",
            flush=True,
        )
        try:
            from dask_glm import algorithms
        except ImportError:
            print("dask-glm is not installed, so it is skipped.")
            return
        # The middle of each of several equal stretches of the grid.
        lambdas = path.lambdas[((np.arange(options.sample) + 0.5) * len(path) / options.sample).astype(int)]
        for name in options.solvers:
            solve = getattr(algorithms, name)
            solve(*data, lamduh=len(y) * lambdas[0], normalize=False, max_iter=1)
            fits = [timed(solve, *data, lamduh=len(y) * own, normalize=False) for own in lambdas]
            coefs, seconds = map(np.array, zip(*fits, strict=True))
            whole = seconds.mean() * len(path)
            print(
                f"dask-glm {name}: {seconds.round(1)} s at {len(lambdas)} lambdas, "
                f"so about {whole:.0f} s for all, {whole / ours:.0f} times ours; "
                f"kkt {referee.kkt(lambdas, coefs).max():.1e}",
                flush=True,
            )


def gpu(options):
    """On the card, the median of three runs after one that compiles. The referee checks every tenth lambda."""
    import cupy

    chunks = list(chunks_of(options.rows, options.columns))
    X = np.concatenate([x for x, _ in chunks])
    y, latent = (np.concatenate([own[name] for _, own in chunks]) for name in ("binomial", "gaussian"))
    del chunks
    on_card, pool = cupy.asarray(X), cupy.get_default_memory_pool()
    print(f"{cupy.cuda.runtime.getDeviceProperties(0)['name'].decode()}, {os.cpu_count()} cores, X {X.shape}")
    path = sh.fit(on_card, y, "binomial", stop_early=False)
    kkt = Referee(X, y, "binomial").kkt(path.lambdas[9::10], path.coefs[9::10], path.intercepts[9::10])
    print(f"Referee: kkt {kkt.max():.1e}")

    def report(name, function, *arguments, **settings):
        settings["stop_early"] = False
        pool.free_all_blocks()
        before = pool.total_bytes()
        # No result is kept, since each may hold a copy of X on the card.
        certified = function(*arguments, **settings).converged.all()
        seconds = np.median([timed(function, *arguments, **settings)[1] for _ in range(3)])
        print(
            f"{name}: {seconds:.3f} s, "
            f"{(pool.total_bytes() - before) / 1e9:.1f} GB more on the card, "
            f"{'certified' if certified else 'NOT certified'}",
            flush=True,
        )

    jobs = {
        "Logistic path": (sh.fit, y, "binomial"),
        "Logistic, 10 folds": (sh.cross_validate, y, "binomial"),
        "Gaussian, 10 folds": (sh.cross_validate, latent, "gaussian"),
        "Three classes, path": (sh.fit, np.digitize(latent, [-1, 1]), "multinomial"),
    }
    for name, (function, response, family) in jobs.items():
        report(f"{name}, on the card", function, on_card, response, family=family)
    report("Logistic path, float32 on the card", sh.fit, on_card.astype(np.float32), y, "binomial")
    report("Logistic path, Fortran order on the card", sh.fit, cupy.asfortranarray(on_card), y, "binomial")
    report("Logistic path, with the upload", sh.fit, X, y, "binomial", device="cuda")
    sh.fit(X[:CHUNK_ROWS], y[:CHUNK_ROWS], "binomial")  # loads the kernels
    for threads in options.threads:
        path, seconds = timed(sh.fit, X, y, "binomial", threads=threads, stop_early=False)
        print(f"Logistic path, {threads} CPU threads: {seconds:.1f} s, certified: {path.converged.all()}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large_data", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(function, columns, **rows):
        own = commands.add_parser(function.__name__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
        own.set_defaults(run=function)
        own.add_argument("--rows", type=int, help="of X", **rows)
        own.add_argument("--columns", type=int, default=columns, help="of X")
        return own.add_argument

    add = command(disk, 200, nargs="+", default=[500_000, 5_000_000])
    add("--format", choices=["npy", "parquet"], default="npy", help="how X is stored")
    add(
        "--jobs", nargs="*", default=["gaussian:10", "binomial", "binomial:5"], help="family, or family:folds"
    )
    add("--memory", default="1GB", help="the budget")
    add("--keep", type=Path, help="a folder in which to keep the data for another run")
    add = command(cluster, 100, default=400_000)
    add("--workers", type=int, default=2, help="processes, on this machine")
    add("--partitions", type=int, default=4, help="of the rows")
    add("--sample", type=int, default=3, help="how many of the lambdas dask-glm fits")
    add("--solvers", nargs="*", default=["proximal_grad", "lbfgs"], help="of dask-glm; also admm")
    add = command(gpu, 500, default=1_000_000)
    add("--threads", type=int, nargs="*", default=[16], help="with which to time the CPU too")
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
