"""Fold scores along a grid, their standard errors, and the rules that choose from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError

RULES = ("1se", "paired-1se", "min")
# The default where the rules keep columns that chance explains.
NULL_RULE = "null"


def choose(mean: Array, se: Array, eligible: Array, maximize: bool = False) -> tuple[int, int]:
    """The positions of the best score, and of the largest lambda within one standard error of it."""
    errors = np.where(eligible & np.isfinite(mean), -mean if maximize else mean, np.inf)
    best = int(errors.argmin())
    if errors[best] == np.inf:
        raise InputError("No lambda is certified in every fold, so none can be chosen; see the warning.")
    return best, int((errors <= errors[best] + se[best]).argmax())


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """The score of each split at each point of a grid, from the simplest model on.

    Attributes
    ----------
    fold_scores : ndarray of shape (splits, L)
    fold_weights, fold_repeats : ndarray of shape (splits,)
        The total weight of each split's held-out rows, and the repeat that it belongs to.
    converged : ndarray of shape (L,)
        Whether every fit at that point is certified. Others cannot be chosen.
    maximize : bool
        Whether a larger score is better.
    """

    fold_scores: Array
    fold_weights: Array
    fold_repeats: Array
    converged: Array
    maximize: bool

    def __post_init__(self) -> None:
        for values in (self.fold_scores, self.fold_weights, self.fold_repeats, self.converged):
            values.setflags(write=False)

    @cached_property
    def _repeats(self) -> list[Array]:
        return [self.fold_repeats == repeat for repeat in np.unique(self.fold_repeats)]

    @property
    def n_repeats(self) -> int:
        """How many times the rows were split anew."""
        return len(self._repeats)

    @property
    def n_folds(self) -> int:
        """The folds of one repeat in which the score is defined."""
        return int(self._repeats[0].sum())

    def average(self, scores: Array) -> tuple[Array, Array]:
        """The weighted mean of `scores` (splits, any) and its standard error, averaged over repeats."""
        totals = np.zeros((2, scores.shape[1]))
        with np.errstate(all="ignore"):  # an overflowing score is infinite, and is never chosen
            for rows in self._repeats:
                shares = self.fold_weights[rows] / self.fold_weights[rows].sum()
                mean = shares @ scores[rows]
                totals += mean, np.sqrt(shares @ (scores[rows] - mean) ** 2 / (len(shares) - 1))
        totals /= self.n_repeats
        totals.setflags(write=False)
        return totals[0], totals[1]

    def behind(self, reference: int) -> tuple[Array, Array]:
        """How much worse each point is than `reference` on the same folds, with the standard error."""
        with np.errstate(invalid="ignore"):
            differences = self.fold_scores - self.fold_scores[:, [reference]]
        return self.average(0.0 - differences if self.maximize else differences)

    @cached_property
    def _average(self) -> tuple[Array, Array]:
        return self.average(self.fold_scores)

    @property
    def mean(self) -> Array:
        """The mean score, each fold weighted by its total weight."""
        return self._average[0]

    @property
    def se(self) -> Array:
        """The standard error of `mean`, from the spread of the folds."""
        return self._average[1]

    @property
    def errors(self) -> Array:
        """`mean` such that smaller is better, and infinite where a point cannot be chosen."""
        return np.where(
            self.converged & np.isfinite(self.mean), -self.mean if self.maximize else self.mean, np.inf
        )

    @property
    def paired_se(self) -> Array:
        """The standard error of each point's excess over the best one, from the fold-wise differences."""
        return self.behind(self.index("min"))[1]

    @property
    def default_rule(self) -> str:
        """The rule that is used where none is named."""
        return "1se"

    def index(self, rule: str | None = None) -> int:
        """The position on the grid that a rule chooses; by default, `default_rule`. "null" is the first."""
        rule = self.default_rule if rule is None else rule
        if isinstance(rule, str) and rule == NULL_RULE:
            return 0
        require_choice(rule, RULES, "rule")
        best, simplest = choose(self.mean, self.se, self.converged, self.maximize)
        if rule != "paired-1se":
            return best if rule == "min" else simplest
        excess, se = self.behind(best)
        return int((self.converged & np.isfinite(excess) & (excess <= se)).argmax())

    @property
    def can_choose(self) -> bool:
        """Whether any point is certified and has a finite score."""
        return bool(self.errors.min() < np.inf)

    def by_repeat(self) -> list["Curve"]:
        """The curve of each repeat alone."""
        parts = ((self.fold_scores[i], self.fold_weights[i], self.fold_repeats[i]) for i in self._repeats)
        return [Curve(*part, self.converged, self.maximize) for part in parts]
