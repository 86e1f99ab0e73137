"""The unpenalised fit on a given support, for the relaxed lasso and for subset selection."""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers.path.driver import PathSolver
from shrinkage.solvers.path.newton import Batch, converge
from shrinkage.solvers.path.row_space import suits_row_space
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution


class Refitter:
    """Fits one problem with no penalty on any support. Bounds hold, and the fit of least norm is taken."""

    def __init__(self, solver: PathSolver) -> None:
        self.solver, self.terms = solver, solver.terms.without_penalty()
        self.settings = replace(solver.settings, solver="auto")
        self.always = np.flatnonzero(solver.terms.unpenalized)

    def fit(self, support: Array, start: Solution) -> Solution:
        """The certified fit at lambda 0 on `support` and the null model's coordinates, begun at `start`."""
        solver, zero = self.solver, np.zeros(1)
        coordinates, kkt_scale = np.union1d(support, self.always), solver.null.kkt_scale
        if not kkt_scale.null_gradient or len(coordinates) == len(self.always):
            return replace(solver.null.solution, lambdas=zero)
        if suits_row_space(solver.objective, self.terms.take(coordinates)):
            return self._fit_wide(coordinates)
        working = WorkingSet(solver.objective, self.terms, self.settings, coordinates)
        coefs, nuisance = start.on(coordinates), start.nuisance.copy()
        found = working.objective.evaluate(coefs, nuisance)
        null = solver.null.solution
        if not found.losses[0] <= null.losses[0]:
            coefs, nuisance = null.on(coordinates), null.nuisance.copy()
            found = working.objective.evaluate(coefs, nuisance)
        batch = Batch(zero, kkt_scale.targets(zero, self.settings.tol), coefs, nuisance, *found, np.zeros(1))
        converge(working, batch)
        return replace(batch.solution(coordinates, kkt_scale.divisor(zero)), rounds=None)

    def _fit_wide(self, coordinates: Array) -> Solution:
        """With more columns than rows: the whole problem at lambda 0, the others pinned."""
        inside = np.zeros(len(self.terms.l1), dtype=bool)
        inside[coordinates] = True
        lower, upper = np.where(inside, self.terms.lower, 0.0), np.where(inside, self.terms.upper, 0.0)
        terms = replace(self.terms, lower=lower, upper=upper)
        return PathSolver(self.solver.objective, terms, 0.0, self.settings).solve(np.zeros(1))
