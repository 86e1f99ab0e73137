"""Input selection and held-out error on Friedman's first problem, on one core. Prints a Markdown table.

python -m benchmarks.neural [SEEDS]
"""

import sys
import time

import numpy as np
import torch
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from shrinkage.neural import MLPRegressor
from shrinkage.sklearn import PenalizedRegressor

TRAINING, HELD_OUT, INPUTS, RELEVANT = 500, 10_000, 50, [0, 1, 2, 3, 4]
MODELS = {
    "`MLPRegressor()`": MLPRegressor(),
    '`penalty="group_lasso"`': MLPRegressor(penalty="group_lasso"),
    '`penalty="ridge"`': MLPRegressor(penalty="ridge"),
    "Unregularised: `penalty=None, weight_decay=0`": MLPRegressor(penalty=None, weight_decay=0),
    "Linear lasso at `lambda_min`": PenalizedRegressor(rule="min"),
}


def trial(model, seed):
    """The held-out mean squared error, the inputs used, whether they are the relevant ones, and the time."""
    X, y = make_friedman1(TRAINING + HELD_OUT, INPUTS, noise=1.0, random_state=seed)
    start = time.process_time()
    model.set_params(random_state=seed).fit(X[:TRAINING], y[:TRAINING])
    seconds = time.process_time() - start
    selected = (model.network_ if isinstance(model, MLPRegressor) else model.model_).selected.tolist()
    error = np.mean((model.predict(X[TRAINING:]) - y[TRAINING:]) ** 2)
    return error, len(selected), selected == RELEVANT, seconds


def main(seeds):
    torch.set_num_threads(1)
    print("| Model | Held-out MSE: mean (range) | Inputs used | Exactly the five | CPU seconds |")
    print("|---|--:|--:|--:|--:|")
    for name, model in MODELS.items():
        # Seeds below 100 were used to settle the defaults.
        errors, sizes, exact, seconds = np.array([trial(model, 100 + seed) for seed in range(seeds)]).T
        spread = f"{errors.mean():.2f} ({errors.min():.2f} to {errors.max():.2f})"
        found = f"{sizes.mean():.1f} | {exact.sum():.0f} of {seeds}"
        print(f"| {name} | {spread} | {found} | {np.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else 10)
