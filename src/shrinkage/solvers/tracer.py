"""The path driver: blocks of lambdas, each screened, solved on a working set and checked on all columns.

Invariant: `last` is a solution whose gradient is known in every coordinate, and its non-zeros are in the
working set.
"""

from collections.abc import Iterator

import numpy as np

from shrinkage.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.certificate import Yardstick
from shrinkage.solvers.inner import Settings
from shrinkage.solvers.newton import Batch, converge, inner_tolerances
from shrinkage.solvers.objective import Evaluation, GramObjective, Objective
from shrinkage.solvers.solution import Solution, move_columns
from shrinkage.solvers.working_set import WorkingSet
from shrinkage.threads import check_cancelled

# A coordinate is admitted if it is predicted within this share of its threshold.
_SCREEN = 0.9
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
        self.movable = np.flatnonzero(terms.movable)
        cheap = isinstance(objective, GramObjective) or len(self.movable) <= 64
        if cheap or (objective.design.streamed and len(self.movable) <= 1000):
            coordinates = self.movable
        else:
            needed = terms.smooth.copy()
            needed[start.coordinates[start.coefs[0] != 0]] = True
            coordinates = terms.complete(np.flatnonzero(needed))
        self.working = WorkingSet(objective, terms, settings, coordinates)
        self.length = 16 if objective.design.streamed else 8

    def run(self, lambdas: Array, guesses: Solution | None = None) -> Iterator[Solution]:
        """Yield the solutions at `lambdas`, block by block, starting each from its row of `guesses` if given."""
        done = 0
        while done < len(lambdas):
            check_cancelled()
            whole = self.quadratic and self.working.complete
            length = max(
                1, min(len(lambdas) if whole else self.length, int(_BLOCK_CELLS / len(self.gradient)))
            )
            block = slice(done, done + length)
            part = self._solve_block(lambdas[block], None if guesses is None else guesses.rows(block))
            done += len(part.lambdas)
            yield part

    def _solve_block(self, lambdas: Array, guesses: Solution | None) -> Solution:
        working = self.working
        if not working.complete:
            self._screen(lambdas[-1])
        # A quadratic's first iterate is its solution, so it goes straight to the check on all columns.
        batch, full = self._start(lambdas, guesses, full=self.quadratic and not working.complete)
        checked = np.full(len(lambdas), full is not None)
        forced, count = None if lambdas[-1] > 0 else np.ones(len(lambdas), dtype=bool), len(lambdas)
        while True:
            checked &= ~converge(working, batch, forced)
            if working.complete:
                full = np.zeros((len(lambdas), len(self.gradient)))
                full[:, working.coordinates] = batch.gradients
                break
            if not checked.all():
                found = working.objective.evaluate(batch.coefs[~checked], batch.nuisance[~checked], full=True)
                full = found.gradients if full is None else full
                full[~checked], checked[:] = found.gradients, True
            entry = self.terms.entry(full)
            entry[:, working.coordinates] = 0
            forced = entry.max(axis=1) > lambdas
            if not forced.any():
                break
            if self.quadratic and not forced[0]:
                # Cheaper than another pass: keep the lambdas that passed, and begin the next block here.
                count = int(forced.argmax())
                self._admit(entry[count] / lambdas[count], batch, full)
                break
            if (batch.rounds[forced] >= (working.settings.max_iter or np.inf)).all():
                return self._finish(batch, full, count, self._violations(batch, full))
            self._admit((entry[forced] / np.maximum(lambdas[forced, None], 1e-300)).max(axis=0), batch, full)
        return self._finish(
            batch, full, count, working.terms.violation(batch.coefs, batch.gradients, lambdas)
        )

    def _violations(self, batch: Batch, full: Array) -> Array:
        coefs = np.zeros_like(full)
        coefs[:, self.working.coordinates] = batch.coefs
        return self.terms.violation(coefs, full * self.terms.movable, batch.lambdas)

    def _finish(self, batch: Batch, full: Array, count: int, violations: Array) -> Solution:
        kkt, finite = violations / self.yardstick.scale(batch.lambdas), np.ones(len(violations), dtype=bool)
        part = Solution(
            batch.lambdas, self.working.coordinates, batch.coefs, batch.nuisance, batch.losses, kkt, finite
        )
        self.before = (part.rows([count - 2]), full[count - 2]) if count > 1 else (self.last, self.gradient)
        self.last, self.gradient = part.rows([count - 1]), full[count - 1]
        if self.quadratic:
            self.length = (
                min(24, self.length + 4) if count == len(kkt) else max(6, (self.length + count) // 2)
            )
        elif batch.rounds.max() <= 5:
            self.length = min(32, self.length * 3 // 2 + 1)
        elif batch.rounds.max() > 8:
            self.length = max(2, self.length * 2 // 3)
        return part.rows(slice(count))

    def _reach(self, lambda_: float) -> float:
        """How many times the last step along the path it is to `lambda_`; 0 if that says nothing."""
        if self.before is None:
            return 0.0
        here, behind = self.last.lambdas[0], self.before[0].lambdas[0]
        return min((here - lambda_) / (behind - here), 12.0) if here < behind < np.inf else 0.0

    def _screen(self, lambda_: float) -> None:
        """Set the working set to the non-zeros and the coordinates predicted to enter by `lambda_`."""
        predicted, reach = self.gradient, self._reach(lambda_)
        if self.before is not None and reach:
            predicted = predicted + reach * (predicted - self.before[1])
        scores = self.terms.entry(predicted[None])[0] / max(lambda_, 1e-300)
        needed = self.terms.smooth.copy()
        needed[self.last.coordinates[self.last.coefs[0] != 0]] = True
        scores[needed] = 0
        needed[_leading(scores, _SCREEN, 100 + 2 * np.count_nonzero(needed))] = True
        self._include(needed, prune=True)

    def _admit(self, scores: Array, batch: Batch, full: Array) -> None:
        """Add violators, and those nearly so, to the working set, and carry the batch over."""
        old = self.working.coordinates
        needed = np.zeros(len(scores), dtype=bool)
        needed[_leading(scores, 0.97, 100 + len(old))] = True
        self._include(needed, prune=False)
        batch.coefs = move_columns(batch.coefs, old, self.working.coordinates)
        batch.gradients = full.take(self.working.coordinates, axis=1)

    def _include(self, needed: Array, prune: bool) -> None:
        old, wanted = self.working.coordinates, self.terms.complete(np.flatnonzero(needed))
        member = np.zeros(len(needed), dtype=bool)
        member[old] = True
        new = wanted[~member[wanted]]
        # A Gaussian Hessian is extended; any other is formed anew, so the idle coordinates may as well go.
        extends = (
            self.quadratic and self.working.hessian is not None and self.working.objective.n_outputs == 1
        )
        if prune and (len(old) + len(new) > 2 * len(wanted) + 200 or (len(new) and not extends)):
            coordinates = wanted
        elif not len(new):
            return
        else:
            coordinates = np.concatenate([old, new]) if extends else np.union1d(old, new)
        design = self.working.objective.design
        if 2 * len(coordinates) > len(
            self.movable
        ) and design.n_rows * self.working.objective.n_outputs > len(self.movable):
            coordinates = self.movable
        self.working.change(coordinates)

    def _start(self, lambdas: Array, guesses: Solution | None, full: bool) -> tuple[Batch, Array | None]:
        """Evaluate first iterates: the guesses, or else the path of the quadratic model about `last`."""
        working, count = self.working, len(lambdas)
        coordinates = working.coordinates
        here, gradient = self.last.on(coordinates), self.gradient[coordinates]
        targets = self.yardstick.targets(lambdas, working.settings.tol)
        nuisance = np.repeat(self.last.nuisance, count)
        if guesses is not None:
            coefs, nuisance = guesses.on(coordinates), guesses.nuisance.copy()
        else:
            if working.solver is None or (not self.quadratic and self.length < 32):
                middle = here
                if self.before is not None and not self.quadratic:
                    middle = here + self._reach(lambdas[count // 2]) * (here - self.before[0].on(coordinates))
                working.refresh(middle[0], nuisance[0])
            assert working.solver is not None
            coefs, slopes = np.repeat(here, count, axis=0), np.repeat(gradient[None], count, axis=0)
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
        return batch, found.gradients if full else None

    def _retreat(self, batch: Batch, here: Array) -> None:
        """Send back to `last` the lambdas whose first iterate is worse than it."""
        terms, objective = self.working.terms, self.working.objective
        known = self.last.losses + terms.value(np.broadcast_to(here, batch.coefs.shape), batch.lambdas)
        known += 1e-12 * (np.abs(known) + objective.loss_size)
        rows = np.flatnonzero(~(batch.losses + terms.value(batch.coefs, batch.lambdas) <= known))
        if len(rows):
            found: Evaluation = objective.evaluate(here, self.last.nuisance)
            batch.coefs[rows], batch.nuisance[rows] = here, self.last.nuisance
            batch.losses[rows], batch.gradients[rows] = found.losses, found.gradients
            if batch.nuisance_sums is not None:
                batch.nuisance_sums[rows] = found.nuisance_sums


def _leading(scores: Array, cutoff: float, most: int) -> Array:
    """The positions of the scores above `cutoff`; at most the `most` largest."""
    above = np.flatnonzero(scores > cutoff)
    return above if len(above) <= most else above[np.argpartition(scores[above], -most)[-most:]]
