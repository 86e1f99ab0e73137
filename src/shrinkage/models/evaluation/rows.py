"""The rows that are judged: what happened in each, and what a model and the null model predicted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.lazy import lazy
from shrinkage.families.base import Family, Response, bounded_exp
from shrinkage.families.cox import Baseline
from shrinkage.models.evaluation.losses import ROW_LOSSES
from shrinkage.models.model import Model


@dataclass(frozen=True, eq=False)
class Predictions:
    """What one model, or one for each fold, says of some rows. The rows run along the last axis.

    Attributes
    ----------
    link, mean : ndarray
        The linear predictor and the expected response, with the offset.
    per_unit : ndarray
        `mean` for a row of size 1; see `JudgedRows.sizes`.
    losses : dict
        Each row's deviance and other losses, where the family's loss is a sum over rows.
    constant : bool
        Whether it predicts the same for all rows of a fold, their sizes apart.
    baselines : tuple of (Baseline, int)
        For survival: each model's baseline, and how many consecutive rows it predicts.
    """

    link: Array
    mean: Array
    per_unit: Array
    losses: dict[str, Array]
    constant: bool
    baselines: tuple[tuple[Baseline, int], ...]

    @classmethod
    def of(cls, model: Model, link: Array, response: Response) -> Self:
        """From the linear predictor (outputs, rows) without the offset."""
        family, y, offset = model.family, response.y, response.offset
        whole = link if offset is None else link + offset
        mean, sized = family.mean(whole), offset is not None and family.takes_exposure
        losses = {
            name: own(family, whole[None], y)[0] for name, own in ROW_LOSSES.items() if _has(family, name)
        }
        if family.rowwise:
            losses["deviance"] = family.deviances(whole, y)
        constant = not len(model.selected) and (offset is None or sized)
        baselines = () if model.baseline is None else ((model.baseline, y.shape[1]),)
        return cls(whole, mean, family.mean(link) if sized else mean, losses, constant, baselines)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of several, one after another."""
        return cls(
            np.hstack([part.link for part in parts]),
            np.hstack([part.mean for part in parts]),
            np.hstack([part.per_unit for part in parts]),
            {name: np.hstack([part.losses[name] for part in parts]) for name in parts[0].losses},
            all(part.constant for part in parts),
            tuple(baseline for part in parts for baseline in part.baselines),
        )

    @property
    def order(self) -> Array:
        """What ranks the rows. A constant ranks none, though it differs a little from fold to fold."""
        return np.zeros_like(self.per_unit) if self.constant else self.per_unit


def _has(family: Family, loss: str) -> bool:
    """For classes, the squared error is reported as the Brier score, and the absolute error not at all."""
    return loss in family.metrics and not (family.has_classes and loss in ("mse", "mae"))


@dataclass(frozen=True, eq=False)
class JudgedRows:
    """Rows of positive weight with their predictions. One that several folds held out is there for each.

    Attributes
    ----------
    response : Response
        With the weights as the user gave them, shared among a row's copies.
    units : ndarray
        The independent unit, numbered from 0, that each row belongs to.
    positions : ndarray
        The row that each entry is a copy of.
    """

    family: Family
    response: Response
    model: Predictions
    null: Predictions
    units: Array
    positions: Array

    @lazy
    def counts(self) -> Array:
        """The share of a row that each entry stands for."""
        return 1 / np.bincount(self.positions)[self.positions]

    def merged(self, predicted: Array, observed: Array, weights: Array) -> tuple[Array, Array, Array]:
        """For each row, of all its copies: the mean of `predicted`, what was `observed`, and the total weight."""
        _, first, codes = np.unique(self.positions, return_index=True, return_inverse=True)
        return np.bincount(codes, predicted * self.counts), observed[..., first], np.bincount(codes, weights)

    @property
    def sizes(self) -> Array:
        """Under a log link, exp(offset), such as the exposure; otherwise 1."""
        offset = self.response.offset
        return (
            bounded_exp(offset[0])
            if offset is not None and self.family.takes_exposure
            else np.ones(len(self.units))
        )

    @property
    def observed(self) -> Array:
        """What `mean` is the expectation of."""
        return self.response.y

    def contrasts(self, predictions: Predictions) -> tuple[Array, Array]:
        """For classes: what ranks the rows, and which are cases, for each class against the rest.

        Ordered classes are instead cut in two at each threshold, and the cases lie above it.
        """
        order, cases = predictions.order, self.observed
        if self.family.has_thresholds:
            return order[:0:-1].cumsum(axis=0)[::-1], cases[:0:-1].cumsum(axis=0)[::-1]
        return order, cases

    def risk_order(self, time: float, predictions: Predictions) -> Array:
        """What ranks the rows by their risk at `time`. Without strata that is the same at all times."""
        stratified = len(self.family.strata_labels) > 1
        return self.risks(np.array([time]), predictions)[0] if stratified else predictions.order[0]

    def risks(self, times: Array, predictions: Predictions | None = None) -> Array:
        """The chance (times, rows) of the event by each time, under the model unless other `predictions` are given.

        It is NaN past the follow-up of the rows that the model was fitted to.
        """
        predictions, strata = predictions or self.model, self.response.y[3].astype(np.intp)
        hazards, stop = np.empty((len(times), len(strata))), 0
        for baseline, count in predictions.baselines:
            own = slice(stop, stop := stop + count)
            present, codes = np.unique(strata[own], return_inverse=True)
            curves = np.array([baseline.at(times, stratum) for stratum in present.tolist()])
            hazards[:, own] = curves[codes].T * bounded_exp(predictions.link[0, own] - baseline.reference)
        return -np.expm1(-hazards)
