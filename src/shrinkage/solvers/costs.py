"""The cost model: every choice of the path solver that changes its time, and not its certificate.

Times are nanoseconds on one core of Zen 3. A round is one Newton step for a block of lambdas, with its pass over X.
Where a number comes with a reason and no measurement, none is on record.
"""

import math
from collections.abc import Callable

from shrinkage._support.compiled.panels import LANES
from shrinkage.matrices.single_product import WIDTH
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.gram_objective import GramObjective
from shrinkage.solvers.inner.blocks.quadratic import has_dense_root
from shrinkage.solvers.inner.graph_columns import has_few_rows
from shrinkage.solvers.objective import Objective

# Blocks of lambdas. A long one needs few passes, but a large working set and a Hessian that fits less well.
# A pass costs the same for 1 lambda as for `LANES` of them, so lengths are multiples of that where they can be.
_SHORTEST_BLOCK, _LONGEST_BLOCK, _CROWDED_QUADRATIC_BLOCK, _QUADRATIC_BLOCK = 3, 24, 8, 16
# A block that took at most the first number of rounds grows, and above the second it shrinks. Where the
# interpreter is most of a round's time, more rounds for more lambdas are worth it.
_EASY_ROUNDS, _SLOW_ROUNDS, HARD_ROUNDS, _SMALL_EXTRA_ROUNDS = 3, 5, 8, 3
# One panel of lambdas is cut only after so many more rounds, since a part of it costs as much as the whole.
_PANEL_PATIENCE = 4
# A round is small if it takes less than this many times the interpreter's share.
_SMALL_ROUND = 2
# The working set is the main cost once its size squared passes this many per coordinate, plus an allowance.
_CROWDED_PER_COORDINATE, _CROWDED_ALLOWANCE, _CROWDED_QUADRATIC_ALLOWANCE = 4, 40_000, 150_000
# So few lambdas are not worth a block of their own.
STRAGGLERS = 3
# The gradients of a block, in numbers.
BLOCK_CELLS = 4e6
# A non-convex path jumps, so that a miss spoils all that follows: its blocks, and those above so many non-zeros.
_JUMPY_BLOCK, _JUMPY_LARGE_BLOCK, _JUMPY_LARGE_MODEL = 8, 2, 30
# On wide data a gap in log lambda above the first number is crossed in steps of the second. In one step, a Cox
# fit of 140 rows took 60 times as long as its whole path.
LONGEST_STEP, SHORT_STEP = 1.4, 0.15

# Screening. Up to this many coordinates all are in the working set; more where each pass reads a file.
UNSCREENED, _UNSCREENED_STREAMED = 64, 1000
# Rows for each column from which sparse data counts as tall.
_TALL = 20
# Every coordinate predicted above the first share of its threshold is admitted. So are the best few above the
# second: they cost little, and a miss costs another pass.
LIKELY, POSSIBLE = 0.97, 0.7
# The few, as a number and one per so many in the model. A miss costs any loss but a quadratic a Hessian as well.
_SPARE, _QUADRATIC_SPARE = (60, 5), (30, 10)
# The most that one screening admits, as a number and a share of the model. With more, prediction is poor.
_MOST_ADMITTED, _MOST_GROWTH = 200, 0.3
# After a miss: the near violators that join too, and the most that join beyond doubling the set.
SPARE_AFTER_MISS, MOST_AFTER_MISS = 10, 100
# A block this short is solved even where prediction is poor. On sparse data so is a whole panel, since a needless
# column costs little there.
_UNSPLIT_BLOCK = 6
# The trend of the gradient is taken over this many lambdas, which smooths its kinks. It is extended at most so
# many times its length, or so many times the way to a gradient that was seen further down.
TREND, LONGEST_REACH, LONGEST_SEEN_REACH = 4, 12.0, 3
# Idle coordinates stay until the set is this factor and this number larger than it need be.
_IDLE_FACTOR, _IDLE_NUMBER = 1.15, 30
# On tall data nearly every column enters in the end, and with all of them no check is needed. All are taken
# once they are less than this many times the working set.
_TAKE_ALL, _TAKE_ALL_DESCENDING = 2, 1.2

