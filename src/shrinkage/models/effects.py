"""A model as a base case, and the effect of each variable against it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.families.base import bounded_exp
from shrinkage.models.base_case import PER_UNIT, BaseCase, Points, spelled
from shrinkage.models.contributions import Contributions, Term, line_term
from shrinkage.models.results import data_frame
from shrinkage.tables.factors import Input
from shrinkage.tables.shapes import Shape

if TYPE_CHECKING:
    from shrinkage.models.model import Model

BASELINE = "baseline"
# A difference below this share of the largest value is rounding error.
_ROUNDING = 1e-12
# A level with a smaller share may stand for one person, so it is named only if it has a coefficient.
_RARE = 0.01


class Rows(NamedTuple):
    """A variable's rows in the table. `effects` is (rows, outputs); `plain` marks levels with no coefficient."""

    labels: Array
    values: Array
    effects: Array
    bases: Array
    shares: Array
    plain: Array

    def take(self, rows: Array) -> "Rows":
        """Some of the rows."""
        return Rows(*(own[rows] for own in self))

    def abridged(self, most: int) -> tuple["Rows", int]:
        """At most so many rows, with the levels that have no coefficient as one; and how many are left out."""
        rows, is_base = self, self.labels == self.bases
        many, rare = len(self.labels) > most, self.shares < _RARE
        if (merged := self.plain & ~is_base & (many | rare)).sum() > 1 or (merged & rare).any():
            kept = np.append(np.flatnonzero(~merged), merged.argmax())
            rows, is_base = self.take(kept), is_base[kept]
            rows.labels[-1] = f"{merged.sum():,} other{'s' if merged.sum() > 1 else ''}"
            rows.shares[-1] = self.shares[merged].sum()
        sizes = np.abs(rows.effects).max(axis=1) * np.sqrt(np.nan_to_num(rows.shares, nan=1.0))
        shown = np.sort(np.argsort(-np.where(is_base, np.inf, sizes), kind="stable")[:most])
        return rows.take(shown), len(sizes) - len(shown)


