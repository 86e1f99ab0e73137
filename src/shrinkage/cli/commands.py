"""The commands and their help pages. Each hands its work to a module that is imported only then."""

import sys
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shrinkage import __version__
from shrinkage.cli.console import check_outputs, note, say
from shrinkage.cli.options import (
    PENALTY_NAMES,
    Choosing,
    Count,
    Folding,
    FrequencyWeights,
    Groups,
    Likelihood,
    Reading,
    Real,
    Roles,
    Seed,
    Shrinking,
    Text,
    Texts,
    given,
    option,
    split,
    with_groups,
)
from shrinkage.errors import InputError

if TYPE_CHECKING:
    from shrinkage.cli.job import Job

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_DATA_HELP = (
    "CSV or other text, Parquet, xlsx, Stata, SPSS, SAS, NetCDF, svmlight or .npy; - for standard input."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP, show_default=False)]
_output = partial(option, "Output")
_method = partial(option, "Method")
_column = partial(option, "Columns")
Table = Annotated[
    Path | None, _output("FILE", "Write the whole table as CSV, TSV or Parquet.", "--output", "-o")
]
AsJson = Annotated[bool, _output(None, "Print one JSON object instead of text.", "--json")]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shrinkage {__version__}")
        raise typer.Exit


@app.callback()
def shrinkage(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", metavar=" ", callback=_show_version)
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
    check_outputs(
        {"--save": save, "--report": report, "--output": output},
        _inputs(data, reading, columns, folding.folds, folding.groups, shrinking.edges),
    )

    job = _prepare(data, columns, likelihood, reading)
    from shrinkage.cli.fitting import Outputs, run

    run(job, shrinking, choosing, folding, Outputs(save, report, output, intervals, as_json, split(include)))


@app.command()
@with_groups
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --save wrote.")],
    data: Data,
    *,
    output: Annotated[
        Path | None, _output("FILE", "Write here, not to standard output.", "--output", "-o")
    ] = None,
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
    check_outputs(
        {"--output": output}, [model, data, reading.join, *_files(offset, exposure, weights, *split(keep))]
    )
    from shrinkage.cli.predicting import run

    roles = {"offset": offset, "exposure": exposure, "unseen": unseen}
    run(
        model, data, reading, output, kind=kind, keep=keep, times=times, level=level, weights=weights, **roles
    )


@app.command()
@with_groups
def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --save wrote.")],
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
    vectors = _files(*split(target), time, event, *columns.values())
    check_outputs({"--output": output, "--plot": plot}, [model, data, reading.join, *vectors])
    from shrinkage.cli.evaluating import Outputs, run

    options = given(level=level, block=block, missing=missing, unseen=unseen)
    response = given(target=target, time=time, event=event)
    run(model, data, reading, Outputs(output, plot, as_json), response, columns, times, **options)


@app.command()
@with_groups
def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --save wrote.")],
    *,
    to: Annotated[str, _output("FORM", "sql for a query, or table for the effects.")],
    output: Annotated[
        Path | None, _output("FILE", "Write here, not to standard output.", "--output", "-o")
    ] = None,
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


@app.command()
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
    check_outputs({"--output": output}, [data, reading.join])
    from shrinkage.cli.inspecting import run

    run(data, reading, categorical, output, as_json)


@app.command()
@with_groups
def compare(
    data: Data,
    *,
    columns: Roles,
    save: Annotated[Path | None, _output("FILE", "Save the model of the recommended method.")] = None,
    output: Table = None,
    as_json: AsJson = False,
    penalty: Annotated[Texts, _method("NAMES", f"Further methods, of {PENALTY_NAMES}.")] = None,
    rule: Annotated[
        Text, _method("NAME", "How each chooses lambda: min (default), 1se or paired-1se.")
    ] = None,
    inner_folds: Annotated[Count, _method("N", "The folds with which it does (5).")] = None,
    likelihood: Likelihood,
    folding: Folding,
    reading: Reading,
) -> None:
    """Compare least squares, ridge, lasso and elastic net by nested cross-validation.

    Examples:
      shrinkage compare examples/diabetes.csv --target progression
      shrinkage compare rain.csv -y rain --folds blocked --penalty mcp
    """
    check_outputs(
        {"--save": save, "--output": output}, _inputs(data, reading, columns, folding.folds, folding.groups)
    )
    from shrinkage.cli import inference
    from shrinkage.cli.job import fold_options

    penalties = [name.lower().replace("-", "_") for name in split(penalty)]
    options = given(penalties=penalties, rule=rule, inner_folds=inner_folds) | fold_options(folding)
    inference.compare(_prepare(data, columns, likelihood, reading), output, as_json, save, **options)


@app.command()
@with_groups
def debias(
    data: Data,
    *,
    columns: Roles,
    output: Table = None,
    as_json: AsJson = False,
    only: Annotated[Texts, _method("COLS", "The columns to test. By default all.", "--columns")] = None,
    level: Annotated[Real, _method("X", "The level of the intervals (0.95).")] = None,
    adjust: Annotated[Text, _method("NAME", "For multiple tests: holm (default) or bh.")] = None,
    errors: Annotated[Text, _method("NAME", "Standard errors: model, robust, cluster or serial.")] = None,
    groups: Annotated[Texts, _method("COLS", "The clusters of rows; two columns for two kinds.")] = None,
    conventional: Annotated[
        bool, _method("", "HC1 and CR1 errors, not the jackknife.", "--no-jackknife")
    ] = False,
    base: Annotated[Texts, _method("VAR=X", "A variable's base, such as area=C. Repeat it for more.")] = None,
    method: Annotated[Text, _method("NAME", "auto (default), classical or nodewise.")] = None,
    frequency_weights: FrequencyWeights = False,
    seed: Seed = None,
    likelihood: Likelihood,
    reading: Reading,
) -> None:
    """De-biased estimates with confidence intervals and p-values.

    Examples:
      shrinkage debias examples/diabetes.csv --target progression
      shrinkage debias genes.csv.gz -y yield --adjust bh -o tests.csv
      shrinkage debias panel.csv -y wage --columns union --categorical firm --groups firm,year
    """
    check_outputs({"--output": output}, _inputs(data, reading, columns, *split(groups)))
    from shrinkage.cli import inference

    job = _prepare(data, columns, likelihood, reading)
    options = given(level=level, adjust=adjust, errors=errors, method=method, seed=seed)
    options |= given(
        columns=job.source.find(only, strict=False) or None, groups=job.source.find(groups) or None
    )
    options |= {"frequency_weights": frequency_weights, "jackknife": not conventional}
    inference.debias(job, output, as_json, base or [], **options)


@app.command()
@with_groups
def discover(
    data: Data,
    *,
    columns: Roles,
    output: Table = None,
    as_json: AsJson = False,
    fdr: Annotated[Real, _method("X", "The share of discoveries that may be false (0.1).")] = None,
    max_size: Annotated[Count, _method("N", "The most variables in a group (25).")] = None,
    draws: Annotated[Count, _method("N", "How many models are sampled (1000 or more).")] = None,
    seed: Annotated[Count, _method("N", "Fixes the sample (0).")] = None,
    likelihood: Likelihood,
    reading: Reading,
) -> None:
    """Find columns, or small groups of correlated ones, at a false discovery rate.

    Examples:
      shrinkage discover examples/diabetes.csv --target progression
      shrinkage discover genes.csv -y ill --unpenalized age,sex -o found.csv
    """
    check_outputs({"--output": output}, _inputs(data, reading, columns))
    from shrinkage.cli import inference

    options = given(fdr=fdr, max_size=max_size, draws=draws, seed=seed)
    inference.discover(_prepare(data, columns, likelihood, reading), output, as_json, **options)


@app.command()
@with_groups
def stability(
    data: Data,
    *,
    columns: Roles,
    output: Table = None,
    as_json: AsJson = False,
    expected_false: Annotated[
        Real, _method("X", "The most noise columns to expect among the chosen (1).")
    ] = None,
    threshold: Annotated[Real, _method("X", "The share of halves that must select a column.")] = None,
    n_selected: Annotated[Count, _method("N", "The most columns that one half selects.")] = None,
    correlation: Annotated[Real, _method("X", "From which columns form a cluster (0.7).")] = None,
    pairs: Annotated[Count, option("Resampling", "N", "How often the rows are split in two (50).")] = None,
    block: Annotated[Count, option("Resampling", "N", "Consecutive rows that stay together.")] = None,
    groups: Groups = None,
    seed: Seed = None,
    likelihood: Likelihood,
    shrinking: Shrinking,
    reading: Reading,
) -> None:
    """Find the columns that are selected whichever half of the rows is used.

    Examples:
      shrinkage stability genes.csv.gz --target yield
      shrinkage stability rain.csv -y rain --block 5 -o frequencies.csv
    """
    check_outputs({"--output": output}, _inputs(data, reading, columns, groups, shrinking.edges))
    from shrinkage.cli import inference
    from shrinkage.cli.job import penalty_of

    job = _prepare(data, columns, likelihood, reading)
    bound = given(expected_false=expected_false, threshold=threshold, n_selected=n_selected)
    draws = given(pairs=pairs, block=block, groups=groups, seed=seed, correlation=correlation)
    inference.stability(job, output, as_json, **bound, **draws, **penalty_of(shrinking))


@app.command()
@with_groups
def explore(
    data: Annotated[Text, typer.Argument(metavar="DATA", help=f"{_DATA_HELP} With none, a lesson.")] = None,
    *,
    columns: Roles,
    output: Annotated[
        Path | None, _output("FILE", "The page; by default a temporary file.", "--output", "-o")
    ] = None,
    no_open: Annotated[bool, _output(None, "Do not open the browser.", "--no-open")] = False,
    resamples: Annotated[Count, option("Resampling", "N", "How many resamples to step through (20).")] = None,
    likelihood: Likelihood,
    shrinking: Shrinking,
    folding: Folding,
    reading: Reading,
) -> None:
    """Open an offline page on which to move lambda, switch penalty and re-sample.

    Examples:
      shrinkage explore
      shrinkage explore examples/diabetes.csv -y progression -o page.html
    """
    check_outputs(
        {"--output": output},
        _inputs(data, reading, columns, folding.folds, folding.groups, shrinking.edges),
        page="--output",
    )
    from shrinkage.cli.job import fold_options, penalty_of
    from shrinkage.reporting.explorer import explore

    options = given(
        output=output, resamples=resamples, show=not no_open and sys.stdout.isatty()
    ) | fold_options(folding)
    if data is not None:
        job = _prepare(data, columns, likelihood, reading)
        penalty = {} if shrinking == Shrinking() else penalty_of(shrinking)
        options |= {"X": job.X, "y": job.y, "title": job.source.title, "origin": job.source.origin}
        options |= job.options | penalty
    elif any(
        group != type(group)()
        for group in (columns, likelihood, shrinking, reading, replace(folding, seed=None))
    ):
        raise InputError(
            "These options need a file: shrinkage explore DATA --target COL. The lesson takes none."
        )
    say(str(explore(**options)))


def _prepare(data: str, columns: Roles, likelihood: Likelihood, reading: Reading) -> "Job":
    """The job, with a note on the columns that it leaves out unasked."""
    from shrinkage.cli.source import LABEL, Source, is_svmlight
    from shrinkage.tables.names import listing, quoted

    as_text = split(columns.categorical)
    if columns.formula is not None:
        from shrinkage.cli.job import formula_roles

        columns, categorical = formula_roles(columns)
        as_text += categorical
    if not (columns.target or columns.time):
        if not is_svmlight(data):
            raise InputError(
                "Name the column to predict with --target, or for survival with --time and --event."
            )
        columns = replace(columns, target=[LABEL])
    source = Source(data, reading, as_text)
    # Only now, since it brings Numba, which a large file's reader loads while Arrow parses.
    from shrinkage.cli.job import prepare

    job = prepare(source, columns, likelihood, reading)
    if job.source.labels is not None:
        return replace(job, y=job.source.labels)
    named = [value for field in astuple(columns) for value in (field if isinstance(field, list) else [field])]
    if columns.formula is None and (
        unused := job.source.row_labels([name for name in named if isinstance(name, str)])
    ):
        note(
            f"Not among the predictors: {listing(list(map(quoted, unused)))}, taken for labels of the rows. "
            "--numeric or --categorical makes one a predictor."
        )
    return job


def _inputs(data: Text, reading: Reading, columns: Roles, *others: Text) -> list[Text]:
    roles = (name for name in astuple(columns) if isinstance(name, str))
    return [data, reading.join, *_files(*split(columns.target), *roles, *others)]


def _files(*names: Text) -> list[str]:
    """Beside a .npy matrix, a vector is named by its own file."""
    return [name for name in names if name is not None and name.lower().endswith(".npy")]
