"""What was fitted, in words that can go into a paper. Every sentence is read from the result itself."""

import numpy as np

from shrinkage import __version__
from shrinkage.models.model import Model
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem
from shrinkage.reporting.style import counted, metric_name, number
from shrinkage.reporting.traces import nameable
from shrinkage.tuning.result import CrossValidation

_RULES = {
    "min": "the λ with the best mean score",
    "1se": "the largest λ whose mean score was within one standard error of the best",
    "paired-1se": "the largest λ whose mean fold-wise difference from the best score was within one "
    "standard error of that difference",
}
_SYMBOLS = {"theta": "θ"}


def method_title(cv: CrossValidation) -> str:
    """The penalty's name, such as "relaxed lasso"."""
    return ("relaxed " if cv.path.blend < 1 else "") + cv.path.penalty.title


def response_name(path: Path) -> str | None:
    """What is predicted, if it has a name."""
    return "survival" if path.family.is_survival else listed(path.training.targets) or None


def listed(items: list[str], most: int = 8) -> str:
    """ "a, b and c"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def family_phrase(model: Model, problem: Problem) -> str:
    """The kind of regression, with its settings."""
    family, design = model.family, problem.design
    details = family.details((design.response if design.holds_response else design.head().response).y)
    for name, values in family.parameters.items():
        how = "estimated by maximum likelihood" if name in problem.family.estimated else "fixed"
        numbers = listed([number(value, 3) for value in np.atleast_1d(values)])
        details.append(f"{_SYMBOLS.get(name, name)} {how} at {numbers}")
    return f"{family.title} regression" + (f" ({', '.join(details)})" if details else "")


def penalty_phrase(cv: CrossValidation) -> str:
    """The penalty, with its settings."""
    details = cv.path.penalty.details()
    return f"the {method_title(cv)} penalty" + (f" ({'; '.join(details)})" if details else "")


def methods_paragraph(cv: CrossValidation, rule: str | None) -> str:
    """The data, the model, the tuning, the outcome and the software."""
    problem, model = cv.path.require_problem("A report"), cv.model(rule)
    sentences = [
        *_model_sentences(cv, model, problem),
        *_tuning_sentences(cv, problem),
        *_outcome_sentences(cv, rule, model, problem),
    ]
    return " ".join(sentences)


def _model_sentences(cv: CrossValidation, model: Model, problem: Problem) -> list[str]:
    training, schema, penalty = model.training, model.training.schema, cv.path.penalty
    response, roles = response_name(cv.path), training.roles
    predictors = counted(len(model.coef), "predictor")
    if schema is not None and len(schema.variables) != len(model.coef):
        predictors += f" (encoded from {counted(len(schema.variables), 'variable')}"
        predictors += f" and {counted(len(schema.pairs), 'interaction')})" if schema.pairs else ")"
    sentences = [
        f"We modelled {response or 'the response'} by {family_phrase(model, problem)} with "
        f"{penalty_phrase(cv)}, using {counted(training.n_rows, 'row')} and {predictors}."
    ]
    if training.n_dropped:
        sentences.append(f"We left out {counted(training.n_dropped, 'row')} with missing values.")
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
    free = problem.unpenalized | (np.asarray(1.0 if penalty.factors is None else penalty.factors) == 0)
    if free.any() and (free := free & nameable(cv.path)).any():
        names = [model.feature_names[column] for column in np.flatnonzero(free)]
        sentences.append(f"No penalty was applied to {listed(names)}.")
    if penalty.factors is not None:
        sentences.append("Each predictor's penalty was multiplied by a given factor.")
    if penalty.lower is not None or penalty.upper is not None:
        sentences.append("Coefficients were constrained to given bounds.")
    return sentences


def _tuning_sentences(cv: CrossValidation, problem: Problem) -> list[str]:
    score, lambdas = metric_name(cv.metric), cv.lambdas
    if cv.metric == "deviance":
        score = problem.family.deviance_substitute or score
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
    learned = [step for step, taken in steps.items() if taken]
    learned += filter(None, [cv.path.penalty.learns])
    learned += [_SYMBOLS.get(name, name) for name in problem.family.estimated]
    if learned:
        sentences.append(f"Each fold learned its {listed(learned)} from its own training rows.")
    undefined = len(cv.splits or ()) - len(cv.fold_weights)
    if undefined > 0:
        sentences.append(f"We left out {counted(undefined, 'fold')} in which the score was not defined.")
    if not cv.converged.all():
        failed = counted(int((~cv.converged).sum()), "value")
        sentences.append(f"We excluded {failed} of λ at which some fit did not converge.")
    return sentences


def _outcome_sentences(cv: CrossValidation, rule: str | None, model: Model, problem: Problem) -> list[str]:
    index, kept = cv.index(rule), len(model.selected)
    size = f"{kept:,} of the {len(model.coef):,} predictors" if kept else "no predictor"
    choice = f"We chose {_RULES[rule or cv.default_rule]}"
    if rule is None and cv.default_rule != "1se":
        choice = f"The one-standard-error rule gave the null model despite a decisive paired gain. {choice}"
    return [
        f"{choice}, λ = {model.lambda_:.3g}, and refitted on all rows, which kept {size}.",
        f"Its cross-validated score was {number(cv.mean[index])} (standard error {number(cv.se[index], 2)})"
        + (", which may be optimistic because the same folds chose λ." if len(cv.lambdas) > 1 else "."),
        f"The fit met the conditions for {optimum_phrase(cv)} "
        f"to a relative tolerance of {problem.settings.tol:g}.",
        f"Computations used the Python package shrinkage {__version__}.",
    ]


def optimum_phrase(cv: CrossValidation) -> str:
    """What the certificate proves for this penalty."""
    kind = cv.path.require_problem("A report").solver.terms.optimum
    return kind + (", in both parts of the blend," if cv.path.blend < 1 else "")
