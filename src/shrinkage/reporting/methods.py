"""What was fitted, in words that can go into a paper. Every sentence is read from the result itself."""

from collections import defaultdict

import numpy as np

from shrinkage import __version__
from shrinkage.models.evaluation.result import Evaluation
from shrinkage.models.model import Model
from shrinkage.problem.problem import Problem
from shrinkage.problem.variables import Variables
from shrinkage.reporting.outcome import dropped_phrase, event_phrase, n_events, response_name, rows_phrase
from shrinkage.reporting.panel import is_null
from shrinkage.reporting.performance import finding
from shrinkage.reporting.style import counted, listed, metric_name, number
from shrinkage.reporting.traces import nameable, variables_kept
from shrinkage.tuning.curve import NULL_RULE
from shrinkage.tuning.folds import repeats_of
from shrinkage.tuning.result import CrossValidation

RULE_WORDS = {
    NULL_RULE: "the null model, since chance can explain the gain of any other",
    "min": "the λ with the best mean score",
    "1se": "the largest λ whose mean score is within one standard error of the best",
    "paired-1se": "the largest λ whose mean fold-wise difference from the best score is within one "
    "standard error of that difference",
}
_KINDS = {"lags": "one column for each lag", "product": "an interaction"}
_SYMBOLS = {"theta": "θ"}


def method_title(cv: CrossValidation) -> str:
    """The penalty's name, such as "relaxed lasso"."""
    return ("relaxed " if cv.path.blend < 1 else "") + cv.path.penalty.title


def family_phrase(model: Model, problem: Problem) -> str:
    """The kind of regression, with its settings."""
    family, design = model.family, problem.design
    details = family.details((design.response if design.holds_response else design.head().response).y)
    for name, values in family.parameters.items():
        how = "set from the rows" if name in _learned(problem) else "fixed"
        how = "estimated by maximum likelihood" if name in problem.family.estimated else how
        numbers = listed([number(value, 3) for value in np.atleast_1d(values)])
        details.append(f"{_SYMBOLS.get(name, name)} {how} at {numbers}")
    return f"{family.title} regression" + (f" ({', '.join(details)})" if details else "")


def _learned(problem: Problem) -> list[str]:
    """The family's parameters that the user left to the rows."""
    return (problem.untaught or problem.family).estimated


def penalty_phrase(cv: CrossValidation) -> str:
    """The penalty, with its settings."""
    details = cv.path.penalty.details()
    return f"the {method_title(cv)} penalty" + (f" ({'; '.join(details)})" if details else "")


def score_phrase(cv: CrossValidation) -> str:
    """What the folds were scored by."""
    return (cv.metric == "deviance" and cv.path.family.deviance_substitute) or metric_name(cv.metric)


def methods_paragraph(
    cv: CrossValidation, rule: str | None, evaluation: Evaluation | None = None, nested: bool = False
) -> str:
    """The data, the model, the tuning, the outcome and the software."""
    problem, model = cv.path.require_problem("A report"), cv.model(rule)
    sentences = [
        *_model_sentences(cv, model, problem),
        *_tuning_sentences(cv, problem),
        *_outcome_sentences(cv, rule, model),
    ]
    if evaluation is not None and not evaluation.rows.model.constant:
        sentences.append(finding(evaluation, past=True))
        if nested:
            sentences.append("For these figures the whole tuning was repeated inside each training set.")
    sentences += [
        f"The fit met the conditions for {optimum_phrase(cv)} to a relative tolerance of {problem.settings.tol:g}.",
        f"Computations used the Python package shrinkage {__version__}.",
    ]
    return " ".join(sentences)


def _model_sentences(cv: CrossValidation, model: Model, problem: Problem) -> list[str]:
    training, penalty = model.training, cv.path.penalty
    response, roles, events = response_name(cv.path), training.roles, n_events(cv)
    rows = rows_phrase(cv) + (
        "" if events is None else f" with {counted(events, 'event')} ({event_phrase(cv)})"
    )
    width = counted(len(training.variables), "variable")
    if len(training.variables) != len(model.coef):
        width += f" (encoded as {counted(len(model.coef), 'column')})"
    sentences = [
        f"We modelled {response or 'the response'} by {family_phrase(model, problem)} with "
        f"{penalty_phrase(cv)}, using {rows} and {width}.",
        *_shape_sentences(training.variables),
    ]
    if training.n_dropped:
        sentences.append(f"We left out {dropped_phrase(training)}.")
    if problem.n_gaps or (training.fills is not None and problem.design.streamed):
        sentences.append("Missing values of predictors were replaced by the means of the training rows.")
    if training.has_weights:
        sentences.append(f"Rows were weighted{' by ' + roles['weights'] if 'weights' in roles else ''}.")
    if training.has_exposure:
        exposure = roles.get("exposure", "the exposure")
        sentences.append(
            f"The response was divided by {exposure}, which also weighted the rows."
            if problem.family.fits_rates
            else f"The logarithm of {exposure} was an offset."
        )
    if training.has_offset:
        sentences.append(f"The linear predictor included {roles.get('offset', 'a given term')} as an offset.")
    sentences.append(
        "Predictors were standardised for the penalty, and coefficients are given in their original units."
        if problem.standardize
        else "Predictors were not standardised."
    )
    if problem.family.has_intercept:
        sentences.append(
            "The intercept was not penalised." if problem.intercept else "No intercept was fitted."
        )
    unpenalized = problem.unpenalized | (np.asarray(1.0 if penalty.factors is None else penalty.factors) == 0)
    if unpenalized.any() and (free := unpenalized & nameable(cv.path)).any():
        variables = training.variables
        whole = ~variables.selected(~unpenalized)[variables.sources]
        names = [
            variables.names[variables.sources[j]] if whole[j] else model.feature_names[j]
            for j in np.flatnonzero(free)
        ]
        sentences.append(f"No penalty was applied to {listed(list(dict.fromkeys(names)))}.")
    if penalty.factors is not None:
        sentences.append("Each predictor's penalty was multiplied by a given factor.")
    if penalty.lower is not None or penalty.upper is not None:
        sentences.append("Coefficients were constrained to given bounds.")
    return sentences


