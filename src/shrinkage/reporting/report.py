"""The one-file report of a cross-validation. It holds summaries only, never a row of the data."""

import pathlib
from typing import Any

import numpy as np

from shrinkage.models.evaluation.result import Evaluation
from shrinkage.reporting import methods
from shrinkage.reporting.analyses import included_sections
from shrinkage.reporting.blocks import Table
from shrinkage.reporting.chosen import model_section
from shrinkage.reporting.facts import data_facts, fit_facts
from shrinkage.reporting.outcome import outcome_paragraph, response_name
from shrinkage.reporting.page import page_path, write_page
from shrinkage.reporting.panel import Method, is_null, null_score, panel_data
from shrinkage.reporting.performance import finding, performance_section
from shrinkage.reporting.recipe import recipe_of_rule
from shrinkage.reporting.style import capitalized, counted, metric_name, number
from shrinkage.reporting.traces import variables_kept
from shrinkage.tables.conventions import Origin
from shrinkage.tuning.curve import NULL_RULE
from shrinkage.tuning.result import CrossValidation

# Judging holds each row's prediction, which a larger stream's memory budget did not allow for.
_MOST_STREAMED = 1_000_000


def write_report(
    cv: CrossValidation,
    path: Any,
    rule: str | None = None,
    title: str | None = None,
    *,
    include: Any = (),
    times: Any = "auto",
    nested: bool = False,
    origin: Origin | None = None,
) -> pathlib.Path:
    """Write one offline HTML file: what was modelled, how well it predicts, its effects, and how to repeat it.

    Parameters
    ----------
    path : str or path
        The file to write, ending in .html.
    rule : {"1se", "paired-1se", "min"}, optional
        Which model the report is about; by default `cv.default_rule`.
    title : str, optional
        The heading; by default the method and the response.
    include : sequence of str or results
        Further sections. "compare", "debias", "stability" and "discover" are run on the data and options of
        `cv`. For other options give their results instead; that of `model.evaluate` is taken too.
    times, nested
        As for `cv.evaluate`. By default survival is judged at a round time near the median follow-up.
    origin : optional
        For the command line, which reads the file itself: what the page's calls name as their data.

    Returns
    -------
    pathlib.Path
    """
    path = page_path(path)
    problem, model, chosen = cv.path.require_problem("A report"), cv.model(rule), rule or cv.default_rule
    sections, evaluation = [model_section(model), *included_sections(cv, include)], None
    if problem.design.holds_response or problem.design.n_rows <= _MOST_STREAMED:
        evaluation = cv.evaluate(rule, nested=nested, times=times)
        sections.insert(0, performance_section(evaluation))
    method, response, null = capitalized(methods.method_title(cv)), response_name(cv.path), null_score(cv)
    shown = Method(method, cv, chosen)
    shown.samples.append(shown.validated(cv, null))
    tables = {own.table.name: own.table.download for own in sections if own.table is not None}
    return write_page(
        "report.html",
        path,
        panel_data([shown]) | {"tables": tables},
        title=title or f"{method} model{f' of {response}' if response else ''}",
        cv=cv,
        model=model,
        outcome=outcome_paragraph(cv),
        finding=_lead(cv, chosen, evaluation, null),
        note=cv.note(),
        data=data_facts(cv, model, problem),
        fitted=fit_facts(cv, model, problem, chosen),
        sections=sections,
        choices=_choices(cv, shown.rules, chosen, null),
        tolerance=problem.settings.tol,
        optimum=methods.optimum_phrase(cv),
        paragraph=methods.methods_paragraph(cv, rule, evaluation, nested),
        recipe=recipe_of_rule(cv, origin, rule),
    )


def _lead(cv: CrossValidation, rule: str, evaluation: Evaluation | None, null: float) -> str:
    index, total = cv.index(rule), counted(len(cv.path.training.variables), "variable")
    chooser, kept = "The default" if rule == NULL_RULE else f"The {rule} rule", variables_kept(cv.path)[index]
    size = f"{chooser} keeps {number(kept) if kept else 'none'} of {total}."
    if evaluation is not None:
        return f"{size} {finding(evaluation)}"
    score = number(_score(cv, index, null)[0])
    return (
        f"{size} Its held-out {metric_name(cv.metric)} is {score}, against {number(null)} for the null model."
    )


def _score(cv: CrossValidation, index: int, null: float) -> tuple[float, float]:
    """A fit's score and standard error. Where it is the null model, some folds still keep a variable."""
    return (null, np.nan) if is_null(cv.path)[index] else (cv.mean[index], cv.se[index])


def _choices(cv: CrossValidation, rules: tuple[str, ...], chosen: str, null: float) -> Table:
    """What each rule chooses, beside the null model."""
    indices, kept = {rule: cv.index(rule) for rule in rules if rule != NULL_RULE}, variables_kept(cv.path)
    rows = [
        [rule, cv.lambdas[index], *_score(cv, index, null), kept[index]] for rule, index in indices.items()
    ]
    rows.append(["null model", np.nan, null, np.nan, np.nan])
    headings = ["Rule", "λ", "Score", "SE", "Variables"]
    caption = (
        f"The score is the {methods.score_phrase(cv)}, averaged over the folds, and SE its standard error. It can "
        "differ from the scores above, which pool all held-out rows."
    )
    return Table.of(
        "rules", headings, rows, caption=caption, chosen="null model" if chosen == NULL_RULE else chosen
    )
