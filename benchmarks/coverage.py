"""How often intervals hold the truth, and whether stability selection keeps its bound.

    python -m benchmarks.coverage [--draws 300] [--only gaussian] [--threads 1]

Each design is fixed, and the response is drawn again and again. Unless a case says otherwise it has
200 rows and 300 AR(0.5) columns, five with an effect of 0.5; a tall one has 1,000 rows and 20 columns. `Draws` counts
those that were not refused. Cases on real designs need ../shared/data.
"""

import argparse
import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.special

import shrinkage as sh
from benchmarks.responses import draw_response

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FAMILIES = (
    "binomial",
    "cox",
    "poisson",
    "negative_binomial",
    "gamma",
    "tweedie",
    "ordinal",
    "fine_gray",
    "huber",
    "quantile",
)


def autoregressive(random, rows, columns, rho):
    """Gaussian columns of unit variance, whose correlation at lag k is rho^k."""
    x = random.normal(size=(rows, columns))
    for column in range(1, columns):
        x[:, column] = rho * x[:, column - 1] + np.sqrt(1 - rho**2) * x[:, column]
    return x


def respond(random, family, eta):
    """A response of the family; a Cox one has about 70% events, and a Tweedie one about 20% zeros."""
    rows, mean = len(eta), np.exp(np.minimum(eta, 50))
    if family == "binomial":
        return random.random(rows) < 1 / (1 + np.exp(-eta))
    if family == "poisson":
        return random.poisson(mean)
    if family in ("gamma", "negative_binomial"):
        amounts = random.gamma(2, mean / 2)
        return amounts if family == "gamma" else random.poisson(amounts)
    if family == "tweedie":
        return random.gamma(random.poisson(2 * mean**0.5), mean**0.5 / 2)
    if family == "cox":
        time, end = random.exponential(np.exp(-eta)), random.exponential(3, rows)
        return sh.Survival(np.minimum(time, end), time < end)
    if family == "fine_gray":  # the incidence at time t is 1 - (1 - 0.6 (1 - exp(-t))) ^ exp(eta)
        reached, end = (1 - random.random(rows) ** (1 / mean)) / 0.6, random.exponential(3, rows)
        time = np.where(reached < 1, -np.log(np.abs(1 - reached)), random.exponential(size=rows))
        return sh.Survival(np.minimum(time, end), (time < end) * np.where(reached < 1, 1, 2), event_value=1)
    if family in ("huber", "quantile", "ordinal"):
        return draw_response(family, eta[:, None], random)
    return eta + random.normal(size=rows)


@dataclass
class Case:
    """`dependent` draws the noise of all rows, if they are not alike and independent."""

    name: str
    x: np.ndarray
    truth: np.ndarray
    family: str = "gaussian"
    options: dict = field(default_factory=dict)
    dependent: Callable | None = None
    moving: bool = False  # each draw gives the effects to other columns

    def responses(self, draws):
        random = np.random.default_rng(11)
        for _ in range(draws):
            truth = random.permutation(self.truth) if self.moving else self.truth
            yield truth, self.response(random, self.x @ truth)

    def response(self, random, eta):
        if self.dependent is None:
            return respond(random, self.family, eta)
        noise = self.dependent(random)
        shares = scipy.special.ndtr(noise)  # so that each row alone still follows the family
        if self.family == "cox":
            time, end = -np.log(shares) * np.exp(-eta), random.exponential(3, len(eta))
            return sh.Survival(np.minimum(time, end), time < end)
        return shares < scipy.special.expit(eta) if self.family == "binomial" else eta + noise


def sparse(columns, places, size=0.5):
    truth = np.zeros(columns)
    truth[places] = size
    return truth


def climate(name, prefix=""):
    table = pd.read_csv(DATA / name).filter(regex=f"^(?!year|pr_){prefix}")
    return (table - table.mean()) / table.std()


def genes(name, count):
    """The most variable genes of a real study, standardised."""
    x = pd.read_csv(DATA / name).drop(columns="y").to_numpy()
    x = x[:, np.argsort(-x.var(axis=0))[:count]]
    return (x - x.mean(axis=0)) / x.std(axis=0)


def cases() -> Iterator[Case]:
    random = np.random.default_rng(10)
    wide, spread = autoregressive(random, 200, 300, 0.5), np.arange(30, 300, 60)
    tall, five = autoregressive(random, 1000, 20, 0.5), sparse(300, spread)
    yield Case("gaussian", wide, five)
    yield Case("gaussian, AR(0.95)", autoregressive(random, 200, 300, 0.95), five)
    yield Case("gaussian, 60 effects of 0.2", wide, sparse(300, np.arange(0, 300, 5), 0.2))
    if DATA.exists():
        sea = climate("climate_pacific_sst.csv", "sst").to_numpy()
        yield Case("gaussian, sea temperatures", sea, sparse(sea.shape[1], [100, 230, 400], 1.0))
        three = sparse(300, [50, 150, 250], 1.0)
        yield Case("gaussian, riboflavin", genes("riboflavin.csv.gz", 300), three, moving=True)
        yield Case("binomial, colon", genes("colon.csv.gz", 300), three, "binomial", moving=True)
    for family in ("binomial", "cox"):
        yield Case(f"{family}, effects of 1", wide, 2 * five, family)
    for family in FAMILIES:
        yield Case(family, wide, five, family)
        yield Case(f"{family}, tall", tall, sparse(20, np.arange(0, 20, 4)), family)
    yield from dependent_cases(random, five)


