"""How fast a model scores a table and one case, beside a scikit-learn pipeline fitted to the same table."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import shrinkage as sh

ROWS, TRAINING_ROWS = 1_000_000, 20_000
# Numbers, the levels of each category, and the options of the fit. Ridge uses every column.
TABLES = {
    "30 numbers": (30, [], {}),
    "30 numbers, 5% missing": (30, [], {"missing": "impute"}),
    "6 numbers, 7 categories": (6, [2, 4, 6, 13, 40, 150, 900], {}),
    "10 curves": (10, [], {"smooth": True}),
}


def table(numbers, categories, gaps):
    random = np.random.default_rng(0)
    cells = random.normal(size=(numbers, ROWS))
    y = np.sin(cells[:, :TRAINING_ROWS]).sum(axis=0)
    if gaps:
        cells[random.random(cells.shape) < 0.05] = np.nan
    made = pd.DataFrame(cells.T).add_prefix("x")
    for levels in categories:
        labels = pd.Series([f"level {code}" for code in range(levels)])
        made[f"c{levels}"] = labels.array.take(random.integers(levels, size=ROWS))
    return made, y


def pipeline(rows, options):
    numbers = [name for name in rows if name.startswith("x")]
    step = SimpleImputer() if "missing" in options else StandardScaler()
    step = SplineTransformer(n_knots=10, degree=1) if "smooth" in options else step
    if len(numbers) < rows.shape[1]:
        step = make_column_transformer((step, numbers), remainder=OneHotEncoder())
    return make_pipeline(step, Ridge())


def milliseconds(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


def main():
    warnings.simplefilter("ignore")
    print("| Table | A million rows | scikit-learn | A dict | A row of a frame | scikit-learn |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (numbers, categories, options) in TABLES.items():
        rows, y = table(numbers, categories, "missing" in options)
        ours = sh.fit(rows[:TRAINING_ROWS], y, penalty="ridge", lambdas=0.01, **options)[0]
        theirs, row = pipeline(rows, options).fit(rows[:TRAINING_ROWS], y), rows[:1]
        runs = [(ours, rows, 3), (theirs, rows, 3), (ours, rows.iloc[0].to_dict(), 200), (ours, row, 200)]
        times = [milliseconds(partial(model.predict, X), n) for model, X, n in [*runs, (theirs, row, 50)]]
        print(f"| {name} |", *(f"{own:,.{0 if own > 10 else 2}f} |" for own in times), flush=True)


if __name__ == "__main__":
    main()