@dataclass(frozen=True, eq=False)
class Effect:
    """A sum of terms less its value at the base case. The first term reads all of the inputs."""

    terms: Sequence[Term]
    case: BaseCase
    bases: Mapping[Input, float]

    @property
    def inputs(self) -> list[Input]:
        """What it depends on."""
        return list(dict.fromkeys(factor.input for factor in self.terms[0].factors))

    def shapes(self, input_: Input) -> list[Shape]:
        """The shapes that one input has in the terms."""
        return [own.shape for term in self.terms for own in term.factors if own.input == input_]

    def at(self, values: Sequence[Array]) -> Array:
        """The effect at every combination of the `values` of each input, with the outputs last."""
        grids = np.meshgrid(*values, indexing="ij")
        given = {own: grid.ravel() for own, grid in zip(self.inputs, grids, strict=True)}
        parts = np.array([(term.at(given) - term.at(self.bases)).T for term in self.terms])
        total = parts.sum(axis=0)
        total[np.abs(total) <= _ROUNDING * np.abs(parts).max(axis=0)] = 0.0
        return total.reshape(*grids[0].shape, -1)

    def deviation(self) -> float:
        """About its standard deviation over the training rows, for the output where that is largest."""
        values, shares = zip(
            *(self.case.sample(own, self.shapes(own), self.bases[own]) for own in self.inputs), strict=True
        )
        weights = reduce(np.multiply.outer, shares).ravel()
        effects = self.at(values).reshape(len(weights), -1)
        return float(np.sqrt(weights @ (effects - weights @ effects) ** 2).max())

    @lazy
    def axes(self) -> list[Points]:
        """The rows of each input. Alone, bands that are fused are one row, and a curve has rows where it bends."""
        axes = [self.case.points(own, self.shapes(own), self.bases[own]) for own in self.inputs]
        points, only = axes[0], self.inputs[0]
        if len(axes) > 1 or points.kind not in ("bands", "curve"):
            return axes
        effects = self.at([points.values])
        changes = np.diff(effects, axis=0)
        if points.kind == "bands":
            breaks = points.values[1:][changes.any(axis=1)]
        else:
            gaps = np.diff(points.values)[:, None]
            bends = np.abs(np.diff(changes / gaps, axis=0)) * np.minimum(gaps[1:], gaps[:-1])
            breaks = points.values[np.r_[True, bends.max(axis=1) > _ROUNDING * np.abs(effects).max(), True]]
        return [self.case.points(only, self.shapes(only), self.bases[only], breaks)]

    def rows(self, named: bool) -> Rows:
        """Its table. With `named`, and in a product, the labels say which input they are of."""
        axes, effects = self.axes, self.at([points.values for points in self.axes])
        for axis, points in enumerate(axes):
            if points.kind == "line":
                own = np.moveaxis(effects, axis, 0)
                own[1] = (own[1] - own[0]) / (points.values[1] - points.values[0])
        kinds, listed = {points.kind for points in axes}, np.ones(effects.shape[:-1], dtype=bool)
        if not kinds & {"curve", "polynomial"} and (len(axes) > 1 or "line" in kinds):
            listed &= effects.any(axis=-1)
        labels = [points.labels for points in axes]
        if named or len(axes) > 1:
            labels = [_named(own.name, points) for own, points in zip(self.inputs, axes, strict=True)]

        def label(cell: Sequence[int]) -> str:
            return ", ".join(texts[row] for texts, row in zip(labels, cell, strict=True))

        texts = np.array(list(map(label, np.argwhere(listed).tolist())), dtype=object)
        bases = np.full(len(texts), label([points.base for points in axes]), dtype=object)
        values = shares = np.full(len(texts), np.nan)
        plain = np.zeros(len(texts), dtype=bool)
        if len(axes) == 1 and "line" not in kinds:
            shares = axes[0].shares
            if axes[0].kind == "levels":
                plain = ~np.any([term.table[:-1].any(axis=(1, 2)) for term in self.terms], axis=0)
            else:  # a band has its lower end
                values = np.append(-np.inf, axes[0].values[1:]) if "bands" in kinds else axes[0].values
        return Rows(texts, values, effects[listed], bases, shares, plain)


