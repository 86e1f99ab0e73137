"""What a row and its weight stand for, which decides how much the data say."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.designs.base import Block, Pass, Sums
from shrinkage.errors import InputError
from shrinkage.problem.problem import Problem


class Observations(NamedTuple):
    """The reading of a problem's weights.

    Attributes
    ----------
    dispersed : bool
        Whether the variance has a scale that the mean does not determine.
    overdispersible : bool
        Whether y counts events, and can vary more than the family allows; a yes or no cannot.
    fractional : bool
        Whether a counting family's y is not whole: it holds proportions or rates.
    totals : bool
        Whether the weights are the trials of those proportions, or the exposures of those rates.
    repeated : bool
        Whether a row of weight w is w identical rows.
    unit : float
        What turns the design's weights, whose mean is 1, into those of the likelihood.
    rows : float
        The number of independent rows.
    """

    dispersed: bool
    overdispersible: bool
    fractional: bool
    totals: bool
    repeated: bool
    unit: float
    rows: float


def observations(problem: Problem, frequency_weights: bool = False) -> Observations:
    """Weights are relative, unless they are declared to be frequencies or turn y into whole counts."""
    family, moments = problem.family, problem.moments
    if frequency_weights and problem.has_exposure and family.fits_rates:
        raise InputError(
            "With an exposure, this family takes no `frequency_weights`. Multiply y and the exposure by the "
            "weights instead."
        )
    counting, fractional, totals = family.counts_events, False, False
    if counting:
        fractions, broken_counts, broken_trials = problem.design.reduce(_Fractions(problem.weight_unit))
        # A proportion may have been rounded, so whole trials are enough.
        whole = not broken_counts or (family.has_classes and not broken_trials)
        fractional, totals = bool(fractions), bool(fractions and (whole or frequency_weights))
    repeated = frequency_weights and not totals
    unit = problem.weight_unit if repeated or totals else moments.count / moments.weight
    rows = moments.weight * unit if repeated else moments.count
    free = counting and (fractional or not family.has_classes)
    return Observations(family.dispersed, free, fractional, totals, repeated, unit, rows)


@dataclass(frozen=True)
class _Fractions(Pass):
    """The rows whose y is not whole, whose weight times y is not, and whose weight cannot be their trials."""

    unit: float

    def __call__(self, block: Block) -> Sums:
        def broken(values: Array, slack: Array | float) -> Array:
            return (np.abs(values - np.rint(values)) > slack) & (weights > 0)

        y, weights = block.response.y[0], block.response.weights * self.unit
        fractions, counts = broken(y, 0.0), weights * y
        trials = broken(weights, 1e-6 * weights) | (fractions & (weights < 1.5))
        found = fractions, broken(counts, np.minimum(1e-3 * counts, 0.05)), trials
        return tuple(float(rows.sum()) for rows in found)
