"""The result of cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.tuning.curve import RULES, Curve
from shrinkage.tuning.folds import Folding, Split

# The one-sided level at which the best model's paired gain is decisive. It is this small because that model was
# chosen as the best, and because folds share training rows; `benchmarks/default_rule.py` measures the outcome.
_DECISIVE = 0.0025


def dropped_note(count: int) -> list[str]:
    """A line for a summary, if incomplete rows were left out."""
    return [f"{count:,} incomplete row{'s were' if count > 1 else ' was'} dropped."] if count else []


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Curve, Result):
    """Held-out scores along a path.

    Attributes
    ----------
    path : Path
        The fit to all rows.
    mean, se, paired_se : ndarray of shape (L,)
        The score, its standard error, and the standard error of its excess over the best score.
    metric : str
    maximize : bool
        Whether a larger score is better.
    fold_scores, fold_weights, fold_repeats : ndarray of shape (splits, L), (splits,) and (splits,)
    converged : ndarray of shape (L,)
        Whether the full fit and every fold are certified. Other lambdas cannot be chosen.
    folding : Folding
        How the rows were split; `scheme` says it in words.
    setting : dict
        The `l1_ratio` and the relaxed `blend` of this path, where they were searched.
    candidates : tuple of CrossValidation
        One for each setting that was searched. This result is the one with the best score.
    """

    path: Path
    metric: str
    folding: Folding = field(default_factory=Folding)
    setting: Mapping[str, float] = field(default_factory=dict)
    candidates: tuple["CrossValidation", ...] = ()
    splits: tuple[Split, ...] | None = None  # left behind by a pickle, like the data

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)} | {"splits": None}

    @property
    def scheme(self) -> str:
        """The folds, in words."""
        return str(self.folding)

    @property
    def lambdas(self) -> Array:
        """The grid."""
        return self.path.lambdas

    @property
    def stop_reason(self) -> str | None:
        """Why an automatic grid ended early."""
        return self.path.stop_reason

    @property
    def lambda_min(self) -> float:
        """The lambda with the best mean score."""
        return float(self.lambdas[self.index("min")])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose mean score is within one standard error of the best."""
        return float(self.lambdas[self.index("1se")])

    @property
    def lambda_paired_1se(self) -> float:
        """The largest lambda whose excess over the best is within one fold-paired standard error."""
        return float(self.lambdas[self.index("paired-1se")])

    @cached_property
    def default_rule(self) -> str:
        """The rule where none is named: "1se", or "paired-1se" if that keeps nothing despite a decisive gain."""
        if not self.can_choose or not self._is_null(simplest := self.index("1se")):
            return "1se"
        from scipy.special import stdtrit

        gain, se = self.behind(self.index("min"))
        decisive = gain[simplest] > stdtrit(self.n_folds - 1, 1 - _DECISIVE) * se[simplest]
        return "paired-1se" if decisive else "1se"

    def repeat_lambdas(self, rule: str | None = None) -> Array:
        """The lambda that each repeat would choose alone: how far the choice moves with the folds."""
        return self.lambdas[[curve.index(rule or self.default_rule) for curve in self.by_repeat()]]

    def model(self, rule: str | None = None, *, intervals: bool = False) -> Model:
        """The model, fitted to all rows, that a rule chooses: "1se", "paired-1se" or "min".

        Without a rule it is `default_rule`. With `intervals` it can `predict_interval`, from the
        quantiles of its held-out errors.
        """
        model = self.path[self.index(rule)]
        if not intervals:
            return model
        from shrinkage.tuning.held_out import conformal_margins

        return replace(
            model, margins=conformal_margins(*self._refit(rule or self.default_rule, "A prediction interval"))
        )

    def held_out_predictions(self, rule: str | None = None) -> Array:
        """Each row's predicted mean from the folds that held it out, as (n,) or (n, K); NaN if none did.

        Rows that `missing="drop"` left out have no entry.
        """
        from shrinkage.tuning.held_out import held_out_means

        return held_out_means(*self._refit(rule or self.default_rule, "Predicting held-out rows"))

    def _refit(self, rule: str, purpose: str) -> tuple[Any, ...]:
        if self.splits is None:
            raise InputError(f"{purpose} needs the training data, which a pickle leaves behind. Fit again.")
        problem = self.path.require_problem(purpose)
        return problem, self.splits, self.lambdas[: self.index(rule) + 1], self.setting.get("blend")

    def report(self, path: Any, **options: Any) -> Any:
        """Write one offline HTML file with the data, the chosen model, plots and a methods paragraph."""
        from shrinkage.reporting.report import write_report

        return write_report(self, path, **options)

    def to_frame(self) -> Any:
        """One row per lambda: the score, its standard error and the model's size."""
        columns = {"lambda": self.lambdas, "mean": self.mean, "se": self.se, "n_nonzero": self.path.n_nonzero}
        return data_frame(columns | {"converged": self.converged})

    def note(self) -> str | None:
        """What it means if a rule keeps no column, or the best score is at the end of the grid."""
        best = self.index("min")
        nothing, null = "no column", "a constant"
        if self.path.n_nonzero[0]:  # read only if the first model is the null model
            nothing, null = "no penalised column", "the unpenalised columns alone"
        if self._is_null(best):
            return f"The best model keeps {nothing}: nothing here predicts held-out rows better than {null}."
        if self.path.n_nonzero[0] == self.path.n_nonzero[best]:
            nothing, null = "next to nothing", "the null model"
        if self.default_rule != "1se":
            return (
                f"The 1se rule keeps {nothing}, but fold by fold the best model clearly beats {null}, so the "
                "default rule is paired-1se."
            )
        if self._is_null(self.index("1se")):
            return (
                f"The 1se rule keeps {nothing}: the best model's gain over {null} is within one standard "
                "error. That is weak evidence, not proof of no effect; `compare` tests the gain."
            )
        if best == len(self.lambdas) - 1 and best > 0 and self.lambdas[best] > 0:
            return "The best score is at the smallest lambda, so less shrinkage may do as well or better."
        return None

    def _is_null(self, index: int) -> bool:
        path = self.path
        fitted = path.null_deviance - path.deviance
        # Ridge selects nothing and has no null model on its grid: it starts with a small share of the best fit.
        best = self.index("min")
        least = 0.05 * fitted[best] if index == 0 and path.n_nonzero[0] == path.n_nonzero[best] else 0.0
        return bool(path.n_nonzero[index] == 0 or fitted[index] < max(least, 1e-9 * path.null_deviance))

    def summary(self) -> str:
        """The rules side by side, as text."""
        path = self.path
        title = f"Cross-validation of a {path.family.name} {path.penalty.name} path: {self.scheme}"
        if not self.can_choose:
            return f"{title}; no lambda is certified"
        lines = [title, *class_line(path.family), *dropped_note(path.training.n_dropped)]
        if self.candidates:
            setting = ", ".join(f"{name} {value:g}" for name, value in self.setting.items())
            lines.append(f"best of {len(self.candidates)} settings: {setting}")
        header = ["rule", "lambda", self.metric, "se", "n_nonzero"]
        columns = (self.lambdas, self.mean, self.se, path.n_nonzero)
        rows = [[rule, *(values[self.index(rule)].item() for values in columns)] for rule in RULES]
        if self.n_repeats > 1:
            header.append("lambda over repeats")
            for row, lambdas in zip(rows, map(self.repeat_lambdas, RULES), strict=True):
                row.append(f"{lambdas.min():.3g} to {lambdas.max():.3g}")
        stop = self.stop_reason and f"Stopped after {len(path)} lambdas: {self.stop_reason}."
        return "\n".join(filter(None, [*lines, text_table(header, rows), stop, self.note()]))
