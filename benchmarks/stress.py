"""Seeded random combinations of family, penalty, storage and options, each checked by the referee.

    python -m benchmarks.stress 20000           # seeds 0 to 19,999
    python -m benchmarks.stress 1 --first 42    # one seed; `draw(42)` gives its arguments

A trial passes if it is certified, if it is refused with an InputError, or if it warns that no finite
fit exists where the penalty lets coefficients run away. Even seeds also draw the later families, and terms, or a
kind of fit that `invariances.py` checks; odd seeds keep the trials that they have always had.
Every third trial is sent down the routes of large data, such as sweeps in float32 and checks in few bits.
"""

import argparse
import re
import signal
import time
import traceback
import warnings
from collections import defaultdict
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse

import shrinkage as sh
from benchmarks.invariances import CHECKS, referee_for
from benchmarks.responses import draw_response

FAMILIES = (
    "gaussian", "multi-response", "binomial", "multinomial", "poisson", "negative_binomial", "gamma",
    "tweedie", "cox",
)  # fmt: skip
LATER_FAMILIES = ("probit", "cloglog", "huber", "quantile", "quantiles", "ordinal", "fine_gray")
MODES = ("plain", "plain", "terms", *CHECKS)
TERMS = (
    "{x}", "s({x})", "s({x})", "s({x}, monotone='increasing')", "steps({x})", "steps({x}, monotone='decreasing')",
    "poly({x}, 2)", "lag({x}, 1, 2)", "anomaly({x}, by=zone)", "{x} + {x}:zone",
)  # fmt: skip
PENALTIES = ("lasso", "lasso", "elastic_net", "ridge", "scad", "mcp", "group")
STORAGE = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_array,
}
PASSES = ("certified", "refused", "no finite fit")


@dataclass
class Trial:
    """`sh.fit(X, y, **options)`, and the same problem as `Referee(X, plain_y, **problem)`."""

    X: object
    y: object
    options: dict
    plain_y: object
    problem: dict
    folds: int
    label: str
    mode: str = "plain"


def draw_columns(rng, n, p):
    """Awkward columns, and a well-scaled version to draw the response from."""
    rho = rng.choice([0, 0.5, 0.95, 0.999])
    X = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    style = rng.choice(["normal", "normal", "mostly zero", "binary", "heavy tails"])
    if style == "mostly zero":
        X *= rng.random((n, p)) < 0.2
    elif style == "binary":
        X = (X > 0.5) * 1.0
    elif style == "heavy tails":
        X /= np.sqrt(rng.chisquare(3, (n, 1)) / 3)
    if rng.random() < 0.15:
        X[:, rng.integers(p)] = X[:, rng.integers(p)]
    if rng.random() < 0.15:
        X[:, rng.integers(p)] = rng.choice([0, 1, 0.1])
    awkward = X.copy()
    if rng.random() < 0.25:
        awkward += rng.choice([0, 5, 1000], p)
    if rng.random() < 0.3:
        awkward *= 10.0 ** rng.uniform(-3, 3, p)
    return awkward, X


