"""Scores of a path on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkage._support.arrays import Array, to_host
from shrinkage.designs.base import Block, Design, Sums
from shrinkage.designs.moments import Moments
from shrinkage.designs.passes import PredictorPass
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.families.base import Response
from shrinkage.models.evaluation import ranking
from shrinkage.models.evaluation.losses import ROW_LOSSES
from shrinkage.models.path import Path

# Linear predictors held at once, in numbers.
_CELLS = 1 << 21


@dataclass(frozen=True)
class Metric:
    """`score(family, eta, response, nuisance)` gives one value per lambda: a weighted sum if `additive`."""

    name: str
    score: Callable[[Family, Array, Response, Array], Array]
    additive: bool = True
    maximize: bool = False
    perfect: float = 0.0  # the score of a perfect prediction; NaN if it is not known
    smooth: bool = False  # whether a small change of the predictions is known to change it little

    @property
    def is_squared_error(self) -> bool:
        """Whether, for a Gaussian fit, it is the mean squared error."""
        return self.additive and self.name in ("deviance", "mse")


def _deviance(family: Family, eta: Array, response: Response, nuisance: Array) -> Array:
    return 2 * (to_host(family.evaluate(eta, response, nuisance)[0]) - float(family.saturated_loss(response)))


def _total(name: str, family: Family, eta: Array, response: Response, nuisance: Array) -> Array:
    return ROW_LOSSES[name](family.along(nuisance), eta, response.y) @ response.weights


def _auc(family: Family, eta: Array, response: Response, nuisance: Array) -> Array:
    cases = response.weights * response.y[0]
    return np.array([ranking.outranking(row[0], cases, response.weights - cases).value for row in eta])


def _concordance(family: Family, eta: Array, response: Response, nuisance: Array) -> Array:
    y = family.ranked(response.y)
    return np.array([ranking.concordance(row[0], y, response.weights) for row in eta])


def _custom(
    function: Callable[..., float], family: Family, eta: Array, response: Response, nuisance: Array
) -> Array:
    y, means = family.decode(response.y), family.along(nuisance).mean(eta)
    return np.array(
        [function(y, mean[0] if len(mean) == 1 else mean.T, response.weights) for mean in means], float
    )


_METRICS = {
    metric.name: metric
    for metric in (
        Metric("deviance", _deviance, smooth=True),
        *(Metric(name, partial(_total, name), smooth=name != "misclassification") for name in ROW_LOSSES),
        Metric("auc", _auc, False, True, 1.0),
        Metric("concordance", _concordance, False, True, 1.0),
    )
}


def as_metric(metric: Any, family: Family, maximize: bool = False) -> Metric:
    """The metric for a name, for None, or for a function `(y, predicted, weights) -> score`."""
    if callable(metric):
        return Metric(
            getattr(metric, "__name__", "custom"), partial(_custom, metric), False, maximize, np.nan
        )
    name = family.default_metric if metric is None else metric
    if name not in family.metrics:
        raise InputError(
            f"For the {family.name} family `metric` must be {', '.join(family.metrics)}, not {metric!r}."
        )
    if maximize and not _METRICS[name].maximize:
        raise InputError(f"`maximize` is for a callable `metric`; a smaller {name} is better.")
    return _METRICS[name]


def score_rows(metric: Metric, path: Path, rows: Design) -> tuple[Array, float]:
    """The weighted sum of the metric over `rows` at each lambda, and their total weight."""
    task = _Score(path.family, path.predictor(), metric)
    if metric.additive:
        total, weight = rows.reduce(task)
        return total, weight
    value, weight = task(rows.whole())
    return value * weight, weight


@dataclass(frozen=True, eq=False)
class _Score(PredictorPass):
    metric: Metric

    @np.errstate(over="ignore")
    def __call__(self, block: Block) -> Sums:
        x, scores, score = self.predictor.own_columns(block), [], self.metric.score
        step = max(1, _CELLS // (x.shape[0] * self.family.n_outputs + 1))
        for start in range(0, self.n_lambdas, step):
            part = self.predictor.rows(slice(start, start + step))
            scores.append(to_host(score(self.family, part.eta(block, x), block.response, part.nuisance)))
        return np.concatenate(scores), float(block.response.weights.sum())


def squared_error_from(moments: Moments, path: Path) -> Array | None:
    """A Gaussian path's sum of squared errors from the rows' cross-products; None if that would cancel."""
    assert moments.products is not None
    count, slopes = len(path.training.deviations), path.slopes.transpose(0, 2, 1)
    used, size = np.concatenate([path.columns, np.arange(count, len(moments.sums))]), len(path.columns)
    offsets = moments.sums[used] / moments.weight
    covariance = moments.products.take(used, axis=0).take(used, axis=1) / moments.weight
    covariance -= offsets[:, None] * offsets
    fitted = (slopes.reshape(len(path) * slopes.shape[1], size) @ covariance[:size, :size]).reshape(
        slopes.shape
    )
    variance = np.einsum("lkj,lkj->l", slopes, fitted - 2 * covariance[size:, :size])
    bias = path.constants + slopes @ moments.means[path.columns] - moments.means[count:]
    errors = variance + covariance[size:, size:].trace() + (bias**2).sum(axis=1)
    squares = moments.squares / moments.weight
    largest = squares[count:].sum() + (slopes**2 @ squares[path.columns]).sum(axis=1)
    return errors * moments.weight if (errors > 1e-6 * largest).all() else None
