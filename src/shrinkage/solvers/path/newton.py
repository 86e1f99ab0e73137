"""Proximal Newton steps for several lambdas at once, with one shared Hessian."""

import math
from dataclasses import dataclass

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.solvers.inner.choice import hessian_solver
from shrinkage.solvers.objective import Evaluation
from shrinkage.solvers.path.anderson import Anderson
from shrinkage.solvers.path.working_set import WorkingSet

MOST_ROUNDS = 200
# Rounds after which a long batch is cut short.
_PATIENCE = 8
# Rounds with no progress, under a fresh and precise Hessian, after which rounding error has the last word.
_MOST_STALLS = 6


@dataclass
class Batch:
    """The iterates of several lambdas, on a working set. Each array has one row per lambda."""

    lambdas: Array
    targets: Array  # the violation to reach
    coefs: Array
    nuisance: Array
    losses: Array
    gradients: Array
    nuisance_sums: Array | None
    rounds: Array
    violations: Array = None

    def keep(self, count: int) -> None:
        """Drop all but the first `count` lambdas."""
        for name, values in vars(self).items():
            setattr(self, name, None if values is None else values[:count])

    def accept(self, rows: Array, coefs: Array, nuisance: Array, found: Evaluation, which: Array) -> None:
        """Move `rows` to the trial points marked by `which`."""
        rows = rows[which]
        self.coefs[rows], self.nuisance[rows] = coefs[which], nuisance[which]
        self.losses[rows], self.gradients[rows] = found.losses[which], found.gradients[which]
        if found.nuisance_sums is not None and self.nuisance_sums is not None:
            self.nuisance_sums[rows] = found.nuisance_sums[which]


def inner_tolerances(working: WorkingSet, targets: Array, distances: Array | float) -> Array:
    """How well to solve the quadratic model, for iterates that are `distances` targets from the optimum."""
    assert working.solver is not None
    if not working.objective.family.quadratic:
        return targets * np.maximum(0.3, (1e-3 if working.solver.exact else 2e-2) * distances)
    return targets * (min(0.5, 1e-9 / working.settings.tol) if working.solver.exact else 0.5)


@np.errstate(over="ignore", invalid="ignore")  # a wild trial step has a non-finite value, and is rejected
def converge(
    working: WorkingSet, batch: Batch, forced: Array | None = None, may_shorten: bool = False
) -> Array:
    """Iterate until every lambda meets its target on the working set, or is given up. Returns which moved.

    The `forced` lambdas take a step even if they meet it. `batch.violations` is left up to date. With
    `may_shorten`, a batch that proves too long for one Hessian loses its tail.
    """
    limit, search = working.settings.max_iter or MOST_ROUNDS, None
    while True:
        check_cancelled()
        batch.violations = working.terms.violation(batch.coefs, batch.gradients, batch.lambdas)
        distances, nuisance = batch.violations / batch.targets, batch.nuisance
        if batch.nuisance_sums is not None:
            proposed, errors = working.objective.family.update_nuisance(nuisance, batch.nuisance_sums)
            errors /= max(0.01 * working.settings.tol, 1e-7)
            nuisance, distances = np.where(errors > 1, proposed, nuisance), np.maximum(distances, errors)
        pending = distances > 1 if forced is None else (distances > 1) | forced
        if search is not None:
            pending &= search.stalls < _MOST_STALLS
        rows, forced = (pending & (batch.rounds < limit)).nonzero()[0], None
        if not len(rows):
            return pending & False if search is None else search.moved
        if (
            may_shorten
            and not working.follows
            and search is not None
            and search.steps >= _PATIENCE
            and len(rows) > 3
        ):
            batch.keep(rows[1] + 1)
            return search.moved[: rows[1] + 1] | converge(working, batch)
        search = search or _Search(working, batch)
        search.renew_model(rows, distances[rows])
        search.step(rows, distances[rows], nuisance[rows])


