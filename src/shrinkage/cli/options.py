"""The options that several commands share, and how their text is read."""

import csv
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from shrinkage.errors import InputError
from shrinkage.tables.names import unknown
from shrinkage.tables.text import number

KNOWN: set[str] = set()  # the options of all commands
# The settings of families and penalties whose options have another name.
_SETTINGS = {
    ("family", "level"): "--quantile",
    ("penalty", "power"): "--adaptive-power",
    ("penalty", "groups"): "--together",
}


def option(panel: str, metavar: str | None, description: str, *spellings: str) -> Any:
    """One option, in a panel of the help page."""
    return typer.Option(
        *spellings, help=description, metavar=metavar or " ", rich_help_panel=panel, show_default=False
    )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and hand the command the dataclass."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: entry.annotation for name, entry in own.items() if dataclasses.is_dataclass(entry.annotation)
    }

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )
        command(**values)

    flat = [
        entry.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for entry in (inspect.signature(groups[name]).parameters.values() if name in groups else [own[name]])
    ]
    KNOWN.update("--" + entry.name.strip("_").replace("_", "-") for entry in flat)
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {entry.name: entry.annotation for entry in flat}
    return run


def split(values: Iterable[str] | None) -> list[str]:
    """The items of an option that is repeated or separated by commas. Quotes protect a comma."""
    rows = csv.reader((" ".join(value.splitlines()) for value in values or ()), skipinitialspace=True)
    return [item for row in rows for item in row if item]


def numbers(values: Iterable[str] | None, option: str) -> list[float]:
    """The items of an option as numbers."""
    try:
        return [float(item) for item in split(values)]
    except ValueError:
        raise InputError(f"{option} takes numbers, such as 0.5, not {','.join(values or ())!r}.") from None


def number_or_text(text: str) -> float | str:
    """What was typed, as a number if it is one."""
    return text if (value := number(text)) is None else value


def bases_of(items: Iterable[str] | None) -> dict[str, float | str]:
    """The values of `--base`. A level that is spelled as a number is found by its value."""
    bases = {}
    for name, equals, text in (item.partition("=") for item in items or ()):
        if not equals:
            raise InputError(f"--base takes a variable and its base, such as area=C, not '{name}'.")
        bases[name] = number_or_text(text)
    return bases


def built(kind: str, registry: dict[str, Any], name: str, settings: dict[str, Any]) -> Any:
    """A family or penalty from its name and those of its settings that were given as options."""
    chosen = registry.get(name.lower().replace("-", "_"))
    if chosen is None:
        raise unknown(name, registry, kind)
    for setting in settings.keys() - {field.name for field in dataclasses.fields(chosen)}:
        option = _SETTINGS.get((kind, setting), f"`{setting}`")
        raise InputError(
            f"The {chosen.name} {kind} takes no {option}. Leave that out, or choose another `{kind}`."
        )
    return chosen(**settings)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set; the library's defaults stand for the rest."""
    return {name: value for name, value in options.items() if value is not None}


Text = str | None
Texts = list[str] | None
Real = float | None
Count = int | None

_column = functools.partial(option, "Columns")
_model = functools.partial(option, "Model")
_penalty = functools.partial(option, "Penalty")
_folds = functools.partial(option, "Resampling")
_file = functools.partial(option, "Reading the file")
_solver = functools.partial(option, "Solver")
_choice = functools.partial(option, "Choosing lambda")

DATA_HELP = (
    "CSV or other text, Parquet, xlsx, Stata, SPSS, SAS, NetCDF, svmlight or .npy; - for standard input."
)
Data = Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP, show_default=False)]
Table = Annotated[
    Path | None, option("Output", "FILE", "Write the whole table as CSV, TSV or Parquet.", "--output", "-o")
]
AsJson = Annotated[bool, option("Output", None, "Print one JSON object instead of text.", "--json")]
PENALTY_NAMES = "lasso, ridge, elastic_net, scad, mcp, adaptive_lasso, group_lasso, graph_net or l0"
Groups = Annotated[Text, _folds("COL", "Rows with the same label stay together.")]
Seed = Annotated[Count, _folds("N", "Fixes every random draw (0).")]
FrequencyWeights = Annotated[
    bool, _column(None, "A row of weight w stands for w rows.", "--frequency-weights")
]


