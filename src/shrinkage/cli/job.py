"""From the options of a command to the arguments of the library."""

from dataclasses import astuple, dataclass, replace
from typing import Any

from shrinkage.cli.console import note
from shrinkage.cli.options import Likelihood, Reading, Roles, given, split
from shrinkage.cli.source import LABEL, Source
from shrinkage.errors import InputError
from shrinkage.tables.names import listing, quoted
from shrinkage.tables.text import as_label


@dataclass(frozen=True)
class Job:
    """The data, the response, and the options that `fit` and its relatives share."""

    source: Source
    y: Any
    options: dict[str, Any]

    @property
    def X(self) -> Any:
        """A table, or the path of a file that is read in chunks."""
        return self.source.data


def prepare(data: str, columns: Roles, likelihood: Likelihood, reading: Reading) -> Job:
    """Read the file, and settle the response and the family."""
    as_text = split(columns.categorical)
    if columns.formula is not None:
        columns, categorical = _formula_roles(columns)
        as_text += categorical
    source = Source(data, reading, as_text)
    if not (columns.target or columns.time):
        if source.labels is None:
            raise InputError(
                "Name the column to predict with --target, or for survival with --time and --event."
            )
        columns = replace(columns, target=[LABEL])
    # Only now, since it brings Numba, which a large file's reader loads while Arrow parses.
    from shrinkage.cli.family import family_and_response

    family, y = family_and_response(source, columns, likelihood)
    options = given(
        family=family,
        drop=source.find(columns.drop) or None,
        categorical=source.find(columns.categorical) or None,
        unpenalized=source.find(columns.unpenalized, strict=False) or None,
        interactions=columns.interactions or split(columns.interact) or None,
        smooth=columns.smooth or None,
        formula=columns.formula,
        missing=columns.missing,
        weights=columns.weights,
        offset=columns.offset,
        exposure=columns.exposure,
        standardize=False if likelihood.no_standardize else None,
        intercept=False if likelihood.no_intercept else None,
        tol=likelihood.tol,
        max_iter=likelihood.max_iter,
        solver=likelihood.solver,
        threads=likelihood.threads,
        memory=reading.memory if source.is_stored else None,
    )
    if columns.formula is None:
        _note_row_labels(source, columns)
    return Job(source, y if source.labels is None else source.labels, options)


def _formula_roles(columns: Roles) -> tuple[Roles, list[str]]:
    """The roles with the left side of --formula among them, and the columns that it reads as categories."""
    from shrinkage.families.cox import Survival
    from shrinkage.problem.formula import FormulaText

    formula = FormulaText(columns.formula)
    if (y := formula.response()) is None:
        return columns, formula.categorical
    roles: dict[str, Any] = {"target": [y] if isinstance(y, str) else y}
    if isinstance(y, Survival):
        roles = {role: as_label(value) for role, value in vars(y).items() if value is not None}
    for role in ("target", "time", *roles):
        if getattr(columns, role) not in (None, [], roles.get(role)):
            raise InputError(f"--formula names the response, and so does `{role}`. Leave one out.")
    return replace(columns, **roles), formula.categorical


def _note_row_labels(source: Source, columns: Roles) -> None:
    """Say which columns are left out unasked."""
    named = [value for field in astuple(columns) for value in (field if isinstance(field, list) else [field])]
    if unused := source.row_labels([name for name in named if isinstance(name, str)]):
        note(
            f"Not among the predictors: {listing(list(map(quoted, unused)))}, taken for labels of the rows. "
            "--numeric or --categorical makes one a predictor."
        )
