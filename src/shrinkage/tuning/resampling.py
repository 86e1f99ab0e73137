"""The one loop over splits: each fold learns from its training rows alone, and is scored on its held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.lanes import LANES
from shrinkage._support.lazy import lazy
from shrinkage._support.progress import Progress
from shrinkage._support.threads import Result
from shrinkage.designs.base import Design
from shrinkage.designs.moments import Moments, sum_moments
from shrinkage.designs.passes import Loss
from shrinkage.errors import InputError
from shrinkage.models.path import Path
from shrinkage.penalties import Penalty
from shrinkage.problem.problem import Problem
from shrinkage.solvers.path.walk import Advance, Walk
from shrinkage.solvers.solution import Solution
from shrinkage.tuning.borrowing import Borrower, Lender
from shrinkage.tuning.folds import Split
from shrinkage.tuning.metrics import Metric, score_rows, squared_error_from
from shrinkage.tuning.unseen import mixing_unseen

# Below this many cells of X a fold is mostly interpreter time, which threads cannot share, unless its path is
# compiled. Wide data counts as so many columns for each row, since the rest are rarely read.
_LEAST_PARALLEL_CELLS, _COLUMNS_PER_ROW = 100_000, 8
# About how many numbers a fold keeps for each row (weights, or risk sets too) and for each coordinate; and how
# many more for each coordinate while it runs.
_PER_ROW, _PER_COUPLED_ROW, _PER_COORDINATE, _RUNNING_PER_COORDINATE = 1.5, 5, 18, 48
# The memory for all folds, running or suspended: a multiple of the size of X, or at least so many bytes. Sparse
# X is small beside any Hessian of its columns.
_ALLOWANCE, _LEAST_ALLOWANCE, _LEAST_SPARSE_ALLOWANCE = 1.4, 48 << 20, 192 << 20
# While a working set grows it takes about so many times its size. Below the second, folds always run side by side.
_GROWING_COPIES, _LEAST_RUNNING_ALLOWANCE = 2.5, 256 << 20
# The folds' places on their paths are kept in any case up to so many bytes in all, or this share of the size of X.
_SLIGHT_BYTES, _SLIGHT_SHARE = 40 << 20, 0.3
# Up to about so many folds of a stream run at once anyway, and making one again takes passes.
_STREAMED_KEPT = 24
# The linear predictors of all rows that are held at a time.
_SCORED_CELLS = 1 << 20


class FoldScore(NamedTuple):
    """One fold's score at each lambda, its weight, and the state of its fits."""

    scores: Array
    weight: float
    converged: Array
    finite: Array


