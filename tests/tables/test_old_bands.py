"""Format 1 spelled the intervals of `pandas.cut` otherwise."""

from pathlib import Path

import pandas as pd
from numpy.testing import assert_allclose

import shrinkage as sh


def test_a_format_1_model_finds_its_bands():
    model = sh.load(Path(__file__).with_name("bands_format1.json"))  # least squares on the values 0, 3 and 6
    table = pd.DataFrame({"band": pd.cut([25, 5, 15, 35], [-1, 9, 19, 29, 39])})
    assert_allclose(model.predict(table, unseen="ignore"), [6, 0, 3, 3], atol=1e-12)
