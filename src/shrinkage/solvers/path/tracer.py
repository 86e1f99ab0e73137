"""Following a path: blocks of lambdas, each screened, solved on a working set and checked on all columns.

Invariant: `last` is a solution, perhaps a rough one, whose gradient is known in every coordinate, and its
non-zeros are in the working set.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import partial
from operator import call
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage._support.threads import check_cancelled, parallel_map
from shrinkage.penalties.terms import Terms
from shrinkage.solvers import costs
from shrinkage.solvers.certificate import KktScale
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.objective import Evaluation, Objective
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.newton import Batch, converge, inner_tolerances, most_rounds
from shrinkage.solvers.path.screening import admit, rescreen, screen, suspects
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution

# A block's first model is solved as if its iterates were this share of their distance from the optimum.
_FIRST_SHARE = 0.3
# Steps in float32 end at this multiple of its noise, which is first guessed as a share of the residuals' size.
_ABOVE_NOISE, _FIRST_NOISE = 2.0, 3e-8


def _scores(entry: Array, lambdas: Array) -> Array:
    """Each coordinate's largest gradient over its threshold, from the lambdas at which it would enter."""
    return (entry / np.maximum(lambdas[:, None], 1e-30 * entry.max() + 1e-300)).max(axis=0)


class Tracer:
    """Follows the path down from a known solution."""

    def __init__(
        self, objective: Objective, terms: Terms, settings: Settings, kkt_scale: KktScale,
        start: Solution, gradient: Array, guide: Guide | None = None,
    ) -> None:  # fmt: skip
        self.terms, self.kkt_scale, self.quadratic = terms, kkt_scale, objective.family.quadratic
        self.last, self.gradient = start, gradient
        # The solution before `last` and its gradient, for extrapolation.
        self.before: tuple[Solution, Array] | None = None
        # A gradient further down the path, from a block that missed some columns there.
        self.seen: tuple[float, Array] | None = None
        self.objective, self.settings, self.overlaps = objective, settings, objective.design.threads > 1
        self._kept: tuple[Array, Array] | None = None
        self.guide = guide or Guide()
        self.length, self.rounds = costs.first_block(objective), 0.0
        # The largest error of a float32 gradient in the working set, as the last block showed it.
        self.noise = _FIRST_NOISE * objective.residual_size
        # Whether checks may be made in few bits, and whether any has been.
        self._is_coarse = False
        self._checks_coarsely = "as_groups" in terms.offers and terms.convex

    @lazy
    def working(self) -> WorkingSet:
        """All that is large. After `release`, the next run begins a new one."""
        terms, needed, (kept, self._kept) = self.terms, self.terms.movable, (self._kept, None)
        if kept is not None:
            working = WorkingSet(self.objective, terms, self.settings, kept[0])
            working.resume(kept[1])
            return working
        if costs.screens(self.objective, int(np.count_nonzero(needed))):
            needed = terms.smooth.copy()
            needed[self.last.coordinates[self.last.coefs[0] != 0]] = True
        return WorkingSet(
            self.objective, terms, self.settings, terms.complete(needed.nonzero()[0]), guide=self.guide
        )

    @property
    def nbytes(self) -> int:
        """About what `release` would free: a Hessian with its factor, and a compact copy of the columns."""
        if "working" not in vars(self):
            return 0
        design, hessian = self.working.objective.design, self.working.hessian
        narrow = design.whole().narrow if design.in_memory else None
        return (0 if narrow is None else narrow.nbytes) + (0 if hessian is None else 3 * hessian.nbytes)

    def release(self, room: float = 0) -> None:
        """Free the working set, but for `room` bytes. The last fits and their gradients predict the next one."""
        working = vars(self).pop("working", None)
        if working is not None and working.hessian is not None and working.hessian.nbytes <= 2 * room:
            self._kept = working.compressed()

    def run(self, lambdas: Array, guesses: Solution | None = None, more: bool = False) -> Iterator[Solution]:
        """Yield the solutions at `lambdas`, block by block, starting from the rows of `guesses` if given.

        With `more`, another run can go on where this one ends.
        """
        done = 0
        unfinished: list[Callable[[], Any]] = []
        while done < len(lambdas):
            check_cancelled()
            whole = self.quadratic and self.working.complete and not self.working.descending
            length = len(lambdas) if whole else self.length
            if costs.takes_stragglers(
                self.working.objective, length, len(lambdas) - done, self.working.descending
            ):
                length = len(lambdas)
            block = slice(done, done + max(1, min(length, int(costs.BLOCK_CELLS / len(self.gradient)))))
            own, overlaps = None if guesses is None else guesses.rows(block), block.stop < len(lambdas)
            begin: Callable[[], Any] = partial(self._begin, lambdas[block], own, overlaps and self.overlaps)
            results = parallel_map(call, [*unfinished, begin], 2) if unfinished else [begin()]
            *finished, (part, gradients, unfinished) = results
            yield from (earlier for earlier, _ in finished)
            done += len(part.lambdas)
            self.guide.learn(part, gradients)
            if more or done < len(lambdas):
                self._advance(part, gradients)
            if not unfinished:
                yield part

    def _begin(
        self, lambdas: Array, guesses: Solution | None, overlaps: bool
    ) -> tuple[Solution, Array, list]:
        """Solve some leading `lambdas`, usually all. Returns them with their gradients in all coordinates.

        If it `overlaps`, they may be rough, which is enough to begin the next block. The list then has a task
        that another thread can run meanwhile, and that returns them finished.
        """
        working = self.working
        if not working.complete and guesses is None:
            lambdas = self._screen(lambdas)
        batch, known = self._start(lambdas, guesses)
        if not working.sweeping or (working.complete and not overlaps):
            return *self._finish(working, batch, known, may_shorten=guesses is None), []
        # Rare columns enter unforeseen, so descent looks for them before it spends its sweeps on the last digits.
        kkt = costs.ROUGH_QUADRATIC_KKT if self.quadratic else costs.ROUGH_KKT
        rough = replace(batch, targets=batch.targets * max(1, kkt / working.settings.tol))
        converge(working, rough)
        batch.violations = rough.violations
        if working.complete:
            full = self._everywhere(working, batch.gradients)
        else:
            full = self._check(working, batch.coefs, batch.nuisance, lambdas).gradients
            old, scores = working.coordinates, _scores(self._entry(working, batch, full), lambdas)
            rescreen(working, old[batch.coefs.any(axis=0)], scores)
            batch.move(old, working.coordinates, full)
            if working.solver is None:
                working.refresh(batch.coefs[-1], batch.nuisance[-1])
        if not (overlaps and working.sweeping):
            return *self._finish(working, batch), []
        return deepcopy(self._solution(working, batch)), full, [partial(self._finish, working.fork(), batch)]

    def _finish(
        self, working: WorkingSet, batch: Batch, full: Array | None = None, may_shorten: bool = False
    ) -> tuple[Solution, Array]:
        """Converge, and check on all columns. `full` has the present gradients in all of them, if known."""
        checked = np.full(len(batch.lambdas), full is not None)
        forced = None if batch.lambdas[-1] > 0 else np.ones(len(checked), dtype=bool)
        descended = working.descending
        while True:
            moved = converge(working, batch, forced, may_shorten and not self.quadratic)
            lambdas, checked = batch.lambdas, checked[: len(moved)] & ~moved
            # If descent gives way to a Hessian, the next blocks must learn of it.
            self.overlaps &= working.descending or not descended
            if working.complete:
                return self._solution(working, batch), self._everywhere(working, batch.gradients)
            if full is None or not checked.any():
                full = self._check(working, batch.coefs, batch.nuisance, lambdas).gradients
            elif not checked.all():
                found = self._check(
                    working, batch.coefs[~checked], batch.nuisance[~checked], lambdas[~checked]
                )
                full[np.flatnonzero(~checked)] = found.gradients
            full, checked[:] = full[: len(moved)], True
            if "as_groups" in self.terms.offers and not len(suspects(working, full, lambdas)):
                return self._solution(working, batch), full
            entry, old = self._entry(working, batch, full), working.coordinates
            entry[:, old] = 0
            forced = entry.max(axis=1) > lambdas
            # For terms from outside the package, `entry` only screens and `violation` decides.
            if not forced.any() and "as_groups" in self.terms.offers:
                return self._solution(working, batch), full
            if self.quadratic and may_shorten and forced.argmax() > 0 and not working.descending:
                # Cheaper than another pass: keep the lambdas that passed, and begin the next block here.
                self.seen = lambdas[-1], full[-1]
                return self._solution(working, batch).rows(slice(int(forced.argmax()))), full
            if (batch.rounds[forced] >= most_rounds(working)).all():
                coefs = self._everywhere(working, batch.coefs)
                batch.violations = self.terms.violation(coefs, full * self.terms.movable, lambdas)
                return self._solution(working, batch), full
            admit(working, _scores(entry[forced], lambdas[forced]))
            batch.move(old, working.coordinates, full)

    def _check(self, working: WorkingSet, coefs: Array, nuisance: Array, lambdas: Array) -> Evaluation:
        """Evaluate in all coordinates. A gradient that is surely below its threshold may have few digits."""

        def doubtful(gradients: Array, errors: Array) -> Array:
            near = suspects(working, gradients, lambdas - errors * self._sensitivity)
            if self.terms.bounded:  # a gradient that presses against a bound is no suspect
                margins = (
                    self.terms.entry(gradients)[:, near] + (errors * self._sensitivity - lambdas)[:, None]
                )
                near = near[margins.max(axis=0) > 0]
            return self.terms.complete(near[self.terms.movable[near]])

        if self._checks_coarsely and (
            found := working.objective.evaluate_coarsely(coefs, nuisance, doubtful)
        ):
            self._is_coarse = True
            return found
        return working.objective.evaluate(coefs, nuisance, full=True)

    @lazy
    def _sensitivity(self) -> float:
        """The most that an error of 1 in every gradient adds to the lambda at which a coordinate would enter."""
        return float(self.terms.entry(np.outer([1.0, -1.0], np.ones(len(self.gradient)))).sum(axis=0).max())

    def _entry(self, working: WorkingSet, batch: Batch, full: Array) -> Array:
        """The lambda below which each coordinate would leave zero, given the gradients in all of them."""
        return self.terms.entry(
            self.terms.with_neighbours(full, working.coordinates, batch.coefs, batch.lambdas)
        )

    def _everywhere(self, working: WorkingSet, values: Array) -> Array:
        """Values on the working set, with zeros in all other coordinates."""
        if working.in_order:
            return values
        spread = np.zeros((len(values), len(self.gradient)))
        spread[:, working.coordinates] = values
        return spread

    def _solution(self, working: WorkingSet, batch: Batch) -> Solution:
        return batch.solution(working.coordinates, self.kkt_scale.divisor(batch.lambdas))

    def _advance(self, part: Solution, gradients: Array) -> None:
        """Move on to the end of `part`, and size the next block by how this one went."""
        working, count = self.working, len(part.lambdas)
        back = max(0, count - 1 - costs.TREND)
        earlier, latest = gradients[[back, count - 1]]  # copied, so that the rest is freed
        self.before = (part.rows(slice(back, back + 1)), earlier) if count > 1 else (self.last, self.gradient)
        self.last, self.gradient = part.rows(slice(count - 1, count)), latest
        self.rounds, most = part.iterations.mean(), part.iterations.max()
        length = costs.next_block(working.objective, self.length, most, not working.complete)
        length = min(length, costs.LANES) if self.guide.follows else length
        self.length = costs.descent_block(working.objective) if working.descending else length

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
            last = self.last.coordinates, self.last.coefs, lambdas[-1:]
            scores = self.terms.entry(self.terms.with_neighbours(predicted[None], *last))[0]
            scores /= max(lambda_, 1e-30 * self.kkt_scale.null_gradient)
            if screen(self.working, nonzero, scores, insist=len(lambdas) <= costs.UNSPLIT_BLOCK):
                return lambdas
            lambdas = lambdas[: len(lambdas) * 2 // 3]

    def _start(self, lambdas: Array, guesses: Solution | None) -> tuple[Batch, Array | None]:
        """Evaluate first iterates: the guesses, or else the path of the quadratic model about `last`.

        Beside the batch it may return the gradients in all coordinates.
        """
        working, count = self.working, len(lambdas)
        coordinates = working.coordinates
        here, gradient = self.last.on(coordinates), self.gradient[coordinates]
        targets = self.kkt_scale.targets(lambdas, working.settings.tol)
        nuisance = self.last.nuisance.repeat(count, axis=0)
        if guesses is not None:
            coefs, nuisance = guesses.on(coordinates), guesses.nuisance.copy()
        else:
            if (
                working.solver is None
                or self.guide.follows
                or (
                    not self.quadratic and costs.renews_between_blocks(working.model_cost(count), self.rounds)
                )
            ):
                middle, own = here, nuisance[0]
                if self.guide.follows:
                    middle = here + self.guide.steps(working.objective, lambdas)[count // 2]
                elif self.before is not None and not self.quadratic:
                    reach, earlier = self._reach(lambdas[count // 2]), self.before[0]
                    middle = here + reach * (here - earlier.on(coordinates))
                    if working.objective.family.has_thresholds:
                        own = own + reach * (own - earlier.nuisance[0])
                working.refresh(middle[0], own)
            assert working.solver is not None
            if self.quadratic and self._is_coarse:  # its first iterate is final only if this has all digits
                gradient = working.objective.evaluate(here, self.last.nuisance).gradients[0]
            coefs, slopes = here.repeat(count, axis=0), gradient[None].repeat(count, axis=0)
            if working.solver.chains:
                if (defects := self.guide.defects(working.objective, lambdas)) is not None:
                    slopes += defects
                distances = (
                    0.0 if self.quadratic else working.terms.violation(coefs, slopes, lambdas) / targets
                )
                tolerances = inner_tolerances(working, targets, _FIRST_SHARE * distances)
                if self.before is not None and self._reach(lambdas[0]):
                    earlier = self.before[0]
                    working.solver.follow(
                        (earlier.lambdas[0], self.last.lambdas[0]), earlier.on(coordinates)[0]
                    )
                working.solver.solve(working.terms, coefs, slopes, lambdas, tolerances, True)
            elif self.before is not None:
                reaches = np.array([self._reach(lambda_) for lambda_ in lambdas])
                coefs += reaches[:, None] * (here - self.before[0].on(coordinates))
                coefs *= (coefs * here > 0) | working.terms.smooth
                coefs = coefs.clip(working.terms.lower, working.terms.upper)
            if working.thresholds is not None:
                nuisance += working.thresholds.steps(coefs - here)
        # A quadratic's first iterate is its solution, so it goes straight to the check on all columns.
        full = self.quadratic and not working.complete and not working.sweeping
        rough = working.rough
        objective = rough or working.objective
        found = (
            self._check(working, coefs, nuisance, lambdas) if full else objective.evaluate(coefs, nuisance)
        )
        batch = Batch(lambdas, targets, coefs, nuisance, *found, np.ones(count))
        if not self.quadratic:
            self._retreat(batch, here, objective)
        if rough is not None:
            return batch, self._approach(batch, here, may_shorten=guesses is None)
        if full:
            batch.gradients = found.gradients.take(coordinates, axis=1)
        return batch, found.gradients if full else None

    def _approach(self, batch: Batch, here: Array, may_shorten: bool) -> Array | None:
        """Converge in float32, and then evaluate in float64. Returns the gradients in all coordinates, if known.

        That one pass usually certifies the working set, and checks all other columns too.
        """
        working, complete = self.working, self.working.complete
        converge(working, batch, may_shorten=may_shorten, floor=_ABOVE_NOISE * self.noise)
        fits, rough = (batch.coefs, batch.nuisance), batch.gradients
        found = working.objective.evaluate(*fits) if complete else self._check(working, *fits, batch.lambdas)
        batch.losses = found.losses
        batch.gradients = found.gradients if complete else found.gradients.take(working.coordinates, axis=1)
        self.noise = float(np.abs(batch.gradients - rough).max())
        return None if self._retreat(batch, here, working.objective) or complete else found.gradients

    def _retreat(self, batch: Batch, here: Array, objective: Objective) -> bool:
        """Send back to `last` the lambdas whose iterate is worse than it. Returns whether there were any."""
        terms = self.working.terms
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