class _Search:
    """The safeguards of the iteration: when to form a new Hessian, and how far to trust a step."""

    def __init__(self, working: WorkingSet, batch: Batch) -> None:
        self.working, self.batch, count = working, batch, len(batch.lambdas)
        self.merits = batch.losses + working.terms.value(batch.coefs, batch.lambdas)
        self.lengths, self.stalls, self.distances = np.ones(count), np.zeros(count), np.full(count, np.inf)
        self.milestones = np.zeros((count * (batch.nuisance_sums is not None), batch.coefs.shape[1] + 1))
        self.steps, self.refreshed_at = 0, -_PATIENCE
        self.moved, self.flat = np.zeros((2, count), dtype=bool)
        self.anderson, self.refreshes = Anderson(count, working.terms, batch.nuisance_sums is not None), 0

    def renew_model(self, rows: Array, distances: Array) -> None:
        """Form a new Hessian if, at the present rate, that saves more rounds than it costs."""
        working, batch = self.working, self.batch
        working.give_up_crawling(self.steps)
        rates, self.distances[rows] = distances / self.distances[rows], distances
        rate = min(sorted(rates.tolist())[len(rates) // 2], 0.99)
        remaining = math.log(distances.max() + 1) / -math.log(rate) if rate > 0 else 0
        # The pull between a nuisance parameter and the coefficients yields only to acceleration.
        if (
            working.solver is not None
            and batch.nuisance_sums is not None
            and self.steps < self.refreshed_at + 4
        ):
            return
        if working.follows and batch.nuisance_sums is None:
            return
        if working.solver is not None and remaining <= 5 + 1.5 * hessian_cost(working, len(rows)):
            return
        # The first ones are for the middle of the batch. After that the leading lambda gets them, so that at
        # worst the lambdas finish one by one, by Newton's method.
        place = 0 if self.refreshes > 1 else len(rows) // 2
        pivot, quadratic = rows[place], working.objective.family.quadratic
        working.precise |= self.refreshes > (1 if quadratic else 3 + len(self.merits) // 4)
        working.descent_failed |= working.descending and self.refreshes > 1 + len(working.coordinates) // 1000
        working.refresh(batch.coefs[pivot], batch.nuisance[pivot])
        self.refreshes, self.refreshed_at = self.refreshes + 1, self.steps
        self.anderson.forget(slice(None))
        self.stalls[pivot] += working.precise and rates[place] > 0.9 and self.flat[pivot]

    def step(self, rows: Array, distances: Array, nuisance: Array) -> None:
        """Try one step at each of `rows`. One that raises the objective is shorter next time."""
        working, batch, terms = self.working, self.batch, self.working.terms
        assert working.solver is not None
        starts, gradients, lambdas = batch.coefs[rows], batch.gradients[rows], batch.lambdas[rows]
        trial, slopes = starts.copy(), gradients.copy()
        working.solver.solve(
            terms, trial, slopes, lambdas, inner_tolerances(working, batch.targets[rows], distances), False
        )
        if not terms.convex and working.hessian is not None:
            # The model may have jumped over a ridge, in a direction that starts uphill. Its tangent cannot.
            for i in np.flatnonzero(self.lengths[rows] < 0.1):
                tangent, row = terms.tangent(starts[i], lambdas[i]), slice(i, i + 1)
                trial[i], tolerance = starts[i], 0.1 * batch.targets[rows[row]]
                solver = hessian_solver(working.hessian, tangent, working.settings)
                solver.solve(tangent, trial[row], gradients[row].copy(), lambdas[row], tolerance, False)
        family = working.objective.family
        exact_model = family.quadratic or (working.follows and batch.nuisance_sums is None)
        if terms.convex and not exact_model:
            trial, nuisance = self._accelerate(rows, starts, trial, slopes - gradients, nuisance)
        lengths = self.lengths[rows]
        if lengths.min() < 1:
            short = lengths < 1
            trial[short] = starts[short] + lengths[short, None] * (trial - starts)[short]
            nuisance = batch.nuisance[rows] * (1 - lengths) + lengths * nuisance
            self.anderson.forget(rows[short])
            self.lengths[rows] = np.minimum(1, 2 * lengths)
        found = working.objective.evaluate(trial, nuisance)
        merits, values = self.merits[rows], found.losses + terms.value(trial, lambdas)
        gains, rounding = merits - values, working.objective.rounding(merits)
        # A quadratic is its own model, so only rounding error can make its solution look worse.
        better = np.isfinite(values) if family.quadratic and terms.convex else gains >= -rounding
        batch.rounds[rows] += 1
        self.steps += 1
        self.flat[rows] = np.abs(gains) <= rounding
        if better.all():
            better = slice(None)
        else:
            worse = rows[~better]
            self.lengths[worse] = lengths[~better] / 4
            self.flat[worse] |= self.lengths[worse] < 1e-12
            self.anderson.forget(worse)
        batch.accept(rows, trial, nuisance, found, better)
        self.merits[rows[better]], self.moved[rows[better]] = values[better], True

    def _accelerate(
        self, rows: Array, starts: Array, trial: Array, images: Array, nuisance: Array
    ) -> tuple[Array, Array]:
        sums, present = self.batch.nuisance_sums, self.batch.nuisance[rows]
        if sums is None:
            self.anderson.mix(rows, starts, trial, images)
            return trial, nuisance
        # The nuisance parameter and the coefficients pull on each other, so they are mixed as one vector.
        moving = nuisance != present
        image = -sums[rows, 0] * moving / self.working.objective.moments.weight
        plain = np.column_stack([trial, nuisance])
        joint = plain.copy()
        self.anderson.mix(rows, np.column_stack([starts, present]), joint, np.column_stack([images, image]))
        # Where a branch of optima has just ended, mixing leads back to its ghost. The way on is a long,
        # flat valley, so every so often the recent progress is repeated a few times over instead.
        back = (joint[:, -1] - present) * (nuisance - present) < 0
        joint[back] = plain[back]
        if self.steps % _PATIENCE == 0:
            if self.steps > _PATIENCE:
                terms, leap = self.working.terms, plain + 3 * (plain - self.milestones[rows])
                joint[:, :-1] = np.clip(leap[:, :-1] * (leap[:, :-1] * trial > 0), terms.lower, terms.upper)
                joint[:, -1] = np.maximum(leap[:, -1], nuisance / 4)
                self.anderson.forget(rows)
            self.milestones[rows] = plain
        return joint[:, :-1].copy(), np.where(moving | (self.steps % _PATIENCE == 0), joint[:, -1], present)


def hessian_cost(working: WorkingSet, lambdas: int) -> float:
    """The time of a new Hessian and its factor, in rounds of `lambdas` lambdas."""
    objective = working.objective
    if working.hessian is None or objective.design.streamed:
        return 1.0
    rows, size, columns = objective.design.n_rows, len(working.coordinates), len(objective.columns)
    # In multiplications, with the interpreter's share of each counted in.
    hessian = rows * size * (size / (2 if objective.family.coupled else 4) + 40) + size**3 / 2 + 3e6
    one_round = lambdas * (rows * objective.n_outputs * (2 * columns + 150) + 15 * size**2) + 5e6
    return hessian / one_round
