"""From a problem in the solver's coordinates to its solutions: the grid, and the route for each lambda."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.ridge import RidgeSolver
from shrinkage.solvers.objective import GramObjective, Objective
from shrinkage.solvers.path import stopping
from shrinkage.solvers.path.continuation import in_small_steps, local_optima
from shrinkage.solvers.path.null import fit_null
from shrinkage.solvers.path.row_space import RowSpace, suits_row_space
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.solution import Solution, join

# The automatic grid's smallest lambda as a share of its largest, with fewer rows than columns and with more.
_WIDE_DEPTH, _TALL_DEPTH = 1e-2, 1e-4
# A column's gradient is a combination of the row space's components, so these are solved this much more finely.
_ROW_SPACE_MARGIN = 30
# Nothing steadies an unpenalised fit, so it is refined against the rows, and to this `tol` at least.
_UNPENALIZED_TOL = 1e-7


class PathSolver:
    """Solves one problem at any lambdas. It holds the null model, and no state of a solve."""

    def __init__(self, objective: Objective, terms: Terms, l1_ratio: float, settings: Settings) -> None:
        self.objective, self.terms, self.settings = objective, terms, settings
        self.null = fit_null(objective, terms, l1_ratio)

    @lazy
    def saturated_loss(self) -> float:
        """The mean loss of a perfect fit."""
        return self.objective.saturated_loss()

    @lazy
    def row_space(self) -> "tuple[RowSpace, PathSolver]":
        """For wide ridge: the reduction to n columns, and the solver of the reduced problem."""
        space = RowSpace(self.objective, self.terms)
        settings = replace(self.settings, tol=self.settings.tol / _ROW_SPACE_MARGIN)
        return space, PathSolver(space.objective, space.terms, 0.0, settings)

    def unpenalized(self, objective: Objective, settings: Settings) -> "PathSolver":
        """The solver whose fit at lambda 0 is this one's, and of least norm."""
        return PathSolver(objective, self.terms.without_penalty(), 0.0, settings)

    def grid(self, count: int) -> Array:
        """The automatic grid: log-spaced, from the null model down."""
        objective, top = self.objective, self.null.lambda_max
        rows = objective.moments.count
        wide = rows < objective.n_columns and rows < np.count_nonzero(objective.scaling.inverse)
        depth = _WIDE_DEPTH if wide else _TALL_DEPTH
        if self.null.solution.lambdas[0] == np.inf:
            top, bottom = self._ridge_range()
            depth = bottom / top
        return (top or 1.0) * depth ** (np.arange(count) / max(count - 1, 1))

    def _ridge_range(self) -> tuple[float, float]:
        """Lambdas at which ridge keeps 1% of the strongest principal component, and 99% of the weakest."""
        if suits_row_space(self.objective, self.terms):
            return self.row_space[1]._ridge_range()
        coordinates = np.flatnonzero(self.terms.movable)
        terms, null = self.terms.take(coordinates), self.null.solution
        penalized = terms.l2 > 0
        if len(coordinates) <= costs.LARGEST_SPECTRUM:
            hessian = self.objective.restrict(coordinates).hessian(null.on(coordinates)[0], null.nuisance[0])
            values = RidgeSolver(hessian, terms).eigenvalues()
            if values.any():
                # Columns in uneven units spread the spectrum without making it less certain.
                floor = 1e-12 * values.max() * terms.l2[penalized].min() / terms.l2.max()
                return 100 * values.max(), max(0.01 * values[values > 0].min(), floor)
        # Without the spectrum: its sum bounds the top, and the diagonal suggests the bottom.
        curvature = 1.0 if self.objective.family.quadratic else self.objective.residual_size
        diagonal = curvature / terms.l2[penalized]
        return 10 * diagonal.sum(), 1e-3 * float(np.median(diagonal))

    def solve(
        self,
        lambdas: Array,
        stop_early: bool = False,
        start: Solution | None = None,
        advance: Callable[[int], None] | None = None,
    ) -> Solution:
        """Solve at decreasing `lambdas`, from the null model or from `start`, a solution at one lambda."""
        parts = []
        for part in self.blocks(lambdas, stop_early, start):
            parts.append(part)
            if advance is not None:
                advance(len(part.lambdas))
        return join(parts, parts[-1].stop_reason if stop_early else None)

    def blocks(
        self, lambdas: Array, stop_early: bool = False, start: Solution | None = None
    ) -> Iterator[Solution]:
        """The same path as consecutive blocks of certified fits, each solved only when it is asked for.

        All state of the solve is in the iterator, so several may be advanced in turn, or dropped. With
        `stop_early` the last block may have a `stop_reason`.
        """
        null = self.null.solution
        top = null.lambdas[0] * (1 - 1e-13)
        trivial = int((lambdas >= top).sum()) if null.finite[0] else len(lambdas)
        # From a Gram, the exact solver keeps the null model sooner than its copies could be joined on.
        exact = isinstance(self.objective, GramObjective) and "elastic_net" in self.terms.offers
        if (
            exact
            and self.settings.solver == "auto"
            and start is None
            and len(null.coordinates) == 1
            and 0 < lambdas[-1] < top
        ):
            trivial = 0
        if trivial:
            yield null.repeated(lambdas[:trivial])
        rest, start = lambdas[trivial:], start or null
        positive = rest[rest > 0]
        parts: Iterable[Solution] = ()
        if len(positive):
            parts = self.trace(positive, start) if self.terms.convex else local_optima(self, positive, start)
        if len(positive) < len(rest):
            parts = chain(parts, self._trace_unpenalized(rest[len(positive) :]))
        for part in parts:
            part = self._cut(part) if stop_early else part
            yield part
            if stop_early and part.stop_reason:
                return

    def trace(self, lambdas: Array, start: Solution) -> Iterator[Solution]:
        """The fits at positive `lambdas` that follow `start`, unchecked for separation."""
        objective, null = self.objective, self.null
        if self.settings.solver == "auto" and suits_row_space(objective, self.terms):
            return self._through_row_space(self, lambdas)
        gradient = null.gradient
        if start is not null.solution:
            gradient = (
                objective.restrict(start.coordinates).evaluate(start.coefs, start.nuisance, True).gradients[0]
            )
        tracer = Tracer(objective, self.terms, self.settings, null.kkt_scale, start, gradient)
        return tracer.run(lambdas) if self.terms.convex else in_small_steps(tracer, lambdas)

    def _trace_unpenalized(self, zeros: Array) -> Iterator[Solution]:
        objective = self.objective.on_rows() if isinstance(self.objective, GramObjective) else self.objective
        settings = replace(self.settings, tol=min(self.settings.tol, _UNPENALIZED_TOL), solver="auto")
        terms, null = self.terms.without_penalty(), self.null
        if suits_row_space(objective, terms):
            parts = self._through_row_space(self.unpenalized(objective, settings), zeros)
        else:
            parts = Tracer(objective, terms, settings, null.kkt_scale, null.solution, null.gradient).run(
                zeros
            )
        yield from (stopping.mark_finite(self, part) for part in parts)

    def _through_row_space(self, ridge: "PathSolver", lambdas: Array) -> Iterator[Solution]:
        """Solve `ridge` in its row space, and certify the result on the columns."""
        (space, reduced), null = ridge.row_space, self.null
        tracer = Tracer(
            ridge.objective, ridge.terms, ridge.settings, null.kkt_scale, null.solution, null.gradient
        )
        return tracer.run(lambdas, space.expand(reduced.solve(lambdas)))

    def _cut(self, part: Solution) -> Solution:
        return stopping.cut(self, part)
