"""One fitted model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.families.cox import Baseline
from shrinkage.models import describing
from shrinkage.models.curves import cumulative_hazards
from shrinkage.models.effects import Effects
from shrinkage.models.margins import Margins, central_quantiles
from shrinkage.models.results import Result, data_frame, positive_class
from shrinkage.models.scoring import Scorer
from shrinkage.penalties import Penalty
from shrinkage.problem.description import Training
from shrinkage.problem.fields import required_grid
from shrinkage.problem.new_rows import role_values
from shrinkage.problem.roles import row_weights

if TYPE_CHECKING:
    from shrinkage.models.evaluation.result import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Model(Result):
    """The fit at one lambda. It holds no training rows.

    Attributes
    ----------
    coef : ndarray of shape (p,) or (p, K)
        Coefficients in the user's units; K is the number of classes, quantiles or responses.
    intercept : float or ndarray of shape (K,)
    lambda_ : float
    kkt : float
        The certificate: the largest violation of the optimality conditions, relative to the threshold.
    converged : bool
        Whether `kkt` is within the tolerance and a finite optimum exists.
    family : Family
        With what was learned from y, such as `classes` or `theta`.
    penalty : Penalty
    training : Training
        Names, scales and the encoding of the training columns.
    baseline : Baseline or None
        A survival model's baseline hazard.
    blend : float
        For a relaxed fit, the share of the penalised coefficients; the rest is the unpenalised refit.
    margins : Margins or None
        Quantiles of the held-out errors, for `predict_interval`.
    center : float
        For Cox, the training mean of `X @ coef + offset`, which predictions subtract.
    """

    coef: Array
    intercept: Any
    lambda_: float
    kkt: float
    converged: bool
    family: Family
    penalty: Penalty
    training: Training
    baseline: Baseline | None = None
    blend: float = 1.0
    margins: Margins | None = None
    center: float = 0.0

    def __post_init__(self) -> None:
        self.coef.setflags(write=False)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @lazy
    def scorer(self) -> Scorer:
        """What predicts for this model. It is prepared once, so that one case is quick."""
        columns, slopes = self.selected, self.coef.reshape(len(self.coef), -1)
        constants = np.atleast_1d(self.intercept - self.center)
        return Scorer(self.training, [self.family], columns, slopes[columns], constants, single=True)

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return self.training.feature_names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The class labels, in the order of the probabilities. A binomial model predicts the second."""
        return self.family.classes or None

    @property
    def positive_class(self) -> Any:
        """The class whose probability a binomial model predicts, and otherwise None."""
        return positive_class(self.family)

    @property
    def output_names(self) -> tuple[Any, ...]:
        """What each column of a two-dimensional `coef` belongs to: a class, a quantile or a response."""
        responses = (self.training.roles.get(f"target{k}", f"y{k}") for k in range(self.family.n_outputs))
        return self.classes or self.family.levels or tuple(responses)

    @property
    def output_title(self) -> str:
        """What `output_names` are, as the name of a table's column."""
        return "class" if self.classes else "quantile" if self.family.levels else "response"

    @property
    def selected(self) -> Array:
        """The positions of the columns with a non-zero coefficient."""
        return np.flatnonzero(self.coef.reshape(len(self.coef), -1).any(axis=1))

    @property
    def by_size(self) -> Array:
        """`selected`, from the largest coefficient per standard deviation to the smallest."""
        selected = self.selected
        sizes = np.abs(self.coef.reshape(len(self.coef), -1)[selected]).max(axis=1)
        return selected[np.argsort(-sizes * self.training.deviations[selected], kind="stable")]

    def predict(
        self,
        X: Any,
        offset: Any = None,
        kind: str = "response",
        *,
        exposure: Any = None,
        unseen: str = "error",
    ) -> Array:
        """Predict for new rows.

        Parameters
        ----------
        X : array, sparse matrix, table or file name
            A table's columns are matched by name, and only those that the model uses are needed. A dict or a
            series is one row.
        offset, exposure : float, array-like or str, optional
            Required if the model was fitted with one, unless the table has the column that was used then.
            `exposure=1` gives rates.
        kind : {"response", "link", "class"}
            The mean (probabilities for classes; for Cox, the risk relative to a row at the training means),
            the linear predictor, or the label.
        unseen : {"error", "ignore"}
            With "ignore", a category that training did not see counts as the training mix of the levels.

        Returns
        -------
        ndarray of shape (rows,) or (rows, K)

        Warns
        -----
        UserWarning
            Of values far outside the training range, and of a row with nothing observed.
        """
        return self.scorer.predict(X, offset, kind, exposure, unseen)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.9,
        offset: Any = None,
        *,
        exposure: Any = None,
        weights: Any = None,
        unseen: str = "error",
    ) -> Array:
        """The lower and upper ends (rows, 2) of intervals that hold a share `level` of new responses.

        The model must come from `cross_validate(...).model(intervals=True)`. If its rows differed in weight, the
        width depends on the new rows' `weights`, which are given like an offset. The rest is as for `predict`.
        A model of several quantiles gives instead the two that leave equal tails.
        """
        if len(self.family.levels) > 1:
            ends = central_quantiles(self.family.levels, level)
            return self.predict(X, offset, exposure=exposure, unseen=unseen)[:, ends]
        if self.margins is None:
            raise InputError("This model has no prediction intervals; get it by `cv.model(intervals=True)`.")
        training, X = self.training, self.training.read(X)
        eta = self.predict(X, offset, "link", exposure=exposure, unseen=unseen)
        if self.margins.variance is not None:
            roles = {
                "weights": role_values(training, X, "weights", weights, training.has_weights, len(eta)),
                "exposure": role_values(training, X, "exposure", exposure, training.has_exposure, len(eta)),
            }
            weights = row_weights(self.family, roles, len(eta))
        elif weights is not None:
            raise InputError(
                "These intervals were not learned from rows of different weights. Leave out `weights`, or fit "
                "again with them."
            )
        return self.family.mean(self.margins.around(eta, level, weights))

    def survival(
        self, X: Any, times: Any, strata: Any = None, *, offset: Any = None, unseen: str = "error"
    ) -> Array:
        """The probability, under a Cox model, that each new row survives beyond each of `times`.

        `strata` gives each row's stratum, unless the table has that column. The result is (rows, times).
        Past the last follow-up of a row's stratum it is NaN, with a warning.
        """
        if self.family.competing_risks:
            raise InputError(
                "A Fine-Gray model knows only one cause, so it has no survival. Use `incidence`."
            )
        return np.exp(-cumulative_hazards(self, X, times, strata, offset, unseen))

    def incidence(
        self, X: Any, times: Any, strata: Any = None, *, offset: Any = None, unseen: str = "error"
    ) -> Array:
        """The probability that each new row has the event by each of `times`; otherwise as `survival`.

        Under Fine and Gray's model it is the cumulative incidence of the cause. Under Cox's it is 1 less the
        survival, which overstates that if other causes compete.
        """
        return -np.expm1(-cumulative_hazards(self, X, times, strata, offset, unseen))

    def effects(self, base: Mapping[str, Any] | None = None) -> Any:
        """The effect of each variable that is in the model, against a named base.

        Parameters
        ----------
        base : dict, optional
            The base of any variable. By default it is the level or band with most weight (times any exposure), a
            curve's rounded median, or a number's rounded mean.

        Returns
        -------
        DataFrame
            With the columns `variable`, `level`, `value` (a point of a curve, or a band's lower end), `base`,
            `share` (of the training weight), `effect` (on the link) and, where the link has ratios, `ratio`.
            The first row, "baseline", is the case with every variable at its base: its ratio is the base rate.
        """
        return Effects(self, base).to_frame()

    def explain(
        self,
        X: Any,
        offset: Any = None,
        *,
        exposure: Any = None,
        unseen: str = "error",
        base: Mapping[str, Any] | None = None,
        kept_only: bool = False,
    ) -> Any:
        """A frame that splits each row's link into "baseline", each variable's effect, and any "offset".

        The baseline and `base` are those of `effects`, and the other arguments those of `predict`. `kept_only`
        leaves out the variables that are not in the model. With several outputs, each has a row of its own.
        """
        from shrinkage.models.explaining import explain

        return explain(Effects(self, base), X, offset, exposure, unseen, kept_only)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        times: Any = None,
        level: float = 0.95,
        groups: Any = None,
        block: int | None = None,
        weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        unseen: str = "error",
        missing: str = "error",
    ) -> "Evaluation":
        """Score the predictions for new rows, each score with an interval and beside the null model's.

        Parameters
        ----------
        X, y
            As for `fit`. A table needs no `y` if it has the columns that held the response in training.
        times : float or sequence of float, optional
            For survival, when to judge the predicted risks; "auto" is a round time near the median follow-up.
        level : float
            The level of the intervals.
        groups : array-like or str, optional
            Rows with the same label are not independent. By default the column that had this role in training.
        block : int, optional
            For a series: so many consecutive rows, or groups, are not independent.
        weights, offset, exposure, unseen
            As for `predict`. A model that was fitted with weights is judged with them.
        missing : {"error", "drop"}
            With "drop", a table's rows that lack the response, another role or a cell that is needed are left out.
        """
        from shrinkage.models.evaluation.new_rows import evaluate

        roles = {"weights": weights, "offset": offset, "exposure": exposure, "groups": groups}
        return evaluate(self, X, y, times, level, block, missing, unseen, **roles)

    def to_sql(
        self,
        table: str = "data",
        dialect: str = "duckdb",
        *,
        keep: Any = None,
        offset: str | float | None = None,
        exposure: str | float | None = None,
        unseen: str = "error",
    ) -> str:
        """A SELECT whose column `prediction` equals `predict`. It is NULL for a row that `predict` would refuse.

        Parameters
        ----------
        table : str or sequence of str
            A name, with dots after any schema and catalogue; or those parts in a list.
        dialect : str
            "duckdb", "sqlite", "postgres", or any other of sqlglot's.
        keep : sequence of str, optional
            The table's columns to give beside the predictions. By default all, and the link.
        offset, exposure, unseen
            As for `predict`, with a column's name or a number.
        """
        from shrinkage.models.sql.query import to_sql

        return to_sql(self, table, dialect, keep, offset, exposure, unseen)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, to be opened with `shrinkage.load`."""
        from shrinkage.models.saving import save

        save(self, path)

    def to_frame(self) -> Any:
        """The coefficients in the user's units and per standard deviation, with ratios where they apply."""
        modelled = {} if self.positive_class is None else {"class": self.positive_class}
        return data_frame(describing.coefficient_table(self, np.arange(len(self.coef))) | modelled)

    def to_xarray(self) -> Any:
        """The coefficients on the grid of the field that was fitted; NaN in the cells that had no data."""
        return required_grid(self.training.grid).coefficients(
            self.coef, {self.output_title: self.output_names} if self.coef.ndim > 1 else {}
        )

    def summary(self) -> str:
        """The largest effects, as text."""
        return describing.summary(self)
