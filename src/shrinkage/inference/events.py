"""How much a response can say about coefficients, as a number of rows."""

import numpy as np

from shrinkage.models.observations import Observations
from shrinkage.problem.problem import Problem


def count_events(problem: Problem, seen: Observations) -> float:
    """What carries information: the rarer class, the events or counts, or the positive responses."""
    response = problem.design.loaded("De-biasing").response
    used = response.weights > 0
    y, weights = response.y[:, used], response.weights[used] * seen.unit
    counts = weights if seen.repeated else np.ones(len(weights))
    sizes = weights if seen.totals else 1.0
    return problem.family.events(y, sizes, counts)
