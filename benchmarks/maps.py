"""GraphNet on fields: how well it recovers a smooth pattern, and how long it takes.

python -m benchmarks.maps accuracy    # needs eofs, which holds the Pacific's winter sea temperatures
python -m benchmarks.maps speed
"""

import argparse
import time

import numpy as np
import xarray
from scipy.ndimage import gaussian_filter

import shrinkage as sh
from benchmarks.referee import Referee
from shrinkage.penalties import GraphNet


def pattern(field, random):
    """Two round patches of opposite sign about cells of the sea, with deviations of 5 to 15 degrees of latitude."""
    lat, lon = np.meshgrid(*(field[name] for name in field.dims[1:]), indexing="ij")
    sea, truth = field.notnull().all("time").values, 0.0
    for sign, cell in zip((1, -1), random.choice(np.flatnonzero(sea), 2), strict=True):
        distances = (lat - lat.flat[cell]) ** 2 + (((lon - lon.flat[cell] + 180) % 360 - 180) / 2) ** 2
        truth = truth + sign * np.exp(-distances / (2 * random.uniform(5, 15) ** 2))
    return truth[sea], field.values[:, sea]


def pacific_errors(penalties, draws):
    """For each draw and penalty, at `min`: the relative squared error of the coefficients, and of the signal."""
    from eofs.examples import example_data_path

    field = xarray.load_dataset(example_data_path("sst_ndjfm_anom.nc")).sst
    errors = np.empty((draws, len(penalties), 2))
    for seed in range(draws):
        random = np.random.default_rng(seed)
        truth, x = pattern(field, random)
        y = x @ truth + 0.5 * (x @ truth).std() * random.normal(size=len(x))
        for position, penalty in enumerate(penalties):
            miss = sh.cross_validate(field, y, penalty=penalty).model("min").coef - truth
            errors[seed, position] = miss @ miss / (truth @ truth), (x @ miss).var() / (x @ truth).var()
    return errors


def accuracy(draws):
    penalties = ["lasso", "elastic_net", *(GraphNet(l1_ratio=ratio) for ratio in (0.5, 0.05, 0.005))]
    errors = pacific_errors(penalties, draws)
    print("| Penalty | Error in the coefficients | Largest share of the lasso's | Error in the signal |")
    for penalty, own in zip(penalties, errors.transpose(1, 2, 0), strict=True):
        print(
            f"| {penalty} | {own[0].mean():.2f} | {(own[0] / errors[:, 0, 0]).max():.2f} | {own[1].mean():.3f} |"
        )


def globe(rows, height, random):
    """A smooth field on `height` by twice as many cells, of which 30% are land."""
    shape = rows, height, 2 * height
    values = 0.1 * random.normal(size=shape)
    for size, width in ((1, height / 10), (0.5, height / 30)):
        part = gaussian_filter(random.normal(size=shape), (0, width, width), mode="wrap")
        values += size * part / part.std()
    relief = gaussian_filter(random.normal(size=shape[1:]), height / 12, mode="wrap")
    values[:, relief > np.quantile(relief, 0.7)] = np.nan
    axes = {"lat": np.linspace(-70, 70, height), "lon": np.arange(2 * height) * 180 / height}
    return xarray.DataArray(values, axes, ("time", "lat", "lon"))


def speed(rows, heights):
    print("| Cells | l1_ratio | Path | Cross-validation | Cells in the model | Referee's kkt |")
    for height in heights:
        random = np.random.default_rng(height)
        truth, x = pattern(field := globe(rows, height, random), random)
        y = x @ truth + 0.5 * (x @ truth).std() * random.normal(size=rows)
        sh.fit(
            field, y, penalty=GraphNet(l1_ratio=1e-4), n_lambdas=2, lambda_min_ratio=0.5
        )  # loads the kernels
        for ratio in (1, 0.5, 0.005):
            start = time.perf_counter()
            path = sh.fit(field, y, penalty=GraphNet(l1_ratio=ratio))
            middle = time.perf_counter()
            model = sh.cross_validate(field, y, penalty=GraphNet(l1_ratio=ratio)).model("min")
            times = f"{middle - start:.2f} s | {time.perf_counter() - middle:.2f} s"
            referee = Referee(x, y, l1_ratio=ratio, edges=model.training.grid.edges)
            kkt = referee.kkt(path.lambdas, path.coefs, path.intercepts).max()
            print(f"| {len(truth):,} | {ratio} | {times} | {len(model.selected):,} | {kkt:.1e} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["accuracy", "speed"])
    parser.add_argument("--draws", type=int, default=30)
    parser.add_argument("--rows", type=int, default=140)
    parser.add_argument(
        "--heights", type=int, nargs="+", default=[85, 180], help="the latitudes of each grid"
    )
    arguments = parser.parse_args()
    if arguments.job == "accuracy":
        accuracy(arguments.draws)
    else:
        speed(arguments.rows, arguments.heights)
