"""From X and its roles to a design, whether the rows are loaded, sent to a GPU or streamed."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

from shrinkage._support.arrays import Array, on_device, to_host
from shrinkage.designs.base import Design
from shrinkage.designs.gpu import DeviceDesign, upload
from shrinkage.designs.in_memory import MemoryDesign
from shrinkage.designs.streaming.sources import Piece
from shrinkage.errors import InputError, renumbered
from shrinkage.families import Family
from shrinkage.families.base import Response
from shrinkage.matrices import Matrix, as_matrix
from shrinkage.problem import storage
from shrinkage.problem.fields import refuse_other_rows
from shrinkage.problem.layout import Layout
from shrinkage.problem.options import Options
from shrinkage.problem.response import family_for, refuse_copy_of_response, refuse_response_as_predictor
from shrinkage.problem.roles import per_exposure, whole_response
from shrinkage.tables.schema import Schema


class Data(NamedTuple):
    """What reading gives. `roles` match the design's rows; streamed rows keep theirs, and give stand-ins."""

    design: Design
    family: Family
    schema: Schema | None
    roles: Mapping[str, Any]
    n_dropped: int
    weight_unit: float
    per_exposure: Array | None = None
    kept: Array | None = None
    n_lagged: int = 0
    # What a table that holds a field says of its cells.
    remarks: Any = None


def loaded(
    X: Any, y: Any, roles: dict[str, Any], family: Family | None, options: Options, threads: int
) -> Data:
    """Read rows that are in memory or on a GPU, as one piece."""
    vectors = {role: to_host(values) for role, values in roles.items() if not isinstance(values, str)}
    layout, on_card = Layout(options.missing), options.device == "cuda" or on_device(X)
    if storage.is_table(X):
        from shrinkage.tables.frame import Frame

        if storage.is_dataset(X):
            refuse_other_rows(X, roles)
        X = Frame(table := storage.table_of(X, categorical=options.categorical))
        if not X.n_rows:
            raise InputError("The table has no rows of data.")
        layout = _table_layout(X, roles, family, options)
    else:
        X = upload(X) if on_card and on_device(X) and not layout.drops_rows else as_matrix(to_host(X))
        if 0 in X.shape:
            raise InputError(f"X needs at least one row and one column, but has shape {X.shape}.")
    rows = layout.read(Piece(X, vectors, X.shape[0]), whole=True)
    if not rows.n_rows:
        raise InputError("No row is complete: each lacks a cell of X, its response or another role.")
    family = family_for(family, rows.roles.get("target"), layout.declared_classes(X, vectors))
    with nullcontext() if rows.kept is None else renumbered(rows.place):
        x, schema = layout.encode(rows)
        family, response, unit = whole_response(family, y, rows.roles, rows.n_rows)
    if schema is not None:
        refuse_response_as_predictor(table, y, schema.concurrent)
        if "target" in vectors and not options.as_given:
            refuse_copy_of_response(rows.stored, rows.roles["target"])
    x = as_matrix(x)
    if on_card and schema is not None and schema.learns:
        raise InputError("Curves, bands and anomalies cannot be fitted on the GPU. Set `device='cpu'`.")
    design = _on_card(x, response, family) if on_card else MemoryDesign(x, response, threads, family.rowwise)
    amounts = per_exposure(family, rows.roles, rows.n_rows)
    remarks = X.remarks if schema is not None and X.remarks.cells else None
    left_out = X.shape[0] - rows.n_rows
    return Data(
        design, family, schema, rows.roles, left_out, unit, amounts, rows.kept, rows.n_lagged, remarks
    )


def _on_card(x: Matrix, response: Response, family: Family) -> Design:
    if x.sparse or not family.rowwise:
        what = "A sparse X" if x.sparse else f"A {family.title} model"
        raise InputError(f"{what} cannot be fitted on the GPU. Set `device='cpu'`.")
    return DeviceDesign(upload(x), response)


def streamed(
    X: Any, y: Any, roles: dict[str, Any], family: Family | None, options: Options, threads: int
) -> Data:
    """Survey rows that are read again at each pass."""
    from shrinkage.designs.streaming.design import Stream, StreamedDesign
    from shrinkage.designs.streaming.survival import SurvivalDesign, gather_roles
    from shrinkage.problem.survey import first_rows, survey

    vectors = {role: values for role, values in roles.items() if not isinstance(values, str)}
    source, layout = storage.open_source(X, vectors, options.memory, threads), Layout(options.missing)
    if storage.is_table(X):
        layout = _table_layout(source.template, roles, family, options).streamed(source.template)
    sample: Any = ()
    declared = None
    if "target" in roles and (family is None or family.has_classes) and (first := first_rows(source, layout)):
        sample, declared = first.roles["target"], layout.declared_classes(first.stored, vectors)
    family = family_for(family, sample, declared)
    reader, census = survey(source, layout, family)
    if reader.schema is not None:
        refuse_response_as_predictor(X, y, reader.schema.concurrent)
    stream, n_dropped = Stream(source, reader, census), int((census.stored - census.kept).sum())
    if family.rowwise:
        design, family = StreamedDesign(stream, threads), reader.family
        roles = {role: [role] for role in roles}
    else:
        budget = storage.as_budget(options.memory)
        roles = gather_roles(stream, budget)
        family, response, _ = whole_response(family, y, roles, int(census.kept.sum()))
        design = SurvivalDesign(stream, threads, response, budget)
    return Data(design, family, reader.schema, roles, n_dropped, reader.weight_unit)


def _table_layout(table: Any, roles: dict[str, Any], family: Family | None, options: Options) -> Layout:
    from shrinkage.problem.encoding import Encoding
    from shrinkage.problem.table_layout import TableLayout
    from shrinkage.tables.frame import Frame

    named = {role: name for role, name in roles.items() if isinstance(name, str)}
    intercept = options.intercept or not (family is None or family.has_intercept)
    return TableLayout(options.missing, Encoding.of(Frame.of(table), named, options, intercept))
