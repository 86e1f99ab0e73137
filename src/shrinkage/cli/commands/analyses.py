"""The commands that analyse a table without choosing one model for it."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from shrinkage.cli.console import check_outputs, inputs_of
from shrinkage.cli.options import (
    DATA_HELP,
    PENALTY_NAMES,
    AsJson,
    Count,
    Data,
    Folding,
    FrequencyWeights,
    Groups,
    Likelihood,
    Reading,
    Real,
    Roles,
    Seed,
    Shrinking,
    Table,
    Text,
    Texts,
    given,
    option,
    split,
    with_groups,
)
from shrinkage.errors import InputError

_output = partial(option, "Output")
_method = partial(option, "Method")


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
    check_outputs({"--save": save, "--output": output}, inputs_of(data, reading, columns, folding))
    from shrinkage.cli import inference
    from shrinkage.cli.job import prepare

    penalties = [name.lower().replace("-", "_") for name in split(penalty)]
    options = given(penalties=penalties, rule=rule, inner_folds=inner_folds) | folding.options()
    inference.compare(prepare(data, columns, likelihood, reading), output, as_json, save, **options)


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
    check_outputs({"--output": output}, inputs_of(data, reading, columns, groups))
    from shrinkage.cli import inference
    from shrinkage.cli.job import prepare

    job = prepare(data, columns, likelihood, reading)
    options = given(level=level, adjust=adjust, errors=errors, method=method, seed=seed)
    options |= given(
        columns=job.source.find(only, strict=False) or None, groups=job.source.find(groups) or None
    )
    options |= {"frequency_weights": frequency_weights, "jackknife": not conventional}
    inference.debias(job, output, as_json, base, **options)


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
    check_outputs({"--output": output}, inputs_of(data, reading, columns))
    from shrinkage.cli import inference
    from shrinkage.cli.job import prepare

    options = given(fdr=fdr, max_size=max_size, draws=draws, seed=seed)
    inference.discover(prepare(data, columns, likelihood, reading), output, as_json, **options)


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
    check_outputs({"--output": output}, [*inputs_of(data, reading, columns, groups), shrinking.edges])
    from shrinkage.cli import inference
    from shrinkage.cli.job import prepare

    job = prepare(data, columns, likelihood, reading)
    bound = given(expected_false=expected_false, threshold=threshold, n_selected=n_selected)
    draws = given(pairs=pairs, block=block, groups=groups, seed=seed, correlation=correlation)
    inference.stability(job, output, as_json, shrinking, **bound, **draws)


@with_groups
def explore(
    data: Annotated[Text, typer.Argument(metavar="DATA", help=f"{DATA_HELP} With none, a lesson.")] = None,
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
    inputs = inputs_of(data, reading, columns, folding)
    check_outputs({"--output": output}, [*inputs, shrinking.edges], page="--output")
    groups = (columns, likelihood, shrinking, reading, replace(folding, seed=None))
    if data is None and any(group != type(group)() for group in groups):
        raise InputError(
            "These options need a file: shrinkage explore DATA --target COL. The lesson takes none."
        )
    from shrinkage.cli import inference
    from shrinkage.cli.job import prepare

    job = None if data is None else prepare(data, columns, likelihood, reading)
    options = given(output=output, resamples=resamples, show=not no_open and sys.stdout.isatty())
    inference.explore(job, shrinking, **options, **folding.options())


COMMANDS = compare, debias, discover, stability, explore
