"""The numbers behind the interactive panel. The page only looks them up; it solves nothing."""

import math
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.blas import single_threaded_blas
from shrinkage.models.path import Path
from shrinkage.reporting.geometry import Geometry
from shrinkage.reporting.style import PALETTE, capitalized, labels_for, metric_name, spread
from shrinkage.reporting.traces import Traces, nameable, score_range, variables_kept
from shrinkage.tuning.curve import RULES
from shrinkage.tuning.metrics import Metric
from shrinkage.tuning.resampling import Fold, Resampler
from shrinkage.tuning.result import CrossValidation

# These limits bound the page, whatever the data. A path is kept whole if it takes no more numbers than its
# budget; otherwise the page holds the largest coefficients at each lambda.
WHOLE_BUDGET, SMALL_BUDGET = 500_000, 20_000
MOST_LAMBDAS = 200
_MOST_LINES = 100
# Up to so many series, the table lists those that are zero too.
_LISTED = 14
_LABEL_GAP = 0.062  # of the chart's height
_LABEL_LENGTHS = (10, 14, 19, 25)


def metric_of(cv: CrossValidation) -> Metric:
    """The metric that `cv` was scored by."""
    assert cv.search is not None
    return cv.search.metric


def null_score(cv: CrossValidation) -> float:
    """The score, on the same folds, of the model with no penalised column.

    The first lambda's score is not that: a fold's own path may start before it.
    """
    metric = metric_of(cv)

    def score(fold: Fold) -> list[tuple[float, float]]:
        null = Path.of(fold.problem, fold.problem.solver.null.solution)
        return [(own.scores[0], own.weight) for own in (part.score(null, metric) for part in fold.parts)]

    with single_threaded_blas():
        scores, weights = np.concatenate(
            Resampler(cv.path.require_problem("A page"), cv.splits or ()).map(score)
        ).T
    defined = ~np.isnan(scores)
    return float(np.average(scores[defined], weights=weights[defined]))


def is_null(path: Path) -> Array:
    """Which fits are the null model. They come first."""
    return path.lambdas >= path.require_problem("A page").solver.null.solution.lambdas[0]


@dataclass(frozen=True, eq=False)
class Sample:
    """What the page keeps of one fit to one sample of rows."""

    entry: dict[str, Any]  # as the script reads it, but for what depends on the other samples
    values: Array  # (lambdas, series), of the series in `entry["keys"]`
    keys: Array  # every series that is ever non-zero
    nonzero: Array  # (series, lambdas), packed into bits


