"""How a table's columns became the columns of a matrix, so that new rows are encoded alike."""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkage.errors import InputError
from shrinkage.tables.basis import Basis
from shrinkage.tables.expansion import Shares, wide_terms
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.formula import Formula
from shrinkage.tables.names import lookalike, quoted, required
from shrinkage.tables.shapes import Levels, Line

MAX_FEATURES = 5_000_000
# A smaller share of the training weight is rounding error.
_LEAST_SHARE = 1e-12


class NewRows(NamedTuple):
    """The numbers, or the codes of levels, under each `Input.key`; and which rows have no history for their lags."""

    columns: Mapping[str, np.ndarray]
    n_rows: int
    lacking: np.ndarray | None = None


@dataclass(frozen=True, repr=False)
class Schema:
    """The encoding of a table. It holds names and category labels, never rows.

    A *term* is a column of the table, perhaps shaped, or a product of several. A *source* is what results call a
    variable: one term, or one for each of a range of lags. A *feature* is one column of the matrix.

    Attributes
    ----------
    variables
        The table's columns that are predictors.
    levels
        The labels of each categorical variable.
    pairs
        The interactions, which follow the variables among the terms.
    contrasts
        The terms, by index, whose categorical variables leave out their first level.
    roles
        The column that had each role, such as "target" or "exposure".
    formula
        The terms, unless they are just the variables and the pairs.
    """

    variables: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pairs: tuple[tuple[str, str], ...] = ()
    contrasts: frozenset[int] = frozenset()
    roles: Mapping[str, str] = field(default_factory=dict)
    formula: Formula | None = None

    def __repr__(self) -> str:
        return f"Schema({len(self.variables)} variables, {self.starts[-1]} features)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.variables, self.levels, self.pairs, self.contrasts, self.roles, self.formula)

    @property
    def is_plain(self) -> bool:
        """Whether the features are just the variables."""
        return not self.levels and not self.pairs and self.formula is None

    @property
    def concurrent(self) -> tuple[str, ...]:
        """The variables that are read from a row itself, and not only from earlier ones."""
        if self.formula is None:
            return self.variables
        return tuple(own.column for own in self.formula.inputs if not own.lag)

    @property
    def positional(self) -> bool:
        """Whether the variables are the columns of an array."""
        return self.formula is not None and self.formula.positional

    @property
    def learns(self) -> bool:
        """Whether the features come from a `basis` that the training rows teach."""
        return self.formula is not None and bool(self.formula.studied)

    @cached_property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        """The names of the inputs of each term."""
        if self.formula is not None:
            return tuple(tuple(factor.input.name for factor in term) for term in self.formula.terms)
        return (*((name,) for name in self.variables), *self.pairs)

    @cached_property
    def fixed_terms(self) -> np.ndarray:
        """Which terms have columns that do not depend on the training rows."""
        return np.ones(len(self.terms), dtype=bool) if self.formula is None else ~self.formula.learning

    @cached_property
    def raw_names(self) -> tuple[str, ...]:
        """If it `learns`, the dense columns of the raw inputs."""
        assert self.formula is not None
        narrow = itertools.compress(self.formula.terms, ~wide_terms(self))
        inputs = itertools.chain((factor.input for term in narrow for factor in term), self.formula.studied)
        return tuple(dict.fromkeys(own.raw_name for own in inputs))

    @cached_property
    def basis(self) -> Basis:
        """If it `learns`, and once it has, what makes the features of the raw inputs."""
        assert self.formula is not None
        return Basis.for_schema(self, self.formula)

    @cached_property
    def source_names(self) -> tuple[str, ...]:
        """The name of each source: "age", "city", "age:city"."""
        if self.formula is not None:
            return tuple(dict.fromkeys(self.formula.names))
        return (*self.variables, *(":".join(pair) for pair in self.pairs))

    @cached_property
    def term_sources(self) -> Sequence[int]:
        """For each term, the index of its source."""
        if self.formula is None:
            return range(len(self.terms))
        places = {name: place for place, name in enumerate(self.source_names)}
        return [places[name] for name in self.formula.names]

    def skipped_levels(self, term: int, name: str) -> int:
        """1 if the first level of the variable `name` has no column in this term, else 0."""
        return int(term in self.contrasts and len(self.levels[name]) > 1)

    def terms_of(self, source: int) -> range:
        """The terms of one source."""
        if self.formula is None:
            return range(source, source + 1)
        return range(bisect.bisect_left(self.term_sources, source), bisect.bisect(self.term_sources, source))

    def factors_of(self, term: int) -> tuple[Factor, ...]:
        """The factors of one term."""
        if self.formula is not None:
            return self.formula.terms[term]
        return tuple(
            Factor(Input(name), Levels(self.levels[name], self.skipped_levels(term, name)))
            if name in self.levels
            else Factor(Input(name), Line())
            for name in self.terms[term]
        )

    def _is_lines(self, term: int) -> bool:
        """Whether a term is a product of plain numbers, which wide tables have too many of to describe each."""
        return self.formula is None and not any(name in self.levels for name in self.terms[term])

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The first feature of each term, followed by the number of features."""
        widths = (
            1 if self._is_lines(term) else math.prod(factor.shape.width for factor in self.factors_of(term))
            for term in range(len(self.terms))
        )
        starts = (0, *itertools.accumulate(widths))
        if starts[-1] > MAX_FEATURES:
            raise InputError(
                f"The encoded table would have {starts[-1]:,} columns; the limit is {MAX_FEATURES:,}. "
                "Ask for fewer interactions, or merge rare categories."
            )
        return starts

    @property
    def sources(self) -> np.ndarray:
        """For each feature, the index of its source."""
        if self.is_plain:
            return np.arange(len(self.variables))
        return np.repeat(self.term_sources, np.diff(self.starts))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each feature: "age", "city=Paris", "age:city=Paris"."""
        if self.is_plain:
            return self.variables
        names: list[str] = []
        for term in range(len(self.starts) - 1):
            parts = (
                zip(self.terms[term])
                if self._is_lines(term)
                else (own.feature_names for own in self.factors_of(term))
            )
            names += map(":".join, itertools.product(*parts))
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise InputError(
                f"Two encoded columns would be called {quoted(name)}. Rename one of their columns."
            )
        return tuple(names)

    @cached_property
    def _spans(self) -> dict[str, Sequence[int]]:
        spans: dict[str, Sequence[int]] = {name: range(j, j + 1) for j, name in enumerate(self.feature_names)}
        if self.is_plain:
            return spans
        starts = self.sources.searchsorted(range(len(self.source_names) + 1)).tolist()
        sources = list(map(range, starts, starts[1:]))
        spans.update(zip(self.source_names, sources, strict=True))
        if self.formula is not None:  # a term also answers to its call, and a column for its main effects
            named, columns = set(self.source_names), dict[str, list[int]]()
            for term, (factors, source) in enumerate(zip(self.formula.terms, self.term_sources, strict=True)):
                if (call := ":".join(own.name for own in factors)) not in named and not self.fixed_terms[
                    term
                ]:
                    spans[call] = range(self.starts[term], self.starts[term + 1])
                if len(factors) == 1 and factors[0].shape.labels:
                    spans.setdefault(f"C({call})", sources[source])
                if len(factors) == 1:
                    columns.setdefault(factors[0].input.column, []).extend(
                        range(*self.starts[term : term + 2])
                    )
            spans = columns | spans
        return spans

    def features_of(self, name: str) -> list[int]:
        """The features that come from the source `name`, or the one feature called `name`."""
        name = str(name)
        if self.formula is not None and name not in self._spans:
            packed = {known.replace(" ", ""): known for known in self._spans}
            name = packed.get(lookalike(name.replace(" ", ""), packed) or "", name)
        return list(self._spans[required(name, self._spans, "predictor")])

    @cached_property
    def category_terms(self) -> dict[str, int]:
        """For each category that has a main effect of indicators, that term."""
        if not self.levels:
            return {}
        mains = (term for term, names in enumerate(self.terms) if len(names) == 1 and names[0] in self.levels)
        return {self.terms[term][0]: term for term in mains if self.fixed_terms[term]}

    def shares(self, means: np.ndarray) -> dict[str, np.ndarray]:
        """The share of each level in each categorical variable, from the means of the features."""
        found: dict[str, np.ndarray] = {}
        if self.formula is not None:
            for own in sorted(self.formula.studied, key=lambda own: -own.lag):
                if own.column in self.levels:  # a level is known if any lag of it is
                    shares = np.array(self.formula.summaries[own.name][1])
                    found[own.column] = np.maximum(shares, found.get(own.column, 0))
            for term, (first, *others) in enumerate(self.formula.terms):
                if not others and first.shape.is_basis and len(first.shape.labels or ()) > 1:
                    # The mean of a step's column is the share of the levels from there up.
                    above = means[self.starts[term] : self.starts[term + 1]]
                    found[first.input.column] = -np.diff(above, prepend=1, append=0)
        for name, term in self.category_terms.items():
            shares = means[self.starts[term] : self.starts[term + 1]]
            found[name] = np.append(1 - shares.sum(), shares) if self.skipped_levels(term, name) else shares
        return {name: np.where(found[name] > _LEAST_SHARE, found[name], 0.0) for name in self.levels}

    def table_gaps(self, gaps: np.ndarray) -> int:
        """The missing cells of the table, from those of each feature."""
        if self.is_plain:
            return int(gaps.sum())
        counts: dict[str, float] = {}
        nested = () if self.formula is None else self.formula.nested
        for term, names in enumerate(self.terms):
            if term not in nested and (len(names) == 1 or not counts.keys() >= set(names)):
                counts.setdefault(names[0] if len(names) == 1 else ":".join(names), gaps[self.starts[term]])
        return int(sum(counts.values()))

    def transform(
        self, table: Any, *, unseen: str = "error", allow_missing: bool = False, shares: Shares = None
    ) -> Any:
        """Encode new rows, matching columns by name and ignoring any others.

        Parameters
        ----------
        table
            A pandas, polars or pyarrow table.
        unseen : {"error", "ignore"}
            With "ignore", a category that training did not see is the mix of the levels in `shares`.
        allow_missing
            Whether a missing cell gives NaN in the features that it touches, instead of an error.
        shares
            The levels' shares in training. A level that had no weight there counts as their mix too.
        """
        x = self.encode(table, unseen, allow_missing, shares)
        return self.basis.of(x, new_rows=True) if self.learns else x

    def encode(self, table: Any, unseen: str, allow_missing: bool, shares: Shares = None) -> Any:
        """As `transform`, but if the schema `learns`, only as far as the raw inputs."""
        from shrinkage.tables.matching import read_matched

        inputs = () if self.formula is None else self.formula.inputs
        predictors = read_matched(self, table, self.variables, inputs, unseen, allow_missing, shares)
        return predictors.matrix(self, shares)

    def read(
        self,
        table: Any,
        inputs: Iterable[Input],
        *,
        unseen: str = "error",
        allow_missing: bool = False,
        shares: Shares = None,
    ) -> NewRows:
        """Just what `inputs` need of new rows, for `Input.values`. The options are those of `transform`."""
        from shrinkage.tables.matching import read_matched

        inputs = list(inputs)
        names = tuple(dict.fromkeys(own.column for each in inputs for own in each.read))
        predictors = read_matched(self, table, names, inputs, unseen, allow_missing, shares)
        return NewRows(predictors.columns(), len(predictors.block), predictors.lacking)

    def to_dict(self) -> dict[str, Any]:
        """The schema as plain JSON values."""
        return {
            "variables": list(self.variables),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "pairs": [list(pair) for pair in self.pairs],
            "contrasts": sorted(self.contrasts),
            "roles": dict(self.roles),
        } | ({} if self.formula is None else {"formula": self.formula.to_dict()})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Schema":
        """The inverse of `to_dict`. Raises `InputError` if `saved` is not a consistent schema."""
        try:
            schema = cls(
                _distinct_texts(saved["variables"]),
                {name: _distinct_texts(levels) for name, levels in saved["levels"].items()},
                tuple((first, second) for first, second in map(_distinct_texts, saved["pairs"])),
                frozenset(saved["contrasts"]),
                dict(saved["roles"].items()),
                Formula.from_dict(saved["formula"]) if "formula" in saved else None,
            )
            read = () if schema.formula is None else (own.column for own in schema.formula.inputs)
            if not (
                {*read, *schema.levels, *itertools.chain(*schema.pairs)} <= set(schema.variables)
                and schema.contrasts <= set(range(len(schema.terms)))
                and all(isinstance(name, str) for name in schema.roles.values())
            ):
                raise ValueError("it refers to columns that it does not list")
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The schema is damaged: {error}.") from error
        return schema


def _distinct_texts(items: Any) -> tuple[str, ...]:
    if not (isinstance(items, list) and items and all(isinstance(item, str) for item in items)):
        raise ValueError("a list of names is expected")
    if len(set(items)) < len(items):
        raise ValueError("a name is repeated")
    return tuple(items)
