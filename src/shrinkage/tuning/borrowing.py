"""A fold's Hessians from those of the fit to all rows. They only precondition, so no certificate rests on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Design
from shrinkage.problem.problem import Problem
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.working_set import HessianSource

# A Hessian serves at points whose linear predictors differ from its own by at most this root mean square.
_NEAR = 0.2
# Wider problems give each fold its own working set, and in smaller ones a Hessian costs less than adapting it.
_ROWS_PER_COLUMN, _LEAST_CELLS = 2, 1e6
# The most that is kept for one stage.
_MOST_BYTES = 64 << 20


class _Formed(NamedTuple):
    coordinates: Array
    coefs: Array
    nuisance: float
    precise: bool
    hessian: Array


class Lender:
    """The Hessians that the fit to all rows, whose objective is `whole`, formed in this stage."""

    def __init__(self, whole: Objective) -> None:
        self.whole, self.formed = whole, list[_Formed]()

    @classmethod
    def of(cls, problem: Problem) -> "Lender | None":
        """A lender, where Hessians are dear and change along the path."""
        design, family = problem.design, problem.family
        tall = design.n_rows >= _ROWS_PER_COLUMN * design.n_columns
        dear = tall and design.n_rows * design.n_columns * family.n_outputs >= _LEAST_CELLS
        return cls(problem.objective) if dear and design.in_memory and not family.quadratic else None

    def begin_stage(self) -> HessianSource:
        """What stands for `Objective.hessian` in the fit to all rows."""
        self.formed = []

        def form(objective: Objective, coefs: Array, nuisance: float, precise: bool) -> Array:
            hessian = objective.hessian(coefs, nuisance, precise)
            if hessian.nbytes + sum(own.hessian.nbytes for own in self.formed) <= _MOST_BYTES:
                self.formed.append(_Formed(objective.coordinates, coefs.copy(), nuisance, precise, hessian))
            return hessian

        return form

    def to_fold(self, held_out: Callable[[], Design]) -> HessianSource:
        """What stands for `Objective.hessian` in the fold that has all other rows. Each is lent to it once."""
        unused = self.formed.copy()

        def borrow(fold: Objective, coefs: Array, nuisance: float, precise: bool) -> Array:
            for position, own in enumerate(unused):
                fits = own.precise >= precise and np.isin(fold.coordinates, own.coordinates).all()
                if fits and (hessian := self._adapted(own, fold, coefs, held_out)) is not None:
                    del unused[: position + 1]
                    return hessian
            return fold.hessian(coefs, nuisance, precise)

        return borrow

    def _adapted(
        self, own: _Formed, fold: Objective, coefs: Array, held_out: Callable[[], Design]
    ) -> Array | None:
        """The fold's Hessian at the point of `own`, if that is near `coefs`."""
        whole, order = self.whole, own.coordinates.argsort()
        places = order[own.coordinates.searchsorted(fold.coordinates, sorter=order)]
        # The fold's coefficients b are `ratios * b` on the whole's scales, with `b @ shifts` more in the intercepts.
        columns, outputs = np.divmod(fold.coordinates, fold.n_outputs)
        intercepts = np.flatnonzero(columns == fold.n_columns)
        ratios = np.append(fold.scaling.inverse * whole.scaling.deviations, 1)[columns]
        shifts = np.append((whole.scaling.centers - fold.scaling.centers) * fold.scaling.inverse, 0)[columns]
        shifts = shifts[:, None] * (outputs[:, None] == outputs[intercepts])
        step = -own.coefs
        step[places] += ratios * coefs
        step[places[intercepts]] += coefs @ shifts
        # Standardised columns make the diagonal about the mean curvature of a row.
        if not step @ own.hessian @ step < _NEAR**2 * fold.n_outputs * own.hessian.diagonal().mean():
            return None
        if not whole.family.rowwise:  # no sum over rows, so the held-out ones cannot be taken out
            return own.hessian[np.ix_(places, places)]
        rows = Objective(held_out(), whole.family, whole.moments, whole.scaling, whole.intercept)
        removed = rows.restrict(own.coordinates).hessian(own.coefs, own.nuisance, own.precise)
        hessian = np.subtract(own.hessian, removed, out=removed)
        if not np.array_equal(fold.coordinates, own.coordinates):
            hessian = hessian.take(places, axis=0).take(places, axis=1)
        # T'HT for the map T above: a rescaling, and a term of low rank for the intercepts.
        scale = whole.moments.weight / fold.moments.weight
        border = (
            hessian[:, intercepts] * ratios[:, None] + shifts @ hessian[np.ix_(intercepts, intercepts)] / 2
        )
        hessian *= ratios * scale
        hessian *= ratios[:, None]
        hessian += np.hstack([border, shifts]) @ (scale * np.hstack([shifts, border]).T)
        return hessian
