"""How often intervals hold the truth, and whether stability selection keeps its bound.

    python -m benchmarks.coverage [--draws 500] [--only gaussian] [--peer] [--threads 1]

Each design is fixed, and the response is drawn again and again. Cases on the climate files need
../shared/data, and `--peer` needs hidimstat.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats

import shrinkage as sh

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def autoregressive(random, rows, columns, rho):
    """Gaussian columns of unit variance, whose correlation at lag k is rho^k."""
    x = random.normal(size=(rows, columns))
    for column in range(1, columns):
        x[:, column] = rho * x[:, column - 1] + np.sqrt(1 - rho**2) * x[:, column]
    return x


def respond(random, family, eta):
    """A response of the family; a Cox one has about 70% events."""
    if family == "binomial":
        return random.random(len(eta)) < 1 / (1 + np.exp(-eta))
    if family == "poisson":
        return random.poisson(np.exp(eta))
    if family == "cox":
        time, end = random.exponential(np.exp(-eta)), random.exponential(3, len(eta))
        return sh.Survival(np.minimum(time, end), time < end)
    return eta + random.normal(size=len(eta))


@dataclass
class Case:
    name: str
    x: np.ndarray
    truth: np.ndarray
    family: str = "gaussian"
    options: dict = field(default_factory=dict)
    noise: Callable | None = None

    def responses(self, draws):
        random, eta = np.random.default_rng(1), self.x @ self.truth
        for _ in range(draws):
            yield respond(random, self.family, eta) if self.noise is None else eta + self.noise(random)


def sparse(columns, places, size=0.5):
    truth = np.zeros(columns)
    truth[places] = size
    return truth


def climate(name, prefix=""):
    table = pd.read_csv(DATA / name).filter(regex=f"^(?!year|pr_){prefix}")
    return (table - table.mean()) / table.std()


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    wide, spread = autoregressive(random, 200, 300, 0.5), np.arange(30, 300, 60)
    yield Case("gaussian 200x300", wide, sparse(300, spread))
    yield Case("gaussian 200x300, adjacent signals", wide, sparse(300, np.arange(5)))
    yield Case("gaussian 200x300, AR(0.95)", autoregressive(random, 200, 300, 0.95), sparse(300, spread))
    yield Case("gaussian 200x300, 60 signals of 0.2", wide, sparse(300, np.arange(0, 300, 5), 0.2))
    if DATA.exists():
        indices = climate("climate_indices.csv")
        signals = indices.columns.get_indexer(["NINO3_4", "PDO", "NAO", "AMO", "PNA"])
        yield Case("gaussian climate indices", indices.to_numpy(), sparse(indices.shape[1], signals))
        sea = climate("climate_pacific_sst.csv", "sst").to_numpy()
        yield Case("gaussian sea temperatures", sea, sparse(sea.shape[1], [100, 230, 400], 1.0))
    for family in ("binomial", "poisson", "cox"):
        yield Case(f"{family} 200x300", wide, sparse(300, spread), family)
        yield Case(f"{family} 200x40", wide[:, :40], sparse(40, np.arange(4, 40, 8)), family)
        tall = autoregressive(np.random.default_rng(2), 1000, 20, 0.5)
        yield Case(f"{family} 1000x20", tall, sparse(20, np.arange(0, 20, 4)), family)
    yield from dependent_cases(random)


def dependent_cases(random) -> Iterator[Case]:
    """Noise that the model's own standard errors misjudge, each without and with the remedy."""
    truth, groups = sparse(10, [0, 5]), np.repeat(np.arange(20), 10)
    plain = random.normal(size=(200, 10))
    kinds = {
        "unequal variance": (plain, lambda r: plain[:, 0] * r.normal(size=200), {"errors": "robust"}),
        "20 clusters": (
            plain + random.normal(size=(20, 10))[groups],
            lambda r: r.normal(size=200) + r.normal(size=20)[groups],
            {"groups": groups},
        ),
        "AR(0.6) in time": (
            autoregressive(random, 10, 200, 0.6).T,
            lambda r: autoregressive(r, 1, 200, 0.6)[0],
            {"errors": "serial"},
        ),
    }
    for name, (x, noise, remedy) in kinds.items():
        yield Case(f"errors: {name}, ignored", x, truth, noise=noise)
        yield Case(f"errors: {name}, allowed for", x, truth, options=remedy, noise=noise)


def ours(case, y, threads):
    result = sh.debias(case.x, y, family=case.family, threads=threads, **case.options)
    return result.lower, result.upper, result.method


