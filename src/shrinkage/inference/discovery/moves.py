"""Metropolis-Hastings moves over which columns have an effect, and how large it is.

Every move changes the linear predictor along one direction. A quadratic expansion of the loss proposes it,
and the exact loss accepts or rejects it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import allocating_kernel, callee, inlined, kernel
from shrinkage._support.compiled.lanes import LANES, load, store
from shrinkage._support.compiled.tracing import traced
from shrinkage.families.base import LARGEST_EXPONENT

# The losses: of a number, of a yes or no, and of an event given the baseline hazard.
SQUARED, LOGISTIC, HAZARD = range(3)
# What `State.rows` holds of each row, and what `State.marks` holds.
ETA, _LOSS, _SLOPE, _CURVATURE = range(4)
CURRENT, _VARIABLES = range(2)
# The scale of a covariate's coefficient, on which the data alone decide.
_VAGUE = 10.0
# A model's prior falls by the factor e for each such amount of variance that its effects are expected to add.
# Otherwise, where classes can be separated, models with many huge effects would take all the posterior.
_USUAL_VARIANCE = 8.0
_LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class State(NamedTuple):
    """One chain. Vectors over the rows are padded to whole lanes with rows of no weight."""

    x: Array  # (columns, rows), the covariates first
    covariates: int
    variable: Array  # per column: the variable that it belongs to
    sizes: Array  # per variable: its columns
    log_odds: Array  # the prior odds of one more variable with an effect, by how many have one
    loss: int
    squared_lanes: int  # the first so many have the squared loss instead
    y: Array
    weights: Array
    coefs: Array
    counts: Array  # per variable: its columns with an effect
    rows: Array  # (2, 4, rows): the current state and the proposed one, in either order
    totals: Array  # the loss of each of the two
    marks: Array  # which of the two is current, and how many variables have an effect
    direction: Array
    interest: Array  # per column: the sum of its chances to be tried


def _squared_loss(eta: Any, y: Any, weight: Any) -> tuple[Any, Any, Any]:
    slope = weight * (eta - y)
    return 0.5 * slope * (eta - y), slope, weight


def _logistic_loss(eta: Any, y: Any, weight: Any) -> tuple[Any, Any, Any]:
    eta = eta.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    total = 1 + np.exp(eta)
    rest = 1 / total
    return weight * (np.log(total) - y * eta), weight * (1 - rest - y), weight * rest * (1 - rest)


def _hazard_loss(eta: Any, y: Any, weight: Any) -> tuple[Any, Any, Any]:
    eta = eta.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
    expected = weight * np.exp(eta)
    return expected - y * eta, expected - y, expected


_squared, _logistic, _hazard = (traced(own, 3) for own in (_squared_loss, _logistic_loss, _hazard_loss))


@kernel
def sweep(
    state: State, scale: float, columns: Array, blocks: Array, signs: Array,
    times: int, climb: bool, random: Any,
) -> None:  # fmt: skip
    """So many `times`, let `columns` enter or leave, and then move the effects that are present.

    `scale` is that of an effect. A row of `blocks` holds correlated columns, padded with -1, and `signs` the
    signs of their correlations. With `climb`, a change of size that raises the posterior is always taken.
    """
    _propose(state, 0.0)  # the weights may have changed
    _accept(state)
    for _ in range(times):
        for column in columns:
            _toggle(state, scale, column, column, 0.0, random)
        for column in range(len(state.coefs)):
            if column < state.covariates or state.coefs[column] != 0:
                _resize(state, scale, column, column, 0.0, climb, random)
        for block in range(len(blocks)):
            _stir(state, scale, blocks[block], signs[block], random)


@allocating_kernel
def log_priors(effects: Array, scales: Array) -> Array:
    """For each of `scales`, the terms of the log prior that depend on it."""
    totals = np.zeros(len(scales))
    for place, scale in enumerate(scales):
        for effect in effects:
            totals[place] += _log_density(effect, scale) - scale**2 / _USUAL_VARIANCE
    return totals


@callee
def _stir(state: State, scale: float, block: Array, signs: Array, random: Any) -> None:
    """Hand effects, or parts of them, from one column of a block to another."""
    size = 0
    while size < len(block) and block[size] >= 0:
        size += 1
    for attempt in range(size):
        to = int(random.random() * size)
        source, present = -1, 0
        for place in range(size):  # one of the others with an effect, each with the same chance
            if place != to and state.coefs[block[place]] != 0:
                present += 1
                if present == 1 or random.random() * present < 1:
                    source = place
        if source < 0:
            continue
        column, partner = block[to], block[source]
        if attempt % 4 == 3:
            share = _correlation(state.x[column], state.x[partner])
            _toggle(state, scale, column, partner, share, random)
            if state.coefs[column] != 0:
                _resize(state, scale, column, partner, share, False, random)
        elif state.coefs[column] == 0:
            _swap(state, column, partner, signs[to] * signs[source], random)


@inlined
def _toggle(state: State, scale: float, column: int, partner: int, share: float, random: Any) -> None:
    """Propose that a column gains or loses its effect, while `partner` makes up for `share` of it."""
    present = state.coefs[column] != 0
    slope, curvature = 0.0, 0.0
    if present or share != 0:
        _aim(state, column, partner, share)
    if present:
        _propose(state, -state.coefs[column])
        slope, curvature = _derivatives(state, 1 - state.marks[CURRENT], state.direction)
    elif share != 0:
        slope, curvature = _derivatives(state, state.marks[CURRENT], state.direction)
    else:
        slope, curvature = _derivatives(state, state.marks[CURRENT], state.x[column])
    precision = curvature + 1 / scale**2
    prior = _log_prior_odds(state, column, present) - scale**2 / _USUAL_VARIANCE
    # An entry is tried with the odds that the expansion gives it, which for most columns are tiny.
    tried = min(1.0, math.exp(prior + slope**2 / (2 * precision)) / (scale * math.sqrt(precision)))
    state.interest[column] += tried
    if present or random.random() < tried:
        _settle(state, scale, column, partner, share, slope, precision, prior - math.log(tried), random)


@callee
def _settle(
    state: State, scale: float, column: int, partner: int, share: float,
    slope: float, precision: float, log_ratio: float, random: Any,
) -> None:  # fmt: skip
    """Accept or reject an entry or an exit. `slope` and `precision` are those without the effect."""
    damping, effect = _damping(state, random), state.coefs[column]
    mean, deviation = -damping * slope / precision, damping / math.sqrt(precision)
    sign = -1.0 if effect != 0 else 1.0
    if effect == 0:
        effect = mean + deviation * random.standard_normal()
        _aim(state, column, partner, share)
        _propose(state, effect)
    log_ratio += _log_density(effect, scale) - _log_normal(effect, mean, deviation)
    gain = _gain(state) + _compensation(state, scale, partner, share * sign * effect)
    if math.log(random.random()) < gain + sign * log_ratio:
        _accept(state)
        state.coefs[partner] -= share * sign * effect
        _set(state, column, effect if sign > 0 else 0.0)


@callee
def _resize(
    state: State, scale: float, column: int, partner: int, share: float, climb: bool, random: Any
) -> None:
    """Propose a new size for an effect by a Newton step with noise."""
    scale, damping = _VAGUE if column < state.covariates else scale, _damping(state, random)
    _aim(state, column, partner, share)
    old = state.coefs[column]
    mean, deviation = _newton(state, state.marks[CURRENT], old, scale, damping)
    new = mean + deviation * random.standard_normal()
    forth = _log_normal(new, mean, deviation)
    _propose(state, new - old)
    mean, deviation = _newton(state, 1 - state.marks[CURRENT], new, scale, damping)
    gain = _gain(state) + _log_density(new, scale) - _log_density(old, scale)
    gain += _compensation(state, scale, partner, share * (new - old))
    if (climb and gain > 0) or math.log(random.random()) < gain + _log_normal(old, mean, deviation) - forth:
        _accept(state)
        state.coefs[partner] -= share * (new - old)
        state.coefs[column] = new


@callee
def _swap(state: State, column: int, partner: int, sign: float, random: Any) -> None:
    """Propose that `column` takes over the whole effect of `partner`."""
    effect = sign * state.coefs[partner]
    _aim(state, column, partner, sign)
    slope, curvature = _derivatives(state, state.marks[CURRENT], state.direction)
    forth = min(0.0, -effect * (slope + effect * curvature / 2))
    if random.random() >= math.exp(forth):
        return
    _propose(state, effect)
    slope, curvature = _derivatives(state, 1 - state.marks[CURRENT], state.direction)
    back = min(0.0, effect * (slope - effect * curvature / 2))
    _set(state, partner, 0.0)
    prior = _log_prior_odds(state, column, False) - _log_prior_odds(state, partner, False)
    if math.log(random.random()) < _gain(state) + prior + back - forth:
        _accept(state)
        _set(state, column, effect)
    else:
        _set(state, partner, sign * effect)


@inlined
def _damping(state: State, random: Any) -> float:
    """The share of a Newton step to take. A whole one can overshoot by far, unless the loss is quadratic."""
    draw = 1.0 if state.loss == SQUARED else random.random()
    return min(1.0, 16 * draw**2 + 0.01)


@inlined
def _newton(state: State, side: int, effect: float, scale: float, damping: float) -> tuple[float, float]:
    """The mean and the deviation of a proposal that would leave a normal posterior as it is."""
    slope, curvature = _derivatives(state, side, state.direction)
    pull = 5 / (4 * scale**2 + effect**2)  # the prior's slope is this times the effect
    step = -(slope + pull * effect) / (curvature + pull)
    return effect + damping * step, math.sqrt(damping * (2 - damping) / (curvature + pull))


@inlined
def _log_prior_odds(state: State, column: int, present: bool) -> float:
    """For an effect of `column`, given all others. A variable with effects is as likely to have any number."""
    variable = state.variable[column]
    size, others = state.sizes[variable], state.counts[variable] - present
    if others:
        return math.log((others + 1) / (size - others))
    return state.log_odds[state.marks[_VARIABLES] - present] - (2 * math.log(size) if size > 1 else 0.0)


@inlined
def _log_density(effect: float, scale: float) -> float:
    """Student's with 4 degrees of freedom, so that a large effect can stand beside small ones."""
    tail = 1 + (effect / scale) ** 2 / 4
    return math.log(3 / 8 / (scale * tail**2 * math.sqrt(tail)))


