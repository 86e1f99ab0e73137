"""The explorer's lesson: simulated rows whose true coefficients are known."""

import numpy as np
import pandas

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage.reporting.geometry import geometry_of
from shrinkage.reporting.panel import Method, null_score
from shrinkage.tuning.api import cross_validate

TRUTH = np.array([2, 1, -1.5, 0, 0, 0, 0, 0, 0, 0])
ROWS, DEVIATION, NOISE = 200, 2.0, 0.8
# Twenty steps to a decade, from 100 to 0.001, so that the slider stops at 1 and at 0.1.
LAMBDAS = 10 ** (np.arange(40, -61, -1) / 20)
PENALTIES = {"Lasso": "lasso", "Ridge": "ridge", "Elastic net": "elastic_net"}


def draw(sample: int, seed: int = 0) -> tuple[pandas.DataFrame, Array]:
    """The predictors and the response of one sample."""
    random = np.random.default_rng([whole_number(seed, "seed", 0), sample])
    x = random.normal(0, DEVIATION, (ROWS, len(TRUTH)))
    names = [f"x{column + 1}" for column in range(len(TRUTH))]
    return pandas.DataFrame(x, columns=names), x @ TRUTH + random.normal(0, NOISE, ROWS)


def methods(resamples: int, seed: int) -> list[Method]:
    """Each penalty cross-validated on each sample, to start at lambda 1."""
    samples, start = [draw(sample, seed) for sample in range(resamples + 1)], int(np.argmin(abs(LAMBDAS - 1)))
    switch, nulls = [], list[float]()
    for title, penalty in PENALTIES.items():
        results = [cross_validate(x, y, penalty=penalty, lambdas=LAMBDAS) for x, y in samples]
        method, nulls = Method(title, results[0], None, start, TRUTH), nulls or list(map(null_score, results))
        for cv, null in zip(results, nulls, strict=True):
            method.samples.append(
                method.validated(cv, null, geometry_of(cv.path, np.array([0, 1]), "original"))
            )
        switch.append(method)
    return switch
