"""The data and the fit in summary, as the report lists them."""

import numpy as np

from shrinkage.families.base import bounded_exp
from shrinkage.models.model import Model
from shrinkage.problem.problem import Problem
from shrinkage.reporting import methods
from shrinkage.reporting.outcome import dropped_phrase, event_phrase, n_events, response_name, rows_phrase
from shrinkage.reporting.style import capitalized, counted, listed, metric_name, number
from shrinkage.tuning.result import CrossValidation


def data_facts(cv: CrossValidation, model: Model, problem: Problem) -> dict[str, str]:
    """The rows, the variables and the response."""
    training, schema, count = model.training, model.training.schema, len(model.coef)
    facts = {"Rows": rows_phrase(cv).replace(" rows", "", 1), "Variables": number(len(training.variables))}
    if training.n_dropped:
        facts["Rows"] += f", after leaving out {dropped_phrase(training)}"
    if len(training.variables) != count:
        facts["Variables"] += f", encoded as {counted(count, 'column')}"
    if schema is not None and schema.levels:
        facts["Categorical"] = listed(
            [f"{name} ({len(own):,} levels)" for name, own in schema.levels.items()]
        )
    if constant := int((~training.variables.selected(training.deviations > 0)).sum()):
        facts["Constant variables"] = number(constant)
    if problem.n_gaps:
        facts["Missing cells"] = f"{problem.n_gaps:,}, filled with the mean"
    for role, name in training.roles.items():
        if not role.startswith("target"):
            facts[f"{capitalized(role)} column"] = name
    if not model.family.is_survival and (response := response_name(cv.path)):
        facts["Response"] = response
    if not problem.design.holds_response:
        return facts
    return facts | (_of_survival(cv, problem) if model.family.is_survival else _of_response(model, problem))


def _of_survival(cv: CrossValidation, problem: Problem) -> dict[str, str]:
    response = problem.design.response
    y = response.y[:, response.weights > 0]
    facts = {"Events": f"{n_events(cv):,} ({event_phrase(cv)})"}
    if problem.family.competing_risks:
        facts["Competing events"] = number(np.count_nonzero(y[4]))
    return facts | {"Total follow-up": number(float((y[0] - y[2].clip(0)).sum()))}


def _of_response(model: Model, problem: Problem) -> dict[str, str]:
    response, family, training = problem.design.response, model.family, model.training
    y, weights = response.y, response.weights
    means, weighted = np.average(y, axis=1, weights=weights), ", weighted" if training.has_weights else ""
    if model.classes is not None:
        shares = means if len(y) > 1 else (1 - means[0], means[0])
        classes = [f"{name} ({share:.1%})" for name, share in zip(model.classes, shares, strict=True)]
        return {f"Classes{weighted}": listed(classes, 12)}
    if training.has_exposure and not training.has_offset:
        # The exposure is in the offset of a count, and in the weight of a rate.
        sizes = 1.0 if response.offset is None else bounded_exp(response.offset[0])
        total, exposure = (float(np.sum(weights * own) * problem.weight_unit) for own in (y[0], sizes))
        return {
            f"Total response{weighted}": number(round(total) if family.counts_events else total),
            f"Total exposure{weighted}": number(exposure),
            "Overall rate": f"{number(total / exposure)} per unit of exposure",
        }
    deviations = np.average((y - means[:, None]) ** 2, axis=1, weights=weights) ** 0.5
    spreads = [f"{number(mean)} ({number(own)})" for mean, own in zip(means, deviations, strict=True)]
    name = "Rate" if family.fits_rates and training.has_exposure else "Response"
    return {f"{name} mean (SD){weighted}": listed(spreads)}


def fit_facts(cv: CrossValidation, model: Model, problem: Problem, rule: str) -> dict[str, str]:
    """The family, the penalty and the tuning."""
    grid = f"{counted(len(cv.lambdas), 'value')} from {cv.lambdas[0]:.3g} to {cv.lambdas[-1]:.3g}"
    return {
        "Model": capitalized(methods.family_phrase(model, problem)),
        "Penalty": capitalized(methods.penalty_phrase(cv).removeprefix("the ").replace(" penalty", "", 1)),
        "Standardised": "Yes" if problem.standardize else "No",
        "Grid of λ": grid + (f"; it stopped early: {cv.path.stop_reason}" if cv.path.stop_reason else ""),
        "Folds": cv.scheme,
        "Score": capitalized(metric_name(cv.metric)),
        "Rule": f"{rule}: {methods.RULE_WORDS[rule]}",
        "Chosen λ": number(model.lambda_),
    }
