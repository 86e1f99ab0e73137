"""The numbers behind the interactive panel. The page only looks them up; it solves nothing."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.models.path import Path
from shrinkage.reporting.geometry import Geometry
from shrinkage.reporting.style import PALETTE, capitalized, metric_name, shortened, spread
from shrinkage.reporting.traces import SCALES, Traces, nameable, score_range
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.result import CrossValidation

# The table lists this many coefficients. With the limits below, that bounds the page whatever the data.
TABLE_ROWS = 14
MOST_LAMBDAS = 200
_MOST_LINES = 60
_LABEL_GAP = 0.06  # of the chart's height


@dataclass(frozen=True, eq=False)
class Sample:
    """What the page keeps of one fit to one sample of rows. Its size does not grow with a dense path's."""

    entry: dict[str, Any]  # as the script reads it, but for what depends on the other samples
    values: Array  # (lambdas, series), of the series in `entry["keys"]`
    keys: Array  # every series that is ever non-zero
    nonzero: Array  # (series, lambdas), packed into bits


class Method:
    """One position of the switch: a cross-validation, and the lambdas and names that its samples share."""

    def __init__(self, title: str, cv: CrossValidation, start: int, truth: Array | None = None) -> None:
        self.title, self.cv, self.start, self.truth = title, cv, start, truth
        self.scale = "sd" if truth is None else "original"
        self.samples: list[Sample] = []
        evenly = np.linspace(0, len(cv.lambdas) - 1, MOST_LAMBDAS).round().astype(int)
        self.rows = np.union1d(evenly, [start, *map(cv.index, RULES)])
        self.traces = Traces.of(cv.path, self.scale)
        largest = self.traces.keys[self.traces.ranked(start)[: len(PALETTE)]]
        self.named = largest if truth is None else np.flatnonzero(truth)

    def validated(self, cv: CrossValidation, geometry: Geometry | None = None) -> Sample:
        """The sample of all the rows of a cross-validation on this grid."""
        sample = self.sample(cv.path, cv.mean, cv.converged, geometry)
        sample.entry["se"] = _rounded(cv.se[self.rows])
        sample.entry["rules"] = {rule: int(np.searchsorted(self.rows, cv.index(rule))) for rule in RULES}
        sample.entry["rule"] = cv.default_rule
        sample.entry["scoreLimits"] = [float(limit) for limit in score_range(cv.mean, cv.se, cv.maximize)]
        return sample

    def sample(self, path: Path, scores: Array, converged: Array, geometry: Geometry | None) -> Sample:
        """The sample of a path on this grid, with its held-out scores."""
        traces, rows = Traces.of(path, self.scale), self.rows
        values = traces.values[rows]
        kept = np.isin(traces.keys, self.named)
        kept[traces.ranked()[:_MOST_LINES]] = True
        # Whatever the table can show at any lambda is in the page, so that its rows are truly the largest.
        if count := min(TABLE_ROWS, len(kept)):
            largest = np.argpartition(-np.abs(values), count - 1, axis=1)[:, :count]
            kept[largest[np.take_along_axis(values, largest, axis=1) != 0]] = True
        others = values[:, ~kept]
        entry = {
            "keys": traces.keys[kept].tolist(),
            "units": _rounded(traces.units[kept]),
            "band": [_rounded(others.min(axis=1)), _rounded(others.max(axis=1))] if others.size else None,
            "nonzero": path.n_nonzero[rows].tolist(),
            "scores": _rounded(scores[rows]),
            "uncertified": np.flatnonzero(~converged[rows]).tolist(),
            "geometry": None if geometry is None else _geometry(geometry, rows),
        }
        return Sample(entry, values[:, kept], traces.keys, np.packbits(values.T != 0, axis=1))


def panel_data(methods: Sequence[Method]) -> dict[str, Any]:
    """All that the page's script needs. Known true coefficients are shown beside the fits."""
    first, colors = methods[0], dict[int, str]()
    outputs = len(first.traces.outputs)
    total = len(first.traces.features) * outputs
    entries = [_method_entry(method, colors) for method in methods]
    keys = {key for entry in entries for key in entry["keys"]}
    if total <= TABLE_ROWS:  # then the table lists the zeros too
        keys |= set(np.flatnonzero(nameable(first.cv.path).repeat(outputs)).tolist())
    names = {key: first.traces.name(key) for key in sorted(keys)}
    return {
        "methods": entries,
        "names": names,
        "labels": {key: [shortened(names[key], most) for most in (12, 22)] for key in colors},
        "columns": len(first.traces.features),
        "listed": sorted(keys) if total <= TABLE_ROWS else None,
        "tableRows": TABLE_ROWS,
        "truth": None if first.truth is None else first.truth.tolist(),
        "scale": SCALES[first.scale],
        "metric": capitalized(metric_name(first.cv.metric)),
    }


