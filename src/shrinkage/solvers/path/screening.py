"""Which coordinates join the working set. A wrong guess costs time only, since all are checked afterwards."""

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage.solvers.path.working_set import WorkingSet

# Every coordinate predicted above the first share of its threshold is admitted. So are the best few above the
# second: they cost little, and a miss costs another pass.
_LIKELY, _POSSIBLE = 0.97, 0.7


def screen(working: WorkingSet, nonzero: Array, scores: Array, insist: bool) -> bool:
    """Work on the `nonzero` coordinates and on those with high `scores`: predicted gradient over threshold.

    Where too many look likely, prediction is poor, and nothing is done unless `insist`. Returns whether it was.
    """
    needed = working.all_terms.smooth.copy()
    needed[nonzero] = True
    scores[needed] = 0
    size = int(np.count_nonzero(needed))
    # A miss costs a quadratic one pass, and any other loss a new Hessian as well.
    spare, most = (
        30 + size // 10 if working.objective.family.quadratic else 60 + size // 5,
        200 + 3 * size // 2,
    )
    if working.descending:  # which passes over an idle column almost for nothing
        spare, most = size, len(scores)
    if not insist and np.count_nonzero(scores > _LIKELY) > most:
        return False
    needed[_leading(scores, spare, most)] = True
    _include(working, needed, prune=True)
    return True


def admit(working: WorkingSet, scores: Array) -> None:
    """Add the violators, whose `scores` are above 1, and those that nearly are."""
    needed = np.zeros(len(scores), dtype=bool)
    needed[_leading(scores, 10, 100 + len(working.coordinates))] = True
    _include(working, needed, prune=False)


def _leading(scores: Array, spare: int, most: int) -> Array:
    """The likely coordinates and the `spare` next best; `most` at the most, so that the set grows by steps."""
    possible = np.flatnonzero(scores > _POSSIBLE)
    count = min(most, int(np.count_nonzero(scores[possible] > _LIKELY)) + spare)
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
    elif prune and len(old) + len(new) > 1.15 * len(wanted) + 30:
        needed[wanted] = True
        coordinates = np.concatenate([old[needed[old]], new]) if extends else wanted
    elif not len(new):
        return
    else:
        coordinates = np.concatenate([old, new]) if extends else np.sort(np.concatenate([old, new]))
    # On tall data nearly every column enters in the end, and with all of them no check is needed.
    movable = working.movable
    tall = objective.design.n_rows * objective.n_outputs > len(movable)
    if tall and (1.2 if working.descending else 2) * len(coordinates) > len(movable):
        coordinates = movable
    working.change(coordinates)
