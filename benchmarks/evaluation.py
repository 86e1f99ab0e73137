"""Whether `evaluate` can be trusted, and its speed: `python -m benchmarks.evaluation`.

The truth of a score is its value for the same model on a large fresh sample.
"""

import argparse
import time
from typing import Any

import numpy as np

import shrinkage as sh
from benchmarks.default_rule import RESPONSES

FAMILIES = ("gaussian", "binomial", "poisson", "cox")
SLOPES = np.array([0.4, -0.3, 0.2, 0.1] + [0.0] * 16)
# A partial likelihood grows with the number of rows, so it has no value in a population.
_NO_TRUTH = {"cox": {"deviance", "skill"}}


def sample(family: str, rows: int, random: np.random.Generator, cluster: int = 1) -> tuple[Any, Any]:
    """X and y. With `cluster`, so many consecutive rows share half the variance of X and some of y's."""
    x, groups = random.normal(size=(rows, len(SLOPES))), np.arange(rows) // cluster
    if cluster == 1:
        return x, RESPONSES[family](random, x @ SLOPES)
    x = (x + random.normal(size=x.shape)[groups]) / 2**0.5
    return x, RESPONSES[family](random, x @ SLOPES + 0.5 * random.normal(size=rows)[groups])


def covered(result: Any, truth: dict[str, float]) -> dict[str, bool]:
    """Whether each interval holds the truth."""
    names = result.intervals.keys() - _NO_TRUTH.get(result.family.name, set())
    return {name: result.intervals[name][0] <= truth[name] <= result.intervals[name][1] for name in names}


def _shares(draws: list[dict[str, bool]]) -> str:
    return ", ".join(f"{name} {np.mean([own[name] for own in draws]):.0%}" for name in sorted(draws[0]))


def new_rows(draws: int, random: np.random.Generator) -> None:
    """The coverage of `model.evaluate` on 200 rows, and on 100 groups of 5."""
    for family in FAMILIES:
        options: dict[str, Any] = {"times": 0.7} if family == "cox" else {}
        for rows, cluster in ((200, 1), (500, 5)):
            model = sh.fit(*sample(family, 300, random, cluster), family, lambdas=0.02)[0]
            truth = model.evaluate(*sample(family, 200_000, random, cluster), **options).metrics
            groups = np.arange(rows) // cluster if cluster > 1 else None
            samples = (sample(family, rows, random, cluster) for _ in range(draws))
            found = [covered(model.evaluate(*own, groups=groups, **options), truth) for own in samples]
            print(f"new rows, {family}, groups of {cluster}: {_shares(found)}", flush=True)


def held_out(draws: int, random: np.random.Generator) -> None:
    """The coverage of `cv.evaluate` on 200 rows, for the model that is fitted to all of them."""
    for family in FAMILIES[:2]:
        fresh, found = sample(family, 20_000, random), []
        for _ in range(draws):
            cv = sh.cross_validate(
                *sample(family, 200, random), family=family, n_lambdas=20, lambda_min_ratio=0.02
            )
            found.append(covered(cv.evaluate("min"), cv.model("min").evaluate(*fresh).metrics))
        print(f"held out, {family}: {_shares(found)}", flush=True)


def noise(draws: int, random: np.random.Generator) -> None:
    """The mean skill on 60 x 100 of pure noise, with and without nesting."""
    for family in FAMILIES[:2]:
        skills = []
        for _ in range(draws):
            x, y = random.normal(size=(60, 100)), RESPONSES[family](random, np.zeros(60))
            cv = sh.cross_validate(x, y, 5, family=family, n_lambdas=15, lambda_min_ratio=0.15)
            ways = (("min", False), ("min", True), (None, True))
            skills.append([cv.evaluate(rule, nested=nested).metrics["skill"] for rule, nested in ways])
        names, errors = ("min", "min, nested", "default, nested"), np.std(skills, axis=0) / draws**0.5
        parts = map("{}: {:+.3f} +/- {:.3f}".format, names, np.mean(skills, axis=0), errors)
        print(f"noise, {family}: " + "; ".join(parts), flush=True)


def speed(draws: int, random: np.random.Generator) -> None:
    """Seconds for `model.evaluate` on a million rows."""
    for family in FAMILIES:
        x, y = sample(family, 1_000_000, random)
        small, times = sample(family, 300, random), 0.7 if family == "cox" else None
        model = sh.fit(*small, family, lambdas=0.02)[0]
        model.evaluate(*small, times=times)
        start = time.perf_counter()
        model.evaluate(x, y, times=times)
        print(f"speed, {family}: {time.perf_counter() - start:.2f} s", flush=True)


def main() -> None:
    """Print the figures."""
    parts = {part.__name__: part for part in (new_rows, held_out, noise, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--draws", type=int, default=200)
    arguments = parser.parse_args()
    for name, part in parts.items():
        if arguments.only in (None, name):
            part(arguments.draws, np.random.default_rng(0))


if __name__ == "__main__":
    main()