# Hessians: for each pair of a row's entries, dense and sparse; for each entry; for each row; for k^3 and for k^2
# in the factor; and the interpreter's share.
_PER_PAIR, _PER_SPARSE_PAIR, _PER_CELL, _HESSIAN_PER_ROW = 0.018, 0.45, 2.0, 15
_FACTOR_CUBED, _FACTOR_SQUARED, _HESSIAN_OVERHEAD = 0.012, 5, 1e5
# That share is so many times as large for a family that forms its own Hessian.
_COUPLED_OVERHEAD = 5
# A round, for each lambda: for each entry, dense and sparse; for each row; for k^2 in the inner solver. And the
# interpreter's share.
_PER_ENTRY, _PER_SPARSE_ENTRY, _ROUND_PER_ROW, _SOLVE_SQUARED, _ROUND_OVERHEAD = 0.11, 0.28, 5, 0.6, 2e5
# A new Hessian spares all but about three rounds, in this block and the next few.
_FRESH_ROUNDS, _BLOCKS_SERVED = 3, 4
# Within a block it must spare this many rounds more than this multiple of its cost.
_RENEWAL_MARGIN, _RENEWAL_FACTOR = 5, 1.5
# Hessians for one block after which float32 is taken to be too crude: a number and one per so many lambdas.
_CRUDE_HESSIANS, _LAMBDAS_PER_CRUDE_HESSIAN = 3, 4
# Rounds after which "cd", "fista" and "admm" give way to "auto": on separating or ill-conditioned data they took
# minutes to end in a warning. With a non-convex penalty a round solves many tangents, so fewer are allowed.
SLOW_ROUNDS, SLOW_TANGENT_ROUNDS = 20, 6

# Descent on the columns. Below the first order there is always a Hessian, and above the second never.
_SMALL_HESSIAN, _LARGEST_HESSIAN = 300, 10_000
# Between them, descent wins where H has this many entries per non-zero of sparse columns, or where dense ones
# pass a number and a multiple of the rows. On word counts 1 entry was as good, and 12 up to a fifth slower.
_ENTRIES_PER_NONZERO, _MANY_DENSE, _DENSE_PER_ROW = 4, 3000, 3
# GraphNet needs a new factor every few lambdas, so its descent wins from fewer columns. With FISTA, some paths took
# 4 times as long at 800. ADMM is level at this share of them.
_MANY_NEIGHBOURS, _SPLIT_SHARE = 1800, 0.4
# A block is first solved to this `kkt`, or the second for a quadratic, which gave two threads the most even shares.
# Then just the coordinates above the third share of their threshold stay or join. On word counts that left four
# fifths of the rounds.
ROUGH_KKT, ROUGH_QUADRATIC_KKT, NEAR = 0.1, 0.02, 0.92
# Threads from which a block has two sets of lanes. That is a sixth more work, and two blocks overlap already.
_WIDE_DESCENT_THREADS = 4
# It has proved too slow after two models for one block, and one more per so many coordinates.
_COORDINATES_PER_RETRY = 1000
# Gradients in float32 start new coordinates with a `kkt` of about 1e-6, so a finer `tol` is better off without.
LEAST_ROUNDED_TOL = 1e-5
# The largest Hessian whose spectrum is computed for the range of a ridge grid.
LARGEST_SPECTRUM = 3000

# The compiled path takes one lambda at a time, so its working set must stay in cache. Up to these cells, of the
# working set and of all columns, it was at least level with the general method.
_COMPILED_CELLS, _COMPILED_ALL_CELLS = 400_000, 8e6
# The cells that it may copy into an array, the coordinates that it has room for, and the most without a threshold.
_COMPILED_COPY, _COMPILED_ROOM, _COMPILED_SMOOTH = 200_000, 640, 50


def compiled_room(objective: Objective) -> int:
    """The coordinates that the compiled path has room for."""
    return min(objective.size, 2 * objective.design.n_rows + 200, _COMPILED_ROOM)


def compiles_path(objective: Objective, smooth: int) -> bool:
    """Whether the compiled path is the faster, if `smooth` coordinates are in every model."""
    design = objective.design
    if isinstance(objective, GramObjective) or not design.in_memory or smooth > _COMPILED_SMOOTH:
        return False
    cells, x = design.n_rows * design.n_columns, design.whole().x
    return (
        WIDTH <= design.n_rows <= _COMPILED_CELLS / compiled_room(objective)
        and cells <= (_COMPILED_ALL_CELLS if x.is_array else _COMPILED_COPY)
        and objective.scaling.fits_single
    )


