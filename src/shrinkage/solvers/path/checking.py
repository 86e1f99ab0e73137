"""The check of all columns, which shows that none outside the working set should have entered."""

from functools import partial

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.lazy import lazy
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.objective import Evaluation
from shrinkage.solvers.path.working_set import WorkingSet


class Checker:
    """Evaluates fits in all coordinates. A gradient that is surely below its threshold may have few digits."""

    def __init__(self, terms: Terms) -> None:
        self.terms, self.was_coarse = terms, False

    def evaluate(self, working: WorkingSet, coefs: Array, nuisance: Array, lambdas: Array) -> Evaluation:
        """The losses and all gradients of some fits on the working set."""
        if "as_groups" in self.terms.offers and self.terms.convex:
            found = working.objective.evaluate_coarsely(
                coefs, nuisance, partial(self._doubtful, working, lambdas)
            )
            if found is not None:
                self.was_coarse = True
                return found
        return working.objective.evaluate(coefs, nuisance, full=True)

    def _doubtful(self, working: WorkingSet, lambdas: Array, gradients: Array, errors: Array) -> Array:
        """The coordinates that might enter, if each lambda's gradients are off by its `errors`."""
        lowest = lambdas - errors * self._sensitivity
        near = suspects(working, gradients, lowest)
        if self.terms.bounded:  # a gradient that presses against a bound is no suspect
            near = near[(self.terms.entry(gradients)[:, near] > lowest[:, None]).any(axis=0)]
        return self.terms.complete(near[self.terms.movable[near]])

    @lazy
    def _sensitivity(self) -> float:
        """The most that an error of 1 in every gradient adds to the lambda at which a coordinate would enter."""
        return float(self.terms.entry(np.outer([1.0, -1.0], np.ones(len(self.terms.l1)))).sum(axis=0).max())


def suspects(working: WorkingSet, gradients: Array, lambdas: Array) -> Array:
    """The coordinates outside the working set that may enter at any of `lambdas`, for terms that offer groups.

    It takes each one's largest gradient for all of them, which is one reading where `Terms.entry` takes several.
    """
    terms, peaks = working.all_terms, np.zeros(gradients.shape[1])
    _raise_peaks(plain(gradients), 1 / np.maximum(lambdas, 1e-150), peaks)
    peaks[working.coordinates] = 0
    if terms.bounded:  # each in a direction that its bounds allow
        peaks[terms.lower >= 0] *= -1
    return np.flatnonzero(terms.entry(peaks[None].clip(-1e100, 1e100))[0] > 1)


@kernel
def _raise_peaks(gradients: Array, scales: Array, peaks: Array) -> None:
    for row in range(len(gradients)):
        for j in range(np.uint64(len(peaks))):
            peaks[j] = max(peaks[j], abs(gradients[row, j]) * scales[row])
