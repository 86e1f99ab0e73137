"""The intervals of `debias`, as ratios on a logarithmic axis where the family has them."""

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import require_choice, whole_number
from shrinkage.families.base import bounded_exp
from shrinkage.inference.debiasing.result import ADJUSTMENTS, Debiased
from shrinkage.reporting import canvas
from shrinkage.reporting.style import BLUE, MUTED, capitalized
from shrinkage.reporting.traces import SCALES, for_class


def plot_intervals(result: Debiased, *, top: int = 25, scale: str = "sd", ax: Axes | None = None) -> Axes:
    """The intervals of the `top` effects with the smallest p-values. `scale` is as for a path, for numbers."""
    require_choice(scale, SCALES, "scale")
    shown, ratio = result.ranked(whole_number(top, "top")), result.family.ratio_name
    known, units = np.isfinite(result.se[shown]), result.deviations[shown] if scale == "sd" else 1.0
    ends = np.where(known, [result.estimate[shown], result.lower[shown], result.upper[shown]], np.nan) * units
    (estimate, lower, upper), none = (bounded_exp(ends), 1.0) if ratio else (ends, 0.0)
    bases = [result.bases[row] for row in shown]
    names = [
        result.feature_names[row] + (f" vs {base}" if base else "")
        for row, base in zip(shown, bases, strict=True)
    ]
    ax = canvas.prepared(ax, canvas.height_for(len(shown)) + 0.4)
    rows = canvas.named_rows(ax, names)
    ax.axvline(none, color=MUTED, linewidth=0.8)
    alpha = 1 - result.level
    strong = result.p_adjusted[shown] <= alpha
    words = f"{ADJUSTMENTS[result.adjust]}-adjusted p ≤ {alpha:.3g}"
    for chosen, color, face, label in (
        (strong, BLUE, BLUE, words),
        (~strong & known, MUTED, "white", "the others"),
    ):
        if chosen.any():
            ax.hlines(rows[chosen], lower[chosen], upper[chosen], color=color, linewidth=1.5)
            label = label if strong.any() else f"none has a {words}"
            ax.plot(estimate[chosen], rows[chosen], "o", ms=5, color=color, mfc=face, label=label)
    for row in rows[~known]:
        ax.text(none, row, " no interval", color=MUTED, va="center", fontsize=canvas.SMALL)
    if ratio:
        ax.set_xscale("log")
        canvas.log_ticks(ax.xaxis, lower[known].min(initial=0.99), upper[known].max(initial=1.01))
    canvas.legend_above(ax)
    title = capitalized(ratio) if ratio else "Effect" if any(bases) else "Coefficient"
    title += " per standard deviation" if scale == "sd" and not any(bases) else ""
    canvas.name_axes(
        ax, f"{title}, with a {100 * result.level:g}% interval{for_class(result.positive_class)}"
    )
    if any(bases) and not all(bases):
        canvas.footnote(ax, f"A number's effect is per {'standard deviation' if scale == 'sd' else 'unit'}")
    if len(shown) < len(result.se):
        canvas.footnote(
            ax, f"The {len(shown)} smallest p-values of {len(result.se):,}; each interval holds singly"
        )
    return ax