def _shape_sentences(variables: Variables) -> list[str]:
    """How each variable that is more than a number entered the model."""
    shapes = defaultdict[str, list[str]](list)
    for index in np.flatnonzero(np.bincount(variables.sources) > 1).tolist():
        variable = variables[index]
        shapes[_KINDS.get(variable.kind) or variable.terms[0][0].shape.title].append(variable.name)
    return [
        f"We entered {'each of ' if len(names) > 1 else ''}{listed(names)} as {shape}."
        for shape, names in shapes.items()
    ]


def _tuning_sentences(cv: CrossValidation, problem: Problem) -> list[str]:
    score, lambdas = score_phrase(cv), cv.lambdas
    grid = f"{len(lambdas):,} values of the penalty's strength λ, from {lambdas[0]:.3g} to {lambdas[-1]:.3g},"
    if len(lambdas) == 1:
        grid = f"the penalty's strength λ = {lambdas[0]:.3g}"
    seed = f"; seed {cv.folding.seed}" if cv.folding.kind == "random" else ""
    sentences = [f"We assessed {grid} by cross-validation ({cv.scheme}{seed}), scored by the {score}."]
    if cv.stop_reason:
        sentences.append(f"The grid was ended there because {cv.stop_reason}.")
    for key, words in (
        ("l1_ratio", "L1 ratio"),
        ("blend", "weight of the penalised fit in a blend with the unpenalised refit of its predictors"),
    ):
        if key in cv.setting:
            tried = sorted({candidate.setting[key] for candidate in cv.candidates}) or [cv.setting[key]]
            among = f", chosen on the same folds among {listed([f'{value:g}' for value in tried], 12)}"
            sentences.append(f"The {words} was {cv.setting[key]:g}{among if len(tried) > 1 else ''}.")
    steps = {"scaling": problem.standardize, "imputation": problem.n_gaps > 0}
    steps["terms (knots, bands or means)"] = problem.schema is not None and problem.schema.learns
    learned = [step for step, taken in steps.items() if taken]
    learned += filter(None, [cv.path.penalty.learns])
    learned += [_SYMBOLS.get(name, name) for name in _learned(problem)]
    if learned:
        sentences.append(f"Each fold learned its {listed(learned)} from its own training rows.")
    undefined = len(repeats_of(cv.splits or ())) - len(cv.fold_weights)
    if undefined > 0:
        sentences.append(f"We left out {counted(undefined, 'fold')} in which the score was not defined.")
    if not cv.converged.all():
        failed = counted(int((~cv.converged).sum()), "value")
        sentences.append(f"We excluded {failed} of λ at which some fit did not converge.")
    return sentences


def _outcome_sentences(cv: CrossValidation, rule: str | None, model: Model) -> list[str]:
    index, chosen = cv.index(rule), rule or cv.default_rule
    choice = f"We chose {RULE_WORDS[chosen].replace(' is ', ' was ')}"
    if chosen == NULL_RULE:
        return [f"{choice}."]
    if rule is None and chosen != "1se":
        choice = f"The one-standard-error rule gave the null model despite a decisive paired gain. {choice}"
    kept = variables_kept(cv.path)[index]
    size = f"{kept:,} of the {len(model.training.variables):,} variables" if kept else "no variable"
    sentences = [f"{choice}, λ = {model.lambda_:.3g}, and refitted on all rows, which kept {size}."]
    # Where the fit is the null model, some folds still keep a variable, so the score is not that model's.
    if not is_null(cv.path)[index]:
        sentences.append(
            f"Its cross-validated score was {number(cv.mean[index])} (standard error {number(cv.se[index], 2)})"
            + (", which may be optimistic because the same folds chose λ." if len(cv.lambdas) > 1 else ".")
        )
    return sentences


def optimum_phrase(cv: CrossValidation) -> str:
    """What the certificate proves for this penalty."""
    kind = cv.path.require_problem("A report").solver.terms.optimum
    return kind + (", in both parts of the blend," if cv.path.blend < 1 else "")
