"""Variances that do not trust the model's: for unequal variance, clusters and serial correlation."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.inference.debiasing.dependence import Dependence
from shrinkage.inference.debiasing.jackknife import Jackknife
from shrinkage.inference.debiasing.joint import wald
from shrinkage.inference.debiasing.linearization import Linearization


class Sandwich:
    """The variance of `direction @ residuals`, from the spread of each row's or group's share of it.

    A fit pulls its residuals towards 0. With `jackknife`, each is replaced by what it would be had its row, or its
    cluster, been left out (HC3 and CR3). Otherwise one factor makes up for it (HC1 and CR1), from the number of
    `rows` and how many are `spare`. With frequency weights, each row stands for `copies` independent ones.
    """

    def __init__(
        self, local: Linearization, dependence: Dependence, copies: Array | float, jackknife: bool,
        rows: float, spare: float,
    ) -> None:  # fmt: skip
        self.local, self.dependence, self.copies, self.jackknife = local, dependence, copies, jackknife
        left_out = [np.arange(len(local.rows))] if dependence.serial else dependence.groupings
        self.knives = [Jackknife(local, units, copies, jackknife) for units in left_out]
        count, by_row = dependence.count, np.isinf(dependence.freedom) or dependence.serial
        if jackknife or local.family.is_survival:  # `coxph` has no factor
            self.factor = 1.0
        elif by_row:
            self.factor = rows / spare
        else:  # fixed effects within clusters cost the clusters' sums nothing
            nested = sum(max(knife.n_alone - 1, 0) for knife in self.knives[:2])
            self.factor = count / (count - 1) * (rows - 1) / min(spare + nested, rows - 1)

    def spreads(self, directions: Array) -> tuple[list[Array], Array]:
        """`Dependence.spread` for each grouping, and which of the estimates can be judged."""
        spreads, judged = [], np.ones(len(directions), dtype=bool)
        for knife, units in zip(self.knives, self.dependence.groupings, strict=True):
            shares = self.local.matrix.scores(directions, knife.residuals)
            shares *= np.sqrt(self.factor / self.copies)
            spreads.append(self.dependence.spread(shares, units))
            judged &= self.dependence.serial or knife.judges(directions)
        return spreads, judged

    def variances(self, spreads: list[Array]) -> Array:
        """With two kinds of cluster, the sum of their variances less that of the rows which share both.

        That can be too small, and even negative, so the jackknife takes the larger one-way variance as its floor
        (MacKinnon, Nielsen and Webb 2024).
        """
        first, *others = (np.einsum("jg,jg->j", spread, spread) for spread in spreads)
        if not others:
            return first
        both, floor = first + others[0] - others[1], np.maximum(first, others[0])
        return np.where(both > (floor if self.jackknife else 0), both, floor)

    def covariance(self, spreads: list[Array], estimates: Array) -> Array:
        """Likewise for several estimates together: of the three matrices, the one by which they are least sure."""
        first, *others = (spread @ spread.T for spread in spreads)
        if not others:
            return first
        both = first + others[0] - others[1]
        positive = np.linalg.eigvalsh(both).min(initial=0) >= -1e-10 * both.trace()
        if positive and not self.jackknife:
            return both
        return min([first, others[0], both][: 2 + positive], key=lambda own: wald(estimates, own)[0])
