"""The robustness of Huber fits, the coverage of quantiles, and the speed of the later families.

    python -m benchmarks.families robustness
    python -m benchmarks.families coverage
    python -m benchmarks.families speed     # against our logistic or Cox path on the same X
    python -m benchmarks.families peers     # needs skglm and quantes, here or for the interpreter in PEERS_PYTHON

Peers get our lambdas, delta and bandwidth, standardised columns, and their default tolerances.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

TEST_ROWS = 5000


def columns(n, p, random):
    """Columns that share a factor, and a linear predictor of deviation 1.5 from ten of them."""
    X = random.standard_normal((n, p)) + 0.5 * random.standard_normal((n, 1))
    eta = X[:, :10] @ random.standard_normal(10)
    return X, 1.5 * eta / eta.std()


def robustness(draws):
    """Held-out squared error on clean rows, over that of the lasso on clean training rows."""
    import shrinkage as sh

    for n, p in ((2000, 50), (300, 50), (200, 2000)):
        errors = []
        for seed in range(draws):
            random = np.random.default_rng(seed)
            X, eta = columns(n + TEST_ROWS, p, random)
            y = eta + random.standard_normal(len(eta))
            spoilt = y[:n] + random.uniform(20, 100, n) * (np.arange(n) < n // 20)
            fits = ((y[:n], None), (spoilt, "huber"), (spoilt, None))
            results = [sh.cross_validate(X[:n], own, family=family, folds=5) for own, family in fits]
            errors.append(
                [
                    [np.mean((y[n:] - cv.model(rule).predict(X[n:])) ** 2) for rule in (None, "min")]
                    for cv in results
                ]
            )
        clean, huber, lasso = np.mean(errors, axis=0)
        print(
            f"{n} x {p}, default rule and min: Huber {(huber / clean).round(3)}, lasso {(lasso / clean).round(1)}"
        )


def coverage(draws):
    """The share of new rows under the 10% and over the 90% quantile, where the noise varies sixfold."""
    import shrinkage as sh

    for n, p in ((5000, 20), (500, 20), (300, 150), (200, 1000)):
        tails = []
        for seed in range(draws):
            random = np.random.default_rng(seed)
            X, eta = columns(n + TEST_ROWS, p, random)
            X[:, 10] = random.random(len(X))
            y = eta + (0.3 + 1.5 * X[:, 10]) * random.standard_normal(len(X))
            cv = sh.cross_validate(X[:n], y[:n], family=sh.families.Quantile([0.1, 0.9]), folds=5)
            ends = [cv.model(rule).predict(X[n:]).T for rule in (None, "min")]
            tails.append([[np.mean(y[n:] < low), np.mean(y[n:] > high)] for low, high in ends])
        default, least = (100 * np.mean(tails, axis=0)).round(1)
        print(f"{n} x {p}, % below and above: default rule {default}, min {least}")


def responses(n, p):
    """X, and for each case its y and family."""
    import shrinkage as sh
    from benchmarks.responses import draw_response
    from shrinkage.families import Binomial, Quantile

    random = np.random.default_rng(1)
    X, eta = columns(n, p, random)
    yes, y, grades, ends = (
        draw_response(own, eta[:, None], random) for own in ("binomial", "huber", "ordinal", "fine_gray")
    )
    causes = sh.Survival(*ends.T, event_value=1)
    return X, {
        "logistic": (yes, "binomial"), "probit": (yes, Binomial("probit")), "cloglog": (yes, Binomial("cloglog")),
        "huber": (y, "huber"), "median": (y, "quantile"), "quantile 0.9": (y, Quantile(0.9)),
        "three levels": (y, Quantile([0.1, 0.5, 0.9])), "ordinal": (grades, "ordinal"),
        "cox": (causes, "cox"), "fine_gray": (causes, "fine_gray"),
    }  # fmt: skip


def timed(function, *arguments):
    """The best time of the calls that begin within 0.7 s, and the result."""
    times, begun = [], time.perf_counter()
    while not times or time.perf_counter() - begun < 0.7:
        start, result = time.perf_counter(), function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def speed(shapes):
    import shrinkage as sh

    for shape in shapes:
        X, cases = responses(*shape)
        for case in cases.values():  # compiles, or loads the cache
            sh.fit(X, *case, n_lambdas=3, lambda_min_ratio=0.8)
        times = {name: timed(sh.fit, X, *case)[0] for name, case in cases.items()}
        for name, seconds in times.items():
            base = "cox" if name in ("cox", "fine_gray") else "logistic"
            print(f"{shape} {name}: {seconds:.3f} s, {seconds / times[base]:.1f} times {base}", flush=True)


def peers(shapes, patience):
    import shrinkage as sh

    for shape in shapes:
        X, cases = responses(*shape)
        for name, rivals in {"huber": ["skglm"], "median": ["quantes", "scikit-learn"]}.items():
            sh.fit(X, *cases[name], n_lambdas=9)
            ours, path = timed(sh.fit, X, *cases[name])
            width = path.family.parameters["delta" if name == "huber" else "bandwidth"]
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder) / "problem.npz"
                np.savez(
                    file, X=(X - X.mean(0)) / X.std(0), y=cases[name][0], lambdas=path.lambdas, width=width
                )
                for rival in rivals:
                    command = [
                        os.environ.get("PEERS_PYTHON", sys.executable),
                        "-m",
                        "benchmarks.families",
                        rival,
                    ]
                    run = subprocess.run(
                        [*command, "--file", file, "--patience", str(patience * ours)],
                        capture_output=True,
                        text=True,
                    )
                    if run.returncode:
                        print(f"{rival} is skipped: {run.stderr.splitlines()[-1]}")
                        continue
                    seconds, done = map(float, run.stdout.split()[-2:])
                    share = f"{done:.0f} of {len(path)} lambdas"
                    print(
                        f"{shape} {name}: ours {ours:.3f} s; {rival} {seconds / ours:.1f} times that for {share}"
                    )


def peer_fits(name, X, y, width):
    """A function that fits one lambda after another, each from the last where the peer can."""
    if name == "skglm":
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

        estimator = GeneralizedLinearEstimator(
            datafits.Huber(width), solver=solvers.AndersonCD(warm_start=True)
        )
        return lambda lambda_: estimator.set_params(penalty=penalties.L1(lambda_)).fit(X, y)
    if name == "quantes":
        from quantes.linear import high_dim

        solver, starts = high_dim(X, y), [np.array([])]
        return lambda lambda_: starts.append(
            solver.l1(0.5, lambda_, width, "Logistic", starts[-1], adjust=False)["beta"]
        )
    from sklearn.linear_model import QuantileRegressor

    return lambda lambda_: QuantileRegressor(alpha=lambda_, solver_options={"time_limit": 5}).fit(X, y)


def run_peer(name, file, patience):
    """Print the seconds taken and the lambdas done, of which none begins after `patience` seconds."""
    warnings.simplefilter("ignore")
    X, y, lambdas, width = np.load(file).values()
    X = np.asfortranarray(X)
    peer_fits(name, np.asfortranarray(X[:50, :9]), y[:50], float(width))(lambdas[9])
    start, fit, done = time.perf_counter(), peer_fits(name, X, y, float(width)), 0
    while done < len(lambdas) and time.perf_counter() - start < patience:
        with suppress(TypeError):  # scikit-learn, when its solver has run out of time
            fit(lambdas[done])
        done += 1
    print(time.perf_counter() - start, done)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--shapes", nargs="+", default=["50000x100", "400x10000"])
    parser.add_argument("--patience", type=float, default=10, help="stop a peer at this multiple of our time")
    parser.add_argument("--file", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    shapes = [tuple(map(int, shape.split("x"))) for shape in arguments.shapes]
    if arguments.file:
        run_peer(arguments.what, arguments.file, arguments.patience)
    elif arguments.what in ("speed", "peers"):
        speed(shapes) if arguments.what == "speed" else peers(shapes, arguments.patience)
    else:
        {"robustness": robustness, "coverage": coverage}[arguments.what](arguments.draws)


if __name__ == "__main__":
    main()
