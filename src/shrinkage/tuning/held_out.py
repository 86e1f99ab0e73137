"""Each row as the folds that held it out predict it: means, survival, scores and prediction intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array, as_vector, to_host
from shrinkage._support.blas import single_threaded_blas
from shrinkage._support.memory import require_memory
from shrinkage.designs.base import Block, Pass, Sums
from shrinkage.designs.passes import Predictor
from shrinkage.errors import InputError
from shrinkage.families.base import Response
from shrinkage.models.evaluation.refits import fit_constant
from shrinkage.models.evaluation.rows import JudgedRows, Predictions
from shrinkage.models.margins import Margins
from shrinkage.models.path import Path
from shrinkage.problem.problem import Problem
from shrinkage.tuning.folds import Folding, Split, independent_units
from shrinkage.tuning.resampling import Fold, Resampler
from shrinkage.tuning.unseen import mixing_unseen

# About how many numbers are held for each row and output.
_PER_ROW = 40


class FoldRows(NamedTuple):
    """The held-out rows of one fold, with the predictions of its model and of its null model."""

    response: Response
    model: Predictions
    null: Predictions


def predict_fold(fold: Fold, path: Path, index: int = -1) -> FoldRows:
    """The predictions of one fit of a `path` on the fold's training rows."""
    model = path[index]
    null = fit_constant(fold.problem, model.family)
    (blocks,) = fold.held_out.reduce(_Links(mixing_unseen(path).predictor([index])))
    link, response = np.hstack([link for link, _ in blocks]), _joined([response for _, response in blocks])
    constant = np.repeat(null.constants.T, link.shape[1], axis=1)
    return FoldRows(
        response, Predictions.of(model, link, response), Predictions.of(null[0], constant, response)
    )


@dataclass(frozen=True, eq=False)
class _Links(Pass):
    """A list of each block's linear predictor, without the offset, and its response; for the rows with weight."""

    predictor: Predictor

    def __call__(self, block: Block) -> Sums:
        link = to_host(self.predictor.eta(replace(block, response=replace(block.response, offset=None)))[0])
        response = block.response.mapped(to_host)
        used = response.weights > 0
        return ([(link[:, used], response.take(used))],)


def _joined(parts: Sequence[Response]) -> Response:
    offsets = [part.offset for part in parts if part.offset is not None]
    offset = np.hstack(offsets) if offsets else None
    return Response(
        np.hstack([part.y for part in parts]), np.hstack([part.weights for part in parts]), offset
    )


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out rows of all folds, one fold after another.

    Attributes
    ----------
    rows : JudgedRows
        Their `positions` are places among the problem's rows. Streamed rows are just counted.
    units : str
        What `rows.units` are, in words.
    """

    problem: Problem
    rows: JudgedRows
    units: str

    @classmethod
    def of(
        cls, problem: Problem, splits: Sequence[Split], folding: Folding, predict: Callable[[Fold], FoldRows]
    ) -> "HeldOut":
        """Run `predict` on every fold. A streamed row cannot be told again, so there the first repeat serves."""
        design = problem.design
        splits = [split for split in splits if design.holds_response or not split.repeat]
        numbers = _PER_ROW * design.n_rows * problem.family.n_outputs * (splits[-1].repeat + 1)
        require_memory(numbers, "Holding every row's prediction", "Use a sample of the rows.")
        with single_threaded_blas():
            return cls.joined(problem, splits, folding, Resampler(problem, splits).map(predict))

    @classmethod
    def joined(
        cls, problem: Problem, splits: Sequence[Split], folding: Folding, folds: Sequence[FoldRows]
    ) -> "HeldOut":
        """From what each of the splits predicted."""
        responses, models, nulls = zip(*folds, strict=True)
        sizes = [len(response.weights) for response in responses]
        if problem.design.holds_response:
            positions = np.concatenate([np.flatnonzero(split.test) for split in splits])
        else:
            positions = np.arange(sum(sizes))
        units, words = independent_units(splits, folding, np.split(positions, np.cumsum(sizes)[:-1]))
        counts = 1 / np.bincount(positions)[positions]  # a row counts once, however many repeats held it out
        response = _joined(responses).reweighted(counts * problem.weight_unit)
        predictions = Predictions.joined(models), Predictions.joined(nulls)
        return cls(problem, JudgedRows(problem.family, response, *predictions, units, positions), words)

    def means(self, names: Sequence[Any]) -> Any:
        """Each row's expected response, as `predict` gives it. `names` are those of several outputs."""
        means, exposure = self.rows.model.mean, self.problem.per_exposure
        means = means if exposure is None else means * exposure[self.rows.positions]
        return self._aligned(means, names if len(means) > 1 else None)

    def survival(self, times: Any) -> Any:
        """Each row's chance of not having had the event by each of `times`."""
        if not self.rows.family.is_survival:
            raise InputError(f"Survival curves need a Cox model, not {self.rows.family.with_article} one.")
        times = as_vector(np.atleast_1d(times), "times")
        return self._aligned(1 - self.rows.risks(times), times.tolist())

    def _aligned(self, values: Array, columns: Sequence[Any] | None) -> Any:
        """The means of `values` (any, held-out rows) over the folds, with one row for each that the user gave."""
        problem = self.problem
        count = problem.design.n_rows + problem.n_dropped
        places = self.rows.positions if problem.kept is None else problem.kept[self.rows.positions]
        with np.errstate(invalid="ignore"):
            means = np.array([np.bincount(places, own, count) for own in values]) / np.bincount(
                places, None, count
            )
        if problem.index is None:
            return means[0] if columns is None else means.T
        import pandas

        if columns is None:
            return pandas.Series(means[0], problem.index, name="prediction")
        return pandas.DataFrame(means.T, problem.index, list(columns))

    def margins(self) -> Margins:
        """The margins of prediction intervals, from the held-out errors."""
        rows, family = self.rows, self.rows.family
        errors = family.link(rows.response.y[0]) - rows.model.link[0]
        weights = self.problem.design.response.weights[self.rows.positions] * self.problem.weight_unit
        return Margins.of(errors, rows.counts, weights, family.never_negative)
