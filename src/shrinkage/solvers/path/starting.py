"""The first iterates of a block of lambdas, from the fits before it."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.certificate import KktScale
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.checking import Checker
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.newton import Batch, converge, inner_tolerances
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution

# A block's first model is solved as if its iterates were this share of their distance from the optimum.
_FIRST_SHARE = 0.3
# Steps in float32 end at this multiple of its noise, which is first guessed as a share of the residuals' size.
_ABOVE_NOISE, _FIRST_NOISE = 2.0, 3e-8


class Starter:
    """A place on the path. `last` is a solution, perhaps a rough one, and `gradient` is its own in every coordinate."""

    def __init__(
        self,
        objective: Objective,
        terms: Terms,
        kkt_scale: KktScale,
        start: Solution,
        gradient: Array,
        guide: Guide,
    ) -> None:
        self.objective, self.terms, self.kkt_scale, self.guide = objective, terms, kkt_scale, guide
        self.quadratic, self.checker = objective.family.quadratic, Checker(terms)
        self.last, self.gradient = start, gradient
        # The solution before `last` and its gradient, for extrapolation.
        self.before: tuple[Solution, Array] | None = None
        # The last block's mean rounds, and the largest error of its float32 gradients.
        self.rounds, self.noise = 0.0, _FIRST_NOISE * objective.residual_size

    def move_to(self, part: Solution, gradients: Array) -> None:
        """Go on to the end of `part`."""
        count = len(part.lambdas)
        back = max(0, count - 1 - costs.TREND)
        earlier, latest = gradients[[back, count - 1]]  # copied, so that the rest is freed
        self.before = (part.rows(slice(back, back + 1)), earlier) if count > 1 else (self.last, self.gradient)
        self.last, self.gradient = part.rows(slice(count - 1, count)), latest
        self.rounds = part.iterations.mean()

    def reach(self, lambda_: float) -> float:
        """How many times the last step along the path it is to `lambda_`; 0 if that says nothing."""
        if self.before is None:
            return 0.0
        here, behind = self.last.lambdas[0], self.before[0].lambdas[0]
        return min((here - lambda_) / (behind - here), costs.LONGEST_REACH) if here < behind < np.inf else 0.0

    def start(
        self, working: WorkingSet, lambdas: Array, guesses: Solution | None
    ) -> tuple[Batch, Array | None]:
        """Evaluate first iterates: the guesses, or else the path of the quadratic model about `last`.

        Beside the batch it may return the gradients in all coordinates.
        """
        here, targets = (
            self.last.on(working.coordinates),
            self.kkt_scale.targets(lambdas, working.settings.tol),
        )
        if guesses is None:
            self._renew_model(working, here, lambdas)
            coefs, nuisance = (
                self._predict(working, here, lambdas, targets),
                self.last.nuisance.repeat(len(lambdas), axis=0),
            )
            if working.thresholds is not None:
                nuisance += working.thresholds.steps(coefs - here)
        else:
            coefs, nuisance = guesses.on(working.coordinates), guesses.nuisance.copy()
        # A quadratic's first iterate is its solution, so it goes straight to the check on all columns.
        full, rough = self.quadratic and not working.complete and not working.sweeping, working.rough
        objective = rough or working.objective
        found = (
            self.checker.evaluate(working, coefs, nuisance, lambdas)
            if full
            else objective.evaluate(coefs, nuisance)
        )
        batch = Batch(lambdas, targets, coefs, nuisance, *found, np.ones(len(lambdas)))
        if not self.quadratic:
            self._retreat(working, batch, here, objective)
        if rough is not None:
            return batch, self._approach(working, batch, here, may_shorten=guesses is None)
        if full:
            batch.gradients = found.gradients.take(working.coordinates, axis=1)
        return batch, found.gradients if full else None

    def _renew_model(self, working: WorkingSet, here: Array, lambdas: Array) -> None:
        """Where that pays, build a new model at about the middle of the block."""
        kept = working.solver is not None and not (self.guide.follows or self.guide.lends)
        if kept and (
            self.quadratic or not costs.renews_between_blocks(working.model_cost(len(lambdas)), self.rounds)
        ):
            return
        middle, nuisance = here, self.last.nuisance[0]
        if self.guide.follows:
            middle = here + self.guide.steps(working.objective, lambdas)[len(lambdas) // 2]
        if self.before is not None and not self.quadratic:
            reach, earlier = self.reach(lambdas[len(lambdas) // 2]), self.before[0]
            if not self.guide.follows:
                middle = here + reach * (here - earlier.on(working.coordinates))
            if working.objective.family.has_thresholds:
                nuisance = nuisance + reach * (nuisance - earlier.nuisance[0])
        working.refresh(middle[0], nuisance)

    def _predict(self, working: WorkingSet, here: Array, lambdas: Array, targets: Array) -> Array:
        """The model's solutions; or, for a solver that wants a guess for each lambda, the last step extended."""
        solver, terms, coefs = working.solver, working.terms, here.repeat(len(lambdas), axis=0)
        assert solver is not None
        earlier = None if self.before is None else self.before[0]
        if not solver.chains:
            if earlier is not None:
                reaches = np.array([self.reach(lambda_) for lambda_ in lambdas])
                coefs += reaches[:, None] * (here - earlier.on(working.coordinates))
                coefs *= (coefs * here > 0) | terms.smooth
            return coefs.clip(terms.lower, terms.upper)
        gradient = self.gradient[working.coordinates]
        if (
            self.quadratic and self.checker.was_coarse
        ):  # the first iterate is final only if this has all digits
            gradient = working.objective.evaluate(here, self.last.nuisance).gradients[0]
        slopes = gradient[None].repeat(len(lambdas), axis=0)
        if (defects := self.guide.defects(working.objective, lambdas)) is not None:
            slopes += defects
        if earlier is not None and self.reach(lambdas[0]):
            solver.follow((earlier.lambdas[0], self.last.lambdas[0]), earlier.on(working.coordinates)[0])
        distances = 0.0 if self.quadratic else terms.violation(coefs, slopes, lambdas) / targets
        solver.solve(
            terms, coefs, slopes, lambdas, inner_tolerances(working, targets, _FIRST_SHARE * distances), True
        )
        return coefs

    def _approach(self, working: WorkingSet, batch: Batch, here: Array, may_shorten: bool) -> Array | None:
        """Converge in float32, and then evaluate in float64. Returns the gradients in all coordinates, if known.

        That one pass usually certifies the working set, and checks all other columns too.
        """
        complete = working.complete
        converge(working, batch, may_shorten=may_shorten, floor=_ABOVE_NOISE * self.noise)
        fits, rough = (batch.coefs, batch.nuisance), batch.gradients
        found = (
            working.objective.evaluate(*fits)
            if complete
            else self.checker.evaluate(working, *fits, batch.lambdas)
        )
        batch.losses = found.losses
        batch.gradients = found.gradients if complete else found.gradients.take(working.coordinates, axis=1)
        errors = np.abs(batch.gradients - rough).max(axis=1)
        self.noise = float(np.fmax.reduce(errors, initial=self.noise / 2))
        return None if self._retreat(working, batch, here, working.objective) or complete else found.gradients

    def _retreat(self, working: WorkingSet, batch: Batch, here: Array, objective: Objective) -> bool:
        """Send back to `last` the lambdas whose iterate is worse than it. Returns whether there were any."""
        terms = working.terms
        known = self.last.losses + terms.value(here.repeat(len(batch.lambdas), axis=0), batch.lambdas)
        known += objective.rounding(known)
        rows = np.flatnonzero(~(batch.losses + terms.value(batch.coefs, batch.lambdas) <= known))
        if len(rows):
            found = objective.evaluate(here, self.last.nuisance)
            batch.coefs[rows], batch.nuisance[rows] = here, self.last.nuisance
            batch.losses[rows], batch.gradients[rows] = found.losses, found.gradients
            if batch.nuisance_sums is not None:
                batch.nuisance_sums[rows] = found.nuisance_sums
        return len(rows) > 0