def first_block(objective: Objective) -> int:
    """The lambdas in the first block."""
    if objective.family.quadratic or objective.design.streamed:
        return _QUADRATIC_BLOCK
    return _LONGEST_BLOCK if _is_small(objective) else LANES


def next_block(objective: Objective, length: int, rounds: float, screened: bool) -> int:
    """The lambdas in the block after one of `length` that took `rounds`."""
    quadratic = objective.family.quadratic
    allowance = _CROWDED_QUADRATIC_ALLOWANCE if quadratic else _CROWDED_ALLOWANCE
    crowded = (
        screened and len(objective.coordinates) ** 2 > _CROWDED_PER_COORDINATE * objective.size + allowance
    )
    if rounds > HARD_ROUNDS + (objective.n_outputs == 1) * _PANEL_PATIENCE and length <= LANES:
        return max(_SHORTEST_BLOCK, length * 2 // 3)
    if crowded or length < LANES:
        return _CROWDED_QUADRATIC_BLOCK if quadratic else LANES
    if objective.design.streamed or _is_small(objective):
        rounds -= _SMALL_EXTRA_ROUNDS
    change = LANES if rounds <= _EASY_ROUNDS else -LANES if rounds > _SLOW_ROUNDS else 0
    return max(LANES, min(length + change, _QUADRATIC_BLOCK if quadratic else _LONGEST_BLOCK))


def takes_stragglers(objective: Objective, length: int, left: int, descending: bool) -> bool:
    """Whether a block of `length` should take all lambdas that are `left`, although that may begin another panel."""
    if left > length + STRAGGLERS or descending:
        return False
    return objective.family.quadratic or length % LANES > 0 or objective.rough is None or _is_small(objective)


def _is_small(objective: Objective) -> bool:
    return _round_time(objective, LANES) < _SMALL_ROUND * _ROUND_OVERHEAD


def needs_short_steps(objective: Objective) -> bool:
    """Whether a long step would admit far more columns than stay, under a model that is far from the loss."""
    wide = objective.n_columns > objective.moments.count and not objective.design.sparse
    return wide and not objective.family.quadratic


def jumpy_block(objective: Objective, nonzero: int) -> int:
    """The lambdas in a screened block of a non-convex path."""
    return (
        _JUMPY_LARGE_BLOCK if nonzero > _JUMPY_LARGE_MODEL and not objective.design.streamed else _JUMPY_BLOCK
    )


def screens(objective: Objective, size: int) -> bool:
    """Whether a working set pays among `size` coordinates."""
    design = objective.design
    least = _UNSCREENED_STREAMED if design.streamed else UNSCREENED
    if design.sparse and design.in_memory and objective.n_outputs == 1:
        # The frequent columns enter first and hold most entries, so leaving out the rest only shrinks the Hessian.
        least = max(least, math.isqrt(design.whole().x.entries) if design.n_rows > _TALL * size else 0)
    return size > least and not isinstance(objective, GramObjective)


def admissions(objective: Objective, size: int) -> tuple[int, int]:
    """How many unlikely coordinates to admit beside a model of `size`, and how many in all."""
    number, ratio = _QUADRATIC_SPARE if objective.family.quadratic else _SPARE
    return number + size // ratio, _MOST_ADMITTED + int(_MOST_GROWTH * size)


def may_split(objective: Objective, lambdas: int) -> bool:
    """Whether a block of `lambdas` is cut short where it would admit too many coordinates."""
    return lambdas > (LANES if objective.design.sparse else _UNSPLIT_BLOCK)


def prunes(size: int, wanted: int) -> bool:
    """Whether to drop the idle coordinates of a working set."""
    return size > _IDLE_FACTOR * wanted + _IDLE_NUMBER


def takes_all(objective: Objective, size: int, movable: int, descending: bool) -> bool:
    """Whether to work on all `movable` coordinates in place of `size`."""
    tall = objective.design.n_rows * objective.n_outputs > movable
    return tall and (_TAKE_ALL_DESCENDING if descending else _TAKE_ALL) * size > movable


def hessian_rounds(objective: Objective, lambdas: int) -> float:
    """The time of a new Hessian and its factor, in rounds of `lambdas` lambdas."""
    design, size, entries = objective.design, len(objective.coordinates), _row_entries(objective)
    if design.sparse and not objective.family.coupled:
        products = _PER_SPARSE_PAIR * entries**2
    else:
        products = _PER_PAIR * size**2 + _PER_CELL * size
    factor = _FACTOR_CUBED * size**3 + _FACTOR_SQUARED * size**2
    hessian = (
        design.n_rows * (products + _HESSIAN_PER_ROW)
        + factor
        + _HESSIAN_OVERHEAD * (_COUPLED_OVERHEAD if objective.family.coupled else 1)
    )
    return hessian / _round_time(objective, lambdas)


def _round_time(objective: Objective, lambdas: int) -> float:
    per_entry = _PER_SPARSE_ENTRY if objective.design.sparse else _PER_ENTRY
    vectors = -(-lambdas * objective.n_outputs // LANES) * LANES
    one_pass = vectors * objective.design.n_rows * (per_entry * _row_entries(objective) + _ROUND_PER_ROW)
    return one_pass + lambdas * _SOLVE_SQUARED * len(objective.coordinates) ** 2 + _ROUND_OVERHEAD


def _row_entries(objective: Objective) -> float:
    """The numbers that a product with the working set reads in each row."""
    design = objective.design
    if not (design.sparse and design.in_memory):
        return len(objective.columns) if len(objective.coordinates) else min(objective.n_columns, UNSCREENED)
    block = design.whole()
    return (block.narrow or block.x).entries / design.n_rows


def renews_between_blocks(cost: float, rounds: float) -> bool:
    """Whether a new model that costs `cost` rounds pays after a block that took `rounds`."""
    return cost < _BLOCKS_SERVED * (rounds - _FRESH_ROUNDS)


def renews_within_block(cost: Callable[[], float], distance: float, rate: float) -> bool:
    """Whether it pays at `distance` targets from the optimum, which each round multiplies by `rate`."""
    remaining = math.log(distance + 1) / -math.log(min(rate, 0.99)) if rate > 0 else 0
    return remaining > _RENEWAL_MARGIN and remaining > _RENEWAL_MARGIN + _RENEWAL_FACTOR * cost()


def needs_precision(objective: Objective, models: int, lambdas: int) -> bool:
    """Whether `models` Hessians that did not finish one block of `lambdas` show that float32 is too crude."""
    return models > (
        1 if objective.family.quadratic else _CRUDE_HESSIANS + lambdas // _LAMBDAS_PER_CRUDE_HESSIAN
    )


def descent_block(objective: Objective) -> int:
    """The lambdas in a block of descent on the columns."""
    return LANES * (2 if objective.design.threads >= _WIDE_DESCENT_THREADS else 1)


def descent_has_failed(objective: Objective, models: int) -> bool:
    """Whether `models` on the columns that did not finish one block show that descent is too slow."""
    return models > 1 + len(objective.coordinates) // _COORDINATES_PER_RETRY


def descends(objective: Objective, only_if_forced: bool, terms: Terms) -> bool:
    """Whether sweeps over the columns are cheaper than a Hessian and its factor."""
    design, count = objective.design, objective.hessian_rows
    # The Hessian of several classes is formed as if their columns were dense.
    small = _SMALL_HESSIAN / (
        2 if design.sparse and objective.family.coupled and objective.n_outputs > 1 else 1
    )
    if count < small or isinstance(objective, GramObjective) or not design.in_memory:
        return False
    if count > _LARGEST_HESSIAN or only_if_forced:
        return count > _LARGEST_HESSIAN
    if "graph" in terms.offers:
        least = _MANY_NEIGHBOURS * (_SPLIT_SHARE if has_few_rows(objective) else 1)
        return count > least and count > _DENSE_PER_ROW * design.n_rows
    if design.sparse:
        block = design.whole()
        return count**2 > _ENTRIES_PER_NONZERO * (block.narrow or block.x).entries
    # Groups can keep more columns than there are rows, and then the columns are smaller than their Hessian.
    grouped = terms.convex and "as_groups" in terms.offers and "elastic_net" not in terms.offers
    if grouped and has_dense_root(objective) and not objective.family.coupled:
        return count > design.n_rows
    return count > _MANY_DENSE and count > _DENSE_PER_ROW * design.n_rows
