"""What `debias` returns: effects with their intervals and tests, as arrays, a table, a map and text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from shrinkage._support.arrays import Array
from shrinkage.families import Family
from shrinkage.families.base import bounded_exp
from shrinkage.inference.debiasing.joint import JointTest
from shrinkage.models.results import Result, class_line, data_frame, positive_class, text_table
from shrinkage.problem.fields import Grid, required_grid
from shrinkage.tuning.result import dropped_note

ADJUSTMENTS = {"holm": "Holm", "bh": "Benjamini-Hochberg"}
_METHOD_WORDS = {
    "classical": "the unpenalised fit, as there are rows to spare",
    "nodewise": "the de-biased lasso",
}
_ROWS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Debiased(Result):
    """The effect of each column with all others held fixed, in the user's units.

    Attributes
    ----------
    columns, feature_names
        The position in X and the name of each effect. The arrays below have one entry for each. A category's
        first level has the position of its base, and a band or a point of a curve that of its first column.
    variables, bases : tuple of str
        Each effect's variable, and the level, band or value that it is measured against, if it is not per unit.
    estimate, se, lower, upper : ndarray
        `se` is infinite for a column that is constant, or that others determine exactly. With robust or
        cluster errors it is also infinite for an effect that rests on one row or group.
    p_value, p_adjusted : ndarray
        Two-sided, and adjusted by `adjust` for testing all of `columns`. `p_holm` and `p_bh` hold both.
    joint : tuple of JointTest
        For each category, curve or other variable of several columns, the test that it has no effect at all.
    deviations : ndarray
        The standard deviation of each column; 1 for an effect that has a base.
    method : {"classical", "nodewise"}
    errors : {"model", "robust", "cluster", "serial"}
    freedom : float or ndarray
        The degrees of freedom of the t distribution that is used; infinite for the normal. After imputation
        there is one for each column.
    dispersion : float
        The Pearson estimate, which for a Gaussian fit is the noise variance. NaN where it has no meaning, as for Cox.
    scale_error : float
        For a de-biased odds or hazard ratio, the relative error that all estimates share. It stretches the
        intervals away from 0, and changes no p-value.
    imputations : int
        How many completed tables were pooled; 0 if nothing was imputed.
    missing_information : ndarray or None
        The share of each estimate's variance that is due to the gaps.
    notes : tuple of str
        How the weights were read, why the errors were chosen, and which fixed effects were absorbed.
    """

    columns: Array
    feature_names: tuple[str, ...]
    estimate: Array
    se: Array
    deviations: Array
    level: float
    adjust: str
    method: str
    errors: str
    freedom: Array | float
    dispersion: float
    family: Family
    n_rows: int
    n_dropped: int = 0
    imputations: int = 0
    missing_information: Array | None = None
    notes: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    bases: tuple[str, ...] = ()
    joint: tuple[JointTest, ...] = ()
    grid: Grid | None = None
    scale_error: float = 0.0
    n_lagged: int = 0

    def __post_init__(self) -> None:
        for values in (self.columns, self.estimate, self.se, self.deviations):
            values.setflags(write=False)

    @property
    def positive_class(self) -> Any:
        """The class whose odds a binomial model describes; otherwise None."""
        return positive_class(self.family)

    def _end(self, side: int) -> Array:
        """Where `|estimate - b|` reaches the quantile times `sqrt(se^2 + (scale_error * b)^2)`."""
        quantile = stdtrit(np.minimum(self.freedom, 1e15), (1 + self.level) / 2)
        rest = 1 - (quantile * self.scale_error) ** 2
        with np.errstate(all="ignore"):
            margin = quantile * np.hypot(self.scale_error * self.estimate, np.sqrt(rest) * self.se)
            return np.where(rest > 0, (self.estimate + side * margin) / rest, side * np.inf)

    @property
    def lower(self) -> Array:
        return self._end(-1)

    @property
    def upper(self) -> Array:
        return self._end(1)

    @property
    def p_value(self) -> Array:
        with np.errstate(all="ignore"):
            statistic = np.where(self.estimate == 0, 0.0, np.abs(self.estimate) / self.se)
        return 2 * stdtr(np.minimum(self.freedom, 1e15), -statistic)

    @property
    def p_holm(self) -> Array:
        """Holm's adjustment, which bounds the chance of any false discovery."""
        order = np.argsort(self.p_value)
        scaled = self.p_value[order] * np.arange(len(order), 0, -1)
        return np.minimum(np.maximum.accumulate(scaled), 1)[order.argsort()]

    @property
    def p_bh(self) -> Array:
        """Benjamini and Hochberg's adjustment, which bounds the expected share of false discoveries."""
        order = np.argsort(-self.p_value)
        scaled = self.p_value[order] * len(order) / np.arange(len(order), 0, -1)
        return np.minimum.accumulate(scaled)[order.argsort()]

    @property
    def p_adjusted(self) -> Array:
        return self.p_holm if self.adjust == "holm" else self.p_bh

    @property
    def shown(self) -> tuple[Array, Array, Array]:
        """The estimates and the ends of their intervals, as odds, rate or hazard ratios where those apply."""
        ends = np.array([self.estimate, self.lower, self.upper])
        if self.family.ratio_name:
            ends = np.where(np.isinf(ends), ends.clip(0), bounded_exp(ends))
        return ends[0], ends[1], ends[2]

    def _numbers(self) -> dict[str, Any]:
        """The numeric columns of the table."""
        names = ("estimate", "se", "lower", "upper", "p_value", "p_adjusted")
        table = {name: getattr(self, name) for name in names}
        if ratio := (self.family.ratio_name or "").replace(" ", "_"):
            table |= zip((ratio, f"{ratio}_lower", f"{ratio}_upper"), self.shown, strict=True)
        return table | ({"missing_information": self.missing_information} if self.imputations else {})

    @property
    def _bases(self) -> dict[str, Any]:
        return {"base": self.bases} if any(self.bases) else {}

    def to_frame(self) -> Any:
        """One row per effect, with its base and its odds, rate or hazard ratio where they apply."""
        modelled = {} if self.positive_class is None else {"class": self.positive_class}
        return data_frame({"feature": self.feature_names} | self._numbers() | self._bases | modelled)

    def joint_frame(self) -> Any:
        """One row for each of the `joint` tests."""
        return data_frame(
            {name: [test[i] for test in self.joint] for i, name in enumerate(JointTest._fields)}
        )

    def to_xarray(self) -> Any:
        """For X as a field, the numbers of `to_frame` on its grid, as an `xarray.Dataset`."""
        return required_grid(self.grid).dataset(self._numbers(), self.columns)

    @property
    def _headlines(self) -> list[str]:
        found = (self.p_adjusted < 1 - self.level).sum()
        return [
            f"{self.level * 100:g}% intervals for the {self.family.name} model, with {self.errors} errors, "
            f"from {_METHOD_WORDS[self.method]}",
            f"{found:,} of {len(self.se):,} effects differ from 0 after {ADJUSTMENTS[self.adjust]} adjustment",
        ]

    @property
    def _footnotes(self) -> list[str]:
        lines = []
        if np.isinf(self.se).any():
            alone = {"robust": ", or that rests on one row", "cluster": ", or that rests on one group"}
            lines.append(
                "An infinite interval marks a column that is constant, or that other columns determine"
                f"{alone.get(self.errors, '')}."
            )
        if any(np.isnan(test.p_value) for test in self.joint):
            lines.append("A joint test has no p-value if its effects outnumber what the errors can judge.")
        if self.missing_information is not None and len(self.se):
            most = int(self.missing_information.argmax())
            lines.append(
                f"Pooled over {self.imputations} imputations. The gaps cause up to "
                f"{self.missing_information[most]:.0%} of a variance ({self.feature_names[most]})."
            )
        return [*lines, *self.notes, *dropped_note(self.n_dropped, self.n_lagged)]

    @property
    def remarks(self) -> list[str]:
        """The sentences of `summary`, without its tables."""
        return [*(f"{line}." for line in self._headlines), *self._footnotes]

    def summary(self) -> str:
        """The effects with the smallest p-values, as ratios where the family has them, and the joint tests."""
        ratios, lower, upper = self.shown
        numbers = {"estimate": self.estimate, "se": self.se}
        numbers |= {self.family.ratio_name: ratios} if self.family.ratio_name else {}
        numbers |= {"lower": lower, "upper": upper}
        table = {"feature": self.feature_names} | self._bases
        table |= {name: np.char.mod("%.4g", values) for name, values in numbers.items()}
        table |= {name: np.char.mod("%.2g", getattr(self, name)) for name in ("p_value", "p_adjusted")}
        rows = [[values[row] for values in table.values()] for row in self.ranked(_ROWS_SHOWN)]
        first, second = self._headlines
        lines = [first, *class_line(self.family), second, text_table(list(table), rows, len(self.se))]
        if self.joint:
            tests = sorted(self.joint, key=lambda test: np.nan_to_num(test.p_value, nan=2))
            rows = [
                [own.variable, own.n_effects, f"{own.statistic:.4g}", f"{own.p_value:.2g}"] for own in tests
            ]
            lines.append(text_table(["joint test", "effects", "F", "p_value"], rows[:_ROWS_SHOWN], 0))
            if len(rows) > _ROWS_SHOWN:
                lines.append(f"... and {len(rows) - _ROWS_SHOWN:,} more; see `joint_frame()`")
        return "\n".join([*lines, *self._footnotes])

    def ranked(self, top: int) -> Array:
        """The `top` effects by p-value. Those of one variable follow its best, in their own order."""
        best = np.argsort(self.p_value, kind="stable")[:top]
        names = [self.variables[row] for row in best]
        return best[np.lexsort((best, np.array([names.index(name) for name in names])))]
