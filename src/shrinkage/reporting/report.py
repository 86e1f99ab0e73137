"""The one-file report of a cross-validation. It holds summaries only, never a row of the data."""

import io
import pathlib
from base64 import b64encode
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from shrinkage.designs.base import Design
from shrinkage.models.model import Model
from shrinkage.problem.problem import Problem
from shrinkage.reporting import methods, model_plots
from shrinkage.reporting.checks import LEAST_GROUP, unit_of
from shrinkage.reporting.page import page_path, write_page
from shrinkage.reporting.panel import Method, panel_data
from shrinkage.reporting.style import capitalized, counted, metric_name, number
from shrinkage.reporting.traces import Traces
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.result import CrossValidation

MOST_COEFFICIENTS = 500
_HEADINGS = {"feature": "Predictor", "per_sd": "Per SD"}


def write_report(
    cv: CrossValidation, path: Any, rule: str | None = None, title: str | None = None
) -> pathlib.Path:
    """Write one offline HTML file: the chosen model, the data in summary, plots, certificate and methods.

    Parameters
    ----------
    path : str or path
        The file to write, ending in .html.
    rule : {"1se", "paired-1se", "min"}, optional
        Which model the report is about; by default `cv.default_rule`.
    title : str, optional
        The heading; by default the method and the response.

    Returns
    -------
    pathlib.Path
    """
    path = page_path(path)
    problem, index, model = cv.path.require_problem("A report"), cv.index(rule), cv.model(rule)
    method, response = capitalized(methods.method_title(cv)), methods.response_name(cv.path)
    shown = Method(method, cv, index)
    shown.samples.append(shown.validated(cv))
    columns = (cv.lambdas, cv.mean, cv.se, cv.path.n_nonzero)
    return write_page(
        "report.html",
        path,
        panel_data([shown]),
        title=title or f"{method} model{f' of {response}' if response else ''}",
        cv=cv,
        rule=rule or cv.default_rule,
        index=index,
        model=model,
        note=cv.note(),
        metric=metric_name(cv.metric),
        rules={name: [values[cv.index(name)] for values in columns] for name in RULES},
        coefficients=_coefficients(model),
        intercepts=_intercepts(model, problem),
        data=_data_summary(model, problem, response),
        fitted=_fit_summary(cv, model, problem),
        check=_check(model, problem),
        tolerance=problem.settings.tol,
        optimum=methods.optimum_phrase(cv),
        paragraph=methods.methods_paragraph(cv, rule),
    )


def _coefficients(model: Model) -> dict[str, Any]:
    """The model's own table, cut to its largest non-zero coefficients."""
    traces = Traces.of(model)
    shown = traces.keys[traces.ranked(0)[:MOST_COEFFICIENTS]]
    frame = model.to_frame().iloc[shown]
    if model.positive_class is not None:  # the text above the table names it
        frame = frame.drop(columns="class")
    names = [name for name in frame.columns if name in ("class", "response")]
    frame = frame.astype(dict.fromkeys(names, str))
    headings = [
        _HEADINGS.get(name, capitalized(name.replace("_", " ").replace(" sd", " SD"))) for name in frame
    ]
    return {"headings": headings, "rows": frame.to_numpy(object).tolist(), "total": len(traces.keys)}


def _intercepts(model: Model, problem: Problem) -> str | None:
    if not problem.intercept:
        return None
    if model.coef.ndim == 1:
        return number(model.intercept)
    return ", ".join(
        f"{number(value)} ({name})" for name, value in zip(model.output_names, model.intercept, strict=True)
    )