class Fold:
    """One split of a problem. All that it derives is made when first needed, and again after `suspend`."""

    def __init__(self, whole: Problem, split: Split, threads: int = 1, position: int = 0) -> None:
        self.whole, self.split, self.threads, self.position = whole, split, threads, position
        # For each penalty, by its identity: the solve in progress, or just its last fit.
        self._walks: dict[int, tuple[Problem, Walk]] = {}
        self._starts: dict[int, Solution] = {}
        self._moments: Moments | None = None  # of transformed rows that there was no room to keep

    @lazy
    def removed(self) -> Moments | None:
        """The sums over the held-out rows, if those over the training rows follow from them."""
        if not self.split.complementary or self.whole.untransformed is not None:
            return None
        total = self.whole.moments
        return sum_moments(self.held_out, self.whole.family, total.shift, total.products is not None)

    @lazy
    def problem(self) -> Problem:
        """What the training rows teach."""
        problem = self.whole.on_rows(self.split.train, self.threads, self.removed)
        return problem if self._moments is None else replace(problem, known_moments=self._moments)

    @lazy
    def held_out(self) -> Design:
        """The held-out rows, imputed as the training rows teach."""
        return self.whole.rows_for(
            self.whole if self.whole.untransformed is None else self.problem, self.split.test
        )

    @property
    def parts(self) -> list["Fold"]:
        """The folds on which its fits are scored: itself, or for a single split the parts of its held-out rows."""
        parts = [Fold(self.whole, Split(self.split.train, rows, False)) for rows in self.split.parts]
        for part in parts:
            part.problem = self.problem
        return parts or [self]

    def fit(
        self,
        penalty: Penalty,
        lambdas: Array,
        advance: Advance = None,
        more: bool = False,
        lender: Lender | None = None,
    ) -> Path:
        """Fit the training rows. With `more`, the next call with this penalty goes on from here."""
        if (key := id(penalty)) not in self._walks:
            problem = with_penalty(self.problem, penalty)
            guide = Borrower(lender, lambda: self.held_out) if lender and self.removed else None
            self._walks[key] = problem, Walk(problem.solver, self._starts.pop(key, None), guide=guide)
        problem, walk = self._walks[key] if more else self._walks.pop(key)
        return Path.of(problem, walk.extend(lambdas, advance, more))

    @property
    def solving_bytes(self) -> int:
        """The size of its working sets."""
        return sum(walk.nbytes for _, walk in self._walks.values())

    def suspend(self, room: float, least: float = 0) -> None:
        """Keep about `room` bytes at most, giving up first what is quickest to make again.

        It keeps its place on the path also if that alone takes no more than `least`.
        """
        design, family = self.whole.design, self.whole.family
        numbers = design.n_rows * design.holds_response * (_PER_ROW if family.rowwise else _PER_COUPLED_ROW)
        numbers += _PER_COORDINATE * design.n_columns * family.n_outputs * len(self._walks)
        gram = 0 if (products := self.whole.moments.products) is None else products.nbytes
        learned = 8 * numbers + gram + (0 if self.whole.untransformed is None else design.nbytes)
        own = learned + gram * (1 + len(self._walks))
        solving = self.solving_bytes
        if "held_out" in vars(self) and own + solving + self.held_out.nbytes > room:
            del self.held_out
        if own > max(room, least):
            self._starts |= {key: walk.last for key, (_, walk) in self._walks.items() if walk.has_begun}
            self._walks.clear()
            vars(self).pop("removed", None)
            problem = vars(self).pop("problem", None)
            if problem is not None and problem.untransformed is not None:
                # Its moments do not follow from those of all rows.
                if learned <= room:
                    self.problem = problem.changed()
                elif gram <= room:
                    self._moments = problem.moments
        elif own + solving > room:
            for _, walk in self._walks.values():
                walk.release(max(room - own, 0) / len(self._walks))

    def score(self, path: Path, metric: Metric) -> FoldScore:
        """Score a path that was fitted to the training rows."""
        path, errors, removed = mixing_unseen(path), None, self.removed
        if removed is not None and removed.products is not None and metric.is_squared_error:
            errors, weight = squared_error_from(removed, path), removed.weight
        if not path.family.rowwise and metric.additive:
            errors, weight = self._partial_likelihood(path)
        elif errors is None:
            errors, weight = score_rows(metric, path, self.held_out)
        return FoldScore(errors / weight, weight, path.converged, path.finite)

    def _partial_likelihood(self, path: Path) -> tuple[Array, float]:
        """What the held-out rows add to the deviance (Verweij and van Houwelingen); it needs no event."""
        response, fold, split = self.whole.design.response, self.problem, self.split
        both = response if split.complementary else response.reweighted(split.train | split.test)
        design, predictor = fold.design.with_response(both), path.predictor()
        step = LANES * max(1, _SCORED_CELLS // (LANES * design.n_rows))
        lots = (predictor.rows(slice(first, first + step)) for first in range(0, len(path), step))
        losses = np.concatenate([design.reduce(Loss(path.family, own))[0] for own in lots])
        deviance = 2 * (losses - float(path.family.saturated_loss(both)))
        return deviance - path.deviance * fold.moments.weight, float(response.weights @ split.test)


class Resampler:
    """The folds of `splits`, and the threads that they share. `part` is what an error calls their rows."""

    def __init__(
        self, problem: Problem, splits: Sequence[Split], part: str = "the training rows of a fold"
    ) -> None:
        design = problem.design
        self.design, self.part = design, part
        # A basis that is computed from its inputs takes no memory of its own, even less than sparse X.
        self.compact = design.sparse or (problem.schema is not None and problem.schema.learns)
        self.nbytes = max(design.nbytes, (problem.untransformed or design).nbytes)
        columns = min(design.n_columns, _COLUMNS_PER_ROW * design.n_rows) * problem.family.n_outputs
        parallel = design.n_rows * columns > _LEAST_PARALLEL_CELLS or problem.solver.compiles
        self.workers = max(1, min(design.threads, len(splits))) if parallel else 1
        self.threads = design.threads // self.workers
        self.least_room = max(_SLIGHT_BYTES, _SLIGHT_SHARE * design.nbytes) / max(1, len(splits))
        self.folds = [Fold(problem, split, self.threads, place) for place, split in enumerate(splits)]

    def make_way(self, solving_bytes: int) -> None:
        """Run fewer folds at once, each on more threads, if working sets of that size would pass the allowance."""
        allowance = max(_ALLOWANCE * self.nbytes, _LEAST_RUNNING_ALLOWANCE)
        most = max(1, int((allowance - self.design.shared_bytes) / (_GROWING_COPIES * solving_bytes + 1)))
        if most < self.workers and not self.design.streamed:
            self.workers, self.threads = most, self.design.threads // most
            for fold in self.folds:
                fold.suspend(0)
                fold.threads = self.threads

    def room(self, solving_bytes: int) -> float:
        """The bytes that a suspended fit may keep, if two running ones have working sets of about that size.

        It ignores the true number of threads, since what is kept changes a fit within its tolerance.
        """
        design, count = self.design, len(self.folds)
        if design.streamed and count < _STREAMED_KEPT:
            return np.inf
        least = _LEAST_SPARSE_ALLOWANCE if self.compact else _LEAST_ALLOWANCE
        running = solving_bytes + self.nbytes / count + 8 * _RUNNING_PER_COORDINATE * design.n_columns
        return (max(_ALLOWANCE * self.nbytes - design.shared_bytes, least) - 2 * running) / (count + 1)

    def map(self, work: Callable[[Fold], Result], title: str = "Resampling") -> list[Result]:
        """`work` on each fold, which is then forgotten."""

        def once(fold: Fold) -> Result:
            result = work(Fold(fold.whole, fold.split, fold.threads, fold.position))
            progress.advance()
            return result

        with Progress(title, len(self.folds)) as progress:
            return self.stage(once)

    def stage(
        self, work: Callable[[Fold], Result], beside: Callable[[], object] | None = None
    ) -> list[Result]:
        """`work` on each fold, which keeps its state. `beside` is one more task, which starts first."""

        def run(fold: Fold | None) -> Result | None:
            if fold is None:
                assert beside is not None
                beside()
                return None
            try:
                return work(fold)
            except InputError as error:
                raise InputError(f"In {self.part}: ", error, " Merge or remove what is that rare.") from None

        tasks = [None, *self.folds] if beside else self.folds
        return self.design.map_folds(run, tasks, self.workers)[1 if beside else 0 :]  # type: ignore[return-value]


def with_penalty(problem: Problem, penalty: Penalty) -> Problem:
    """The same rows under `penalty`, sharing their moments."""
    return problem if penalty is problem.penalty else problem.changed(penalty=penalty)


def null_lambda(problem: Problem) -> Array:
    """A grid of one lambda at which a penalty that selects keeps nothing."""
    return np.array([2 * problem.solver.null.lambda_max + 1])


def blended(path: Path, blend: float | None) -> Path:
    """The relaxed path, or for None the path itself."""
    return path if blend is None else path.relaxed(blend)
