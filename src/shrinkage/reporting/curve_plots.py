"""The cross-validation curve."""

import numpy as np
from matplotlib.axes import Axes

from shrinkage.errors import InputError
from shrinkage.reporting import canvas
from shrinkage.reporting.style import BLUE, FAINT, INK, MUTED, PALETTE, capitalized, metric_name
from shrinkage.reporting.traces import score_range
from shrinkage.tuning.result import CrossValidation


def marked_rules(cv: CrossValidation, rule: str | None = None) -> dict[str, int]:
    """The positions that a rule and the best score choose; none if no lambda can be chosen."""
    return {name: cv.index(name) for name in (rule or cv.default_rule, "1se", "min")} if cv.can_choose else {}


def plot_curve(cv: CrossValidation, *, rule: str | None = None, ax: Axes | None = None) -> Axes:
    """The held-out score with one standard error either side, the rules, and the size of each model.

    "1se" and "min" are always marked, and "paired-1se" if it is the `rule` or the default. Repeats are thin lines.
    """
    rules, lambdas, sizes = marked_rules(cv, rule), cv.lambdas, cv.path.n_nonzero
    ax, shown = _score_axes(cv, ax), np.isfinite(cv.mean) & np.isfinite(cv.se)
    for alone in cv.by_repeat()[:30] if cv.n_repeats > 1 else ():
        ax.plot(lambdas, alone.mean, color=BLUE, alpha=0.25, linewidth=0.6)
    ax.errorbar(lambdas[shown], cv.mean[shown], cv.se[shown], fmt="o", ms=2.8, color=BLUE, ecolor=FAINT, lw=1)
    canvas.lambda_axis(ax, lambdas, margin=0.015)
    low, high = ax.set_ylim(score_range(cv.mean, cv.se, cv.maximize))
    if (beyond := ~((cv.mean >= low) & (cv.mean <= high))).any():
        edge, marker = (0.015, "v") if cv.maximize else (0.985, "^")
        heights = np.full(beyond.sum(), low + edge * (high - low))
        ax.plot(lambdas[beyond], heights, marker, ms=3, color=MUTED, label="off the scale")
    canvas.flag_uncertified(ax, lambdas, cv.converged)
    if rules:
        bar = cv.mean[rules["min"]] + (-1 if cv.maximize else 1) * cv.se[rules["min"]]
        ax.plot(lambdas[[rules["1se"], rules["min"]]], [bar, bar], color=INK, linewidth=0.7)
    ordered = sorted(rules.items(), key=lambda item: ("null", "1se", "min", "paired-1se").index(item[0]))
    canvas.mark(
        ax, {f"{name}: λ = {lambdas[i]:.3g}, {sizes[i]:,} non-zero": lambdas[i] for name, i in ordered}
    )
    canvas.legend(ax, loc="best", frameon=True, edgecolor="none", framealpha=0.9)
    if cv.setting:
        canvas.footnote(ax, ("Best setting: " if cv.candidates else "") + _setting(cv))
    canvas.explain_end(ax, cv.stop_reason)

    top = ax.secondary_xaxis("top")
    counted = np.unique(np.linspace(0, len(lambdas) - 1, 7).round().astype(int))
    top.set_xticks(lambdas[counted], [f"{size:,}" for size in sizes[counted]])
    top.minorticks_off()
    top.tick_params(length=0, labelsize=canvas.SMALL, labelcolor=MUTED)
    top.spines["top"].set_visible(False)
    top.set_xlabel("Non-zero coefficients", color=MUTED, fontsize=canvas.SMALL)
    return ax


def plot_settings(cv: CrossValidation, *, ax: Axes | None = None) -> Axes:
    """One curve for each `l1_ratio` or relaxed blend that was searched, with a dot at its best score."""
    if not cv.candidates:
        raise InputError("Only one setting was fitted. Give several values of `l1_ratio`, or `relax=True`.")
    ax = _score_axes(cv, ax)
    bests = {own: marked_rules(own).get("min") for own in cv.candidates}
    sign = -1 if cv.maximize else 1
    ranked = sorted(bests, key=lambda own: np.inf if bests[own] is None else sign * own.mean[bests[own]])
    named = [own for own in cv.candidates if own in ranked[: len(PALETTE)]]
    for own, best in bests.items():
        color = PALETTE[named.index(own)] if own in named else FAINT
        ax.plot(
            own.lambdas,
            np.where(own.converged, own.mean, np.nan),
            "o-",
            markevery=[] if best is None else [best],
            color=color,
            linewidth=2.4 if own.setting == cv.setting else 1.1,
            zorder=1 + (own in named),
            label=_setting(own) if own in named else None,
        )
    canvas.lambda_axis(ax, np.unique(np.concatenate([own.lambdas for own in bests]))[::-1], margin=0.015)
    ax.set_ylim(score_range(cv.mean, cv.se, cv.maximize))
    canvas.legend(ax, loc="best")
    canvas.footnote(ax, "Thick: the setting that was chosen")
    return ax


def _score_axes(cv: CrossValidation, ax: Axes | None) -> Axes:
    ax = canvas.prepared(ax)
    canvas.name_axes(ax, "", f"{capitalized(metric_name(cv.metric))}, held out")
    return ax


def _setting(cv: CrossValidation) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in cv.setting.items())
