"""The pieces of a table: the roles that it holds, its missing cells, and one schema for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shrinkage._support.arrays import Array
from shrinkage.designs.streaming.reading import Rows
from shrinkage.designs.streaming.sources import Piece
from shrinkage.errors import Advice, InputError
from shrinkage.problem.encoding import Encoding
from shrinkage.problem.layout import Layout
from shrinkage.tables import columns
from shrinkage.tables.columns import Categories
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import listing, quoted
from shrinkage.tables.predictors import Predictors
from shrinkage.tables.schema import Schema

MOST_LEVELS = 100_000
_OR_DROPPING = Advice("missing='drop'", ", or set `missing='drop'`")


@dataclass(frozen=True)
class TableLayout(Layout):
    """How the pieces of a table are read. `labelled` are the streamed predictors whose values shape the schema."""

    encoding: Encoding
    labelled: tuple[str, ...] = ()

    def streamed(self, template: Any) -> Self:
        frame, declared = Frame.of(template), self.encoding.categorical
        numbers = frame.number_names | self.encoding.numeric.keys()
        labelled = (
            name
            for name in self.encoding.variables
            if name in declared or not (name in numbers or pa.types.is_decimal(frame.column(name).type))
        )
        return replace(self, labelled=tuple(labelled))

    def columns(self, predictors: bool, labels: bool = False) -> tuple[str, ...]:
        names = self.encoding.variables if predictors or self.drops_rows else self.labelled if labels else ()
        return tuple(dict.fromkeys([*names, *self.encoding.roles.values()]))

    def _parse(self, piece: Piece, whole: bool) -> tuple[Any, Mapping[str, Any], list[Array]]:
        named, declared = self.encoding.roles, self.encoding.categorical
        if not (whole or named or self.drops_rows):
            return piece.x, piece.vectors, []
        frame, roles, gaps = Frame.of(piece.x), dict(piece.vectors), {}
        for role, name in named.items():
            roles[role], gaps[name] = columns.read_role(frame, name, role, name in declared)
        gaps = {name: absent for name, absent in gaps.items() if absent.any()}
        if not (whole or self.drops_rows):
            for name, absent in gaps.items():
                remedy = ". Fill or remove such rows", _OR_DROPPING, "."
                raise columns.fault(name, "is missing", columns.first_row(absent), *remedy)
            return piece.x, roles, []

        def read(name: str) -> Array | Categories:
            # Only all rows together can tell whether text is numbers or categories.
            if whole and name in self.encoding.numeric and name not in declared:
                try:
                    return columns.read_numbers(frame, name)
                except InputError as error:
                    raise InputError(
                        f"The formula's term {self.encoding.numeric[name]} needs numbers. ", error
                    ) from None
            if whole:
                return columns.read_predictor(frame, name, name in declared)
            return columns.read_categories(frame, name)

        predictors = Predictors.read(frame, {name: name for name in self.encoding.variables}, declared, read)
        if (shaping := self.encoding.shaping) is not None and shaping.clock is not None:
            predictors = predictors.lagged(self.encoding.inputs, shaping.clock, frame)
            _require_history(predictors.lacking)
            gaps = {name: own for name, absent in gaps.items() if (own := absent > predictors.lacking).any()}
        every = gaps | predictors.gaps()
        if whole and every:
            self._refuse_gaps(gaps, every)
        return predictors if whole else piece.x, roles, list(every.values())

    def _refuse_gaps(self, role_gaps: dict[str, Array], gaps: dict[str, Array]) -> None:
        """Refuse the missing cells of a whole table, unless `missing` deals with them."""
        _refuse_empty([name for name, absent in gaps.items() if absent.all()])
        complete = ~np.any(list(gaps.values()), axis=0)
        if self.missing == "impute":
            remedy = "Only predictors can be imputed. Fill or remove those rows"
            columns.refuse_missing(role_gaps, remedy, _OR_DROPPING, ".")
        elif self.missing == "error":
            columns.refuse_missing(
                gaps,
                Advice("missing='drop'", "Set `missing='drop'`", "Remove those rows first"),
                f" to keep the {complete.sum():,} complete rows of {len(complete):,}",
                "." if role_gaps else ", or `missing='impute'` to fill them with training means.",
            )
        elif not complete.any():
            remedy = "No row is complete. Name the emptiest columns in `drop`, or set `missing='impute'`."
            columns.refuse_missing(gaps, remedy)

    def _lacking(self, x: Any) -> Array | None:
        return x.lacking if isinstance(x, Predictors) else None

    def _take(self, x: Any, rows: Array) -> Any:
        return x.take(rows)

    def declared_classes(self, x: Any, vectors: Mapping[str, Any]) -> tuple[Any, ...] | None:
        if (name := self.encoding.roles.get("target")) is None:
            return super().declared_classes(x, vectors)
        return columns.declared_classes(Frame.of(x), name, name in self.encoding.categorical)

    def encode(self, rows: Rows) -> tuple[Any, Schema]:
        schema, categories = self._learn(rows.stored.others)
        return replace(rows.stored, others=rows.stored.others | categories).matrix(schema), schema

    def _learn(self, read: Mapping[str, Array | Categories]) -> tuple[Schema, dict[str, Categories]]:
        """The schema that these predictors teach, and those that are categories, coded by its levels."""
        sources = {own.key: own.column for own in self.encoding.inputs if own.lag}
        lagged = {*sources, *sources.values()}  # all lags of a column share its levels
        categories = {
            key: own if key in lagged else own.as_levels()
            for key, own in read.items()
            if isinstance(own, Categories)
        }
        found = {sources.get(key, key): tuple(own.labels) for key, own in categories.items()}
        schema = self.encoding.schema(found)
        for key, own in categories.items():
            if (levels := schema.levels[sources.get(key, key)]) != tuple(own.labels):
                places = {label: place for place, label in enumerate(own.labels)}
                categories[key] = own.reordered([places[level] for level in levels])
        return schema, categories

    def labels(self, rows: Rows) -> "_Labels | None":
        if not self.labelled:
            return None
        frame = Frame(rows.stored)
        return _Labels({name: _few_cells(frame, name) for name in self.labelled})

    def schema(self, labels: "_Labels | None", n_rows: int) -> Schema:
        cells = {} if labels is None else labels.cells
        _refuse_empty([name for name, own in cells.items() if not len(own)])
        read = {
            name: columns.read_predictor(
                Frame.of_column(name, own), name, name in self.encoding.categorical, n_rows
            )
            for name, own in cells.items()
        }
        return self._learn(read)[0]


def _require_history(lacking: Array | None) -> None:
    if lacking is not None and lacking.all():
        raise InputError(
            "No row has all its lags, since a lag never reaches across a gap in the times. Ask for shorter ones, or "
            "count the steps in a column and name it, as in lag(x, 1, time=trading_day)."
        )


def _refuse_empty(names: list[str]) -> None:
    if names:
        remedy = Advice("drop", "name them in `drop`", "take them out of X")
        shown = listing(list(map(quoted, names)))
        raise InputError(f"These columns have no values at all: {shown}. Fill them, or ", remedy, ".")


@dataclass(frozen=True)
class _Labels:
    """Of each label of some columns, just enough cells to show that it is not rare, in the column's own type."""

    cells: Mapping[str, pa.Array]

    def __add__(self, other: "_Labels") -> "_Labels":
        merged = {}
        for name, own in self.cells.items():
            parts = [part for part in (own, other.cells[name]) if len(part)] or [own]
            both = pa.chunked_array([part.cast(parts[0].type) for part in parts])
            merged[name] = _few_cells(Frame.of_column(name, both), name)
        return _Labels(merged)


def _few_cells(frame: Frame, name: str) -> pa.Array:
    cells, categories = frame.column(name), columns.read_categories(frame, name)
    if len(categories.labels) > MOST_LEVELS:
        raise columns.fault(
            name,
            f"has over {MOST_LEVELS:,} different values that are not stored as numbers. Convert it to numbers, "
            "or name it in `drop`.",
        )
    if pa.types.is_string_view(cells.type):
        cells = cells.cast(pa.large_string())
    elif pa.types.is_dictionary(cells.type):
        # The categories of pandas keep their order; the indices of two pieces may differ in width.
        ordered = frame.is_pandas or cells.type.ordered
        cells = cells.cast(pa.dictionary(pa.int32(), cells.type.value_type, ordered))
    order = np.argsort(categories.codes, kind="stable")
    codes = categories.codes[order]
    early = np.arange(len(codes)) - np.searchsorted(codes, codes) <= columns.RARE_ROWS
    return cells.take(order[early & (codes >= 0)]).combine_chunks()
