"""The textbook picture of two coefficients: contours of the loss touch the region that the penalty allows."""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.api import fit
from shrinkage.designs.base import Design
from shrinkage.models.path import Path
from shrinkage.penalties import ElasticNet, Ridge
from shrinkage.reporting.traces import Traces

# Beyond this the contours are too thin to see.
_MOST_CORRELATION = 0.95


class Geometry(NamedTuple):
    """Two coefficients per standard deviation at each lambda, and without a penalty."""

    coefs: Array
    best: Array
    # The columns' correlation, and the penalty's multipliers of |b| and of b^2.
    shape: Array


def leading_pair(path: Path, row: int) -> Array | None:
    """For least squares: the column with the largest coefficient, and the next that is no near copy."""
    problem = path.require_problem("The explorer")
    if not (path.family.quadratic and path.family.n_outputs == 1 and problem.design.in_memory):
        return None
    traces = Traces.of(path)
    columns = traces.keys[traces.ranked(row)[:10]]
    x, weights = _standardized(problem.design, columns)
    if x is None or len(columns) < 2:
        return None
    distinct = np.abs(weights * x[:, 0] @ x) < _MOST_CORRELATION
    return columns[[0, distinct.argmax()]] if distinct.any() else None


def geometry_of(path: Path, pair: Array | None) -> Geometry | None:
    """The path's rows, penalty and lambdas, fitted on two standardised columns alone."""
    design = path.require_problem("The explorer").design
    if pair is None or path.blend < 1 or not path.penalty.is_elastic_net:
        return None
    x, weights = _standardized(design, pair)
    if x is None or abs(correlation := weights @ x.prod(axis=1)) > 0.999:
        return None
    y, ratio = path.family.targets(design.response)[0], path.penalty.mixing
    penalty = ElasticNet(ratio) if ratio else Ridge()
    fitted = fit(x, y, weights=weights, penalty=penalty, lambdas=np.append(path.lambdas, 0), threads=1)
    deviation = fitted.require_problem("The explorer").columns.response_deviation if ratio else 1.0
    shape = np.array([correlation, ratio, (1 - ratio) / (2 * deviation)])
    return Geometry(fitted.coefs[:-1], fitted.coefs[-1], shape)


def _standardized(design: Design, columns: Array) -> tuple[Array | None, Array]:
    x = design.loaded("The explorer").x.take_columns(columns).to_array()
    weights = design.response.weights / design.response.weights.sum()
    if (np.ptp(x[weights > 0], axis=0) == 0).any():
        return None, weights
    x = x - weights @ x
    return x / np.sqrt(weights @ x**2), weights
