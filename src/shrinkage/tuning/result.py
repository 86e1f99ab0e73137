"""The result of cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkage._support.arguments import require_flag
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.fitting import Grid
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.penalties import Penalty
from shrinkage.problem.problem import Problem
from shrinkage.tuning.curve import NULL_RULE, RULES, Curve
from shrinkage.tuning.folds import Folding, FoldPlan, Split
from shrinkage.tuning.metrics import Metric
from shrinkage.tuning.resampling import Fold, blended, null_lambda

if TYPE_CHECKING:
    from shrinkage.models.evaluation.result import Evaluation
    from shrinkage.tuning.held_out import FoldRows, HeldOut

# The one-sided level at which the best model's paired gain is decisive. It is this small because that model was
# chosen as the best, and because folds share training rows; `benchmarks/default_rule.py` measures the outcome.
_DECISIVE = 0.0025


def dropped_note(count: int, lagged: int = 0) -> list[str]:
    """Lines for a summary, if `count` rows were left out: `lagged` of them for their lags, the rest for gaps."""
    gaps = count - lagged
    notes = [f"{gaps:,} incomplete row{'s were' if gaps > 1 else ' was'} dropped."] if gaps else []
    return [*notes, f"The lags cost {lagged:,} row{'s' if lagged > 1 else ''}."] if lagged else notes


class Evidence(NamedTuple):
    """The best model's held-out gain in deviance, in units of the dispersion, and how much chance can give."""

    gain: float
    chance: float


