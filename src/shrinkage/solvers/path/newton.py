"""Proximal Newton steps for several lambdas at once, with one shared Hessian."""

from dataclasses import dataclass, field

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.threads import check_cancelled
from shrinkage.families.base import Family
from shrinkage.solvers import costs
from shrinkage.solvers.inner.base import Settings
from shrinkage.solvers.inner.choice import hessian_solver
from shrinkage.solvers.objective import Evaluation, Objective
from shrinkage.solvers.path.anderson import Anderson
from shrinkage.solvers.path.levels import solve_scaled
from shrinkage.solvers.path.working_set import WorkingSet
from shrinkage.solvers.solution import Solution, move_columns

# Rounds for one lambda. A loss that is nearly piecewise linear needs the second number, and cannot diverge.
_MOST_ROUNDS, _MOST_SAFE_ROUNDS = 200, 1000
# In float32: the most rounds, and the share of the target that they work to.
_MOST_ROUGH_ROUNDS, _ROUGH_SHARE = 20, 0.9
# From this many targets one more step nearly always suffices, and so it does if the last rate leaves the second.
_LAST_DISTANCE, _EXPECTED_DISTANCE = 6, 0.4
# The iteration ends after this many rounds with no progress under a fresh, precise Hessian: what is left is
# rounding error. No progress is a violation above this share of the last, with the objective unchanged.
_MOST_STALLS, _STALLED_RATE = 6, 0.9
# A model is solved at best to this share of the target.
_FINEST_SHARE = 0.3
# A quadratic loss is its own model. It is solved to half the target, or by an exact solver to this `kkt`.
_EXACT_KKT = 1e-9
# A nuisance parameter is found to this share of `tol`, and at best to the second number.
_NUISANCE_SHARE, _NUISANCE_FLOOR = 0.01, 1e-7
# With a nuisance parameter: the rounds that a Hessian is kept at least, since only acceleration helps with the
# coupling; and how often the recent progress is repeated, and how many times over.
_NUISANCE_ROUNDS, _LEAP_PERIOD, _LEAP = 4, 8, 3
# A rejected step is divided by the first. Below the second length a non-convex penalty gives way to its tangent.
_BACKTRACK, _TANGENT_LENGTH = 4, 0.1
# The steps that it then takes on tangents, from full length, before its own model is tried again.
_TANGENT_STEPS = 4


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
    violations: Array = field(default_factory=lambda: np.empty(0))

    def solution(self, coordinates: Array, scale: Array) -> Solution:
        """The iterates as they stand, with each violation divided by its `scale`."""
        kkt, finite = self.violations / scale, np.ones(len(scale), dtype=bool)
        fits = self.coefs, self.nuisance, self.losses, kkt, finite
        return Solution(self.lambdas, coordinates, *fits, rounds=self.rounds)

    def keep(self, count: int) -> None:
        """Drop all but the first `count` lambdas."""
        for name, values in vars(self).items():
            setattr(self, name, None if values is None else values[:count])

    def move(self, old: Array, new: Array, full: Array) -> None:
        """Go from the coordinates `old` to `new`, given the gradients in all."""
        self.coefs, self.gradients = move_columns(self.coefs, old, new), full.take(new, axis=1)

    def accept(self, rows: Array, coefs: Array, nuisance: Array, found: Evaluation, which: Array) -> None:
        """Move `rows` to the trial points marked by `which`."""
        rows = rows[which]
        self.coefs[rows], self.nuisance[rows] = coefs[which], nuisance[which]
        self.losses[rows], self.gradients[rows] = found.losses[which], found.gradients[which]
        if found.nuisance_sums is not None and self.nuisance_sums is not None:
            self.nuisance_sums[rows] = found.nuisance_sums[which]


def most_rounds(working: WorkingSet) -> int:
    """The cap on each lambda's rounds."""
    safe = working.objective.family.always_finite and not working.objective.family.quadratic
    return working.settings.max_iter or (_MOST_SAFE_ROUNDS if safe else _MOST_ROUNDS)


