"""The model of the response inside multiple imputation: the likelihood of each row, at drawn parameters."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.families import Family, Poisson
from shrinkage.families.base import Response
from shrinkage.inference.imputation.posterior import Posterior, cluster_moves
from shrinkage.models.observations import Observations
from shrinkage.problem.problem import Problem

_NODES, _SHARES = np.polynomial.legendre.leggauss(4)


class Outcome:
    """The unpenalised model of the response on the completed columns.

    Given its baseline hazard, a row of a Cox model has the likelihood of a Poisson count: its event, with the
    hazard accumulated over its time at risk as the exposure.
    """

    def __init__(
        self,
        problem: Problem,
        response: Response,
        seen: Observations,
        features: Array,
        clusters: Array | None,
    ) -> None:
        self.family, self.clusters = problem.family, clusters
        self.response = response.reweighted(seen.unit)
        self.row_family: Family = Poisson() if self.family.is_survival else self.family
        self.scaled = seen.dispersed or seen.overdispersible
        self.intercept, deviations = problem.intercept, features.std(axis=1)
        self.centers = features.mean(axis=1) * (problem.intercept or not self.family.has_intercept)
        self.inverse = problem.columns.usable / np.where(deviations > 0, deviations, 1.0)
        null, start = problem.solver.null.start, np.zeros((1, len(features) + 1))
        start[0, -1] = null.coefs[0, -1] if problem.intercept else 0.0
        self.posterior = Posterior(self.family, start, null.nuisance[0])
        self.rows, self.effects = self.response, np.zeros((1, features.shape[1]))

    def auxiliary(self) -> list[Array]:
        """What the predictors may depend on besides each other: the offset, and a Cox model's strata."""
        offset = [] if self.response.offset is None else list(self.response.offset)
        if not self.family.is_survival:
            return offset
        strata = self.response.y[3]
        return offset + [strata == label for label in np.unique(strata)[1:]]

    def draw(self, features: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """Draw the parameters. Returns the coefficients of `features`, and each row's linear predictor."""
        family, posterior, weights = self.family, self.posterior, self.response.weights
        offset = self.effects + (0.0 if self.response.offset is None else self.response.offset)
        response = replace(self.response, offset=offset)
        constant = np.full(len(weights), float(self.intercept))
        vectors = np.vstack([(features - self.centers[:, None]) * self.inverse[:, None], constant])
        posterior.update(vectors, response)
        variances = np.ones(len(weights))
        if self.scaled:
            spare = len(weights) - len(vectors)
            variances = self._variances(posterior.mode @ vectors + offset) / random.chisquare(spare)
        coefs = posterior.draw(random, weights**2 @ variances / weights.sum())
        eta, y = coefs @ vectors + offset, response.y
        if family.is_survival:
            y, expected = y[1:2], family.curvature(eta, response, 0.0) / weights
            eta = np.log(np.maximum(expected, 1e-100))
        self.rows = Response(y, 1 / variances)
        if self.clusters is not None:
            scores = self.row_family.evaluate(eta[None], self.rows, posterior.nuisance)[1][0, 0]
            sizes = self.row_family.information(eta, self.rows, posterior.nuisance[0]).diagonal
            limit = np.inf if family.quadratic else 1.0
            moves = cluster_moves(self.effects[0], scores, sizes, self.clusters, random, limit)
            self.effects, eta = self.effects + moves, eta + moves
        return coefs[0, :-1] * self.inverse, eta[0]

    def _variances(self, eta: Array) -> Array:
        """The rows' dispersions, times their number: `a + b / weight`, which suits any kind of weight."""
        from scipy.optimize import nnls

        plain = Response(self.response.y, np.ones(eta.shape[1]))
        scores = self.family.evaluate(eta[None], plain, np.zeros(1))[1][0, 0]
        squares = scores**2 / np.maximum(self.family.information(eta, plain, 0.0).diagonal, 1e-300) + 1e-300
        forms, fitted = np.column_stack([plain.weights, 1 / self.response.weights]), plain.weights
        for _ in range(3 if np.ptp(self.response.weights) else 0):
            fitted = forms @ nnls(forms / fitted[:, None], squares / squares.mean() / fitted)[0]
        return fitted * (squares / fitted).sum()

    def loss_rise(self, rows: Array, eta: Array) -> Callable[[Array], Array]:
        """From moves (any number, rows) of the linear predictors `eta` of `rows`, to each row's rise in loss.

        That is the integral of the score, which every family supplies row by row.
        """
        response, nuisance = self.rows.take(rows), self.posterior.nuisance
        family = self.row_family.fitted(nuisance[0])

        def rise(moves: Array) -> Array:
            points = (eta + np.multiply.outer((_NODES + 1) / 2, moves)).reshape(-1, 1, len(eta))
            scores = family.evaluate(points, response, nuisance.repeat(len(points)))[1]
            return (_SHARES / 2 @ scores.reshape(len(_NODES), -1)).reshape(moves.shape) * moves

        return rise
