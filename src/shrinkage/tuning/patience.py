"""When cross-validation has seen enough of its curve, and how far it goes before it looks again.

Both follow from the curve and the shape of the problem, never from its storage or the threads. The numbers were
tuned on whole curves of `benchmarks/early_stopping.py`. A step is a hundredth of the grid, and scores are
counted in standard errors of the best one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.panels import LANES
from shrinkage.problem.problem import Problem
from shrinkage.tuning.curve import Curve

PAST_BEST = "the held-out score is clearly past its best"
LEVEL = "the held-out score has levelled off past its best"


class _Limits(NamedTuple):
    # The least distance from the best.
    steps: int
    # The curve must rise by this over the best's lead on the start, within these bounds. A best with a small
    # lead may be noise, while the true signal is yet to enter.
    rise: float
    least_rise: float
    most_rise: float
    # Or the training fit has so little left to gain, beyond this share of the rise so far, that the held-out
    # score cannot better its best. That gain is known once this share of the coefficients is in the model.
    gain: float
    credit: float
    share: float


_SMALL = _Limits(6, 7, 0.7, 2.5, 0.15, 1, 0.7)
# Large data has smoother curves, and each lambda past the best costs much.
_LARGE, _LARGE_CELLS = _Limits(3, 3, 0.15, 1.5, 0.35, 1, 0.3), 1e6
# For scores that count or rank, and for paths that jump.
_ROUGH = _Limits(12, 20, 1, 4, 0.01, 0, 0.9)
# Slopes are taken over so many steps.
_TREND = 3
# The steps of the first stage, and of the longest later one.
_FIRST_STAGE, _LONGEST_STAGE = 24, 16
# A stage's own cost, in cells of X for one lambda. Newton's method needs new rounds after so many lambdas anyway.
# A quadratic's lambdas are much cheaper.
_STAGE_COST, _NEWTON_STAGE, _QUADRATIC_STAGE_COST = 4e5, 24, 3e6
# The same for the compiled path, whose lambdas cost least, with its shortest and longest stage.
_COMPILED_STAGE_COST, _COMPILED_STAGES = 1.2e7, (32, 48)
# The rows for each coefficient from which data is tall.
_TALL = 200
# A curve that fell by one standard error over its last trend has about so many steps to go.
_STEPS_TO_BEST = 5


class Verdict(NamedTuple):
    """Where to end and why; or, without a reason, where to look again."""

    end: int
    reason: str | None = None


class Patience:
    """The rule for one problem and grid, under a metric that is `smooth` or not."""

    def __init__(self, problem: Problem, lambdas: Array, smooth: bool) -> None:
        self.lambdas, rows, columns = lambdas, problem.moments.count, problem.design.n_columns
        cells = rows * columns * problem.family.n_outputs
        self.limits = _LARGE if cells >= _LARGE_CELLS else _SMALL
        if not (smooth and problem.solver.terms.convex):
            self.limits = _ROUGH
        self.shortest = min(_STAGE_COST / cells, _NEWTON_STAGE)
        # A pass over tall data costs as much for one lambda as for a whole panel, and passes are most of its time.
        if rows >= _TALL * columns * problem.family.n_outputs:
            self.shortest = max(self.shortest, LANES)
        # A quadratic is solved on a Gram matrix, and its ridge by one decomposition for all lambdas.
        if problem.family.quadratic:
            self.shortest = (
                _QUADRATIC_STAGE_COST / cells * max(1, rows / columns)
                if problem.penalty.mixing
                else len(lambdas)
            )
        if problem.solver.compiles and problem.penalty.mixing:
            self.shortest = float(np.clip(_COMPILED_STAGE_COST / cells, *_COMPILED_STAGES))

    def _count(self, steps: float) -> int:
        """So many steps, in lambdas."""
        return max(2, round(steps * len(self.lambdas) / 100))

    def stage_end(self, done: int = 0, steps: float = _FIRST_STAGE) -> int:
        """Where a stage of about `steps` ends. Where lambdas are cheap, stages are longer."""
        count = LANES * round(max(self._count(steps), self.shortest) / LANES) or LANES // 2
        # A last few are not worth a stage.
        end = done + count
        return end if end + max(LANES // 2, self.shortest / 2) <= len(self.lambdas) else len(self.lambdas)

    @np.errstate(all="ignore")  # an infinite score, or a standard error of 0, compares as it should
    def review(self, curves: Sequence[Curve], deviance: Array, shares: Array) -> Verdict:
        """Judge the `curves` so far, one for each blend, beside the path's deviance and its shares of non-zeros."""
        done = len(deviance)
        earlier = np.maximum(np.arange(done) - self._count(_TREND), 0)
        # What the training fit has left to gain is about its slope in log lambda; here as a share of itself.
        slopes = (deviance[earlier] / deviance - 1) / np.log(self.lambdas[earlier] / self.lambdas[:done])
        gains = np.where(shares > self.limits.share, slopes, np.inf)
        judged = (self._judge(curve, gains, earlier) for curve in curves)
        risen, level, steps = map(np.array, zip(*judged, strict=True))
        if not (ended := (risen | level).all(axis=0)).any():
            return Verdict(self.stage_end(done, steps.max()))
        last = int(ended.argmax())
        return Verdict(last + 1, PAST_BEST if risen[:, last].all() else LEVEL)

    def _judge(self, curve: Curve, gains: Array, earlier: Array) -> tuple[Array, Array, float]:
        """Where the curve has risen past its best, where it is level, and the steps that it is likely to need."""
        limits, errors = self.limits, curve.errors
        best = int(errors.argmin())
        excess = (errors - errors[best]) / curve.se[best]
        distance = np.arange(len(errors)) - best
        past = (distance >= self._count(limits.steps)) & curve.can_choose
        needed = np.clip(limits.rise / np.nan_to_num(excess[0]), limits.least_rise, limits.most_rise)
        risen = past & (excess > needed) & (errors >= errors[earlier])
        left = gains * abs(errors[best]) / curve.se[best]
        level = past & (left < limits.gain + limits.credit * excess)
        behind = distance[-1] * 100 / len(self.lambdas)
        if behind < _TREND:  # a curve that still falls fast is far from its best
            steps = limits.steps + _STEPS_TO_BEST * np.sqrt(excess[earlier[-1]])
        else:  # about its best, a curve is a parabola
            steps = min(max(limits.steps, behind * np.sqrt(needed / excess[-1])) - behind, behind + _TREND)
        return risen, level, float(np.clip(np.nan_to_num(steps, nan=np.inf), _TREND, _LONGEST_STAGE))
