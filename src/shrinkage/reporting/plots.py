"""`plot`: the picture of any result."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from shrinkage._support.arguments import require_choice
from shrinkage.errors import InputError
from shrinkage.reporting import (
    curve_plots,
    discovery_plots,
    effect_plots,
    evaluation_plots,
    inference_plots,
    interval_plots,
    maps,
    model_plots,
    path_plots,
    survival_plots,
)
from shrinkage.reporting.fonts import supply_fonts

# The kinds of plot for each type of result, by name so as not to import them all. The first is the default.
PLOTS: dict[str, dict[str, Callable[..., Axes]]] = {
    "Path": {"path": path_plots.plot_path},
    "CrossValidation": {
        "curve": curve_plots.plot_curve,
        "path": path_plots.plot_path,
        "settings": curve_plots.plot_settings,
    },
    "Evaluation": {
        "calibration": evaluation_plots.plot_calibration,
        "roc": evaluation_plots.plot_roc,
        "lift": evaluation_plots.plot_lift,
        "lorenz": evaluation_plots.plot_lorenz,
        "survival": survival_plots.plot_held_out,
    },
    "Debiased": {"intervals": interval_plots.plot_intervals},
    "Stability": {"stability": inference_plots.plot_stability, "map": maps.plot_stability_map},
    "Discoveries": {
        "groups": discovery_plots.plot_groups,
        "columns": discovery_plots.plot_columns,
        "map": discovery_plots.plot_discovery_map,
    },
    "Comparison": {"comparison": inference_plots.plot_comparison},
    "Model": {
        "coefficients": model_plots.plot_coefficients,
        "effects": effect_plots.plot_effects,
        "map": maps.plot_map,
        "residuals": model_plots.plot_residuals,
        "calibration": model_plots.plot_calibration,
        "survival": survival_plots.plot_survival,
    },
}


def plot(result: Any, kind: str | None = None, *arguments: Any, **options: Any) -> Axes:
    """Draw one `kind` of plot of a result, into `ax` or a new figure, and return the `Axes`."""
    kinds = next((PLOTS[base.__name__] for base in type(result).__mro__ if base.__name__ in PLOTS), None)
    if kinds is None:
        raise InputError(f"A {type(result).__name__} has no plot; use its `to_frame()`.")
    if kind is None:  # a field is mapped, unless the `top` few of its cells are asked for
        is_field = "map" in kinds and getattr(result, "training", result).grid is not None
        kind = "map" if is_field and "top" not in options else next(iter(kinds))
    require_choice(kind, kinds, "kind")
    try:
        signature(kinds[kind]).bind(result, *arguments, **options)
    except TypeError as error:
        known = ", ".join(list(signature(kinds[kind]).parameters)[1:])
        raise InputError(f"For the plot {kind!r}: {error}. It takes {known}.") from None
    drawn = kinds[kind](result, *arguments, **options)
    for ax in np.ravel(np.array(drawn, dtype=object)):
        supply_fonts(ax)
    return drawn
