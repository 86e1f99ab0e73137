"""A table with awkward names and labels, and models of it with every family and every kind of term."""

from functools import cache

import numpy as np
import pandas as pd

import shrinkage as sh

PRICE, CITY = 'price "net"; --', "select"
CITIES = ["O'Brien", "New York", "back\\slash", "東京", "%s ? :x", "café"]
FAMILIES = {
    "gaussian": ("amount", {}),
    "responses": (["amount", "size"], {}),
    "huber": ("amount", {"family": "huber"}),
    "quantile": ("amount", {"family": "quantile"}),
    "quantiles": ("amount", {"family": sh.families.Quantile([0.4, 0.5, 0.6])}),
    "logit": ("label", {}),
    "probit": ("label", {"family": sh.families.Binomial(link="probit")}),
    "cloglog": ("label", {"family": sh.families.Binomial(link="cloglog")}),
    "multinomial": ("kind", {}),
    "ordinal": ("grade", {"family": "ordinal"}),
    "poisson": ("count", {"family": "poisson", "exposure": "years", "offset": "shift"}),
    "negative_binomial": ("count", {"family": "negative_binomial", "exposure": "years"}),
    "gamma": ("size", {"family": "gamma"}),
    "tweedie": ("count", {"family": "tweedie", "exposure": "years"}),
    "cox": (sh.Survival("size", "grade", event_value=1), {"family": "cox"}),
    "fine_gray": (sh.Survival("size", "grade", event_value=1), {"family": "fine_gray"}),
}
FORMULAS = {
    "curves": f"s(age) + s(`{PRICE}`, monotone='increasing') + poly(link, 3)",
    "bands": f"steps(age) + steps(select, levels={CITIES}) + steps(`{PRICE}`) + C(zone, base=3)",
    "functions": f"log(age) + sqrt(age + 2) + anomaly(link, by=select) + s(log(`{PRICE}`))",
    "products": "age * link + select * flag + s(age):flag + steps(link):C(zone) + age:link:flag",
}
RESPONSES = ["amount", "size", "label", "kind", "grade", "count"]


def table(seed=0, gaps=False, rows=300):
    random = np.random.default_rng(seed)
    made = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows).astype(float),
            PRICE: random.gamma(4, 25, rows).round(2),
            "link": random.normal(size=rows),
            CITY: random.choice(CITIES, rows, p=[0.1, 0.15, 0.35, 0.2, 0.1, 0.1]),
            "zone": random.choice([1, 2, 3, 10], rows),
            "flag": random.random(rows) < 0.4,
        }
    )
    eta = (
        np.sin(made.age / 12)
        + made[PRICE] / 150
        + 0.4 * made.link * made.flag
        + 0.5 * (made[CITY] < "b")
        - 0.7
    )
    eta += 0.3 * (made.zone == 2)
    noisy, years = eta + random.normal(size=rows), random.uniform(0.2, 1, rows)
    if gaps:
        made = made.astype({"flag": "boolean"}).mask(random.random(made.shape) < 0.08)
    return made.assign(
        years=years,
        shift=random.normal(size=rows) / 10,
        amount=noisy,
        size=random.gamma(3, np.exp(eta)),
        label=np.where(noisy > 0.3, "yes", "no"),
        kind=np.array(["it's", "b", "c"])[np.digitize(noisy, [-0.3, 0.8])],
        grade=np.digitize(noisy, [-0.5, 0.3, 1]),
        count=random.poisson(2 * years * np.exp(eta)),
    )


@cache
def fitted(name, gaps=False):
    """The path of a family or of a formula."""
    options = {"lambdas": [0.05, 0.004], "missing": "impute" if gaps else "error", "penalty": "elastic_net"}
    if name == "surfaces":
        rows = table(gaps=gaps)[["age", "link", "flag", CITY, "amount"]]
        return sh.fit(rows, "amount", smooth=True, interactions=True, **options)
    if name in FORMULAS:
        return sh.fit(table(gaps=gaps), f"amount ~ {FORMULAS[name]}", **options)
    y, own = FAMILIES[name]
    used = [y] if isinstance(y, str) else y if isinstance(y, list) else ["size", "grade"]
    drop = [column for column in [*RESPONSES, "years", "shift"] if column not in [*used, *own.values()]]
    pairs = ["link:flag", ("zone", "flag"), ("age", "link")]
    return sh.fit(table(gaps=gaps), y, drop=drop, categorical=["zone"], interactions=pairs, **own, **options)


MODELS = [*FAMILIES, *FORMULAS, "surfaces"]
# Gaps are filled term by term, whatever the family.
CASES = [(name, True) for name in MODELS] + [(name, False) for name in ("gaussian", *FORMULAS, "surfaces")]
