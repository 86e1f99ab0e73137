"""Which coordinates join the working set. A wrong guess costs time only, since all are checked afterwards."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers import costs
from shrinkage.solvers.path.working_set import WorkingSet


def screen(working: WorkingSet, nonzero: Array, scores: Array, insist: bool) -> bool:
    """Work on the `nonzero` coordinates and on those with high `scores`: predicted gradient over threshold.

    Where too many look likely, prediction is poor, and nothing is done unless `insist`. Returns whether it was.
    """
    needed = working.all_terms.smooth.copy()
    needed[nonzero] = True
    scores[needed] = 0
    size = int(np.count_nonzero(needed))
    spare, most = costs.admissions(working.objective, size)
    if working.descending:  # which passes over an idle column almost for nothing
        most = len(scores)
    if not insist and np.count_nonzero(scores > costs.LIKELY) > most:
        return False
    needed[_leading(scores, spare, most)] = True
    _include(working, needed, prune=True)
    return True


def admit(working: WorkingSet, scores: Array) -> None:
    """Add the violators, whose `scores` are above 1, and those that nearly are."""
    needed = np.zeros(len(scores), dtype=bool)
    needed[_leading(scores, costs.SPARE_AFTER_MISS, costs.MOST_AFTER_MISS + len(working.coordinates))] = True
    needed[working.coordinates] = True
    _include(working, needed, prune=False)


def rescreen(working: WorkingSet, nonzero: Array, scores: Array) -> None:
    """Work on just what rough solutions need, given their `nonzero` coordinates and their `scores`."""
    needed = working.all_terms.smooth | (scores > costs.NEAR)
    needed[nonzero] = True
    _include(working, needed, prune=True)


def _leading(scores: Array, spare: int, most: int) -> Array:
    """The likely coordinates and the `spare` next best; `most` at the most, so that the set grows by steps."""
    possible = np.flatnonzero(scores > costs.POSSIBLE)
    count = min(most, int(np.count_nonzero(scores[possible] > costs.LIKELY)) + spare)
    return possible if len(possible) <= count else possible[scores[possible].argpartition(-count)[-count:]]


def _include(working: WorkingSet, needed: Array, prune: bool) -> None:
    objective, old = working.objective, working.coordinates
    wanted = working.all_terms.complete(np.flatnonzero(needed))
    member = np.zeros(len(needed), dtype=bool)
    member[old] = True
    new = wanted[~member[wanted]]
    # A Gaussian Hessian is extended; any other is formed anew, so the idle coordinates may as well go.
    extends = objective.family.quadratic and working.hessian is not None and objective.n_outputs == 1
    if prune and len(new) and not extends:
        coordinates = wanted
    elif prune and costs.prunes(len(old) + len(new), len(wanted)):
        needed[wanted] = True
        coordinates = np.concatenate([old[needed[old]], new]) if extends else wanted
    elif not len(new):
        return
    else:
        coordinates = np.concatenate([old, new]) if extends else np.sort(np.concatenate([old, new]))
    # Taking all pays over the lambdas to come, and after a miss there may be none.
    everything = prune and costs.takes_all(
        objective, len(coordinates), len(working.movable), working.descending
    )
    working.change(working.movable if everything else coordinates)
