"""Following a path: blocks of lambdas, each screened, solved on a working set and checked on all columns.

Invariant: `last` is a solution whose gradient is known in every coordinate, and its non-zeros are in the
working set.
"""

from collections.abc import Iterator

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import check_cancelled
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.certificate import KktScale
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.newton import MOST_ROUNDS, Batch, converge, inner_tolerances
from shrinkage.solvers.path.screening import admit, screen
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution, move_columns

# A block's first model is solved as if its iterates were this share of their distance from the optimum.
_FIRST_SHARE = 0.3


class Tracer:
    """Follows the path down from a known solution."""

    def __init__(
        self, objective: Objective, terms: Terms, settings: Settings, kkt_scale: KktScale,
        start: Solution, gradient: Array,
    ) -> None:  # fmt: skip
        self.terms, self.kkt_scale, self.quadratic = terms, kkt_scale, objective.family.quadratic
        self.last, self.gradient = start, gradient
        # The solution before `last` and its gradient, for extrapolation.
        self.before: tuple[Solution, Array] | None = None
        # A gradient further down the path, from a block that missed some columns there.
        self.seen: tuple[float, Array] | None = None
        self.objective, self.settings = objective, settings
        self.length, self.rounds = costs.first_block(objective), 0.0

    @lazy
    def working(self) -> WorkingSet:
        """All that is large. If it is deleted between two runs, the next begins a new one."""
        terms, needed = self.terms, self.terms.movable
        if costs.screens(self.objective, int(np.count_nonzero(needed))):
            needed = terms.smooth.copy()
            needed[self.last.coordinates[self.last.coefs[0] != 0]] = True
        return WorkingSet(self.objective, terms, self.settings, terms.complete(needed.nonzero()[0]))

    def run(self, lambdas: Array, guesses: Solution | None = None, more: bool = False) -> Iterator[Solution]:
        """Yield the solutions at `lambdas`, block by block, starting from the rows of `guesses` if given.

        With `more`, another run can go on where this one ends.
        """
        done = 0
        while done < len(lambdas):
            check_cancelled()
            whole = self.quadratic and self.working.complete and not self.working.descending
            length = len(lambdas) if whole else self.length
            if done + length + costs.STRAGGLERS >= len(lambdas) and not self.working.descending:
                length += costs.STRAGGLERS
            block = slice(done, done + max(1, min(length, int(costs.BLOCK_CELLS / len(self.gradient)))))
            part, gradients = self._solve_block(
                lambdas[block], None if guesses is None else guesses.rows(block)
            )
            done += len(part.lambdas)
            if more or done < len(lambdas):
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
        early = working.descending and not working.complete
        slack = max(1, costs.EARLY_CHECK / working.settings.tol) if early else 1
        while True:
            moved = converge(working, batch, forced, not self.quadratic and guesses is None, slack)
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
            rough, slack = slack > 1, 1
            if rough and not forced.any():
                continue
            # For terms from outside the package, `entry` only screens and `violation` decides.
            if not forced.any() and "as_groups" in self.terms.offers:
                return self._solution(batch), full
            if self.quadratic and forced.argmax() > 0 and not (rough or working.descending):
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
        return batch.solution(self.working.coordinates, self.kkt_scale.divisor(batch.lambdas))

    def _advance(self, part: Solution, gradients: Array) -> None:
        """Move on to the end of `part`, and size the next block by how this one went."""
        working, count = self.working, len(part.lambdas)
        back = max(0, count - 1 - costs.TREND)
        earlier, latest = gradients[[back, count - 1]]  # copied, so that the rest is freed
        self.before = (part.rows(slice(back, back + 1)), earlier) if count > 1 else (self.last, self.gradient)
        self.last, self.gradient = part.rows(slice(count - 1, count)), latest
        self.rounds, most = part.iterations.mean(), part.iterations.max()
        length = costs.next_block(working.objective, self.length, most, not working.complete)
        self.length = (
            costs.DESCENT_BLOCKS[working.objective.design.threads > 1] if working.descending else length
        )

    def _reach(self, lambda_: float) -> float:
        """How many times the last step along the path it is to `lambda_`; 0 if that says nothing."""
        if self.before is None:
            return 0.0
        here, behind = self.last.lambdas[0], self.before[0].lambdas[0]
        return min((here - lambda_) / (behind - here), costs.LONGEST_REACH) if here < behind < np.inf else 0.0

    def _screen(self, lambdas: Array) -> Array:
        """Choose the working set for `lambdas`, or for a leading part that needs a smaller one. Returns those."""
        nonzero, (seen, self.seen) = self.last.coordinates[self.last.coefs[0] != 0], (self.seen, None)
        if self.quadratic and not self.terms.convex and not self.working.descending:
            # A non-convex path jumps, so that no trend predicts it.
            screen(self.working, nonzero, self.terms.entry(self.gradient[None])[0] / lambdas[0], insist=True)
            return lambdas[: costs.jumpy_block(self.working.objective, len(nonzero))]
        while True:
            predicted, lambda_ = self.gradient, lambdas[-1]
            if seen is not None:
                reach = (self.last.lambdas[0] - lambda_) / max(self.last.lambdas[0] - seen[0], 1e-300)
                predicted = predicted + min(reach, costs.LONGEST_SEEN_REACH) * (seen[1] - predicted)
            elif self.before is not None:
                predicted = predicted + self._reach(lambda_) * (predicted - self.before[1])
            scores = self.terms.entry(predicted[None])[0]
            scores /= max(lambda_, 1e-30 * self.kkt_scale.null_gradient)
            if screen(self.working, nonzero, scores, insist=len(lambdas) <= costs.UNSPLIT_BLOCK):
                return lambdas
            lambdas = lambdas[: len(lambdas) * 2 // 3]

    def _start(self, lambdas: Array, guesses: Solution | None, full: bool) -> tuple[Batch, Array]:
        """Evaluate first iterates: the guesses, or else the path of the quadratic model about `last`.

        Beside the batch it returns the gradients, which are in all coordinates if `full`.
        """
        working, count = self.working, len(lambdas)
        coordinates = working.coordinates
        here, gradient = self.last.on(coordinates), self.gradient[coordinates]
        targets = self.kkt_scale.targets(lambdas, working.settings.tol)
        nuisance = self.last.nuisance.repeat(count)
        if guesses is not None:
            coefs, nuisance = guesses.on(coordinates), guesses.nuisance.copy()
        else:
            if working.solver is None or (
                not self.quadratic and costs.renews_between_blocks(working.model_cost(count), self.rounds)
            ):
                middle = here
                if self.before is not None and not self.quadratic:
                    middle = here + self._reach(lambdas[count // 2]) * (here - self.before[0].on(coordinates))
                working.refresh(middle[0], nuisance[0])
            assert working.solver is not None
            coefs, slopes = here.repeat(count, axis=0), gradient[None].repeat(count, axis=0)
            if working.solver.chains:
                distances = (
                    0.0 if self.quadratic else working.terms.violation(coefs, slopes, lambdas) / targets
                )
                tolerances = inner_tolerances(working, targets, _FIRST_SHARE * distances)
                working.solver.solve(working.terms, coefs, slopes, lambdas, tolerances, True)
            elif self.before is not None:
                reaches = np.array([self._reach(lambda_) for lambda_ in lambdas])
                coefs += reaches[:, None] * (here - self.before[0].on(coordinates))
                coefs *= (coefs * here > 0) | working.terms.smooth
                coefs = coefs.clip(working.terms.lower, working.terms.upper)
        found = working.objective.evaluate(coefs, nuisance, full)
        batch = Batch(lambdas, targets, coefs, nuisance, *found, np.ones(count))
        if full:
            batch.gradients = found.gradients.take(coordinates, axis=1)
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
            found = objective.evaluate(here, self.last.nuisance)
            batch.coefs[rows], batch.nuisance[rows] = here, self.last.nuisance
            batch.losses[rows], batch.gradients[rows] = found.losses, found.gradients
            if batch.nuisance_sums is not None:
                batch.nuisance_sums[rows] = found.nuisance_sums