def inner_tolerances(working: WorkingSet, targets: Array, distances: Array | float) -> Array:
    """How well to solve the quadratic model, for iterates that are `distances` targets from the optimum."""
    assert working.solver is not None
    family, solver = working.objective.family, working.solver
    finest = finest_share(family, working.settings, solver.exact and not working.is_single)
    return targets * (finest if family.quadratic else np.maximum(finest, solver.share * distances))


def finest_share(family: Family, settings: Settings, exact: bool) -> float:
    """The share of the target to which a model is solved at best, by a solver that is `exact` or not."""
    if not family.quadratic:
        return _FINEST_SHARE
    return min(0.5, _EXACT_KKT / settings.tol) if exact else 0.5


@np.errstate(over="ignore", invalid="ignore")  # a wild trial step has a non-finite value, and is rejected
def converge(
    working: WorkingSet,
    batch: Batch,
    forced: Array | None = None,
    may_shorten: bool = False,
    floor: float | None = None,
) -> Array:
    """Iterate until every lambda meets its target on the working set, or is given up. Returns which moved.

    The `forced` lambdas take a step even if they meet it. `batch.violations` is left up to date. With
    `may_shorten`, a batch that proves too long for one Hessian loses its tail. With a `floor`, the batch and its
    steps are evaluated in float32, and work to no smaller violation than that.
    """
    limit, search, family = most_rounds(working), None, working.objective.family
    objective, targets = working.objective, batch.targets
    if floor is not None and objective.rough is not None:
        objective, limit, targets = (
            objective.rough,
            _MOST_ROUGH_ROUNDS,
            np.fmax(_ROUGH_SHARE * targets, floor),
        )
    while True:
        check_cancelled()
        batch.violations = working.terms.violation(batch.coefs, batch.gradients, batch.lambdas)
        if batch.nuisance_sums is not None and family.has_thresholds:
            batch.violations = np.maximum(batch.violations, np.abs(batch.nuisance_sums).max(axis=1))
        distances, nuisance = batch.violations / targets, batch.nuisance
        if batch.nuisance_sums is not None and not family.has_thresholds:
            proposed, errors = family.update_nuisance(nuisance, batch.nuisance_sums)
            errors /= max(_NUISANCE_SHARE * working.settings.tol, _NUISANCE_FLOOR)
            nuisance, distances = np.where(errors > 1, proposed, nuisance), np.maximum(distances, errors)
        pending = distances > 1 if forced is None else (distances > 1) | forced
        if search is not None:
            pending &= search.stalls < _MOST_STALLS
        rows, forced = (pending & (batch.rounds < limit)).nonzero()[0], None
        if not len(rows):
            return pending & False if search is None else search.moved
        search = search or _Search(working, batch, objective)
        hard = search.steps >= costs.HARD_ROUNDS and len(rows) > costs.STRAGGLERS
        if may_shorten and hard and not working.true_newton:
            batch.keep(rows[1] + 1)
            return search.moved[: rows[1] + 1] | converge(working, batch, floor=floor)
        near = (distances[rows] < _LAST_DISTANCE) | (
            search.steps > 0 and distances[rows] ** 2 < _EXPECTED_DISTANCE * search.distances[rows]
        )
        search.renew_model(rows, distances[rows])
        # The last step in float32 is judged by the evaluation in float64 that follows it anyway.
        last = floor is not None and bool(near.all()) and search.lengths[rows].min() == 1
        search.step(rows, distances[rows] * (targets / batch.targets)[rows], nuisance[rows], last)
        if last:
            return search.moved