def draw_family(rng, name, eta):
    """The response and family for the package, then the response and options for the referee."""
    aliases = {
        "multi-response": "gaussian",
        "probit": "binomial",
        "cloglog": "binomial",
        "quantiles": "quantile",
    }
    n, family = len(eta), aliases.get(name, name)
    y, problem = draw_response(family, eta, rng), {"family": family}
    if family in ("huber", "quantile"):
        styles = (
            y,
            y + 1e3 * (rng.random(n) < 0.05),
            y.round(),
            np.exp(y.clip(-5, 5)),
            y + 30 * eta[:, 0],
            y + 1e4,
        )
        y = styles[rng.integers(len(styles))]
    if family in ("gaussian", "gamma", "tweedie", "huber", "quantile") and rng.random() < 0.3:
        y = y * 10.0 ** rng.uniform(-4, 5)
    if name == "cox":
        times = np.ceil(y[:, 0] * 4) if rng.random() < 0.5 else y[:, 0]
        start = times * rng.uniform(0, 0.9, n) * (rng.random(n) < 0.5) if rng.random() < 0.3 else None
        parts = times, y[:, 1] > 0, start, rng.integers(3, size=n) if rng.random() < 0.3 else None
        problem["ties"] = str(rng.choice(["efron", "breslow"]))
        return sh.Survival(*parts), sh.families.Cox(problem["ties"]), parts, problem
    if name == "fine_gray":
        times = np.ceil(y[:, 0] * 4) if rng.random() < 0.5 else y[:, 0]
        parts = times, y[:, 1], None, rng.integers(3, size=n) if rng.random() < 0.3 else None
        problem["ties"] = str(rng.choice(["efron", "breslow"]))
        return sh.Survival(*parts, event_value=1), sh.families.FineGray(problem["ties"]), parts, problem
    if name in ("probit", "cloglog"):
        problem["link"], family = name, sh.families.Binomial(name)
    elif name == "huber":
        family = sh.families.Huber(np.median(abs(y - y.mean())) / 3 + 1e-9 if rng.random() < 0.2 else None)
    elif family == "quantile":
        problem["level"] = (
            (0.1, 0.5, 0.8) if name == "quantiles" else float(rng.choice([0.05, 0.3, 0.5, 0.9]))
        )
        family = sh.families.Quantile(problem["level"])
    elif name == "tweedie":
        problem["power"] = float(rng.choice([1.1, 1.5, 1.9]))
        family = sh.families.Tweedie(problem["power"])
    elif name == "negative_binomial":
        family = sh.families.NegativeBinomial([None, 0.5, 20.0][rng.integers(3)])
    elif name == "multinomial":
        problem["grouped"] = bool(rng.random() < 0.3)
        family = sh.families.Multinomial(grouped=problem["grouped"])
    return y, family, y, problem


