"""What `compare` returns."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.inference.comparison.verdict import NULL, Verdict, judge
from shrinkage.models.evaluation.result import Evaluation, require_level
from shrinkage.models.model import Model
from shrinkage.models.results import Result, class_line, data_frame, text_table
from shrinkage.tuning.curve import Curve
from shrinkage.tuning.folds import Folding
from shrinkage.tuning.held_out import HeldOut
from shrinkage.tuning.result import dropped_note


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Held-out scores of several methods, each tuned without the rows that score it.

    Attributes
    ----------
    methods : tuple of str
        The null model first. The arrays below have one entry for each.
    mean, se : ndarray
        The score and its standard error, as in `CrossValidation`.
    gain, gain_se, excess, excess_se : ndarray
        How much better than the null model, and how much worse than the best method, on the same folds.
        These standard errors allow for the overlap of the training sets (Nadeau and Bengio 2003).
    skill, skill_se : ndarray
        The gain as a share of what a perfect prediction would gain.
    n_nonzero : ndarray
        The size of each method's model on all rows.
    best, recommended : str
        The method with the best score, and the one to use given the uncertainty.
    verdict : str
        Why, in plain words.
    omitted : dict
        The methods that could not be fitted, and why.
    """

    methods: tuple[str, ...]
    curve: Curve
    metric: str
    perfect: float  # the score of a perfect prediction; NaN if it is not known
    folding: Folding
    rule: str
    overlap: float  # what a standard error from the folds' spread is multiplied by
    models: tuple[Model, ...]
    omitted: Mapping[str, str]
    collinear_share: float
    # Each method's predictions for the held-out rows. A pickle leaves them behind.
    held_out: tuple[HeldOut, ...] = field(default=())

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)} | {"held_out": ()}

    @property
    def family(self) -> Family:
        """The family of the models, with its classes."""
        return self.models[0].family

    @property
    def mean(self) -> Array:
        return self.curve.mean

    @property
    def se(self) -> Array:
        return self.curve.se

    @property
    def fold_scores(self) -> Array:
        """The score of each split and method."""
        return self.curve.fold_scores

    @property
    def maximize(self) -> bool:
        """Whether a larger score is better."""
        return self.curve.maximize

    @property
    def scheme(self) -> str:
        """The outer folds, in words."""
        return str(self.folding)

    def lead_over(self, method: str) -> tuple[Array, Array]:
        """How much better each method scores than `method`, and the paired standard error of that."""
        behind, se = self.curve.behind(self._position(method))
        return 0.0 - behind, se * self.overlap

    @property
    def gain(self) -> Array:
        return self.lead_over(NULL)[0]

    @property
    def gain_se(self) -> Array:
        return self.lead_over(NULL)[1]

    @property
    def _room(self) -> float:
        return abs(float(self.mean[0]) - self.perfect) or np.nan

    @property
    def skill(self) -> Array:
        return self.gain / self._room

    @property
    def skill_se(self) -> Array:
        # To first order the ratio of two means varies as the mean of these.
        errors = self.fold_scores - self.perfect
        return self.curve.average(errors - (1 - self.skill) * errors[:, :1])[1] * self.overlap / self._room

    @property
    def best(self) -> str:
        return self.methods[self.curve.index("min")]

    @property
    def excess(self) -> Array:
        return 0.0 - self.lead_over(self.best)[0]

    @property
    def excess_se(self) -> Array:
        return self.lead_over(self.best)[1]

    @property
    def n_nonzero(self) -> Array:
        return np.array([len(model.selected) for model in self.models])

    @cached_property
    def _verdict(self) -> Verdict:
        return judge(self)

    @property
    def recommended(self) -> str:
        return self._verdict.method

    @property
    def verdict(self) -> str:
        return self._verdict.text

    def _position(self, method: str) -> int:
        require_choice(method, self.methods, "method")
        return self.methods.index(method)

    def model(self, method: str | None = None) -> Model:
        """A method's model, tuned and fitted on all rows; by default the recommended one's."""
        return self.models[self._position(method or self.recommended)]

    def _held_out(self, method: str | None) -> HeldOut:
        if not self.held_out:
            raise InputError("A pickle leaves the held-out rows behind. Compare again.")
        return self.held_out[self._position(method or self.recommended)]

    def held_out_predictions(self, method: str | None = None) -> Any:
        """A method's nested predictions, which line up with X as those of `CrossValidation` do."""
        return self._held_out(method).means(self.model(method).output_names)

    def held_out_survival(self, times: Any, method: str | None = None) -> Any:
        """A method's nested survival probabilities; see `CrossValidation.held_out_survival`."""
        return self._held_out(method).survival(times)

    def evaluate(self, method: str | None = None, *, times: Any = None, level: float = 0.95) -> Evaluation:
        """Score a method's nested predictions, as `CrossValidation.evaluate` does."""
        require_level(level)
        held_out, name = self._held_out(method), method or self.recommended
        source = f"held out in {self.scheme}, by {name} tuned anew in each"
        return Evaluation.of(self.model(method), held_out.rows, times, level, source, held_out.units, [])

    def to_frame(self) -> Any:
        """One row per method."""
        names = ("mean", "se", "gain", "gain_se", "skill", "skill_se", "excess", "excess_se", "n_nonzero")
        return data_frame({"method": self.methods} | {name: getattr(self, name) for name in names})

    def summary(self) -> str:
        """The methods side by side, and the verdict."""
        columns = (self.mean, self.skill, self.skill_se, self.excess, self.excess_se, self.n_nonzero)
        rows = [
            [method, score, f"{skill:.3f} +/- {se:.3f}", f"{excess:.3g} +/- {spread:.2g}", size]
            for method, score, skill, se, excess, spread, size in zip(self.methods, *columns, strict=True)
        ]
        return "\n".join(
            [
                f"Nested cross-validation: {self.scheme}",
                *class_line(self.family),
                text_table(["method", self.metric, "skill", "behind the best", "n_nonzero"], rows),
                *(f"Left out: {method}, as {reason}." for method, reason in self.omitted.items()),
                *dropped_note(self.models[0].training.n_dropped, self.models[0].training.n_lagged),
                textwrap.fill(self.verdict, 100),
            ]
        )