def _method_entry(method: Method, known: dict[int, str]) -> dict[str, Any]:
    samples, lambdas, limits = method.samples, method.cv.lambdas[method.rows], _limits(method.samples)
    keys = np.unique(np.concatenate([method.named, *(sample.entry["keys"] for sample in samples)])).astype(
        int
    )
    counts = np.zeros((len(keys), len(lambdas)), dtype=np.uint8)
    for sample in samples[1:]:
        _, here, there = np.intersect1d(keys, sample.keys, assume_unique=True, return_indices=True)
        counts[here] += np.unpackbits(sample.nonzero[there], axis=1, count=len(lambdas))
    # A logarithmic axis has no place for lambda 0, which stands a little beyond the others.
    positions = np.where(lambdas > 0, lambdas, lambdas[lambdas > 0].min(initial=lambdas[0] or 1) / 3)
    return {
        "title": method.title,
        "lambdas": lambdas.tolist(),
        "positions": positions.tolist(),
        "start": int(np.searchsorted(method.rows, method.start)),
        "colors": _colors(method.named.tolist(), known),
        "limits": limits,
        "scoreLimits": _score_limits(samples),
        "samples": [_sample_entry(sample, method.named.tolist(), *limits) for sample in samples],
        "keys": keys.tolist(),
        "counts": _packed(counts) if len(samples) > 1 else None,
    }


def _sample_entry(sample: Sample, named: list[int], low: float, high: float) -> dict[str, Any]:
    last, gap = dict(zip(sample.entry["keys"], sample.values[-1], strict=True)), _LABEL_GAP * (high - low)
    ends = np.clip([last.get(key, 0.0) for key in named], low, high)
    places = spread(ends, gap, low + gap / 2, high - gap / 2)
    return sample.entry | {
        # As shares of the axis's height, which single precision holds in any units.
        "values": _packed((sample.values.T / (high - low)).astype("<f4")),
        "labels": list(zip(named, _rounded(ends), _rounded(places), strict=True)),
    }


def _geometry(geometry: Geometry, rows: Array) -> dict[str, Any]:
    x, y = map(_rounded, geometry.coefs[rows].T)
    return {"x": x, "y": y, "best": _rounded(geometry.best), "shape": _rounded(geometry.shape)}


def _colors(keys: list[int], known: dict[int, str]) -> dict[int, str]:
    """A colour for each key: where possible the one that it has under another position of the switch."""
    taken = {known[key]: key for key in reversed(keys) if key in known}
    colors = {key: color for color, key in taken.items()}
    free = (color for color in PALETTE if color not in taken)
    colors |= {key: next(free) for key in keys if key not in colors}
    known |= colors | known
    return colors


def _limits(samples: Sequence[Sample]) -> tuple[float, float]:
    """One vertical range for all samples, so that only the lines move; a wild resample is cut off."""
    ranges = np.array([(sample.values.min(initial=0), sample.values.max(initial=0)) for sample in samples])
    low, high = _widened(ranges[0, 0], ranges[0, 1], ranges, 0.3)
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _score_limits(samples: Sequence[Sample]) -> tuple[float, float]:
    ranges = np.array([sample.entry["scoreLimits"] for sample in samples if "se" in sample.entry])
    scores = [score for sample in samples[1:] for score in sample.entry["scores"] if score is not None]
    return _widened(ranges.min(), ranges.max(), np.array(scores), 0.5)


def _widened(low: float, high: float, values: Array, share: float) -> tuple[float, float]:
    """A range that takes in `values`, but grows by at most a share of itself at each end."""
    slack = share * (high - low)
    return float(max(values.min(initial=low), low - slack)), float(
        min(values.max(initial=high), high + slack)
    )


def _rounded(values: Array) -> list[float | None]:
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values]


def _packed(values: Array) -> str:
    return b64encode(values.tobytes()).decode()