def draw_penalty(rng, name, X, per_column=True):
    """The package's penalty, and the referee's options."""
    p, shared = X.shape[1], {}
    if per_column and rng.random() < 0.3:
        shared["factors"] = rng.uniform(0.2, 3, p)
        if p > 1 and rng.random() < 0.6:
            shared["factors"][rng.integers(p)] = 0
    if per_column and rng.random() < 0.25:
        unit = 1 / np.maximum(X.std(axis=0), 1e-3)
        shared["lower"] = rng.choice([-np.inf, -0.2, 0], p) * unit
        shared["upper"] = rng.choice([np.inf, np.inf, 0.2], p) * unit
    if name in ("l0", "adaptive"):
        return (sh.penalties.L0 if name == "l0" else sh.penalties.AdaptiveLasso)(**shared), shared
    if name in ("lasso", "ridge"):
        kind = sh.penalties.Lasso if name == "lasso" else sh.penalties.Ridge
        return kind(**shared), shared | {"l1_ratio": float(name == "lasso")}
    if name == "elastic_net":
        shared["l1_ratio"] = float(rng.choice([0.05, 0.5, 0.95]))
        own = rng.spawn(1)[0]  # leaves the draws of the other trials as they are
        if per_column and own.random() < 0.5:
            shared["edges"] = np.argwhere(np.triu(own.random((p, p)) < 3 / p, 1))
            shared["l1_ratio"] *= float(own.choice([1, 0.01]))
            return sh.penalties.GraphNet(**shared), shared
        return sh.penalties.ElasticNet(**shared), shared
    shared["l1_ratio"] = float(rng.choice([1, 1, 0.7]))
    if name == "group":
        shared |= {"groups": rng.integers(p // 3 + 1, size=p), "within": float(rng.choice([0, 0, 0.5]))}
        return sh.penalties.GroupLasso(**shared | ({} if per_column else {"groups": None})), shared
    return getattr(sh.penalties, name.upper())(**shared), shared | {"penalty": name}


def draw_terms(rng, X):
    """A table with a category, and the options that give its columns their shapes."""
    table = (
        pd.DataFrame(X[:, :4]).add_prefix("x").assign(zone=rng.choice(list("abc"), len(X), p=[0.6, 0.3, 0.1]))
    )
    if rng.random() < 0.3:
        return table, {"smooth": True, "interactions": bool(rng.random() < 0.3)}
    terms = [str(rng.choice(TERMS)).format(x=name) for name in table.columns[:-1]]
    return table, {"formula": " + ".join([*terms, "zone"])}


def draw(seed, scale=1):
    """The trial of a seed. `scale` multiplies the rows and the columns, to reach the large-data code."""
    rng = np.random.default_rng(seed)
    family, penalty, storage = (str(rng.choice(names)) for names in (FAMILIES, PENALTIES, list(STORAGE)))
    mode = "plain"
    if seed % 2 == 0:
        family, mode = str(rng.choice(FAMILIES + 3 * LATER_FAMILIES)), str(rng.choice(MODES))
        penalty = mode if mode in ("l0", "adaptive") else penalty
    n, p = int(rng.choice([8, 25, 60, 200])), int(rng.choice([1, 3, 10, 30, 80], p=[0.1, 0.3, 0.3, 0.2, 0.1]))
    n, p = n * scale, p * scale
    X, tame = draw_columns(rng, n, p)
    outputs = 3 if family in ("multi-response", "multinomial") else 1
    eta = tame[:, :3] @ rng.standard_normal((min(p, 3), outputs)) * rng.choice([0, 0.3, 1])
    y, family_object, plain_y, problem = draw_family(rng, family, eta.clip(-6, 6))
    penalty_object, penalty_options = draw_penalty(rng, penalty, X, mode != "terms")

    shared = {"standardize": bool(rng.random() < 0.75), "intercept": family == "cox" or rng.random() < 0.85}
    if rng.random() < 0.4:
        counts = rng.integers(4, size=n) * 1.0
        shared["weights"] = counts if rng.random() < 0.5 else rng.lognormal(size=n) * 1e3
    if rng.random() < 0.3:
        width = len(np.unique(y)) if family == "multinomial" else outputs
        shared["offset"] = rng.normal(0, 0.5, (n, width) if outputs > 1 else n)
    options = shared | {"family": family_object, "penalty": penalty_object}
    if rng.random() < 0.25 and mode != "stopping":
        options["lambdas"] = 10.0 ** rng.uniform(-3, 0.5, rng.choice([1, 4]))
    else:
        options["n_lambdas"] = int(rng.choice([5, 20, 20, 100], p=[0.3, 0.3, 0.35, 0.05]))
    problem |= penalty_options | shared
    folds = 3 if rng.random() < 0.1 else 0
    extras = [
        key
        for key in ("weights", "offset", "factors", "lower", "edges", "lambdas")
        if key in problem | options
    ]
    extras += [f"no {key}" for key in ("standardize", "intercept") if not shared[key]] + ["CV"] * bool(folds)
    if rng.random() < 0.1:
        options["solver"] = str(rng.choice(["cd", "fista", "admm"]))
        extras.append(options["solver"])
    stored = STORAGE[storage](X)
    if mode == "terms":
        stored, shapes = draw_terms(rng, X)
        storage, options = str(shapes), options | shapes
    label = ", ".join([family, penalty, mode, f"{n} x {p}", storage, *extras])
    return Trial(stored, y, options, plain_y, problem, folds, label, mode)


def can_diverge(trial):
    problem = trial.problem
    unshrunk = trial.mode == "l0" or ("penalty" in problem and problem["l1_ratio"] == 1)
    return problem["family"] not in ("gaussian", "huber", "quantile") and (
        unshrunk or not np.all(problem.get("factors", 1))
    )


def verdict(trial, path, converged, messages):
    """The outcome and its detail, for a call that returned."""
    if len(messages) != (not converged.all()):
        return "wrong number of warnings", "; ".join(messages)
    if not (np.isfinite(path.coefs).all() and np.isfinite(path.intercepts).all()):
        return "not finite", ""
    if "lambdas" in trial.options and len(path) != len(trial.options["lambdas"]):
        return "grid cut short", ""
    with np.errstate(all="ignore"):
        if trial.mode not in ("l0", "adaptive"):
            kkt = referee_for(trial, path).kkt(path.lambdas, path.coefs, path.intercepts)
            for index in np.flatnonzero(path.converged & ~(kkt <= 1.01e-4)):
                return (
                    "silent miss",
                    f"lambda number {index}: referee {kkt[index]:.1e}, ours {path.kkt[index]:.1e}",
                )
        if trial.mode in CHECKS and (complaint := CHECKS[trial.mode](trial, path)):
            return "silent miss", complaint
    if converged.all():
        return "certified", ""
    if "not certified" not in messages[0] and can_diverge(trial):
        return "no finite fit", ""
    return "warned", f"{messages[0][:70]} (worst kkt {path.kkt.max():.1e})"


def run(trial):
    """The outcome of a trial, and a detail."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", sh.ConvergenceWarning)
            if trial.folds:
                result = sh.cross_validate(trial.X, trial.y, folds=trial.folds, **trial.options)
                path, scores = result.path, result.mean[result.converged]
            else:
                result = path = sh.fit(trial.X, trial.y, **trial.options)
                scores = path.lambdas
        if not np.isfinite(scores).all():
            return "not finite", "lambdas or scores"
        return verdict(trial, path, result.converged, [str(warning.message) for warning in caught])
    except sh.InputError as error:
        return "refused", str(error)
    except TimeoutError:
        return "hang", ""
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return "crash", f"{error!r} at {place.filename.rpartition('shrinkage/')[2]}:{place.lineno}"


@contextmanager
def as_if_large():
    """Lower the sizes from which the package takes the routes of large data."""
    limits = {
        "designs.in_memory": "_LEAST_SWEPT_ROWS _LEAST_SWEPT_CELLS _LEAST_COARSE _COARSE_COLUMNS",
        "families.class_hessian": "_LEAST_SPARSE_BLOCK",
        "matrices": "_TALL_ROWS _TALL_RATIO",
        "matrices.dense": "_CACHED_BYTES _LEAST_PICKED",
        "solvers.costs": "_COMPILED_CELLS",
        "solvers.objective": "_SINGLE_PRECISION_WORK _QUADRATIC_SINGLE_WORK",
        "tuning.borrowing": "_LEAST_CELLS",
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch("shrinkage.families.cox._MANY_EVENTS", 8))
        for module, names in limits.items():
            stack.enter_context(mock.patch.multiple(f"shrinkage.{module}", **dict.fromkeys(names.split(), 0)))
        yield


def give_up(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the rows and the columns")
    parser.add_argument("--only", default="", help="a regular expression that a trial's label must match")
    parser.add_argument("--patience", type=int, default=30, help="CPU seconds that make a trial a hang")
    arguments = parser.parse_args()
    signal.signal(signal.SIGPROF, give_up)
    outcomes, refusals, times = defaultdict(int), defaultdict(list), []
    for seed in range(arguments.first, arguments.first + arguments.count):
        trial = draw(seed, arguments.scale)
        if not re.search(arguments.only, trial.label):
            continue
        start = time.process_time()
        signal.setitimer(signal.ITIMER_PROF, arguments.patience)
        with as_if_large() if seed % 3 == 0 else nullcontext():
            outcome, detail = run(trial)
        signal.setitimer(signal.ITIMER_PROF, 0)
        times.append((time.process_time() - start, seed, trial.label))
        outcomes[outcome] += 1
        if outcome == "refused":
            refusals[re.sub(r"\d[\d.e+-]*", "#", detail)].append(seed)
        elif outcome not in PASSES:
            print(f"{outcome}: seed {seed} ({trial.label}) {detail}", flush=True)
    for message, seeds in refusals.items():
        print(f"refused {len(seeds)} times, first at seed {seeds[0]}: {message}")
    for seconds, seed, label in sorted(times, reverse=True)[:5]:
        print(f"slow: {seconds:.1f} s of CPU, seed {seed} ({label})")
    print(f"{dict(outcomes)} in {sum(entry[0] for entry in times):.0f} s of CPU")
    raise SystemExit(not set(outcomes) <= set(PASSES))


if __name__ == "__main__":
    main()
