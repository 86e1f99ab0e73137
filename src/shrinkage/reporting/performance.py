"""How well a model predicts, for the report: its scores in plain words, and their pictures."""

import math

from shrinkage.models.evaluation.result import Evaluation
from shrinkage.models.evaluation.scores import Score
from shrinkage.reporting.blocks import Section, Table, picture
from shrinkage.reporting.style import capitalized, interval, number

# The score that a field looks at first, beside the skill.
_LEADING = ("concordance", "auc", "gini", "r2", "misclassification")
_PICTURES = {
    "survival": (
        "Groups of risk",
        "Rows are grouped by predicted risk. The further apart the dashed, observed curves, the better the model "
        "separates them; the nearer to the solid ones, the better it is calibrated.",
    ),
    "calibration": (
        "Calibration",
        "What happened against what was predicted, in groups of rising prediction. Points on the diagonal are "
        "right; a penalty tends to make them steeper.",
    ),
    "roc": ("ROC curve", "The further above the diagonal, the better cases are told from the others."),
    "lorenz": (
        "Lorenz curve",
        "The further below the diagonal, the better low rows are told from high ones.",
    ),
}


def performance_section(
    evaluation: Evaluation, name: str = "scores", heading: str = "How well it predicts"
) -> Section:
    """The scores and their pictures."""
    paragraphs = [
        f"These are the scores of {number(evaluation.n_rows)} rows that the model was not fitted to "
        f"({evaluation.source}). The null model knows no variable."
    ]
    if evaluation.totals is not None and not evaluation.family.has_classes:
        observed, predicted = map(_amount, evaluation.totals)
        paragraphs[0] += f" Their observed total is {observed}, and the predicted one {predicted}."
    if evaluation.family.is_survival:
        paragraphs[0] += (
            " This deviance is that of all their predictions together. It differs from the one that chooses λ, "
            "which is what each fold adds to the deviance of its training rows."
        )
    # For least squares the deviance is the squared error again.
    repeated = "deviance" if evaluation.family.quadratic else None
    scores = [score for score in evaluation.scores if not math.isnan(score.value) and score.name != repeated]
    table = Table.of(
        name,
        ["Score", "Model", f"{100 * evaluation.level:g}% interval", "Null model"],
        [[score.title, score.value, _interval(score), score.null] for score in scores],
        caption=" ".join(evaluation.notes),
        saved=evaluation.to_frame(),
        hints={score.title: capitalized(score.meaning) for score in scores},
    )
    kinds = [*(["survival"] if evaluation.family.is_survival else []), *evaluation.pictures]
    pictures = [
        picture(evaluation, kind, (4.2, 3.9 if kind == "survival" else 3.3), *_PICTURES[kind])
        for kind in kinds
        if kind in _PICTURES and (kind == "survival" or not evaluation.rows.model.constant)
    ]
    return Section(name, heading, paragraphs, table, pictures[:2])


def finding(evaluation: Evaluation, past: bool = False) -> str:
    """The main scores as sentences; in the `past` tense, and unexplained, for a paper."""
    if evaluation.rows.model.constant:
        return "So it is the null model, which predicts the same whatever the variables are."
    scores = {
        score.name: score for score in evaluation.scores if score.time is None and not math.isnan(score.value)
    }
    skill, level = scores["skill"], f"{100 * evaluation.level:g}% interval"
    ends = f" ({level} {skill.lower:.1%} to {skill.upper:.1%})" if math.isfinite(skill.lower) else ""
    family = evaluation.family
    error = "squared error" if family.quadratic else "deviance" if family.is_likelihood else "loss"
    sentences = [
        f"On held-out rows it {'removed' if past else 'removes'} {skill.value:.1%} of the null model's {error}{ends}."
    ]
    leading = next((scores[name] for name in _LEADING if name in scores), None)
    if leading is not None and not evaluation.family.quadratic:
        title = leading.title if leading.name != "concordance" else leading.name
        ends = f" ({ends})" if (ends := _interval(leading)) else ""
        value = f"{number(leading.value, 3)}{ends}"
        sentences.append(
            f"Its {title} was {value}." if past else f"Its {title} is {value}: {leading.meaning}."
        )
    return " ".join(sentences)


def _interval(score: Score) -> str:
    return interval(score.lower, score.upper) if math.isfinite(score.lower) else ""


def _amount(total: float) -> str:
    return f"{total:,.0f}" if abs(total) >= 100 else f"{total:.3g}"
