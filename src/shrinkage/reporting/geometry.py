"""The textbook picture of two coefficients: contours of the loss touch the region that the penalty allows.

It is a slice through the real fit, with all other coefficients held where they are. So its point is the model's own.
"""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem
from shrinkage.reporting.traces import Traces

# Beyond this the contours are too thin to see.
_MOST_CORRELATION = 0.95


class Geometry(NamedTuple):
    """Two coefficients u on the scale of the picture. The penalty is lambda times `l1 @ |u| + l2 @ u**2`."""

    points: Array  # (lambdas, 2)
    centers: Array  # (lambdas, 2): where the loss alone is least
    hessian: Array  # the loss's second derivatives: across, mixed and up
    l1: Array
    l2: Array
    lower: Array
    upper: Array


def leading_pair(path: Path, row: int) -> Array | None:
    """For least squares: the penalised column with the largest coefficient, and the next that is no near copy."""
    problem = path.require_problem("The explorer")
    if not (path.family.quadratic and path.family.n_outputs == 1 and problem.design.in_memory):
        return None
    traces, terms = Traces.of(path), problem.solver.terms
    order = traces.ranked(row)
    columns = traces.keys[order[np.isfinite(traces.units[order])]]
    columns = columns[(terms.l1 + terms.l2)[columns] > 0][:10]
    if len(columns) < 2:
        return None
    x, weighted = _centered(problem, columns)
    gram = weighted @ x
    distinct = gram[0] ** 2 < _MOST_CORRELATION**2 * gram[0, 0] * gram.diagonal()
    return columns[[0, distinct.argmax()]] if distinct.any() else None


def geometry_of(path: Path, pair: Array | None, scale: str = "sd") -> Geometry | None:
    """The picture for two columns, or None where it would not be true."""
    problem = path.require_problem("The explorer")
    if pair is None or path.blend < 1 or not path.penalty.is_elastic_net:
        return None
    x, weighted = _centered(problem, pair)
    gram, deviations = weighted @ x, problem.scaling.deviations[pair]
    if not problem.scaling.inverse[pair].all() or gram[0, 1] ** 2 > 0.998 * gram[0, 0] * gram[1, 1]:
        return None
    design, slopes = problem.design.loaded("The explorer"), path.slopes[:, :, 0]
    y = design.response.y[0] - (0 if design.response.offset is None else design.response.offset[0])
    downhill = weighted @ y - slopes @ design.x.backward(weighted)[:, path.columns].T
    coefs = slopes @ (path.columns[:, None] == pair)

    units = deviations if scale == "sd" else np.ones(2)
    terms, to_solver = problem.solver.terms, deviations / units
    return Geometry(
        points=coefs * units,
        centers=(coefs + downhill @ np.linalg.inv(gram)) * units,
        hessian=(gram / np.outer(units, units))[[0, 0, 1], [0, 1, 1]],
        l1=terms.l1[pair] * to_solver,
        l2=terms.l2[pair] * to_solver**2 / 2,
        lower=terms.lower[pair] / to_solver,
        upper=terms.upper[pair] / to_solver,
    )


def _centered(problem: Problem, columns: Array) -> tuple[Array, Array]:
    """The columns as the intercept leaves them (rows, columns), and their transpose times the rows' shares."""
    design = problem.design.loaded("The explorer")
    x = design.x.take_columns(columns).to_array() - problem.scaling.centers[columns]
    return x, np.ascontiguousarray(x.T * (design.response.weights / design.response.weights.sum()))
