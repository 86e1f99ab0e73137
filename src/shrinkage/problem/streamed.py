"""A problem whose rows are read again at each pass."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from shrinkage.designs.responses import build_response, target_of
from shrinkage.designs.streaming.design import Stream, StreamedDesign
from shrinkage.designs.streaming.reading import Layout, Rows
from shrinkage.designs.streaming.sources import Piece, Source
from shrinkage.designs.streaming.survey import survey
from shrinkage.designs.streaming.survival import SurvivalDesign, gather_roles
from shrinkage.families import Family
from shrinkage.problem.response import declared_classes, family_for
from shrinkage.problem.storage import as_budget, open_source


def streamed_fields(
    X: Any,
    y: Any,
    roles: dict[str, Any],
    family: Family | None,
    threads: int,
    encoding: dict[str, Any],
    memory: Any,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a `Problem` that come from its rows, and the roles or stand-ins for them."""
    named = {role: value for role, value in roles.items() if isinstance(value, str)}
    source = open_source(X, {role: roles[role] for role in roles if role not in named}, memory, threads)
    layout = Layout(drops_rows=encoding["missing"] == "drop")
    if hasattr(source.template, "columns"):
        from shrinkage.designs.streaming.tabular import find_layout

        layout = find_layout(source.template, named, encoding)
    if family is None or family.has_classes:
        family = family_for(family, *_first_responses(source, layout, roles.get("target")))
    options = {name: value for name, value in encoding.items() if name not in ("missing", "drop")}
    reader, census = survey(source, layout, family, **options)
    stream = Stream(source, reader, census)
    if family.rowwise:
        design, family, roles = (
            StreamedDesign(stream, threads),
            reader.family,
            {role: [role] for role in roles},
        )
    else:
        budget = as_budget(memory)
        roles = gather_roles(stream, budget)
        family, encoded = family.encode(target_of(y, roles))
        response, _ = build_response(family, encoded, roles)
        design = SurvivalDesign(stream, threads, response, budget)
    fields = {
        "design": design,
        "family": family,
        "schema": reader.schema,
        "n_dropped": int((census.stored - census.kept).sum()),
        "weight_unit": reader.weight_unit,
    }
    return fields, roles


def _first_responses(source: Source, layout: Layout, target: Any) -> tuple[Any, tuple[Any, ...] | None]:
    """Enough of y to tell its family by, and its declared classes. Plain numbers need not be read."""
    name, declared = layout.named.get("target"), declared_classes(target)
    if name is None:
        known = target is None or declared is not None or _is_numeric(target)
    else:
        from shrinkage.tables import columns
        from shrinkage.tables.frame import Frame

        known = name in Frame(source.template).number_names
        declared = () if name in layout.categorical else None
    visit = partial(_first_rows, layout=layout)
    for partition in () if known else range(source.n_partitions):
        if rows := source.fold({partition: visit}, lambda first, _: first, layout.columns(predictors=False)):
            if name is not None:
                declared = columns.declared_classes(Frame(rows.stored), name, name in layout.categorical)
            return rows.y, declared
    return (), declared


def _is_numeric(vector: Any) -> bool:
    return getattr(getattr(vector, "dtype", None), "kind", "O") in "fiu"


def _first_rows(partition: int, pieces: Iterator[Piece], layout: Layout) -> Rows | None:
    return next(layout.rows(pieces, 0), None)
