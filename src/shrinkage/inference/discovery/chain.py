"""Draws from the posterior of a sparse model: each column has no effect, or one of a common scale."""

from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.progress import Progress
from shrinkage._support.threads import check_cancelled
from shrinkage.inference.discovery import moves
from shrinkage.inference.discovery.columns import Columns
from shrinkage.inference.discovery.likelihoods import Likelihood
from shrinkage.inference.imputation.mixture import choose

# Chains run apart, so that an explanation in which one of them is caught is not taken for a sure one.
CHAINS = 4
# The scale of the effects is at least this many standard errors. Much smaller effects could not be told
# from none, so that on pure noise every column might have one.
_LEAST_SCALE = 2.0
# Its logarithm is uniform from there up to this, on a grid.
_LARGEST_SCALE, _SCALES = 4.0, 16
# Columns that can trade an effect: up to so many, correlated at least so much with one whose effect is clear.
_BLOCK, _LIKENESS, _CLEAR = 32, 0.4, 3.0
# A small problem is swept several times for each draw, until about so many cells have been read.
# In a large one the less promising columns take turns, in up to so many shifts.
_CELLS, _MOST_SWEEPS, _MOST_SHIFTS = 100_000, 2, 16


class Draws(NamedTuple):
    """The effects that are not 0, per standard deviation of what the covariates leave of a column."""

    draw: Array
    column: Array
    effect: Array


def prior_log_odds(variables: int) -> Array:
    """For an effect of one more variable, if 0, 1, ... have one.

    The chance that k variables have an effect is in proportion to 1 / (k + 1), so that none, a few and many
    are all plausible. But no variable is ever more likely than not to have one.
    """
    count = np.arange(variables)
    return np.minimum(np.log((count + 1) ** 2 / ((variables - count) * (count + 2))), 0)


def start(columns: Columns, likelihood: Likelihood) -> moves.State:
    """The state in which no column has an effect."""
    (count, padded), rows = columns.x.shape, len(likelihood.y)
    sizes = np.bincount(columns.variable[columns.covariates :])
    y, state = np.zeros(padded), np.zeros((2, 4, padded))
    y[:rows], state[0, moves.ETA, :rows] = likelihood.y, likelihood.start
    return moves.State(
        x=columns.x,
        covariates=columns.covariates,
        variable=columns.variable,
        sizes=sizes,
        log_odds=prior_log_odds(int(np.count_nonzero(sizes))),
        loss=likelihood.loss,
        squared_lanes=likelihood.n_made_up // LANES,
        y=y,
        weights=np.zeros(padded),
        coefs=np.zeros(count),
        counts=np.zeros_like(sizes),
        rows=state,
        totals=np.zeros(2),
        marks=np.zeros(2, np.int64),
        direction=np.zeros(padded),
        interest=np.zeros(count),
    )


def run_chain(
    columns: Columns, likelihood: Likelihood, warming: int, count: int, random: np.random.Generator,
    progress: Progress,
) -> Draws:  # fmt: skip
    """`count` draws, after `warming` ones in which the chain finds its way and is tuned."""
    state, first, rows = start(columns, likelihood), columns.covariates, len(likelihood.y)
    effects = state.coefs[first:]
    multiples = np.geomspace(_LEAST_SCALE, max(_LARGEST_SCALE / likelihood.error, _LEAST_SCALE), _SCALES)
    sweeps = int(np.clip(_CELLS // columns.x.size, 1, _MOST_SWEEPS))
    shifts = [first + random.permutation(len(effects))]
    blocks, signs = _blocks(columns, np.zeros(0, np.intp))
    found = []
    for draw in range(-warming, count):
        check_cancelled()
        eta = state.rows[state.marks[moves.CURRENT], moves.ETA, :rows]
        sizes = effects[effects != 0]
        multiple = float(multiples[choose(moves.log_priors(sizes, multiples * likelihood.error), random)])
        state.weights[:rows] = likelihood.draw_weights(eta, sizes, multiple, random)
        scale = multiple * likelihood.error
        moves.sweep(
            state, scale, shifts[draw % len(shifts)], blocks, signs, sweeps, 2 * draw < -warming, random
        )
        if draw >= 0:
            present = first + effects.nonzero()[0]
            found.append((np.full(len(present), draw), present, state.coefs[present] * likelihood.unit))
        elif -draw in (1, warming // 3, 2 * warming // 3, warming - 4):
            blocks, signs = _blocks(columns, first + np.flatnonzero(abs(effects) > _CLEAR * likelihood.error))
            if draw != 4 - warming:
                shifts = _shifts(state)
        progress.advance()
    return Draws(*map(np.concatenate, zip(*found, strict=True)))


def _shifts(state: moves.State) -> list[Array]:
    """The columns of successive sweeps. Each has the most promising ones, and a part of the others."""
    first = state.covariates
    count = int(np.clip(min(state.x.size // _CELLS, len(state.x) // 250), 1, _MOST_SHIFTS))
    promising, others = np.split(first + np.argsort(-state.interest[first:]), [len(state.x) // (2 * count)])
    return [np.sort(np.append(promising, others[shift::count])) for shift in range(count)]


def _blocks(columns: Columns, leaders: Array) -> tuple[Array, Array]:
    """The columns most like each leader, padded with -1, and the signs of their correlations with it."""
    correlations = columns.correlations(leaders, slice(None))
    correlations[:, : columns.covariates] = 0
    size = min(_BLOCK, correlations.shape[1])
    blocks = np.argpartition(-abs(correlations), np.arange(size), axis=1)[:, :size]
    nearest = np.take_along_axis(correlations, blocks, axis=1)
    return np.where(abs(nearest) >= _LIKENESS, blocks, -1), np.sign(nearest).astype(np.float64)
