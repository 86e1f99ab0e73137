"""From a problem in the solver's coordinates to its solutions: the null model and the grid."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.ridge import RidgeSolver
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path import stopping
from shrinkage.solvers.path.continuation import in_small_steps
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.null import fit_null
from shrinkage.solvers.path.row_space import RowSpace, suits_row_space
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.path.walk import Walk
from shrinkage.solvers.small.tracer import SmallTracer
from shrinkage.solvers.solution import Solution

# The automatic grid's smallest lambda as a share of its largest, with fewer rows than columns and with more.
_WIDE_DEPTH, _TALL_DEPTH = 1e-2, 1e-4
# A column's gradient is a combination of the row space's components, so these are solved this much more finely.
_ROW_SPACE_MARGIN = 30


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
    def compiles(self) -> bool:
        """Whether the problem is one for the compiled path."""
        return SmallTracer.suits(self.objective, self.terms, self.settings)

    @lazy
    def row_space(self) -> "tuple[RowSpace, PathSolver]":
        """For wide ridge: the reduction to n columns, and the solver of the reduced problem."""
        space = RowSpace(self.objective, self.terms)
        settings = replace(self.settings, tol=self.settings.tol / _ROW_SPACE_MARGIN)
        return space, PathSolver(space.objective, space.terms, 0.0, settings)

    def unpenalized(self, objective: Objective, settings: Settings) -> "PathSolver":
        """The solver whose fit at lambda 0 is this one's, and of least norm."""
        return PathSolver(objective, self.terms.without_penalty(), 0.0, settings)

    def grid(self, count: int, ratio: float | None = None) -> Array:
        """The automatic grid: log-spaced from the null model down, to `ratio` times its top if given."""
        objective, top = self.objective, self.null.lambda_max
        rows = objective.moments.count
        wide = rows < objective.n_columns and rows < np.count_nonzero(objective.scaling.inverse)
        depth = _WIDE_DEPTH if wide else _TALL_DEPTH
        if self.null.solution.lambdas[0] == np.inf:
            top, bottom = self._ridge_range()
            depth = bottom / top
        return (top or 1.0) * (ratio or depth) ** (np.arange(count) / max(count - 1, 1))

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
        curvature = self.objective.family.typical_curvature or self.objective.residual_size
        diagonal = curvature / terms.l2[penalized]
        return 10 * diagonal.sum(), 1e-3 * float(np.median(diagonal))

    def solve(self, lambdas: Array, start: Solution | None = None) -> Solution:
        """Solve at decreasing `lambdas`, from the null model or from `start`, a solution at one lambda."""
        return Walk(self, start).extend(lambdas)

    def tracer(self, start: Solution, guide: Guide | None = None) -> Tracer:
        """What follows the path down from `start`."""
        gradient = self.null.gradient
        if start is not self.null.solution:
            found = self.objective.restrict(start.coordinates).evaluate(start.coefs, start.nuisance, True)
            gradient = found.gradients[0]
        kind = SmallTracer if self.compiles else Tracer
        return kind(self.objective, self.terms, self.settings, self.null.kkt_scale, start, gradient, guide)

    def trace(self, lambdas: Array, start: Solution) -> Iterator[Solution]:
        """A non-convex penalty's fits at positive `lambdas` that follow `start`, unchecked for separation."""
        return in_small_steps(self.tracer(start), lambdas)

    def cut(self, part: Solution) -> Solution:
        """`part`, up to where no usable fit follows."""
        return stopping.cut(self, part)
