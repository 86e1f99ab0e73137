"""Each lambda's own diagonal for a shared Hessian, on tables of counts with many categories.

A rare level's curvature changes severalfold within a block of lambdas, and from fold to fold. For Poisson counts it
is the level's expected count, which is its observed count plus its gradient, and so costs no pass.
"""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.base import InnerSolver
from shrinkage.solvers.objective import Objective

# A curvature is moved by at most this factor.
_MOST_CHANGE = 10.0


def level_scales(objective: Objective, terms: Terms, hessian: Array, gradients: Array) -> Array | None:
    """For each row of `gradients`, the D for which D H D has about the true diagonal; None if that is not known."""
    usable = objective.family.curvature_is_mean and "elastic_net" in terms.offers and not terms.bounded
    columns = objective.columns
    if not (usable and objective.intercept and objective.design.sparse and len(columns) < len(hessian)):
        return None
    intercept, places = objective.places.argmax(), objective.places
    shares, inverse = (
        np.append(objective.scaling.centers[columns], 0)[places],
        np.append(objective.inverse, 1)[places],
    )
    # An indicator is known by its variance. A column that only resembles one costs time at worst.
    is_level = np.abs(shares * (1 - shares) * inverse**2 - 1) < 1e-6
    observed, overall = objective.observed()
    drift = gradients[:, [intercept]]
    expected = np.append(observed[columns], 0)[places] + gradients / inverse + shares * drift
    diagonal = (expected * (1 - 2 * shares) + shares**2 * (overall + drift)) * inverse**2
    known = np.maximum(hessian.diagonal(), 1e-300)
    ratios = np.where(is_level, diagonal / known, (overall + drift) / known[intercept])
    return np.sqrt(ratios.clip(1 / _MOST_CHANGE, _MOST_CHANGE))


def solve_scaled(
    solver: InnerSolver, terms: Terms, scales: Array, coefs: Array, gradients: Array, lambdas: Array,
    tolerances: Array, backwards: bool,
) -> None:  # fmt: skip
    """`solver.solve` with D H D for H. In terms of D times the coefficients, that changes only the penalty."""
    coefs *= scales
    gradients /= scales
    for i in range(len(lambdas))[:: -1 if backwards else 1]:
        own, row = replace(terms, l1=terms.l1 / scales[i], l2=terms.l2 / scales[i] ** 2), slice(i, i + 1)
        solver.solve(own, coefs[row], gradients[row], lambdas[row], tolerances[row] / scales[i].max(), False)
    coefs /= scales
    gradients *= scales
