"""The coordinates being solved for, with a quadratic model of the loss in them."""

from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.growing import shrunk
from shrinkage.solvers.inner import choice
from shrinkage.solvers.inner.base import InnerSolver, Settings
from shrinkage.solvers.inner.by_output import ByOutput
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.levels import level_scales
from shrinkage.solvers.thresholds import Thresholds


class WorkingSet:
    """A restriction of the problem. The Hessian only preconditions, so it may be stale.

    Only its own methods change it. They choose the form of the model and its solver from what they are told.
    """

    def __init__(
        self,
        objective: Objective,
        terms: Terms,
        settings: Settings,
        coordinates: Array,
        precise: bool = False,
        guide: Guide | None = None,
    ) -> None:
        self.objective, self.all_terms, self.settings, self.guide = (
            objective,
            terms,
            settings,
            guide or Guide(),
        )
        self.hessian: Array | None = None
        self.solver: InnerSolver | None = None
        self.thresholds: Thresholds | None = None
        # Whether Hessians are formed in float64, and whether descent on the columns has proved too slow.
        self.precise, self._descent_failed = precise, False
        plain = terms.convex and (settings.solver, settings.max_iter) == ("auto", None)
        self._rounds = plain and not (precise or objective.family.has_thresholds)
        self.coordinates, self.movable = np.empty(0, dtype=np.intp), terms.movable.nonzero()[0]
        self.change(coordinates)

    def change(self, coordinates: Array) -> None:
        """Work on `coordinates`. A Gaussian Hessian and its factor survive if new ones are appended to the old."""
        old, self.coordinates = self.coordinates, coordinates
        self.objective = self.objective.restrict(coordinates, self._rounds)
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
            known = shrunk(known, kept)
            self.hessian = self.objective.hessian(np.zeros(len(coordinates)), 0.0, self._exact, known)
            self.solver = solver if solver.extend(self.hessian, kept) else self._solver()

    def refresh(self, coefs: Array, nuisance: float, failed: int = 0, lambdas: int = 0) -> None:
        """Build the quadratic model at `coefs`, after `failed` others have not finished a block of `lambdas`."""
        if failed:
            self._descent_failed |= self.descending and costs.descent_has_failed(self.objective, failed)
            if not self.precise and costs.needs_precision(self.objective, failed, lambdas):
                self.precise, self.hessian = True, None
        self.thresholds = self.objective.thresholds(coefs, nuisance)
        if self._descends():
            model = ColumnModel(self.objective, coefs, nuisance)
            self.hessian, self.solver = None, choice.column_solver(model, self.terms, self.settings)
        elif self.thresholds is not None:  # they and the Hessian must be taken at one point
            self.hessian = self.objective.hessian(coefs, nuisance, self._exact, thresholds=self.thresholds)
            self.solver = self._solver()
        elif self.hessian is None or not self.objective.family.quadratic:
            self.hessian = self.guide.hessian(self.objective, coefs, nuisance, self._exact)
            if self.objective.family.coupled and self.objective.n_outputs > 1:
                # Raising all classes alike changes nothing. Without curvature, rounding error would decide that step.
                levels = np.flatnonzero(self.objective.places == len(self.objective.columns))
                self.hessian[np.ix_(levels, levels)] += self.hessian[levels, levels].min(initial=1.0) / 2
            self.solver = self._solver()

    def compressed(self) -> tuple[Array, Array] | None:
        """A quadratic's coordinates and Hessian in float32, from which `resume` is quicker than from the rows."""
        usable = self.objective.family.quadratic and self.is_single
        return (self.coordinates, np.ascontiguousarray(self.hessian)) if usable else None

    def resume(self, hessian: Array) -> None:
        """Adopt the Hessian that `compressed` gave for these coordinates."""
        self.hessian = hessian
        self.solver = self._solver()

    @property
    def descending(self) -> bool:
        """Whether the model is solved on the columns, with no Hessian."""
        return self.hessian is None and self.solver is not None

    @property
    def rough(self) -> Objective | None:
        """The objective in float32, if the first steps should be taken on that."""
        return None if self.hessian is None or self.precise else self.objective.rough

    @property
    def sweeping(self) -> bool:
        """Whether it is solved so, from a guess for each lambda, by a solver that keeps no arrays between calls."""
        return self.solver is not None and not self.solver.chains

    def scales(self, gradients: Array) -> Array | None:
        """What adapts the Hessian to each of the iterates that have these `gradients`, where passes are dear."""
        if self.hessian is None or self.rough is None or self.terms.is_ridge:
            return None
        return level_scales(self.objective, self.terms, self.hessian, gradients)

    def fork(self) -> "WorkingSet":
        """While `sweeping`: a copy for another thread."""
        other = copy(self)
        other.solver = copy(self.solver)
        return other

    @property
    def true_newton(self) -> bool:
        """Whether each step is a true Newton step, solved in full, so that a new model would be no better."""
        return self.solver is not None and self.solver.true_newton

    def model_cost(self, lambdas: int) -> float:
        """The time of a new model, in rounds of `lambdas` lambdas."""
        one_pass = self.hessian is None or self.objective.design.streamed
        return 1.0 if one_pass else costs.hessian_rounds(self.objective, lambdas)

    def replace_slow_solver(self, rounds: int) -> None:
        """Hand over to the default methods if a simpler one runs out of iterations that nobody capped."""
        most = costs.SLOW_ROUNDS if self.terms.convex else costs.SLOW_TANGENT_ROUNDS
        slow = self.solver is not None and (not self.solver.settled or rounds > most)
        if slow and self.settings.solver != "auto" and self.settings.max_iter is None:
            self.settings, self.hessian, self.solver = replace(self.settings, solver="auto"), None, None

    @property
    def is_single(self) -> bool:
        """Whether there is a Hessian, and it is in float32."""
        return self.hessian is not None and self.hessian.dtype == np.float32

    @property
    def _exact(self) -> bool:
        """Whether Hessians are formed in float64. That of a complete quadratic serves the whole path at once."""
        fine = self.complete or self.settings.tol < costs.LEAST_ROUNDED_TOL
        return self.precise or (fine and self.objective.family.quadratic)

    def _solver(self) -> InnerSolver:
        assert self.hessian is not None
        objective, family = self.objective, self.objective.family
        build = partial(choice.hessian_solver, settings=self.settings, threads=objective.design.threads)
        if objective.n_outputs > 1 and len(self.hessian) and not (family.quadratic or family.coupled):
            return ByOutput(self.hessian, self.terms, objective.outputs, build)
        return build(self.hessian, self.terms)

    def _descends(self) -> bool:
        only_if_forced = self._descent_failed or self.settings.solver != "auto"
        return costs.descends(self.objective, only_if_forced, self.terms)
