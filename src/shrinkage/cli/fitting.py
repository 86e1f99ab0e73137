"""`shrinkage fit`."""

from pathlib import Path
from typing import Any

from shrinkage.cli.console import note, say, say_json
from shrinkage.cli.job import Job
from shrinkage.tuning.api import cross_validate


def run(
    job: Job, penalty: dict[str, Any], folds: dict[str, Any], rule: str, save: Path | None, as_json: bool
) -> None:
    """Cross-validate, then print and save the chosen model."""
    for remark in job.remarks:
        note(remark)
    cv = cross_validate(job.X, job.y, **job.options, **penalty, **folds)
    model = cv.model(rule)
    if save is not None:
        model.save(save)
    if not as_json:
        return say(f"{cv.summary()}\n\n{model.summary()}")
    lambdas = {"lambda_min": cv.lambda_min, "lambda_1se": cv.lambda_1se, "lambda": model.lambda_}
    say_json(
        lambdas
        | {
            "intercept": model.intercept,
            "coefficients": dict(zip(model.feature_names, model.coef, strict=True)),
        }
    )
