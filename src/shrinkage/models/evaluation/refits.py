"""The two small fits that judging needs: the null model, and the slope of the outcome on the predictions."""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.errors import InputError
from shrinkage.families.base import Family, Response
from shrinkage.matrices import as_matrix
from shrinkage.models.evaluation.estimates import UNDEFINED, Estimate
from shrinkage.models.fitting import fit_path
from shrinkage.models.path import Path
from shrinkage.penalties import Lasso
from shrinkage.problem.problem import Problem
from shrinkage.solvers.inner.base import Settings


def problem_of(family: Family, column: Array, response: Response) -> Problem:
    """The problem of one unpenalised column."""
    design = MemoryDesign(as_matrix(column[:, None]), response, 1, family.rowwise)
    return Problem(design, family, Lasso(), Settings(), True, family.has_intercept, np.ones(1, dtype=bool))


def fit_constant(problem: Problem, family: Family) -> Path:
    """The null model of a problem's rows: a constant and the offset. `family` is the judged model's."""
    nothing = {"penalty": Lasso(factors=np.inf), "unpenalized": np.zeros_like(problem.unpenalized)}
    own = problem.changed(family=family, intercept=family.has_intercept, settings=Settings(), **nothing)
    return fit_path(own, np.ones(1))


def calibration_slope(family: Family, link: Array, response: Response) -> Estimate:
    """The coefficient of `link` (rows,) as the only column; undefined if it is constant or separates the rows."""
    if not np.ptp(link) > 0:
        return UNDEFINED
    response = Response(response.y, response.weights / response.weights.mean(), shared=response.shared)
    try:  # with the link as the offset too, the solver starts from a slope of 1
        path = fit_path(problem_of(family, link, replace(response, offset=link[None])), np.ones(1))
    except InputError:  # as with one class
        return UNDEFINED
    if not path.converged[0]:
        return UNDEFINED
    slope = 1 + float(path.coefs[0, 0])
    eta = slope * link[None] + path.constants[0, 0]
    information = family.information(eta, response, 0.0)
    residuals = -family.evaluate(eta[None], response, path.nuisance)[1][0, 0]
    # Centred like this, the slope's influence needs no term for the intercept.
    centered = link[None] - np.average(link, weights=information.diagonal)
    return Estimate(
        slope, information.scores(centered, residuals)[0] / np.vdot(centered, information.times(centered))
    )