class Method:
    """One position of the switch: a cross-validation, and the lambdas and names that its samples share.

    The page opens at the choice of `rule`, or else at the position `start`.
    """

    def __init__(
        self, title: str, cv: CrossValidation, rule: str | None, start: int = 0, truth: Array | None = None
    ) -> None:
        self.title, self.cv, self.rule, self.truth = title, cv, rule, truth
        self.rules = tuple(dict.fromkeys([*RULES, rule or RULES[0]]))
        self.start = start if rule is None else cv.index(rule)
        self.scale = "sd" if truth is None else "original"
        self.samples: list[Sample] = []
        evenly = np.linspace(0, len(cv.lambdas) - 1, MOST_LAMBDAS).round().astype(int)
        self.rows = np.union1d(evenly, [self.start, *map(cv.index, self.rules)])
        self.traces = Traces.of(cv.path, self.scale)
        leading = self.traces.keys[self.traces.leading(self.start)[: len(PALETTE)]]
        self.named = leading if truth is None else np.flatnonzero(truth)

    def validated(
        self, cv: CrossValidation, null: float, geometry: Geometry | None = None, budget: int = SMALL_BUDGET
    ) -> Sample:
        """The sample of all the rows of a cross-validation on this grid; `null` is the null model's score."""
        sample = self.sample(cv.path, cv.mean, cv.converged, geometry, budget)
        limits = score_range(np.append(cv.mean, null), np.append(cv.se, 0), cv.maximize)
        sample.entry.update(
            se=_rounded(cv.se[self.rows]),
            rules={rule: int(np.searchsorted(self.rows, cv.index(rule))) for rule in self.rules},
            nulls=int(np.count_nonzero(is_null(cv.path)[self.rows])),
            nullScore=_rounded([null])[0],
            scoreLimits=list(map(float, limits)),
        )
        return sample

    def sample(
        self,
        path: Path,
        scores: Array,
        converged: Array,
        geometry: Geometry | None,
        budget: int = SMALL_BUDGET,
    ) -> Sample:
        """The sample of a path on this grid, with its held-out scores. It takes about `budget` numbers at most."""
        traces, rows = Traces.of(path, self.scale), self.rows
        values = traces.values[rows]
        nonzero, named = values != 0, np.isin(traces.keys, self.named)
        kept, depth = np.ones(len(named), dtype=bool), None
        if np.logical_or.accumulate(nonzero).sum() > budget:
            # Whatever the table can show at any lambda is in the page, so that its rows are truly the largest.
            depth, kept = max(_LISTED, budget // (4 * len(rows))), named.copy()
            largest = np.argpartition(-np.abs(values), min(depth, len(kept)) - 1, axis=1)[:, :depth]
            kept[largest[np.take_along_axis(nonzero, largest, axis=1)]] = True
        order = traces.ranked()
        order = np.concatenate([np.flatnonzero(named), order[(kept & ~named)[order]]])
        others = np.delete(values, order[:_MOST_LINES], axis=1)
        entry = {
            "keys": traces.keys[order].tolist(),
            "units": _rounded(traces.units[order]),
            "firsts": nonzero[:, order].argmax(axis=0).tolist(),
            "depth": depth,
            "drawn": _MOST_LINES,
            "band": [_rounded(others.min(axis=1)), _rounded(others.max(axis=1))] if others.size else None,
            "nonzero": nonzero.sum(axis=1).tolist(),
            "variables": variables_kept(path)[rows].tolist(),
            "scores": _rounded(scores[rows]),
            "uncertified": np.flatnonzero(~converged[rows]).tolist(),
            "geometry": None if geometry is None else _geometry(geometry, rows),
        }
        return Sample(entry, values[:, order], traces.keys, np.packbits(nonzero.T, axis=1))


def panel_data(methods: Sequence[Method]) -> dict[str, Any]:
    """All that the page's script needs. Known true coefficients are shown beside the fits."""
    first, colors = methods[0], dict[int, str]()
    traces, training = first.traces, first.cv.path.training
    entries = [_method_entry(method, colors) for method in methods]
    keys = {key for entry in entries for key in entry["keys"]}
    every = np.flatnonzero(nameable(first.cv.path).repeat(len(traces.outputs)))
    listed = sorted(keys.union(every.tolist())) if len(every) <= _LISTED and len(keys) <= _LISTED else None
    names = {key: traces.name(key) for key in listed or sorted(keys)}
    labels = (labels_for([names[key] for key in colors], most) for most in _LABEL_LENGTHS)
    shapes = ((key, traces.bases.get(key // len(traces.outputs))) for key in names)
    return {
        "methods": entries,
        "rule": first.rule,
        "names": names,
        "labels": [dict(zip(colors, own, strict=True)) for own in labels],
        "shapes": {key: variable.kind for key, variable in shapes if variable is not None},
        "variables": len(training.variables),
        "levels": training.schema is not None
        and any(len(own) > 2 for own in training.schema.levels.values()),
        "listed": listed,
        "banded": any(method.samples[0].entry["band"] for method in methods),
        "truth": None if first.truth is None else first.truth.tolist(),
        "scale": traces.title,
        "metric": capitalized(metric_name(first.cv.metric)),
        "maximize": first.cv.maximize,
    }


def _method_entry(method: Method, known: dict[int, str]) -> dict[str, Any]:
    samples, lambdas, limits = method.samples, method.cv.lambdas[method.rows], _limits(method.samples)
    keys = np.array(sorted(set(method.named.tolist()).union(*(own.entry["keys"] for own in samples))), int)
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
    stored = np.arange(len(sample.values)) >= np.array(sample.entry["firsts"])[:, None]
    return sample.entry | {
        # As shares of the axis's height, which single precision holds in any units.
        "values": _packed((sample.values.T[stored] / (high - low)).astype("<f4")),
        "labels": list(zip(named, _rounded(ends), _rounded(places), strict=True)),
    }


def _geometry(geometry: Geometry, rows: Array) -> dict[str, Any]:
    return {
        name: list(map(_rounded, values[rows])) if values.ndim > 1 else _rounded(values)
        for name, values in geometry._asdict().items()
    }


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
    ends = np.clip([values.min(initial=low), values.max(initial=high)], low - slack, high + slack)
    return float(ends[0]), float(ends[1])


def _rounded(values: Any) -> list[float | None]:
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in np.asarray(values).tolist()]


def _packed(values: Array) -> str:
    return b64encode(values.tobytes()).decode()
