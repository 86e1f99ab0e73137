"""From the draws to small groups of variables, of which at least one very probably has an effect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkage._support.arrays import Array
from shrinkage.inference.discovery.chain import CHAINS, Draws
from shrinkage.inference.discovery.columns import Columns

# Members correlate at least this much with the group's lead.
_LIKENESS = 0.5
# A group stops growing at a doubt of the first share of `fdr`, or if no variable removes the second share.
_SURE, _WORTHWHILE = 0.25, 0.04
# A less probable group is not worth showing.
_SHOWN = 0.5
# A probability that could decide a discovery is not settled while the chains leave it this uncertain.
_UNSETTLED = 0.08


class Group(NamedTuple):
    """Variables that the data cannot tell apart.

    Attributes
    ----------
    members : ndarray
        Positions among the variables, in order of falling probability.
    probability : float
        That at least one has an effect.
    effect : float
        Their joint effect where there is one, per standard deviation of the first; NaN if that has several columns.
    settled : bool
        False if the chains disagree so much that more draws might change the verdict.
    """

    members: Array
    probability: float
    effect: float
    settled: bool


def presence(draws: Draws, columns: Columns, count: int, variables: int) -> sparse.csc_array:
    """Whether a variable has an effect, as (`count` draws, variables)."""
    cells = draws.draw, columns.variable[draws.column]
    return sparse.csc_array((np.ones(len(draws.draw), bool), cells), (count, variables))


def find_groups(
    draws: Draws, present: sparse.csc_array, columns: Columns, fdr: float, max_size: int
) -> list[Group]:
    """Groups that share no variable, the most probable first. Each grows from the likeliest variable left."""
    chances = present.sum(axis=0) / present.shape[0]
    leads = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= min(0.25, 1 / max_size))]
    free, groups = np.ones(len(chances), bool), []
    for lead, correlations in _with_correlations(leads, columns):
        likeness = np.zeros(len(chances))
        np.maximum.at(likeness, columns.variable[columns.covariates :], abs(correlations).max(axis=0))
        near = np.flatnonzero((likeness >= _LIKENESS) & free)
        if not free[lead] or chances[near].sum() < _SHOWN:
            continue
        places, probability, settled = _judged(
            present[:, near].toarray(), int(near.searchsorted(lead)), fdr, max_size
        )
        if probability < _SHOWN and settled:
            continue
        members = near[places][np.argsort(-chances[near[places]], kind="stable")]
        free[members], effect = False, np.nan
        if len(correlations) == 1:
            inside = np.isin(columns.variable[draws.column], members)
            total = draws.effect[inside] @ correlations[0, draws.column[inside] - columns.covariates]
            effect = (
                total / len(np.unique(draws.draw[inside])) / columns.remainders[columns.variable == lead][0]
            )
        members = np.concatenate([np.flatnonzero(columns.originals == own) for own in members])
        groups.append(Group(members, probability, float(effect), settled))
    return sorted(groups, key=lambda group: (-group.probability, len(group.members), -abs(group.effect)))


def _with_correlations(variables: Array, columns: Columns) -> Iterator[tuple[int, Array]]:
    """Each variable, and the correlations of its columns with all that are tested."""
    for batch in np.array_split(variables, 1 + len(variables) // 64):
        own = np.flatnonzero(np.isin(columns.variable, batch))
        correlations = columns.correlations(own, slice(columns.covariates, None))
        yield from ((variable, correlations[columns.variable[own] == variable]) for variable in batch)


def _judged(hits: Array, lead: int, fdr: float, max_size: int) -> tuple[list[int], float, bool]:
    """The group that grows from `lead`, its probability, and whether that is settled.

    The draws that chose the members would flatter them, so the probability is cross-validated over the chains.
    """
    members = _grow(hits, lead, fdr, max_size)
    parts = np.array_split(hits, CHAINS)
    shares = np.array([part[:, members].any(axis=1).mean() for part in parts])
    probability = apparent = hits[:, members].any(axis=1).mean()
    if len(members) > 1 and apparent >= _SHOWN:
        others = (np.concatenate(parts[:left] + parts[left + 1 :]) for left in range(CHAINS))
        held_out = [
            part[:, _grow(rest, lead, fdr, max_size)].any(axis=1).mean()
            for part, rest in zip(parts, others, strict=True)
        ]
        probability = np.clip(np.mean(held_out), hits[:, lead].mean(), apparent)
    error = shares.std(ddof=1) / CHAINS**0.5
    settled = apparent + error < 1 - fdr or max(error, apparent - probability) <= _UNSETTLED
    return members, float(probability), bool(settled)


def _grow(hits: Array, lead: int, fdr: float, max_size: int) -> list[int]:
    """Add, one by one, the variable that most often stands in for all members. `hits` is (draws, variables)."""
    members, empty, totals = [lead], ~hits[:, lead], hits.sum(axis=0)
    while len(members) < max_size and empty.mean() > _SURE * fdr:
        # A variable that is present just as often beside the members has an effect of its own.
        alone = hits[empty].sum(axis=0)
        gains = (alone - (totals - alone) * empty.sum() / max((~empty).sum(), 1)) / len(hits)
        if gains.max() < _WORTHWHILE * fdr:
            break
        members.append(int(gains.argmax()))
        empty &= ~hits[:, members[-1]]
    return members
