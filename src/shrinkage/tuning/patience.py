"""When cross-validation has seen enough of its curve, and how far it goes before it looks again.

Both follow from the curve and the shape of the problem, never from its storage or the threads. The numbers were
tuned on whole curves of `benchmarks/early_stopping.py`. Steps are those of a grid of 100 lambdas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.tuning.curve import Curve

PAST_BEST = "the held-out score is clearly past its best"
LEVEL = "the held-out score has levelled off past its best"


class _Limits(NamedTuple):
    steps: int  # past the best, at least
    rise: float  # of the curve above its best, in standard errors
    weak_rise: float  # the same while the best is hardly better than the start
    gain: float  # what the training fit may still gain on a level curve, in standard errors
    share: float  # of the coefficients that must be in the model for that gain to be known


_SMOOTH = _Limits(6, 0.5, 2.0, 0.2, 0.3)
# For scores that count or rank, and for paths that jump.
_ROUGH = _Limits(12, 1.0, 4.0, 0.03, 0.9)
# A best score within so many standard errors of the start may be noise, with the true signal still to enter.
_WEAK = 5.0
# Slopes are taken over so many steps.
_TREND = 3
# The steps of the first stage and of the longest later one; and a stage's own cost, in cells of X for one lambda.
_FIRST_STAGE, _LONGEST_STAGE, _STAGE_COST = 20, 16, 4e5


class Verdict(NamedTuple):
    """Where to end and why; or, without a reason, where to look again."""

    end: int
    reason: str | None = None


@dataclass(frozen=True)
class Patience:
    """The rule for one grid. `work` is about what one more lambda costs a fold, in cells of X."""

    lambdas: Array
    rows: int
    work: float
    rough: bool

    def _steps(self, steps: float) -> int:
        """So many hundredths of the grid, in lambdas."""
        return max(2, round(steps * len(self.lambdas) / 100))

    def stage_end(self, done: int = 0, wanted: float = _FIRST_STAGE) -> int:
        """Where a stage of about `wanted` steps ends. Where lambdas are cheap, stages are long."""
        return min(len(self.lambdas), done + max(self._steps(wanted), int(_STAGE_COST / self.work)))

    def review(self, curves: Sequence[Curve], deviance: Array, shares: Array) -> Verdict:
        """Judge the `curves` so far, one for each blend, beside the path's deviance and its shares of non-zeros."""
        done, limits = len(deviance), _ROUGH if self.rough else _SMOOTH
        places = np.arange(done)
        earlier = np.maximum(places - self._steps(_TREND), 0)
        with np.errstate(all="ignore"):
            # The held-out score can hardly gain more than the training fit does. What that has left to gain is
            # about its slope in log lambda, and a score's standard error about its size over sqrt(rows).
            slopes = (deviance[earlier] / deviance - 1) / np.log(self.lambdas[earlier] / self.lambdas[:done])
            gains = np.where(shares > limits.share, slopes * np.sqrt(self.rows), np.inf)
            judged = [self._judge(curve, limits, gains, earlier) for curve in curves]
        risen, level, wanted = (np.array(own) for own in zip(*judged, strict=True))
        if not (ended := (risen | level).all(axis=0)).any():
            return Verdict(self.stage_end(done, wanted.max()))
        last = int(ended.argmax())
        return Verdict(last + 1, PAST_BEST if risen[:, last].all() else LEVEL)

    def _judge(
        self, curve: Curve, limits: _Limits, gains: Array, earlier: Array
    ) -> tuple[Array, Array, float]:
        """Where the curve has risen past its best, where it is level, and the steps that it is likely to need."""
        if not curve.can_choose:
            return gains < -np.inf, gains < -np.inf, _LONGEST_STAGE
        best, errors = curve.index("min"), curve.errors
        excess = (errors - errors[best]) / curve.se[best]
        distance = np.arange(len(errors)) - best
        past = distance >= self._steps(limits.steps)
        needed = limits.rise if excess[0] > _WEAK else limits.weak_rise
        risen = past & (excess > needed) & (errors >= errors[earlier])
        level = past & (gains < limits.gain + (0 if self.rough else excess))
        steps = distance[-1] * 100 / len(self.lambdas)
        if steps < _TREND:  # a curve that still falls fast is far from its best
            wanted = limits.steps + _LONGEST_STAGE * max(excess[earlier[-1]], 0) ** 0.5 / 2
        else:  # about its best, a curve is a parabola
            wanted = max(limits.steps, steps * np.sqrt(needed / excess[-1])) - steps
        return risen, level, float(np.clip(np.nan_to_num(wanted, nan=_LONGEST_STAGE), _TREND, _LONGEST_STAGE))