def dependent_cases(random, truth) -> Iterator[Case]:
    """Columns and noise that are dependent alike, so that the model's own standard errors misjudge them."""
    firms, years = np.divmod(np.arange(200), 10)

    def shared(random, *groupings):
        parts = [random.normal(size=200)[labels] for labels in (np.arange(200), *groupings)]
        return sum(parts) / np.sqrt(len(parts))

    kinds = {
        "20 clusters": (lambda own: shared(own, firms), {"groups": firms}),
        "20 by 10 clusters": (lambda own: shared(own, firms, years), {"groups": [firms, years]}),
        "AR(0.6) in time": (lambda own: autoregressive(own, 1, 200, 0.6)[0], {"errors": "serial"}),
    }
    for name, (draw, remedy) in kinds.items():
        x = np.column_stack([draw(random) for _ in truth])
        for family in ("gaussian", "binomial", "cox")[: 3 if name == "20 clusters" else 1]:
            yield Case(f"{family}, {name}", x, truth, family, remedy, draw)
            yield Case(f"{family}, {name}, 6 columns", x[:, :6], sparse(6, [0, 3]), family, remedy, draw)
    x = random.normal(size=(200, len(truth)))
    unequal = {"options": {"errors": "robust"}, "dependent": lambda own: x[:, 30] * own.normal(size=200)}
    yield Case("gaussian, unequal variance", x, truth, **unequal)


def intervals(case, draws, threads):
    """One line of the table: coverage, width, power, and what survives Benjamini and Hochberg's adjustment."""
    rows, methods = [], set()
    for truth, y in case.responses(draws):
        with contextlib.suppress(sh.InputError):
            result = sh.debias(case.x, y, family=case.family, threads=threads, **case.options)
            rows.append((truth, result.lower, result.upper, result.p_bh))
            methods.add(result.method)
    if not rows:
        return f"| {case.name} | refused |"
    truth, lower, upper, adjusted = np.swapaxes(rows, 0, 1)
    held, signal, found = (lower <= truth) & (truth <= upper), truth != 0, adjusted < 0.05
    false = (found & ~signal).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return (
        f"| {case.name} | {'/'.join(sorted(methods))} | {len(rows)} | {held[~signal].mean():.1%} "
        f"| {held[signal].mean():.1%} | {held.mean(axis=0).min():.0%} | {np.median(upper - lower):.2f} "
        f"| {(lower > 0)[signal].mean():.0%} | {found[signal].mean():.0%} | {false.mean():.1%} |"
    )


def treatment(draws, threads):
    """A treatment among 300 controls, some of which act on it and on y alike; each draw has new rows."""
    rank = np.arange(1.0, 301)
    confounders = {
        "five of 0.5": 0.5 * (rank <= 5),
        "ten of 0.2": 0.2 * (rank <= 10),
        "all, falling as 0.7 / k": 0.7 / rank,
    }
    models = [("gaussian", name) for name in confounders] + [
        ("binomial", "ten of 0.2"),
        ("cox", "ten of 0.2"),
    ]
    for (family, name), effect in itertools.product(models, (0.5, 0, -0.5)):
        coefs = confounders[name]
        random, found = np.random.default_rng(12), []
        for _ in range(draws):
            x = autoregressive(random, 200, 300, 0.3)
            dose = x @ coefs + random.normal(size=200)
            y = respond(random, family, effect * dose + x @ coefs)
            result = sh.debias(np.c_[dose, x], y, family=family, columns=0, threads=threads)
            found.append((result.estimate[0], result.lower[0] < effect < result.upper[0]))
        mean, held = np.mean(found, axis=0)
        yield f"treatment, {family}, {name}, effect {effect}, {draws} draws: mean {mean:.3f}, covered {held:.1%}"


def joint(draws, threads):
    """How often the test of an idle category and of an idle curve rejects at 5%; each draw has new rows."""
    for family, columns, clustered in (
        ("gaussian", 300, False),
        ("binomial", 300, False),
        ("gaussian", 5, True),
    ):
        random, rejected, groups = np.random.default_rng(13), [], np.arange(200) % 25
        for _ in range(draws):
            table = pd.DataFrame(autoregressive(random, 200, columns, 0.5)).add_prefix("x")
            y = respond(random, family, 0.5 * (table.x0 + table.x3).to_numpy())
            table["kind"] = pd.qcut(table.x0 + random.normal(size=200), 5, list("abcde"))
            options = {"groups": groups} if clustered else {}
            y = y + random.normal(size=25)[groups] if clustered else y
            formula = ". - x1 + s(x1)"
            result = sh.debias(
                table, y, formula=formula, columns=["kind", "x1"], family=family, threads=threads, **options
            )
            rejected.append([test.p_value < 0.05 for test in result.joint])
        category, curve = np.mean(rejected, axis=0)
        yield f"joint, {family}, {columns} columns, {result.errors}: category {category:.1%}, curve {curve:.1%}"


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
    parser.add_argument("--draws", type=int, default=300)
    parser.add_argument("--only", default="", help="a regular expression for the names of cases and studies")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print(
        "| Case | Method | Draws | Zeros | Non-zeros | Worst | Width | Power | Found | False |\n"
        + "|---" * 10
        + "|"
    )
    for case in cases():
        if re.search(options.only, case.name):
            print(intervals(case, options.draws, options.threads), flush=True)
    for study in (treatment, joint, prediction, stability, verdicts):
        for line in study(options.draws, options.threads) if re.search(options.only, study.__name__) else ():
            print(line, flush=True)


if __name__ == "__main__":
    main()
