"""Draws of a regression's coefficients, for imputation."""

import numpy as np
import scipy.linalg

from shrinkage._support.arrays import Array
from shrinkage.families.base import Family, Response, weighted_gram

# Keeps a singular system solvable, relative to the curvature of one row.
_FLOOR = 1e-6


def normal_draw(factor: Array, random: np.random.Generator) -> Array:
    """A draw of mean 0 whose precision has the lower Cholesky factor `factor`."""
    return scipy.linalg.lapack.dtrtrs(factor, random.normal(size=len(factor)), lower=True, trans=1)[0]


def linear_draw(
    gram: Array, products: Array, square: float, rows: float, random: np.random.Generator
) -> tuple[Array, float]:
    """The coefficients and the noise's standard deviation of a linear model, from X'X, X'y and y'y."""
    factor = np.linalg.cholesky(gram + _FLOOR * np.eye(len(gram)))
    mode = scipy.linalg.lapack.dpotrs(factor, products, lower=True)[0]
    deviation = np.sqrt(max(square - mode @ products, _FLOOR) / random.chisquare(max(rows - len(gram), 1)))
    return mode + deviation * normal_draw(factor, random), deviation


def cluster_moves(
    effects: Array, scores: Array, information: Array, clusters: Array, random: np.random.Generator,
    limit: float = np.inf,
) -> Array:  # fmt: skip
    """From each row's present random intercept to a new draw, for one output.

    `scores` and `information` are the derivatives of each row's loss, which hold for moves up to `limit`. The
    intercepts' variance is found by moments.
    """
    sums, sizes = np.bincount(clusters, information * effects - scores), np.bincount(clusters, information)
    variance = max((sums @ sums - sizes.sum()) / (sizes @ sizes), 0.0)
    variances = variance / (1 + variance * sizes)
    drawn = sums * variances + np.sqrt(variances) * random.normal(size=len(sums))
    return np.clip(drawn[clusters] - effects, -limit, limit)


class Posterior:
    """The normal approximation to the posterior of a model whose data change a little between draws.

    The columns have unit variance, and the last is the intercept's. A prior with a standard deviation of
    about 3 keeps the slopes finite where the columns separate the response.
    """

    def __init__(self, family: Family, start: Array, nuisance: float = 0.0) -> None:
        self.family, self.mode, self.nuisance = family, start, np.array([nuisance])
        self.factor = np.empty((0, 0))

    def update(self, vectors: Array, response: Response) -> None:
        """Move to the mode for the columns `vectors`, by Newton steps from the last one."""
        family, shape = self.family, self.mode.shape
        outputs, columns = np.divmod(np.arange(self.mode.size), shape[1])
        offset = 0.0 if response.offset is None else response.offset
        for _ in range(50):
            eta = self.mode @ vectors + offset
            loss, scores, sums = family.evaluate(eta[None], response, self.nuisance)
            curvature = family.curvature(eta, response, self.nuisance[0])
            if family.coupled:
                hessian = family.hessian(eta, response, vectors, columns, outputs)
            else:
                hessian = weighted_gram(vectors, curvature[0])
            prior = np.full(len(columns), _FLOOR * curvature.mean())
            if not family.quadratic:
                prior[columns < shape[1] - 1] = min(0.1, curvature.mean())
            self.factor, mode = np.linalg.cholesky(hessian + np.diag(prior)), self.mode.ravel()
            gradient = (scores[0] @ vectors.T).ravel() + prior * mode
            step = scipy.linalg.lapack.dpotrs(self.factor, gradient, lower=True)[0]
            # A step of a few standard errors lands on the mode, near enough.
            near = family.quadratic or step @ gradient < 20 * min(1.0, 10 * curvature.mean())
            for _ in range(0 if near else 30):
                trial = mode - step
                value = family.evaluate(
                    (trial.reshape(shape) @ vectors + offset)[None], response, self.nuisance
                )
                if value[0] + prior @ trial**2 / 2 < loss + prior @ mode**2 / 2:
                    break
                step /= 2
            self.mode = (mode - step).reshape(shape)
            if sums is not None:
                self.nuisance = family.update_nuisance(self.nuisance, sums)[0]
            if near:
                return

    def draw(self, random: np.random.Generator, dispersion: float = 1.0) -> Array:
        """Coefficients as (outputs, columns)."""
        return self.mode + np.sqrt(dispersion) * normal_draw(self.factor, random).reshape(self.mode.shape)
