"""The colours and labels that plots and pages share."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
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
    "robust_mse": "capped squared error",
    "pinball": "pinball loss",
    "rps": "ranked probability score",
}


def metric_name(metric: str) -> str:
    """A metric as it is called in a sentence."""
    return _METRICS.get(metric, metric)


def capitalized(text: str) -> str:
    """`text` with a capital first letter, and the others as they are."""
    return text[:1].upper() + text[1:]


def shortened(name: Any, most: int = 28) -> str:
    """A name on one line, `most` letters wide. It is cut in the middle: long names tend to differ at their ends."""
    text = _one_line(name)
    if _start(text, most) == text:
        return text
    return f"{_start(text, most // 2)}…{_start(text[::-1], (most - 1) // 2)[::-1]}"


def labels_for(names: Sequence[Any], most: int = 28) -> list[str]:
    """Each name `shortened`, but so that different names keep different labels."""
    texts = list(map(_one_line, names))
    alike = defaultdict[str, list[str]](list)
    for text in dict.fromkeys(texts):
        alike[shortened(text, most)].append(text)
    labels: dict[str, str] = {}
    for label, group in alike.items():
        # Show where they differ: from the start of that word, if there is room.
        shared = len(os.path.commonprefix(group))  # noqa: RUF071
        head = _start(group[0], most // 3)
        word = len(list(takewhile(str.isalnum, group[0][:shared][::-1])))
        first = shared - min(word, most // 4)
        for text in group:
            rest = _start(text[first:], most - most // 3 - 2)
            own = label if len(group) == 1 else f"{head}…{rest}{'' if rest == text[first:] else '…'}"
            labels[text] = f"{own}{len(labels) + 1}" if own in labels.values() else own
    return [labels[text] for text in texts]


def _one_line(name: Any) -> str:
    return " ".join("".join(own if own.isprintable() else " " for own in str(name)).split())


def _start(text: str, width: int) -> str:
    """As much of `text` as is `width` letters wide. A Chinese, Japanese or Korean character counts as two."""
    ends = np.cumsum([1 + (unicodedata.east_asian_width(own) in "WF") for own in text[:width]])
    return text[: np.searchsorted(ends, width, side="right")]


def listed(items: Sequence[str], most: int = 8) -> str:
    """ "a, b and c"."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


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


def interval(lower: float, upper: float) -> str:
    """ "0.120 to 0.450"."""
    return f"{number(lower, 3)} to {number(upper, 3)}"


def counted(count: int, noun: str) -> str:
    """ "1 row", "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
