"""The commands that read a file, fit a model to it, and apply that model."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from shrinkage.cli.console import check_outputs, inputs_of
from shrinkage.cli.options import (
    AsJson,
    Choosing,
    Count,
    Data,
    Folding,
    Likelihood,
    Reading,
    Real,
    Roles,
    Shrinking,
    Table,
    Text,
    Texts,
    given,
    option,
    split,
    with_groups,
)

_output = partial(option, "Output")
_method = partial(option, "Method")
_column = partial(option, "Columns")
Saved = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --save wrote.")]
Destination = Annotated[Path | None, _output("FILE", "Write here, not to standard output.", "--output", "-o")]


@with_groups
def fit(
    data: Data,
    *,
    columns: Roles,
    save: Annotated[Path | None, _output("FILE", "Save the chosen model as JSON.")] = None,
    report: Annotated[Path | None, _output("FILE", "Write an offline HTML report.")] = None,
    include: Annotated[
        Texts, _output("NAMES", "Add to the report: compare, debias, stability, discover.")
    ] = None,
    output: Table = None,
    intervals: Annotated[
        bool, _output(None, "Let the saved model give prediction intervals.", "--intervals")
    ] = False,
    as_json: AsJson = False,
    likelihood: Likelihood,
    shrinking: Shrinking,
    choosing: Choosing,
    folding: Folding,
    reading: Reading,
) -> None:
    """Cross-validate a penalised model and print the chosen one.

    Examples:
      shrinkage fit examples/diabetes.csv --target progression
      shrinkage fit cars.csv -y claims --exposure years --save model.json
      shrinkage fit pbc.csv --time days --event status --event-value 2
      shrinkage fit rain.csv -y rain --folds blocked --report rain.html
    """
    inputs = inputs_of(data, reading, columns, folding)
    check_outputs({"--save": save, "--report": report, "--output": output}, [*inputs, shrinking.edges])
    from shrinkage.cli.job import prepare

    job = prepare(data, columns, likelihood, reading)
    from shrinkage.cli.fitting import Outputs, run

    run(job, shrinking, choosing, folding, Outputs(save, report, output, intervals, as_json, split(include)))


@with_groups
def predict(
    model: Saved,
    data: Data,
    *,
    output: Destination = None,
    kind: Annotated[str, _output("NAME", "response (default), link or class.")] = "response",
    keep: Annotated[Texts, _output("COLS", "Columns to copy beside the predictions, such as an id.")] = None,
    level: Annotated[Real, _output("X", "Add intervals, such as 0.9; needs fit --intervals.")] = None,
    times: Annotated[Texts, _output("T1,T2", "cox: add the chance of surviving beyond these times.")] = None,
    offset: Annotated[Text, _column("COL", "The offset: another column, or a number.")] = None,
    exposure: Annotated[Text, _column("COL", "Another column, or a number: 1 gives rates.")] = None,
    weights: Annotated[Text, _column("COL", "For --level: another column, or a number.")] = None,
    unseen: Annotated[str, _column("HOW", "New categories: error (default) or ignore.")] = "error",
    reading: Reading,
) -> None:
    """Write a saved model's predictions as CSV. Columns are matched by name.

    Examples:
      shrinkage predict model.json new.csv --keep id -o predictions.csv
      shrinkage predict cox.json patients.csv --times 365,1825
    """
    check_outputs({"--output": output}, [model, *inputs_of(data, reading, offset, exposure, weights, keep)])
    from shrinkage.cli.predicting import run

    roles = {"offset": offset, "exposure": exposure, "weights": weights, "unseen": unseen}
    run(model, data, reading, output, kind=kind, keep=keep, times=times, level=level, **roles)


@with_groups
def evaluate(
    model: Saved,
    data: Data,
    *,
    output: Table = None,
    plot: Annotated[
        Path | None, _output("FILE", "Draw calibration and the like, as PNG, SVG or PDF.")
    ] = None,
    as_json: AsJson = False,
    times: Annotated[Texts, _method("T1,T2", "Survival: judge the risks by these times, or auto.")] = None,
    level: Annotated[Real, _method("X", "The level of the intervals (0.95).")] = None,
    groups: Annotated[Text, _method("COL", "Rows with the same label are not independent.")] = None,
    block: Annotated[Count, _method("N", "Nor are so many consecutive rows, or groups.")] = None,
    target: Annotated[Texts, _column("COL", "The response, if not as in training.", "--target", "-y")] = None,
    time: Annotated[Text, _column("COL", "Survival: the times, if not as in training.")] = None,
    event: Annotated[Text, _column("COL", "Survival: the events, coded as in training.")] = None,
    weights: Annotated[Text, _column("COL", "The weights: another column, or a number.")] = None,
    offset: Annotated[Text, _column("COL", "The offset: another column, or a number.")] = None,
    exposure: Annotated[Text, _column("COL", "The exposure: another column, or a number.")] = None,
    missing: Annotated[Text, _column("HOW", "Incomplete rows: error (default) or drop.")] = None,
    unseen: Annotated[Text, _column("HOW", "New categories: error (default) or ignore.")] = None,
    reading: Reading,
) -> None:
    """Score a saved model on new rows, with intervals and beside the null model.

    Examples:
      shrinkage evaluate model.json new.csv --plot checks.png
      shrinkage evaluate cox.json patients.csv --times 365,1825
    """
    columns = given(groups=groups, weights=weights, offset=offset, exposure=exposure)
    inputs = inputs_of(data, reading, target, time, event, *columns.values())
    check_outputs({"--output": output, "--plot": plot}, [model, *inputs])
    from shrinkage.cli.evaluating import Outputs, run

    options = given(level=level, block=block, missing=missing, unseen=unseen)
    response = given(target=target, time=time, event=event)
    run(model, data, reading, Outputs(output, plot, as_json), response, columns, times, **options)


@with_groups
def export(
    model: Saved,
    *,
    to: Annotated[str, _output("FORM", "sql for a query, or table for the effects.")],
    output: Destination = None,
    base: Annotated[
        Texts, option("Table", "VAR=X", "A variable's base, such as area=C. Repeat it for more.")
    ] = None,
    table: Annotated[Text, option("SQL", "NAME", "The table to score (data).")] = None,
    dialect: Annotated[Text, option("SQL", "NAME", "duckdb (default), sqlite, postgres and others.")] = None,
    keep: Annotated[Texts, option("SQL", "COLS", "Columns to give beside the predictions (all).")] = None,
    offset: Annotated[Text, option("SQL", "COL", "The offset: another column, or a number.")] = None,
    exposure: Annotated[Text, option("SQL", "COL", "Another column, or a number: 1 gives rates.")] = None,
    unseen: Annotated[
        Text, option("SQL", "HOW", "New categories: error (NULL, the default) or ignore.")
    ] = None,
) -> None:
    """Write a saved model as SQL, or as a table of effects and ratios.

    Examples:
      shrinkage export model.json --to table -o rating.csv
      shrinkage export model.json --to sql --table policies --dialect postgres
    """
    check_outputs({"--output": output}, [model])
    from shrinkage.cli.exporting import run

    roles = {"offset": offset, "exposure": exposure, "unseen": unseen}
    run(model, to, output, base, keep, table=table, dialect=dialect, **roles)


@with_groups
def inspect(
    data: Data,
    *,
    categorical: Annotated[Texts, _column("COLS", "Columns whose numbers are codes for categories.")] = None,
    output: Table = None,
    as_json: AsJson = False,
    reading: Reading,
) -> None:
    """Show how each column of a file is read, and all that fit would refuse.

    Examples:
      shrinkage inspect examples/diabetes.csv
      shrinkage inspect survey.sav --na=-99 -o columns.csv
    """
    check_outputs({"--output": output}, inputs_of(data, reading))
    from shrinkage.cli.inspecting import run

    run(data, reading, categorical, output, as_json)


COMMANDS = fit, predict, evaluate, export, inspect