class _Search:
    """The safeguards of the iteration: when to form a new Hessian, and how far to trust a step."""

    def __init__(self, working: WorkingSet, batch: Batch, objective: Objective) -> None:
        self.working, self.batch, self.objective, count = working, batch, objective, len(batch.lambdas)
        self.merits = batch.losses + working.terms.value(batch.coefs, batch.lambdas)
        self.lengths, self.stalls, self.distances = np.ones(count), np.zeros(count), np.full(count, np.inf)
        # Thresholds step with the coefficients. Any other nuisance parameter takes a step of its own.
        joint = working.objective.family.has_thresholds
        self.alternates = batch.nuisance_sums is not None and not joint
        floors = np.full(batch.nuisance.shape[1], -np.inf) if joint else np.zeros(int(self.alternates))
        self.milestones = np.zeros((count * self.alternates, batch.coefs.shape[1] + 1))
        self.tangents = np.zeros(count)  # the steps on a tangent that each lambda has yet to take
        self.steps, self.refreshed_at = 0, -_NUISANCE_ROUNDS
        self.moved, self.flat, self.fine = np.zeros((3, count), dtype=bool)
        self.anderson, self.refreshes = Anderson(count, working.terms, floors), 0

    def renew_model(self, rows: Array, distances: Array) -> None:
        """Form a new Hessian if, at the present rate, that saves more rounds than it costs."""
        working, batch = self.working, self.batch
        working.replace_slow_solver(batch.rounds[rows].max())
        rates, self.distances[rows] = distances / self.distances[rows], distances
        if working.solver is not None:
            if not self.steps:  # there is no rate yet
                return
            recent = self.steps < self.refreshed_at + _NUISANCE_ROUNDS
            waits = (
                working.true_newton
                if batch.nuisance_sums is None
                else recent and (self.alternates or working.descending)
            )
            rate = sorted(rates.tolist())[len(rates) // 2]
            if waits or not costs.renews_within_block(
                lambda: working.model_cost(len(rows)), distances.max(), rate
            ):
                return
        # The first ones are for the middle of the batch. After that the leading lambda gets them, so that at
        # worst the lambdas finish one by one, by Newton's method.
        place = 0 if self.refreshes > 1 else len(rows) // 2
        pivot = rows[place]
        working.refresh(batch.coefs[pivot], batch.nuisance[pivot], self.refreshes, len(self.merits))
        self.refreshes, self.refreshed_at = self.refreshes + 1, self.steps
        self.anderson.forget(slice(None))
        self.stalls[pivot] += working.precise and rates[place] > _STALLED_RATE and self.flat[pivot]

    def step(self, rows: Array, distances: Array, nuisance: Array, blind: bool) -> None:
        """Try one step at each of `rows`. One that raises the objective is shorter next time.

        A `blind` one is taken with no evaluation, and leaves its gradients NaN.
        """
        working, batch, terms = self.working, self.batch, self.working.terms
        assert working.solver is not None
        starts, gradients = batch.coefs.take(rows, axis=0), batch.gradients.take(rows, axis=0)
        lambdas = batch.lambdas[rows]
        thresholds, reduced = working.thresholds, gradients
        if thresholds is not None and batch.nuisance_sums is not None:
            own = batch.nuisance_sums[rows]
            reduced = thresholds.reduced_gradients(gradients, own)
        trial, slopes = starts.copy(), reduced.copy()
        # A rough solution of the model can lie uphill, so from two rejections on it is solved finely.
        self.fine |= self.lengths <= _TANGENT_LENGTH
        tolerances = inner_tolerances(working, batch.targets[rows], distances * ~self.fine[rows])
        if (scales := working.scales(gradients)) is None:
            working.solver.solve(terms, trial, slopes, lambdas, tolerances, False)
        else:  # each round begins at the end of the batch where the last one left the factor
            solve_scaled(
                working.solver, terms, scales, trial, slopes, lambdas, tolerances, self.steps % 2 == 0
            )
        if not terms.convex and working.hessian is not None:
            # A step to a distant minimum of the model can begin uphill, so that no shorter one helps. The
            # tangent is convex, so a step to its minimum begins downhill.
            stuck = rows[(self.lengths[rows] < _TANGENT_LENGTH) & (self.tangents[rows] <= 0)]
            self.lengths[stuck], self.tangents[stuck] = 1, _TANGENT_STEPS
            for i in np.flatnonzero(self.tangents[rows] > 0):
                tangent, row = terms.tangent(starts[i], lambdas[i]), slice(i, i + 1)
                trial[i], tolerance = starts[i], 0.1 * batch.targets[rows[row]]
                solver = hessian_solver(working.hessian, tangent, working.settings)
                solver.solve(tangent, trial[row], reduced[row].copy(), lambdas[row], tolerance, False)
        if thresholds is not None:
            nuisance = nuisance + thresholds.steps(trial - starts, own)
        family = working.objective.family
        exact_model = family.quadratic or (working.true_newton and batch.nuisance_sums is None)
        if terms.convex and not exact_model:
            trial, nuisance = self._accelerate(rows, starts, trial, slopes - gradients, nuisance)
        lengths = self.lengths[rows]
        if lengths.min() < 1:
            short = lengths < 1
            trial[short] = starts[short] + lengths[short, None] * (trial - starts)[short]
            nuisance = (batch.nuisance[rows].T * (1 - lengths) + lengths * nuisance.T).T
            self.anderson.forget(rows[short])
            self.lengths[rows] = np.minimum(1, 2 * lengths)
        if blind:
            batch.coefs[rows], batch.gradients[rows], self.moved[rows] = trial, np.nan, True
            batch.rounds[rows] += 1
            return
        found = self.objective.evaluate(trial, nuisance)
        merits, values = self.merits[rows], found.losses + terms.value(trial, lambdas)
        gains, rounding = merits - values, self.objective.rounding(merits)
        if self.objective is not working.objective:
            # Float32 hides a small gain in the losses, but not in the mean of the two slopes times the step.
            slope = np.vecdot(gradients + found.gradients, trial - starts) / 2
            by_slopes = terms.value(starts, lambdas) - terms.value(trial, lambdas) - slope
            gains, rounding = np.where(np.abs(gains) < rounding, by_slopes, gains), 1e-8 * rounding
        # A quadratic is its own model, so only rounding error can make its solution look worse.
        better = np.isfinite(values) if family.quadratic and terms.convex else gains >= -rounding
        batch.rounds[rows] += 1
        self.steps += 1
        # A shortened step may gain little only because it is short.
        self.flat[rows] = (gains >= -rounding) & (gains <= rounding * (lengths == 1))
        if better.all():
            better = slice(None)
        else:
            worse = rows[~better]
            self.lengths[worse] = lengths[~better] / _BACKTRACK
            self.flat[worse] |= self.lengths[worse] < 1e-12
            self.anderson.forget(worse)
        batch.accept(rows, trial, nuisance, found, better)
        self.merits[rows[better]], self.moved[rows[better]] = values[better], True
        self.tangents[rows[better]] -= 1

    def _accelerate(
        self, rows: Array, starts: Array, trial: Array, images: Array, nuisance: Array
    ) -> tuple[Array, Array]:
        sums, present = self.batch.nuisance_sums, self.batch.nuisance[rows]
        if sums is None:
            self.anderson.mix(rows, starts, trial, images)
            return trial, nuisance
        # The nuisance parameter and the coefficients each move the other's optimum, so they are mixed as one vector.
        plain, origins = np.column_stack([trial, nuisance]), np.column_stack([starts, present])
        joint, count = plain.copy(), trial.shape[1]
        if not self.alternates:
            self.anderson.mix(rows, origins, joint, np.column_stack([images, -sums[rows]]))
            return joint[:, :count].copy(), joint[:, count:]
        moving = nuisance != present
        image = -sums[rows, 0] * moving / self.working.objective.moments.weight
        self.anderson.mix(rows, origins, joint, np.column_stack([images, image]))
        # Just past the end of a branch of optima the steps are small but never vanish, and mixing returns to where
        # they are least. So a mix that reverses the nuisance parameter's step is dropped, and the slow progress is
        # extrapolated at intervals instead.
        back = (joint[:, -1] - present) * (nuisance - present) < 0
        joint[back] = plain[back]
        if leaps := self.steps % _LEAP_PERIOD == 0:
            if self.steps > _LEAP_PERIOD:
                terms, leap = self.working.terms, plain + _LEAP * (plain - self.milestones[rows])
                joint[:, :-1] = np.clip(leap[:, :-1] * (leap[:, :-1] * trial > 0), terms.lower, terms.upper)
                joint[:, -1] = np.maximum(leap[:, -1], nuisance / _BACKTRACK)
                self.anderson.forget(rows)
            self.milestones[rows] = plain
        return joint[:, :-1].copy(), np.where(moving | leaps, joint[:, -1], present)