@dataclass(frozen=True)
class Roles:
    """Which column has which role."""

    target: Annotated[
        Texts, _column("COL", "The response; several give a multi-response fit.", "--target", "-y")
    ] = None
    formula: Annotated[
        Text, _column("TEXT", "The terms, as in 'cost ~ s(age) + steps(band) + log(value)'.")
    ] = None
    smooth: Annotated[bool, _column(None, "Fit a curve for every numeric column.", "--smooth")] = False
    drop: Annotated[Texts, _column("COLS", "Columns to leave out: a,b or 'prefix_*'.")] = None
    categorical: Annotated[Texts, _column("COLS", "Columns whose numbers are codes for categories.")] = None
    unpenalized: Annotated[Texts, _column("COLS", "Columns that stay in every model, unshrunk.")] = None
    interactions: Annotated[
        bool, _column(None, "Add the products of all pairs of columns.", "--interactions")
    ] = False
    interact: Annotated[Texts, _column("A:B", "Add the products of these pairs only.")] = None
    missing: Annotated[str, _column("HOW", "Missing cells: error (default), drop their rows, or impute.")] = (
        "error"
    )
    weights: Annotated[Text, _column("COL", "Row weights.")] = None
    offset: Annotated[Text, _column("COL", "Added to the linear predictor.")] = None
    exposure: Annotated[Text, _column("COL", "Time or size at risk; its log is the offset.")] = None
    time: Annotated[Text, _column("COL", "Survival: when each row ends. --target does the same.")] = None
    event: Annotated[Text, _column("COL", "Survival: whether it ended by an event.")] = None
    event_value: Annotated[Text, _column("VALUE", "The value that marks an event, if not 1 or true.")] = None
    censored_value: Annotated[Text, _column("VALUE", "fine_gray: the value that marks censoring (0).")] = None
    start: Annotated[Text, _column("COL", "Survival: when each row starts to be at risk.")] = None
    strata: Annotated[Text, _column("COL", "Survival: groups with their own baseline hazard.")] = None


@dataclass(frozen=True)
class Likelihood:
    """The family and what every fit shares."""

    family: Annotated[
        Text,
        _model(
            "NAME",
            "gaussian, huber, quantile, binomial, multinomial, ordinal, poisson, negative_binomial, gamma, "
            "tweedie, cox or fine_gray. By default it follows from the target, and is stated.",
        ),
    ] = None
    positive: Annotated[Text, _model("LABEL", "binomial: the class whose probability is modelled.")] = None
    link: Annotated[Text, _model("NAME", "binomial: logit (default), probit or cloglog.")] = None
    delta: Annotated[Real, _model("X", "huber: the residual beyond which the loss is linear.")] = None
    quantile: Annotated[Texts, _model("X,Y", "quantile: its level (0.5), or several.")] = None
    bandwidth: Annotated[Real, _model("X", "quantile: how far from 0 the loss is rounded.")] = None
    classes: Annotated[Texts, _model("A,B,C", "ordinal: the labels from lowest to highest.")] = None
    theta: Annotated[Real, _model("X", "negative_binomial: fix theta instead of estimating it.")] = None
    power: Annotated[Real, _model("X", "tweedie: the variance power (default 1.5).")] = None
    ties: Annotated[Text, _model("RULE", "cox, fine_gray: efron (default) or breslow.")] = None
    grouped: Annotated[
        bool, _model(None, "multinomial: a column enters for all classes at once.", "--grouped")
    ] = False
    no_standardize: Annotated[
        bool, _model(None, "Penalise coefficients in their own units.", "--no-standardize")
    ] = False
    no_intercept: Annotated[bool, _model(None, "Fit no intercept.", "--no-intercept")] = False
    tol: Annotated[Real, _solver("X", "The largest certificate that counts as converged (1e-4).")] = None
    max_iter: Annotated[Count, _solver("N", "A cap on the iterations at each lambda.")] = None
    solver: Annotated[Text, _solver("NAME", "auto (default), cd, fista or admm.")] = None
    threads: Annotated[Count, _solver("N", "The most cores to use.")] = None


@dataclass(frozen=True)
class Shrinking:
    """The penalty."""

    penalty: Annotated[Text, _penalty("NAME", f"{PENALTY_NAMES}. By default the lasso.")] = None
    l1_ratio: Annotated[
        Texts, _penalty("X", "The share that is not ridge; of several, the best is chosen.")
    ] = None
    gamma: Annotated[Real, _penalty("X", "scad, mcp: where shrinkage ends (3.7, 3).")] = None
    together: Annotated[Texts, _penalty("COLS", "group_lasso: one group; repeat it for more.")] = None
    within: Annotated[Real, _penalty("X", "group_lasso: the share that is a plain lasso (0).")] = None
    edges: Annotated[Text, _penalty("FILE", "graph_net: a table whose two columns name neighbours.")] = None
    adaptive_power: Annotated[Real, _penalty("X", "adaptive_lasso: the power of the weights (1).")] = None
    first_lambda: Annotated[Real, _penalty("X", "adaptive_lasso: the lambda of the first stage.")] = None
    factor: Annotated[Texts, _penalty("COL=X", "Multiply one column's penalty.")] = None
    lower: Annotated[Texts, _penalty("[COL=]X", "A lower bound on coefficients, such as 0.")] = None
    upper: Annotated[Texts, _penalty("[COL=]X", "An upper bound on coefficients.")] = None


