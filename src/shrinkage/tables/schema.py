"""How a table's columns became the columns of a matrix, so that new rows are encoded alike."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkage._support.arguments import require_choice
from shrinkage.errors import InputError
from shrinkage.tables.expansion import MISSING, UNSEEN, Shares
from shrinkage.tables.factors import Factor, Input
from shrinkage.tables.names import closest, listing, quoted, required
from shrinkage.tables.shapes import Levels, Line
from shrinkage.tables.text import label_key

if TYPE_CHECKING:
    from shrinkage.tables.columns import Categories
    from shrinkage.tables.frame import Frame
    from shrinkage.tables.predictors import Predictors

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

    A *source* is a variable or an interaction of two; a *feature* is one column of the matrix.

    Attributes
    ----------
    variables
        The table's columns that are predictors.
    levels
        The labels of each categorical variable.
    pairs
        The interactions, which follow the variables among the sources.
    contrasts
        The sources, by index, whose categorical variables leave out their first level.
    roles
        The column that had each role, such as "target" or "exposure".
    """

    variables: tuple[str, ...]
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pairs: tuple[tuple[str, str], ...] = ()
    contrasts: frozenset[int] = frozenset()
    roles: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Schema({len(self.variables)} variables, {len(self.feature_names)} features)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.variables, self.levels, self.pairs, self.contrasts, self.roles)

    @property
    def is_plain(self) -> bool:
        """Whether the features are just the variables."""
        return not self.levels and not self.pairs

    @cached_property
    def terms(self) -> tuple[tuple[str, ...], ...]:
        """The one or two variables of each source."""
        return (*((name,) for name in self.variables), *self.pairs)

    @cached_property
    def source_names(self) -> tuple[str, ...]:
        """The name of each source: "age", "city", "age:city"."""
        return (*self.variables, *(":".join(pair) for pair in self.pairs))

    def skipped_levels(self, source: int, name: str) -> int:
        """1 if the first level of the variable `name` has no column in this source, else 0."""
        return int(source in self.contrasts and len(self.levels[name]) > 1)

    def terms_of(self, source: int) -> range:
        """The terms of one source."""
        return range(source, source + 1)

    def factors_of(self, term: int) -> tuple[Factor, ...]:
        """The factors of one term."""
        return tuple(
            Factor(Input(name), Levels(self.levels[name], self.skipped_levels(term, name)))
            if name in self.levels
            else Factor(Input(name), Line())
            for name in self.terms[term]
        )

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The first feature of each source, followed by the number of features."""
        widths = (
            math.prod(
                len(self.levels[name]) - self.skipped_levels(i, name) for name in term if name in self.levels
            )
            for i, term in enumerate(self.terms)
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
        return np.repeat(np.arange(len(self.terms)), np.diff(self.starts))

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each feature: "age", "city=Paris", "age:city=Paris"."""
        if self.is_plain:
            return self.variables
        names: list[str] = []
        for source, (term, _) in enumerate(zip(self.terms, self.starts, strict=False)):
            names += map(":".join, itertools.product(*(self._labels(source, name) for name in term)))
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise InputError(
                f"Two encoded columns would be called {quoted(name)}. Rename one of their columns."
            )
        return tuple(names)

    def _labels(self, source: int, name: str) -> list[str]:
        if name not in self.levels:
            return [name]
        skipped = self.skipped_levels(source, name)
        if skipped and self.levels[name] == ("false", "true"):
            return [name]
        return [f"{name}={level}" for level in self.levels[name][skipped:]]

    @cached_property
    def _spans(self) -> dict[str, range]:
        spans = {name: range(j, j + 1) for j, name in enumerate(self.feature_names)}
        if not self.is_plain:
            spans.update(zip(self.source_names, map(range, self.starts, self.starts[1:]), strict=True))
        return spans

    def features_of(self, name: str) -> list[int]:
        """The features that come from the source `name`, or the one feature called `name`."""
        return list(self._spans[required(str(name), self._spans, "predictor")])

    def shares(self, means: np.ndarray) -> dict[str, np.ndarray]:
        """The share of each level in each categorical variable, from the means of the features."""
        found = {}
        for source, name in enumerate(self.variables):
            if name in self.levels:
                own = means[self.starts[source] : self.starts[source + 1]]
                own = np.append(1 - own.sum(), own) if self.skipped_levels(source, name) else own
                found[name] = np.where(own > _LEAST_SHARE, own, 0.0)
        return found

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
        return self._read(table, self.variables, unseen, allow_missing, shares).matrix(self, shares)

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
        names = tuple(dict.fromkeys(own.column for each in inputs for own in each.read))
        predictors = self._read(table, names, unseen, allow_missing, shares)
        return NewRows(predictors.columns(), len(predictors.block))

    def _read(
        self, table: Any, names: tuple[str, ...], unseen: str, allow_missing: bool, shares: Shares
    ) -> "Predictors":
        from shrinkage.tables import columns
        from shrinkage.tables.frame import Frame
        from shrinkage.tables.predictors import Predictors

        require_choice(unseen, ("error", "ignore"), "unseen")
        frame = Frame.of(table)
        found = self._match(frame, names)
        frame.refuse_doubts(found[name] for name in names if name not in self.levels)

        def read(name: str) -> np.ndarray | columns.Categories:
            if name not in self.levels:
                return columns.read_numbers(frame, found[name])
            # Format 1 spelled the intervals of `pandas.cut` as "{'left': 0, 'right': 5}".
            named_bands = not self.levels[name][0].startswith("{'left': ")
            codes = self._codes(name, columns.read_categories(frame, found[name], named_bands), unseen)
            if shares is not None:
                codes[np.isin(codes, np.flatnonzero(shares[name] == 0))] = UNSEEN
            return columns.Categories(list(self.levels[name]), codes)

        predictors = Predictors.read(frame, found, self.levels, read)
        if (gaps := predictors.gaps()) and not allow_missing:
            columns.refuse_missing(gaps, "Fill them, or fit the model with `missing='impute'`.")
        return predictors

    def _match(self, frame: "Frame", names: tuple[str, ...]) -> dict[str, str]:
        taken = {*self.variables, *self.roles.values()}
        found = frame.find_all(names, taken)
        if absent := [name for name in names if name not in found]:
            spare = [name for name in frame.names if name not in taken]
            nearest = closest(absent[0], spare)
            advice = f" Is {quoted(nearest)} meant to be {quoted(absent[0])}?" if nearest else ""
            raise InputError(
                f"The new rows lack columns that the model was fitted on: "
                f"{listing([quoted(name) for name in absent])}. Add or rename them.{advice}"
            )
        return {name: found[name] for name in names}

    def _codes(self, name: str, categories: "Categories", unseen: str) -> np.ndarray:
        levels = self.levels[name]
        exact = {level: code for code, level in enumerate(levels)}
        lookup = [exact.get(label, UNSEEN) for label in categories.labels]
        if UNSEEN in lookup:
            # Another file or library may spell a level otherwise: 2.0 for 2, TRUE for true.
            loose: dict[str | float, int] = {}
            for code, key in enumerate(map(label_key, levels)):
                loose[key] = UNSEEN if key in loose else code
            lookup = [exact.get(label, loose.get(label_key(label), UNSEEN)) for label in categories.labels]
        if UNSEEN in lookup and unseen == "error":
            count = lookup.count(UNSEEN)
            others = f" ({count:,} such categories in all)" if count > 1 else ""
            raise InputError(
                f"Column {quoted(name)} has ",
                *categories.cell(lookup.index(UNSEEN)),
                ", a category that the "
                f"model has not seen{others}. It knows {listing([quoted(level) for level in levels])}. "
                "Correct it, or set `unseen='ignore'` to count such categories as the training mix.",
                column=name,
            )
        return np.array([*lookup, MISSING], dtype=np.int32)[categories.codes]

    def to_dict(self) -> dict[str, Any]:
        """The schema as plain JSON values."""
        return {
            "variables": list(self.variables),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "pairs": [list(pair) for pair in self.pairs],
            "contrasts": sorted(self.contrasts),
            "roles": dict(self.roles),
        }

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
            )
            if not (
                {*schema.levels, *itertools.chain(*schema.pairs)} <= set(schema.variables)
                and schema.contrasts <= set(range(len(schema.terms)))
                and all(isinstance(name, str) for name in schema.roles.values())
            ):
                raise ValueError("it refers to columns that it does not list")
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise InputError(f"The schema is damaged: {error}.") from error
        return schema


def _distinct_texts(items: Any) -> tuple[str, ...]:
    if not (isinstance(items, list) and items and all(isinstance(item, str) for item in items)):
        raise ValueError("a list of names is expected")
    if len(set(items)) < len(items):
        raise ValueError("a name is repeated")
    return tuple(items)
