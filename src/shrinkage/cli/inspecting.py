"""`shrinkage inspect`: how each column is read, and what `fit` would say about it."""

from pathlib import Path
from typing import Any

import numpy as np

from shrinkage.cli.console import WORDING, say, say_json
from shrinkage.cli.options import Reading, Texts, split
from shrinkage.cli.source import Source
from shrinkage.errors import InputError
from shrinkage.problem.storage import mapped
from shrinkage.tables.columns import Categories, check_finite, read_predictor
from shrinkage.tables.exporting import write_table
from shrinkage.tables.frame import Frame
from shrinkage.tables.names import listing, quoted

_SHOWN = 60


def run(data: str, reading: Reading, categorical: Texts, output: Path | None, as_json: bool) -> None:
    """Describe every column, without stopping at the first that has a problem."""
    source = Source(data, reading, split(categorical))
    frame, columns = source.frame, []
    if frame is None:
        shape = mapped(source.data).shape
    else:
        shape = (source.data.n_rows if source.is_stored else frame.n_rows, len(frame.names))
        declared = set(source.find(categorical))
        columns = [_describe(source, frame, name, name in declared) for name in dict.fromkeys(frame.names)]
    problems = _problems(frame, columns) if frame is not None and shape[0] else []
    if not shape[0]:
        problems = ["The table has no rows of data."]
    if output is not None and columns:
        write_table({key: [column[key] for column in columns] for key in columns[0]}, output)
    if as_json:
        say_json({"n_rows": shape[0], "columns": columns, "problems": problems})
        return
    kind = (
        "" if frame else ", a matrix of numbers" if source.labels is None else ", a sparse matrix with labels"
    )
    say(f"{source.title}: {shape[0]:,} rows, {int(np.prod(shape[1:])):,} columns{kind}")
    if columns:
        say("\n" + _as_text(columns))
    if problems:
        say("\nfit would refuse these, unless they are in --drop:")
        say("\n".join(f"- {problem}" for problem in problems[:_SHOWN]))
    elif columns:
        say("\nfit would refuse none of these columns.")


def _describe(source: Source, frame: Frame, name: str, declared: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "column": name,
        "type": "refused",
        "missing": 0,
        "levels": None,
        "values": "",
        "problem": None,
    }
    try:
        cells = source.column(name)
        entry["missing"] = cells.null_count
        if name in frame.row_labels and not declared:
            return entry | {"type": "row labels", "values": "not a predictor"}
        column = read_predictor(Frame.of_column(name, cells), name, declared)
        if isinstance(column, Categories):
            levels = listing([quoted(label)[1:-1] for label in column.labels], 5)
            entry |= {
                "missing": int((column.codes < 0).sum()),
                "levels": len(column.labels),
                "values": levels,
            }
        else:
            check_finite(column, name)
            known = column[~np.isnan(column)]
            span = f"{known.min():.6g} to {known.max():.6g}" if len(known) else ""
            entry |= {"missing": len(column) - len(known), "values": span}
        if not entry["values"]:
            raise InputError(f"Column {quoted(name)} has no values at all.")
        entry["type"] = "categories" if isinstance(column, Categories) else "numbers"
    except InputError as error:
        entry["problem"] = WORDING.message(error)
    if not declared and (doubt := _doubt(frame, [name])):
        entry |= {"type": "refused", "problem": doubt}
    return entry


def _doubt(frame: Frame, names: list[str]) -> str | None:
    try:
        frame.refuse_doubts(names)
    except InputError as error:
        return WORDING.message(error)
    return None


def _problems(frame: Frame, columns: list[dict[str, Any]]) -> list[str]:
    """One message for all missing codes, one for all missing cells, and one for each other problem."""
    refused = {entry["column"]: entry["problem"] for entry in columns if entry["problem"]}
    problems = [_doubt(frame, [name for name in refused if name in frame.remarks.codes])]
    problems += [problem for name, problem in refused.items() if name not in frame.remarks.codes]
    if gaps := [
        quoted(entry["column"]) for entry in columns if entry["missing"] and entry["type"] != "row labels"
    ]:
        problems.append(f"Cells are missing in {listing(gaps)}. Set --missing drop or --missing impute.")
    return list(filter(None, problems))


def _as_text(columns: list[dict[str, Any]]) -> str:
    # Of a wide table, the columns that need a look come before the complete numbers.
    by_interest = sorted(
        range(len(columns)), key=lambda j: (columns[j]["type"] == "numbers", not columns[j]["missing"])
    )
    rows = [("column", "read as", "missing", "values")]
    for entry in (columns[j] for j in sorted(by_interest[:_SHOWN])):
        kind = f"{entry['levels']:,} categories" if entry["type"] == "categories" else entry["type"]
        rows.append((entry["column"], kind, f"{entry['missing']:,}", entry["values"]))
    first, second, third = (max(len(row[j]) for row in rows) for j in range(3))
    lines = [
        f"{name:{first}}  {kind:{second}}  {gaps:>{third}}  {values}".rstrip()
        for name, kind, gaps, values in rows
    ]
    if len(columns) > _SHOWN:
        lines.append(f"and {len(columns) - _SHOWN:,} more; --output writes them all")
    return "\n".join(lines)