@dataclass(frozen=True)
class Choosing:
    """How lambda is chosen."""

    rule: Annotated[
        Text,
        _choice(
            "NAME",
            "1se, paired-1se or min. By default 1se, unless chance explains its gain, or it keeps nothing despite "
            "a clear one.",
        ),
    ] = None
    criterion: Annotated[Text, _choice("NAME", "Without folds: aic, aicc, bic, ebic, gcv or loo.")] = None
    lambda_: Annotated[Real, _choice("X", "Fit at exactly this lambda.", "--lambda")] = None
    l1_norm: Annotated[Real, _choice("X", "lasso: a bound on the sum of |coefficients|.")] = None
    l2_norm: Annotated[Real, _choice("X", "ridge: a bound on their Euclidean norm.")] = None
    fraction: Annotated[Real, _choice("X", "That bound as a share of the unpenalised norm.")] = None
    df: Annotated[Real, _choice("X", "ridge: the effective degrees of freedom.")] = None
    l1: Annotated[Real, _choice("X", "The textbook form RSS + l1 sum|b| + l2 sum b^2.")] = None
    l2: Annotated[Real, _choice("X", "See --l1.")] = None
    lambdas: Annotated[Texts, _choice("X,Y", "The grid to choose from.")] = None
    n_lambdas: Annotated[Count, _choice("N", "The length of the automatic grid (100).")] = None
    lambda_min_ratio: Annotated[Real, _choice("X", "Its smallest lambda as a share of its largest.")] = None
    max_nonzero: Annotated[Count, _choice("N", "End it before a model has more columns than this.")] = None
    stop_early: Annotated[
        bool | None,
        _choice(None, "End it once smaller lambdas gain nothing (default).", "--stop-early/--no-stop-early"),
    ] = None
    relax: Annotated[
        bool, _choice(None, "Undo some shrinkage; cross-validation says how much.", "--relax")
    ] = False
    frequency_weights: FrequencyWeights = False


@dataclass(frozen=True)
class Folding:
    """How rows are held out."""

    folds: Annotated[
        Text,
        _folds(
            "HOW", "A number (10), a share to hold out once (0.2), blocked, forward, or a column of labels."
        ),
    ] = None
    groups: Groups = None
    n_folds: Annotated[Count, _folds("N", "The number of blocked or forward folds (10).")] = None
    gap: Annotated[Count, _folds("N", "Rows or groups left out next to a held-out block.")] = None
    repeats: Annotated[Count, _folds("N", "Draw the random folds this many times.")] = None
    metric: Annotated[
        Text,
        _folds(
            "NAME", "deviance (default), mse, mae, misclassification, auc, brier, concordance, pinball..."
        ),
    ] = None
    seed: Seed = None

    def options(self) -> dict[str, Any]:
        """As options of `cross_validate`."""
        options = given(**vars(self))
        if re.fullmatch(r"-?[0-9]{1,18}", self.folds or ""):
            options["folds"] = int(options["folds"])
        elif re.fullmatch(r"0?\.[0-9]+", self.folds or ""):
            options["folds"] = float(options["folds"])
        return options


@dataclass(frozen=True)
class Reading:
    """How the file is read."""

    separator: Annotated[
        Text, _file("CHAR", "What separates fields; also tab or space. By default it is detected.")
    ] = None
    decimal: Annotated[Text, _file("CHAR", "The decimal mark, '.' or ','. By default it is detected.")] = None
    encoding: Annotated[Text, _file("NAME", "The encoding, if not UTF-8, UTF-16 or Windows-1252.")] = None
    header: Annotated[
        bool | None,
        _file(None, "Whether the first row holds names. If not, they are V1, V2...", "--header/--no-header"),
    ] = None
    transpose: Annotated[bool, _file(None, "Each row is a variable, such as a gene.", "--transpose")] = False
    sheet: Annotated[Text, _file("NAME", "The sheet of a spreadsheet.")] = None
    na: Annotated[
        Texts, _file("WORDS", "What marks a missing cell: -999, age=99, or words in place of NA, NULL...")
    ] = None
    numeric: Annotated[Texts, _file("COLS", "Plain numbers, though they look like codes or row labels.")] = (
        None
    )
    join: Annotated[Text, _file("FILE", "A second table, which holds the response or other roles.")] = None
    key: Annotated[
        Text, _file("COL", "The column that matches their rows, or A=B. By default the first.")
    ] = None
    memory: Annotated[Text, _file("SIZE", "Stream Parquet or .npy that exceeds this, such as 2GB.")] = None
