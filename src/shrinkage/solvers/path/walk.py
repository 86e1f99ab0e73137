"""A path that is solved a stretch at a time, and the route that each lambda takes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers import costs
from shrinkage.solvers.gram_objective import GramObjective
from shrinkage.solvers.path.continuation import in_small_steps, local_optima
from shrinkage.solvers.path.ending import Ending
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.row_space import suits_row_space
from shrinkage.solvers.path.stopping import mark_finite
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.solution import Solution, join

if TYPE_CHECKING:
    from shrinkage.solvers.path.driver import PathSolver

Advance = Callable[[int], None] | None

# Nothing steadies an unpenalised fit, so it is refined against the rows, and to this `tol` at least.
_UNPENALIZED_TOL = 1e-7


class Walk:
    """All state of one solve, from the null model or from `start`, a solution at one lambda.

    A convex path follows its `guide`, if it has one.
    """

    def __init__(
        self,
        solver: "PathSolver",
        start: Solution | None = None,
        ending: Ending | None = None,
        guide: Guide | None = None,
    ) -> None:
        self.solver, self.ending, self.guide = solver, ending, guide
        # Its last row is the last fit, unless that was the null model.
        self.latest = start or solver.null.solution
        self._tracer: Tracer | None = None
        self._reduced: Walk | None = None

    @property
    def has_begun(self) -> bool:
        """Whether it has left the null model."""
        return self.latest is not self.solver.null.solution

    @property
    def last(self) -> Solution:
        """The fit from which the walk goes on."""
        return self.latest if len(self.latest.lambdas) == 1 else self.latest.rows([-1])

    def extend(self, lambdas: Array, advance: Advance = None, more: bool = False) -> Solution:
        """The certified fits at the next, decreasing `lambdas`; fewer if it has a `stop_reason`.

        With `more`, what the next stretch can use is kept.
        """
        null = self.solver.null.solution
        trivial = self._trivial(lambdas)
        parts = [null.repeated(lambdas[:trivial])] if trivial else []
        for part in self._blocks(lambdas[trivial:], more):
            self.latest = part = self.ending.cut(self.solver, self.latest, part) if self.ending else part
            parts.append(part)
            if advance is not None:
                advance(len(part.lambdas))
            if self.ending and part.stop_reason:
                return join(parts, part.stop_reason)
        return join(parts)

    @property
    def nbytes(self) -> int:
        """About what `release` would free."""
        return sum(own.nbytes for own in (self._reduced, self._tracer) if own is not None)

    def release(self, room: float = 0) -> None:
        """Free the working set, but for `room` bytes."""
        for own in (self._reduced, self._tracer):
            if own is not None:
                own.release(room)

    def _trivial(self, lambdas: Array) -> int:
        """How many leading `lambdas` just repeat the null model."""
        solver, null = self.solver, self.solver.null.solution
        if not null.finite[0]:
            return len(lambdas)
        top = null.lambdas[0] * (1 - 1e-13)
        # From a Gram, the exact solver keeps the null model sooner than its copies could be joined on.
        exact = isinstance(solver.objective, GramObjective) and "elastic_net" in solver.terms.offers
        plain = solver.settings.solver == "auto" and not self.has_begun and len(null.coordinates) == 1
        return 0 if exact and plain and 0 < lambdas[-1] < top else int((lambdas >= top).sum())

    def _blocks(self, lambdas: Array, more: bool) -> Iterator[Solution]:
        solver, positive = self.solver, lambdas[lambdas > 0]
        if len(positive) and not solver.terms.convex:
            yield from local_optima(solver, positive, self.last)
        elif len(positive):
            reduces = solver.settings.solver == "auto" and suits_row_space(solver.objective, solver.terms)
            self._tracer = self._tracer or solver.tracer(
                solver.null.solution if reduces else self.last, self.guide
            )
            guesses = self._from_row_space(solver, positive, more) if reduces else None
            steps = (
                solver.null.solution.lambdas[0] < np.inf and solver.settings.max_iter is None and not reduces
            )
            if steps and costs.needs_short_steps(solver.objective):
                yield from in_small_steps(self._tracer, positive, costs.SHORT_STEP, costs.LONGEST_STEP, more)
            else:
                yield from self._tracer.run(positive, guesses, more)
        if len(positive) < len(lambdas):
            yield from (mark_finite(solver, part) for part in self._unpenalized(lambdas[len(positive) :]))

    def _from_row_space(self, ridge: "PathSolver", lambdas: Array, more: bool = False) -> Solution:
        """The fits of wide `ridge` from its row space, which are yet to be certified on the columns."""
        space, reduced = ridge.row_space
        if self._reduced is None or self._reduced.solver is not reduced:
            self._reduced = Walk(reduced)
        return space.expand(self._reduced.extend(lambdas, more=more))

    def _unpenalized(self, zeros: Array) -> Iterator[Solution]:
        solver, null = self.solver, self.solver.null
        objective = (
            solver.objective.on_rows() if isinstance(solver.objective, GramObjective) else solver.objective
        )
        settings = replace(solver.settings, tol=min(solver.settings.tol, _UNPENALIZED_TOL), solver="auto")
        terms, guesses = solver.terms.without_penalty(), None
        if suits_row_space(objective, terms):
            guesses = self._from_row_space(solver.unpenalized(objective, settings), zeros)
        return Tracer(objective, terms, settings, null.kkt_scale, null.solution, null.gradient).run(
            zeros, guesses
        )