@inlined
def _log_normal(value: float, mean: float, deviation: float) -> float:
    return -_LOG_ROOT_2_PI - math.log(deviation) - ((value - mean) / deviation) ** 2 / 2


@inlined
def _compensation(state: State, scale: float, partner: int, amount: float) -> float:
    """The change in the log prior when `partner` gives up `amount`."""
    effect = state.coefs[partner]
    return _log_density(effect - amount, scale) - _log_density(effect, scale) if amount != 0 else 0.0


@inlined
def _set(state: State, column: int, effect: float) -> None:
    """Give a column an effect that it lacked, or take it away."""
    variable, before = state.variable[column], state.counts[state.variable[column]] > 0
    state.coefs[column] = effect
    state.counts[variable] += 1 if effect != 0 else -1
    state.marks[_VARIABLES] += int(state.counts[variable] > 0) - int(before)


@inlined
def _correlation(first: Array, second: Array) -> float:
    product, square = np.float32(0), np.float32(0)
    for row in range(len(first)):
        product += first[row] * second[row]
        square += second[row] * second[row]
    return np.float64(product / square)


@inlined
def _aim(state: State, column: int, partner: int, share: float) -> None:
    first, second, direction = state.x[column], state.x[partner], state.direction
    for row in range(len(direction)):
        direction[row] = first[row] - share * second[row]


