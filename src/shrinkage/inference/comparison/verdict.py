"""What a comparison of methods shows, in plain words."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import stdtrit

if TYPE_CHECKING:
    from shrinkage.inference.comparison.result import Comparison

NULL = "null"
PLAIN = ("least_squares", "unpenalized")
# The correlation from which two columns count as collinear.
COLLINEAR = 0.8
_NAMES = {"unpenalized": "unpenalised fit", "scad": "SCAD", "mcp": "MCP", "l0": "L0", "graph_net": "GraphNet"}


class Verdict(NamedTuple):
    """The method to use, and why."""

    method: str
    text: str


def judge(comparison: "Comparison") -> Verdict:
    """Ask in turn: is there any skill, does a penalty add to it, and which penalty?"""
    methods, gain = comparison.methods, np.nan_to_num(comparison.gain, nan=-np.inf)
    # A lead counts as clear at the one-sided 5% level.
    clear = float(stdtrit(comparison.curve.n_folds - 1, 0.95))
    top = 1 + int(gain[1:].argmax())
    # As a share of the null model's error, the gain varies less between easy and hard folds.
    relative = np.isfinite(comparison.skill[top])
    lead, se = (comparison.skill, comparison.skill_se) if relative else (gain, comparison.gain_se)
    if not lead[top] > clear * se[top] + 1e-10 * relative:
        return Verdict(NULL, f"{_no_skill(comparison, top)} {_shape(comparison)}")
    method, plain = methods[top], next((name for name in methods if name in PLAIN), None)
    sentences = []
    if plain is not None:
        lead, se = (values[top] for values in comparison.lead_over(plain))
        # A lead that is tiny, or small and within its noise, is not worth the bias.
        if lead <= (0.05 if lead <= se else 0.005) * gain[top]:
            method = plain
            sentences.append(
                f"Regularising does not help here: {_words(plain)} predicts as well as any penalty."
            )
        else:
            sure = "helps" if lead > clear * se else "probably helps"
            sentences.append(
                f"Regularising {sure}: {_words(method)} beats {_words(plain)} by {lead:.3g} +/- {se:.2g}."
            )
    position = methods.index(method)
    sentences.append(f"Use {_words(method)}: it beats {_null(comparison)} by {_gain(comparison, position)}.")
    if method != plain:
        sentences.append(_sparse_or_dense(comparison, position, clear))
    return Verdict(method, " ".join(filter(None, [*sentences, _shape(comparison)])))


def _no_skill(comparison: "Comparison", top: int) -> str:
    start = f"Nothing beats {_null(comparison)}"
    if not comparison.gain[top] > 0:
        return f"{start}: no method predicts held-out rows better."
    return (
        f"{start} by a clear margin: {_words(comparison.methods[top])} comes closest, with a gain of "
        f"{_gain(comparison, top)}, which chance could explain."
    )


def _sparse_or_dense(comparison: "Comparison", position: int, clear: float) -> str:
    methods = comparison.methods
    sparse = [i for i, name in enumerate(methods) if name not in (NULL, "ridge", *PLAIN)]
    if "ridge" not in methods or not sparse:
        return ""
    dense = methods[position] == "ridge"
    rival = methods[max(sparse, key=comparison.gain.__getitem__)] if dense else "ridge"
    lead, se = (values[position] for values in comparison.lead_over(rival))
    if lead <= se:
        return f"Its lead over {_words(rival)} is within the noise, so few or many columns may matter."
    degree = "clearly" if lead > clear * se else "somewhat"
    points = "many small effects" if dense else "a few strong effects"
    return f"It is {degree} ahead of {_words(rival)}, which points to {points}."


def _shape(comparison: "Comparison") -> str:
    training = comparison.models[0].training
    rows, columns, share = training.n_rows, len(training.deviations), comparison.collinear_share
    text = f"There are {rows:,} rows for {columns:,} columns"
    if columns >= rows:
        text += ", so no unpenalised fit is determined"
    elif rows < 10 * columns:
        text += ", few enough for an unpenalised fit to be noisy"
    if share == 0:
        return f"{text}."
    return (
        f"{text}, and {max(share, 0.01):.0%} of the columns correlate at {COLLINEAR} or more with another: "
        "which of those gets the credit is partly chance."
    )


def _gain(comparison: "Comparison", position: int) -> str:
    text, skill = f"{comparison.gain[position]:.3g}", comparison.skill[position]
    if np.isfinite(skill):
        return f"{text} in {comparison.metric} (skill {skill:.2g} +/- {comparison.skill_se[position]:.2g})"
    return f"{text} +/- {comparison.gain_se[position]:.2g} in {comparison.metric}"


def _null(comparison: "Comparison") -> str:
    null = comparison.models[0]
    if len(null.selected):
        return "the unpenalised columns alone"
    return "the mean" if null.family.has_intercept else "the baseline hazard"


def method_name(method: str) -> str:
    """A method as it is called in a sentence."""
    return _NAMES.get(method, method.replace("_", " ") if method.isidentifier() else method)


def _words(method: str) -> str:
    name = method_name(method)
    bare = name in ("least squares", "ridge") or not (method.isidentifier() and name.islower())
    return name if bare else f"the {name}"
