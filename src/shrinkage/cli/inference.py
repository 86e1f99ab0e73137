"""The work of the commands that analyse a table. The library is imported only once the file is read."""

from pathlib import Path
from typing import Any

from shrinkage.cli.console import say, say_json
from shrinkage.cli.job import Job
from shrinkage.cli.options import Shrinking, bases_of


def compare(job: Job, output: Path | None, as_json: bool, save: Path | None, **options: Any) -> None:
    """Compare methods by nested cross-validation."""
    from shrinkage.inference.comparison import compare

    result = compare(job.X, job.y, **job.options, **options)
    if save is not None:
        result.model().save(save)
    facts = _facts(result, "recommended", "best", "verdict", "metric", "scheme", "omitted")
    _present(result, "methods", facts | _facts(result.models[0].training, "n_dropped"), output, as_json)


def debias(job: Job, output: Path | None, as_json: bool, bases: list[str] | None, **options: Any) -> None:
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


def stability(job: Job, output: Path | None, as_json: bool, shrinking: Shrinking, **options: Any) -> None:
    """How often each column is selected."""
    from shrinkage.cli.penalty import penalty_of
    from shrinkage.inference.stability import stability_selection

    result = stability_selection(job.X, job.y, **job.options, **penalty_of(shrinking), **options)
    facts = _facts(result, "threshold", "expected_false", "n_selected", "pairs", "n_dropped")
    _present(result, "features", {"selected": result.selected_names} | facts, output, as_json)


def explore(job: Job | None, shrinking: Shrinking, **options: Any) -> None:
    """Write the explorer of a job, or with None the lesson."""
    from shrinkage.cli.penalty import penalty_of
    from shrinkage.reporting.explorer import explore

    if job is not None:
        options |= {"X": job.X, "y": job.y, "title": job.source.title, "origin": job.source.origin}
        options |= job.options | ({} if shrinking == Shrinking() else penalty_of(shrinking))
    say(str(explore(**options)))


def _facts(result: Any, *names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names}


def _present(result: Any, rows: str, facts: dict[str, Any], output: Path | None, as_json: bool) -> None:
    if output is not None:
        from shrinkage.tables.exporting import write_table

        write_table(result.to_frame(), output)
    if as_json:
        from shrinkage.models.results import positive_class

        positive = positive_class(result.family)
        facts = facts if positive is None else {"positive_class": positive} | facts
        say_json({"family": result.family.name, **facts, rows: result.to_frame().to_dict("records")})
    else:
        say(result.summary())
