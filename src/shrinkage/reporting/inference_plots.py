"""Plots of stability and the comparison of methods."""

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import whole_number
from shrinkage.inference.comparison.result import Comparison
from shrinkage.inference.comparison.verdict import method_name
from shrinkage.inference.stability.result import Stability
from shrinkage.reporting import canvas
from shrinkage.reporting.style import BLUE, INK, MUTED, RED, capitalized, metric_name, number


def plot_stability(result: Stability, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """How often each of the `top` variables is selected, and how often any member of its cluster is."""
    order = np.argsort(-result.probability, kind="stable")[: whole_number(top, "top")]
    shown = order[result.probability[order] > 0]
    shares, clustered = result.probability[shown], result.to_frame().cluster_probability.to_numpy()
    ax = canvas.prepared(ax, canvas.height_for(len(shown)) + 0.25)
    rows = canvas.named_rows(ax, [result.feature_names[column] for column in shown])
    colors = [BLUE if share >= result.threshold - 1e-12 else MUTED for share in shares]
    ax.hlines(rows, 0, shares, colors=colors, linewidth=1.6)
    ax.scatter(shares, rows, s=26, c=colors, zorder=3)
    ax.axvline(
        result.threshold, color=INK, linestyle="--", linewidth=1, label=f"threshold {result.threshold:.2f}"
    )
    if (higher := clustered[shown] > shares).any():
        words = "it or a correlated variable"
        ax.plot(clustered[shown][higher], rows[higher], "D", ms=4.5, color=RED, mfc="white", label=words)
    ax.set_xlim(0, 1.02)
    canvas.legend_above(ax)
    canvas.name_axes(ax, "Share of half-samples that select the variable")
    bound = f"at most {result.expected_false:.2g} expected to be false"
    canvas.footnote(ax, f"{len(result.selected)} of {len(clustered):,} selected; {bound}")
    return ax


def plot_comparison(result: Comparison, *, ax: Axes | None = None) -> Axes:
    """Each method's gain over the null model, with one paired standard error either side."""
    ax = canvas.prepared(ax, 1.5 + 0.3 * len(result.methods))
    rows = canvas.named_rows(ax, [capitalized(method_name(name)) for name in result.methods])
    gain, se = result.gain, result.gain_se
    ax.axvline(0, color=MUTED, linewidth=0.8)
    # Least squares can lose by so much as to hide the differences between all the others.
    known = np.isfinite(gain + se)
    reach = (np.abs(gain) + se)[known & (gain >= 0)].max(initial=0) or abs(result.mean[0])
    inside = known & (gain > -4 * reach)
    for row, name in zip(rows, result.methods, strict=True):
        chosen = name == result.recommended
        color, label = (BLUE, "recommended") if chosen else (MUTED, None)
        if inside[row]:
            ax.hlines(row, gain[row] - se[row], gain[row] + se[row], color=color, linewidth=1.5)
            ax.plot(gain[row], row, "o", ms=6, color=color, mfc=color if chosen else "white", label=label)
        else:
            text = ax.text(0.01, row, f"← {number(gain[row], 3)}", transform=ax.get_yaxis_transform())
            text.set(va="center", fontsize=canvas.SMALL, color=MUTED, backgroundcolor="white")
    scores = ax.secondary_yaxis("right")
    scores.set_yticks(rows, [number(score) for score in result.mean])
    scores.tick_params(length=0, labelsize=canvas.SMALL)
    scores.spines["right"].set_visible(False)
    scores.set_ylabel("Score", color=MUTED, fontsize=canvas.SMALL)
    canvas.legend_above(ax)
    canvas.name_axes(ax, f"Improvement on the null model's {metric_name(result.metric)}")
    canvas.footnote(ax, "Nested cross-validation; bars span one paired standard error either side")
    return ax
