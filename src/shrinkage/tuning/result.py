"""The cross-validation curve and the rules that choose a lambda from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.results import Result, data_frame, text_table

RULES = ("1se", "min")


def choose(mean: Array, se: Array, eligible: Array, maximize: bool = False) -> tuple[int, int]:
    """The positions of the best score, and of the largest lambda within one standard error of it."""
    errors = np.where(eligible & np.isfinite(mean), -mean if maximize else mean, np.inf)
    best = int(errors.argmin())
    if errors[best] == np.inf:
        raise InputError("No lambda is certified in every fold, so none can be chosen; see the warning.")
    return best, int((errors <= errors[best] + se[best]).argmax())


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """Held-out scores along a path.

    Attributes
    ----------
    path : Path
        The fit to all rows.
    metric : str
    maximize : bool
        Whether a larger score is better.
    fold_scores, fold_weights : ndarray of shape (folds, L) and (folds,)
    converged : ndarray of shape (L,)
        Whether the full fit and every fold are certified. Other lambdas cannot be chosen.
    """

    path: Path
    metric: str
    maximize: bool
    fold_scores: Array
    fold_weights: Array
    converged: Array

    @property
    def lambdas(self) -> Array:
        """The grid."""
        return self.path.lambdas

    @cached_property
    def mean(self) -> Array:
        """The mean score, each fold weighted by its total weight."""
        return np.average(self.fold_scores, axis=0, weights=self.fold_weights)

    @cached_property
    def se(self) -> Array:
        """The standard error of `mean`, from the spread of the folds."""
        with np.errstate(all="ignore"):
            variance = np.average((self.fold_scores - self.mean) ** 2, axis=0, weights=self.fold_weights)
        return np.sqrt(variance / (len(self.fold_weights) - 1))

    def index(self, rule: str = "1se") -> int:
        """The position on the grid that a rule chooses."""
        if rule not in RULES:
            raise InputError(f"`rule` must be one of {', '.join(RULES)}, not {rule!r}.")
        return choose(self.mean, self.se, self.converged, self.maximize)[rule == "1se"]

    @property
    def lambda_min(self) -> float:
        """The lambda with the best mean score."""
        return float(self.lambdas[self.index("min")])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose mean score is within one standard error of the best."""
        return float(self.lambdas[self.index("1se")])

    def model(self, rule: str = "1se") -> Model:
        """The model, fitted to all rows, that a rule chooses: "1se" or "min"."""
        return self.path[self.index(rule)]

    def report(self, path: Any, **options: Any) -> Any:
        """Write one offline HTML file with the data summary, the chosen model, plots and a methods paragraph."""
        from shrinkage.reporting.report import write_report

        return write_report(self, path, **options)

    def to_frame(self) -> Any:
        """One row per lambda: the score, its standard error and the model's size."""
        columns = {"lambda": self.lambdas, "mean": self.mean, "se": self.se, "n_nonzero": self.path.n_nonzero}
        return data_frame(columns | {"converged": self.converged})

    def summary(self) -> str:
        """The rules side by side, as text."""
        path = self.path
        title = (
            f"{len(self.fold_weights)}-fold cross-validation of a {path.family.name} {path.penalty.name} path"
        )
        if not self.converged.any():
            return f"{title}: no lambda is certified"
        columns = (self.lambdas, self.mean, self.se, path.n_nonzero)
        rows = [[rule, *(values[self.index(rule)].item() for values in columns)] for rule in RULES]
        return f"{title}\n" + text_table(["rule", "lambda", self.metric, "se", "n_nonzero"], rows)
