"""Following a path: blocks of lambdas, each screened, solved on a working set and checked on all columns.

The non-zeros of the `last` solution are always in the working set.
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
from shrinkage.solvers.objective import Objective
from shrinkage.solvers.path.checking import suspects
from shrinkage.solvers.path.guide import Guide
from shrinkage.solvers.path.newton import Batch, converge, most_rounds
from shrinkage.solvers.path.screening import admit, rescreen, screen
from shrinkage.solvers.path.starting import Starter
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution


def _scores(entry: Array, lambdas: Array) -> Array:
    """Each coordinate's largest gradient over its threshold, from the lambdas at which it would enter."""
    return (entry / np.maximum(lambdas[:, None], 1e-30 * entry.max() + 1e-300)).max(axis=0)


class Tracer(Starter):
    """Follows the path down from a known solution."""

    def __init__(
        self, objective: Objective, terms: Terms, settings: Settings, kkt_scale: KktScale,
        start: Solution, gradient: Array, guide: Guide | None = None,
    ) -> None:  # fmt: skip
        super().__init__(objective, terms, kkt_scale, start, gradient, guide or Guide())
        self.settings, self.overlaps, self.length = (
            settings,
            objective.design.threads > 1,
            costs.first_block(objective),
        )
        # A gradient further down the path, from a block that missed some columns there.
        self.seen: tuple[float, Array] | None = None
        # What `release` has kept of the working set.
        self._kept: tuple[Array, Array] | None = None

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
        if working is not None and working.hessian is not None and working.hessian.nbytes <= room:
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
        batch, known = self.start(working, lambdas, guesses)
        lambdas = batch.lambdas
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
            full = self.checker.evaluate(working, batch.coefs, batch.nuisance, lambdas).gradients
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
                full = self.checker.evaluate(working, batch.coefs, batch.nuisance, lambdas).gradients
            elif not checked.all():
                found = self.checker.evaluate(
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
        self.move_to(part, gradients)
        working, most = self.working, part.iterations.max()
        length = costs.next_block(working.objective, self.length, most, not working.complete)
        length = min(length, costs.LANES) if self.guide.follows else length
        self.length = costs.descent_block(working.objective) if working.descending else length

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
                predicted = predicted + self.reach(lambda_) * (predicted - self.before[1])
            last = self.last.coordinates, self.last.coefs, lambdas[-1:]
            scores = self.terms.entry(self.terms.with_neighbours(predicted[None], *last))[0]
            scores /= max(lambda_, 1e-30 * self.kkt_scale.null_gradient)
            if screen(
                self.working, nonzero, scores, insist=not costs.may_split(self.objective, len(lambdas))
            ):
                return lambdas
            lambdas = lambdas[: len(lambdas) * 2 // 3]
