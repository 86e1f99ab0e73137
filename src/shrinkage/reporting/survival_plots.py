"""Survival curves in groups of risk: the model's, and beside them those that were observed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from shrinkage._support.arguments import whole_number
from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.models.evaluation.new_rows import against
from shrinkage.models.evaluation.result import Evaluation
from shrinkage.models.model import Model
from shrinkage.problem.new_rows import role_values
from shrinkage.problem.roles import as_weights
from shrinkage.reporting import canvas, checks
from shrinkage.reporting.style import BLUE, INK, MUTED, PALETTE, RED, number, shortened

# Curves are read at so many even times, not at any row's own.
_TIMES = 150


def plot_survival(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    groups: int = 3,
    strata: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A model's mean survival curve in `groups` of rising risk, or each row's if there are at most 9.

    With `y`, a `Survival`, each group's observed curve is drawn beside it, and its numbers at risk below. With
    competing risks the curves are the cumulative incidence.
    """
    if model.baseline is None:
        raise InputError(
            f"Survival curves need a Cox or Fine and Gray model, not {model.family.with_article} one."
        )
    X = model.training.read(X)
    risk = model.predict(X, kind="link", **options)
    apart, outcome = y is None and len(risk) <= len(PALETTE), None
    if y is not None:
        response = against(model, X, y, weights, **options)[1]
        outcome, weights, strata = response.y, response.weights, y.strata if strata is None else strata
    elif apart or (weights is None and not model.training.has_weights):
        weights = np.ones(len(risk))
    else:
        weights = as_weights(role_values(model.training, X, "weights", weights, True, len(risk)), len(risk))
    members = (
        {f"row {row}": np.array([row]) for row in range(len(risk))}
        if apart
        else _risk_groups(risk, weights, groups)
    )

    def risks(times: Array) -> Array:
        return model.incidence(X, times, strata=strata, **options).T

    return _draw(model, risks, members, weights, outcome, np.sign(weights), ax)


def plot_held_out(evaluation: Evaluation, *, groups: int = 3, ax: Axes | None = None) -> Axes:
    """The plot "survival" of a model, for the rows that were judged."""
    if not evaluation.family.is_survival:
        raise InputError(f"Survival curves need a survival model, not {evaluation.family.with_article} one.")
    rows, weights = evaluation.rows, evaluation.rows.response.weights
    members = _risk_groups(rows.model.link[0], weights, 1 if rows.model.constant else groups)
    return _draw(evaluation.model, rows.risks, members, weights, rows.response.y, rows.counts, ax)


def _risk_groups(risk: Array, weights: Array, groups: int) -> dict[str, Array]:
    used = np.flatnonzero(weights)
    members = [used[rows] for rows in checks.by_prediction(risk[used], whole_number(groups, "groups"))]
    known = {1: ["all rows"], 2: ["low risk", "high risk"], 3: ["low risk", "middle risk", "high risk"]}
    names = known.get(len(members), [f"risk group {rank + 1}" for rank in range(len(members))])
    return dict(zip(names, members, strict=True))


def _draw(
    model: Model,
    risks: Callable[[Array], Array],
    members: dict[str, Array],
    weights: Array,
    outcome: Array | None,
    counts: Array,
    ax: Axes | None,
) -> Axes:
    """`risks` gives each row's chance of the event by some times. A row is at risk `counts` times."""
    assert model.baseline is not None
    family, moments, follow_up = model.family, model.baseline.times, model.baseline.follow_up
    end = 1.02 * moments.max() if follow_up is None else follow_up.max()
    times, shares = np.linspace(min(0, moments.min()), end, _TIMES), np.zeros((len(members), len(weights)))
    for share, rows in zip(shares, members.values(), strict=True):
        share[rows] = weights[rows] / weights[rows].sum()

    def shown(survival: Array) -> Array:
        return 1 - survival if family.competing_risks else survival

    curves = checks.mean_survival(risks, shares, times)
    ax = canvas.prepared(ax)
    colors = [PALETTE[rank % len(PALETTE)] for rank in range(len(members))]
    if len(members) == 3:
        colors = [BLUE, PALETTE[2], RED]
    dashed: dict[str, Any] = {"linewidth": 1, "linestyle": (0, (2, 1))}
    for curve, rows, color in zip(curves, members.values(), colors, strict=True):
        ax.step(times, shown(curve), where="post", color=color, linewidth=1.8)
        if outcome is not None:
            followed = times[times <= outcome[0, rows].max()]
            estimate = family.observed_survival(outcome[:, rows], weights[rows], followed)
            ax.step(followed, shown(estimate), where="post", color=color, **dashed)
    ax.set(xlim=(times[0], times[-1] or 1), ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    title = "Cumulative incidence" if family.competing_risks else "Probability of survival"
    canvas.name_axes(ax, shortened(model.training.roles.get("time", "Time")), title)
    canvas.label_ends(
        ax, times[-1] or 1, shown(np.fmin.reduce(curves, axis=1, initial=1)), list(members), colors
    )
    if outcome is not None:
        ax.plot([], color=INK, linewidth=1.8, label="model")
        ax.plot([], color=INK, label="Aalen-Johansen" if family.competing_risks else "Kaplan-Meier", **dashed)
        canvas.legend_above(ax)
        canvas.footnote(ax, "Numbers at risk")
        for (name, rows), color in zip(members.items(), colors, strict=True):
            _count_at_risk(ax, name, outcome[:, rows], counts[rows], color)
    if np.isnan(curves[:, : -_TIMES // 10]).any():
        canvas.footnote(ax, "A curve stops where the follow-up of its training rows ends")
    return ax


def _count_at_risk(ax: Axes, name: str, outcome: Array, counts: Array, color: str) -> None:
    """One more line under the axis, with a number at each tick."""
    line = canvas.footnote(ax, " ")
    style: dict[str, Any] = {"va": "center", "fontsize": canvas.SMALL - 1, "annotation_clip": False}
    ticks = ax.get_xticks()
    for tick in ticks:
        # At the first tick, those count who enter then.
        entered = outcome[2] <= tick if tick == ticks[0] else outcome[2] < tick
        count = number(round(counts @ (entered & (outcome[0] >= tick))))
        ax.annotate(count, (tick, 0.5), xycoords=("data", line), ha="center", color=color, gid=name, **style)
    ax.annotate(name, (1, 0.5), xycoords=("axes fraction", line), ha="right", color=MUTED, **style)
