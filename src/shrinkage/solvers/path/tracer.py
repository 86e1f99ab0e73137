"""The path driver: blocks of lambdas, each screened, solved on a working set and checked on all columns.

Invariant: `last` is a solution whose gradient is known in every coordinate, and its non-zeros are in the
working set.
"""

from collections.abc import Iterator

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.certificate import Yardstick
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.sweeps import LANES
from shrinkage.solvers.objective import Evaluation, GramObjective, Objective
from shrinkage.solvers.path.newton import MOST_ROUNDS, Batch, converge, hessian_cost, inner_tolerances
from shrinkage.solvers.path.screening import admit, screen
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution, move_columns

# The trend of the path is taken over this many lambdas, which smooths its kinks.
_TREND = 4
# Lambdas in a block: at first, at most, and at most once the working set is the main cost.
_FIRST, _LONGEST, _CROWDED = 16, 24, 10
# The gradients of a block, in numbers.
_BLOCK_CELLS = 4e6


class Tracer:
    """Follows the path down from a known solution."""

    def __init__(
        self, objective: Objective, terms: Terms, settings: Settings, yardstick: Yardstick,
        start: Solution, gradient: Array,
    ) -> None:  # fmt: skip
        self.terms, self.yardstick, self.quadratic = terms, yardstick, objective.family.quadratic
        self.last, self.gradient = start, gradient
        # The solution before `last` and its gradient, for extrapolation.
        self.before: tuple[Solution, Array] | None = None
        # A gradient further down the path, from a block that missed some columns there.
        self.seen: tuple[float, Array] | None = None
        needed = terms.movable
        size = np.count_nonzero(needed)
        if size > (1000 if objective.design.streamed else 64) and not isinstance(objective, GramObjective):
            needed = terms.smooth.copy()
            needed[start.coordinates[start.coefs[0] != 0]] = True
        self.working = WorkingSet(objective, terms, settings, terms.complete(needed.nonzero()[0]))
        self.length, self.rounds = _FIRST if self.quadratic or objective.design.streamed else 12, 0.0

    def run(self, lambdas: Array, guesses: Solution | None = None) -> Iterator[Solution]:
        """Yield the solutions at `lambdas`, block by block, starting from the rows of `guesses` if given."""
        done = 0
        while done < len(lambdas):
            check_cancelled()
            length = len(lambdas) if self.quadratic and self.working.complete else self.length
            # A few stragglers are not worth a block of their own.
            length += 3 * (done + length + 3 >= len(lambdas) and not self.working.descending)
            block = slice(done, done + max(1, min(length, int(_BLOCK_CELLS / len(self.gradient)))))
            part, gradients = self._solve_block(
                lambdas[block], None if guesses is None else guesses.rows(block)
            )
            done += len(part.lambdas)
            if done < len(lambdas):
                self._advance(part, gradients)
            yield part

    def _solve_block(self, lambdas: Array, guesses: Solution | None) -> tuple[Solution, Array]:
        """Solve some leading `lambdas`, usually all. Returns them with their gradients in all coordinates."""
        working = self.working
        if not working.complete and guesses is None:
            lambdas = self._screen(lambdas)
        # A quadratic's first iterate is its solution, so it goes straight to the check on all columns.
        at_once = self.quadratic and not working.complete
        batch, full = self._start(lambdas, guesses, at_once)
        checked = np.full(len(lambdas), at_once)
        forced = None if lambdas[-1] > 0 else np.ones(len(lambdas), dtype=bool)
        while True:
            moved = converge(working, batch, forced, may_shorten=not self.quadratic and guesses is None)
            lambdas, checked = batch.lambdas, checked[: len(moved)] & ~moved
            full = full[: len(moved)]
            if working.complete:
                full = batch.gradients if working.in_order else self._everywhere(batch.gradients)
                return self._solution(batch), full
            if not checked.all():
                found = working.objective.evaluate(batch.coefs[~checked], batch.nuisance[~checked], full=True)
                if checked.any():
                    full[~checked] = found.gradients
                full, checked[:] = full if checked.any() else found.gradients, True
            entry = self.terms.entry(full)
            entry[:, working.coordinates] = 0
            forced = entry.max(axis=1) > lambdas
            if not forced.any():
                return self._solution(batch), full
            if self.quadratic and not forced[0] and not working.descending:
                # Cheaper than another pass: keep the lambdas that passed, and begin the next block here.
                self.seen = lambdas[-1], full[-1]
                return self._solution(batch).rows(slice(int(forced.argmax()))), full
            if (batch.rounds[forced] >= (working.settings.max_iter or MOST_ROUNDS)).all():
                batch.violations = self.terms.violation(
                    self._everywhere(batch.coefs), full * self.terms.movable, lambdas
                )
                return self._solution(batch), full
            old = working.coordinates
            admit(
                working, (entry[forced] / np.maximum(lambdas[forced, None], 1e-30 * entry.max())).max(axis=0)
            )
            batch.coefs = move_columns(batch.coefs, old, working.coordinates)
            batch.gradients = full.take(working.coordinates, axis=1)

    def _everywhere(self, values: Array) -> Array:
        """Values on the working set, with zeros in all other coordinates."""
        spread = np.zeros((len(values), len(self.gradient)))
        spread[:, self.working.coordinates] = values
        return spread

    def _solution(self, batch: Batch) -> Solution:
        kkt = batch.violations / self.yardstick.scale(batch.lambdas)
        fits = batch.coefs, batch.nuisance, batch.losses, kkt, np.ones(len(kkt), dtype=bool)
        return Solution(batch.lambdas, self.working.coordinates, *fits, rounds=batch.rounds)

    def _advance(self, part: Solution, gradients: Array) -> None:
        """Move on to the end of `part`, and size the next block by how this one went."""
        working, count = self.working, len(part.lambdas)
        back = max(0, count - 1 - _TREND)
        self.before = (
            (part.rows(slice(back, back + 1)), gradients[back]) if count > 1 else (self.last, self.gradient)
        )
        self.last, self.gradient = part.rows(slice(count - 1, count)), gradients[count - 1]
        # A long block needs few passes, but a large working set and a Hessian that fits less well.
        size = len(working.coordinates)
        crowded = not working.complete and size**2 > 4 * len(self.gradient) + (
            150_000 if self.quadratic else 40_000
        )
        assert part.rounds is not None
        rounds, self.rounds = part.rounds.max(), part.rounds.mean()
        if working.descending:
            self.length = LANES
        elif rounds > 8:
            self.length = max(3, self.length * 2 // 3)
        elif rounds <= 5:
            self.length = min(self.length * 2, _CROWDED if crowded else 16 if self.quadratic else _LONGEST)

    def _reach(self, lambda_: float) -> float:
        """How many times the last step along the path it is to `lambda_`; 0 if that says nothing."""
        if self.before is None:
            return 0.0
        here, behind = self.last.lambdas[0], self.before[0].lambdas[0]
        return min((here - lambda_) / (behind - here), 12.0) if here < behind < np.inf else 0.0

    def _screen(self, lambdas: Array) -> Array:
        """Choose the working set for `lambdas`, or for a leading part that needs a smaller one. Returns those."""
        nonzero, (seen, self.seen) = self.last.coordinates[self.last.coefs[0] != 0], (self.seen, None)
        if self.quadratic and not self.terms.convex and not self.working.descending:
            # A non-convex path jumps, so that no trend predicts it and a miss spoils all that follows.
            screen(self.working, nonzero, self.terms.entry(self.gradient[None])[0] / lambdas[0], insist=True)
            return lambdas[: 2 if len(nonzero) > 30 and not self.working.objective.design.streamed else 8]
        while True:
            predicted, lambda_ = self.gradient, lambdas[-1]
            if seen is not None:
                here = self.last.lambdas[0]
                predicted = predicted + min((here - lambda_) / max(here - seen[0], 1e-300), 3) * (
                    seen[1] - predicted
                )
            elif self.before is not None:
                predicted = predicted + self._reach(lambda_) * (predicted - self.before[1])
            scores = self.terms.entry(predicted[None])[0]
            scores /= max(lambda_, 1e-30 * self.yardstick.null_gradient)
            if screen(self.working, nonzero, scores, insist=len(lambdas) <= 6):
                return lambdas
            lambdas = lambdas[: len(lambdas) * 2 // 3]

    def _start(self, lambdas: Array, guesses: Solution | None, full: bool) -> tuple[Batch, Array]:
        """Evaluate first iterates: the guesses, or else the path of the quadratic model about `last`.

        Beside the batch it returns the gradients, which are in all coordinates if `full`.
        """
        working, count = self.working, len(lambdas)
        coordinates = working.coordinates
        here, gradient = self.last.on(coordinates), self.gradient[coordinates]
        targets = self.yardstick.targets(lambdas, working.settings.tol)
        nuisance = self.last.nuisance.repeat(count)
        if guesses is not None:
            coefs, nuisance = guesses.on(coordinates), guesses.nuisance.copy()
        else:
            # A new Hessian spares all but about two rounds, in this block and the next few.
            if working.solver is None or (
                not self.quadratic and hessian_cost(working, count) < 4 * (self.rounds - 2)
            ):
                middle = here
                if self.before is not None and not self.quadratic:
                    middle = here + self._reach(lambdas[count // 2]) * (here - self.before[0].on(coordinates))
                working.refresh(middle[0], nuisance[0])
            assert working.solver is not None
            coefs, slopes = here.repeat(count, axis=0), gradient[None].repeat(count, axis=0)
            working.solver.solve(
                working.terms, coefs, slopes, lambdas, inner_tolerances(working, targets, 300.0), True
            )
        found = working.objective.evaluate(coefs, nuisance, full)
        own = found.gradients.take(coordinates, axis=1) if full else found.gradients
        batch = Batch(
            lambdas, targets, coefs, nuisance, found.losses, own, found.nuisance_sums, np.ones(count)
        )
        if not self.quadratic:
            self._retreat(batch, here)
        return batch, found.gradients

    def _retreat(self, batch: Batch, here: Array) -> None:
        """Send back to `last` the lambdas whose first iterate is worse than it."""
        terms, objective = self.working.terms, self.working.objective
        known = self.last.losses + terms.value(here.repeat(len(batch.lambdas), axis=0), batch.lambdas)
        known += objective.rounding(known)
        rows = np.flatnonzero(~(batch.losses + terms.value(batch.coefs, batch.lambdas) <= known))
        if len(rows):
            found: Evaluation = objective.evaluate(here, self.last.nuisance)
            batch.coefs[rows], batch.nuisance[rows] = here, self.last.nuisance
            batch.losses[rows], batch.gradients[rows] = found.losses, found.gradients
            if batch.nuisance_sums is not None:
                batch.nuisance_sums[rows] = found.nuisance_sums
