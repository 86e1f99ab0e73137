"""The colours and labels that plots and pages share."""

from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from shrinkage._support.arrays import Array

# Okabe and Ito's colours less the yellow, and three of Paul Tol's: they stay apart for colour-blind readers.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#332288", "#56A5D9", "#882255", "#8A8A2E")
BLUE, RED = PALETTE[:2]
INK, MUTED, FAINT = "#22272E", "#667079", "#C4C9CF"

LAMBDA_LABEL = "λ (the penalty weakens to the right)"

_METRICS = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "auc": "AUC",
    "brier": "Brier score",
    "misclassification": "misclassification rate",
    "deviance": "mean deviance",
}
_PENALTIES = {"scad": "SCAD", "mcp": "MCP", "l0": "L0", "graph_net": "GraphNet"}


def metric_name(metric: str) -> str:
    """A metric as it is called in a sentence."""
    return _METRICS.get(metric, metric)


def method_name(name: str) -> str:
    """A penalty as it is called in a sentence."""
    return _PENALTIES.get(name, name.replace("_", " "))


def capitalized(text: str) -> str:
    """`text` with a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def shortened(name: Any, most: int = 28) -> str:
    """A name on one line, cut in the middle: long names tend to differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def spread(positions: Array, gap: float, low: float, high: float) -> Array:
    """The positions nearest to those given that keep their order, `gap` apart, between `low` and `high`."""
    if not len(positions):
        return positions
    order = np.argsort(positions, kind="stable")
    # Less their share of the gaps, the positions need only be increasing.
    steps = gap * np.arange(len(positions))
    fitted = isotonic_regression(positions[order] - steps).x
    placed = np.empty(len(positions))
    placed[order] = np.clip(fitted, low, high - steps[-1]) + steps
    return placed


def number(value: Any, digits: int = 4) -> str:
    """A count with separators, any other number to a few digits, and text as it is."""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if value == 0 or 10**digits <= abs(float(value)) + 0.5 < 1e9:
        return f"{value + 0.0:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def counted(count: int, noun: str) -> str:
    """ "1 row", "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
