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
from shrinkage.penalties import ElasticNet, Lasso, Penalty, Ridge, as_penalty
from shrinkage.problem.options import Options, TuningKeywords, entry_point
from shrinkage.problem.problem import Problem
from shrinkage.reporting import lesson
from shrinkage.reporting.geometry import geometry_of, leading_pair
from shrinkage.reporting.methods import method_title
from shrinkage.reporting.outcome import outcome_paragraph, response_name, size_phrase
from shrinkage.reporting.page import page_path, write_page
from shrinkage.reporting.panel import (
    SMALL_BUDGET,
    WHOLE_BUDGET,
    Method,
    Sample,
    metric_of,
    null_score,
    panel_data,
)
from shrinkage.reporting.recipe import recipe_of_lambda
from shrinkage.reporting.style import capitalized
from shrinkage.tables.conventions import Origin
from shrinkage.tuning.api import cross_validate
from shrinkage.tuning.chance import with_evidence
from shrinkage.tuning.folds import FoldPlan, Split, make_splits
from shrinkage.tuning.metrics import Metric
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
    origin: Origin | None = None,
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
    origin : optional
        For the command line, which reads the file itself: what the page's calls name as their data.

    Returns
    -------
    pathlib.Path
        The file that was written.
    """
    path = None if output is None else page_path(output)
    whole_number(resamples, "resamples", 0, MOST_RESAMPLES)
    if X is not None:
        panel, context = _explored(X, y, resamples, origin, options)
    elif y is None and set(options) <= {"seed"}:
        panel = panel_data(lesson.methods(resamples, options.get("seed", 0)))
        context = {"lesson": True, "title": "What a penalty does", "pair": ["x1", "x2"], "notes": ()}
    else:
        raise InputError("`y` and the options of a fit need data: give X too, or nothing for the lesson.")
    path = path or Path(tempfile.mkdtemp(prefix="shrinkage-"), "explorer.html")
    write_page("explorer.html", path, panel, **(context | ({} if title is None else {"title": title})))
    if show:
        webbrowser.open(path.resolve().as_uri())
    return path


def _explored(
    X: Any, y: Any, resamples: int, origin: Origin | None, options: TuningKeywords
) -> tuple[dict[str, Any], dict[str, Any]]:
    options.setdefault("stop_early", False)  # overfitting is part of what the page shows
    asked = cross_validate(X, y, **options)
    problem, splits, metric = asked.path.require_problem("The explorer"), asked.splits or (), metric_of(asked)
    by_rows = asked.folding.kind == "random" and not asked.folding.grouped
    grid = grid_of(Options.among(options))
    if isinstance(grid, AutomaticGrid):  # ridge has all columns from the start
        grid = replace(grid, max_nonzero=None)
    kinds, null = _alternatives(asked), null_score(asked)
    with single_threaded_blas():
        others = (with_penalty(problem, kind(**asked.path.penalty.per_column)) for kind in kinds)
        results = [asked, *(with_evidence(validate(own, splits, metric, grid)) for own in others)]
        results = [cv for cv in results if cv is asked or cv.can_choose]
        halves = _halves(problem, None if by_rows else splits, resamples, asked.folding.seed)
        pair = leading_pair(asked.path, asked.index("min"))
        methods = [Method(capitalized(method_title(cv)), cv, asked.default_rule) for cv in results]
        fitted = _refitted(problem, methods, halves, metric, pair)
        for method, *samples in zip(methods, *fitted, strict=True):
            whole = method.validated(method.cv, null, geometry_of(method.cv.path, pair), WHOLE_BUDGET)
            method.samples += [whole, *samples]
    names = asked.path.feature_names
    context = {
        "lesson": False,
        "title": f"Exploring {response_name(asked.path) or 'the model'}",
        "outcome": outcome_paragraph(asked),
        "size": size_phrase(asked),
        "notes": [cv.note() for cv in results],
        "recipes": [recipe_of_lambda(asked, origin, **_settings(asked, cv)) for cv in results],
        "scheme": asked.scheme,
        "by_rows": by_rows,
        "failed": len(halves) - len(fitted),
        "pair": None if pair is None else [names[column] for column in pair],
    }
    return panel_data(methods), context


def _alternatives(asked: CrossValidation) -> list[type[Penalty]]:
    """The rest of the switch. It shows names, so it has each name once."""
    return [kind for kind in _SWITCH if asked.path.penalty.name != kind.name or asked.path.blend < 1]


def _settings(asked: CrossValidation, cv: CrossValidation) -> dict[str, Any]:
    """The arguments that set the penalty of `cv`, with the factors and bounds as the user spelled them."""
    penalty, fitted = as_penalty(asked.arguments["penalty"]), cv.path.penalty
    if cv is not asked:
        penalty = type(fitted)(**penalty.per_column)
    elif asked.arguments["l1_ratio"] is not None:
        penalty = penalty.with_l1_ratio(fitted.mixing)
    return {"penalty": penalty} | ({"relax": [cv.path.blend]} if cv.path.blend < 1 else {})


def _halves(problem: Problem, folds: Sequence[Split] | None, count: int, seed: int) -> list[Split]:
    """Random halves in complementary pairs. Made of whole `folds`, they keep dependent rows together."""
    groups = None
    if not count or (folds is not None and not problem.design.in_memory):
        return []
    if folds is not None and len(folds) == 1:  # one validation set, which cannot be halved
        if (groups := folds[0].groups) is None:
            return []
    elif folds is not None:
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

    budget = min(SMALL_BUDGET, WHOLE_BUDGET // max(1, len(halves)))

    def refit(fold: Fold, method: Method) -> Sample:
        cv = method.cv
        path = blended(fold.fit(cv.path.penalty, cv.lambdas), cv.setting.get("blend"))
        scores = fold.score(path, metric).scores
        return method.sample(path, scores, path.converged, geometry_of(path, pair), budget)

    def run(fold: Fold) -> list[Sample]:
        try:
            return [refit(fold, method) for method in methods]
        except InputError:
            return []

    return [samples for samples in Resampler(problem, halves).map(run) if samples]
