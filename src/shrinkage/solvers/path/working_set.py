"""The coordinates being solved for, with a quadratic model of the loss in them."""

from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner import choice
from shrinkage.solvers.inner.base import InnerSolver, Settings
from shrinkage.solvers.inner.descent import ColumnDescent
from shrinkage.solvers.objective import GramObjective, Objective

_LARGEST_HESSIAN = 10_000


class WorkingSet:
    """A restriction of the problem. The Hessian only preconditions, so it may be stale."""

    def __init__(self, objective: Objective, terms: Terms, settings: Settings, coordinates: Array) -> None:
        self.objective, self.all_terms, self.settings = objective, terms, settings
        self.hessian: Array | None = None
        self.solver: InnerSolver | None = None
        # Set once a float32 Hessian has proved too crude, and once column descent has proved too slow.
        self.precise = self.descent_failed = False
        self.coordinates, self.movable = np.empty(0, dtype=np.intp), terms.movable.nonzero()[0]
        self.change(coordinates)

    def change(self, coordinates: Array) -> None:
        """Work on `coordinates`. A Gaussian Hessian and its factor survive if new ones are appended to the old."""
        old, self.coordinates = self.coordinates, coordinates
        self.objective = self.objective.restrict(coordinates)
        self.complete = len(coordinates) == len(self.movable)
        self.in_order = len(coordinates) == self.objective.size and bool((coordinates == self.movable).all())
        self.terms = self.all_terms if self.in_order else self.all_terms.take(coordinates)
        known, solver, self.hessian, self.solver = self.hessian, self.solver, None, None
        if not self.objective.family.quadratic or known is None or solver is None or self._descends():
            return
        kept = np.flatnonzero(np.isin(old, coordinates, kind="table"))
        if (
            len(kept)
            and np.array_equal(coordinates[: len(kept)], old[kept])
            and self.objective.n_outputs == 1
        ):
            known = known if len(kept) == len(old) else known.take(kept, axis=0).take(kept, axis=1)
            self.hessian = self.objective.hessian(np.zeros(len(coordinates)), 0.0, known=known)
            self.solver = solver if solver.extend(self.hessian, kept) else self._solver()

    def refresh(self, coefs: Array, nuisance: float) -> None:
        """Build the quadratic model at `coefs`."""
        if self._descends():
            descent = ColumnDescent(self.objective, coefs, nuisance, self.settings.max_iter)
            self.hessian, self.solver = None, choice.column_solver(descent, self.terms, self.settings)
            descent.follows = self.solver is descent and not self.objective.family.quadratic
        elif self.hessian is None or not self.objective.family.quadratic:
            self.hessian = self.objective.hessian(coefs, nuisance, self.precise)
            self.solver = self._solver()

    @property
    def descending(self) -> bool:
        """Whether the model is solved on the columns, with no Hessian."""
        return self.hessian is None and self.solver is not None

    @property
    def follows(self) -> bool:
        """Whether each step is a true Newton step, solved in full, so that a new model would be no better."""
        solver = self.solver
        return (
            isinstance(solver, ColumnDescent)
            and solver.follows
            and solver.settled
            and self.objective.family.rowwise
        )

    def give_up_crawling(self, rounds: int) -> None:
        """Hand over to the default methods if a simpler one runs out of iterations that nobody capped."""
        crawls = self.solver is not None and (not self.solver.settled or rounds > 20)
        if crawls and self.settings.solver != "auto" and self.settings.max_iter is None:
            self.settings, self.hessian, self.solver = replace(self.settings, solver="auto"), None, None

    def _solver(self) -> InnerSolver:
        return choice.hessian_solver(self.hessian, self.terms, self.settings)

    def _descends(self) -> bool:
        """Whether sweeps over the columns are cheaper than a Hessian and its factor."""
        design, count = self.objective.design, self.objective.hessian_rows
        if count < 600 or isinstance(self.objective, GramObjective) or not isinstance(design, MemoryDesign):
            return False
        if count > _LARGEST_HESSIAN:
            return True
        if self.descent_failed or self.settings.solver != "auto":
            return False
        if design.sparse and design.narrow is not None:
            return count**2 > 12 * design.narrow.nnz
        return count > 3000 and count > 3 * design.n_rows
