"""The kernels of `graph_columns`. A panel has a row for each coordinate, and in it eight lambdas."""

from shrinkage._support.arrays import Array
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.compiled.lanes import LANES, load, maximum, minimum, store


@kernel
def step(
    laplacian: tuple, limits: Array, strengths: Array, curvatures: Array, lengths: Array, slopes: Array,
    start: Array, new: Array, sweeps: bool, worst: Array,
) -> None:  # fmt: skip
    """Put in `new` a step of these `lengths` down the penalty plus a separable quadratic about `start`.

    `limits` has each coordinate's l1 and bounds. With `sweeps` a coordinate sees its neighbours' new values, once
    forwards and once backwards. `worst` becomes the largest violation that the first of these meets.
    """
    (starts, neighbours, entries), count = laplacian, len(limits)
    lambdas, source = load(strengths, 0), new if sweeps else start
    largest = lambdas * 0.0
    for i in range(count):
        store(new, i, load(start, i))
    for turn in range(2 * count if sweeps else count):
        i, pull = turn if turn < count else 2 * count - 1 - turn, lambdas * 0.0
        for entry in range(starts[i], starts[i + 1]):
            pull = pull + load(source, neighbours[entry]) * entries[entry]
        old, length = load(new, i), load(lengths, i)
        slope = load(slopes, i) + (old - load(start, i)) * load(curvatures, i) + pull * lambdas
        value, threshold = old - slope * length, lambdas * length * limits[i, 0]
        value = maximum(value - threshold, 0.0) + minimum(value + threshold, 0.0)
        value = minimum(maximum(value, limits[i, 1]), limits[i, 2])
        store(new, i, value)
        if turn < count:
            largest = maximum(largest, maximum(value - old, old - value) / length)
    store(worst, 0, largest)


@kernel
def extrapolate(ages: Array, spare: Array, here: Array, ahead: Array, new: Array) -> None:
    """After a step from `ahead` to `new`, put `ahead` beyond it. Momentum that points uphill is dropped."""
    downhill = load(ages, 0) * 0.0
    for i in range(len(new)):
        downhill = downhill + (load(new, i) - load(ahead, i)) * (load(new, i) - load(here, i))
    store(spare, 0, downhill)
    for lane in range(LANES):
        ages[lane] = ages[lane] + 1 if spare[lane] >= 0 else 0
    momentum = load(ages, 0) / (load(ages, 0) + 3.0)
    for i in range(len(new)):
        store(ahead, i, load(new, i) + (load(new, i) - load(here, i)) * momentum)


@kernel
def scatter(layout: tuple, vectors: Array, origin: Array, panel: Array) -> None:
    """Put `vectors - origin` in the rows of `panel` that multiply the stored columns, and in their units."""
    slots, scales, _, _ = layout
    for i in range(len(slots)):
        store(panel, slots[i], (load(vectors, i) - load(origin, i)) * scales[i])


@kernel
def gather(layout: tuple, products: Array, totals: Array, base: Array, result: Array) -> None:
    """`base` plus the products with the standardised columns, from those with the stored ones and with ones."""
    slots, scales, levels, outputs = layout
    for i in range(len(slots)):
        product = load(totals, outputs[i]) * levels[i]
        if slots[i] * LANES < products.size:  # the intercepts come after the stored columns
            product = product + load(products, slots[i])
        store(result, i, load(base, i) + product * scales[i])
