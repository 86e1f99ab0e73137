"""Scores that depend only on the order of the predictions, in n log n."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel


def auc(scores: Array, y: Array, weights: Array) -> float:
    """The weighted chance that a positive scores above a negative; NaN without both."""
    codes = np.unique(scores, return_inverse=True)[1]
    positive, negative = np.bincount(codes, weights * y), np.bincount(codes, weights * (1 - y))
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs > 0 else np.nan


def concordance(scores: Array, y: Array, weights: Array) -> float:
    """Harrell's C for `y` = (time, event, start, stratum), over pairs in one stratum; NaN without any."""
    time, event, start, stratum = y
    ranks = np.unique(scores, return_inverse=True)[1] + 1
    # Going back in time a row joins the risk set at its end and leaves at its start. At one time, leavers
    # go first, then the censored join, then the events are compared with all present, and then they join.
    rows = np.arange(len(time))
    died = rows[event > 0]
    row = np.concatenate([rows, died, rows])
    stage = np.concatenate([np.zeros(len(rows)), np.full(len(died), 2), 1 + 2 * event]).astype(np.int64)
    order = np.lexsort((stage, -np.concatenate([start, time[died], time]), stratum[row]))
    agreeing, pairs = _count_pairs(
        ranks[row[order]], weights[row[order]], stage[order], np.zeros(ranks.max() + 1)
    )
    return agreeing / pairs if pairs > 1e-12 * weights.max() ** 2 else np.nan


@kernel
def _count_pairs(ranks: Array, weights: Array, stages: Array, tree: Array) -> tuple[float, float]:
    """Sweep with a Fenwick tree of the weight at risk by rank of score."""
    agreeing, pairs, present = 0.0, 0.0, 0.0
    for step in range(len(ranks)):
        if stages[step] == 2:
            pairs += weights[step] * present
            for node in (ranks[step], ranks[step] - 1):  # a tie counts half
                while node > 0:
                    agreeing += 0.5 * weights[step] * tree[node]
                    node -= node & -node
        else:
            change, node = -weights[step] if stages[step] == 0 else weights[step], ranks[step]
            present += change
            while node < len(tree):
                tree[node] += change
                node += node & -node
    return agreeing, pairs
