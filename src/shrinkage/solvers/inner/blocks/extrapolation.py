"""Extrapolation from the last sweeps (Anderson's) and from the last lambdas."""

from shrinkage._support.compiled.decorators import callee
from shrinkage._support.compiled.pointers import (
    Pointer,
    add,
    after,
    cholesky,
    clear,
    copy,
    dot,
    scalar_code,
    solve_negated,
)
from shrinkage.solvers.inner.blocks.penalty import Groups, gain
from shrinkage.solvers.inner.blocks.quadratic import Quadratic, flush, push
from shrinkage.solvers.inner.blocks.scratch import DEPTH, Scratch


@callee
def attempt(
    model: Quadratic, groups: Groups, lambda_: float, point: Pointer, trial: Pointer, lazily: bool
) -> bool:
    """Move to an extrapolated `trial` if it is lower, once it has the bounds and the zeros of `point`."""
    scalar_code()
    starts, changed = groups.starts, False
    for group in range(groups.number):
        along = 0.0
        for j in range(starts[group], starts[group + 1]):
            along += groups.metric[j] * point[j] * trial[j]
        turned = along <= 0 and groups.weights[group] > 0
        for j in range(starts[group], starts[group + 1]):
            value = min(max(trial[j], groups.lower[j]), groups.upper[j])
            if turned or (groups.single[j] > 0 and value * point[j] <= 0):
                value = 0.0
            if value != trial[j]:
                push(model, j, value - trial[j])
                trial[j], changed = value, True
    if changed:
        flush(model, trial, lazily)
    # With a backlog v, the quadratic is higher by v'v / 2 than its gradient tells.
    size, old, new = (
        2 * model.total + model.backlog,
        after(point, 2 * model.total),
        after(trial, 2 * model.total),
    )
    rise = 0.5 * (dot(new, new, model.backlog) - dot(old, old, model.backlog))
    lower = gain(groups, lambda_, point, trial) > rise
    if lower:
        copy(trial, point, size)
    return lower


@callee
def anderson(point: Pointer, size: int, total: int, stored: int, linked: bool, scratch: Scratch) -> bool:
    """After a sweep from `trial` to `point`, make `trial` the mix of recent sweeps whose movements cancel best.

    An entry of the history is the difference between consecutive sweeps: in the point, and in the movement. There
    are `stored` of them, with a new one if this sweep is `linked` to the last. Returns whether there is a mix.
    """
    scalar_code()
    trial, history, products, system = scratch.trial, scratch.history, scratch.products, scratch.system
    stride, used, newest = size + total, min(stored, DEPTH), (stored - 1) % DEPTH
    latest, entry = after(history, DEPTH * stride), after(history, newest * stride)
    movement, change = after(latest, size), after(entry, size)
    if linked:
        copy(latest, entry, stride)
    copy(point, latest, size)
    copy(point, movement, total)
    add(-1.0, trial, movement, total)
    if linked:
        add(-1.0, latest, entry, stride)
    weights = after(system, DEPTH * DEPTH)
    for a in range(used):
        other = after(history, a * stride + size)
        weights[a] = dot(other, movement, total)
        products[a * DEPTH + newest] = products[newest * DEPTH + a] = dot(other, change, total)
    for a in range(used):
        copy(after(products, a * DEPTH), after(system, a * used), used)
        system[a * used + a] *= 1 + 1e-8
    if used == 0 or not cholesky(system, used, scratch.arguments):
        return False
    solve_negated(system, used, weights)
    copy(point, trial, size)
    for a in range(used):
        add(weights[a], after(history, a * stride), trial, size)
    return True


@callee
def extrapolate(points: Pointer, size: int, lambdas: Pointer, index: int, most: int, trial: Pointer) -> bool:
    """Make `trial` the polynomial through the `most` points before `index`, or those spaced widely enough.

    Returns whether there are two at least.
    """
    scalar_code()
    first, stride = index - 1, 0.6 * (lambdas[index - 1] - lambdas[index])
    while first > 0 and first > index - most and lambdas[first - 1] - lambdas[first] > stride > 0:
        first -= 1
    clear(trial, size)
    for a in range(first, index):
        weight = 1.0
        for b in range(first, index):
            weight *= 1.0 if a == b else (lambdas[index] - lambdas[b]) / (lambdas[a] - lambdas[b])
        add(weight, after(points, a * size), trial, size)
    return first < index - 1
