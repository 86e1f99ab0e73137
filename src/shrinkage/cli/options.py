"""Groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer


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
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {entry.name: entry.annotation for entry in flat}
    return run


Text = str | None
Texts = list[str] | None
Real = float | None
Count = int | None

_column = functools.partial(option, "Columns")
_model = functools.partial(option, "Model")
_penalty = functools.partial(option, "Penalty")
_folds = functools.partial(option, "Cross-validation")
_file = functools.partial(option, "Reading the file")
_solver = functools.partial(option, "Solver")


@dataclass(frozen=True)
class Columns:
    """Which column has which role."""

    target: Annotated[
        Texts, _column("COL", "The response; several give a multi-response fit.", "--target", "-y")
    ] = None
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
    start: Annotated[Text, _column("COL", "Survival: when each row starts to be at risk.")] = None
    strata: Annotated[Text, _column("COL", "Survival: groups with their own baseline hazard.")] = None


@dataclass(frozen=True)
class Likelihood:
    """The family and what every fit shares."""

    family: Annotated[
        Text,
        _model(
            "NAME",
            "gaussian, binomial, multinomial, poisson, negative_binomial, gamma, tweedie or cox. "
            "By default it follows from the target, and is stated.",
        ),
    ] = None
    theta: Annotated[Real, _model("X", "negative_binomial: fix theta instead of estimating it.")] = None
    power: Annotated[Real, _model("X", "tweedie: the variance power (default 1.5).")] = None
    ties: Annotated[Text, _model("RULE", "cox: efron (default) or breslow.")] = None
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

    penalty: Annotated[Text, _penalty("NAME", "lasso (default), ridge or elastic_net.")] = None
    l1_ratio: Annotated[Texts, _penalty("X", "The share that is not ridge.")] = None
    lower: Annotated[Real, _penalty("X", "A lower bound on every coefficient, such as 0.")] = None
    upper: Annotated[Real, _penalty("X", "An upper bound on every coefficient.")] = None


@dataclass(frozen=True)
class Folding:
    """How rows are held out."""

    folds: Annotated[Text, _folds("K|COL", "A number (default 10), or a column of fold labels.")] = None
    metric: Annotated[
        Text, _folds("NAME", "deviance (default), mse, mae, misclassification, auc, brier or concordance.")
    ] = None
    seed: Annotated[int, _folds("N", "Fixes the random folds (default 0).")] = 0


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_table`."""

    separator: Annotated[Text, _file("CHAR", "What separates fields. By default it is detected.")] = None
    decimal: Annotated[Text, _file("CHAR", "The decimal mark, . or , By default it is detected.")] = None
    encoding: Annotated[str, _file("NAME", "The text encoding (default utf-8).")] = "utf-8"
    sheet: Annotated[Text, _file("NAME", "The sheet of a spreadsheet.")] = None
    na: Annotated[Texts, _file("WORDS", "Words that mark a missing cell, in place of NA, NaN, NULL...")] = (
        None
    )
