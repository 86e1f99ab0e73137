"""The fit to all rows as a guide to the folds: it lends them its Hessians, and shows them how its path bends."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Design
from shrinkage.problem.problem import Problem
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.solution import Solution

# A Hessian serves at points whose linear predictors differ from its own by at most this root mean square.
_NEAR = 0.3
# Wider problems give each fold its own working set, and in smaller ones a Hessian costs less than adapting it.
_ROWS_PER_COLUMN, _LEAST_CELLS = 2, 1e6
# With so many rows for each coordinate, the held-out rows change a Hessian less than a few lambdas do.
_ROWS_PER_COORDINATE = 100
# The most that is kept for one stage.
_MOST_BYTES = 64 << 20


class _Formed(NamedTuple):
    coordinates: Array
    coefs: Array
    nuisance: float
    precise: bool
    hessian: Array

    def places(self, coordinates: Array) -> Array | None:
        """Where some coordinates are among its own, if all of them are."""
        order = self.coordinates.argsort()
        places = order.take(self.coordinates.searchsorted(coordinates, sorter=order), mode="clip")
        return places if np.array_equal(self.coordinates[places], coordinates) else None


class Lender(Guide):
    """Notes what the fit to all rows finds in a stage, from the fit before that stage on."""

    lends = True

    def __init__(self, problem: Problem) -> None:
        self.whole, self.formed, null = problem.objective, list[_Formed](), problem.solver.null
        # Each lambda, negated so that they rise, with its coefficients and gradients in all coordinates.
        self._keys, self._fits = list[float](), list[Array]()
        self.learn(null.solution, null.gradient[None])

    @classmethod
    def of(cls, problem: Problem) -> "Lender | None":
        """A lender, where Hessians are dear and change along the path."""
        design, family = problem.design, problem.family
        tall = design.n_rows >= _ROWS_PER_COLUMN * design.n_columns
        dear = tall and design.n_rows * design.n_columns * family.n_outputs >= _LEAST_CELLS
        smooth = dear and design.in_memory and not family.quadratic and problem.solver.terms.convex
        return cls(problem) if smooth else None

    def begin_stage(self) -> None:
        """Forget all but the last fit and Hessian."""
        self.formed, self._keys, self._fits = self.formed[-1:], self._keys[-1:], self._fits[-1:]

    def hessian(self, objective: Objective, coefs: Array, nuisance: float, precise: bool) -> Array:
        hessian = objective.hessian(coefs, nuisance, precise)
        if hessian.nbytes + sum(own.hessian.nbytes for own in self.formed) <= _MOST_BYTES:
            self.formed.append(_Formed(objective.coordinates, coefs.copy(), nuisance, precise, hessian))
        return hessian

    def learn(self, part: Solution, gradients: Array) -> None:
        if not self._fits or 16 * self.whole.size * len(self._fits) <= _MOST_BYTES:
            self._keys += (-part.lambdas).tolist()
            self._fits += list(np.stack([part.on(np.arange(self.whole.size)), gradients], axis=1))

    def changes(self, lambdas: Array, coordinates: Array) -> Array:
        """How its coefficients and its gradients change from the lambda before `lambdas` to each of them."""
        rows = [min(bisect_left(self._keys, -lambda_), len(self._keys) - 1) for lambda_ in lambdas]
        found = np.stack([self._fits[row][:, coordinates] for row in (max(rows[0] - 1, 0), *rows)], axis=1)
        return found[:, 1:] - found[:, :1]


class Borrower(Guide):
    """The guide of the fold that has all rows but the `held_out` ones. A block is lent each Hessian once."""

    follows = True

    def __init__(self, lender: Lender, held_out: Callable[[], Design]) -> None:
        self.lender, self.held_out = lender, held_out
        self.borrowed: _Formed | None = None
        self._unused = list[_Formed]()

    def steps(self, objective: Objective, lambdas: Array) -> Array:
        ratios, self._unused = self._ratios(objective), self.lender.formed.copy()
        steps = self.lender.changes(lambdas, objective.coordinates)[0]
        return steps / np.where(ratios > 0, ratios, np.inf)

    def defects(self, objective: Objective, lambdas: Array) -> Array | None:
        own = self.borrowed
        if own is None or (places := own.places(objective.coordinates)) is None:
            return None
        steps, found = self.lender.changes(lambdas, own.coordinates)
        return (found - steps.astype(own.hessian.dtype) @ own.hessian)[:, places] * self._ratios(objective)

    def hessian(self, objective: Objective, coefs: Array, nuisance: float, precise: bool) -> Array:
        distances = [
            self._distance(own, objective, coefs) if own.precise >= precise else np.inf
            for own in self._unused
        ]
        if not min(distances, default=np.inf) < _NEAR:
            self.borrowed = None
            return objective.hessian(coefs, nuisance, precise)
        self.borrowed = self._unused.pop(int(np.argmin(distances)))
        return self._adapted(self.borrowed, objective)

    # The fold's coefficients b are `ratios * b` on the whole's scales, with `b @ shifts` more in the intercepts.

    def _ratios(self, fold: Objective) -> Array:
        ratios = np.append(fold.scaling.inverse * self.lender.whole.scaling.deviations, 1)
        return ratios[fold.coordinates // fold.n_outputs]

    def _shifts(self, fold: Objective) -> tuple[Array, Array]:
        """The places of the intercepts, and `shifts`."""
        columns, outputs = np.divmod(fold.coordinates, fold.n_outputs)
        intercepts = np.flatnonzero(columns == fold.n_columns)
        shifts = np.append(
            (self.lender.whole.scaling.centers - fold.scaling.centers) * fold.scaling.inverse, 0
        )
        return intercepts, shifts[columns, None] * (outputs[:, None] == outputs[intercepts])

    @np.errstate(over="ignore", invalid="ignore")
    def _distance(self, own: _Formed, fold: Objective, coefs: Array) -> float:
        """The root mean square between the linear predictors of `coefs` and of `own`, if it has their coordinates."""
        if (places := own.places(fold.coordinates)) is None:
            return np.inf
        (intercepts, shifts), step = self._shifts(fold), -own.coefs
        step[places] += self._ratios(fold) * coefs
        step[places[intercepts]] += coefs @ shifts
        step = step.astype(own.hessian.dtype)
        # Standardised columns make the diagonal about the mean curvature of a row.
        squared = step @ own.hessian @ step / (fold.n_outputs * own.hessian.diagonal().mean() + 1e-300)
        return float(np.sqrt(abs(squared))) if np.isfinite(squared) else np.inf

    def _adapted(self, own: _Formed, fold: Objective) -> Array:
        """The fold's Hessian at the point of `own`."""
        whole, places, hessian = self.lender.whole, own.places(fold.coordinates), own.hessian
        assert places is not None
        # A loss that is no sum over rows has no share of the held-out ones to take out.
        takes_out = whole.family.rowwise and whole.moments.count < _ROWS_PER_COORDINATE * len(places)
        if takes_out:
            rows = Objective(self.held_out(), whole.family, whole.moments, whole.scaling, whole.intercept)
            removed = rows.restrict(own.coordinates).hessian(own.coefs, own.nuisance, own.precise)
            hessian = np.subtract(hessian, removed, out=removed)
        if not np.array_equal(fold.coordinates, own.coordinates):
            hessian = hessian.take(places, axis=0).take(places, axis=1)
        if not takes_out:
            return hessian
        # T'HT for the map T above: a rescaling, and a term of low rank for the intercepts.
        (intercepts, shifts), ratios = self._shifts(fold), self._ratios(fold)
        scale = whole.moments.weight / fold.moments.weight
        border = (
            hessian[:, intercepts] * ratios[:, None] + shifts @ hessian[np.ix_(intercepts, intercepts)] / 2
        )
        own_type, roots = hessian.dtype, (ratios * np.sqrt(scale)).astype(hessian.dtype)
        hessian *= roots
        hessian *= roots[:, None]
        hessian += (
            np.hstack([border, shifts], dtype=own_type)
            @ np.hstack([scale * shifts, scale * border], dtype=own_type).T
        )
        return hessian
