"""`shrinkage compare`, `debias`, `discover` and `stability`: each prints a summary, or a table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from shrinkage.cli.console import say, say_json
from shrinkage.cli.job import Job
from shrinkage.errors import InputError
from shrinkage.models.results import positive_class
from shrinkage.tables.text import number


def compare(job: Job, output: Path | None, as_json: bool, save: Path | None, **options: Any) -> None:
    """Compare methods by nested cross-validation."""
    from shrinkage.inference.comparison import compare

    result = compare(job.X, job.y, **job.options, **options)
    if save is not None:
        result.model().save(save)
    facts = _facts(result, "recommended", "best", "verdict", "metric", "scheme", "omitted")
    _present(result, "methods", facts | _facts(result.models[0].training, "n_dropped"), output, as_json)


def debias(job: Job, output: Path | None, as_json: bool, bases: list[str], **options: Any) -> None:
    """Intervals and p-values for coefficients."""
    from shrinkage.inference.debiasing import debias

    result = debias(job.X, job.y, base=bases_of(bases), **job.options, **options)
    facts = _facts(result, "level", "adjust", "method", "errors", "imputations", "notes", "n_dropped")
    _present(result, "features", facts | {"joint": [own._asdict() for own in result.joint]}, output, as_json)


def discover(job: Job, output: Path | None, as_json: bool, **options: Any) -> None:
    """Variables, or small groups of them, that have an effect."""
    from shrinkage.inference.discovery.api import discover

    result = discover(job.X, job.y, **job.options, **options)
    facts = _facts(result, "fdr", "remarks") | _facts(result.training, "n_dropped")
    _present(result, "variables", {"discoveries": result.names} | facts, output, as_json)


def stability(job: Job, output: Path | None, as_json: bool, **options: Any) -> None:
    """How often each column is selected."""
    from shrinkage.inference.stability import stability_selection

    result = stability_selection(job.X, job.y, **job.options, **options)
    facts = _facts(result, "threshold", "expected_false", "n_selected", "pairs", "n_dropped")
    _present(result, "features", {"selected": result.selected_names} | facts, output, as_json)


def bases_of(items: Iterable[str]) -> dict[str, float | str]:
    """The values of `--base`. A level that is spelled as a number is found by its value."""
    bases: dict[str, float | str] = {}
    for name, equals, text in (item.partition("=") for item in items):
        if not equals:
            raise InputError(f"--base takes a variable and its base, such as area=C, not '{name}'.")
        bases[name] = text if (value := number(text)) is None else value
    return bases


def _facts(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _present(result: Any, rows: str, facts: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output is not None:
        from shrinkage.tables.exporting import write_table

        write_table(result.to_frame(), output)
    if as_json:
        positive = positive_class(result.family)
        facts = facts if positive is None else {"positive_class": positive} | facts
        say_json({"family": result.family.name, **facts, rows: result.to_frame().to_dict("records")})
    else:
        say(result.summary())
