"""The commands and their help pages. Each hands its work to a module that is imported only then."""

from pathlib import Path
from typing import Annotated

import typer

from shrinkage import __version__
from shrinkage.cli.console import check_outputs
from shrinkage.cli.options import (
    Columns,
    Folding,
    Likelihood,
    Reading,
    Shrinking,
    Text,
    Texts,
    option,
    with_groups,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_DATA_HELP = "CSV, TSV (also gzipped), Parquet or xlsx; - for standard input."
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)]
AsJson = Annotated[bool, option("Output", None, "Print one JSON object instead of text.", "--json")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shrinkage {__version__}")
        raise typer.Exit


@app.callback()
def shrinkage(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_show_version)
    ] = False,
) -> None:
    """Penalised regression, from a table to a cross-validated model and its predictions.

    Examples:
      shrinkage fit houses.csv --target price --save model.json
      shrinkage predict model.json new.csv --output predictions.csv
    """


@app.command()
@with_groups
def fit(
    data: Data,
    *,
    columns: Columns,
    save: Annotated[Path | None, option("Output", "FILE", "Save the chosen model as JSON.")] = None,
    as_json: AsJson = False,
    likelihood: Likelihood,
    shrinking: Shrinking,
    rule: Annotated[Text, option("Choosing lambda", "NAME", "1se (default) or min.")] = None,
    folding: Folding,
    reading: Reading,
) -> None:
    """Cross-validate a penalised model and print the chosen one.

    Examples:
      shrinkage fit examples/diabetes.csv --target progression
    """
    check_outputs({"--save": save}, [data])
    from shrinkage.cli import job

    work = job.prepare(data, columns, likelihood, reading)
    from shrinkage.cli.fitting import run

    run(work, job.penalty_options(shrinking), job.fold_options(folding), rule or "1se", save, as_json)


@app.command()
@with_groups
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --save wrote.")],
    data: Data,
    *,
    output: Annotated[
        Path | None, option("Output", "FILE", "Write here, not to standard output.", "--output", "-o")
    ] = None,
    kind: Annotated[str, option("Output", "NAME", "response (default), link or class.")] = "response",
    keep: Annotated[
        Texts, option("Output", "COLS", "Columns to copy beside the predictions, such as an id.")
    ] = None,
    times: Annotated[
        Texts, option("Output", "T1,T2", "Cox: add the chance of surviving beyond these times.")
    ] = None,
    offset: Annotated[Text, option("Columns", "COL", "The offset, if its column has a new name.")] = None,
    exposure: Annotated[Text, option("Columns", "COL", "The exposure, if its column has a new name.")] = None,
    unseen: Annotated[str, option("Columns", "HOW", "New categories: error (default) or ignore.")] = "error",
    reading: Reading,
) -> None:
    """Write a saved model's predictions for new rows as CSV. Columns are matched by name.

    Examples:
      shrinkage predict model.json new.csv --keep id --output predictions.csv
      shrinkage predict cox.json patients.csv --times 365,1825
    """
    check_outputs({"--output": output}, [model, data])
    from shrinkage.cli.predicting import run

    run(model, data, reading, output, kind, keep, times, offset=offset, exposure=exposure, unseen=unseen)
