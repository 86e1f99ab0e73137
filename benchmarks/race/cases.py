"""The workloads, and their data.

On a shared grid, columns have unit variance and a Gaussian y has too, so that every package's conventions for
standardising, ridge and the elastic net describe the same problem. Default calls get the raw columns.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import signal, sparse, special

from benchmarks.race import workloads
from benchmarks.referee import Referee

REAL_DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
THETA = 2.0
GROUP_SIZE = 5
L1_RATIOS = {"ridge": 0.0, "elastic_net": 0.5}
BOTH = ("path", "cv")
DEFAULTS = ("default-path", "default-cv")


@dataclass(frozen=True)
class Case:
    """One workload. Its modes are `DEFAULTS`, or on a shared grid "path", "cv", "one" (lambda) and "predict"."""

    name: str
    n: int = 0
    p: int = 0
    rho: float = 0.5
    family: str = "gaussian"
    penalty: str = "lasso"
    modes: tuple = ("path",)
    columns: str = "ar1"  # or equicorrelated, orthonormal (within groups), sparse, one-hot
    density: float = 0.001
    signals: int = 20
    responses: int = 1
    dtype: str = "float64"
    order: str = "C"
    file: str = ""
    target: str = "y"
    drop: tuple = ()
    workload: str = ""  # a generator in workloads.py
    seed: int = 0

    def miniature(self):
        """The same kind of problem, small enough to warm a contestant up."""
        columns = "sparse" if self.columns == "one-hot" else self.columns
        return replace(
            self, n=300, p=20, rho=0.2, density=0.1, signals=5, file="", columns=columns, workload=""
        )

    def for_tuning(self):
        """Another size and seed, so that the reported figures come from data that nothing was tuned to."""
        return replace(self, n=self.n * 4 // 5, p=self.p * 6 // 7, seed=1) if self.workload else self


MAIN = [
    Case("gaussian-tiny", 100, 10, modes=BOTH),
    Case("gaussian-tall", 100_000, 200, modes=(*BOTH, "one", "predict")),
    Case("gaussian-wide", 500, 20_000, modes=(*BOTH, "one")),
    Case("gaussian-correlated", 2_000, 1_000, 0.95, modes=BOTH),
    Case("gaussian-sparse", 20_000, 50_000, columns="sparse", modes=BOTH),
    Case("logistic-tall", 50_000, 200, family="binomial", modes=(*BOTH, "one")),
    Case("logistic-correlated", 5_000, 500, 0.8, "binomial", modes=BOTH),
    Case("logistic-wide", 500, 20_000, family="binomial", modes=BOTH),
    Case("poisson-tall", 20_000, 200, family="poisson", modes=BOTH),
]
FAMILIES = [
    Case("poisson-wide", 200, 4_000, family="poisson", modes=BOTH),
    *(
        Case(f"{name}-{shape}", n, p, family=family, responses=responses, modes=BOTH)
        for name, family, responses in [
            ("gamma", "gamma", 1),
            ("tweedie", "tweedie", 1),
            ("negative-binomial", "negative_binomial", 1),
            ("multinomial", "multinomial", 4),
            ("multi-response", "gaussian", 4),
            ("cox", "cox", 1),
        ]
        for shape, n, p in [("tall", 5_000, 100), ("wide", 200, 4_000)]
    ),
]
SWEEP = [
    *(
        Case(f"{penalty.replace('_', '-')}-{shape}", n, p, penalty=penalty, columns=columns)
        for penalty, columns in [
            ("ridge", "ar1"),
            ("elastic_net", "ar1"),
            ("mcp", "ar1"),
            ("scad", "ar1"),
            ("group", "orthonormal"),  # the only design on which grpreg solves the same problem
        ]
        for shape, n, p in [("tall", 10_000, 200), ("wide", 300, 5_000)]
    ),
    Case("group-correlated", 2_000, 500, 0.8, penalty="group"),
    Case("logistic-group", 5_000, 200, family="binomial", penalty="group", columns="orthonormal"),
    Case("logistic-ridge", 5_000, 200, family="binomial", penalty="ridge"),
    Case("logistic-elastic-net", 300, 5_000, family="binomial", penalty="elastic_net"),
    Case("logistic-sparse", 5_000, 10_000, family="binomial", columns="sparse", density=0.004),
    Case("square", 600, 600),
    Case("one-hot", 50_000, 500, columns="one-hot"),
    Case("equicorrelated", 300, 5_000, columns="equicorrelated"),
    Case("dense-truth", 300, 5_000, signals=5_000),
    Case("float32", 50_000, 200, dtype="float32"),
    Case("fortran", 500, 10_000, order="F"),
]
REAL = [
    Case("riboflavin", file="riboflavin.csv.gz", modes=BOTH),
    Case("gasoline", file="gasoline.csv", target="octane"),
    Case("leukemia", family="binomial", file="leukemia.csv.gz", modes=BOTH),
    Case("srbct", family="multinomial", responses=4, file="srbct.csv.gz"),
    Case("nki70", family="cox", file="nki70.csv", target="time", drop=("event",)),
    Case("autoclaims", family="gamma", file="autoclaims.csv", target="PAID"),
    Case("datacar", family="poisson", file="datacar.csv.gz", target="numclaims", drop=("clm", "claimcst0")),
    Case("we8there", columns="sparse", file="we8there_counts.csv.gz", target="Overall"),
]
USERS = [
    Case(
        name.replace("_", "-"),
        n,
        p,
        family=family,
        modes=(*DEFAULTS, *BOTH),
        workload=name,
        seed=2027,
        **more,
    )
    for name, n, p, family, more in [
        ("genotypes", 2_500, 20_000, "gaussian", {}),
        ("cases_and_controls", 2_000, 12_000, "binomial", {}),
        ("methylation", 650, 25_000, "gaussian", {"penalty": "elastic_net"}),
        ("ocean", 140, 9_000, "gaussian", {}),
        ("words", 12_000, 19_000, "binomial", {"columns": "sparse"}),
        ("topics", 3_000, 7_000, "multinomial", {"columns": "sparse", "responses": 6}),
        ("policies", 200_000, 1_081, "poisson", {"columns": "sparse"}),
        ("cell_types", 3_000, 300, "multinomial", {"responses": 10}),
        ("expression", 450, 12_000, "cox", {"penalty": "elastic_net"}),
        ("registry", 80_000, 60, "cox", {}),
        ("fraud", 150_000, 60, "binomial", {}),
        ("clinical", 400, 25, "binomial", {}),
        ("biomarkers", 120, 6_000, "binomial", {"penalty": "elastic_net"}),
        ("embeddings", 6_000, 768, "binomial", {"penalty": "ridge"}),
    ]
]
# Where the peers have no tuned code, a case stays out of the headline.
REAL = [case if case.family == "gamma" else replace(case, modes=(*DEFAULTS, *case.modes)) for case in REAL]
SUITES = {"users": USERS, "main": MAIN, "families": FAMILIES, "sweep": SWEEP, "real": REAL}


def simulate_columns(case, rng):
    n, p = case.n, case.p
    if case.columns == "sparse":
        return sparse.random(n, p, case.density, "csc", random_state=rng, data_rvs=rng.standard_normal)
    if case.columns == "one-hot":
        levels = 50
        codes = rng.integers(levels, size=(n, p // levels)) + np.arange(0, p, levels)
        rows = np.repeat(np.arange(n), codes.shape[1])
        return sparse.csc_matrix((np.ones(codes.size), (rows, codes.ravel())), shape=(n, p))
    X = rng.standard_normal((n, p))
    if case.columns == "equicorrelated":
        return np.sqrt(1 - case.rho) * X + np.sqrt(case.rho) * rng.standard_normal((n, 1))
    X[:, 1:] *= np.sqrt(1 - case.rho**2)
    X = signal.lfilter([1], [1, -case.rho], X, axis=1)
    if case.columns == "orthonormal":
        for j in range(0, p, GROUP_SIZE):
            block = X[:, j : j + GROUP_SIZE]
            block[:] = np.linalg.qr(block - block.mean(axis=0))[0]
    return X


def standardise(X):
    if not sparse.issparse(X):
        X = X - X.mean(axis=0)
        deviations = X.std(axis=0)
        return X / np.where(deviations > 0, deviations, 1)
    variance = np.asarray(X.multiply(X).mean(axis=0) - np.square(X.mean(axis=0))).ravel()
    return sparse.csc_matrix(X @ sparse.diags(1 / np.sqrt(np.where(variance > 0, variance, 1))))


def draw_response(family, eta, rng):
    """A response from each family. `eta` is (rows, K); Cox gives the columns time and event."""
    if family == "multinomial":
        return np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    if family == "gaussian":
        y = eta + rng.standard_normal(eta.shape)
        return y if y.shape[1] > 1 else y[:, 0]
    eta = eta[:, 0]
    mean = np.exp(eta)
    if family == "binomial":
        return rng.binomial(1, special.expit(eta))
    if family == "poisson":
        return rng.poisson(mean)
    if family == "gamma":
        return rng.gamma(2, mean / 2)
    if family == "tweedie":  # power 1.5, dispersion 1
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
    if family == "negative_binomial":
        return rng.poisson(rng.gamma(THETA, mean / THETA))
    death, censoring = rng.exponential(1 / mean), rng.exponential(2, len(eta))
    return np.c_[np.minimum(death, censoring), death < censoring]


def simulate(case, seed=0):
    rng = np.random.default_rng(seed)
    X = standardise(simulate_columns(case, rng))
    count = min(case.signals, case.p)
    beta = np.zeros((case.p, case.responses))
    chosen = np.arange(count) if case.penalty == "group" else rng.choice(case.p, count, replace=False)
    beta[chosen] = rng.standard_normal((count, case.responses))
    eta = X @ beta
    if case.columns == "sparse":  # a few rows hold all the signal
        eta = eta.clip(-20, 20)
    spread = {"gaussian": 2.0, "binomial": 2.0, "multinomial": 1.5, "cox": 1.0}.get(case.family, 0.7)
    return X, draw_response(case.family, spread * eta / eta.std(axis=0), rng)


def read_real(case):
    import pandas as pd

    table = pd.read_csv(REAL_DATA / case.file)
    if case.columns == "sparse":
        X = sparse.csc_matrix((table["count"].astype(float), (table["row"], table["col"])))
        return X, pd.read_csv(REAL_DATA / "we8there_ratings.csv")[case.target].to_numpy()
    y = table[case.target].to_numpy()
    if case.family == "cox":
        y = np.c_[y, table["event"]]
    elif case.family in ("binomial", "multinomial"):
        y = np.unique(y, return_inverse=True)[1]
    X = pd.get_dummies(table.drop(columns=[case.target, *case.drop]), drop_first=True)
    return X.to_numpy(float), y


def build(case, raw=False):
    """X, y, the referee and the 100-lambda grid of a case."""
    if case.workload:
        X, y = getattr(workloads, case.workload)(case.n, case.p, np.random.default_rng(case.seed))
    else:
        X, y = read_real(case) if case.file else simulate(case)
    if not raw and (case.workload or case.file):
        X = standardise(X.astype(float))
    X, y = X.astype(case.dtype, copy=False), y.astype(float)
    if case.family == "gaussian" and not raw:
        y /= y.std(axis=0)
    ratio = L1_RATIOS.get(case.penalty, 1.0)
    referee = Referee(
        X,
        tuple(y.T) if case.family == "cox" else y,
        case.family,
        penalty=case.penalty if case.penalty in ("mcp", "scad") else "lasso",
        l1_ratio=max(ratio, 1e-3),  # ridge has no top: start where glmnet does
        groups=np.arange(X.shape[1]) // GROUP_SIZE if case.penalty == "group" else None,
        theta=THETA,
    )
    lambdas = referee.lambda_max() * np.geomspace(1, 1e-4 if X.shape[0] >= X.shape[1] else 1e-2, 100)
    referee.l1_ratio = ratio
    return X, y, referee, lambdas