def least_squares(case, y, threads):
    x = np.column_stack([case.x, np.ones(len(y))])
    coefs, squares, *_ = np.linalg.lstsq(x, y)
    spare = len(y) - x.shape[1]
    margin = scipy.stats.t.ppf(0.975, spare) * np.sqrt(squares / spare * np.linalg.inv(x.T @ x).diagonal())
    return (coefs - margin)[:-1], (coefs + margin)[:-1], "least squares"


def hidimstat(case, y, threads):
    from hidimstat import DesparsifiedLasso
    from sklearn.linear_model import LassoCV

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        peer = DesparsifiedLasso(estimator=LassoCV(), n_jobs=threads)
        peer.fit_importance(case.x, y)
    return peer.confidence_bound_min_, peer.confidence_bound_max_, "hidimstat"


def intervals(case, method, draws, threads):
    """One line of the table: coverage, width and power."""
    lower, upper, names = zip(*(method(case, y, threads) for y in case.responses(draws)), strict=True)
    lower, upper, signal = np.array(lower), np.array(upper), case.truth != 0
    held = ((lower <= case.truth) & (case.truth <= upper)).mean(axis=0)
    return (
        f"| {case.name} | {'/'.join(sorted(set(names)))} | {draws} | {held[~signal].mean():.1%} "
        f"| {held[signal].mean():.1%} | {held.min():.1%} | {(upper - lower).mean():.3f} "
        f"| {(lower > 0)[:, signal].mean():.0%} |"
    )


def prediction(draws, threads):
    """The share of new responses inside 90% prediction intervals; each draw has new rows."""
    for name, rows, columns in (("normal", 200, 300), ("t3", 50, 20), ("gamma", 200, 20)):
        random, held = np.random.default_rng(3), []
        for _ in range(draws):
            x = autoregressive(random, rows + 200, columns, 0.5)
            eta = x @ sparse(columns, np.arange(0, 20, 4))
            y = {
                "normal": eta + random.normal(size=len(x)),
                "t3": eta + random.standard_t(3, len(x)),
                "gamma": random.gamma(2, np.exp(eta) / 2),
            }[name]
            family = "gamma" if name == "gamma" else "gaussian"
            cv = sh.cross_validate(x[:rows], y[:rows], family=family, n_lambdas=30, threads=threads)
            lower, upper = cv.model(intervals=True).predict_interval(x[rows:], 0.9).T
            held.append(((lower <= y[rows:]) & (y[rows:] <= upper)).mean())
        yield f"prediction, {name} noise, {rows}x{columns}, {draws} draws: {np.mean(held):.1%} for 90%"


def stability(draws, threads):
    """False selections beside their bound; each draw has new rows."""
    for name, signals in (("5 signals", np.arange(10, 100, 20)), ("pure noise", [])):
        random, false, found = np.random.default_rng(4), [], []
        for _ in range(draws):
            x, truth = autoregressive(random, 200, 100, 0.5), sparse(100, signals)
            result = sh.stability_selection(x, respond(random, "gaussian", x @ truth), threads=threads)
            false.append((truth[result.selected] == 0).sum())
            found.append((truth[result.selected] != 0).sum())
        yield (
            f"stability, {name}, 200x100, {draws} draws: {np.mean(false):.2f} false (bound "
            f"{result.expected_false:.2f}), {np.mean(found):.2f} true"
        )


def verdicts(draws, threads):
    """What `compare` recommends, on a fifth of the draws; each draw has new rows."""
    for name, rows, truth in (
        ("pure noise", 70, np.zeros(20)),
        ("8 signals of 0.5", 200, sparse(100, np.arange(0, 96, 12))),
        ("100 signals of 0.1", 200, np.full(100, 0.1)),
    ):
        random, counts = np.random.default_rng(5), Counter()
        for _ in range(draws // 5):
            x = random.normal(size=(rows, len(truth)))
            counts[sh.compare(x, respond(random, "gaussian", x @ truth), threads=threads).recommended] += 1
        yield f"verdicts, {name}, {rows}x{len(truth)}: {dict(counts.most_common())}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument("--only", default="", help="cases whose name contains this")
    parser.add_argument("--peer", action="store_true", help="add hidimstat, on a fifth of the draws")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print("| Case | Method | Draws | Zeros | Non-zeros | Worst | Width | Power |\n" + "|---" * 8 + "|")
    for case in cases():
        if options.only in case.name:
            print(intervals(case, ours, options.draws, options.threads), flush=True)
            if case.name == "gaussian climate indices":
                print(intervals(case, least_squares, options.draws, options.threads), flush=True)
            if case.name == "gaussian 200x300" and options.peer:
                print(intervals(case, hidimstat, options.draws // 5, options.threads), flush=True)
    for study in (prediction, stability, verdicts):
        for line in study(options.draws, options.threads) if options.only in study.__name__ else ():
            print(line, flush=True)


if __name__ == "__main__":
    main()
