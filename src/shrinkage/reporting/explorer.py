"""The explorer: one offline page on which to move lambda, switch the penalty and re-sample."""

import tempfile
import webbrowser
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.errors import InputError
from shrinkage.models.fitting import AutomaticGrid, grid_of
from shrinkage.models.results import positive_class
from shrinkage.penalties import ElasticNet, Lasso, Penalty, Ridge
from shrinkage.problem.options import Options, TuningKeywords, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.reporting import lesson
from shrinkage.reporting.geometry import geometry_of, leading_pair
from shrinkage.reporting.methods import method_title, response_name
from shrinkage.reporting.page import page_path, write_page
from shrinkage.reporting.panel import Method, Sample, panel_data
from shrinkage.reporting.style import capitalized, counted, shortened
from shrinkage.tuning.api import cross_validate
from shrinkage.tuning.folds import FoldPlan, Split, make_splits
from shrinkage.tuning.metrics import Metric, as_metric
from shrinkage.tuning.resampling import Fold, Resampler, blended, with_penalty
from shrinkage.tuning.result import CrossValidation
from shrinkage.tuning.validation import validate

MOST_RESAMPLES = 100
_SWITCH = (Lasso, Ridge, ElasticNet)


@entry_point
def explore(
    X: Any = None,
    y: Any = None,
    output: Any = None,
    *,
    show: bool = True,
    resamples: int = 20,
    title: str | None = None,
    **options: Unpack[TuningKeywords],
) -> Path:
    """Write a page on which to move lambda, switch the penalty and re-sample, and open it in the browser.

    Everything is computed now. The page needs no server or network, and holds no rows of the data.

    Parameters
    ----------
    X, y, **options
        As for `cross_validate`. With no data the page is a lesson on simulated rows. A `penalty` other than
        the lasso, ridge and the elastic net is added to the switch.
    output : str or path, optional
        The file to write, ending in .html; by default one in a new temporary folder.
    show : bool
        Whether to open the page in the browser.
    resamples : int
        How many random halves of the rows to refit, up to 100. With `groups`, or folds that are not random,
        a half is made of whole folds. The lesson draws new rows instead.
    title : str, optional
        The page's heading.

    Returns
    -------
    pathlib.Path
        The file that was written.
    """
    path = None if output is None else page_path(output)
    whole_number(resamples, "resamples", 0, MOST_RESAMPLES)
    if X is not None:
        panel, context = _explored(X, y, resamples, options)
    elif y is None and set(options) <= {"seed"}:
        panel = panel_data(lesson.methods(resamples, options.get("seed", 0)))
        context = {"lesson": True, "title": "What a penalty does", "pair": ["x1", "x2"]}
    else:
        raise InputError("`y` and the options of a fit need data: give X too, or nothing for the lesson.")
    path = path or Path(tempfile.mkdtemp(prefix="shrinkage-"), "explorer.html")
    write_page("explorer.html", path, panel, **(context | ({} if title is None else {"title": title})))
    if show:
        webbrowser.open(path.resolve().as_uri())
    return path


def _explored(
    X: Any, y: Any, resamples: int, options: TuningKeywords
) -> tuple[dict[str, Any], dict[str, Any]]:
    options.setdefault("stop_early", False)  # overfitting is part of what the page shows
    asked = cross_validate(X, y, **options)
    problem, splits = asked.path.require_problem("The explorer"), asked.splits or ()
    metric = as_metric(options.get("metric"), problem.family, options.get("maximize", False))
    by_rows = asked.folding.kind == "random" and not asked.folding.grouped
    grid = grid_of(Options.among(options))
    if isinstance(grid, AutomaticGrid):  # ridge has all columns from the start
        grid = replace(grid, max_nonzero=None)
    with single_threaded_blas():
        results = [asked] + [
            validate(with_penalty(problem, penalty), splits, metric, grid) for penalty in _alternatives(asked)
        ]
        halves = _halves(problem, None if by_rows else splits, resamples, asked.folding.seed)
        pair = leading_pair(asked.path, asked.index("min"))
        methods = [Method(capitalized(method_title(cv)), cv, _start(cv)) for cv in results]
        fitted = _refitted(problem, methods, halves, metric, pair)
        for method, *samples in zip(methods, *fitted, strict=True):
            method.samples += [method.validated(method.cv, geometry_of(method.cv.path, pair)), *samples]
    training, names = asked.path.training, asked.path.feature_names
    context = {
        "lesson": False,
        "title": f"Exploring {response_name(asked.path) or 'the model'}",
        "size": f"{counted(training.n_rows, 'row')} and {counted(len(names), 'predictor')}"
        + (f", after dropping {counted(training.n_dropped, 'incomplete row')}" if training.n_dropped else ""),
        "family": problem.family.name.replace("_", " "),
        "positive": positive_class(problem.family),
        "note": None if asked.default_rule == "1se" else asked.note(),
        "scheme": asked.scheme,
        "by_rows": by_rows,
        "failed": len(halves) - len(fitted),
        "pair": None if pair is None else [shortened(names[column]) for column in pair],
    }
    return panel_data(methods), context


def _start(cv: CrossValidation) -> int:
    """The default rule's lambda, unless there is nothing to see there."""
    return cv.index(None if cv.path.n_nonzero[cv.index()] else "min")


def _alternatives(asked: CrossValidation) -> list[Penalty]:
    """The rest of the switch, with the factors and bounds that the user gave."""
    own = asked.path.penalty  # the switch shows names, so it has each name once
    return [kind(**own.per_column) for kind in _SWITCH if own.name != kind.name or asked.path.blend < 1]


def _halves(problem: Problem, folds: Sequence[Split] | None, count: int, seed: int) -> list[Split]:
    """Random halves in complementary pairs. Made of whole `folds`, they keep dependent rows together."""
    groups = None
    if not count or (folds is not None and not problem.design.in_memory):
        return []
    if folds is not None:
        groups = np.full(problem.design.n_rows, -1)
        for position, split in enumerate(folds):
            groups[split.test & (groups < 0)] = position
    halves = make_splits(problem, FoldPlan(2, groups, repeats=-(-count // 2), seed=seed))[:count]
    # A few folds can be halved in only a few ways.
    return halves if groups is None else list({half.train.tobytes(): half for half in halves}.values())


def _refitted(
    problem: Problem, methods: list[Method], halves: list[Split], metric: Metric, pair: Array | None
) -> list[list[Sample]]:
    """Each method on each half, scored on the other half. A half that lacks a class, say, is left out."""

    def refit(fold: Fold, method: Method) -> Sample:
        cv = method.cv
        path = blended(fold.fit(cv.path.penalty, cv.lambdas), cv.setting.get("blend"))
        return method.sample(path, fold.score(path, metric).scores, path.converged, geometry_of(path, pair))

    def run(fold: Fold) -> list[Sample]:
        try:
            return [refit(fold, method) for method in methods]
        except InputError:
            return []

    return [samples for samples in Resampler(problem, halves).map(run) if samples]
