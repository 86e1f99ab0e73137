"""From a problem in the solver's coordinates to its solutions: the grid, the route for each lambda, stopping."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.certificate import diverges
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.ridge import RidgeSolver
from shrinkage.solvers.objective import GramObjective, Objective
from shrinkage.solvers.path.null import fit_null
from shrinkage.solvers.path.row_space import RowSpace, suits_row_space
from shrinkage.solvers.path.tracer import Tracer
from shrinkage.solvers.solution import Solution, join

SATURATED = "the fit is saturated: it explains over 99.9% of the null deviance"
DIVERGING = "no finite fit exists at the next lambda: the columns separate the response"
_SHORT_STEPS = 10
_WIDEST_QUARTILES = 30
EXTREME = (
    f"the fit is diverging: the hazard ratio between its quartiles of risk passes exp({_WIDEST_QUARTILES})"
)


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
        # A column's gradient is a combination of the components', so these must be solved more finely.
        return space, PathSolver(
            space.objective, space.terms, 0.0, replace(self.settings, tol=self.settings.tol / 30)
        )

    def grid(self, count: int) -> Array:
        """The automatic grid: log-spaced, from the null model down."""
        objective, top = self.objective, self.null.lambda_max
        depth = 1e-2 if objective.moments.count < np.count_nonzero(objective.scaling.inverse) else 1e-4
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
        if len(coordinates) <= 3000:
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
        null = self.null.solution
        trivial = int((lambdas >= null.lambdas[0] * (1 - 1e-13)).sum()) if null.finite[0] else len(lambdas)
        # From a Gram, the exact solver keeps the null model sooner than its copies could be joined on.
        exact = (
            isinstance(self.objective, GramObjective)
            and type(self.terms) is Terms
            and self.settings.solver == "auto"
        )
        if (
            exact
            and start is None
            and len(null.coordinates) == 1
            and 0 < lambdas[-1] < null.lambdas[0] * (1 - 1e-13)
        ):
            trivial = 0
        parts = [null.repeated(lambdas[:trivial])] if trivial else []
        reason = None
        for part in self._parts(lambdas[trivial:], start):
            if advance is not None:
                advance(len(part.lambdas))
            if stop_early:
                part, reason = self._cut(part)
            parts.append(part)
            if reason:
                break
        return join(parts, reason)

    def _parts(self, lambdas: Array, start: Solution | None) -> Iterator[Solution]:
        positive = lambdas[lambdas > 0]
        if len(positive) and self.terms.convex:
            yield from self._trace(self.objective, self.terms, self.settings, positive, start)
        elif len(positive):
            yield from self._local_optima(positive, start or self.null.solution)
        if len(positive) < len(lambdas):
            # Nothing steadies an unpenalised fit, so it is refined against the rows and to more digits.
            objective = (
                self.objective.on_rows() if isinstance(self.objective, GramObjective) else self.objective
            )
            terms = self.terms.without_penalty()
            settings = replace(self.settings, tol=min(self.settings.tol, 1e-7), solver="auto")
            parts = self._trace(objective, terms, settings, lambdas[len(positive) :], None)
            yield from map(self._check_finite, parts)

    def _local_optima(self, lambdas: Array, last: Solution) -> Iterator[Solution]:
        """The path of a non-convex penalty, from `last`.

        A long step can pass a finite local optimum and land where the columns separate the response. So a fit
        that runs off to infinity counts only once short steps from the fit before it have done the same.
        """
        sound = not self._runs_off(last)[0]
        while len(lambdas):
            for part in self._long_steps(lambdas, last):
                part = self._check_finite(part)
                if doubtful := sound and (runs_off := self._runs_off(part)).any():
                    good = part.rows(slice(int(runs_off.argmax())))
                    last = good.rows([-1]) if len(good.lambdas) else last
                    part = join([good, self._short_steps(lambdas[len(good.lambdas)], last)])
                    sound = not self._runs_off(part)[-1]
                last, lambdas = part.rows(slice(-1, None)), lambdas[len(part.lambdas) :]
                yield part
                if doubtful:
                    break

    def _runs_off(self, part: Solution) -> Array:
        return ~part.finite | self._extreme_risks(part)

    def _long_steps(self, lambdas: Array, start: Solution) -> Iterator[Solution]:
        return self._trace(self.objective, self.terms, self.settings, lambdas, start)

    def _short_steps(self, lambda_: float, last: Solution) -> Solution:
        """The fit at `lambda_`, reached through nearer lambdas that are solved one at a time."""
        for lambdas in np.geomspace(min(last.lambdas[0], 2 * lambda_), lambda_, _SHORT_STEPS + 1)[1:, None]:
            last = self._check_finite(next(self._long_steps(lambdas, last)))
            if not last.finite[0]:
                break
        return replace(last, lambdas=np.array([lambda_]))

    def _trace(
        self, objective: Objective, terms: Terms, settings: Settings, lambdas: Array, start: Solution | None
    ) -> Iterator[Solution]:
        yardstick, gradient = self.null.yardstick, self.null.gradient
        if settings.solver == "auto" and suits_row_space(objective, terms):
            solver = self if terms is self.terms else PathSolver(objective, terms, 0.0, settings)
            space, reduced = solver.row_space
            guesses = space.expand(reduced.solve(lambdas))
            return Tracer(objective, terms, settings, yardstick, self.null.solution, gradient).run(
                lambdas, guesses
            )
        if start is None or start is self.null.solution:
            start = self.null.solution
        else:
            gradient = (
                objective.restrict(start.coordinates).evaluate(start.coefs, start.nuisance, True).gradients[0]
            )
        if not terms.convex:
            return _by_continuation(Tracer(objective, terms, settings, yardstick, start, gradient), lambdas)
        return Tracer(objective, terms, settings, yardstick, start, gradient).run(lambdas)

    def _check_finite(self, part: Solution) -> Solution:
        """Mark the lambdas at which no finite optimum exists. A convex penalty rules that out above 0."""
        if self.objective.family.quadratic or (self.terms.convex and part.lambdas[-1] > 0):
            return part
        finite, least = part.finite.copy(), np.inf
        for row in reversed(range(len(finite))):
            # A fit that has run off has a lower loss than the finite ones after it.
            if part.losses[row] + self.objective.rounding(part.losses[row]) < least:
                finite[row] = not self._diverges(part.rows([row]))
                least = part.losses[row] if finite[row] else least
        return replace(part, finite=finite)

    def _diverges(self, one: Solution) -> bool:
        coordinates = np.union1d(one.coordinates[one.coefs[0] != 0], self.null.start.coordinates)
        coefs, terms = one.on(coordinates)[0], self.terms.take(coordinates)
        free = terms.unrestrained(coefs, one.lambdas[0])
        if not (free & ~terms.unpenalized).any():
            return False
        if free.sum() > 2 * self.objective.moments.count * self.objective.n_outputs + 2000:
            return self._diverges_wide()
        objective = self.objective.restrict(coordinates)
        return diverges(objective, coefs, one.nuisance[0], free, self.null.start.on(coordinates)[0])

    def _diverges_wide(self) -> bool:
        """The same question for an unpenalised fit with too many columns for a Hessian."""
        terms = self.terms.without_penalty()
        if not suits_row_space(self.objective, terms):
            return self.objective.family.separable
        reduced = PathSolver(self.objective, terms, 0.0, self.settings).row_space[1]
        return not reduced.solve(np.zeros(1)).finite[0]

    def _cut(self, part: Solution) -> tuple[Solution, str | None]:
        """End an automatic path at the first saturated fit, or before a diverging one."""
        family, reason, count = self.objective.family, None, len(part.lambdas)
        if family.quadratic:
            return part, None
        unexplained = (part.losses - self.saturated_loss) < 1e-3 * (
            self.null.solution.losses - self.saturated_loss
        )
        if not family.separable:  # large counts can be fitted that well for good reason
            unexplained &= np.count_nonzero(part.coefs, axis=1) >= self.objective.moments.count
        if unexplained.any():
            count, reason = int(unexplained.argmax()) + 1, SATURATED
        if (extreme := self._extreme_risks(part)[:count]).any():
            count, reason = int(extreme.argmax()), EXTREME
        if not part.finite[:count].all():
            count, reason = int(part.finite.argmin()), DIVERGING
        return part.rows(slice(count)), reason

    def _extreme_risks(self, part: Solution) -> Array:
        """Where a Cox fit all but orders the events. Its deviance does not show that, but its risks do."""
        if self.objective.family.rowwise or np.abs(part.coefs).sum(axis=1).max() < _WIDEST_QUARTILES / 2:
            return np.zeros(len(part.lambdas), dtype=bool)
        objective = self.objective.restrict(part.coordinates)
        eta = objective.design.eta(objective.predictor(part.coefs, part.nuisance, objective.shift))[:, 0]
        low, high = np.quantile(eta[:, objective.design.response.weights > 0], [0.25, 0.75], axis=1)
        return high - low > _WIDEST_QUARTILES


def _by_continuation(tracer: Tracer, lambdas: Array) -> Iterator[Solution]:
    """Follow a non-convex penalty in small steps, so that its solution hardly depends on the user's grid."""
    edges = np.concatenate([np.minimum(tracer.last.lambdas, 1e6 * lambdas[0]), lambdas])
    gaps = np.log(edges[:-1] / edges[1:])
    steps = np.clip(np.ceil(gaps / 0.1 - 1e-6), 1, 100).astype(int)
    fine = np.concatenate(
        [
            end * np.exp(gap * np.arange(count)[::-1] / count)
            for end, gap, count in zip(lambdas, gaps, steps, strict=True)
        ]
    )
    wanted, done = np.zeros(len(fine), dtype=bool), 0
    wanted[steps.cumsum() - 1] = True
    for part in tracer.run(fine):
        rows = wanted[done : done + len(part.lambdas)]
        done += len(rows)
        if rows.any():
            yield part.rows(rows)