class Effects:
    """The variables of a model against one base case.

    What a product adds while all its inputs but one are at their base belongs to that one's own variable. So
    each variable's effect holds with all others at their base, and a product has only the remainder.
    The pairs of `smooth=True` are already centred: their variables' effects are averages over each other.
    """

    def __init__(self, model: "Model", base: Mapping[str, Any] | None = None) -> None:
        self.model, fitted = model, model.scorer.contributions
        self.case = BaseCase(model.training, base)
        self.line_bases, self.bases = self.case.of_lines(fitted.lines), self._bases(fitted)
        self._sums = {name: [[term] for term in terms] for name, terms in fitted.terms.items()}
        products = [sums for name, sums in self._sums.items() if name not in model.training.variables.nested]
        for sum_ in [own for sums in products for own in sums if len(own[0].factors) > 1]:
            self._move_margins(sum_)
        terms = {name: [term for own in sums for term in own] for name, sums in self._sums.items()}
        self.contributions = replace(fitted, terms=terms)
        self.at_base = {
            name: np.sum([term.at(self.bases)[:, 0] for term in own], axis=0) for name, own in terms.items()
        }
        self.baseline = model.scorer.constants + self.line_bases @ fitted.slopes + sum(self.at_base.values())

    def _bases(self, fitted: Contributions) -> dict[Input, float]:
        bases = {}
        for factor in fitted.factors:
            own, cuts = fitted.terms.get(factor.input.name, ()), None
            if own and (shape := own[0].factors[0].shape).kind == "bands" and len(shape.breaks):
                cuts = shape.breaks[np.diff(own[0].table, axis=0).any(axis=(1, 2))]
            if factor.input not in bases:
                bases[factor.input] = self.case.of(factor, cuts)
        return bases

    def _move_margins(self, terms: list[Term]) -> None:
        product = terms[0]
        for axis, factor in enumerate(product.factors):
            variable = self.case.own_variable(factor.input)
            if variable and (factor.shape.labels or _share_a_table({variable.kind, factor.shape.kind})):
                margin = product.along(axis, self.bases)
                slopes, levels = margin.table[:, 1:], margin.table[:, 0] - margin.table[0, 0]
                if np.abs(np.append(slopes, levels)).max() > _ROUNDING * np.abs(margin.table).max():
                    self._sums.setdefault(variable.name, [[]])[0].append(margin)
                    terms.append(-margin)

    @lazy
    def names(self) -> list[str]:
        """The variables that have an effect, from that with the largest standard deviation."""
        fitted = self.contributions
        sizes = np.abs(fitted.slopes).max(axis=1) * fitted.training.deviations[fitted.lines]
        sizes = np.append(
            sizes, [np.linalg.norm([own.deviation() for own in self.of(name)]) for name in self._sums]
        )
        names = [*fitted.line_names, *self._sums]
        return [names[own] for own in np.argsort(-sizes, kind="stable").tolist()]

    @lazy
    def line_positions(self) -> dict[str, int]:
        """Where each of the lines is among them."""
        return {name: position for position, name in enumerate(self.contributions.line_names)}

    def of(self, name: str) -> list[Effect]:
        """The effect of one variable, or one for each of its lags."""
        if (line := self.line_positions.get(name)) is None:
            return [Effect(terms, self.case, self.bases) for terms in self._sums[name]]
        fitted = self.contributions
        term = line_term(fitted.training, fitted.lines[line], fitted.slopes[line])
        return [Effect([term], self.case, {Input(name): self.line_bases[line]})]

    def rows(self, name: str) -> Rows:
        """The table of one variable."""
        if (line := self.line_positions.get(name)) is not None:
            return _one_row(PER_UNIT, self.contributions.slopes[line], spelled(self.line_bases[line]))
        tables = [own.rows(named=own.inputs[0].name != name) for own in self.of(name)]
        return Rows(*map(np.concatenate, zip(*tables, strict=True)))

    def columns(self) -> dict[str, Any]:
        """The table of all variables below the baseline; see `Model.effects`."""
        model, tables = self.model, [_one_row("", self.baseline, ""), *map(self.rows, self.names)]
        rows, outputs = Rows(*map(np.concatenate, zip(*tables, strict=True))), len(self.baseline)
        names = np.array([self.spare_name(BASELINE), *self.names], dtype=object)
        table = {"variable": names.repeat([len(own.labels) for own in tables])}
        table |= {"level": rows.labels, "value": rows.values, "base": rows.bases, "share": rows.shares}
        table = {name: values.repeat(outputs) for name, values in table.items()}
        if outputs > 1:
            table[model.output_title] = np.tile(np.array(model.output_names), len(rows.labels))
        table["effect"] = rows.effects.ravel()
        return table | ({"ratio": bounded_exp(table["effect"])} if model.family.ratio_name else {})

    def to_frame(self) -> Any:
        """`columns` as a frame."""
        return data_frame(self.columns())

    def spare_name(self, name: str) -> str:
        """`name`, in brackets if a variable is called so."""
        return self.spare_name(f"({name})") if name in self.model.training.variable_positions else name


def _named(name: str, points: Points) -> list[str]:
    """The labels with the name of their input: "sex=f", "age < 30", "age in [30, 50)", "per unit of age"."""
    if points.kind == "bands":
        return [f"{name} {'in ' if label.startswith('[') else ''}{label}" for label in points.labels]
    labels = [f"{name}={label}" for label in points.labels]
    return [labels[0], f"{PER_UNIT} of {name}"] if points.kind == "line" else labels


def _share_a_table(kinds: set[str]) -> bool:
    """Whether the rows for one kind of shape can show a sum of these: a curve's can show a line, and bands' cannot."""
    return len(kinds) == 1 or ("line" in kinds and "bands" not in kinds)


def _one_row(label: str, effect: Array, base: str) -> Rows:
    none = np.full(1, np.nan)
    return Rows(
        np.array([label], object), none, effect[None], np.array([base], object), none, np.zeros(1, bool)
    )