@inlined
def _derivatives(state: State, side: int, direction: Array) -> tuple[float, float]:
    """The slope and the curvature of the loss along a direction."""
    slopes, curvatures = state.rows[side, _SLOPE], state.rows[side, _CURVATURE]
    slope, curvature = 0.0, 0.0
    for row in range(len(direction)):
        value = np.float64(direction[row])
        slope += slopes[row] * value
        curvature += curvatures[row] * value * value
    return slope, curvature


@callee
def _propose(state: State, step: float) -> None:
    """Evaluate the loss one `step` along the direction, beside the current state."""
    side, count = 1 - state.marks[CURRENT], len(state.y) // LANES
    old, new = state.rows[1 - side], state.rows[side]
    for part in range(count):
        eta = load(old, ETA * count + part) + load(state.direction, part) * step
        row = (eta, load(state.y, part), load(state.weights, part))
        if state.loss == SQUARED or part < state.squared_lanes:
            loss, slope, curvature = _squared(row)
        elif state.loss == LOGISTIC:
            loss, slope, curvature = _logistic(row)
        else:
            loss, slope, curvature = _hazard(row)
        store(new, ETA * count + part, eta)
        store(new, _LOSS * count + part, loss)
        store(new, _SLOPE * count + part, slope)
        store(new, _CURVATURE * count + part, curvature)
    losses, total = new[_LOSS], 0.0
    for place in range(len(losses)):
        total += losses[place]
    state.totals[side] = total


@inlined
def _gain(state: State) -> float:
    """The log likelihood of the proposed state less that of the current one."""
    return state.totals[state.marks[CURRENT]] - state.totals[1 - state.marks[CURRENT]]


@inlined
def _accept(state: State) -> None:
    state.marks[CURRENT] = 1 - state.marks[CURRENT]