@dataclass(frozen=True, eq=False)
class Search:
    """All that a cross-validation chose among, and how, so that it can be done again on other rows."""

    metric: Metric
    grid: Grid
    penalties: tuple[Penalty, ...]
    blends: tuple[float | None, ...]
    plan: FoldPlan | None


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
    evidence : (gain, chance) or None
        What `default_rule` goes by, where it was in doubt.
    """

    path: Path
    metric: str
    folding: Folding = field(default_factory=Folding)
    setting: Mapping[str, float] = field(default_factory=dict)
    candidates: tuple["CrossValidation", ...] = ()
    evidence: Evidence | None = None
    # A pickle leaves these behind, like the data. `arguments` are as `cross_validate` was given them.
    splits: tuple[Split, ...] | None = None
    search: Search | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        state = {own.name: getattr(self, own.name) for own in fields(self)}
        return state | {"splits": None, "search": None, "arguments": {}}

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
    def paired_t(self) -> float:
        """The best model's fold-wise gain over the first, in standard errors."""
        gain, se = self.behind(self.index("min"))
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(gain[0] / se[0])

    @cached_property
    def default_rule(self) -> str:
        """The rule where none is named. It is "1se" unless that disagrees with the `evidence`.

        It is "paired-1se" if "1se" keeps nothing despite a clear gain, and "null", the empty model, if "1se"
        keeps columns for a gain that chance can give.
        """
        if not self.can_choose:
            return "1se"
        simplest, evidence = self.index("1se"), self.evidence
        by_chance = evidence is not None and evidence.gain <= evidence.chance
        if not self.is_null(simplest):
            return NULL_RULE if by_chance and self._selects else "1se"
        # The evidence counts rows, which only random folds of single rows declare to be independent.
        independent = evidence is not None and self.folding.kind == "random" and not self.folding.grouped
        clear = not by_chance and (independent or self._is_decisive())
        return "paired-1se" if clear and not self.is_null(self.index("paired-1se")) else "1se"

    def _is_decisive(self) -> bool:
        from scipy.special import stdtrit

        return self.is_null(0) and self.paired_t > stdtrit(self.n_folds - 1, 1 - _DECISIVE)

    @property
    def _selects(self) -> bool:
        """Whether the best model has columns that the first lacks, as is never so for ridge."""
        return bool(self.path.n_nonzero[0] != self.path.n_nonzero[self.index("min")])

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
        if not model.family.continuous or model.family.n_outputs > 1:
            raise InputError(
                "Prediction intervals need one continuous response: the gaussian, huber or gamma family."
            )
        return replace(model, margins=self._held_out(rule, False, "A prediction interval").margins())

    def predict(self, X: Any, rule: str | None = None, **options: Any) -> Array:
        """Predict for new rows with the `model` of a rule. `options` are those of `Model.predict`."""
        return self.model(rule).predict(X, **options)

    def evaluate(
        self, rule: str | None = None, *, nested: bool = False, times: Any = None, level: float = 0.95
    ) -> "Evaluation":
        """Score the held-out predictions, as `Model.evaluate` scores those of new rows.

        The null model is fitted in each fold too. The intervals keep together the rows that the folds did.

        Parameters
        ----------
        rule : str, optional
            As for `model`.
        nested : bool
            Repeat the whole search inside each training set, so that no row helps to choose the lambda that
            predicts it. It takes about as long as one cross-validation for each fold.
        times, level
            As for `Model.evaluate`.
        """
        from shrinkage.models.evaluation.result import Evaluation, require_level

        require_level(level)
        held_out = self._held_out(rule, nested, "Judging held-out rows", streamed=True)
        source = (
            f"held out in {self.scheme}, by the {rule or ('default' if nested else self.default_rule)} rule"
        )
        notes = []
        if nested:
            source += " tuned anew in each"
        elif not held_out.rows.model.constant and (len(self.lambdas) > 1 or self.candidates):
            notes = ["These rows also chose lambda, which can flatter the scores; `nested=True` avoids that."]
        return Evaluation.of(self.model(rule), held_out.rows, times, level, source, held_out.units, notes)

    def held_out_predictions(self, rule: str | None = None, *, nested: bool = False) -> Any:
        """Each row's predicted mean from the folds that held it out, as (n,) or (n, K).

        There is one for each row of X: NaN if it was dropped, has no weight or was never held out. For a pandas
        X they come with its index. `nested` is as for `evaluate`.
        """
        return self._held_out(rule, nested, "Predicting held-out rows").means(self.model(rule).output_names)

    def held_out_survival(self, times: Any, rule: str | None = None, *, nested: bool = False) -> Any:
        """Each row's held-out chance of not having had the event by each of `times`, as (n, times).

        They line up as `held_out_predictions` do, and are NaN past the follow-up of a fold's training rows.
        """
        return self._held_out(rule, nested, "Predicting held-out rows").survival(times)

    def _held_out(self, rule: str | None, nested: bool, purpose: str, streamed: bool = False) -> "HeldOut":
        from shrinkage.tuning.held_out import HeldOut, predict_fold
        from shrinkage.tuning.nesting import nested_held_out

        require_flag(nested, "nested")
        problem, splits = self._refit(purpose)
        if not streamed:
            problem.design.loaded(purpose)
        lambdas = self.lambdas[: self.index(rule) + 1]
        if nested:
            assert self.search is not None
            return nested_held_out(problem, splits, self.folding, self.search, rule)
        # At the lambda where all rows keep nothing, some folds still keep a column. It is the null model that counts.
        empty = lambdas[-1] >= problem.solver.null.solution.lambdas[0]

        def predict(fold: Fold) -> "FoldRows":
            path = fold.fit(problem.penalty, null_lambda(fold.problem) if empty else lambdas)
            return predict_fold(fold, blended(path, self.setting.get("blend")))

        return HeldOut.of(problem, splits, self.folding, predict)

    def _refit(self, purpose: str) -> tuple[Problem, tuple[Split, ...]]:
        if self.splits is None:
            raise InputError(f"{purpose} needs the training data, which a pickle leaves behind. Fit again.")
        return self.path.require_problem(purpose), self.splits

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
        # Well past the best, an uncertified fit is no loss.
        if not self.converged[: best + 2].all():
            return (
                f"{np.count_nonzero(~self.converged)} of {len(self.lambdas)} lambdas were not certified and could "
                "not be chosen, so a better model may have been missed; the warning says why."
            )
        nothing, null = "no column", "a constant"
        if self.path.n_nonzero[0]:  # read only if the first model is the null model
            nothing, null = "no penalised column", "the unpenalised columns alone"
        if self.is_null(best):
            return f"The best model keeps {nothing}: nothing here predicts held-out rows better than {null}."
        if not self._selects:
            nothing, null = "next to nothing", "the null model"
        sizes = ""
        if (evidence := self.evidence) is not None:
            sizes = (
                f" (a scaled deviance of {evidence.gain:.1f}, where chance gives up to {evidence.chance:.1f})"
            )
        if self.default_rule == NULL_RULE:
            return (
                f"The best model's held-out gain over {null} is no more than noise can give{sizes}, so the default "
                f"model keeps {nothing}. To have a model all the same, name a rule, such as `rule='1se'`."
            )
        if self.default_rule != "1se":
            return (
                f"The 1se rule keeps {nothing}, but the best model clearly beats {null}{sizes}, so the default "
                "rule is paired-1se."
            )
        if self.is_null(self.index("1se")):
            return (
                f"The 1se rule keeps {nothing}: the best model's gain over {null} is within one standard "
                "error. That is weak evidence, not proof of no effect; `compare` tests the gain."
            )
        if best == len(self.lambdas) - 1 and best > 0 and self.lambdas[best] > 0:
            return "The best score is at the smallest lambda, so less shrinkage may do as well or better."
        return None

    def is_null(self, index: int) -> bool:
        """Whether the model at that position is the null model or, for ridge, next to it."""
        path = self.path
        fitted = path.null_deviance - path.deviance
        # Ridge selects nothing and has no null model on its grid: it starts with a small share of the best fit.
        best = self.index("min")
        least = 0.05 * fitted[best] if index == 0 and path.n_nonzero[0] == path.n_nonzero[best] else 0.0
        return bool(path.n_nonzero[index] == 0 or fitted[index] < max(least, 1e-9 * path.null_deviance))

    def summary(self) -> str:
        """The rules side by side, as text."""
        path = self.path
        title = f"Cross-validation of {path.family.with_article} {path.penalty.name} path: {self.scheme}"
        if not self.can_choose:
            return f"{title}; no lambda is certified"
        lines = [
            title,
            *class_line(path.family),
            *dropped_note(path.training.n_dropped, path.training.n_lagged),
        ]
        if self.candidates:
            setting = ", ".join(f"{name} {value:g}" for name, value in self.setting.items())
            lines.append(f"best of {len(self.candidates)} settings: {setting}")
        header = ["rule", "lambda", self.metric, "se", "n_nonzero"]
        columns = (self.lambdas, self.mean, self.se, path.n_nonzero)
        rows = [[rule, *(values[self.index(rule)].item() for values in columns)] for rule in RULES]
        if path.training.schema is not None and path.training.schema.learns:  # a curve has many columns
            header[-1] = "variables"
            for row, rule in zip(rows, RULES, strict=True):
                row[-1] = len(path.training.variables.fitted(path[self.index(rule)].coef))
        if self.n_repeats > 1:
            header.append("lambda over repeats")
            for row, lambdas in zip(rows, map(self.repeat_lambdas, RULES), strict=True):
                row.append(f"{lambdas.min():.3g} to {lambdas.max():.3g}")
        stop = self.stop_reason and f"Stopped after {len(path)} lambdas: {self.stop_reason}."
        return "\n".join(filter(None, [*lines, text_table(header, rows), stop, self.note()]))
