"""Proximal Newton steps for several lambdas at once, with one shared Hessian."""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.solvers.objective import Evaluation
from shrinkage.solvers.working_set import WorkingSet
from shrinkage.threads import check_cancelled

_MOST_ROUNDS = 200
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


def converge(working: WorkingSet, batch: Batch, forced: Array | None = None) -> Array:
    """Iterate until every lambda meets its target on the working set, or is given up. Returns which moved.

    The `forced` lambdas take a step even if they meet it.
    """
    objective, terms, family = working.objective, working.terms, working.objective.family
    count = len(batch.lambdas)
    limit = working.settings.max_iter or _MOST_ROUNDS
    merits = batch.losses + terms.value(batch.coefs, batch.lambdas)
    lengths, stalls, last = np.ones(count), np.zeros(count), np.full(count, np.inf)
    moved, flat = np.zeros((2, count), dtype=bool)
    mixer, refreshes = _Mixer(batch.coefs.shape), 0
    while True:
        check_cancelled()
        distances = terms.violation(batch.coefs, batch.gradients, batch.lambdas) / batch.targets
        proposed = batch.nuisance
        if batch.nuisance_sums is not None:
            proposed, errors = family.update_nuisance(batch.nuisance, batch.nuisance_sums)
            errors /= max(0.01 * working.settings.tol, 1e-7)
            proposed, distances = (
                np.where(errors > 1, proposed, batch.nuisance),
                np.maximum(distances, errors),
            )
        pending = (distances > 1) & (stalls < _MOST_STALLS)
        if forced is not None:
            pending, forced = pending | forced, None
        rows = np.flatnonzero(pending & (batch.rounds < limit))
        if not len(rows):
            return moved

        # A new Hessian pays if it saves more rounds than it costs. The first is for the middle of the batch;
        # after that the leading lambda gets it, so that at worst they finish one by one by Newton's method.
        rates = distances[rows] / last[rows]
        rate = min(np.sort(rates)[len(rates) // 2], 0.99)
        remaining = np.log(distances[rows].max() + 1) / -np.log(rate) if rate > 0 else 0
        if working.solver is None or remaining > 2.5 + _hessian_cost(working, len(rows)):
            pivot = rows[0] if refreshes > 1 else rows[len(rows) // 2]
            working.precise |= refreshes > 3 + count // 4 or (family.quadratic and refreshes > 1)
            working.refresh(batch.coefs[pivot], batch.nuisance[pivot])
            refreshes += 1
            mixer.forget(slice(None))
            stalls[pivot] += working.precise and distances[pivot] > 0.9 * last[pivot] and flat[pivot]
        last[rows] = distances[rows]

        assert working.solver is not None
        starts, lambdas = batch.coefs[rows], batch.lambdas[rows]
        trial, slopes = starts.copy(), batch.gradients[rows]
        tolerances = inner_tolerances(working, batch.targets[rows], distances[rows])
        working.solver.solve(terms, trial, slopes, lambdas, tolerances, False)
        if not family.quadratic and terms.convex:
            trial = mixer.mix(rows, starts, trial, slopes - batch.gradients[rows], working)
        nuisance = proposed[rows]
        short = lengths[rows] < 1
        if short.any():
            reach = lengths[rows][short]
            trial[short] = starts[short] + reach[:, None] * (trial - starts)[short]
            nuisance[short] = batch.nuisance[rows][short] * (1 - reach) + reach * nuisance[short]
        found = objective.evaluate(trial, nuisance)
        values = found.losses + terms.value(trial, lambdas)
        rounding = 1e-12 * (np.abs(merits[rows]) + objective.loss_size)
        better = values <= merits[rows] + rounding
        batch.accept(rows, trial, nuisance, found, better)
        flat[rows] = (np.abs(values - merits[rows]) <= rounding) | (lengths[rows] < 1e-12)
        merits[rows[better]] = values[better]
        moved[rows[better]] = True
        batch.rounds[rows] += 1
        lengths[rows] = np.where(better, np.minimum(1, 4 * lengths[rows]), lengths[rows] / 4)
        mixer.forget(rows[short | ~better])


def _hessian_cost(working: WorkingSet, lambdas: int) -> float:
    """The time of a new Hessian and its factor, in rounds of `lambdas` lambdas."""
    objective = working.objective
    if working.hessian is None or objective.design.streamed:
        return 1.0
    rows, size, columns = objective.design.n_rows, len(working.coordinates), len(objective.columns)
    # In multiplications, with the interpreter's share of each counted in.
    hessian = rows * size * (size / 4 + 40) + size**3 / 2 + 3e6
    one_round = lambdas * (rows * objective.n_outputs * (2 * columns + 150) + 15 * size**2) + 5e6
    return hessian / one_round


class _Mixer:
    """Anderson acceleration of depth one, which makes up for much of a stale Hessian."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.trials, self.steps, self.images = np.zeros((3, *shape))
        self.known = np.zeros(shape[0], dtype=bool)

    def forget(self, rows: Array | slice) -> None:
        self.known[rows] = False

    def mix(self, rows: Array, starts: Array, trials: Array, images: Array, working: WorkingSet) -> Array:
        """Blend `trials` with the last ones so that the step is least in the norm of H; `images` is H step."""
        steps, mixed = trials - starts, trials
        if self.known[rows].any():
            change = images - self.images[rows]
            size = np.einsum("lj,lj->l", steps - self.steps[rows], change)
            usable = self.known[rows] & (size > 0)
            weights = np.einsum("lj,lj->l", steps, change) * usable / np.where(usable, size, 1.0)
            mixed = trials - np.clip(weights, -4, 0.7)[:, None] * (trials - self.trials[rows])
            # Zeros, signs and bounds are those of the trial.
            terms = working.terms
            mixed = np.where((mixed * trials > 0) | terms.smooth, mixed, trials)
            if terms.bounded:
                inside = (terms.lower < trials) & (trials < terms.upper)
                mixed = np.where(inside, np.clip(mixed, terms.lower, terms.upper), trials)
        self.trials[rows], self.steps[rows], self.images[rows], self.known[rows] = trials, steps, images, True
        return mixed
