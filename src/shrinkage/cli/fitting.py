"""`shrinkage fit`: choose a lambda, then print and save its model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shrinkage.api import fit
from shrinkage.cli.console import note, say, say_json
from shrinkage.cli.job import Job
from shrinkage.cli.options import Choosing, Folding, Shrinking, given, numbers
from shrinkage.cli.penalty import penalty_of
from shrinkage.errors import InputError
from shrinkage.models.model import Model
from shrinkage.tables.names import listing, quoted, unknown
from shrinkage.tuning.api import cross_validate
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.result import CrossValidation

_FORMS = ("l1_norm", "l2_norm", "fraction", "df", "l1", "l2")


@dataclass(frozen=True)
class Outputs:
    """What the user wants of a fit."""

    save: Path | None
    report: Path | None
    coefficients: Path | None
    intervals: bool
    as_json: bool
    include: list[str]


def run(job: Job, shrinking: Shrinking, choosing: Choosing, folding: Folding, outputs: Outputs) -> None:
    """Fit, write the files that were asked for, and print the result."""
    grid = given(
        lambdas=numbers(choosing.lambdas, "--lambdas") or None,
        n_lambdas=choosing.n_lambdas,
        lambda_min_ratio=choosing.lambda_min_ratio,
        max_nonzero=choosing.max_nonzero,
        stop_early=choosing.stop_early,
    )
    held, rule, cv = folding.options(), choosing.rule, None
    form = given(**{name: getattr(choosing, name) for name in _FORMS})
    ways = given(**{"lambda": choosing.lambda_}, criterion=choosing.criterion) | form
    if choosing.frequency_weights and choosing.criterion is None:
        raise InputError("--frequency-weights matters only to --criterion. Leave it out.")
    if outputs.include and outputs.report is None:
        raise InputError("--include adds to a report. Name its file with --report.")
    if choosing.lambda_ is not None and grid:
        raise InputError(f"--lambda needs no grid. Leave out `{next(iter(grid))}`.")
    if ways:
        wanted = given(rule=choosing.rule, report=outputs.report, intervals=outputs.intervals or None)
        _refuse_conflicts(list(ways), [*wanted, *(held.keys() - {"seed"})])
        model = _without_folds(job, shrinking, choosing, grid, form)
    else:
        if rule is not None and rule not in RULES:
            raise unknown(rule, RULES, "rule")
        penalty = penalty_of(shrinking, searched=True)
        cv = cross_validate(job.X, job.y, relax=choosing.relax, **job.options, **penalty, **held, **grid)
        rule = rule or cv.default_rule
        model = cv.model(rule, intervals=outputs.intervals)
    unasked = () if "formula" in job.options else model.training.variables.names
    if counters := [quoted(name) for name in job.source.row_counters() if name in unasked]:
        note(f"Column {listing(counters)} only numbers the rows, but is a predictor; --drop leaves it out.")
    # The report first, so that nothing is written if one of its analyses refuses the data.
    if cv is not None and outputs.report is not None:
        cv.report(
            outputs.report,
            rule=choosing.rule,
            title=job.source.title,
            include=outputs.include,
            origin=job.source.origin,
        )
    if outputs.save is not None:
        model.save(outputs.save)
    if outputs.coefficients is not None:
        _write_coefficients(model, outputs.coefficients)
    if outputs.as_json:
        say_json(_describe(model, cv, rule or choosing.criterion or next(iter(ways))))
    else:
        say(_text(model, cv, rule or choosing.criterion))


def _refuse_conflicts(ways: list[str], needing_folds: list[str]) -> None:
    if len(ways) > 1 and set(ways) != {"l1", "l2"}:
        raise InputError(f"`{ways[0]}` and `{ways[1]}` both choose lambda. Give one of them.")
    if needing_folds:
        raise InputError(
            f"`{needing_folds[0]}` needs cross-validation, which `{ways[0]}` replaces. Leave one out."
        )


def _without_folds(
    job: Job, shrinking: Shrinking, choosing: Choosing, grid: dict[str, Any], form: dict[str, float]
) -> Model:
    if choosing.lambda_ is not None:
        grid = {"lambdas": [choosing.lambda_]}
    options = job.options | penalty_of(shrinking) | grid
    if shrinking.penalty is None and form.keys() & {"l2_norm", "df"}:
        options |= penalty_of(replace(shrinking, penalty="ridge"))
    path = fit(job.X, job.y, relax=choosing.relax, **options)
    if choosing.criterion is not None:
        return path.select(choosing.criterion.lower(), frequency_weights=choosing.frequency_weights)
    return path.at(**form) if form else path[0]


def _text(model: Model, cv: CrossValidation | None, rule: str | None) -> str:
    chosen = ("" if rule is None else f"Chosen by {rule}: ") + model.summary()
    if cv is None:
        return chosen
    parts = [cv.summary(), chosen]
    best, variables = cv.model("min"), model.training.variables
    kept = {own.variable.name for own in variables.fitted(model.coef)}
    more = [variables.names[j] for j in variables.sources[best.by_size]]
    more += [own.variable.name for own in variables.fitted(best.coef)]
    if names := [name for name in dict.fromkeys(more) if name not in kept]:
        parts.append(f"--rule min also keeps {listing(names, 10)}.")
    return "\n\n".join(parts)


def _describe(model: Model, cv: CrossValidation | None, rule: str) -> dict[str, Any]:
    names, training = model.feature_names, model.training
    result = {
        "family": model.family.name,
        "penalty": model.penalty.name,
        "rule": rule,
        "lambda": model.lambda_,
        "lambda_min": None if cv is None else cv.lambda_min,
        "lambda_1se": None if cv is None else cv.lambda_1se,
        "l1_ratio": model.penalty.mixing,
        "blend": model.blend,
        "converged": model.converged,
        "kkt": model.kkt,
        "n_rows": training.n_rows,
        "n_dropped": training.n_dropped,
        "n_nonzero": len(model.selected),
        "variables": [own.variable.name for own in training.variables.fitted(model.coef)],
        **given(
            n_lagged=training.n_lagged or None,
            classes=model.classes,
            positive_class=model.positive_class,
            outputs=model.output_names if model.coef.ndim == 2 else None,
            **model.family.parameters,
        ),
        "intercept": model.intercept,
        "coefficients": dict(zip(names, model.coef.tolist(), strict=True)),
        "per_sd": dict(zip(names, (model.coef.T * training.deviations).T.tolist(), strict=True)),
    }
    if cv is not None:
        result["cross_validation"] = {
            "scheme": cv.scheme,
            "metric": cv.metric,
            "note": cv.note(),
            "stop_reason": cv.stop_reason,
        } | {
            name: {
                "lambda": cv.lambdas[i],
                "mean": cv.mean[i],
                "se": cv.se[i],
                "n_nonzero": cv.path.n_nonzero[i],
            }
            for name, i in zip(RULES, map(cv.index, RULES), strict=True)
        }
    return result


def _write_coefficients(model: Model, path: Path) -> None:
    import pandas

    from shrinkage.tables.exporting import write_table

    table = model.to_frame()
    if model.family.has_intercept:
        first = {"feature": "(intercept)", "coefficient": np.atleast_1d(model.intercept)}
        if model.coef.ndim == 2:
            first[table.columns[1]] = list(model.output_names)
        first |= given(**{"class": model.positive_class})
        table = pandas.concat([pandas.DataFrame(first), table])[table.columns]
    write_table(table, path)
