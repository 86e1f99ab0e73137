"""Anderson acceleration of the Newton iteration, which makes up for much of a stale Hessian."""

import numpy as np
from numpy import uint64

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage.penalties.terms import Terms

# The differences between successive iterates that are remembered.
_DEPTH = 2


class Anderson:
    """Each lambda's last trial points, with the steps that led to them and H times those steps."""

    def __init__(self, lambdas: int, terms: Terms, floors: Array) -> None:
        self.limits = terms.l1, terms.lower, terms.upper
        if len(floors):  # one more coordinate for each nuisance parameter, which stays above its floor
            more = np.zeros(len(floors)), floors, np.full(len(floors), np.inf)
            self.limits = tuple(map(np.append, self.limits, more))  # type: ignore[assignment]
        self.history = np.empty((lambdas, _DEPTH + 1, 3, len(self.limits[0])))
        self.counts = np.zeros(lambdas, dtype=np.int64)
        self.system = np.empty((_DEPTH, _DEPTH + 1))

    def forget(self, rows: Array | slice) -> None:
        """Start anew, after a change of Hessian or a rejected step."""
        self.counts[rows] = 0

    def mix(self, rows: Array, starts: Array, trials: Array, images: Array) -> None:
        """Blend `trials`, in place, with the earlier ones so that the step is least in the norm of H."""
        _mix(self.history, self.counts, self.system, rows, starts, trials, images, *self.limits)


@kernel
def _mix(
    history: Array, counts: Array, system: Array, rows: Array, starts: Array, trials: Array, images: Array,
    l1: Array, lower: Array, upper: Array,
) -> None:  # fmt: skip
    slots, size = history.shape[1], uint64(history.shape[3])
    for i in range(len(rows)):
        row = rows[i]
        now, depth = counts[row] % slots, min(counts[row], slots - 1)
        counts[row] += 1
        for j in range(size):
            history[row, now, 0, j], history[row, now, 1, j] = trials[i, j], trials[i, j] - starts[i, j]
            history[row, now, 2, j] = images[i, j]
        # The normal equations, in the differences from this iterate to the earlier ones.
        for a in range(depth):
            left = (now - 1 - a) % slots
            for b in range(a, depth + 1):
                right, both, total = (now - 1 - b) % slots, b < depth, 0.0
                for j in range(size):
                    other = history[row, right, 1, j] if both else 0.0
                    total += (history[row, now, 2, j] - history[row, left, 2, j]) * (
                        history[row, now, 1, j] - other
                    )
                system[a, b] = total
                if both:
                    system[b, a] = total
        # Eliminate, newest first, and stop at a difference that adds no new direction.
        used = 0
        for a in range(depth):
            own = system[a, a]
            for b in range(a):
                ratio = system[a, b] / system[b, b]
                for c in range(b, depth + 1):
                    system[a, c] -= ratio * system[b, c]
            if not system[a, a] > 1e-6 * abs(own):
                break
            used += 1
        reach = 0.0
        for a in range(used - 1, -1, -1):
            for b in range(a + 1, used):
                system[a, depth] -= system[a, b] * system[b, depth]
            system[a, depth] /= system[a, a]
            reach += abs(system[a, depth])
        damping = 6.0 / max(reach, 6.0)
        for a in range(used):
            left, weight = (now - 1 - a) % slots, damping * system[a, depth]
            for j in range(size):
                trials[i, j] -= weight * (history[row, now, 0, j] - history[row, left, 0, j])
        # Zeros, signs and bounds stay those of the trial.
        for j in range(size):
            plain, mixed = history[row, now, 0, j], trials[i, j]
            inside = lower[j] < min(plain, mixed) and max(plain, mixed) < upper[j]
            trials[i, j] = mixed if inside and (plain * mixed > 0 or l1[j] == 0) else plain
