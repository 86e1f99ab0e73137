"""The command line reads a response as the library does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh


@pytest.mark.parametrize(
    ("labels", "typed"), [(("ill", "well"), "ill"), ((1, 2), "1"), ((False, True), "FALSE")]
)
def test_the_positive_class_can_be_named(run, mixed, labels, typed):
    table = mixed[["x", "z"]].assign(y=np.where(mixed.y_label == "yes", *labels))
    table.to_csv("classes.csv", index=False)
    run(f"fit classes.csv -y y --positive {typed} --lambda 0.01 --save model.json")
    model = sh.load("model.json")
    assert model.classes == labels[::-1]
    assert_allclose(model.coef, sh.fit(table[["x", "z"]], table.y == labels[0], lambdas=0.01)[0].coef)


@pytest.mark.parametrize("declared", [False, True])
def test_class_codes_in_parquet_are_classes(run, mixed, declared):
    codes = mixed.site % 3
    y = pd.Categorical(codes.map(dict(enumerate("cab"))), list("cab")) if declared else codes
    mixed[["x", "z"]].assign(y=y).to_parquet("classes.parquet")
    run(f"fit classes.parquet -y y --lambda 0.01 --save model.json {'' if declared else '--categorical y'}")
    assert sh.load("model.json").classes == (tuple("cab") if declared else (0, 1, 2))
