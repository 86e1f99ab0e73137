"""Scores that depend only on the order of the predictions, in n log n."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import allocating_kernel
from shrinkage.models.evaluation.estimates import UNDEFINED, Estimate

# What a row does at one step of the sweep, in the order in which it happens at one time.
_LEAVES, _JOINS, _DIES, _JOINS_DEAD = range(4)


def outranking(scores: Array, first: Array, second: Array) -> Estimate:
    """The chance that a row drawn by the weights `first` scores above one drawn by `second`. A tie counts half."""
    if not (first.any() and second.any()):
        return UNDEFINED
    codes = np.unique(scores, return_inverse=True)[1]
    high, low = np.bincount(codes, first), np.bincount(codes, second)
    first, second, high, low = first / high.sum(), second / low.sum(), high / high.sum(), low / low.sum()
    beats, is_beaten = low.cumsum() - low / 2, 1 - high.cumsum() + high / 2
    value = float(high @ beats)
    return Estimate(value, first * (beats[codes] - value) + second * (is_beaten[codes] - value))


def concordance(scores: Array, y: Array, weights: Array) -> float:
    """Harrell's C for `y` = (time, event, start, stratum), over pairs in one stratum; NaN without any."""
    return concordant(scores, y, weights).value


def concordant(scores: Array, y: Array, weights: Array) -> Estimate:
    """`concordance`, with each row's influence."""
    time, event, start, stratum = y
    ranks = np.unique(scores, return_inverse=True)[1] + 1
    # Going back in time a row joins the risk set at its end and leaves at its start.
    rows = np.arange(len(time))
    died = rows[event > 0]
    row = np.concatenate([rows, died, rows])
    stage = np.concatenate(
        [np.full(len(rows), _LEAVES), np.full(len(died), _DIES), np.where(event > 0, _JOINS_DEAD, _JOINS)]
    )
    order = np.lexsort((stage, -np.concatenate([start, time[died], time]), stratum[row]))
    row, counts = row[order], np.zeros((2, len(order)))
    _count_pairs(ranks[row], weights[row], stage[order], np.zeros((2, ranks.max() + 1)), counts)
    agreeing, pairs = (np.bincount(row, own) * weights for own in counts)
    # Each pair was counted for both of its rows.
    if not pairs.sum() > 1e-12 * weights.max() ** 2:
        return UNDEFINED
    value = float(agreeing.sum() / pairs.sum())
    return Estimate(value, 2 * (agreeing - value * pairs) / pairs.sum())


@allocating_kernel
def _count_pairs(ranks: Array, weights: Array, stages: Array, trees: Array, counts: Array) -> None:
    """Fill `counts` with the agreeing weight, and all the weight, that each step's row is compared with.

    One Fenwick tree holds the weight at risk by rank of score, and the other that of the events so far. The
    events that a row outlives are those counted when it leaves, less those counted when it joined.
    """
    totals = np.zeros(2)
    for step in range(len(ranks)):
        dies, sign = int(stages[step] == _DIES), -1.0 if stages[step] == _LEAVES else 1.0
        below = 0.0
        for node in (ranks[step], ranks[step] - 1):  # a tie counts half
            while node > 0:
                below += 0.5 * trees[1 - dies, node]
                node -= node & -node
        if dies:
            counts[0, step], counts[1, step] = below, totals[0]
        else:
            counts[0, step], counts[1, step] = sign * (below - totals[1]), -sign * totals[1]
        totals[dies] += sign * weights[step]
        node = ranks[step]
        while node < trees.shape[1]:
            trees[dies, node] += sign * weights[step]
            node += node & -node