def _data_summary(model: Model, problem: Problem, response: str | None) -> dict[str, str]:
    training, schema, count = model.training, model.training.schema, len(model.coef)
    summary = {"Rows": number(training.n_rows), "Predictors": number(count)}
    if training.n_dropped:
        summary["Rows"] += f", after dropping {training.n_dropped:,} with missing values"
    if schema is not None:
        if len(schema.variables) != count:
            summary["Predictors"] += f", from {counted(len(schema.variables), 'variable')}"
        if schema.levels:
            levels = [f"{name} ({len(labels):,} levels)" for name, labels in schema.levels.items()]
            summary["Categorical"] = methods.listed(levels)
    if constant := int((training.deviations == 0).sum()):
        summary["Constant columns"] = number(constant)
    if problem.n_gaps:
        summary["Missing cells"] = f"{problem.n_gaps:,}, filled with the mean"
    for role, name in training.roles.items():
        if not role.startswith("target"):
            summary[f"{capitalized(role)} column"] = name
    if response and not model.family.is_survival:
        summary["Response"] = response
    if problem.design.in_memory:
        summary |= _response_summary(model, problem.design)
    return summary


def _response_summary(model: Model, design: Design) -> dict[str, str]:
    y, weights = design.response.y, design.response.weights
    if model.family.is_survival:
        return {"Events": number(int(y[1] @ (weights > 0)))}
    means = np.average(y, axis=1, weights=weights)
    weighted = ", weighted" if design.response.weighted else ""
    if model.classes is not None:
        shares = means if len(y) > 1 else (1 - means[0], means[0])
        classes = [f"{name} ({share:.1%})" for name, share in zip(model.classes, shares, strict=True)]
        return {f"Classes{weighted}": methods.listed(classes, 12)}
    deviations = np.average((y - means[:, None]) ** 2, axis=1, weights=weights) ** 0.5
    spreads = [
        f"{number(mean)} ({number(deviation)})" for mean, deviation in zip(means, deviations, strict=True)
    ]
    name = "Rate" if model.family.fits_rates and model.training.has_exposure else "Response"
    return {f"{name} mean (SD){weighted}": methods.listed(spreads)}


def _fit_summary(cv: CrossValidation, model: Model, problem: Problem) -> dict[str, str]:
    grid = f"{counted(len(cv.lambdas), 'value')} from {cv.lambdas[0]:.3g} to {cv.lambdas[-1]:.3g}"
    return {
        "Model": capitalized(methods.family_phrase(model, problem)),
        "Penalty": capitalized(methods.penalty_phrase(cv).removeprefix("the ").replace(" penalty", "", 1)),
        "Standardised": "Yes" if problem.standardize else "No",
        "Grid of λ": grid + (f"; it stopped early: {cv.path.stop_reason}" if cv.path.stop_reason else ""),
        "Folds": cv.scheme,
        "Score": capitalized(metric_name(cv.metric)),
    }


def _check(model: Model, problem: Problem) -> dict[str, str] | None:
    """The model against its training rows, in groups large enough to give no row away."""
    if not problem.design.in_memory or model.training.n_rows < 4 * LEAST_GROUP or not model.coef.any():
        return None
    design = problem.design.loaded("A report")
    response, figure = design.response, Figure(figsize=(5.8, 3.5), layout="constrained")
    if model.family.is_survival:
        labels = model.family.strata_labels
        strata = np.array(labels)[response.y[3].astype(int)] if labels else None
        options = {} if response.offset is None else {"offset": response.offset[0]}
        model_plots.draw_survival(
            model, design.x, response.y, strata, response.weights, 3, figure.subplots(), options
        )
        title, text = "Survival", "The model's mean curve and Kaplan-Meier's, in groups of rising risk"
    else:
        y, weights, unit = response.y, response.weights, unit_of(model)
        if unit and response.offset is not None:
            y, weights = y / np.exp(response.offset), weights * np.exp(response.offset[0])
        options = unit or ({} if response.offset is None else {"offset": response.offset.T.squeeze()})
        eta = np.atleast_2d(model.predict(design.x, kind="link", **options).T)
        groups = min(10, model.training.n_rows // (2 * LEAST_GROUP))
        model_plots.draw_calibration(model, eta, y, weights, groups, None, figure.subplots())
        title = "Calibration"
        text = f"Observed against predicted {'rates' if unit else 'means'}, in groups of rising prediction"
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return {"title": title, "text": text, "image": b64encode(svg.getvalue()).decode()}
