"""Further analyses as sections of a report: `compare`, `debias`, `stability_selection` and `discover`."""

from collections.abc import Callable
from dataclasses import replace
from math import isqrt
from typing import Any

import numpy as np

from shrinkage.errors import InputError
from shrinkage.inference.comparison import compare
from shrinkage.inference.comparison.result import Comparison
from shrinkage.inference.comparison.verdict import method_name
from shrinkage.inference.debiasing import debias
from shrinkage.inference.debiasing.result import Debiased
from shrinkage.inference.discovery.api import discover
from shrinkage.inference.discovery.result import Discoveries
from shrinkage.inference.stability import stability_selection
from shrinkage.inference.stability.result import Stability
from shrinkage.models.evaluation.result import Evaluation
from shrinkage.penalties import ElasticNet, Lasso, Ridge
from shrinkage.problem.options import Options, TuningOptions, keywords_of
from shrinkage.reporting import canvas
from shrinkage.reporting.blocks import Section, Table, picture
from shrinkage.reporting.performance import performance_section
from shrinkage.reporting.style import capitalized, interval, listed, metric_name
from shrinkage.tables.names import as_names, unknown
from shrinkage.tuning.api import planned_problem
from shrinkage.tuning.folds import ORDERED
from shrinkage.tuning.result import CrossValidation

ANALYSES: dict[str, Callable[..., Any]] = {
    "compare": compare,
    "debias": debias,
    "stability": stability_selection,
    "discover": discover,
}
_MOST_BARS = 15


def included_sections(cv: CrossValidation, include: Any) -> list[Section]:
    """A section for each result, or name of an analysis, in `include`."""
    items = list(include) if isinstance(include, list | tuple) else [include]
    for item in items:
        if isinstance(item, str) and item not in ANALYSES:
            raise unknown(item, ANALYSES, "analysis")
        if not isinstance(item, str) and type(item) not in _SECTIONS:
            raise InputError(
                f"`include` takes the names or results of {', '.join(ANALYSES)}, and results of `evaluate`; "
                f"not a {type(item).__name__}.",
                option="include",
            )
    if any(isinstance(item, str) for item in items):
        _require_same_data(cv)
    results = [_run(cv, ANALYSES[item]) if isinstance(item, str) else item for item in items]
    return [_SECTIONS[type(own)](own, f"analysis-{place + 1}") for place, own in enumerate(results)]


def _require_same_data(cv: CrossValidation) -> None:
    """A table is copied as it is encoded, so the user may have changed it since."""
    given = cv.arguments
    options = replace(Options.among(given), identified=not cv.lambdas.any())
    problem, _ = planned_problem(given["X"], given["y"], options, TuningOptions.among(given))
    if problem.design.fingerprint() != cv.path.fingerprint:
        raise InputError(
            "`include` needs the training data, but X or y was changed after the fit. Fit again."
        )


def _run(cv: CrossValidation, analysis: Callable[..., Any]) -> Any:
    """An analysis of the same data, with the options of `cv` that it has, and with its rows as dependent."""
    given, taken, training = cv.arguments, keywords_of(analysis), cv.path.training
    options = {name: value for name, value in given.items() if name in taken - {"n_lambdas", "penalty"}}
    if analysis is compare:
        usual = repr(cv.path.penalty) in map(repr, (Lasso(), Ridge(), ElasticNet()))
        return compare(**options, penalties=[] if usual else [cv.path.penalty])
    if analysis is stability_selection and cv.path.penalty.mixing > 0:
        options["penalty"] = cv.path.penalty
    if isinstance(folds := given["folds"], str) and training.roles.get("folds") == folds != given["groups"]:
        options["drop"] = [*as_names(options["drop"]), folds]
    ordered, grouped = cv.folding.kind in ORDERED, given["groups"] is not None
    if (ordered or grouped) and "groups" not in taken:
        raise InputError(
            f"`{analysis.__name__}` needs independent rows, but the folds say that these are not. Leave it out.",
            option="include",
        )
    if ordered:  # any groups are then time steps, whose neighbours are alike too
        options |= (
            {"block": isqrt(cv.folding.n_groups or training.n_rows)}
            if "block" in taken
            else {"errors": "serial"}
        )
    return analysis(**options)


