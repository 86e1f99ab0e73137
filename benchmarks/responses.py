"""A simulated response for every family."""

import numpy as np

from benchmarks.race import cases


def draw_response(family, eta, rng):
    """`eta` is (rows, K). Survival gives the columns time and status: 0 if censored, 1 for the cause, else 2."""
    rows = len(eta)
    if family in ("huber", "quantile"):
        return eta[:, 0] + rng.standard_t(3, rows)
    if family == "ordinal":
        return np.digitize(eta[:, 0] + rng.logistic(size=rows), [-1.2, 0, 1])
    if family == "fine_gray":
        times = rng.exponential(np.c_[np.full(rows, 3), np.exp(-eta[:, 0]), np.full(rows, 2)])
        return np.c_[times.min(axis=1), times.argmin(axis=1)]
    return cases.draw_response(family, eta, rng)