def _of_comparison(result: Comparison, name: str) -> Section:
    titles = [capitalized(method_name(method)) for method in result.methods]
    skills = [
        f"{skill:.3f} ± {se:.3f}" if np.isfinite(skill) else ""
        for skill, se in zip(result.skill, result.skill_se, strict=True)
    ]
    table = Table.of(
        name,
        ["Method", capitalized(metric_name(result.metric)), "Skill", "Columns kept"],
        zip(titles, result.mean, skills, result.n_nonzero, strict=True),
        caption="Skill is the share of the null model's error that is removed, with its standard error.",
        saved=result.to_frame(),
        chosen=titles[result.methods.index(result.recommended)],
    )
    method = (
        f"Each method was tuned without the rows that score it (nested cross-validation on {result.scheme})."
    )
    omitted = [f"Left out: {method_name(own)}, as {reason}." for own, reason in result.omitted.items()]
    paragraphs = [" ".join([method, *omitted]), result.verdict.replace("+/-", "±")]
    return Section(name, "Which method suits these data", paragraphs, table, [_bars(result, len(titles))])


def _of_debiased(result: Debiased, name: str) -> Section:
    order, (values, lower, upper) = np.argsort(result.p_value, kind="stable"), result.shown
    names, title = zip(result.feature_names, result.bases, strict=True), result.family.ratio_name or "effect"
    columns: dict[str, Any] = {
        "Variable": [f"{feature}, against {base}" if base else feature for feature, base in names],
        capitalized(title): values,
        f"{100 * result.level:g}% interval": list(map(interval, lower, upper)),
        "p": np.char.mod("%.2g", result.p_value),
        "Adjusted p": np.char.mod("%.2g", result.p_adjusted),
    }
    rows, frame = ([own[row] for own in columns.values()] for row in order), result.to_frame().iloc[order]
    table = Table.of(name, list(columns), rows, caption="A number's effect is per unit.", saved=frame)
    purpose = (
        "These estimates undo the penalty's shrinkage, so they differ from the model's, and can be tested."
    )
    pictures = [_bars(result, len(frame), **({} if result.grid else {"top": _MOST_BARS}))]
    paragraphs = [purpose, " ".join(result.remarks)]
    tests = sorted((own.p_value, own.variable) for own in result.joint if np.isfinite(own.p_value))
    if joint := listed([f"{variable} (p = {p:.2g})" for p, variable in tests], 20):
        paragraphs.append(f"Tests that a whole variable has no effect, not adjusted: {joint}.")
    return Section(name, "Intervals and p-values", paragraphs, table, pictures)


def _of_stability(result: Stability, name: str) -> Section:
    frame = result.to_frame().sort_values("probability", ascending=False, kind="stable")
    frame = frame[frame.probability > 0]
    rows = (
        [own.feature, f"{own.probability:.0%}", "yes" if own.selected else ""] for own in frame.itertuples()
    )
    table = Table.of(name, ["Variable", "Selected in", "Stable"], rows, saved=frame)
    purpose = (
        "The model was refitted to random halves of the rows. A variable is stable if most of them select it."
    )
    pictures = [_bars(result, len(frame), **({} if result.grid else {"top": _MOST_BARS}))]
    return Section(name, "Which variables are stable", [purpose, " ".join(result.remarks)], table, pictures)


def _of_discoveries(result: Discoveries, name: str) -> Section:
    table = Table.of(
        name,
        ["Variables", "Probability", "Effect per SD"],
        (
            [
                listed(result.names_of(own), 25),
                "> 0.99" if own.probability > 0.99 else f"{own.probability:.2f}",
                own.effect,
            ]
            for own in result.candidates[: result.n_found]
        ),
        caption="The probability is that at least one of the variables has an effect, given all the others.",
        saved=result.to_frame(),
    )
    purpose = (
        "A discovery is a variable, or a small group that the data cannot tell apart, which probably has an effect. "
        "The probabilities are sampled from the posterior of a sparse Bayesian model."
    )
    pictures = [_bars(result, len(result.shown))] if result.shown else []
    paragraphs = [purpose, " ".join(result.remarks)]
    return Section(name, "Discoveries", paragraphs, table if result.n_found else None, pictures)


def _bars(result: Any, rows: int, **options: Any) -> Any:
    return picture(result, None, (4.6, canvas.height_for(min(rows, _MOST_BARS)) + 0.4), **options)


_SECTIONS: dict[type, Callable[[Any, str], Section]] = {
    Comparison: _of_comparison,
    Debiased: _of_debiased,
    Stability: _of_stability,
    Discoveries: _of_discoveries,
    Evaluation: lambda result, name: performance_section(result, name, "Further scores"),
}
